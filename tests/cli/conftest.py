import shutil

import pytest

from aac.metrics.meteor import Meteor
from tests.support import quick_plan, run_in_process


@pytest.fixture(scope="session")
def first_row_done(tmp_path_factory, corpus):
    root = tmp_path_factory.mktemp("first row")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", "")
        patch.delenv("JAVA_HOME", raising=False)
        for trial in quick_plan(root, corpus, {"m": 2, "lambda": 1}).trials:
            run_in_process(trial.job, Meteor())
    return root


@pytest.fixture
def half_done(first_row_done, tmp_path, corpus, no_java):
    """The plan of the sweep `study`: λ = 1 is done at both seeds, and λ = 2 is not begun."""
    root = shutil.copytree(first_row_done, tmp_path / "root")
    plan = quick_plan(root, corpus, {"m": 2, "lambda": [1, 2]})
    plan.manifest.save(root)
    return plan
