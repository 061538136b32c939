import pytest

from tests.support.model_server import call
from tests.support.programs import run_sample


def test_sessions(model, tmp_path):
    model.script("Hello, Ada.", "Ada.")
    run_sample("sessions.py", "I am Ada", model=model, cwd=tmp_path)
    assert run_sample("sessions.py", "Who am I?", model=model, cwd=tmp_path) == "Ada.\n"
    assert len(model.requests[-1]["messages"]) == 3


def test_approvals(model, tmp_path):
    model.script(call("refund", order=7, euros=250), "Done.")
    with pytest.raises(AssertionError, match="EOFError"):
        run_sample("approvals.py", model=model, cwd=tmp_path)
    assert run_sample("approvals.py", model=model, cwd=tmp_path, input="yes\n").endswith("Done.\n")
    assert "Refunded 250" in model.tool_results()[0]


def test_compaction(model):
    model.always = "It is round. " * 40
    assert run_sample("compaction.py", model=model).endswith("18 messages are stored.\n")
    assert "Summary" in model.requests[-1]["messages"][1]["content"]
