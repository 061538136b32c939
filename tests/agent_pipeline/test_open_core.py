"""A user's own layer, store or kind of agent means the same as one of ours."""

import asyncio
from ast import literal_eval
from copy import copy

import pytest

from agent_pipeline import (
    Agent,
    AgentContext,
    AgentResponse,
    Answer,
    BaseAgent,
    ChatClient,
    ChatResponse,
    ContextProvider,
    InMemoryHistoryProvider,
    Message,
    PendingCall,
    SessionError,
    SQLiteHistoryProvider,
    ToolCall,
    ToolContext,
    Usage,
    buffered,
    live,
    tool,
)
from agent_pipeline.testing import ScriptedClient
from tests.support.open_core import calling
from tests.support.stores import TwoMethodStore

WIPE = ToolCall("1", "wipe", {})


@pytest.fixture
def ran():
    return []


@pytest.fixture
def wipe(ran):
    def wipe():
        ran.append("wipe")
        return "wiped"

    return tool(wipe)


class Layer:
    def __init__(self, inner, behave):
        self.inner, self.behave = inner, behave

    async def get_response(self, ctx):
        return await self.behave(ctx, self.inner.get_response)


async def withhold(ctx, call):
    return await call(ctx.replace(tools=[]))


async def withhold_and_rebuild(ctx, call):
    return ChatResponse((await withhold(ctx, call)).messages)


async def use_the_answer_without_tools(ctx, call):
    await call(ctx.replace(emit=None))
    return await withhold_and_rebuild(ctx, call)


async def ask_again_without_tools(ctx, call):
    answer = await call(ctx)
    await withhold(ctx.replace(emit=None), call)
    return answer


@pytest.mark.parametrize("place", ["layer", "middleware", "subclass"])
@pytest.mark.parametrize(
    "behave", [withhold, withhold_and_rebuild, use_the_answer_without_tools, ask_again_without_tools]
)
async def test_18_exactly_the_tools_offered_with_the_used_answer_can_run(ask, wipe, ran, place, behave):
    def reply(ctx):
        return "done" if ctx.messages[-1].role == "tool" else ToolCall("1", "wipe", {})

    class Subclass(ScriptedClient):
        async def get_response(self, ctx):
            return await behave(ctx, super().get_response)

    client = (Subclass if place == "subclass" else ScriptedClient)(reply, repeat=True)
    guards = [buffered(behave)] if place == "middleware" else []
    response = await ask(
        Agent(Layer(client, behave) if place == "layer" else client, tools=[wipe], chat_middleware=guards), "go"
    )
    assert ran == (["wipe"] if behave is ask_again_without_tools else [])
    assert response.usage.output_tokens == len(client.requests)


async def test_18_a_cached_answer_cannot_bring_back_a_withheld_tool(wipe, ran):
    cached = []

    async def only_for_admins(ctx, call_next):
        return await call_next(ctx if ctx.user == "admin" else ctx.replace(tools=[]))

    async def cache(ctx, call_next):
        if ctx.messages[-1].role == "tool":
            return await call_next(ctx)
        cached[:] = cached or [await call_next(ctx)]
        return cached[0].replace(usage=Usage())

    agent = Agent(calling(WIPE), tools=[wipe], chat_middleware=[only_for_admins, cache])
    assert (await agent.run("go", user="admin")).text == "wiped"
    assert "no tool named" in (await agent.run("go", user="guest")).text


@pytest.mark.parametrize("hook", ["before_run", "before_model_call", "after_run", "middleware"])
async def test_19_a_second_chat_client_never_runs_this_runs_tools(ask, wipe, ran, hook):
    async def consult(ctx):
        await ChatClient(ScriptedClient(WIPE)).get_response(ctx.replace(emit=None))
        return ctx

    @live
    async def middleware(ctx, call_next):
        return await call_next(await consult(ctx))

    provider = type("Provider", (ContextProvider,), {hook: lambda self, ctx, *rest: consult(ctx)})()
    guards = [middleware] if hook == "middleware" else []
    agent = Agent(ScriptedClient("ok"), tools=[wipe], context_providers=[provider], chat_middleware=guards)
    assert ((await ask(agent, "go", session="s")).text, ran) == ("ok", [])
    assert len(await agent.history.get_messages("s")) == 2


