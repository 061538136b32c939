"""What a durable run shares with any other: state, questions, decisions and cost. And watching one."""

import asyncio
from datetime import UTC, datetime
from decimal import Decimal
from uuid import uuid4

import pytest

from agent_pipeline import (
    Agent,
    Answer,
    Approve,
    ChatResponse,
    DecisionError,
    Message,
    ModelError,
    Prices,
    Refuse,
    SessionError,
    SQLiteHistoryProvider,
    ToolCall,
    ToolContext,
    Usage,
    tool,
)
from agent_pipeline.testing import ScriptedClient
from agent_providers.temporal import DurableAgent
from tests.agent_providers.a2a.test_questions import NAME, PAY, SEAT, Seat, retell


@tool(requires_approval=True)
def pay(amount: int, context: ToolContext) -> str:
    context.state.update("paid", lambda amounts: [*amounts, amount], default=[])
    return "paid"


@tool(external=True)
def seat() -> Seat: ...


@tool(external=True)
def name() -> str: ...


TOOLS = [pay, seat, name]


async def state_of(history):
    return await Agent(ScriptedClient(), context_providers=[history]).get_state("s")


async def test_every_kind_of_decision_with_who_and_when_and_the_state(make, history):
    async with make([PAY, SEAT, NAME], tools=TOOLS).worker():
        run = await make().start("Go", session="s")
        pending = (await run.wait()).pending
    assert [(call.is_question, call.schema["type"]) for call in pending[::2]] == [(False, "object"), (True, "string")]
    with pytest.raises(SessionError, match="does not fit"):
        await run.approve({"s": Answer({"row": "front"})})
    await run.approve({"p": Approve({"amount": 3}, by="ann"), "s": Answer(Seat(row=7), by="bob")})
    await run.approve({"n": Refuse("Private", by="cy")})
    decided_by = datetime.now(UTC)
    async with make(retell, tools=TOOLS).worker():
        response = await run.wait()
    decided = [message.metadata["decision"] for message in response.messages if message.role == "tool"]
    assert sorted(each["by"] for each in decided) == ["ann", "bob", "cy"]
    assert all(datetime.fromisoformat(each["time"]) <= decided_by for each in decided)
    assert ("7" in response.text, "Private" in response.text, await state_of(history)) == (True, True, {"paid": [3]})


@pytest.mark.parametrize("is_nested", [False, True])
async def test_a_decision_that_the_worker_refuses_is_made_again(make, history, is_nested):
    inner = Agent(ScriptedClient([PAY, SEAT], retell), name="inner", tools=TOOLS)
    first = ToolCall("i", "inner", {"input": "Go"}) if is_nested else [PAY, SEAT]
    agent = make(first, retell, tools=[*TOOLS, inner.as_tool()])
    async with agent.worker():
        run = await agent.start("Go", session="s")
        payment, question = (await run.wait()).pending
        for _ in range(2):
            await run.approve({question.id: Answer({"row": 13})})
            with pytest.raises(DecisionError, match="no row 13"):
                await run.wait()
        await run.approve({payment.id: True, question.id: Answer({"row": 7})})
        assert "7" in (await run.wait()).text
    assert await state_of(history) == {"paid": [5]}


async def test_usage_by_model_and_cost_reach_the_caller(make):
    small = ScriptedClient("two words", prices=Prices(1_000_000, 0))
    small.model = "small"
    tools = [Agent(small, name="inner").as_tool()]
    agent = make(ToolCall("i", "inner", {"input": "a b c"}), "Done", prices=Prices(0, 500_000), tools=tools)
    async with agent.worker():
        response = await (await agent.start("Go", session="s")).wait()
    tokens = {model: usage.output_tokens for model, usage in response.usage_by_model.items()}
    assert (tokens, response.cost) == ({"scripted": 5, "small": 2}, Decimal("5.5"))


