"""Questions, decisions, usage and repairs across A2A, and tasks whose calls stop waiting."""

import asyncio
from datetime import datetime
from uuid import uuid4

import pytest
from a2a import types
from a2a.helpers import get_artifact_text, get_data_parts, get_message_text, new_data_part
from a2a.helpers import new_text_part as text
from a2a.server.tasks import InMemoryTaskStore
from a2a.types import TaskState
from pydantic import BaseModel, field_validator

from agent_pipeline import (
    Agent,
    Answer,
    Approve,
    Charge,
    ChatResponse,
    DecisionError,
    Message,
    ModelError,
    NoAnswerError,
    Refuse,
    SessionError,
    SQLiteHistoryProvider,
    ToolCall,
    Usage,
    live,
    tool,
)
from agent_pipeline.testing import ScriptedClient
from agent_providers.a2a import A2AAgent, A2AServer
from tests.agent_providers.a2a.test_agent import every_kind, remark
from tests.agent_providers.a2a.test_server import answer, official, request, send
from tests.support.peers.a2a_server import a2a_peer
from tests.support.peers.hosting import until

PAY, SEAT, NAME = ToolCall("p", "pay", {"amount": 5}), ToolCall("s", "seat", {}), ToolCall("n", "name", {})
INPUT_REQUIRED, CANCELED = TaskState.TASK_STATE_INPUT_REQUIRED, TaskState.TASK_STATE_CANCELED


class Seat(BaseModel):
    row: int

    @field_validator("row")
    @classmethod
    def exists(cls, row):
        if row == 13:
            raise ValueError("There is no row 13")
        return row


def retell(ctx):
    return " | ".join(part.text for message in ctx.messages for part in message.parts if not isinstance(part, ToolCall))


@pytest.fixture
def paid():
    return []


@pytest.fixture
def served(paid):
    @tool(requires_approval=True)
    def pay(amount: int) -> str:
        paid.append(amount)
        return "paid"

    @tool(external=True)
    def seat() -> Seat: ...

    @tool(external=True)
    def name() -> str: ...

    async def hang() -> None:
        await asyncio.Event().wait()

    def make(*replies, **settings):
        return Agent(ScriptedClient(*replies, retell, repeat=True), tools=[pay, seat, name, hang], **settings)

    return make


def deciding(**decisions):
    return new_data_part({"approvals": decisions})


async def book(context, task):
    if not context.current_task:
        return await task.requires_input(remark(task, "Which day?"))
    day = get_data_parts(context.message.parts) or context.get_user_input()
    return await task.complete(remark(task, f"Booked for {day}."))


@every_kind
async def test_their_question_is_pending_and_is_answered_in_another_process(kind, ask, tmp_path):
    async with a2a_peer(book, **kind) as peer:
        first, second = [A2AAgent(peer.url, history=SQLiteHistoryProvider(tmp_path / "h.db")) for _ in range(2)]
        response = await ask(first, "Book", session="s")
        [question] = await second.pending("s")
        assert (response.status, response.text, list(response.pending)) == ("needs_approval", "Which day?", [question])
        assert (question.is_question, question.name, question.arguments) == (True, "ask", {"question": "Which day?"})
        with pytest.raises(SessionError, match="must be an Answer"):
            await second.resume("s", {question.id: True})
        assert list((await second.resume("s")).pending) == [question]
        response = await second.resume("s", {question.id: Answer("Monday", by="ada")})
        assert (response.text, response.messages[0].metadata["decision"]["by"]) == ("Booked for Monday.", "ada")
        with pytest.raises(SessionError, match="unknown or spent"):
            await first.resume("s", {question.id: Answer("Friday")})
    assert [request.task_id for request in peer.requests] == [peer.requests[0].task_id] * 2


async def test_a_structured_answer_is_sent_as_data():
    async with a2a_peer(book) as peer, A2AAgent(peer.url) as agent:
        [question] = (await agent.run("Book", session="s")).pending
        assert (await agent.resume("s", {question.id: Answer({"day": "Mo"})})).text == "Booked for [{'day': 'Mo'}]."


@pytest.mark.parametrize("refusal", ["Too dear", Refuse("Too dear")])
async def test_refusing_their_question_cancels_the_task(refusal):
    async with a2a_peer(book) as peer, A2AAgent(peer.url) as agent:
        [question] = (await agent.run("Book", session="s")).pending
        assert "Too dear" in (await agent.resume("s", {question.id: refusal})).text
        assert (len(peer.requests), peer.cancelled, await agent.pending("s")) == (1, [peer.requests[0].task_id], ())
        assert (await agent.run("Book", session="s")).pending[0].id != question.id


