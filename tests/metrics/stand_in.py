"""Stand-ins for CoreNLP 3.6.0, under the real SPICE jar, and for a broken Java."""

import os
import shutil
import subprocess
import zipfile

from aac.metrics.corenlp import JARS
from aac.metrics.java import jar

# Its parser takes every word for a noun, so SPICE is the F-score of two sets of words.
_CLASSES = {
    "pipeline.StanfordCoreNLP": """
        public StanfordCoreNLP(Properties properties) {}
        public void annotate(Iterable<Annotation> texts) throws Exception {
            for (Annotation each : texts) {
                String text = each.get(CoreAnnotations.TextAnnotation.class);
                try (java.io.Writer log = new java.io.FileWriter(System.getenv("PARSED"), true)) {
                    log.write(text + "\\n");
                }
                CoreMap sentence = new Annotation(text);
                sentence.set(
                    SemanticGraphCoreAnnotations.CollapsedCCProcessedDependenciesAnnotation.class,
                    new SemanticGraph(text));
                each.set(CoreAnnotations.SentencesAnnotation.class, Arrays.asList(sentence));
            }
        }""",
    "semgraph.SemanticGraph": """
        public String text;
        public SemanticGraph(String text) { this.text = text; }""",
    "semgraph.semgrex.SemgrexPattern": """
        boolean nouns;
        public static SemgrexPattern compile(String source) {
            SemgrexPattern pattern = new SemgrexPattern();
            pattern.nouns = source.endsWith("=word");
            return pattern;
        }
        public SemgrexMatcher matcher(SemanticGraph graph) {
            SemgrexMatcher matcher = new SemgrexMatcher();
            matcher.words = new Scanner(nouns ? graph.text : "");
            return matcher;
        }""",
    "semgraph.semgrex.SemgrexMatcher": """
        Scanner words;
        public boolean find() { return words.hasNext(); }
        public boolean findNextMatchingNode() { return false; }
        public IndexedWord getNode(String name) { return new IndexedWord(words.next()); }""",
    "ling.IndexedWord": """
        String word;
        public IndexedWord(String word) { this.word = word; }
        public String lemma() { return word; }""",
    "scenegraph.SemanticGraphEnhancer": "".join(
        f"public static void {name}(SemanticGraph graph) {{}}"
        for name in (
            "processQuanftificationModifiers collapseCompounds collapseParticles resolvePronouns"
        ).split()
    ),
}


def build_corenlp(folder):
    """The classes above, and for the rest the older CoreNLP that pycocoevalcap ships."""
    build, older = folder / "build", jar("tokenizer/stanford-corenlp-3.4.1.jar")
    build.mkdir(parents=True)
    imports = "import java.util.*;" + "".join(
        f"import edu.stanford.nlp.{package}.*;" for package in ("ling", "semgraph", "util")
    )
    for path, body in _CLASSES.items():
        package, _, name = path.rpartition(".")
        source = f"package edu.stanford.nlp.{package}; {imports} public class {name} {{{body}}}"
        (build / f"{name}.java").write_text(source)
    command = ["javac", "-source", "8", "-target", "8", "-nowarn", "-cp", older, "-d", build]
    subprocess.run([*command, *build.glob("*.java")], check=True)
    with zipfile.ZipFile(folder / JARS[0], "w") as archive:
        for file in build.rglob("*.class"):
            archive.write(file, file.relative_to(build))
    shutil.copyfile(older, folder / JARS[1])
    return folder


def empty_corenlp(folder):
    folder.mkdir(parents=True)
    for name in JARS:
        with zipfile.ZipFile(folder / name, "w") as archive:
            archive.writestr("name", name)
    return folder


def fake_java(monkeypatch, folder, script, version='echo version \\"17.0.1\\" >&2; exit'):
    """Put a shell script first on the path as `java`. `pids` gets its id and its child's."""
    (folder / "java").write_text(
        f'#!/bin/sh\ncase "$*" in *-version) {version};; esac\n'
        f"sleep 600 >/dev/null 2>&1 &\necho $$ $! >> '{folder}/pids'\n{script}\n"
    )
    (folder / "java").chmod(0o755)
    monkeypatch.setenv("PATH", f"{folder}:{os.environ['PATH']}")


def started_by_fake_java(folder):
    pids = folder / "pids"
    return list(map(int, pids.read_text().split())) if pids.exists() else []
