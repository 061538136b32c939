"""The samples in which a user writes what we ship."""

import pytest

from tests.support.model_server import call
from tests.support.programs import run_sample


@pytest.mark.parametrize("name", ["own_agent.py", "own_tool_loop.py", "own_history.py"])
def test_it_keeps_approvals_resume_and_streaming(name, model, tmp_path):
    output = run_sample(name, model=model.script(call("refund", order=7), "It is done."), input="yes\n", cwd=tmp_path)
    assert output.startswith("Run refund {'order': 7}? It is done.")
    assert (model.tool_results(), model.requests[1]["stream"]) == (["Order 7 was refunded."], True)
    assert ("billing answered. State: {'last_desk': 'billing'}" in output) == (name == "own_agent.py")
