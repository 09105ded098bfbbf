"""Where MLflow is: `MLFLOW_TRACKING_URI`, or SQLite in the root."""

import logging
import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from aac.config.errors import InputError
from aac.config.offline import NO_REPORTING
from aac.store.layout import runs_folder
from aac.store.lease import Held, Lease, owner_of
from aac.tracking import sqlite_file
from aac.tracking.masking import Mask
from aac.tracking.patience import Patience

if TYPE_CHECKING:
    from mlflow import MlflowClient

_DEFAULTS = {
    # The mirror catches up later, so it need not wait minutes for a server that is down.
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "30",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
}
_DATABASES = ("sqlite", "postgresql", "mysql", "mssql")
_TURN_PATIENCE = 120


class Unreachable(Exception):
    """The store could not be opened, so no other sweep would fare better."""

    def __init__(self, reason: Exception) -> None:
        super().__init__(type(reason).__name__)
        self.reason = reason


class Backend:
    """For one thread at a time."""

    def __init__(self, root: Path, uri: str | None = None) -> None:
        self.root = root
        named = (uri or os.environ.get("MLFLOW_TRACKING_URI", "")).strip()
        self.uri = named or sqlite_file.uri_of(root / "mlflow.db")
        #: The file, if the store is SQLite.
        self.database = sqlite_file.path_in(self.uri) if named else root / "mlflow.db"
        #: Whether it is reached directly, and not through a server.
        self.is_database = self.uri.startswith(_DATABASES)
        #: Whether the store moves and is copied with the root.
        self.in_root = self.database is not None and self.database.is_relative_to(root)
        self.masked = Mask(self.uri)
        self.where = f"MLflow at {self.masked(self.uri)}"
        self.patience = Patience()
        self._lease: Lease | None = None

    def load(self) -> None:
        """Import MLflow. Two threads that import at once can trip over shared packages."""
        os.environ.update(NO_REPORTING)
        # A pooled connection would stay on a database file that has been deleted.
        brief = {"MLFLOW_SQLALCHEMYSTORE_POOL_RECYCLE": "1"} if self.database else {}
        for name, value in (_DEFAULTS | brief).items():
            os.environ.setdefault(name, value)
        self.masked.cover_logs()
        import_module("mlflow.store.tracking.sqlalchemy_store" if self.is_database else "mlflow")
        # What MLflow logs as an error, it also raises.
        level = os.environ.get("MLFLOW_LOGGING_LEVEL") or "CRITICAL"
        logging.getLogger("mlflow").setLevel(level.upper())

    def client(self) -> "MlflowClient":
        """Call it during a `turn`: the first client creates the database."""
        with self.patience.excused():
            self.load()
            if self.database and sqlite_file.is_absent(self.database):
                sqlite_file.create(self.database)
        from mlflow import MlflowClient

        return MlflowClient(self.uri)

    @contextmanager
    def turn(self) -> Iterator[None]:
        """Writers take turns, or each would create the run that the other is creating."""
        deadline = time.monotonic() + _TURN_PATIENCE
        with ExitStack() as stack:
            while self._lease is None:
                self.patience.beat()
                try:
                    self._lease = stack.enter_context(Lease(self._turns(), patience=0.5))
                except Held:
                    if time.monotonic() > deadline:
                        raise
            try:
                yield
            finally:
                self._lease = None

    def is_stuck(self) -> bool:
        """Whether a thread that this process gave up on still has the turn."""
        owner = owner_of(self._turns())
        return owner is not None and owner.is_this_process

    def beat(self) -> None:
        """Before each call to MLflow. Raises if the turn is lost or no one waits any more."""
        self.patience.beat()
        if self._lease:
            self._lease.confirm()

    def explain(self, error: Exception, trouble: str = "is not up to date") -> str:
        """A failure in one line, with no password or token in it."""
        error = error.reason if isinstance(error, Unreachable) else error
        # MLflow wraps SQLAlchemy's error, which wraps the database's: only that one is plain.
        error = getattr(error.__cause__ or error.__context__, "orig", None) or error
        cause = next(iter(self.masked(str(error)).splitlines()), "")
        if not isinstance(error, InputError):
            cause = f"{type(error).__name__}: {cause}"[:300]
        return f"{self.where} {trouble} ({cause.removesuffix('.')})"

    def _turns(self) -> Path:
        if self.database and not self.in_root:
            return self.database.with_name(f"{self.database.name}.turns")
        return runs_folder(self.root) / "mlflow" / ("database" if self.database else "server")
