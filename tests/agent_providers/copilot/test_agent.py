"""The real SDK and CLI, with a scripted model."""

import json
import os
import signal
import sys

import pytest
from copilot import CopilotClient, PermissionHandler
from copilot.rpc import ModeSetRequest, PermissionDecisionReject
from copilot.session_events import SessionMode

from agent_pipeline import AuthenticationError, Image, ModelError, SessionError, Usage
from agent_providers.copilot import GitHubCopilotAgent
from tests.support.model_server import STALL, ModelServer, Say, call, delta, events, failure
from tests.support.outside import program
from tests.support.peers.copilot_cli import offline
from tests.support.peers.hosting import until

PIXEL = Image.from_url(
    "data:image/png;base64,iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="
)


@pytest.fixture(scope="module")
def server():
    with ModelServer() as server:
        yield server


@pytest.fixture
def model(server):
    server.replies.clear()
    server.requests.clear()
    return server


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return tmp_path_factory.mktemp("copilot")


@pytest.fixture(scope="module")
def make(server, home):
    def make(variables=None, **settings):
        environment = os.environ | offline(server, home / "state") | (variables or {})
        return GitHubCopilotAgent(client_options={"env": environment, "working_directory": str(home)}, **settings)

    return make


@pytest.fixture(scope="module")
async def agent(make):
    async with make({"COPILOT_PROVIDER_API_KEY": "sk-test-key"}, instructions="Speak like a sailor.") as agent:
        yield agent


async def test_an_answer_with_its_usage(agent, model, ask):
    model.script("Ahoy there")
    response = await ask(agent, "Hello")
    assert (response.text, response.usage) == ("Ahoy there", Usage(10, 5))
    assert "Speak like a sailor." in model.requests[0]["messages"][0]["content"]
    assert model.headers[-1]["authorization"] == "Bearer sk-test-key"


async def test_no_tool_is_offered_or_run_unless_listed(agent, model, home):
    model.script(call("create", path=str(home / "made.txt"), file_text="x"), "I could not.")
    response = await agent.run("Make a file")
    assert not model.requests[0].get("tools")
    assert response.messages[1].tool_results[0].is_error
    assert not (home / "made.txt").exists()


async def test_listed_tools_run_if_the_handler_agrees(make, model, home):
    def only_open_files(request, invocation):
        is_open = request.path.endswith("open.txt")
        return PermissionHandler.approve_all(request, invocation) if is_open else PermissionDecisionReject("Private.")

    paths = [home / "open.txt", home / "private.txt"]
    for path in paths:
        path.write_text(f"inside {path.name}")
    model.script(Say("Looking.", [("view", {"path": str(paths[0])})]), call("view", path=str(paths[1])), "Done.")
    agent = make(available_tools=["view"], on_permission_request=only_open_files)
    async with agent, agent.stream("Read them") as stream:
        parts = [update.part async for update in stream]
    assert [tool["function"]["name"] for tool in model.requests[0]["tools"]] == ["view"]
    opened, refused = [result for message in stream.response.messages for result in message.tool_results]
    assert ("inside open.txt" in opened.text, refused.is_error, stream.response.text) == (True, True, "Done.")
    assert "inside private.txt" not in json.dumps(model.requests)
    assert parts.index(stream.response.tool_calls[0]) < parts.index(opened)


async def test_added_instructions_hold_for_one_run(agent, model):
    def saying(text):
        async def add(ctx, call_next):
            return await call_next(ctx.add(instructions=text))

        return agent.with_middleware(add)

    model.script("1", "2", "3")
    for briefed in (saying("It is Monday."), saying("It is Friday."), agent):
        await briefed.run("Which day?", session="days")
    days = [[day for day in ("Monday", "Friday") if f"It is {day}" in json.dumps(r)] for r in model.requests]
    assert days == [["Monday"], ["Friday"], []]


async def test_an_image_reaches_the_model(agent, model):
    model.script("A dot.")
    await agent.run(["What is this?", PIXEL])
    assert "data:image/png;base64," in json.dumps(model.requests[0])


async def test_leaving_a_stream_stops_the_model(agent, model):
    model.client_left.clear()
    model.script(events(delta(role="assistant", content="So far"), STALL), "Again")
    async with agent.stream("Go", session="left") as stream:
        assert (await anext(stream)).text == "So far"
    await until(model.client_left.is_set)
    assert (await agent.run("Go on", session="left")).text == "Again"


@pytest.mark.parametrize(("status", "error"), [(401, AuthenticationError), (400, ModelError)])
async def test_failures_become_our_errors(agent, model, status, error):
    model.script(*[failure(status, "Refused sk-test-key")] * 5)
    with pytest.raises(error) as caught:
        await agent.run("Go")
    assert (caught.value.status, "sk-test-key" in str(caught.value)) == (status, False)


async def test_a_run_without_a_session_leaves_no_conversation(agent, model, home):
    def kept():
        return set(home.glob("state/session-state/*/events.jsonl"))

    model.script("1", "2")
    before = kept()
    await agent.run("Go")
    assert kept() == before
    await agent.run("Go", session="kept")
    assert len(kept() - before) == 1


async def test_a_conversation_that_copilot_has_lost(agent, make, model, tmp_path):
    model.script("1")
    await agent.run("Go", session="lost")
    async with make({"COPILOT_HOME": str(tmp_path)}, history=agent.history) as elsewhere:
        with pytest.raises(SessionError, match="COPILOT_HOME"):
            await elsewhere.run("Go on", session="lost")


async def test_a_runtime_that_dies_is_an_error_and_the_next_run_starts_another(make, model, tmp_path):
    launcher, group = tmp_path / "launcher", tmp_path / "group"
    launcher.write_text(
        f"#!{sys.executable}\nimport os, sys\nos.setsid()\nopen({str(group)!r}, 'w').write(str(os.getpid()))\n"
        f"os.execv({program('copilot')!r}, sys.argv)"
    )
    launcher.chmod(0o700)
    model.script(events(delta(role="assistant", content="So far"), STALL), "Back")
    async with make({"COPILOT_CLI_PATH": str(launcher)}) as agent:
        with pytest.raises(ModelError, match="GitHub Copilot failed"):
            async with agent.stream("Go") as stream:
                async for _ in stream:
                    os.killpg(int(group.read_text()), signal.SIGKILL)
        assert (await agent.run("Again")).text == "Back"


async def test_a_missing_cli_says_how_to_install_it(make):
    with pytest.raises(ModelError, match="npm install"):
        await make({"COPILOT_CLI_PATH": "no-such-program"}).run("Go")


async def test_usage_is_listed_by_model(agent, model):
    model.script("Ahoy")
    assert list((await agent.run("Hello")).usage_by_model.values()) == [Usage(10, 5)]


async def test_a_run_in_autopilot_goes_on_past_the_first_idle_event(make, model, monkeypatch):
    async def in_autopilot(client, **settings):
        session = await create_session(client, **settings)
        await session.rpc.mode.set(ModeSetRequest(mode=SessionMode.AUTOPILOT))
        return session

    create_session = CopilotClient.create_session
    monkeypatch.setattr(CopilotClient, "create_session", in_autopilot)
    model.script("Half done.", Say("All done.", [("task_complete", {"summary": "Finished"})]), "Bye.")
    async with make(available_tools=["task_complete"], timeout=30) as agent:
        response = await agent.run("Work")
    assert [message.text for message in response.messages[:2]] == ["Half done.", "All done."]
