"""SPICE 1.0 (Anderson et al., arXiv 1607.08822) through pycocoevalcap's jar."""

import json
import math
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean

from aac.metrics.corenlp import JARS, find_corenlp
from aac.metrics.jar_metric import JarMetric
from aac.metrics.java import find_java, jar, java_command, patience
from aac.metrics.node import Scratch, local_folder
from aac.metrics.score import Score

MEGABYTES = 8192
#: SPICE indents its results with a JavaScript engine, and Java has had none since 15.
ENGINE = Path(__file__).with_name("script_engine")
#: The serialiser of its cache reads these packages' private fields, which Java 16 forbids.
_OPENED = [
    f"--add-opens={package}=ALL-UNNAMED"
    for package in (
        *(f"java.base/java.{name}" for name in "lang math net text util util.concurrent".split()),
        "java.base/java.nio",
        "java.base/sun.nio.ch",
        "java.sql/java.sql",
    )
]


class Spice(JarMetric):
    """Parsed captions are cached until `close`, so the references are parsed once.

    The cache is an LMDB file, which is unsafe on NFS. It is private and on a local disk, or absent.
    """

    name = "SPICE"

    def __init__(self) -> None:
        super().__init__()
        self._scratch: Scratch | None = None
        self._caching = True

    def close(self) -> None:
        with self._turn:
            super().close()
            if self._scratch is not None:
                self._scratch.close()
            self._scratch = None

    def _score(self, captions: Sequence[str], references: Sequence[Sequence[str]]) -> Score:
        find_java()
        corenlp = find_corenlp()
        # Empty text has no propositions, so the parser need not see it.
        asked = [
            {"image_id": index, "test": caption, "refs": list(filter(None, clip))}
            for index, (caption, clip) in enumerate(zip(captions, references, strict=True))
            if caption and any(clip)
        ]
        found: dict[object, float] = {}
        if asked:
            folder = self._folder(corenlp)
            (folder / "input.json").write_text(json.dumps(asked), encoding="ascii")
            # The parser is silent until it is done: five waits to start, and one per 250 captions.
            seconds = patience() * (5 + (len(captions) + sum(map(len, references))) / 250)
            found = _read_scores(self._run(folder, seconds), [clip["image_id"] for clip in asked])
        per_clip = [found.get(index, 0.0) for index in range(len(captions))]
        return Score(fmean(per_clip), per_clip)

    def _run(self, folder: Path, seconds: float) -> bytes:
        output = folder / "output.json"
        output.unlink(missing_ok=True)
        command = [*java_command(MEGABYTES), *(_OPENED if find_java()[1] >= 9 else ())]
        command += ["-Djava.io.tmpdir=.", "-cp", ":".join([*JARS, "spice.jar", "engine"])]
        command += ["edu.anu.spice.SpiceScorer", "input.json", "-out", output.name, "-silent"]
        command += ["-threads", "4", *(["-cache", "cache"] if self._caching else [])]
        try:
            self._start_java(command, folder).finish(b"", seconds)
        except OSError as error:
            if not self._caching or isinstance(error, TimeoutError) or self._cancelled.is_set():
                raise
            # The cache maps 100 GB of addresses, and its library is built for x86-64 alone.
            self._caching = False
            return self._run(folder, seconds)
        finally:
            self._end_java()
        return output.read_bytes()

    def _folder(self, corenlp: Path) -> Path:
        """Where Java runs. Links keep spaces and colons in the real paths off its class path."""
        if self._scratch is None:
            local = local_folder()
            self._caching &= local is not None
            self._scratch = Scratch("aac-spice-", local)
        folder = self._scratch.path
        (folder / "cache").mkdir(parents=True, exist_ok=True)  # /tmp may have been swept since
        links = {"spice.jar": jar("spice/spice-1.0.jar"), "engine": ENGINE}
        for name, target in (links | {name: corenlp / name for name in JARS}).items():
            (folder / name).unlink(missing_ok=True)
            (folder / name).symlink_to(target)
        return folder


def _read_scores(output: bytes, ids: Sequence[object]) -> dict[object, float]:
    try:
        found = {clip["image_id"]: float(clip["scores"]["All"]["f"]) for clip in json.loads(output)}
    except (KeyError, TypeError, ValueError) as error:
        raise ValueError("its results cannot be read") from error
    if found.keys() != set(ids) or not all(map(math.isfinite, found.values())):
        raise ValueError("it did not score every clip")
    return found
