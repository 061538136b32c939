import asyncio

import anyio
import pytest

from agent_pipeline import (
    Agent,
    AgentError,
    ContextProvider,
    InMemoryHistoryProvider,
    Message,
    ModelError,
    SessionError,
    ToolCall,
)
from agent_pipeline.testing import ScriptedClient

PING = ToolCall("1", "ping", {})


def ping():
    return "pong"


class Noting(ContextProvider):
    def __init__(self, label, log):
        self.label, self.log = label, log

    async def before_run(self, ctx):
        self.log.append((self.label, [message.text for message in ctx.messages]))
        return ctx.add(instructions=self.label, messages=[Message("user", self.label)])

    async def after_run(self, ctx, response):
        await asyncio.sleep(0)
        self.log.append((self.label, ctx.input[0].text, response.status, len(response.messages)))


async def test_hooks_go_in_order_and_back_in_reverse(ask):
    log, client = [], ScriptedClient("one", "two")
    agent = Agent(client, context_providers=[Noting("a", log), InMemoryHistoryProvider(), Noting("b", log)])
    await ask(agent, "first", session="s")
    log.clear()
    await ask(agent, "second", session="s")
    assert log == [
        ("a", ["second"]),
        ("b", ["first", "one", "a", "second"]),
        ("b", "second", "completed", 1),
        ("a", "second", "completed", 1),
    ]
    assert [message.text for message in client.requests[1].messages] == ["first", "one", "a", "b", "second"]
    assert client.requests[1].instructions == "a\n\nb"


@pytest.fixture(params=["provider", "agent middleware"])
def attach(request):
    if request.param == "provider":
        return lambda provider: {"context_providers": [provider]}
    return lambda provider: {"middleware": [provider.as_agent_middleware()]}


@pytest.mark.parametrize("error", [ModelError("down"), KeyError("bug")])
async def test_after_run_learns_of_a_failure(ask, attach, error):
    log = []
    with pytest.raises(type(error)):
        await ask(Agent(ScriptedClient(PING, error), tools=[ping], **attach(Noting("a", log))), "go")
    assert log[-1] == ("a", "go", "failed", 2)


async def test_after_run_finishes_when_the_run_is_cancelled(ask, attach):
    async def ping():
        scope.cancel()
        await asyncio.sleep(30)

    log = []
    with anyio.CancelScope() as scope:
        await ask(Agent(ScriptedClient(PING), tools=[ping], **attach(Noting("a", log))), "go")
    assert log[-1] == ("a", "go", "cancelled", 1)


async def test_a_failing_hook_does_not_skip_the_others():
    class Broken(ContextProvider):
        async def after_run(self, ctx, response):
            raise OSError("disk")

    log = []
    with pytest.raises(OSError, match="disk"):
        await Agent(ScriptedClient("ok"), context_providers=[Noting("a", log), Broken()]).run("go")
    assert log[-1] == ("a", "go", "failed", 1)
    with pytest.raises(ModelError):
        await Agent(ScriptedClient(ModelError("down")), context_providers=[Broken()]).run("go")


@pytest.mark.parametrize(("level", "times"), [("middleware", 1), ("chat_middleware", 2)])
async def test_a_provider_as_middleware_adds_context_and_streams_live(level, times):
    log, client = [], ScriptedClient(PING, "one two")
    provider = Noting("a", log)
    middleware = provider.as_agent_middleware() if level == "middleware" else provider.as_chat_middleware()
    agent = Agent(client, instructions="Own.", tools=[ping], **{level: [middleware]})
    async with agent.stream("go", session="s") as stream:
        assert [update.text async for update in stream if update.text] == ["one", " two"]
    assert len(log) == 2 * times
    assert [message.text for message in client.requests[1].messages] == ["a", "go", "", ""]
    assert client.requests[1].instructions == "Own.\n\na"
    assert (await agent.history.get_messages("s"))[0].text == "go"


async def test_before_model_call_acts_on_each_step():
    class Steps(ContextProvider):
        async def before_model_call(self, ctx):
            return ctx.add(instructions=f"{len(ctx.messages)} so far")

    client = ScriptedClient(PING, "ok")
    await Agent(client, tools=[ping], context_providers=[Steps()]).run("go")
    assert [request.instructions for request in client.requests] == ["1 so far", "3 so far"]
    with pytest.raises(TypeError, match="as_chat_middleware"):
        Steps().as_agent_middleware()


async def test_a_hook_that_returns_nothing_is_named():
    class Forgetful(ContextProvider):
        async def before_run(self, ctx):
            ctx.add(instructions="x")

    with pytest.raises(TypeError, match="Forgetful returned NoneType"):
        await Agent(ScriptedClient(), context_providers=[Forgetful()]).run("go")


async def test_without_a_session_nothing_is_kept_and_a_failed_first_step_leaves_no_trace(ask):
    client = ScriptedClient("a", ModelError("down"), "b")
    agent = Agent(client)
    await ask(agent, "one")
    with pytest.raises(ModelError):
        await ask(agent, "two", session="s", user="alice")
    await ask(agent, "three", session="s", user="bob")
    assert [len(request.messages) for request in client.requests] == [1, 1, 1]


@pytest.mark.parametrize("other", ["bob", None])
async def test_a_session_serves_only_its_user(ask, other):
    agent = Agent(ScriptedClient("ok"))
    await ask(agent, "go", session="s", user="alice")
    with pytest.raises(SessionError, match="another user"):
        await ask(agent, "go", session="s", user=other)


def test_history_is_never_middleware():
    with pytest.raises(TypeError, match="context_providers"):
        InMemoryHistoryProvider().as_chat_middleware()


@pytest.mark.parametrize("hook", ["before_run", "after_run"])
async def test_state_is_saved_or_else_refused_with_the_remedy(hook):
    async def count(self, ctx, *response):
        ctx.state.update("runs", lambda runs: runs + 1, default=0)
        return ctx

    provider, client = type("Counting", (ContextProvider,), {hook: count})(), ScriptedClient("ok", repeat=True)
    for settings in {"context_providers": [provider]}, {"chat_middleware": [provider.as_chat_middleware()]}:
        await (agent := Agent(client, **settings)).run("go", session="s")
        assert await agent.get_state("s") == {"runs": 1}
    with pytest.raises(AgentError, match="context_providers="):
        await Agent(client, middleware=[provider.as_agent_middleware()]).run("go", session="s")
