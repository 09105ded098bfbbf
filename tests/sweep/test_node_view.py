import pytest

from aac.execution.node_view import Question, View, differences, other_versions


def view(code="one", torch="2.14.1"):
    return View("", [], {"aac/stages/train.py": code}, {"torch": torch})


@pytest.mark.parametrize(("code", "named"), [("first", False), ("edited", False), ("other", True)])
def test_a_late_node_may_have_the_drivers_code_of_then_or_now(tmp_path, code, named):
    found = differences(Question(tmp_path, [], []), view("edited"), view(code), view("first"))
    assert ["different code in aac/stages/train.py" in each for each in found] == [True] * named


def test_another_version_is_named_and_another_build_is_not():
    assert other_versions(view(), view(torch="2.14.1+cpu")) == []
    assert other_versions(view(), view(torch="2.13.0")) == ["torch 2.13.0 (the driver has 2.14.1)"]
