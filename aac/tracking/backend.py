"""The connection to MLflow: `MLFLOW_TRACKING_URI`, or a SQLite file in the root."""

import logging
import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from aac.common.errors import InputError
from aac.common.process_state import NO_REPORTING
from aac.store.layout import runs_folder
from aac.store.lease import Held, Lease, owner_of
from aac.tracking import databricks, sql_server, sqlite_file
from aac.tracking.masking import Mask
from aac.tracking.timeouts import Timeouts

if TYPE_CHECKING:
    from mlflow import MlflowClient

_DEFAULTS = {
    # The mirror catches up later, so it need not wait minutes for a server that is down.
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "30",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
}
_POSTGRES_DEFAULTS = {
    "PGCONNECT_TIMEOUT": "10",
    # A cluster made in the C locale has no encoding, and psycopg would then return bytes.
    "PGCLIENTENCODING": "UTF8",
}
_LOCK_TIMEOUT = 120
#: A pooled connection would stay on a database file that has been deleted, so none gets older.
_POOL_SECONDS = 1
#: The files that this process may hold pooled connections to.
_OPENED: set[Path | None] = set()


class Unreachable(Exception):
    """The store could not be opened, so mirroring any other sweep would fail too."""

    def __init__(self, reason: Exception) -> None:
        super().__init__(type(reason).__name__)
        self.reason = reason


class UnusableUri(InputError):
    """The problem is on this machine, not on the server. The message contains no secret."""


class Backend:
    """An MLflow store. It is not thread-safe."""

    def __init__(self, root: Path, uri: str | None = None) -> None:
        self.root = root
        named = (uri or os.environ.get("MLFLOW_TRACKING_URI", "")).strip()
        self.uri = named or sqlite_file.uri_of(root / "mlflow.db")
        #: The file, if the store is SQLite.
        self.database = sqlite_file.path_in(self.uri) if named else root / "mlflow.db"
        self.is_sql_server = self.uri.startswith(sql_server.SCHEMES)
        self.is_databricks = databricks.is_databricks(self.uri)
        #: Whether it is reached directly, and not through an MLflow server.
        self.is_database = self.is_sql_server or self.uri.startswith("sqlite")
        #: Whether the store moves and is copied with the root.
        self.in_root = self.database is not None and self.database.is_relative_to(root)
        self.masked = Mask(self.uri, databricks.secrets() if self.is_databricks else ())
        self.where = f"MLflow at {self.masked(self.uri)}"
        self.timeouts = Timeouts()
        self._lease: Lease | None = None

    def uri_fault(self) -> str | None:
        """Describe a problem such as a missing driver, and its fix, without connecting."""
        if self.is_sql_server:
            return sql_server.uri_fault(self.uri)
        return databricks.uri_fault(self.uri) if self.is_databricks else None

    def load(self) -> None:
        """Import MLflow. Two threads that import at once can fail on packages that they share."""
        if fault := self.uri_fault():
            raise UnusableUri(fault)
        os.environ.update(NO_REPORTING)
        defaults = dict(_DEFAULTS)
        if self.database:
            defaults["MLFLOW_SQLALCHEMYSTORE_POOL_RECYCLE"] = str(_POOL_SECONDS)
        if self.uri.startswith("postgresql"):
            defaults |= _POSTGRES_DEFAULTS
        if self.is_databricks:
            defaults |= databricks.DEFAULTS
        for name, value in defaults.items():
            os.environ.setdefault(name, value)
        self.masked.mask_logs()
        import_module("mlflow.store.tracking.sqlalchemy_store" if self.is_database else "mlflow")
        # What MLflow logs as an error, it also raises.
        level = os.environ.get("MLFLOW_LOGGING_LEVEL") or "CRITICAL"
        logging.getLogger("mlflow").setLevel(level.upper())

    def client(self) -> "MlflowClient":
        """Call it inside `write_lock`: the first client creates the database."""
        with self.timeouts.paused():
            self.load()
            if self.database and sqlite_file.is_absent(self.database):
                sqlite_file.create(self.database)
                if self.database in _OPENED:
                    time.sleep(_POOL_SECONDS)  # until the deleted file's connections have expired
            _OPENED.add(self.database)
        from mlflow import MlflowClient

        if not self.is_sql_server:
            return MlflowClient(self.uri)
        with sql_server.connect(self.uri) as connection:
            sql_server.lock_setup(connection)
            with self.timeouts.paused():
                return MlflowClient(self.uri)

    @cached_property
    def workspace(self) -> databricks.Workspace | None:
        """The Databricks workspace, or None for other stores. The first use signs in."""
        if not self.is_databricks:
            return None
        self.load()
        return databricks.Workspace(self.uri)

    def experiment_name(self, sweep: str) -> str:
        return f"{self.workspace.folder}/{sweep}" if self.workspace else sweep

    def sweep_name(self, experiment: str) -> str | None:
        """None for an experiment outside the folder that holds the sweeps on Databricks."""
        if not self.workspace:
            return experiment
        folder, _, name = experiment.rpartition("/")
        return name if folder == self.workspace.folder else None

    @contextmanager
    def write_lock(self) -> Iterator[None]:
        """Allow one writer at a time, or two of them would each create the same run."""
        deadline = time.monotonic() + _LOCK_TIMEOUT
        with ExitStack() as stack:
            while self._lease is None:
                self.timeouts.heartbeat()
                try:
                    self._lease = stack.enter_context(Lease(self._lock_path(), patience=0.5))
                except Held:
                    if time.monotonic() > deadline:
                        raise
            try:
                yield
            finally:
                self._lease = None

    def is_stuck(self) -> bool:
        """Whether a thread that this process gave up on still holds the write lock."""
        owner = owner_of(self._lock_path())
        return owner is not None and owner.is_this_process

    def heartbeat(self) -> None:
        """Call before each request. Raises if the lock was lost or the work was cancelled."""
        self.timeouts.heartbeat()
        if self._lease:
            self._lease.confirm()

    def explain(self, error: Exception, trouble: str = "is not up to date") -> str:
        """A failure in one line, with no password or token in it."""
        error = error.reason if isinstance(error, Unreachable) else error
        if isinstance(error, UnusableUri):
            # Without the URI: in a malformed one, the password cannot be told from the rest.
            return f"MLflow cannot be used: {error}"
        # MLflow wraps SQLAlchemy's error, which wraps the database's: only that one is readable.
        error = getattr(error.__cause__ or error.__context__, "orig", None) or error
        cause = next(iter(self.masked(str(error)).splitlines()), "")
        if not isinstance(error, InputError):
            cause = f"{type(error).__name__}: {cause}"[:300]
        return f"{self.where} {trouble} ({cause.removesuffix('.')})"

    def what_to_check(self, source: str = "MLFLOW_TRACKING_URI") -> str:
        """The remedy for a store that did not answer. `source` is where the URI came from."""
        if self.is_databricks:
            return (
                f"Check {source}, and the host and token in DATABRICKS_HOST and DATABRICKS_TOKEN "
                f"or in ~/.databrickscfg. {databricks.FOLDER_VARIABLE} names the sweeps' folder"
            )
        return f"Check {source}, and that the server is up"

    def _lock_path(self) -> Path:
        if self.database and not self.in_root:
            return self.database.with_name(f"{self.database.name}.turns")
        return runs_folder(self.root) / "mlflow" / ("database" if self.database else "server")
