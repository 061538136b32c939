"""What holds for every kind of agent, each against its real peer. All end in the same scripted model."""

import asyncio
import json
import os
from contextlib import AsyncExitStack
from dataclasses import dataclass

import pytest

from agent_pipeline import (
    Agent,
    AgentError,
    BaseAgent,
    ChatOptions,
    ContextProvider,
    SessionError,
    SQLiteHistoryProvider,
    ToolCall,
    buffered,
    live,
)
from agent_pipeline.testing import ScriptedClient
from agent_providers.a2a import A2AAgent, A2AServer
from agent_providers.copilot import GitHubCopilotAgent
from agent_providers.copilot_studio import CopilotStudioAgent
from tests.support.model_server import ModelServer
from tests.support.peers.copilot_cli import offline
from tests.support.peers.studio_server import message, studio_peer
from tests.support.programs import run_python

REMOTE = ["a2a", "copilot", "copilot_studio"]
remote_only = pytest.mark.parametrize("kind", REMOTE, indirect=True)


@dataclass
class Kind:
    agent: BaseAgent
    requests: list
    """What the far end has been sent."""
    source: str = ""
    """Code that makes the same agent, from `settings`."""
    variables: dict | None = None


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("sessions")


@pytest.fixture(scope="module")
async def kinds(tmp_path_factory, folder):
    """Makes each kind once. Whatever it is asked, it answers `The code is 1234.`"""
    made = {}

    async def make(name):
        model = stack.enter_context(ModelServer())
        model.always = "The code is 1234."
        if name == "local":
            return Kind(Agent(model.client()), model.requests)
        history = SQLiteHistoryProvider(folder / f"{name}.db")
        if name == "a2a":
            url = await stack.enter_async_context(A2AServer(Agent(model.client())).listen())
            return Kind(A2AAgent(url, history=history), model.requests, f"A2AAgent({url!r}, **settings)")
        if name == "copilot":
            variables = offline(model, home := tmp_path_factory.mktemp("copilot"))
            options = {"env": os.environ | variables, "working_directory": str(home)}
            agent = GitHubCopilotAgent(client_options=options, history=history)
            return Kind(agent, model.requests, "GitHubCopilotAgent(**settings)", variables)
        studio = await stack.enter_async_context(studio_peer())
        studio.replies.extend([[message(model.always)]] * 100)
        source = f"CopilotStudioAgent(direct_connect_url={studio.url!r}, token='t', **settings)"
        return Kind(
            CopilotStudioAgent(direct_connect_url=studio.url, token="t", history=history), studio.activities, source
        )

    async def get(name):
        if name not in made:
            made[name] = await make(name)
            await stack.enter_async_context(made[name].agent)
        made[name].requests.clear()
        return made[name]

    async with AsyncExitStack() as stack:
        yield get


@pytest.fixture(params=["local", *REMOTE])
async def kind(request, kinds):
    return await kinds(request.param)


async def test_the_same_middleware_and_provider_serve_every_kind(kind, ask):
    log = []

    @live
    async def audit(ctx, call_next):
        response = await call_next(ctx)
        log.append(("audit", ctx.user, ctx.messages[0].text, response.text))
        return response

    class Today(ContextProvider):
        async def before_run(self, ctx):
            return ctx.add(instructions="Today is Monday.", messages="It rains.")

        async def after_run(self, ctx, response):
            log.append(("provider", response.status))

    response = await ask(kind.agent.with_middleware(audit, Today().as_agent_middleware()), "The code?", user="alice")
    assert response.text == "The code is 1234."
    assert log == [("provider", "completed"), ("audit", "alice", "The code?", "The code is 1234.")]
    sent = json.dumps(kind.requests[-1])
    assert sent.index("Today is Monday.") < sent.index("It rains.") < sent.index("The code?")


async def test_a_guard_rewrites_the_answer_before_anyone_hears_it(kind, ask):
    @buffered
    async def redact(ctx, call_next):
        response = await call_next(ctx)
        return response.with_text(response.text.replace("1234", "****"))

    assert (await ask(kind.agent.with_middleware(redact), "The code?")).text == "The code is ****."