@pytest.mark.parametrize("session", ["s", None])
async def test_their_question_passes_up_through_a_tool_if_somebody_can_answer(session):
    async with a2a_peer(book) as peer, A2AAgent(peer.url, name="desk") as desk:
        boss = Agent(ScriptedClient(ToolCall("d", "desk", {"input": "Book"}), retell), tools=[desk.as_tool()])
        response = await boss.run("Go", session=session)
        if session:
            response = await boss.resume("s", {response.pending[0].id: Answer("Monday")})
    assert response.text == ("Go | Booked for Monday." if session else "Go | Which day?")


@pytest.mark.parametrize(
    ("call", "reply", "result"),
    [
        (NAME, text("42"), "42"),
        (SEAT, text('{"row": 7}'), '{"row":7}'),
        (SEAT, new_data_part({"row": 7}), '{"row":7}'),
        (SEAT, deciding(s={"kind": "answer", "value": {"row": 7}}), '{"row":7}'),
    ],
)
async def test_any_client_answers_our_question_by_replying_to_the_task(served, call, reply, result):
    async with A2AServer(served(call)).listen() as url, official(url) as client:
        task = await send(client, "Go")
        [[listed]] = [data["pending_approvals"] for data in get_data_parts(task.status.message.parts)]
        assert (task.status.state, listed["isQuestion"]) == (INPUT_REQUIRED, True)
        assert answer(await send(client, reply, task_id=task.id)).replace(": ", ":") == f"Go | {result}"


@pytest.mark.parametrize("reply", [text("window"), deciding(s=True), deciding(s={"kind": "guess"}), deciding(s=7)])
async def test_a_reply_that_does_not_fit_is_asked_again(served, reply):
    async with A2AServer(served(SEAT)).listen() as url, official(url) as client:
        task = await send(client, reply, task_id=(await send(client, "Go")).id)
        assert (task.status.state, "The decision on 's'" in get_message_text(task.status.message)) == (
            INPUT_REQUIRED,
            True,
        )
        assert "7" in answer(await send(client, new_data_part({"row": 7}), task_id=task.id))


async def test_every_kind_of_decision_crosses(served, paid, ask):
    server, large = served([PAY, SEAT, NAME]), 2**60 + 1
    async with A2AServer(server).listen() as url, A2AAgent(url) as agent:
        response = await ask(agent, "Go", session="s")
        session = f"a2a//{response.messages[-1].metadata['a2a']['context_id']}"
        assert [call.to_dict() for call in response.pending] == [
            call.to_dict() for call in await server.pending(session)
        ]
        with pytest.raises(DecisionError, match="no row 13"):
            await agent.resume("s", {"s": Answer({"row": 13})})
        assert len(await agent.pending("s")) == 3
        decisions = {"p": Approve({"amount": large}, by="ann"), "s": Answer(Seat(row=7), by="bob")}
        assert list((await agent.resume("s", decisions)).pending) == [NAME]
        assert "Private" in (await agent.resume("s", {"n": Refuse("Private", by="cy")})).text
    decided = [m.metadata["decision"] for m in await server.history.get_messages(session) if m.role == "tool"]
    assert (paid, sorted(each["by"] for each in decided)) == ([large], ["ann", "bob", "cy"])
    assert all(datetime.fromisoformat(each["time"]) for each in decided)


async def test_a_new_run_refuses_our_question_as_it_does_locally(served):
    async with A2AServer(served(NAME)).listen() as url, A2AAgent(url) as agent:
        await agent.run("Go", session="s")
        assert (await agent.run("Never mind", session="s")).text.endswith("They sent a new message. | Never mind")


@pytest.mark.parametrize(
    "parts", [["Sum up", new_data_part({"order": 7, "approvals": {"finance": "done"}})], [deciding(finance=True)]]
)
async def test_ordinary_data_may_have_the_key_approvals(served, parts):
    async with A2AServer(served()).listen() as url, official(url) as client:
        said = answer(await send(client, *parts))
    assert '"finance"' in said and said.startswith("Sum up") == (len(parts) > 1)


@pytest.mark.parametrize("where", ["same server", "restarted server", "behind a proxy"])
async def test_a_cancelled_tasks_call_never_runs(served, paid, where):
    agent, tasks = served(PAY), InMemoryTaskStore()
    async with A2AServer(agent).listen() as inner:
        agent = A2AAgent(inner) if where == "behind a proxy" else agent
        async with A2AServer(agent, task_store=tasks).listen() as url, official(url) as client:
            task = await send(client, "Pay")
            if where != "restarted server":
                await client.cancel_task(types.CancelTaskRequest(id=task.id))
        async with A2AServer(agent, task_store=tasks).listen() as url, official(url) as client:
            if where == "restarted server":
                await client.cancel_task(types.CancelTaskRequest(id=task.id))
            assert not await agent.pending(f"a2a//{task.context_id}")
            await send(client, deciding(p=True), context_id=task.context_id)
            assert "refused" in answer(await send(client, "And now?", context_id=task.context_id))
    assert not paid


