"""MLflow's database as a file."""

import glob
import shutil
import sqlite3
import uuid
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from urllib.parse import quote, unquote

from aac.common.files import replacing
from aac.common.machine import cache_folder
from aac.common.shared_disk import exists

_SCHEME = "sqlite:///"


def uri_of(database: Path) -> str:
    return f"{_SCHEME}{quote(bytes(database))}"


def path_in(uri: str) -> Path | None:
    if not uri.startswith(_SCHEME):
        return None
    return Path(unquote(uri.removeprefix(_SCHEME).partition("?")[0])).resolve()


def is_absent(database: Path) -> bool:
    """A connection to a deleted database leaves an empty file."""
    return not exists(database) or database.stat().st_size == 0


def create(database: Path) -> None:
    """Create it atomically: MLflow cannot open a database whose creation was cut off.

    MLflow's migrations take seconds, so the user's cache keeps an empty database to start from.
    """
    from mlflow import __version__

    for leftover in database.parent.glob(f"{glob.escape(database.name)}.draft-*"):
        leftover.unlink(missing_ok=True)
    template = cache_folder() / "mlflow" / f"empty-{__version__}.db"
    with suppress(Exception), _draft_of(database) as draft:  # it may be absent or damaged
        shutil.copyfile(template, draft)
        _open_in_mlflow(draft)
        return
    with _draft_of(database) as draft:
        _open_in_mlflow(draft)
        _keep_as_template(draft, template)


@contextmanager
def _draft_of(database: Path) -> Iterator[Path]:
    """A path that becomes the database if the block succeeds, and no other process was first."""
    draft = database.with_name(f"{database.name}.draft-{uuid.uuid4().hex}")
    try:
        yield draft
        if is_absent(database):
            # SQLite would replay a deleted database's journal into the new one.
            for suffix in ("-journal", "-wal", "-shm"):
                Path(f"{database}{suffix}").unlink(missing_ok=True)
            draft.replace(database)
    finally:
        draft.unlink(missing_ok=True)


def _open_in_mlflow(database: Path) -> None:
    """MLflow checks the schema's version, and adds the tables and default experiment it lacks."""
    from mlflow import MlflowClient

    MlflowClient(uri_of(database))


def _keep_as_template(database: Path, template: Path) -> None:
    """Without the default experiment, which names this folder. The cache may be read-only."""
    with suppress(OSError, sqlite3.Error), replacing(template) as copy:
        shutil.copyfile(database, copy)
        with closing(sqlite3.connect(copy)) as connection, connection:
            connection.execute("DELETE FROM experiments")


def fault_in(database: Path) -> str | None:
    """Why MLflow could not read it, and the remedy."""
    try:
        # Not read-only, which could not undo the write that a killed process left unfinished.
        with closing(sqlite3.connect(f"{database.as_uri()}?mode=rw", uri=True)) as connection:
            connection.execute("SELECT 1 FROM experiments")
    except sqlite3.Error as error:
        if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
            return f"{database} is locked by another process. Try again when that has ended"
        return (
            f"{database} is not an MLflow database ({error}). Check the path; an absolute one has "
            "four slashes, as in sqlite:////data/mlflow.db. If the file is damaged, move it away "
            "and run `aac sync`"
        )
    return None
