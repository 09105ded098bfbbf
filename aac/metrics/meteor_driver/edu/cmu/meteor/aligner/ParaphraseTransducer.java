package edu.cmu.meteor.aligner;

import java.io.DataInputStream;
import java.io.File;
import java.io.IOException;
import java.io.InputStream;
import java.io.RandomAccessFile;
import java.net.URISyntaxException;
import java.net.URL;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.zip.GZIPInputStream;

/**
 * METEOR 1.5's paraphrase table, searched as the sorted text that it is.
 *
 * <p>This class comes before the jar on the class path, and so replaces the jar's class of the same
 * name, which spends most of METEOR's start on a trie of all five million entries. It gives the
 * aligner the same paraphrases in the same order, and reads an entry only when a caption has its
 * phrase. It is not thread-safe; METEOR's `-stdio` mode has one thread.
 *
 * <p>An entry is three lines: a probability that METEOR ignores, a phrase, and its paraphrase. The
 * entries are sorted by the bytes of their phrases.
 *
 * <p>Users may have no compiler, so the class is shipped. To compile it again, run
 * `python -m tests.metrics.compile_driver`.
 */
public final class ParaphraseTransducer {
    private final byte[] table;
    /** Where each distinct phrase's first entry starts, and then where the table ends. */
    private final int[] starts;

    private final List<String> words = new ArrayList<>();
    private final Map<String, Integer> wordIds = new HashMap<>();
    /** The paraphrases that have been read, as word ids. */
    private final List<int[]> paraphrases = new ArrayList<>();
    /** By a phrase's place in `starts`, the places of its paraphrases in `paraphrases`. */
    private final int[][] paraphrasesOf;

    public ParaphraseTransducer(URL file) throws IOException, URISyntaxException {
        table = new byte[uncompressedSize(new File(file.toURI()))];
        try (InputStream text = new GZIPInputStream(file.openStream(), 1 << 16)) {
            new DataInputStream(text).readFully(table);
            // Reading to the end also verifies the checksum.
            if (text.read() != -1) throw new IOException(file + " is longer than it says");
        }
        starts = findPhrases();
        paraphrasesOf = new int[starts.length][];
    }

    /** The word's id. */
    public int translate(String word) {
        Integer id = wordIds.get(word);
        if (id == null) {
            wordIds.put(word, id = words.size());
            words.add(word);
        }
        return id;
    }

    /** For the phrases that start at that word, shortest first: pairs of length and paraphrase. */
    public int[] getReferencePaths(int[] sentence, int first) {
        int[] pairs = {};
        String prefix = "";
        for (int length = 1; first + length <= sentence.length; length++) {
            prefix += words.get(sentence[first + length - 1]);
            byte[] line = (prefix + "\n").getBytes(StandardCharsets.UTF_8);
            int phrase = firstNotBefore(line);
            if (startsWith(phrase, line)) {
                int[] found = readParaphrases(phrase);
                int at = pairs.length;
                pairs = Arrays.copyOf(pairs, at + 2 * found.length);
                for (int paraphrase : found) {
                    pairs[at++] = length;
                    pairs[at++] = paraphrase;
                }
            }
            prefix += " ";
            byte[] longer = prefix.getBytes(StandardCharsets.UTF_8);
            if (!startsWith(firstNotBefore(longer), longer)) break;
        }
        return pairs;
    }

    public int[] getParaphrase(int paraphrase) {
        return paraphrases.get(paraphrase);
    }

    /** The last four bytes of a gzip file hold it. */
    private static int uncompressedSize(File file) throws IOException {
        try (RandomAccessFile bytes = new RandomAccessFile(file, "r")) {
            bytes.seek(bytes.length() - 4);
            return Integer.reverseBytes(bytes.readInt());
        }
    }

    private int[] findPhrases() throws IOException {
        int[] found = new int[1 << 10];
        int count = 0;
        byte[] previous = {0};
        for (int entry = 0; entry < table.length; ) {
            int phrase = nextLine(entry);
            int order = compare(phrase, previous);
            if (order < 0) throw new IOException("The paraphrase table is not sorted");
            if (order > 0) {
                if (count + 1 == found.length) found = Arrays.copyOf(found, 2 * found.length);
                found[count++] = entry;
                previous = Arrays.copyOfRange(table, phrase, nextLine(phrase));
            }
            entry = nextLine(phrase + previous.length);
        }
        found[count] = table.length;
        return Arrays.copyOf(found, count + 1);
    }

    private int[] readParaphrases(int phrase) {
        if (paraphrasesOf[phrase] == null) {
            int first = paraphrases.size();
            for (int entry = starts[phrase]; entry < starts[phrase + 1]; ) {
                int line = nextLine(nextLine(entry));
                entry = nextLine(line);
                String[] text = new String(table, line, entry - line - 1, StandardCharsets.UTF_8).split(" ");
                int[] ids = new int[text.length];
                for (int at = 0; at < ids.length; at++) ids[at] = translate(text[at]);
                paraphrases.add(ids);
            }
            int[] places = paraphrasesOf[phrase] = new int[paraphrases.size() - first];
            for (int at = 0; at < places.length; at++) places[at] = first + at;
        }
        return paraphrasesOf[phrase];
    }

    /** A binary search. It gives the number of phrases if all sort before the text. */
    private int firstNotBefore(byte[] text) {
        int low = 0;
        int high = starts.length - 1;
        while (low < high) {
            int middle = (low + high) >>> 1;
            if (compare(nextLine(starts[middle]), text) < 0) low = middle + 1;
            else high = middle;
        }
        return low;
    }

    private boolean startsWith(int phrase, byte[] text) {
        return phrase < starts.length - 1 && compare(nextLine(starts[phrase]), text) == 0;
    }

    /** The order of the table's bytes from `at` against the text, over the text's length. */
    private int compare(int at, byte[] text) {
        for (byte each : text) {
            int order = (table[at++] & 0xff) - (each & 0xff);
            if (order != 0) return order;
        }
        return 0;
    }

    private int nextLine(int at) {
        while (table[at] != '\n') at++;
        return at + 1;
    }
}
