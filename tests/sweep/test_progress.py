import io
from pathlib import Path

from aac.execution.progress import Progress, duration
from aac.store.silence import Silence
from tests.execution.screen import Terminal


def three_trainings(stream, clock=lambda: 0):
    progress = Progress(at_once=2, stream=stream, clock=clock)
    progress.add(3, dict.fromkeys("abc", 10), {})
    return progress


def test_time_left_allows_for_the_last_trial_running_alone():
    progress = three_trainings(io.StringIO())
    progress.epoch("a", left=9, seconds=2)
    progress.epoch("b", left=9, seconds=4)
    assert progress.seconds_left() == 9 * 2 + 10 * 3  # c follows a, at the mean pace


def test_a_child_waits_for_its_parent_although_a_device_is_free():
    progress = Progress(2, io.StringIO())
    progress.add(1, {"child": 10, "parent": 5}, {"child": "parent"})
    progress.epoch("parent", left=4, seconds=2)
    assert progress.seconds_left() == 4 * 2 + 10 * 2


def test_a_log_gets_plain_lines_now_and_then():
    log, now = io.StringIO(), [0]
    progress = three_trainings(log, lambda: now[0])
    for left in range(9, 0, -1):
        now[0] += 10
        progress.epoch("a", left, seconds=10)
    progress.trial_ended("a is done")
    lines = log.getvalue().split("\n")
    assert lines[0] == "0 of 3 trials ended, 29 epochs to go; 10 s so far, about 3 min 10 s left"
    assert lines[3:] == ["[1/3] a is done", ""]


def test_a_terminal_gets_one_live_line_that_is_gone_at_the_end():
    terminal = Terminal()
    progress = three_trainings(terminal)
    progress.epoch("a", 9, 1)
    progress.epoch("a", 8, 1)
    assert terminal.getvalue().count(" left") == 2 and "\n" not in terminal.getvalue()
    progress.trial_ended("a is done")
    progress.close()
    assert terminal.screen() == ["[1/3] a is done", ""]


def test_no_time_left_is_promised_while_a_trial_is_stalled_or_silent_for_longer():
    log = io.StringIO()
    progress = three_trainings(log)
    progress.epoch("a", left=9, seconds=2)

    def status_with(seconds, stalled=False):
        progress.show([Silence(Path("a/log.txt"), "process 1", seconds, 0.1, stalled, [])])
        return progress.status()

    assert status_with(30).endswith("about 38 s left")
    assert status_with(40).endswith("time left unknown: a trial has been silent for 40 s")
    assert status_with(20, stalled=True).endswith("silent for 20 s")
    status_with(25, stalled=True)
    assert log.getvalue().count("unknown") == 1
    assert status_with(0).endswith("about 38 s left")


def test_durations():
    assert [duration(s) for s in (4.6, 125, 7500)] == ["5 s", "2 min 05 s", "2 h 05 min"]
