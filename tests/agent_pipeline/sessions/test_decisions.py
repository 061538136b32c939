import asyncio
import multiprocessing
from dataclasses import replace
from datetime import UTC, datetime

import pytest
from pydantic import BaseModel, field_validator

from agent_pipeline import (
    Agent,
    Answer,
    Approve,
    Limits,
    ModelError,
    Refuse,
    SessionError,
    ToolCall,
    ToolError,
    ToolResult,
    Workflow,
    tool,
)
from agent_pipeline.testing import ScriptedClient
from tests.support.open_core import answer_questions, calling, questioner


class Seat(BaseModel):
    row: int

    @field_validator("row")
    @classmethod
    def _exists(cls, row):
        if row == 13:
            raise ValueError("there is no row 13")
        return row


@tool(external=True)
def choose_seat(flight: str) -> Seat:
    """Ask the traveller for a seat."""
    raise AssertionError("An external tool never runs.")


SEAT = ToolCall("seat", "choose_seat", {"flight": "SK1"})
PAY = ToolCall("pay", "pay", {"euros": 100, "note": "tip"})


@pytest.fixture
def paid():
    return []


@pytest.fixture
def pay(paid):
    @tool(requires_approval=True, idempotent=True)
    async def pay(euros: int, note: str = "") -> str:
        paid.append((euros, note))
        return "paid"

    return pay


@pytest.fixture(params=["own", "nested"])
def agent(request, store, pay):
    """Asks for a seat and for approval, itself or within an agent that is its tool."""

    def make(**settings):
        settings |= {"client": calling(SEAT, PAY), "tools": [choose_seat, pay]}
        if request.param == "own":
            return Agent(**settings, context_providers=[store])
        tools = [Agent(**settings, name="desk").as_tool()]
        return Agent(calling(ToolCall("1", "desk", {"input": "book"})), tools=tools, context_providers=[store])

    return make


async def test_a_question_and_an_approval_with_other_arguments(agent, paid, ask):
    response = await ask(agent(), "book", session="s")
    seat, payment = await agent().pending("s")
    assert (response.status, response.pending) == ("needs_approval", (seat, payment))
    assert (seat.is_question, seat.schema["required"], payment.is_question) == (True, ["row"], False)
    response = await agent().resume("s", {seat.id: Answer(Seat(row=7)), payment.id: Approve(arguments={"euros": 50})})
    assert paid == [(50, "")]
    assert response.text == '{"row":7} [The user changed the arguments to {"euros": 50}.]\npaid'


@pytest.mark.parametrize(
    ("for_seat", "for_payment"),
    [
        (True, True),
        (Approve(), True),
        (Answer({"row": "aisle"}), True),
        (Answer({"row": float("nan")}), True),
        (Answer({"row": 1}), Answer(True)),
        (Answer({"row": 1}), Approve(arguments={"euros": "many"})),
        (Answer({"row": 1}), Approve(arguments=[1])),
        (Answer({"row": 1}), Approve(by=7)),
        (Answer({"row": 13}), True),
        (Answer({"row": 13}), False),
    ],
)
async def test_a_decision_that_does_not_fit_spends_nothing(agent, paid, for_seat, for_payment):
    seat, payment = (await agent().run("book", session="s")).pending
    with pytest.raises(SessionError):
        await agent().resume("s", {seat.id: for_seat, payment.id: for_payment})
    assert (await agent().pending("s"), paid) == ((seat, payment), [])
    assert (await agent().resume("s")).pending == (seat, payment)
    assert (await agent().resume("s", {seat.id: Answer({"row": 1}), payment.id: True})).text == '{"row":1} paid'


@pytest.mark.parametrize("decision", ["No.", Refuse("No.")])
async def test_a_string_refuses_a_question_too(agent, decision):
    seat, payment = (await agent().run("book", session="s")).pending
    text = (await agent().resume("s", {seat.id: decision, payment.id: Refuse()})).text
    assert (text.count("refused"), text.count("The reason: No.")) == (2, 1)


async def test_an_answer_passes_function_middleware_and_the_limit_on_results(agent):
    async def pad(ctx, call_next):
        return ToolResult(ctx.call.id, (await call_next(ctx)).text + "x" * 500)

    settings = {"function_middleware": [pad], "limits": Limits(result_chars=200)}
    seat, payment = (await agent(**settings).run("book", session="s")).pending
    text = (await agent(**settings).resume("s", {seat.id: Answer({"row": 2}), payment.id: False})).text
    assert text.startswith('{"row":2}xxx')
    assert "[Cut:" in text


async def test_decisions_hold_after_a_crash(agent, paid):
    started = []

    async def hang(ctx, call_next):
        started.append(ctx.call.name)
        await asyncio.Event().wait()

    seat, payment = (await agent().run("book", session="s")).pending
    decisions = {seat.id: Answer({"row": 2}), payment.id: Approve(arguments={"euros": 5})}
    run = asyncio.create_task(agent(function_middleware=[hang]).resume("s", decisions))
    while len(started) < 2:
        await asyncio.sleep(0.005)
    run.cancel()
    await asyncio.wait([run])
    assert await agent().pending("s") == ()
    assert (await agent().resume("s")).text.startswith('{"row":2} [The user changed')
    assert paid == [(5, "")]


