import edu.anu.spice.SpiceParser;
import edu.stanford.nlp.ling.CoreAnnotations.SentencesAnnotation;
import edu.stanford.nlp.ling.CoreAnnotations.TokensAnnotation;
import edu.stanford.nlp.ling.CoreLabel;
import edu.stanford.nlp.parser.common.ParserQuery;
import edu.stanford.nlp.parser.lexparser.LexicalizedParser;
import edu.stanford.nlp.pipeline.Annotation;
import edu.stanford.nlp.pipeline.MorphaAnnotator;
import edu.stanford.nlp.pipeline.ParserAnnotatorUtils;
import edu.stanford.nlp.pipeline.StanfordCoreNLP;
import edu.stanford.nlp.semgraph.SemanticGraphCoreAnnotations.CollapsedCCProcessedDependenciesAnnotation;
import edu.stanford.nlp.semgraph.SemanticGraphFactory;
import edu.stanford.nlp.semgraph.semgrex.SemgrexMatcher;
import edu.stanford.nlp.trees.GrammaticalStructure;
import edu.stanford.nlp.trees.GrammaticalStructureFactory;
import edu.stanford.nlp.trees.Tree;
import edu.stanford.nlp.trees.TreeCoreAnnotations.TreeAnnotation;
import edu.stanford.nlp.trees.Trees;
import edu.stanford.nlp.util.CoreMap;
import edu.stanford.nlp.util.ScoredObject;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.lang.reflect.Field;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Properties;
import java.util.Set;
import java.util.TreeSet;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import org.json.simple.JSONValue;

/**
 * Turns captions into SPICE's tuples, for as long as its input stays open.
 *
 * <p>Its arguments are the number of threads and the most tokens to parse as one piece. Each line of
 * input is a caption as a JSON string. Each line of output, in any order, is a JSON object with the
 * `caption`, its `tuples`, and the WordNet `synsets` of their terms.
 *
 * <p>The rules that make tuples are those of SPICE's own jar. Of its CoreNLP pipeline, the named
 * entities and two of the three dependency graphs are left out, since those rules never read them.
 *
 * <p>Users may have no compiler, so the classes are shipped. To compile them again, run
 * `python -m tests.metrics.compile_driver`.
 */
public final class CaptionParser extends SpiceParser {
    /** A longer sentence's chart takes so much memory that only one such is filled at a time. */
    private static final int MOST_TOKENS_IN_PARALLEL = 50;

    private final Object largeChart = new Object();
    private final int mostTokens;
    private final StanfordCoreNLP tokenizer;
    private final MorphaAnnotator lemmatizer = new MorphaAnnotator(false);
    private final LexicalizedParser model = LexicalizedParser.loadModel();
    private final RuleIndex rules;
    private final GrammaticalStructureFactory structures;
    private final Map<?, ?> wordOrders;

    private CaptionParser(int mostTokens) throws ReflectiveOperationException {
        super(null, 1, true);
        this.mostTokens = mostTokens;
        Properties properties = new Properties();
        properties.setProperty("annotators", "tokenize,ssplit");
        tokenizer = new StanfordCoreNLP(properties);
        model.setOptionFlags(model.defaultCoreNLPFlags());
        model.getTLPParams().setGenerateOriginalDependencies(false);
        rules = new RuleIndex(model);
        structures = model.getTLPParams().treebankLanguagePack().grammaticalStructureFactory(
                word -> true, model.getTLPParams().typedDependencyHeadFinder());
        Field cache = SemgrexMatcher.class.getDeclaredField("topologicalSortCache");
        cache.setAccessible(true);
        wordOrders = (Map<?, ?>) cache.get(null);
    }