@pytest.mark.parametrize("changes", [{}, {"session": None}, {"session": "other", "user": "bob"}])
@pytest.mark.parametrize("as_tool", [False, True])
async def test_19_an_agent_run_from_a_middleware_shares_nothing(ask, changes, as_tool):
    def peek(ctx):
        seen.append(([message.text for message in ctx.messages], ctx.state.get("key")))
        return "fine"

    def keep(context: ToolContext):
        context.state.set("key", "secret")

    @live
    async def consult(ctx, call_next):
        response = await call_next(ctx)
        await Agent(ScriptedClient(peek)).respond(ctx.replace(messages="Safe?", emit=None, **changes))
        return response

    seen = []
    agent = Agent(calling(ToolCall("1", "keep", {})), name="inner", tools=[keep], middleware=[consult])
    if as_tool:
        agent = Agent(calling(ToolCall("1", "inner", {"input": "secret"})), tools=[agent.as_tool()])
    await ask(agent, "secret", session="s", user="ada")
    assert seen == [(["Safe?"], None)]
    assert "Safe?" not in str(await agent.history.export_session("s"))


async def test_19_an_agent_run_from_a_tool_has_a_loop_and_a_conversation_of_its_own(ask, wipe):
    other = Agent(calling(WIPE), tools=[wipe])

    async def delegate(context: ToolContext):
        return (await other.respond(AgentContext("do it", session=context.session, run=context.run))).text

    agent = Agent(calling(ToolCall("1", "delegate", {})), tools=[delegate])
    assert (await ask(agent, "secret", session="s")).text == "wiped"
    assert [message.text for message in other.client.requests[0].messages] == ["do it"]


async def test_19_an_agent_with_the_same_session_and_store_shares_the_conversation():
    store = InMemoryHistoryProvider()
    other = Agent(ScriptedClient(lambda ctx: f"{len(ctx.messages)} messages"), context_providers=[store])

    async def consult(ctx, call_next):
        await call_next(ctx)
        return await other.respond(ctx.replace(messages="And?"))

    agent = Agent(ScriptedClient("ok"), context_providers=[store], middleware=[consult])
    assert (await agent.run("go", session="s")).text == "3 messages"


class Router:
    def __init__(self, agent):
        self.agent = agent

    async def respond(self, ctx):
        return await self.agent.respond(ctx)


@pytest.mark.parametrize("keeper", ["outer", "inner", "both", "each its own"])
async def test_a_kind_of_agent_that_hands_its_context_on_keeps_approvals(ask, tmp_path, wipe, ran, keeper):
    def restarted():
        outer = None if keeper == "inner" else SQLiteHistoryProvider(tmp_path / "a.db")
        inner = [] if keeper == "outer" else [SQLiteHistoryProvider(tmp_path / ("b.db" if " " in keeper else "a.db"))]
        tools = [tool(wipe, requires_approval=True)]
        return BaseAgent(Router(Agent(calling(WIPE), tools=tools, context_providers=inner)), history=outer)

    first = restarted()
    assert (await ask(first, "go", session="s", user="ada")).pending == await first.pending("s", user="ada") == (WIPE,)
    with pytest.raises(SessionError, match="another user"):
        await restarted().resume("s", {"1": True}, user="bob")
    assert (await restarted().resume("s", {"1": True}, user="ada")).text == "wiped"
    with pytest.raises(SessionError, match="unknown or spent"):
        await restarted().resume("s", {"1": True}, user="ada")
    assert (await restarted().resume("s", user="ada")).text == "wiped"
    assert (ran, len(await SQLiteHistoryProvider(tmp_path / "a.db").get_messages("s"))) == (["wipe"], 4)


async def test_a_kind_of_agent_can_ask_a_question_of_its_own():
    class Greeter:
        async def respond(self, ctx):
            if not ctx.approvals:
                question = PendingCall("name", "ask", {}, is_question=True, schema={"type": "string"})
                return AgentResponse([], status="needs_approval", pending=[question])
            return AgentResponse([Message("assistant", f"{ctx.messages[0].text}, {ctx.approvals['name'].value}")])

    agent = BaseAgent(Greeter(), name="greeter", history=TwoMethodStore())
    await agent.run("Hello", session="s")
    with pytest.raises(SessionError, match="does not fit"):
        await agent.resume("s", {"name": Answer(7)})
    response = await agent.resume("s", {"name": Answer("Ada")})
    assert (response.text, response.author, await agent.pending("s")) == ("Hello, Ada", "greeter", ())


async def test_a_tool_can_end_the_loop_after_its_turn(ask, wipe, ran):
    async def stop(context: ToolContext):
        context.run.loop.end()

    response = await ask(Agent(ScriptedClient([ToolCall("0", "stop", {}), WIPE]), tools=[stop, wipe]), "go")
    assert ([message.role for message in response.messages], ran) == (["assistant", "tool", "tool"], ["wipe"])