async def test_the_result_keeps_who_decided_and_when(store, pay):
    calls = SEAT, PAY, ToolCall("3", "pay", {"euros": 1}), ToolCall("4", "pay", {"euros": 2})
    agent = Agent(calling(*calls), tools=[choose_seat, pay], context_providers=[store])
    await agent.run("book", session="s")
    decisions = {"seat": Answer({"row": 1}, by="ada"), "pay": Approve(by="maria"), "3": Refuse(by="bo"), "4": True}
    response = await agent.resume("s", decisions)
    for messages in (response.messages, await store.get_messages("s")):
        kept = {m.tool_results[0].call_id: m.metadata["decision"] for m in messages if m.role == "tool"}
        assert {id: decision["by"] for id, decision in kept.items()} == {
            "seat": "ada",
            "pay": "maria",
            "3": "bo",
            "4": None,
        }
        assert all(datetime.fromisoformat(decision["time"]) <= datetime.now(UTC) for decision in kept.values())


async def test_a_final_tool_answers_without_the_note_on_changed_arguments():
    @tool(requires_approval=True, final=True)
    def say(text: str) -> str:
        return text

    agent = Agent(ScriptedClient(ToolCall("1", "say", {"text": "a"})), tools=[say])
    await agent.run("go", session="s")
    assert (await agent.resume("s", {"1": Approve(arguments={"text": "b"})})).text == "b"


async def test_an_external_tool_is_checked_before_anyone_is_asked_and_never_runs():
    response = await Agent(calling(ToolCall("1", "choose_seat", {})), tools=[choose_seat]).run("go", session="s")
    assert "Invalid arguments" in response.text
    with pytest.raises(ToolError, match="external"):
        await choose_seat.invoke({"flight": "SK1"})
    with pytest.raises(SessionError, match="session="):
        await Agent(calling(SEAT), tools=[choose_seat]).run("go")


async def test_a_copied_session_asks_again(built_in, pay, paid):
    agent = Agent(calling(SEAT, PAY), tools=[choose_seat, pay], context_providers=[built_in])
    await agent.run("book", session="s")
    await built_in.save_messages("copy", await built_in.get_messages("s"))
    assert ((await agent.resume("copy")).pending, paid) == ((SEAT, PAY), [])


async def test_an_inner_agents_failure_tells_what_took_effect(pay, paid):
    desk = Agent(ScriptedClient(PAY, ModelError("key sk-secret refused")), name="desk", tools=[pay])
    agent = Agent(calling(ToolCall("1", "desk", {"input": "pay"})), tools=[desk.as_tool()])
    [call] = (await agent.run("go", session="s")).pending
    text = (await agent.resume("s", {call.id: True})).text
    assert (text, len(paid)) == ("The tool desk failed. These calls of its own took effect before that: pay.", 1)


async def test_21_each_answer_reaches_its_asker_once(address, spawn):
    agent = questioner(address)
    assert len((await agent.run("ask", session="s")).pending) == 100
    accepted = multiprocessing.get_context("forkserver").SimpleQueue()
    for process in [spawn(answer_questions, address, seed, accepted) for seed in range(3)]:
        process.join()
        assert process.exitcode == 0
    numbers = []
    while not accepted.empty():
        numbers += accepted.get()
    assert sorted(numbers) == list(range(100))
    async with agent.stream_resume("s") as stream:
        assert "".join([update.text async for update in stream]).split() == [str(n * n) for n in range(100)]


@pytest.mark.parametrize("outer", ["agent", "workflow"])
@pytest.mark.parametrize("wrong", range(4))
async def test_an_answer_that_only_a_validator_refuses_spends_no_decision_at_any_depth(store, pay, paid, outer, wrong):
    def asker(name, *within):
        calls = [SEAT, PAY, replace(PAY, id="tip"), *[ToolCall(a.name, a.name, {"input": "go"}) for a in within]]
        return {"client": calling(*calls), "name": name, "tools": [choose_seat, pay, *[a.as_tool() for a in within]]}

    async def review(flow, text):
        steps = flow.ask("Seat?", Seat), flow.call(choose_seat, flight="SK1"), flow.call(pay, euros=1)
        return len(await flow.gather(*steps, flow.run(Agent(**asker("deep")), "go")))

    async def top(flow, text):
        return await flow.gather(flow.ask("Seat?", Seat), flow.run(Workflow(review), "go"))

    agent = Workflow(top, history=store)
    if outer == "agent":
        agent = Agent(**asker("top", Workflow(review)), context_providers=[store])
    pending = (await agent.run("go", session="s")).pending
    decisions = {call.id: Answer({"row": 1}) if call.is_question else not call.id.endswith("tip") for call in pending}
    questions = [call.id for call in pending if call.is_question]

    with pytest.raises(SessionError, match="no row 13"):
        await agent.resume("s", decisions | {questions[wrong]: Answer({"row": 13})})
    assert not paid
    assert sorted(call.id for call in await agent.pending("s")) == sorted(decisions)
    assert len((await agent.resume("s")).pending) == len(decisions) and not paid
    assert (await agent.resume("s", decisions)).status == "completed"
    assert len(paid) == list(decisions.values()).count(True)
