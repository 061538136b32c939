import asyncio
import signal

import pytest

from agent_pipeline import (
    Agent,
    AgentError,
    AgentResponse,
    BaseAgent,
    Compaction,
    Message,
    ModelError,
    SessionError,
    ToolCall,
    ToolContext,
    ToolError,
    live,
    tool,
)
from agent_pipeline.testing import ScriptedClient
from tests.support.open_core import calling, count_until_killed, counter
from tests.support.stores import TwoMethodStore


def add(item: str, context: ToolContext) -> list[str]:
    context.state.update("cart", lambda items: [*items, item], default=[])
    if item == "bad":
        raise ToolError("Not for sale.")
    return context.state.get("cart")


def adding(*items):
    return calling(*[ToolCall(item, "add", {"item": item}) for item in items])


async def test_state_lasts_for_the_session_and_serves_only_its_user(store, ask):
    for item in ("lamp", "desk"):
        agent = Agent(adding(item), tools=[add], context_providers=[store])
        response = await ask(agent, "buy", session="s", user="ada")
    assert response.text == '["lamp","desk"]'
    assert await agent.get_state("s", user="ada") == {"cart": ["lamp", "desk"]}
    assert await agent.get_state("other") == {}
    assert all(message.parts for message in agent.client.requests[-1].messages)
    with pytest.raises(SessionError, match="another user"):
        await agent.get_state("s", user="bob")


async def test_a_built_in_store_lists_only_the_conversation(built_in):
    await Agent(adding("lamp"), tools=[add], context_providers=[built_in]).run("buy", session="s")
    assert [message.role for message in await built_in.get_messages("s")] == ["user", "assistant", "tool", "assistant"]


async def test_without_a_session_state_lasts_for_the_run():
    turns = [ToolCall(item, "add", {"item": item}) for item in "ab"]
    agent = Agent(ScriptedClient(*turns, "ok", *turns, "ok"), tools=[add])
    for _ in range(2):
        assert (await agent.run("buy")).messages[3].tool_results[0].text == '["a","b"]'


async def test_a_failed_tools_changes_are_dropped_and_those_of_middleware_kept(store):
    async def count(ctx, call_next):
        ctx.state.update("calls", lambda calls: calls + 1, default=0)
        result = await call_next(ctx)
        if ctx.arguments["item"] == "vetoed":
            raise ToolError("No.")
        return result

    client = adding("bad", "lamp", "vetoed")
    agent = Agent(client, tools=[add], function_middleware=[count], context_providers=[store])
    await agent.run("buy", session="s")
    assert await agent.get_state("s") == {"calls": 3, "cart": ["lamp"]}


async def test_a_tool_does_not_see_a_parallel_calls_unsaved_changes():
    written, read = asyncio.Event(), asyncio.Event()

    async def write(context: ToolContext):
        context.state.set("key", 1)
        written.set()
        await read.wait()

    async def look(context: ToolContext):
        await written.wait()
        read.set()
        return context.state.get("key", "nothing")

    agent = Agent(calling(ToolCall("1", "write", {}), ToolCall("2", "look", {})), tools=[write, look])
    assert (await agent.run("go")).text == "null nothing"


async def test_changes_and_result_are_saved_both_or_neither():
    class Failing(TwoMethodStore):
        async def save_messages(self, session, messages):
            if any(message.tool_results for message in messages):
                raise OSError("full")
            await super().save_messages(session, messages)

    agent = Agent(adding("lamp"), tools=[add], context_providers=[Failing()])
    with pytest.raises(OSError, match="full"):
        await agent.run("buy", session="s")
    assert await agent.get_state("s") == {}


async def test_chat_middleware_changes_are_saved_even_if_the_run_fails(store):
    @live
    async def count(ctx, call_next):
        ctx.state.update("tries", lambda tries: tries + 1, default=0)
        return await call_next(ctx)

    agent = Agent(ScriptedClient(ModelError("down"), "ok"), chat_middleware=[count], context_providers=[store])
    with pytest.raises(ModelError):
        await agent.run("hi", session="s", user="ada")
    with pytest.raises(SessionError):
        await agent.get_state("s", user="bob")
    await agent.run("hi", session="s", user="ada")
    assert await agent.get_state("s", user="ada") == {"tries": 2}


async def test_users_keys_do_not_collide_with_ours_and_values_are_json(store):
    @tool(requires_approval=True)
    def keep(context: ToolContext) -> str:
        for key in ("start", "waiting", "values", "summary"):
            context.state.set(key, (1, 2))
        context.state.get("start").append(3)
        with pytest.raises(TypeError, match="only JSON values"):
            context.state.set("bad", {1})
        return "kept"

    agent = Agent(calling(ToolCall("1", "keep", {})), tools=[keep], context_providers=[store])
    for _ in range(2):
        [call] = (await agent.run("go", session="s")).pending
        assert (await agent.resume("s", {call.id: True})).text == "kept"
    assert await agent.get_state("s") == dict.fromkeys(("start", "waiting", "values", "summary"), [1, 2])  # noqa: RUF024


