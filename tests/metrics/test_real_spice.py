"""SPICE with CoreNLP itself, against SPICE's own jar and against published scores."""

import json
import random
import subprocess
import sys
from contextlib import closing

import pytest

import aac
from aac.metrics.corenlp import JARS, find_corenlp
from aac.metrics.java import ChildProcess, jar, java_command
from aac.metrics.spice import DRIVER, SPICE_JAR, Spice
from tests.metrics.compile_driver import JAVAC, compile_driver, listing
from tests.support import read_csv

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("real_corenlp")]

SUBJECTS = "a dog|two cars|an automobile|a lot of birds|heavy rain|the man's radio|people".split(
    "|"
)
VERBS = "barks|is passing by|are chirping|picks up|hits|is loud|is being moved by|talk".split("|")
ENDINGS = "in front of a house|on its roof|and then stops|near the grey harbour|twice|".split("|")
ODD = ["zqx blorps", "of of the the", "a 犬 -lrb- far -rrb-", "it rains. a dog barks", "'s", "! ?"]


def made_up_clips(count):
    """Captions that reach SPICE's rules, and word salad such as an untrained model writes."""
    rng, words = random.Random(0), " ".join([*SUBJECTS, *VERBS, *ENDINGS, "while which"]).split()

    def caption():
        if rng.random() < 0.3:
            return " ".join(rng.choices(words, k=rng.randint(1, 12)))
        return " ".join(map(rng.choice, (SUBJECTS, VERBS, ENDINGS))).strip()

    captions = [*ODD, *(caption() for _ in range(count - len(ODD)))]
    return captions, [[caption() for _ in range(3)] for _ in captions]


def test_the_shipped_classes_are_their_source_compiled(javac, tmp_path):
    compile_driver(tmp_path)
    assert listing(DRIVER) == listing(tmp_path)
    assert {path.read_bytes()[6:8] for path in DRIVER.glob("*.class")} == {b"\0\x34"}  # Java 8


#: SPICE's own classes, without its main class, which needs a Java older than 15 to write results.
THEIRS = """
import edu.anu.spice.*;
import java.util.*;

public class Theirs {
    public static void main(String[] texts) {
        List<Integer> sizes = new ArrayList<>();
        for (int at = 0; at < texts.length; at += 4) Collections.addAll(sizes, 1, 3);
        Iterator<SceneGraph> graphs =
            new SpiceParser(null, 2, true).parseCaptions(Arrays.asList(texts), sizes).iterator();
        while (graphs.hasNext()) {
            TupleSet caption = new TupleSet(graphs.next()), clip = new TupleSet(graphs.next());
            System.out.println(new Evaluation(caption, clip, false, true).f);
        }
    }
}
"""


def test_it_equals_spices_own_jar(javac, tmp_path):
    captions, references = made_up_clips(100)
    jars = [*(find_corenlp() / name for name in JARS), jar(SPICE_JAR)]
    path = ["-cp", ":".join(map(str, [*jars, tmp_path]))]
    (source := tmp_path / "Theirs.java").write_text(THEIRS)
    subprocess.run([*JAVAC, *path, "-d", tmp_path, source], check=True)
    texts = [
        text for clip in zip(captions, references, strict=True) for text in (clip[0], *clip[1])
    ]
    with ChildProcess([*java_command(3072), *path, "Theirs", *texts]) as java:
        theirs = list(map(float, java.finish(b"", 600).split()))
    with closing(Spice(tmp_path / "parses")) as metric:
        assert metric(captions, references).per_clip == pytest.approx(theirs, abs=1e-12)
    assert len(set(theirs)) > 15


def test_no_caption_spoils_the_others(tmp_path):
    hard = ["", " ", "\0", "\ud83d", "x" * 2000, "a " * 1000, "a dog barks and " * 40, "dog " * 130]
    with closing(Spice(tmp_path)) as metric:
        found = metric(["a dog barks", *hard], [["a dog barks", ""]] * (1 + len(hard))).per_clip
    assert found[:7] == [1, 0, 0, 0, 0, 0, 0] and min(found[7:]) > 0


SCORING = """
import json, random, sys
from pathlib import Path
from aac.metrics.spice import Spice
clips = list(enumerate(zip(*json.load(sys.stdin))))
random.Random(sys.argv[2]).shuffle(clips)
metric, found = Spice(Path(sys.argv[1])), {}
for start in range(0, len(clips), 7):
    numbers, some = zip(*clips[start : start + 7])
    found |= dict(zip(numbers, metric(*zip(*some)).per_clip))
print(json.dumps([found[number] for number in sorted(found)]))
"""


def test_four_processes_that_share_a_store_score_as_one_alone_in_any_order(tmp_path):
    (tmp_path / "clips").write_text(json.dumps(clips := made_up_clips(60)))
    processes = []
    for seed in "1234":
        with (tmp_path / "clips").open() as asked:
            command = [sys.executable, "-c", SCORING, tmp_path / "shared", seed]
            processes.append(subprocess.Popen(command, stdin=asked, stdout=subprocess.PIPE))
    found = [json.loads(process.communicate()[0]) for process in processes]
    with closing(Spice(tmp_path / "alone")) as metric:
        assert found == [metric(*clips).per_clip] * 4


def test_a_published_system_gets_its_published_spice(reference_data):
    oracle = reference_data("oracle")
    found = aac.score(
        oracle / "predictions.csv", oracle / "references.csv", metrics=["spice", "spider"]
    )
    published = json.loads((oracle / "corpus.json").read_text())
    assert found.corpus == pytest.approx({name: published[name] for name in found.corpus}, abs=1e-9)
    for row in read_csv(oracle / "per_clip.csv"):
        expected = {name: float(row[name]) for name in found.corpus}
        assert found.per_clip[row["file_name"]] == pytest.approx(expected, abs=1e-9)