async def test_cancelling_a_task_at_work_withdraws_the_call_that_waited_beside(served, paid):
    agent, context_id = served([PAY, ToolCall("h", "hang", {})]), str(uuid4())
    async with A2AServer(agent).listen() as url, official(url) as client:
        started = request("Go", context_id=context_id)
        started.configuration.return_immediately = True
        [event] = [event async for event in client.send_message(started)]
        await until(lambda: agent.client.requests)
        while not await agent.pending(f"a2a//{context_id}"):
            await asyncio.sleep(0.01)
        await client.cancel_task(types.CancelTaskRequest(id=event.task.id))
        task = await send(client, deciding(p=True), context_id=context_id)
    assert ("unknown or spent" in get_message_text(task.status.message), paid) == (True, [])


async def test_a_task_ends_when_another_has_settled_its_call(served, paid):
    async with A2AServer(served(PAY, PAY)).listen() as url, official(url) as client:
        first = await send(client, "Pay")
        second = await send(client, "Pay again", context_id=first.context_id)
        assert (await client.get_task(types.GetTaskRequest(id=first.id))).status.state == CANCELED
        [call] = get_data_parts(second.status.message.parts)[0]["pending_approvals"]
        await send(client, deciding(**{call["id"]: True}), task_id=second.id)
    assert paid == [5]


async def test_an_approval_outlasts_the_servers_tasks_but_is_never_input(served, paid):
    server = served(PAY, ToolCall("p2", "pay", {"amount": 6}))
    async with A2AServer(server).listen() as url:
        agent, port = A2AAgent(url), int(url.rpartition(":")[2])
        await agent.run("Pay", session="s")
    async with A2AServer(server).listen(port=port):
        await agent.resume("s", {"p": True})
    async with A2AServer(forgetful := served()).listen(port=port):
        with pytest.raises(ModelError, match="unknown or spent"):
            await agent.resume("s", {"p2": True})
    assert (paid, forgetful.client.requests) == ([5], [])


async def test_usage_by_model_and_cost_cross(ask):
    def reply(part, model, usage):
        return ChatResponse([Message("assistant", part)], usage=usage, model=model, charges=[Charge(model, usage)])

    def agent():
        first = reply(ToolCall("1", "look", {}), "gpt-4o-mini", Usage(100, 5, cached_tokens=20))
        client = ScriptedClient(first, reply("Sunny", "gpt-4o", Usage(200, 9, reasoning_tokens=4)))
        return Agent(client, tools=[tool(lambda: "sun", name="look")])

    local = await agent().run("Weather?")
    async with A2AServer(agent()).listen() as url:
        remote = await ask(A2AAgent(url), "Weather?")
    assert list(remote.usage_by_model) == ["gpt-4o-mini", "gpt-4o"]
    assert (remote.usage_by_model, remote.cost, remote.cost > 0) == (local.usage_by_model, local.cost, True)


async def test_usage_is_read_from_a_server_of_the_first_release():
    async def work(context, task):
        outcome = {"usage": {"input_tokens": 3, "output_tokens": 2}, "finish_reason": "length"}
        await task.update_status(TaskState.TASK_STATE_COMPLETED, metadata={"agent_pipeline.outcome": outcome})

    async with a2a_peer(work) as peer:
        response = await A2AAgent(peer.url).run("Go")
    assert (response.usage, response.finish_reason) == (Usage(3, 2), "length")


def repairing():
    @live
    async def typed_and_slow(ctx, call_next):
        async def emit(update):
            await ctx.emit(update)
            await asyncio.sleep(0.06)  # So that each word is sent as a chunk.

        return await call_next(ctx.replace(output_type=Seat, emit=emit))

    return A2AServer(Agent(ScriptedClient('{"row": 13}', '{"row": 7}'), middleware=[typed_and_slow]))


async def test_a_repaired_answer_replaces_the_artifact():
    async with repairing().listen() as url, official(url, streaming=True) as client:
        events = [event async for event in client.send_message(request("Go"))]
        task = await client.get_task(types.GetTaskRequest(id=events[0].task.id))
    assert next(map(get_artifact_text, task.artifacts)).replace("\n", "") == '{"row": 7}'
    assert len(task.artifacts) == 1


async def test_our_client_hears_that_the_answer_begins_anew():
    async with repairing().listen() as url, A2AAgent(url).stream("Go", output_type=Seat) as stream:
        heard = "".join([("|" if update.restarts else "") + update.text async for update in stream])
    assert (heard, stream.partial, stream.response.output) == ('{"row": 13}|{"row": 7}', {"row": 7}, Seat(row=7))


async def test_a_message_that_never_left_may_be_tried_again():
    async with a2a_peer(book) as peer:
        pass
    for address in (peer.url, peer.card):
        with pytest.raises(NoAnswerError):
            await A2AAgent(address).run("Go")
