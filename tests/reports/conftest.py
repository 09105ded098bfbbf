import pytest


@pytest.fixture
def no_pictures(monkeypatch):
    """For tests of the numbers: the figures and the page take most of a small report's time."""
    monkeypatch.setattr("aac.reports.publish._write_pictures", lambda *_: None)
