"""SPICE 1.0 (Anderson et al., arXiv 1607.08822): Java parses each distinct caption once."""

import json
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from statistics import fmean

from aac.common.digest_cache import cached_digests
from aac.common.files import digest
from aac.common.machine import cache_folder, usable_cpus
from aac.config.registry import MetricSpec
from aac.metrics.corenlp import JARS, find_corenlp
from aac.metrics.jar_metric import JarMetric
from aac.metrics.java import ChildProcess, find_java, jar, java_command
from aac.metrics.parse_store import ParseStore, parses_from
from aac.metrics.scene_graph import Parse, f_score, propositions
from aac.metrics.score import Candidates, Score, Unavailable

MEGABYTES = 2048
#: A longer caption is parsed in pieces of this many tokens: time grows with the length's cube.
MOST_TOKENS = 100
#: The Java classes that run SPICE's parser, beside their source.
DRIVER = Path(__file__).with_name("spice_driver")
SPICE_JAR = "spice/spice-1.0.jar"
_MOST_THREADS = 4
#: Parses are stored after each this many captions, so that an interruption loses little.
_BATCH = 2000


class Spice(JarMetric):
    """Unless it is warmed up, Java starts at the first caption that the store lacks."""

    name = "SPICE"

    def __init__(self, parses: Path | None = None) -> None:
        """`parses` is the folder that keeps parsed captions: by default, in the user's cache."""
        super().__init__()
        self._parses = parses
        self._store: ParseStore | None = None
        self._graph_of_references = lru_cache(maxsize=10_000)(propositions)

    def warm_up(self) -> None:
        with self._lock, suppress(OSError, Unavailable):
            self._current_store()
            super().warm_up()

    def _score(self, captions: Sequence[str], references: Sequence[Sequence[str]]) -> Score:
        texts = [*captions, *(text for clip in references for text in clip)]
        parses = self._parsed(texts)
        per_clip = [
            f_score(
                propositions([parses[caption]]),
                self._graph_of_references(tuple(parses[text] for text in clip)),
            )
            for caption, clip in zip(captions, references, strict=True)
        ]
        return Score(fmean(per_clip), per_clip)

    def _parsed(self, texts: Sequence[str]) -> dict[str, Parse]:
        pieces = {text: _pieces(text) for text in dict.fromkeys(texts)}
        wanted = {piece for own in pieces.values() for piece in own}
        store = self._current_store()
        parses = store.find(wanted)
        while missing := sorted(wanted - parses.keys()):
            self._running()
            # Another process may have parsed them while this one waited for Java, or was parsing.
            parses |= store.find(missing)
            if batch := [text for text in missing if text not in parses][:_BATCH]:
                store.add(parsed := self._ask_java(batch))
                parses |= parsed
        return {
            text: tuple(terms for piece in own for terms in parses[piece])
            for text, own in pieces.items()
        }

    def _current_store(self) -> ParseStore:
        """Each build of the parser has a folder of its own, so that none reads another's parses."""
        find_java()
        programs = [*(find_corenlp() / name for name in JARS), jar(SPICE_JAR)]
        programs += sorted(DRIVER.glob("*.class"))
        build = digest([MOST_TOKENS, *cached_digests(programs)])
        folder = (self._parses or cache_folder() / "parses") / build
        if self._store is None or self._store.folder != folder:
            self._end_java()
            self._store = ParseStore(folder)
        return self._store

    def _ask_java(self, captions: Sequence[str]) -> dict[str, Parse]:
        assert self._java is not None
        lines = self._java.exchange([json.dumps(text) for text in captions], len(captions))
        try:
            answers = [json.loads(line) for line in lines]
            parses = parses_from(
                {answer["caption"]: answer["tuples"] for answer in answers},
                {text: ids for answer in answers for text, ids in answer["synsets"].items()},
            )
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise ValueError("its answers cannot be read") from error
        if parses.keys() != set(captions):
            raise ValueError("it did not parse every caption")
        return parses

    def _launch(self) -> ChildProcess:
        corenlp = find_corenlp()
        links = {name: corenlp / name for name in JARS}
        links |= {"spice.jar": jar(SPICE_JAR), "driver": DRIVER}
        command = [*java_command(MEGABYTES), "-Xms256m", "-cp", ":".join(links)]
        threads = min(_MOST_THREADS, usable_cpus())
        return ChildProcess(
            [*command, "CaptionParser", str(threads), str(MOST_TOKENS)], self._folder_of(links)
        )


def _pieces(caption: str) -> list[str]:
    """What Java is asked, each with a time limit of its own. An empty caption has no piece."""
    # Half of a surrogate pair cannot be written as UTF-8. A token may hold a no-break space.
    words = [word for word in caption.encode(errors="replace").decode().split(" ") if word]
    return [" ".join(words[at : at + MOST_TOKENS]) for at in range(0, len(words), MOST_TOKENS)]


@MetricSpec(name="spice", heading="SPICE", order=8, when="always", english=True)
def spice(candidates: Candidates) -> Score:
    return candidates.outside["spice"](candidates.texts, candidates.references)


@MetricSpec(
    name="spider", heading="SPIDEr", order=9, when="always", english=True, uses=("cider_d", "spice")
)
def spider(candidates: Candidates) -> Score:
    a, b = candidates.score("cider_d"), candidates.score("spice")
    per_clip = [(x + y) / 2 for x, y in zip(a.per_clip, b.per_clip, strict=True)]
    return Score((a.corpus + b.corpus) / 2, per_clip)
