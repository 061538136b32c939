"""The samples of the core. Those of other areas are run beside their own tests."""

import json

from tests.support.model_server import call
from tests.support.programs import run_sample


def test_subclass(model):
    assert run_sample("subclass.py", model=model.script(call("find_shelf", title="Emma"), "On A3.")) == "On A3.\n"
    assert (model.requests[0]["messages"][1]["content"], model.tool_results()) == ("Where is Emma?", ["A3"])


def test_redaction(model):
    model.script(call("send_invitation", to="<email-1>"), "I invited <email-1>.")
    assert run_sample("redaction.py", model=model) == "Inviting sales@example.org\nI invited sales@example.org.\n"
    assert "example.org" not in json.dumps(model.requests)


def test_cache(model):
    assert run_sample("cache.py", model=model.script("Oslo")) == "Oslo (15 tokens)\nOslo (0 tokens)\n"


def test_budget(model):
    output = run_sample("budget.py", model=model.script("Ha.", "Ho."))
    assert output == "Ha.\nalice has used up the budget of 10 tokens.\nHo.\n"


def test_context_provider(model):
    assert run_sample("context_provider.py", model=model.script("Premium.")) == "alice: completed\nPremium.\n"
    assert "plan is premium" in model.requests[0]["messages"][0]["content"]
