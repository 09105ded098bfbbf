"""A new root's MLflow database starts from an empty one in the user's cache."""

import sqlite3
from contextlib import closing

import pytest

from aac.tracking.backend import Backend


def new_store(folder, monkeypatch):
    folder.mkdir()
    monkeypatch.chdir(folder)
    return Backend(folder).client()


def schema(folder):
    with closing(sqlite3.connect(folder / "mlflow.db")) as connection:
        return connection.execute("SELECT name, sql FROM sqlite_master ORDER BY name").fetchall()


def test_a_second_database_needs_no_migration_and_has_nothing_of_the_first(tmp_path, monkeypatch):
    monkeypatch.setenv("AAC_CACHE", str(tmp_path / "cache"))
    new_store(tmp_path / "first", monkeypatch).create_experiment("study")
    monkeypatch.setattr("alembic.command.upgrade", lambda *_: pytest.fail("it migrated again"))
    (default,) = new_store(tmp_path / "second", monkeypatch).search_experiments()
    assert default.name == "Default" and "first" not in default.artifact_location
    assert schema(tmp_path / "second") == schema(tmp_path / "first")


def test_a_damaged_template_is_replaced(tmp_path, monkeypatch):
    from mlflow import __version__

    monkeypatch.setenv("AAC_CACHE", str(tmp_path))
    (template := tmp_path / "mlflow" / f"empty-{__version__}.db").parent.mkdir()
    template.write_text("not a database")
    assert new_store(tmp_path / "root", monkeypatch).create_experiment("study")
    assert template.read_bytes().startswith(b"SQLite format 3")


def test_a_cache_that_cannot_be_written_is_not_needed(tmp_path, monkeypatch):
    (tmp_path / "a file").touch()
    monkeypatch.setenv("AAC_CACHE", str(tmp_path / "a file"))
    assert new_store(tmp_path / "root", monkeypatch).create_experiment("study")
