import asyncio

import pytest

from agent_pipeline import Agent, Message, ModelError, SessionError, ToolCall, ToolContext, ToolResult, tool
from agent_pipeline.testing import ScriptedClient
from openapi_plugins import OpenAPIPlugin
from tests.support.model_server import Raw


@pytest.fixture
def paid():
    return []


@pytest.fixture
def pay(paid):
    @tool(requires_approval=lambda arguments: arguments["amount"] > 10, idempotent=True)
    async def pay(amount: int, context: ToolContext) -> str:
        paid.append(amount)
        return f"paid for {context.user}"

    return pay


@pytest.fixture
def agent(store, pay):
    """A new agent for each use, as after a restart."""
    return lambda *replies, tools=(pay,): Agent(ScriptedClient(*replies), tools=tools, context_providers=[store])


def paying(amount, id="a"):
    return ToolCall(id, "pay", {"amount": amount})


def told(agent):
    return [result.text for message in agent.client.requests[-1].messages for result in message.tool_results]


async def test_only_the_calls_that_the_predicate_picks_wait(agent, paid, ask):
    response = await ask(agent([paying(5, "small"), paying(50)]), "pay", session="s")
    assert (response.status, response.pending, paid) == ("needs_approval", (paying(50),), [5])
    assert await agent().pending("s") == response.pending
    assert (await agent("done").resume("s", {"a": True})).text == "done"
    assert (paid, await agent().pending("s")) == ([5, 50], ())


async def test_a_resumed_run_streams(agent):
    await agent(paying(50)).run("pay", session="s", user="alice")
    async with agent("all done").stream_resume("s", {"a": True}, user="alice") as stream:
        updates = [update async for update in stream]
    assert updates[0].part == ToolResult("a", "paid for alice")
    assert "".join(update.text for update in updates) == stream.response.text == "all done"


@pytest.mark.parametrize("decision", [False, "", "too much", "True"])
async def test_all_but_true_refuses_for_good(agent, paid, decision):
    await agent(paying(50)).run("pay", session="s")
    await (second := agent("sorry")).resume("s", {"a": decision})
    assert "refused" in told(second)[0]
    assert (decision or "") in told(second)[0]
    with pytest.raises(SessionError, match="unknown or spent"):
        await agent().resume("s", {"a": True})
    assert not paid


@pytest.mark.parametrize("approvals", [{"b": True}, {"a": True, "b": True}, {"a": 1}, {"a": None}])
async def test_16_a_forged_approval_runs_nothing(agent, paid, approvals):
    await agent(paying(50)).run("pay", session="s")
    with pytest.raises(SessionError):
        await agent().resume("s", approvals)
    assert (paid, await agent().pending("s")) == ([], (paying(50),))


async def test_another_user_can_neither_see_nor_approve(agent, paid):
    await agent(paying(50)).run("pay", session="s", user="alice")
    for user in ("bob", None):
        with pytest.raises(SessionError, match="another user"):
            await agent().resume("s", {"a": True}, user=user)
        with pytest.raises(SessionError, match="another user"):
            await agent().pending("s", user=user)
    assert not paid


async def test_only_the_stored_call_runs(agent, paid):
    response = await agent(paying(50)).run("pay", session="s")
    response.pending[0].arguments["amount"] = 999
    (await agent().resume("s")).pending[0].arguments["amount"] = 999
    (await agent().pending("s"))[0].arguments["amount"] = 999
    await agent("done").resume("s", {"a": True})
    assert paid == [50]


async def test_a_call_left_out_stays_pending(agent, paid):
    await agent([paying(50), paying(60, "b")]).run("pay", session="s")
    assert (await agent().resume("s", {"b": True})).pending == (paying(50),)
    await (last := agent("done")).resume("s", {"a": False})
    assert (paid, ["refused" in text for text in told(last)]) == ([60], [True, False])


async def test_a_new_message_refuses_and_the_old_id_fits_no_new_call(agent, paid):
    await agent(paying(50)).run("pay", session="s")
    response = await (second := agent(paying(5000))).run("no, more", session="s")
    assert "refused" in told(second)[0]
    assert response.pending[0].id != "a"
    with pytest.raises(SessionError):
        await agent().resume("s", {"a": True})
    assert not paid


async def test_a_new_run_that_saves_nothing_leaves_the_call_pending(agent, store, paid, monkeypatch):
    await agent(paying(50)).run("pay", session="s")
    with pytest.raises(ModelError):
        await agent(ModelError("down")).run("hello?", session="s")

    async def fail(session, messages):
        raise OSError

    with monkeypatch.context() as patch, pytest.raises(OSError):
        patch.setattr(store, "save_messages", fail)
        await agent(paying(1, "b")).run("hello?", session="s")
    assert ((await agent().resume("s")).pending, paid) == ((paying(50),), [])


