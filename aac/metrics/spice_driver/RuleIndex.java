import edu.stanford.nlp.parser.lexparser.BinaryRule;
import edu.stanford.nlp.parser.lexparser.LexicalizedParser;
import edu.stanford.nlp.parser.lexparser.UnaryRule;
import java.util.Arrays;
import java.util.BitSet;
import java.util.stream.IntStream;

/**
 * A binarised grammar's rules, arranged so that the parser visits few that cannot apply.
 *
 * <p>A state is a tag, a phrase or a partial phrase, and no rule joins two partial phrases. Each
 * binary rule is in one of four tables. A table's row belongs to one child, and has three numbers
 * per rule: the other child, the parent, and the bits of the log probability.
 */
final class RuleIndex {
    final int root;
    final boolean[] isTag;
    /** The tags and phrases, and each state's place among them: -1 for a partial phrase. */
    final int[] complete, place;
    /** Rows by the child that is not in the name. The other child is given by its place. */
    final int[][] phraseOnLeft, phraseOnRight, tagOnLeft;
    /** Rows by the tag, because a word has few tags. The other child is given by its state. */
    final int[][] tagOnRight;
    /** The closure of the unary rules: rows by the child, of a parent and its log probability. */
    final int[][] unary;
    final int[] unaryChildren;
    /** By a tag: the states that can end just before it, and those that can start just after it. */
    final BitSet[] before, after;
    /** The states that can start a sentence. */
    final BitSet opening = new BitSet();

    RuleIndex(LexicalizedParser model) {
        int states = model.stateIndex.size();
        isTag = new boolean[states];
        unary = new int[states][0];
        for (int state = 0; state < states; state++) {
            isTag[state] = model.tagIndex.contains(model.stateIndex.get(state));
            for (UnaryRule rule : model.ug.closedRulesByChild(state)) {
                if (rule.parent != state) append(unary, state, rule.parent, Float.floatToIntBits(rule.score));
            }
        }
        unaryChildren = IntStream.range(0, states).filter(state -> unary[state].length > 0).toArray();
        complete = IntStream.range(0, states).filter(state -> !model.stateIndex.get(state).startsWith("@")).toArray();
        place = new int[states];
        Arrays.setAll(place, state -> Math.max(-1, Arrays.binarySearch(complete, state)));

        phraseOnLeft = new int[states][0];
        phraseOnRight = new int[states][0];
        tagOnLeft = new int[states][0];
        tagOnRight = new int[states][0];
        for (BinaryRule rule : model.bg) {
            int left = rule.leftChild, right = rule.rightChild, score = Float.floatToIntBits(rule.score);
            if (isTag[right]) append(tagOnRight, right, left, rule.parent, score);
            else if (isTag[left]) append(tagOnLeft, right, place[left], rule.parent, score);
            else if (place[right] >= 0) append(phraseOnRight, left, place[right], rule.parent, score);
            else append(phraseOnLeft, right, place[left], rule.parent, score);
        }

        root = model.stateIndex.indexOf(model.treebankLanguagePack().startSymbol());
        before = neighbours(model, true);
        after = neighbours(model, false);
        opening.set(root);
        for (int count = 0; count < opening.cardinality(); ) {
            count = opening.cardinality();
            for (BinaryRule rule : model.bg) if (opening.get(rule.parent)) opening.set(rule.leftChild);
            for (UnaryRule rule : model.ug) if (opening.get(rule.parent)) opening.set(rule.child);
        }
    }

    /** The grammar's FOLLOW sets, or their mirror image, turned into a set of states per tag. */
    private BitSet[] neighbours(LexicalizedParser model, boolean following) {
        int states = isTag.length;
        int[] tags = IntStream.range(0, states).filter(state -> isTag[state]).toArray();
        // By state: the tags at its near edge, and the tags that can stand beyond its far edge.
        long[][] edge = new long[states][tags.length / 64 + 1], beyond = new long[states][tags.length / 64 + 1];
        for (int tag = 0; tag < tags.length; tag++) edge[tags[tag]][tag / 64] = 1L << tag;
        for (boolean grew = true; grew; ) {
            grew = false;
            for (BinaryRule rule : model.bg) {
                int near = following ? rule.leftChild : rule.rightChild;
                int far = following ? rule.rightChild : rule.leftChild;
                grew |= include(edge[rule.parent], edge[near]);
                grew |= include(beyond[near], edge[far]);
                grew |= include(beyond[far], beyond[rule.parent]);
            }
            for (UnaryRule rule : model.ug) {
                grew |= include(edge[rule.parent], edge[rule.child]);
                grew |= include(beyond[rule.child], beyond[rule.parent]);
            }
        }
        BitSet[] byTag = new BitSet[states];
        for (int tag = 0; tag < tags.length; tag++) {
            byTag[tags[tag]] = new BitSet(states);
            for (int state = 0; state < states; state++) {
                if ((beyond[state][tag / 64] & 1L << tag) != 0) byTag[tags[tag]].set(state);
            }
        }
        return byTag;
    }

    /** Add one set of bits to another, and say whether that has grown. */
    private static boolean include(long[] set, long[] more) {
        long added = 0;
        for (int at = 0; at < set.length; at++) {
            added |= more[at] & ~set[at];
            set[at] |= more[at];
        }
        return added != 0;
    }

    private static void append(int[][] table, int child, int... rule) {
        int end = table[child].length;
        table[child] = Arrays.copyOf(table[child], end + rule.length);
        System.arraycopy(rule, 0, table[child], end, rule.length);
    }
}
