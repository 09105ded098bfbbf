"""Ways round what a sweep spends seconds on, for the tests that are about something else."""

import os
import shutil
import tempfile
from functools import cache
from pathlib import Path

from aac.data.loading import read_corpus
from tests.support import prepare, quick_job


@cache
def _scratch():
    return tempfile.TemporaryDirectory(prefix="aac-tests-")


@cache
def programs_but_java(path):
    """A folder to stand in for that `PATH`."""
    folder = Path(tempfile.mkdtemp(dir=_scratch().name))
    for entry in reversed(path.split(os.pathsep)):
        for program in Path(entry).glob("*"):
            (folder / program.name).unlink(missing_ok=True)
            (folder / program.name).symlink_to(program)
    (folder / "java").unlink(missing_ok=True)
    return folder


def give_features(root, corpus_folder):
    """Each worker that would compute them first imports torch."""
    shutil.copytree(_features(corpus_folder), root / "runs" / "features")


@cache
def _features(corpus_folder):
    root = Path(tempfile.mkdtemp(dir=_scratch().name))
    prepare(quick_job(root, read_corpus(corpus_folder), {"lambda": 0}))
    return root / "runs" / "features"
