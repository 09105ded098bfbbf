import edu.stanford.nlp.ling.CoreLabel;
import edu.stanford.nlp.parser.lexparser.BinaryRule;
import edu.stanford.nlp.parser.lexparser.Debinarizer;
import edu.stanford.nlp.parser.lexparser.IntTaggedWord;
import edu.stanford.nlp.parser.lexparser.LexicalizedParser;
import edu.stanford.nlp.parser.lexparser.Lexicon;
import edu.stanford.nlp.parser.lexparser.UnaryRule;
import edu.stanford.nlp.trees.LabeledScoredTreeFactory;
import edu.stanford.nlp.trees.Tree;
import edu.stanford.nlp.trees.TreeFactory;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.BitSet;
import java.util.Collections;
import java.util.Iterator;
import java.util.List;

/**
 * One sentence's most probable tree under CoreNLP's grammar, by the CKY algorithm.
 *
 * <p>The chart is sparse, and leaves out only what can be in no tree of the whole sentence. Sums are
 * rounded, and ties broken, as in CoreNLP's own parser, so the tree is the same.
 */
final class ViterbiParser {
    private static final float IMPOSSIBLE = Float.NEGATIVE_INFINITY;
    private static final TreeFactory TREES = new LabeledScoredTreeFactory();

    private final LexicalizedParser model;
    private final RuleIndex rules;
    /** The sentence, and then the grammar's boundary symbol. */
    private final List<CoreLabel> words;
    /** By a span's start and end: its possible states in rising order, and their log scores. */
    private final int[][][] possible;
    private final float[][][] scores;
    /** By a span's start and end: the score of each of `rules.complete`. */
    private final float[][][] complete;
    /**
     * The rules that join a phrase to a span, listed once per span so that each split is one flat
     * loop: by the span's end where it is the left child, and by its start and end where it is the
     * right one. A rule's three numbers are followed by the bits of the span's score.
     */
    private final int[][] asLeftChild;
    private final int[][][] asRightChild;
    /** By position: the states that the neighbouring word allows to start there, or to end there. */
    private final BitSet[] mayStart, mayEnd;
    /** Every state's score in the span that is being filled, and room to list the possible ones. */
    private final float[] cell;
    private final int[] listed;

    private ViterbiParser(LexicalizedParser model, RuleIndex rules, List<CoreLabel> sentence) {
        this.model = model;
        this.rules = rules;
        CoreLabel boundary = new CoreLabel();
        boundary.setWord(Lexicon.BOUNDARY);
        boundary.setValue(Lexicon.BOUNDARY);
        words = new ArrayList<>(sentence);
        words.add(boundary);
        int length = words.size();
        possible = new int[length][length + 1][];
        scores = new float[length][length + 1][];
        complete = new float[length][length + 1][];
        asLeftChild = new int[length + 1][];
        asRightChild = new int[length][length + 1][];
        mayStart = new BitSet[length + 1];
        mayEnd = new BitSet[length + 1];
        Arrays.setAll(mayStart, at -> new BitSet());
        Arrays.setAll(mayEnd, at -> new BitSet());
        cell = new float[model.stateIndex.size()];
        listed = new int[cell.length];
    }

    /** Null if the words have no parse under their usual tags. */
    static Tree parse(LexicalizedParser model, RuleIndex rules, List<CoreLabel> sentence) {
        ViterbiParser parser = new ViterbiParser(model, rules, sentence);
        int length = sentence.size() + 1;
        parser.fillChart();
        if (parser.score(rules.root, 0, length) == IMPOSSIBLE) return null;
        Tree binary = parser.bestTree(rules.root, 0, length);
        Tree tree = new Debinarizer(model.getOp().forceCNF).transformTree(binary);
        tree = model.getTLPParams().subcategoryStripper().transformTree(tree);
        List<Tree> leaves = tree.getLeaves();
        for (int at = 0; at < sentence.size(); at++) leaves.get(at).setLabel(sentence.get(at));
        return tree;
    }

    private void fillChart() {
        int length = words.size();
        mayStart[0].or(rules.opening);
        mayEnd[length].set(0, cell.length);
        float[][] tagged = new float[length][];
        for (int at = 0; at < length; at++) tagged[at] = tagScores(at);
        for (int at = 0; at < length; at++) {
            Arrays.fill(cell, IMPOSSIBLE);
            for (int each = 0; each < rules.complete.length; each++) {
                cell[rules.complete[each]] = tagged[at][each];
            }
            finishSpan(at, at + 1);
        }
        float[] shorter = new float[cell.length];
        for (int start = length - 2; start >= 0; start--) {
            Arrays.fill(cell, IMPOSSIBLE);
            for (int at = 0; at < possible[start][start + 1].length; at++) {
                cell[possible[start][start + 1][at]] = scores[start][start + 1][at];
            }
            for (int end = start + 2; end <= length; end++) {
                if (end == length && start > 0) break; // only the root includes the boundary
                System.arraycopy(cell, 0, shorter, 0, cell.length);
                Arrays.fill(cell, IMPOSSIBLE);
                applyBinaryRules(start, end, shorter);
                finishSpan(start, end);
            }
        }
    }

    /** A word's score under each of `rules.complete`. Notes what its tags allow beside it. */
    private float[] tagScores(int at) {
        float[] found = new float[rules.complete.length];
        Arrays.fill(found, IMPOSSIBLE);
        String text = model.getOp().wordFunction.apply(words.get(at).word());
        int word = model.wordIndex.indexOf(text);
        if (word < 0) word = model.wordIndex.size(); // any unused number means an unknown word
        Iterator<IntTaggedWord> taggings = model.lex.ruleIteratorByWord(word, at, null);
        while (taggings.hasNext()) {
            IntTaggedWord tagging = taggings.next();
            int state = model.stateIndex.indexOf(tagging.tagString(model.tagIndex));
            float score = model.lex.score(tagging, at, text, null);
            if (score == IMPOSSIBLE) continue;
            found[rules.place[state]] = score;
            mayEnd[at].or(rules.before[state]);
            mayStart[at + 1].or(rules.after[state]);
        }
        return found;
    }

