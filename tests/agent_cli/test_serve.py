import signal
import subprocess
from contextlib import contextmanager

import httpx
import pytest

from agent_pipeline import AuthenticationError, SQLiteHistoryProvider
from agent_providers.a2a import A2AAgent
from agent_providers.mcp import MCPTools
from tests.support.chat_requests import approving, asking
from tests.support.model_server import call


@pytest.fixture
def serving(command, environment, lights):
    @contextmanager
    def serve(*arguments):
        flags = ["--openapi", f"home={lights.document_url}", "--port", "0", "--token", "TOKEN"]
        settings = {"env": environment | {"TOKEN": "open-sesame"}, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen([command, "serve", *arguments, *flags], **settings) as process:
            try:
                yield process.stdout.readline().strip()
            finally:
                process.send_signal(signal.SIGINT)
        assert process.returncode == 130

    return serve


async def test_mcp_over_http(serving, lights):
    with serving("mcp", "--yes") as url:
        assert url.startswith("http://127.0.0.1:")
        async with MCPTools.http(url, token="open-sesame") as toolset:
            await toolset.tools[1].invoke({"id": 3, "isOn": False})
    assert not lights.lights[3]["isOn"]


async def test_a2a_asks_its_caller_before_a_change(serving, model, lights):
    model.script(call("home-change_light_state", id=3, isOn=False), "It is off.")
    with serving("a2a", "--model", "openai:test") as url:
        with pytest.raises(AuthenticationError):
            await A2AAgent(url, token="wrong").run("hi")
        async with A2AAgent(url, token="open-sesame") as agent:
            [pending] = (await agent.run("Turn off light 3", session="s")).pending
            assert lights.lights[3]["isOn"]
            assert (await agent.resume("s", {pending.id: True})).text == "It is off."
    assert not lights.lights[3]["isOn"]


def test_web_keeps_an_approval_over_a_restart(serving, model, lights):
    model.script(call("home-change_light_state", id=3, isOn=False), "It is off.")
    with httpx.Client(headers={"authorization": "Bearer open-sesame"}, timeout=30) as http:
        with serving("web", "--model", "openai:test") as url:
            assert "New conversation" in httpx.get(url).text
            assert httpx.get(f"{url}/threads").status_code == 401
            http.post(f"{url}/ai-sdk", json=asking("ai-sdk", "t", "Turn off light 3"))
        assert lights.lights[3]["isOn"]
        with serving("web", "--model", "openai:test") as url:
            [pending] = http.get(f"{url}/ai-sdk/t").json()[-1]["metadata"]["pending"]
            http.post(f"{url}/ai-sdk", json=approving("ai-sdk", "t", pending["id"]))
    assert not lights.lights[3]["isOn"]


async def test_a_team_is_served_with_a_store(command, environment, model, tmp_path):
    (tmp_path / "app.py").write_text(
        "from agent_pipeline import Agent, Team\n"
        "team = Team([Agent('openai:a', name='a'), Agent('openai:b', name='b')])"
    )
    model.script(call("transfer_to_b"), "From b.")
    arguments = [command, "serve", "a2a", "--agent", "app:team", "--store", "team.db", "--port", "0"]
    with subprocess.Popen(arguments, env=environment, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as process:
        try:
            async with A2AAgent(process.stdout.readline().strip()) as agent:
                assert (await agent.run("hi", session="s")).text == "From b."
        finally:
            process.send_signal(signal.SIGINT)
    async with SQLiteHistoryProvider(tmp_path / "team.db") as history:
        [session] = await history.list_sessions()
        assert (await history.get_messages(session))[-1].text == "From b."


def test_a_port_in_use_names_the_flag(cli, lights):
    port = httpx.URL(lights.document_url).port
    done = cli("serve", "web", "--model", "openai:test", "--port", port, status=1)
    assert done.stderr == f"Error: Port {port} is in use. Choose another with --port.\n"