@pytest.mark.parametrize("ending", ["completed", "failed", "cancelled"])
async def test_the_cost_covers_the_attempts_that_ended_without_an_answer(make, ending):
    is_hanging = asyncio.Event()

    async def hang() -> None:
        is_hanging.set()
        await asyncio.Event().wait()

    def costing_a_dollar(part):
        return ChatResponse([Message("assistant", part)], usage=Usage(1, 0))

    look, last = costing_a_dollar(ToolCall("1", "look", {})), ToolCall("2", "hang", {})
    rest = {
        "completed": [costing_a_dollar("Done")],
        "failed": [look, ModelError("No.", status=400)],
        "cancelled": [costing_a_dollar(last)],
    }
    agent = make(look, ModelError("Away.", status=503), *rest[ending], prices=Prices(1_000_000, 0), tools=[hang])
    async with agent.worker():
        run = await agent.start("Go", session="s")
        if ending == "cancelled":
            await is_hanging.wait()
            await run.cancel()
        try:
            response = await run.wait()
        except ModelError as error:
            response = error.response
    assert (response.status, response.usage, response.cost) == (ending, Usage(2, 0), 2)


@pytest.mark.parametrize("level", ["middleware", "chat_middleware", "function_middleware"])
async def test_an_agent_that_a_middleware_runs_without_the_session_sees_nothing_of_it(make, history, level):
    judge = Agent(ScriptedClient(retell, repeat=True), context_providers=[history])

    async def outermost(ctx, call_next):
        contexts.append(ctx)
        return await call_next(ctx)

    async def consult(ctx, call_next):
        source = ctx if level == "middleware" else contexts[-1]
        heard.append((await judge.respond(source.replace(session=None, messages="Fine?"))).text)
        return await call_next(ctx)

    contexts, heard = [], []
    settings = {"middleware": [outermost]}
    settings[level] = [*settings.get(level, ()), consult]
    agent = make("secret answer", ToolCall("1", "look", {}), "Done", tools=[tool(lambda: "", name="look")], **settings)
    async with agent.worker():
        for input in ("secret", "again"):
            await (await agent.start(input, session="s", user="ada")).wait()
    assert set(heard) == {"Fine?"}
    assert not any("Fine?" in message.text for message in await history.get_messages("s"))


def told(message):
    return message.text or next(getattr(part, "name", None) or part.text for part in message.parts)


async def test_a_watcher_gets_each_step_as_it_is_saved(make):
    is_seen = asyncio.Event()

    async def slow() -> str:
        await is_seen.wait()
        return "at last"

    agent = make(PAY, ToolCall("1", "slow", {}), "Done", "Later", tools=[slow, pay])
    async with agent.worker():
        earlier = await agent.start("Pay", session="s")
        assert [told(step) async for step in earlier.watch()] == ["pay"]
        run = await agent.start([Message("assistant", "Part of the input"), Message("user", "Go")], session="s")
        steps = []
        async for step in (await make().get_run(run.id)).watch():
            steps.append(told(step))
            is_seen.set()
        await (await agent.start("More", session="s")).wait()
    assert steps == [told(step) async for step in run.watch()] == ["slow", "at last", "Done"]


async def test_a_watcher_gets_the_steps_and_then_the_error(make):
    agent = make(ToolCall("1", "look", {}), ModelError("No.", status=400), tools=[tool(lambda: "seen", name="look")])
    steps = []
    async with agent.worker():
        with pytest.raises(ModelError, match="No"):
            async for step in (await agent.start("Go", session="s")).watch():
                steps.append(told(step))
    assert steps == ["look", "seen"]


async def test_a_watcher_reads_what_an_encoding_store_has_saved(client, tmp_path):
    def mirrored(messages):
        return [message.with_parts([message.text[::-1]]) if message.text else message for message in messages]

    class Mirror(SQLiteHistoryProvider):
        async def save_messages(self, session, messages):
            await super().save_messages(session, mirrored(messages))

        async def get_messages(self, session):
            return mirrored(await super().get_messages(session))

    model = Agent(ScriptedClient("First", "Second"), context_providers=[Mirror(tmp_path / "mirror.db")])
    agent = DurableAgent(model, client, task_queue=uuid4().hex)
    async with agent.worker():
        for expected in ("First", "Second"):
            assert [step.text async for step in (await agent.start("Go", session="s")).watch()] == [expected]
