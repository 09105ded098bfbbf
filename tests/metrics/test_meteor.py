"""METEOR with aac-sweep's reader of the paraphrase table, against the jar with its own."""

import gzip
import random
from itertools import islice

import pytest

from aac.metrics.java import jar
from aac.metrics.meteor import DRIVER
from tests.metrics.compile_driver import compile_meteor_driver, listing


def sampled_entries(every):
    """Pairs of a phrase and its paraphrase, from the table's first entry to its last."""
    with gzip.open(jar("meteor/data/paraphrase-en.gz")) as table:
        entries = zip(table, table, table, strict=True)
        chosen = []
        while block := list(islice(entries, every)):
            chosen += [block[0], block[-1]]
    return [(phrase.decode().strip(), other.decode().strip()) for _, phrase, other in chosen]


@pytest.mark.slow
def test_every_score_is_pycocoevalcaps_bit_for_bit(java, meteor):
    from pycocoevalcap.meteor.meteor import Meteor as Theirs

    entries, rng = sampled_entries(every=5000), random.Random(0)
    pairs = [*entries, *((other, phrase) for phrase, other in entries)]
    # Overlapping matches compete in the aligner's beam, where their order can decide.
    for _ in range(500):
        phrases, others = zip(*rng.sample(entries, 4), strict=True)
        pairs.append((" ".join(phrases), " ".join(rng.sample(others, 4))))
    # Words before the first phrase, after the last, and some that `-norm` splits or joins.
    odd = ["!", "犬 🐕", "a dog's high-pitched bark", "U.S. 1,000 &amp; so on...", "zzzq"]
    pairs += [(a, b) for a in odd for b in odd]
    captions = [caption for caption, _ in pairs]
    references = [[reference, "a dog barks"] for _, reference in pairs]

    system = {index: [caption] for index, caption in enumerate(captions)}
    expected = Theirs().compute_score(dict(enumerate(references)), system)
    assert tuple(meteor(captions, references)) == expected


def test_the_shipped_class_is_its_source_compiled(javac, tmp_path):
    compile_meteor_driver(tmp_path)
    assert listing(DRIVER) == listing(tmp_path)
    assert {path.read_bytes()[6:8] for path in DRIVER.rglob("*.class")} == {b"\0\x34"}  # Java 8
