"""Follow the running steps: where each is, whether it has stalled, and whether it is still wanted.

A stall gets one warning, and a line when the step moves again. No step is stopped for a stall.
"""

import threading
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Self

from aac.common.debugging import background_thread
from aac.common.progress import duration
from aac.store.drivers import driving
from aac.store.position import Position
from aac.store.silence import Silence, new_progress_file, read_silence
from aac.store.steps import Step
from aac.store.watchdog import Watch, interval_for, stall_threshold, stop_request

#: A callback that receives the running steps after each poll.
Show = Callable[[Sequence[Silence]], None]


class StallMonitor(ExitStack):
    """A context manager. A thread of the driver reads the progress file of each running trial."""

    def __init__(
        self,
        root: Path,
        sweep: str,
        say: Callable[[str], None],
        show: Show | None = None,
        unwanted: Callable[[], Collection[Step]] = tuple,
    ) -> None:
        """A running step is asked to stop once it is among the `unwanted`."""
        super().__init__()
        self._unwanted = unwanted
        self._root, self._sweep, self._say, self._show = root, sweep, say, show
        self.threshold = stall_threshold()
        #: By progress file, the name of each step that may report there.
        self._names: dict[Path, Mapping[Path, str]] = {}
        self._steps: dict[Path, list[Step]] = {}
        self._stalled: dict[Path, Silence] = {}
        #: By progress file, those of this process.
        self._watches: dict[Path, Watch] = {}
        self._lock, self._ending = threading.RLock(), threading.Event()

    def __enter__(self) -> Self:
        self._folder = self.enter_context(driving(self._root, self._sweep, at_once=1))
        self.callback(self.cancel)
        background_thread(self._keep_looking, "stalls").start()
        return self

    def follow(self, names: Mapping[Step, str]) -> Path:
        """A new progress file, for a worker that will run these steps."""
        file = new_progress_file(self._folder)
        with self._lock, suppress(OSError):
            self._names[file] = {step.folder: name for step, name in names.items()}
            self._steps[file] = list(names)
            self._ask_to_stop()
        return file

    def release(self, file: Path) -> None:
        with self._lock:
            if file in self._stalled:
                self._look_at(file)
            del self._names[file]
            self._stalled.pop(file, None)
            requests = [stop_request(file, step) for step in self._steps.pop(file)]
        with suppress(OSError):
            for path in (file, *requests):
                path.unlink(missing_ok=True)

    @contextmanager
    def watching(self, step: Step, name: str) -> Iterator[None]:
        """Follow a step that this thread runs."""

        # On the step's own thread, so that no line can land at a debugger's prompt.
        def show(position: Position) -> None:
            if self._show:
                self._show([Silence(step.log, "", 0, 0, False, [], position=position, name=name)])

        file = self.follow({step: name})
        watch = self._watches[file] = Watch(file, step, self.threshold, on_position=show)
        try:
            if self._ending.is_set():
                raise KeyboardInterrupt
            with watch:
                yield
        except KeyboardInterrupt:
            self._ending.set()
            raise
        finally:
            self.release(file)
            del self._watches[file]

    def cancel(self) -> None:
        """Stop reporting, and interrupt the steps that other threads of the driver run."""
        self._ending.set()
        for watch in list(self._watches.values()):
            watch.cancel()

    def _keep_looking(self) -> None:
        while not self._ending.wait(interval_for(self.threshold)):
            with self._lock, suppress(OSError):
                self._ask_to_stop()
                running = [each for file in list(self._names) if (each := self._look_at(file))]
                if self._show:
                    self._show(running)

    def _ask_to_stop(self) -> None:
        if unwanted := self._unwanted():
            for file, steps in self._steps.items():
                for step in (step for step in steps if step in unwanted):
                    stop_request(file, step).touch()

    def _look_at(self, file: Path) -> Silence | None:
        before = self._stalled.get(file)
        try:
            now = read_silence(file)
        except (OSError, ValueError):
            return before
        if self._ending.is_set():
            return None
        names = self._names[file]
        if now:
            position = None if file in self._watches else now.position
            now = now._replace(name=names[now.folder], position=position)
        if before and (not now or now.mark != before.mark):
            del self._stalled[file]
            self._say(f"  {names[before.folder]} is moving again")
        if now and now.stalled:
            if file not in self._stalled:
                self._say(_warning(now))
            self._stalled[file] = now
        return now


def _warning(silence: Silence) -> str:
    stage = silence.folder.parent.name
    pace = duration(silence.usual) if silence.usual >= 10 else f"{silence.usual:.2g} s"
    usual = f" (usual interval: {pace})" if silence.usual else ""
    heading = (
        f"warning: {silence.name} has made no progress for {duration(silence.seconds)} in its "
        f"{stage} step{usual}. It is left running, as {silence.process}."
    )
    return "\n    ".join([heading, *silence.details()])
