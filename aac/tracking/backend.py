"""Where MLflow is: `MLFLOW_TRACKING_URI`, or SQLite in the root."""

import logging
import os
import re
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from filelock import FileLock

from aac.config.offline import NO_REPORTING

if TYPE_CHECKING:
    from mlflow import MlflowClient

# The mirror catches up later, so it need not wait minutes for a server that is down.
_IMPATIENT = {"MLFLOW_HTTP_REQUEST_MAX_RETRIES": "2", "MLFLOW_HTTP_REQUEST_TIMEOUT": "30"}
_QUIET = {"MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true"}
_LOCK_PATIENCE = 120


class Backend:
    def __init__(self, root: Path, uri: str | None = None) -> None:
        self._root = root
        self._named = uri or os.environ.get("MLFLOW_TRACKING_URI")
        self.uri = self._named or f"sqlite:///{quote(str(root / 'mlflow.db'))}"

    def client(self) -> "MlflowClient":
        """Call it during a `turn`: the first client creates the database."""
        os.environ.update(NO_REPORTING)
        for name, value in (_IMPATIENT | _QUIET).items():
            os.environ.setdefault(name, value)
        from mlflow import MlflowClient

        logging.getLogger("mlflow").setLevel(
            os.environ.get("MLFLOW_LOGGING_LEVEL", "ERROR").upper()
        )
        return MlflowClient(self.uri)

    def turn(self) -> AbstractContextManager[Any]:
        """Drivers on one SQLite file take turns at it."""
        if not self.uri.startswith("sqlite:///"):
            return nullcontext()
        database = (
            self._named.removeprefix("sqlite:///") if self._named else self._root / "mlflow.db"
        )
        return FileLock(f"{database}.lock", timeout=_LOCK_PATIENCE)

    def artifact_location(self, sweep: str) -> str | None:
        """A server keeps files where it likes. Beside a database they go under the root."""
        if self.uri.startswith(("http://", "https://", "databricks")):
            return None
        return (self._root / "mlartifacts" / sweep).as_uri()

    def explain(self, error: Exception, trouble: str = "is not up to date") -> str:
        """A failure in one line, with no password or token from the URI in it."""
        first_line = next(iter(str(error).splitlines()), "")
        text = f"MLflow at {self.uri} {trouble} ({type(error).__name__}: {first_line}"
        return self.masked(text)[:400] + ")"

    def masked(self, text: str) -> str:
        credentials = re.match(r"[\w+]+://(.*)@", self.uri)
        secrets = re.findall(r"[?&]\w+=([^&]{4,})", self.uri)
        for secret in [*(credentials[1].split(":", 1) if credentials else []), *secrets]:
            text = text.replace(secret, "***") if secret else text
        return text
