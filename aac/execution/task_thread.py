"""Tasks in order on one thread. Unlike a thread pool's, a hung one cannot hold up the exit."""

import threading
from collections.abc import Callable
from queue import SimpleQueue


class TasksAtOnce:
    """Stands in for a `TaskThread`, and runs each task on the thread that adds it."""

    def add(self, task: Callable[[], None]) -> None:
        task()

    def raise_error(self) -> None:
        """`add` has raised it."""

    def wait(self) -> None:
        """No task is left."""

    def finish(self) -> None:
        """No task is left."""

    def abandon(self, seconds: float) -> bool:
        return True


class TaskThread:
    def __init__(self, name: str) -> None:
        self._tasks: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        self._error: BaseException | None = None
        self._abandoned, self._ended = False, threading.Event()
        threading.Thread(target=self._work, name=name, daemon=True).start()

    def add(self, task: Callable[[], None]) -> None:
        self._tasks.put(task)

    def raise_error(self) -> None:
        """Raise what a task has raised, if one has. No task runs after that one."""
        if self._error:
            raise self._error

    def wait(self) -> None:
        """Wait for the tasks so far. More may follow."""
        self.add((reached := threading.Event()).set)
        while not (reached.wait(0.2) or self._ended.is_set()):
            pass
        self.raise_error()

    def finish(self) -> None:
        """Wait for all the tasks."""
        self._tasks.put(None)
        # A signal that another thread receives does not wake a wait without a time-out.
        while not self._ended.wait(0.2):
            pass
        self.raise_error()

    def abandon(self, seconds: float) -> bool:
        """Start no more tasks. Returns whether the running one has ended within that time."""
        self._abandoned = True
        self._tasks.put(None)
        return self._ended.wait(seconds)

    def _work(self) -> None:
        try:
            while (task := self._tasks.get()) and not self._abandoned:
                task()
        except BaseException as error:
            self._error = error
        self._ended.set()