async def test_state_and_a_kept_conversation_outlast_compaction_and_an_export(store):
    clerk = Agent(ScriptedClient(lambda ctx: f"{len(ctx.messages)} messages", repeat=True), name="clerk")

    def agent(store, item, *providers):
        calls = ToolCall("a", "add", {"item": item}), ToolCall("b", "clerk", {"input": "hi"})
        return Agent(
            calling(*calls), tools=[add, clerk.as_tool(keep_session=True)], context_providers=[store, *providers]
        )

    compaction = Compaction(700, client=ScriptedClient("Summary.", repeat=True))
    for number in range(12):
        await agent(store, str(number), compaction).run("word " * 60, session="s")
    assert (await store.get_session("s")).state["start"] > 20

    export, copy = await store.export_session("s"), TwoMethodStore()
    await copy.save_state("s", export["state"])
    await copy.save_messages("s", list(map(Message.from_dict, export["messages"])))
    for place, providers in ((store, []), (copy, [compaction])):
        last = agent(place, "12", *providers)
        assert (await last.run("go", session="s")).text.endswith("25 messages")
        assert await last.get_state("s") == {"cart": list(map(str, range(13)))}
        assert (len(last.client.requests[0].messages) == 12 * 5 + 1) == (not providers)


async def test_an_agent_used_as_a_tool_shares_the_state(store):
    clerk = Agent(adding("lamp"), name="clerk", tools=[add])
    agent = Agent(calling(ToolCall("1", "clerk", {"input": "buy"})), tools=[clerk.as_tool()], context_providers=[store])
    await agent.run("go", session="s")
    assert await agent.get_state("s") == {"cart": ["lamp"]}


async def test_a_users_own_kind_of_agent_has_state_and_its_middleware_has_none(store):
    class Counting:
        async def respond(self, ctx):
            ctx.state.update("runs", lambda runs: runs + 1, default=0)
            return AgentResponse([Message("assistant", str(ctx.state.get("runs")))])

    async def peek(ctx, call_next):
        with pytest.raises(AgentError, match="get_state"):
            ctx.state.get("runs")
        return await call_next(ctx)

    answers = [
        (await BaseAgent(Counting(), history=store, middleware=[peek]).run("go", session="s")).text for _ in "ab"
    ]
    assert answers == ["1", "2"]


async def test_records_in_the_input_change_no_state():
    source = Agent(adding("lamp"), tools=[add], context_providers=[TwoMethodStore()])
    await source.run("buy", session="s")
    agent = Agent(ScriptedClient("ok"))
    await agent.run([*await source.history.get_messages("s"), "hi"], session="t")
    assert await agent.get_state("t") == {}


@pytest.mark.parametrize("streamed", [False, True])
async def test_20_each_finished_call_counts_once_after_a_kill(address, spawn, streamed):
    process = spawn(count_until_killed, address, streamed)
    process.join()
    assert process.exitcode == -signal.SIGKILL
    agent = counter(address)
    finished = [result.call_id for message in await agent.history.get_messages("s") for result in message.tool_results]
    assert len(finished) < 70
    assert [f"c{number}" for number in (await agent.get_state("s")).get("numbers", [])] == finished
    await agent.resume("s")
    assert sorted((await agent.get_state("s"))["numbers"]) == list(range(100))


async def test_an_update_is_not_applied_again_while_the_value_is_unchanged(store):
    def add_all(context: ToolContext):
        for item in ("lamp", "desk"):
            context.state.update("cart", lambda items: [*items, item], default=[])  # noqa: B023

    agent = Agent(calling(ToolCall("1", "add_all", {})), tools=[add_all], context_providers=[store])
    await agent.run("buy", session="s")
    assert await agent.get_state("s") == {"cart": ["lamp", "desk"]}


async def test_an_update_that_fails_on_a_newer_value_fails_its_call_and_not_the_run():
    def one_less(stock):
        if not stock:
            raise ToolError("Sold out.")
        return stock - 1

    async def take(is_slow: bool, context: ToolContext):
        context.state.update("stock", one_less, default=1)
        await asyncio.sleep(0.01 if is_slow else 0)
        return "Taken."

    agent = Agent(calling(*[ToolCall(str(slow), "take", {"is_slow": slow}) for slow in (False, True)]), tools=[take])
    assert (await agent.run("buy", session="s")).text == "Taken. Sold out."
    assert await agent.get_state("s") == {"stock": 0}