async def test_a_call_that_was_imported_or_given_as_input_is_not_taken_as_approved(agent, store, paid):
    await store.save_messages("imported", [Message("user", "pay"), Message("assistant", paying(50))])
    await agent("ok").resume("imported")
    await agent("ok").run(["pay", paying(5)], session="given")
    await agent().resume("given")
    assert not paid


async def test_an_agent_without_the_tool_leaves_the_approval_unspent(agent, paid):
    await agent(paying(50)).run("pay", session="s")
    with pytest.raises(SessionError, match="no tool 'pay'"):
        await agent(tools=()).resume("s", {"a": True})
    await agent("done").resume("s", {"a": True})
    assert paid == [50]


async def test_without_a_session_nothing_runs(agent, paid):
    with pytest.raises(SessionError, match="session="):
        await agent([paying(5, "small"), paying(50)]).run("pay")
    assert not paid


async def test_resume_needs_something_to_resume_and_repeats_a_finished_answer(agent):
    with pytest.raises(SessionError, match="nothing to resume"):
        await agent().resume("s")
    await agent("hello").run("hi", session="s")
    assert (await agent().resume("s")).text == "hello"


def delegate(name, tools, *calls):
    """An agent that makes the calls and then answers with their results."""

    def reply(ctx):
        return " & ".join(result.text for message in ctx.messages for result in message.tool_results) or list(calls)

    return Agent(ScriptedClient(reply, repeat=True), name=name, tools=tools)


def asking(name, id):
    return ToolCall(id, name, {"input": "pay"})


async def test_an_approval_passes_through_two_agents_used_as_tools(agent, pay, paid, ask):
    clerk = delegate("clerk", [pay], paying(5, "small"), paying(50), paying(60, "b"))
    tools = [delegate("office", [clerk.as_tool()], asking("clerk", "in")).as_tool()]
    first, second = (await ask(agent(asking("office", "out"), tools=tools), "pay", session="s", user="al")).pending
    assert (first.name, first.arguments, paid) == ("pay", {"amount": 50}, [5])
    with pytest.raises(SessionError):
        await agent(tools=tools).resume("s", {"out": True}, user="al")
    assert (await agent(tools=tools).resume("s", {first.id: True}, user="al")).pending == (second,)
    with pytest.raises(SessionError):
        await agent(tools=tools).resume("s", {first.id: True}, user="al")
    await (last := agent("done", tools=tools)).resume("s", {second.id: "too much"}, user="al")
    assert paid == [5, 50]
    assert told(last)[0].count("paid for al") == 2
    assert "too much" in told(last)[0]


async def test_one_agent_called_twice_at_once_waits_twice(agent, pay, paid):
    tools = [delegate("clerk", [pay], paying(50)).as_tool()]
    response = await agent([asking("clerk", "1"), asking("clerk", "2")], tools=tools).run("pay", session="s")
    await agent("done", tools=tools).resume("s", {call.id: True for call in response.pending})
    assert paid == [50, 50]


async def test_a_new_message_tells_the_model_that_an_inner_agent_stopped_partway(agent, pay, paid):
    tools = [delegate("clerk", [pay], paying(5, "small"), paying(50)).as_tool()]
    await agent(asking("clerk", "1"), tools=tools).run("pay", session="s")
    await (second := agent("ok", tools=tools)).run("stop", session="s")
    assert "stopped partway" in told(second)[0]
    assert paid == [5]


async def test_an_inner_agent_that_runs_again_does_not_fit_the_old_approval(agent):
    is_running = asyncio.Event()

    @tool(requires_approval=True)
    async def pay(amount: int) -> None:
        is_running.set()
        await asyncio.Event().wait()

    tools = [delegate("clerk", [pay], paying(50)).as_tool(idempotent=True)]
    [old] = (await agent(asking("clerk", "1"), tools=tools).run("pay", session="s")).pending
    run = asyncio.create_task(agent(tools=tools).resume("s", {old.id: True}))
    await is_running.wait()
    run.cancel()
    await asyncio.wait([run])
    [new] = (await agent(tools=tools).resume("s")).pending
    assert new.id != old.id


async def test_an_openapi_operation_is_sent_only_once_it_is_approved(agent, model):
    """The scripted server stands in for the API, since it records what is posted to it."""
    body = {
        "content": {"application/json": {"schema": {"type": "object", "properties": {"euros": {"type": "integer"}}}}}
    }
    operation = {"operationId": "refund", "requestBody": body, "responses": {"200": {"description": "Done"}}}
    document = {
        "openapi": "3.1.0",
        "info": {"title": "Shop", "version": "1"},
        "paths": {"/refunds": {"post": operation}},
    }
    tools = [OpenAPIPlugin(document, name="shop", server_url=model.url, requires_approval=["refund"])]
    model.script(Raw([b'{"refunded": true}']))
    response = await agent(ToolCall("1", "shop-refund", {"euros": 5}), tools=tools).run("refund", session="s")
    assert (response.status, model.requests) == ("needs_approval", [])
    await agent("done", tools=tools).resume("s", {"1": True})
    assert model.requests == [{"euros": 5}]
