import asyncio

from tests.support.model_server import call
from tests.support.peers.copilot_cli import offline
from tests.support.peers.studio_server import studio_peer
from tests.support.programs import run_sample


def test_mcp_tools(model):
    model.script(call("count_words", text="to be or not to be"), "Six.")
    assert run_sample("mcp_tools.py", model=model) == "Six.\n"
    assert model.tool_results() == ["6"]


def test_a2a_agent(model):
    model.script("Rain.", "Snow.")
    assert run_sample("a2a_agent.py", model=model) == "Writes short poems.\nRain.\nSnow.\n"
    assert len(model.requests[1]["messages"]) == 3


def test_github_copilot(model, tmp_path):
    (tmp_path / "README").write_text("A kettle.")
    model.script(call("view", path=str(tmp_path / "README")), "It boils water.")
    assert run_sample("github_copilot.py", cwd=tmp_path, **offline(model, tmp_path / "home")) == "It boils water.\n"
    assert {tool["function"]["name"] for tool in model.requests[0]["tools"]} == {"view", "glob"}
    assert "A kettle." in model.tool_results()[0]


async def test_copilot_studio():
    async with studio_peer() as studio:
        variables = {"COPILOT_STUDIO_URL": studio.url, "COPILOT_STUDIO_TOKEN": "t"}
        output = await asyncio.to_thread(run_sample, "copilot_studio.py", **variables)
    assert (output, studio.conversations) == ("You said: When are you open?\nYou said: And on Sundays?\n", 1)
