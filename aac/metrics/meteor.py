"""METEOR 1.5 through pycocoevalcap's jar: started once, and never waited on for ever."""

from collections.abc import Sequence
from pathlib import Path

from aac.config.registry import MetricSpec
from aac.metrics.jar_metric import JarMetric
from aac.metrics.java import ChildProcess, jar, java_command
from aac.metrics.score import Candidates, Score

MEGABYTES = 2048
#: A class that replaces the jar's reader of the paraphrase table with one that starts sooner.
DRIVER = Path(__file__).with_name("meteor_driver")
METEOR_JAR = "meteor/meteor-1.5.jar"


class Meteor(JarMetric):
    name = "METEOR"

    def _score(self, captions: Sequence[str], references: Sequence[Sequence[str]]) -> Score:
        java = self._running()
        requests = [
            " ||| ".join(["SCORE", *map(_one_field, clip), _one_field(caption)])
            for caption, clip in zip(captions, references, strict=True)
        ]
        statistics = java.exchange(requests, len(requests))
        answers = java.exchange([" ||| ".join(["EVAL", *statistics])], len(requests) + 1)
        *per_clip, corpus = map(float, answers)
        return Score(corpus, per_clip)

    def _launch(self) -> ChildProcess:
        links = {"driver": DRIVER, "meteor.jar": jar(METEOR_JAR)}
        command = [*java_command(MEGABYTES), "-cp", ":".join(links), "Meteor", "-", "-", "-stdio"]
        folder = self._folder_of(links | {"table.gz": jar("meteor/data/paraphrase-en.gz")})
        return ChildProcess([*command, "-l", "en", "-norm", "-a", "table.gz"], folder)


def _one_field(text: str) -> str:
    """Text that cannot end a field or a line of the protocol."""
    return " ".join(text.replace("|||", " ").splitlines())


@MetricSpec(name="meteor", heading="METEOR", order=6, when="always", pooled=True, english=True)
def meteor(candidates: Candidates) -> Score:
    return candidates.outside["meteor"](candidates.texts, candidates.references)
