import shutil

import pytest

from tests.support import finished_root, quick_plan


@pytest.fixture(scope="session")
def first_row_done(tmp_path_factory, corpus):
    return finished_root(tmp_path_factory.mktemp("first row"), corpus, {"m": 2, "lambda": 1})


@pytest.fixture
def half_done(first_row_done, tmp_path, corpus, no_java):
    """The plan of the sweep `study`: λ = 1 is done at both seeds, and λ = 2 is not begun."""
    root = shutil.copytree(first_row_done, tmp_path / "root")
    plan = quick_plan(root, corpus, {"m": 2, "lambda": [1, 2]})
    plan.manifest.save(root)
    return plan
