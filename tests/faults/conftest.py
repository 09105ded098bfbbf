import pytest

from tests.end_to_end.shortcuts import give_features
from tests.faults.lab import EPOCHS, TRIALS, Lab


@pytest.fixture(scope="session")
def undisturbed(tmp_path_factory, corpus_folder):
    lab = Lab(tmp_path_factory.mktemp("undisturbed"), corpus_folder)
    lab.run(*lab.sweep(at_once=1))
    assert len(lab.events("epoch")) == TRIALS * EPOCHS and not lab.repeated()
    results = lab.results()
    assert len({results[key][0]["bleu_1"] for key in results if len(key) == 2}) > 1
    return results


@pytest.fixture(scope="module")
def head(tmp_path_factory, corpus_folder):
    """A cluster that stays up, of one node with four CPUs and a pretend GPU."""
    with Lab(tmp_path_factory.mktemp("head"), corpus_folder).node("a", 4, "97") as node:
        yield node


@pytest.fixture
def lab(tmp_path, corpus_folder, head):
    give_features(tmp_path / "root", corpus_folder)
    return Lab(tmp_path, corpus_folder, head.address)


@pytest.fixture
def lone_lab(tmp_path, corpus_folder):
    """Each of its sweeps starts a private cluster."""
    return Lab(tmp_path, corpus_folder)
