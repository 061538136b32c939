import pytest

from benchmarks.local_model import cases, faults

ON, OFF = {"isOn": True, "hexColor": "#FFFFFF"}, {"isOn": False, "hexColor": "#FFFFFF"}
CASE = {"changes": {1: {"isOn": False}}, "says": ["off"], "never": ["sorry"]}


@pytest.mark.parametrize(
    ("after", "answer", "count"),
    [
        ({1: OFF, 2: ON}, "It is OFF.", 0),
        ({1: ON, 2: ON}, "It is off.", 1),
        ({1: OFF, 2: OFF}, "It is off.", 1),
        ({1: OFF}, "It is off.", 1),
        ({1: OFF, 2: ON}, "Sorry.", 2),
        ({1: OFF, 2: ON}, '{"off": 1}', 1),
    ],
)
def test_both_the_state_and_the_answer_are_judged(after, answer, count):
    assert len(faults(CASE, {1: ON, 2: ON}, after, answer)) == count


def test_there_are_twenty_different_requests():
    assert len({case["request"] for case in cases("tuned")}) == 20
