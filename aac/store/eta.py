"""How long runs will take, judged by stored runs that did the same work per epoch."""

import heapq
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from statistics import median
from typing import NamedTuple

from aac.common.errors import and_list, count
from aac.common.files import digest
from aac.store.layout import runs_folder
from aac.store.manifest import Ancestor, Configuration, Manifest
from aac.store.results import proxy_behind, read_history
from aac.store.steps import Step

#: Settings that change what an epoch learns, and hardly how long it takes.
_FREE = tuple(
    """proxy. stage1. augment. score. train.epochs train.lr train.warmup_epochs train.schedule
    train.step_epochs train.label_smoothing train.gradient_norm train.init encoder.weights
    encoder.dropout fusion.dropout fusion.alignment fusion.renormalise decoder.dropout decode.
    """.split()
)
_ENOUGH = 5


class Pace(NamedTuple):
    """In seconds. Decoding and stage 1 are 0 where no similar run has finished one."""

    epoch: float
    decode: float = 0
    stage1: float = 0


class _Measured(NamedTuple):
    pace: Pace | None
    #: By further test set, the seconds of its decoding.
    further: dict[str, float]


class Remaining(NamedTuple):
    """One turn on a device. Its pace is None where no similar run has been timed."""

    epochs: float
    pace: Pace | None
    decodings: int = 0
    stage1: bool = False
    #: The seconds of its decodings of further test sets, where those have been timed.
    further: float = 0
    #: Its own name, and that of the turn which must end before it can start.
    name: str = ""
    after: str = ""


class Workload(NamedTuple):
    """Equal for trainings that do the same work per epoch."""

    #: A digest of the clips that an epoch draws from, and of how it draws.
    data: str
    #: A digest of the settings that have an effect on the time.
    settings: str

    @classmethod
    def of(cls, sweep: Manifest, training: Configuration | Ancestor) -> "Workload":
        costly = {at: value for at, value in training.settings.items() if not at.startswith(_FREE)}
        data = [training.data or sweep.corpus_digest, bool(costly.get("train.balanced"))]
        return cls(digest(data), digest(costly))


class Paces:
    def __init__(self, root: Path, sweeps: Iterable[Manifest], gpu: bool | None = None) -> None:
        """With `gpu`, finished runs count only if they ran on one, or only if they did not."""
        self._root, self._gpu = root, gpu
        #: By training, the keys of its decode steps. A parent may have none.
        self._trainings: dict[Workload, dict[str, set[str]]] = {}
        #: For each decode step of a further test set, the key of those clips.
        self._test_sets: dict[str, str] = {}
        self._known: dict[Workload, _Measured] = {}
        begun = {folder.name for folder in (runs_folder(root) / "train").glob("*")}
        for sweep in sweeps:
            self._add(sweep, begun)

    def of(self, workload: Workload) -> Pace | None:
        return self._measured(workload).pace

    def turn(self, workload: Workload, epochs: float, decodings: Iterable[str]) -> Remaining:
        """`decodings` are keys. A further test set takes as long as the run's own until timed."""
        pace, further = self._measured(workload)
        timed = [further.get(self._test_sets.get(key, "")) for key in decodings]
        return Remaining(epochs, pace, timed.count(None), further=sum(filter(None, timed)))

    def _add(self, sweep: Manifest, begun: set[str]) -> None:
        clips = {test_set.corpus: test_set.clips for test_set in sweep.test_sets}
        for each in sweep.configurations:
            stored: dict[str, set[str]] = {}
            for run in each.runs:
                further = {keys[0]: clips.get(name) or name for name, keys in run.tests.items()}
                self._test_sets |= further
                if run.train in begun:
                    stored[run.train] = {run.decode, *further}
            self._store(sweep, each, stored)
            for place, ancestor in enumerate(each.parents):
                keys = (run.parents[place] for run in each.runs)
                self._store(sweep, ancestor, {key: set() for key in keys if key in begun})

    @property
    def are_unknown(self) -> bool:
        """Whether no training of any of the sweeps has begun."""
        return not self._trainings

    def _store(
        self, sweep: Manifest, training: Configuration | Ancestor, stored: Mapping[str, set[str]]
    ) -> None:
        if stored:
            known = self._trainings.setdefault(Workload.of(sweep, training), {})
            for key, decodings in stored.items():
                known.setdefault(key, set()).update(decodings)

    def _measured(self, workload: Workload) -> _Measured:
        if workload not in self._known:
            self._known[workload] = self._measure(self._trainings.get(workload, {}))
        return self._known[workload]

    def _measure(self, trainings: Mapping[str, set[str]]) -> _Measured:
        epochs: list[float] = []
        proxies: list[float] = []
        decodings: dict[str, list[float]] = {"": []}
        for key, decode_keys in trainings.items():
            train = Step.stored("train", self._root, key)
            trained = train.record()
            if trained and self._gpu == (trained.device == "cpu"):
                continue
            if history := read_history(train):
                epochs.append(median(entry["seconds"] for entry in history))
            for decode in decode_keys:
                if decoded := Step.stored("decode", train, decode).record():
                    test_set = self._test_sets.get(decode, "")
                    decodings.setdefault(test_set, []).append(decoded.seconds)
            if trained and (proxy := proxy_behind(self._root, trained)):
                proxies.append(proxy.seconds)
            if min(len(epochs), len(decodings[""]), len(proxies)) >= _ENOUGH:
                break
        if not epochs:
            return _Measured(None, {})
        pace = Pace(median(epochs), median(decodings.pop("") or [0]), median(proxies or [0]))
        return _Measured(pace, {name: median(each) for name, each in decodings.items()})


def seconds_left(turns: Sequence[Remaining], at_once: int) -> float | None:
    """When the last turn would end, if each free device takes the first turn that can start.

    A turn without a pace is left out, and the result is None if that leaves nothing.
    """
    if not any(turn.pace for turn in turns):
        return None
    names = {turn.name for turn in turns} - {""}
    ready: list[int] = []
    waiting: dict[str, list[int]] = {}
    for place, turn in enumerate(turns):
        (waiting.setdefault(turn.after, []) if turn.after in names else ready).append(place)
    now, running = 0.0, list[tuple[float, int]]()
    while ready or running:
        while ready and len(running) < max(1, at_once):
            place = heapq.heappop(ready)
            heapq.heappush(running, (now + _seconds(turns[place]), place))
        now, ended = heapq.heappop(running)
        for place in waiting.pop(turns[ended].name, ()):
            heapq.heappush(ready, place)
    return now


def _seconds(turn: Remaining) -> float:
    if (pace := turn.pace) is None:
        return 0
    decoding = turn.decodings * pace.decode + turn.further
    return turn.epochs * pace.epoch + decoding + turn.stage1 * pace.stage1


def untimed_note(trials: int, parents: int) -> str:
    """What to add to an estimate that leaves these out."""
    amounts = [count(n, noun) for n, noun in ((parents, "parent"), (trials, "trial")) if n]
    return f", and more for {and_list(amounts)} with no similar stored run" if amounts else ""
