"""What all of Ray's workers share, and the tasks that compute features.

It does not import Tune, which would cost each of those tasks' workers a second.
"""

from __future__ import annotations

import os
import pickle
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from aac.common.errors import InputError
from aac.common.process_state import import_lasting
from aac.common.source import Snapshot, importing_from
from aac.config.runtime import HUGE_PAGES
from aac.execution.ray.isolation import restore_home
from aac.execution.turn import attempt
from aac.execution.work import Ending
from aac.store.steps import Step


@contextmanager
def as_the_driver(source: Snapshot) -> Iterator[None]:
    """No stage has been imported before this, so all come from the driver's snapshot."""
    restore_home()
    for name, value in HUGE_PAGES.items():
        os.environ.setdefault(name, value)
    with importing_from(source):
        yield


@contextmanager
def logged(step: Step) -> Iterator[None]:
    """Send all that the process prints, a crash's last words too, to the step's log."""
    with ExitStack() as undo:
        with suppress(OSError):
            step.folder.mkdir(parents=True, exist_ok=True)
            log = undo.enter_context(step.log.open("ab"))
            for number in (1, 2):
                undo.callback(os.close, before := os.dup(number))
                undo.callback(os.dup2, before, number)
                os.dup2(log.fileno(), number)
        try:
            yield
        finally:
            for stream in (sys.stdout, sys.stderr):
                with suppress(OSError):
                    stream.flush()
    with suppress(OSError):
        if not step.log.stat().st_size and not step.owner():
            step.log.unlink()


def features_part_task(source: Snapshot, step: Step, pickled_part: bytes) -> None:
    """`features_task` meets any fault again and reports it, and waits for another sweep's part."""
    with as_the_driver(source), suppress(Exception):
        if step.is_due():
            import_lasting("torch")
            pickle.loads(pickled_part).run(patience=0)


def features_task(source: Snapshot, pickled_job: bytes) -> Ending | InputError:
    with as_the_driver(source):
        job = pickle.loads(pickled_job)
        try:
            return attempt(job.step, logged(job.step)(job.run), InputError)
        except InputError as error:
            return error
