"""Change the state of this process for the length of a block, and then put it back."""

import atexit
import gc
import io
import logging
import os
import signal
import sys
import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from importlib import import_module

NO_REPORTING = {
    "RAY_USAGE_STATS_ENABLED": "0",
    # With usage statistics off, Ray still sends one report saying so.
    "RAY_USAGE_STATS_REPORT_URL": "disabled",
    "RAY_GRAFANA_HOST": "DISABLED",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "HF_HUB_DISABLE_TELEMETRY": "1",
}


@contextmanager
def environment(variables: Mapping[str, str | None]) -> Iterator[None]:
    """Set environment variables. None unsets one."""
    before = {name: os.environ.get(name) for name in variables}
    _apply(variables)
    try:
        yield
    finally:
        _apply(before)


@contextmanager
def restored_afterwards() -> Iterator[None]:
    """A command may run inside a user's program, which must find its process as it left it."""
    variables = dict(os.environ)
    with ExitStack() as undo:
        undo.callback(lambda: _apply(dict.fromkeys(os.environ) | variables))
        undo.callback(gc.set_threshold, *gc.get_threshold())
        undo.callback(logging.setLogRecordFactory, logging.getLogRecordFactory())
        undo.callback(setattr, sys, "excepthook", sys.excepthook)  # importing Ray replaces it
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGUSR1):
                if (handler := signal.getsignal(number)) is not None:
                    undo.callback(signal.signal, number, handler)
        yield


@contextmanager
def line_buffered_output() -> Iterator[None]:
    """Print each line at once, also to a pipe, and replace what the locale cannot encode."""
    with ExitStack() as undo:
        for stream in (sys.stdout, sys.stderr):
            if isinstance(stream, io.TextIOWrapper):
                errors, by_line = stream.errors, stream.line_buffering
                undo.callback(stream.reconfigure, errors=errors, line_buffering=by_line)
                stream.reconfigure(errors="replace", line_buffering=True)
        yield


def collect_garbage_rarely() -> None:
    """Plans and imports make millions of lasting objects, which the collector would keep visiting.

    `restored_afterwards` undoes it.
    """
    gc.set_threshold(100_000)


def skip_collection_at_exit() -> None:
    """Python's last collection would visit every object of torch, Ray and MLflow."""
    atexit.unregister(gc.freeze)
    atexit.register(gc.freeze)


def import_lasting(name: str) -> None:
    """Import a large package with the garbage collector paused, since its objects all stay."""
    with ExitStack() as undo:
        if gc.isenabled():
            undo.callback(gc.enable)
        gc.disable()
        import_module(name)


def _apply(values: Mapping[str, str | None]) -> None:
    for name, value in values.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