    /** `shorter` has every state's score in the span without its last word. */
    private void applyBinaryRules(int start, int end, float[] shorter) {
        joinOnLeft(shorter, rulesFor(rules.tagOnRight, end - 1, end));
        if (end == words.size()) return; // the boundary is a tag
        joinOnLeft(complete[start][start + 1], rulesFor(rules.tagOnLeft, start + 1, end));
        asLeftChild[end - 1] = rulesFor(rules.phraseOnRight, start, end - 1);
        asRightChild[start + 1][end] = rulesFor(rules.phraseOnLeft, start + 1, end);
        for (int split = start + 1; split < end; split++) {
            joinOnRight(asLeftChild[split], complete[split][end]);
            joinOnLeft(complete[start][split], asRightChild[split][end]);
        }
    }

    /** The table's rules for each of a span's possible states, each with that state's score. */
    private int[] rulesFor(int[][] table, int start, int end) {
        int[] children = possible[start][end];
        int size = 0;
        for (int child : children) size += table[child].length;
        int[] found = new int[size / 3 * 4];
        for (int at = 0, filled = 0; at < children.length; at++) {
            int[] row = table[children[at]];
            int score = Float.floatToRawIntBits(scores[start][end][at]);
            for (int rule = 0; rule < row.length; rule += 3, filled += 4) {
                found[filled] = row[rule];
                found[filled + 1] = row[rule + 1];
                found[filled + 2] = row[rule + 2];
                found[filled + 3] = score;
            }
        }
        return found;
    }

    // Float addition is not associative, so both joins add in one order: rule, left, right.

    private void joinOnRight(int[] left, float[] right) {
        for (int at = 0; at < left.length; at += 4) {
            float total = number(left[at + 2]) + number(left[at + 3]) + right[left[at]];
            cell[left[at + 1]] = Math.max(cell[left[at + 1]], total);
        }
    }

    private void joinOnLeft(float[] left, int[] right) {
        for (int at = 0; at < right.length; at += 4) {
            float total = number(right[at + 2]) + left[right[at]] + number(right[at + 3]);
            cell[right[at + 1]] = Math.max(cell[right[at + 1]], total);
        }
    }

    private static float number(int bits) {
        return Float.intBitsToFloat(bits);
    }

    /** Apply the unary rules to `cell`, and enter it in the chart. */
    private void finishSpan(int start, int end) {
        BitSet allowed = (BitSet) mayStart[start].clone();
        allowed.and(mayEnd[end]);
        for (int child : rules.unaryChildren) {
            float score = cell[child];
            if (score == IMPOSSIBLE || !allowed.get(child)) continue;
            int[] row = rules.unary[child];
            for (int rule = 0; rule < row.length; rule += 2) {
                cell[row[rule]] = Math.max(cell[row[rule]], score + number(row[rule + 1]));
            }
        }
        int count = 0;
        long[] blocks = allowed.toLongArray();
        for (int block = 0; block < blocks.length; block++) {
            for (long bits = blocks[block]; bits != 0; bits &= bits - 1) {
                int state = 64 * block + Long.numberOfTrailingZeros(bits);
                if (cell[state] != IMPOSSIBLE) listed[count++] = state;
            }
        }
        possible[start][end] = Arrays.copyOf(listed, count);
        scores[start][end] = pick(possible[start][end]);
        complete[start][end] = pick(rules.complete);
    }

    private float[] pick(int[] states) {
        float[] picked = new float[states.length];
        for (int at = 0; at < states.length; at++) picked[at] = cell[states[at]];
        return picked;
    }

    private float score(int state, int start, int end) {
        if (possible[start][end] == null) return IMPOSSIBLE;
        if (rules.place[state] >= 0) return complete[start][end][rules.place[state]];
        int at = Arrays.binarySearch(possible[start][end], state);
        return at < 0 ? IMPOSSIBLE : scores[start][end][at];
    }

    /** Of equally good trees, the one with the earliest split, and then with the earliest rule. */
    private Tree bestTree(int state, int start, int end) {
        String label = model.stateIndex.get(state);
        if (rules.isTag[state]) {
            Tree leaf = TREES.newLeaf(words.get(start));
            Tree tag = TREES.newTreeNode(label, Collections.singletonList(leaf));
            ((CoreLabel) tag.label()).setTag(label);
            return tag;
        }
        double best = IMPOSSIBLE;
        int left = -1, right = -1, middle = end;
        for (int split = start + 1; split < end; split++) {
            for (BinaryRule rule : model.bg.ruleListByParent(state)) {
                float second = score(rule.rightChild, split, end);
                if (second == IMPOSSIBLE) continue;
                double total = (double) rule.score + score(rule.leftChild, start, split) + second;
                if (total > best) {
                    best = total;
                    left = rule.leftChild;
                    right = rule.rightChild;
                    middle = split;
                }
            }
        }
        for (UnaryRule rule : model.ug.rulesByParent(state)) {
            double total = (double) rule.score + score(rule.child, start, end);
            if (total > best) {
                best = total;
                left = rule.child;
                middle = end;
            }
        }
        List<Tree> children = new ArrayList<>();
        children.add(bestTree(left, start, middle));
        if (middle < end) children.add(bestTree(right, middle, end));
        return TREES.newTreeNode(label, children);
    }
}