    public static void main(String[] arguments) throws IOException {
        PrintStream answers = new PrintStream(System.out, true, "UTF-8");
        System.setOut(System.err); // nothing that a library prints may pass for an answer
        Thread.setDefaultUncaughtExceptionHandler((thread, error) -> {
            error.printStackTrace();
            Runtime.getRuntime().halt(1);
        });
        ExecutorService workers = Executors.newFixedThreadPool(Integer.parseInt(arguments[0]));
        CaptionParser parser;
        try {
            parser = new CaptionParser(Integer.parseInt(arguments[1]));
        } catch (ReflectiveOperationException error) {
            throw new IllegalStateException("This is not CoreNLP 3.6.0", error);
        }
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in, "UTF-8"));
        for (String line = input.readLine(); line != null; line = input.readLine()) {
            String caption = (String) JSONValue.parse(line);
            workers.execute(() -> answers.println(parser.answer(caption)));
        }
        workers.shutdown();
    }

    private String answer(String caption) {
        List<List<String>> tuples = tuples(caption);
        Map<String, List<Integer>> synsets = new HashMap<>();
        for (List<String> tuple : tuples) {
            for (String term : tuple) synsets.put(term, synsets(term));
        }
        Map<String, Object> answer = new HashMap<>();
        answer.put("caption", caption);
        answer.put("tuples", tuples);
        answer.put("synsets", synsets);
        return JSONValue.toJSONString(answer);
    }

    private List<List<String>> tuples(String text) {
        Annotation document = new Annotation(text);
        tokenizer.annotate(document);
        List<CoreLabel> tokens = document.get(TokensAnnotation.class);
        List<List<String>> found = new ArrayList<>();
        if (tokens.size() > mostTokens) {
            int cut = tokens.get(mostTokens).beginPosition();
            found.addAll(tuples(text.substring(0, cut)));
            found.addAll(tuples(text.substring(cut)));
            return found;
        }
        List<CoreMap> parsed = new ArrayList<>();
        for (CoreMap sentence : document.get(SentencesAnnotation.class)) {
            if (addTree(sentence)) parsed.add(sentence);
        }
        document.set(SentencesAnnotation.class, parsed);
        found.addAll(applyRules(document));
        for (List<String> tuple : found) {
            // SPICE's scene graphs hold the relation "be in" as "in".
            if (tuple.size() == 3) tuple.set(2, tuple.get(2).replaceFirst("^be ", ""));
        }
        return found;
    }

    /** False for a sentence without a parse, in which SPICE finds no tuples either. */
    private boolean addTree(CoreMap sentence) {
        List<CoreLabel> words = sentence.get(TokensAnnotation.class);
        boolean small = words.size() <= MOST_TOKENS_IN_PARALLEL;
        Tree tree = small ? ViterbiParser.parse(model, rules, words) : null;
        if (tree == null) {
            synchronized (largeChart) {
                if (!small) tree = ViterbiParser.parse(model, rules, words);
                if (tree == null) tree = parseUnderAnyTags(words);
            }
        }
        if (tree == null) return false;
        Trees.convertToCoreLabels(tree);
        tree.indexSpans(0);
        ParserAnnotatorUtils.setMissingTags(sentence, tree);
        sentence.set(TreeAnnotation.class, tree);
        return true;
    }

    /**
     * From trees to tuples, one caption at a time. CoreNLP remembers the order of a graph's words
     * under the graph's identity hash, so a later graph with that hash would get another caption's
     * words unless that cache is emptied.
     */
    private synchronized List<ArrayList<String>> applyRules(Annotation document) {
        wordOrders.clear();
        for (CoreMap sentence : document.get(SentencesAnnotation.class)) {
            GrammaticalStructure structure = structures.newGrammaticalStructure(sentence.get(TreeAnnotation.class));
            sentence.set(
                    CollapsedCCProcessedDependenciesAnnotation.class,
                    SemanticGraphFactory.generateCCProcessedDependencies(structure, GrammaticalStructure.Extras.NONE));
        }
        lemmatizer.annotate(document);
        return parseAnnotation(document).tuples;
    }

    /** CoreNLP's own parser has this last resort, on a chart that is always large. */
    private Tree parseUnderAnyTags(List<CoreLabel> words) {
        ParserQuery query = model.parserQuery();
        query.parse(words);
        List<ScoredObject<Tree>> best = query.getKBestPCFGParses(1);
        return best.isEmpty() ? null : best.get(0).object();
    }

    private List<Integer> synsets(String term) {
        String entry = term.trim().toLowerCase().replace(' ', '_');
        Set<Integer> found = new TreeSet<>(synonyms.getSynSets(entry));
        found.addAll(synonyms.getStemSynSets(entry));
        return new ArrayList<>(found);
    }
}