async def test_as_a_tool(kind):
    boss = Agent(ScriptedClient(ToolCall("1", "ask", {"input": "?"}), "Done."), tools=[kind.agent.as_tool(name="ask")])
    assert (await boss.run("Go")).messages[1].tool_results[0].text == "The code is 1234."


async def test_runs_on_a_session_take_turns_and_serve_only_its_owner(kind):
    await asyncio.gather(*[kind.agent.run(word, session="owned", user="alice") for word in ("one", "two")])
    texts = [message.text for message in await kind.agent.history.get_messages("owned")]
    assert texts == ["one", "The code is 1234.", "two", "The code is 1234."]
    with pytest.raises(SessionError, match="another user"):
        await kind.agent.run("Mine", session="owned", user="bob")
    assert len(kind.requests) == 2


@remote_only
async def test_half_a_surrogate_pair_is_sent_as_a_question_mark(kind):
    async def brief(ctx, call_next):
        return await call_next(ctx.add(instructions="cut\ud83d"))

    await kind.agent.with_middleware(brief).run("caf\udce9")
    assert all(text in json.dumps(kind.requests[-1]) for text in ("cut?", "caf?"))


@remote_only
async def test_what_a_remote_agent_cannot_take_is_an_error(kind):
    async def lend(ctx, call_next):
        return await call_next(ctx.add(tools=[make_tea]))

    def make_tea():
        pass

    with pytest.raises(AgentError, match="cannot take tools, such as make_tea"):
        await kind.agent.with_middleware(lend).run("Go")
    with pytest.raises(AgentError, match=r"cannot take ChatOptions\(temperature=\)"):
        await kind.agent.run("Go", options=ChatOptions(temperature=0))
    with pytest.raises(AgentError, match="cannot take tool calls"):
        await kind.agent.run(["Go", ToolCall("1", "make_tea", {})])
    with pytest.raises(SessionError, match="to resume"):
        await kind.agent.resume("new")
    assert not kind.requests


@pytest.mark.parametrize("setting", ["chat_middleware", "function_middleware"])
@pytest.mark.parametrize(
    "make",
    [
        lambda **settings: A2AAgent("http://127.0.0.1:8000", **settings),
        GitHubCopilotAgent,
        lambda **settings: CopilotStudioAgent("environment", "agent", token="t", **settings),
    ],
    ids=REMOTE,
)
def test_asking_for_chat_middleware_is_an_error_that_says_why(make, setting):
    why = "happen on the other side"
    with pytest.raises(TypeError, match=why):
        make(**{setting: [print]})
    with pytest.raises(TypeError, match=why):
        setattr(make(), setting, [print])
    with pytest.raises(TypeError, match=why):
        type("Guarded", (type(make()),), {setting: [print]})


@remote_only
async def test_a_session_outlives_run_sync_and_the_process(kind, folder):
    name = type(kind.agent).__name__
    code = f"""
import sys, warnings
from agent_pipeline import SQLiteHistoryProvider
from {type(kind.agent).__module__.removesuffix(".agent")} import {name}
sys.stderr = sys.stdout
warnings.simplefilter("always", ResourceWarning)
warnings.filterwarnings("ignore", "unclosed file")  # The Copilot SDK leaves its pipes to the collector.
settings = dict(history=SQLiteHistoryProvider("{kind.agent.name.removeprefix("github_")}.db"))
agent = {kind.source}
for word in sys.argv[1:]:
    print(agent.run_sync(word, session="s").text)
"""
    await kind.agent.run("apple", session="s")
    output = await asyncio.to_thread(run_python, "-c", code, "birch", "cedar", cwd=folder, **kind.variables or {})
    assert output == "The code is 1234.\n" * 2
    if name == "CopilotStudioAgent":
        assert len({activity["conversation"]["id"] for activity in kind.requests}) == 1
    else:
        assert all(word in json.dumps(kind.requests[-1]) for word in ("apple", "birch", "cedar"))
