"""Whether an MLflow store can be used, found out without creating it."""

from urllib.parse import urlsplit

from aac.tracking import sqlite_file
from aac.tracking.backend import Backend
from aac.tracking.patience import Limits

_LIMITS = Limits(silence=15, waiting=15)


def address_fault(backend: Backend) -> str | None:
    """What is wrong with the URI, or with the SQLite file that it names, and the remedy."""
    uri, shown = backend.uri, backend.masked(backend.uri)
    if backend.database:
        fault = sqlite_file.fault_in(backend.database)
        return fault and backend.masked(fault)
    if uri.startswith(("file:", "sqlite:")) or ("://" not in uri and uri != "databricks"):
        example = "as in sqlite:///mlflow.db or http://127.0.0.1:5000"
        return f"'{shown}' names no database or server. Write it {example}"
    if uri.startswith("http") and not _is_plain(uri):
        return (
            f"'{shown}' is no address that MLflow can use. Percent-encode any / ? # in a password, "
            "and give a token as MLFLOW_TRACKING_TOKEN"
        )
    return None


def store_fault(backend: Backend) -> str | None:
    """Why a sweep could not be mirrored, and the remedy."""
    if backend.database and sqlite_file.is_absent(backend.database):
        return None
    if (fault := address_fault(backend)) or backend.database:
        return fault
    try:
        backend.load()
        backend.patience.run(lambda: _ask(backend), _LIMITS)
    except Exception as error:  # MLflow passes on its stores' errors, which share no type
        trouble = backend.explain(error, "cannot be read")
        return f"{trouble}. Check MLFLOW_TRACKING_URI, and that the server is up"
    return None


def _is_plain(uri: str) -> bool:
    """MLflow appends its paths to the URI as text."""
    try:
        parts = urlsplit(uri)
        return bool(parts.hostname) and parts.port != 0 and not (parts.query or parts.fragment)
    except ValueError:
        return False


def _ask(backend: Backend) -> None:
    if backend.is_database:  # a client would create MLflow's tables
        from sqlalchemy import NullPool, create_engine

        create_engine(backend.uri, poolclass=NullPool).connect().close()
    else:
        backend.client().search_experiments(max_results=1)