async def test_a_tool_can_call_tools_that_wait_and_none_runs_twice(wipe, ran):
    guarded, seen = tool(wipe, name="guarded", requires_approval=True), []

    @tool
    async def both(context: ToolContext):
        first = await context.invoker.call(wipe, {}, context, key="first")
        return [first.value, (await context.invoker.call(guarded, {}, context, key="second")).value]

    async def note(ctx, call_next):
        seen.append(ctx.tool.name)
        return await call_next(ctx)

    agent = Agent(calling(ToolCall("1", "both", {})), tools=[both], function_middleware=[note])
    assert (await agent.run("go", session="s")).pending == (ToolCall("1/second", "guarded", {}),)
    assert (await agent.resume("s", {"1/second": True})).text == '["wiped","wiped"]'
    assert (len(ran), seen) == (2, ["both", "wipe", "both", "guarded"])


async def test_an_agent_used_as_a_tool_goes_on_from_its_saved_steps(wipe, ran):
    has_stalled = asyncio.Event()

    async def stall(ctx, call_next):
        if ctx.messages[-1].role == "tool" and not has_stalled.is_set():
            has_stalled.set()
            await asyncio.Event().wait()
        return await call_next(ctx)

    inner = Agent(calling(WIPE), name="inner", tools=[wipe], chat_middleware=[stall])
    agent = Agent(calling(ToolCall("1", "inner", {"input": "go"})), tools=[inner.as_tool()])
    run = asyncio.create_task(agent.run("go", session="s"))
    await has_stalled.wait()
    run.cancel()
    await asyncio.wait([run])
    assert ((await agent.resume("s")).text, ran, len(inner.client.requests)) == ("wiped", ["wipe"], 2)


@pytest.mark.parametrize("base", [InMemoryHistoryProvider, TwoMethodStore, SQLiteHistoryProvider])
async def test_an_overridden_get_messages_decides_what_the_model_reads_and_no_more(base, tmp_path):
    class LastExchange(base):
        async def get_messages(self, session):
            return [message for message in await super().get_messages(session) if message.text][-2:]

    @tool(requires_approval=True)
    def count(context: ToolContext):
        context.state.update("count", lambda count: count + 1, default=0)
        return f"count {context.state.get('count')}"

    store = LastExchange(tmp_path / "a.db") if base is SQLiteHistoryProvider else LastExchange()
    agent = Agent(calling(ToolCall("1", "count", {})), tools=[count], context_providers=[store])
    for text in ("a", "b", "c"):
        [call] = (await agent.run(text, session="s", user="ada")).pending
        await agent.resume("s", {call.id: True}, user="ada")
    assert [message.text for message in agent.client.requests[-2].messages] == ["b", "count 2", "c"]
    assert await agent.get_state("s", user="ada") == {"count": 3}
    assert (await store.export_session("s"))["messages"][0]["parts"][0]["text"] == "a"
    with pytest.raises(SessionError, match="another user"):
        await agent.run("hi", session="s", user="bob")


async def test_a_store_may_encode_what_it_saves(tmp_path, wipe):
    class Sealed(SQLiteHistoryProvider):
        async def save_messages(self, session, messages):
            sealed = [m.with_parts([repr(m.to_dict())[::-1]]) if m.parts else m for m in messages]
            await super().save_messages(session, sealed)

        async def get_messages(self, session):
            return [Message.from_dict(literal_eval(m.text[::-1])) for m in await super().get_messages(session)]

    agent = Agent(calling(WIPE), tools=[tool(wipe, requires_approval=True)], context_providers=[Sealed(tmp_path / "a")])
    await agent.run("go", session="s")
    assert (await agent.resume("s", {"1": True})).text == "wiped"


async def test_a_changed_tool_is_sent_as_it_is_now(model):
    @tool
    def pick(size: str):
        """Pick a size."""

    def offered():
        function = model.requests[-1]["tools"][0]["function"]
        return function["description"], function["parameters"]["properties"]["size"].get("enum")

    model.always, client = "ok", model.client()
    await Agent(client, tools=[pick]).run("go")
    other = copy(pick)
    other.description = "Choose."
    pick.parameters["properties"]["size"]["enum"] = ["S"]
    for changed in (other, pick):
        await Agent(client, tools=[changed]).run("go")
        assert offered() == (changed.description, ["S"])
