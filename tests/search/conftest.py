import pytest

from tests.search.pretend import Bench


@pytest.fixture
def bench(tmp_path, corpus):
    return Bench(tmp_path, corpus)
