import asyncio
from datetime import timedelta
from uuid import uuid4

import pytest
from pydantic import BaseModel
from temporalio.client import Client

from agent_pipeline import Agent, AgentError, LimitError, Limits, ModelError, SessionError, ToolCall, ToolContext, tool
from agent_pipeline.testing import ScriptedClient
from agent_providers.postgres import PostgresHistoryProvider
from agent_providers.temporal import DurableAgent
from tests.support.model_server import HANG_UP, call, failure
from tests.support.programs import run_sample


@pytest.fixture
async def client(temporal):
    return await Client.connect(temporal.address)


@pytest.fixture
def paid():
    return []


@pytest.fixture
def is_hanging():
    return asyncio.Event()


@pytest.fixture
def durable(client, dsn, paid, is_hanging):
    """Each use stands for another process."""
    queue = uuid4().hex

    @tool(requires_approval=lambda arguments: arguments["amount"] > 10)
    async def pay(amount: int, context: ToolContext) -> str:
        paid.append(amount)
        return f"paid by {context.deps} for {context.user}"

    async def hang() -> None:
        is_hanging.set()
        await asyncio.Event().wait()

    def make(*replies, model=None, guard=None, output_type=None, **settings):
        history = PostgresHistoryProvider(dsn)
        agent = Agent(model or ScriptedClient(*replies), tools=[pay, hang], context_providers=[history], **settings)
        agent = agent.with_middleware(guard) if guard else agent
        return DurableAgent(agent, client, task_queue=queue, output_type=output_type)

    return make


def paying(amount):
    return ToolCall(f"pay{amount}", "pay", {"amount": amount})


def retell(ctx):
    return " | ".join(part.text for message in ctx.messages for part in message.parts if not isinstance(part, ToolCall))


HANG = ToolCall("hang", "hang", {})


async def payloads(client, run):
    return b"".join(e.SerializeToString() for e in (await client.get_workflow_handle(run.id).fetch_history()).events)


async def test_a_run_is_awaited_elsewhere_and_its_conversation_stays_out_of_temporal(durable, client):
    long_input = "private" * 400_000  # More than Temporal's limit on a payload.
    run = await durable().start(long_input, session="private-s", user="private-u")
    with pytest.raises(SessionError, match="another user"):
        await durable().get_run(run.id)
    async with durable(paying(5), retell).worker(deps="the worker"):
        response = await (await durable().get_run(run.id, user="private-u")).wait()
    assert response.text == f"{long_input} | paid by the worker for private-u"
    assert len(response.messages) == 3 and response.usage.input_tokens > 0
    assert b"private" not in await payloads(client, run)


async def test_approvals_need_no_worker_and_count_once(durable, client, paid):
    async with durable([paying(50), paying(60)]).worker():
        run = await durable().start("pay", session="s")
        assert (await run.wait()).pending == (paying(50), paying(60))
    assert (await run.wait()).status == "needs_approval"
    with pytest.raises(SessionError, match="unknown or spent"):
        await run.approve({"forged": True})
    outcomes = await asyncio.gather(*[run.approve({"pay50": True}) for _ in range(3)], return_exceptions=True)
    assert [type(outcome) for outcome in outcomes].count(SessionError) == 2
    async with durable(retell).worker():
        assert (await run.wait()).pending == (paying(60),)
        await run.approve({"pay60": "private reason"})
        assert "private reason" in (await run.wait()).text
    assert paid == [50]
    with pytest.raises(SessionError):
        await run.approve({"pay60": True})
    assert b"private" not in await payloads(client, run)


async def test_another_worker_goes_on_and_a_later_run_waits_its_turn(durable, paid, is_hanging):
    async with durable(paying(5), HANG).worker(graceful_shutdown_timeout=timedelta(0)):
        first = await durable().start("first", session="s")
        await is_hanging.wait()
    second = await durable().start("second", session="s")
    async with durable(retell, lambda ctx: ctx.messages[-2].text).worker():
        texts = [response.text for response in await asyncio.gather(first.wait(), second.wait())]
    assert "outcome is unknown" in texts[0] == texts[1]
    assert paid == [5]


async def test_a_cancelled_run_keeps_its_steps_and_the_session_goes_on(durable, is_hanging):
    async with durable(paying(5), HANG, retell).worker():
        run = await durable().start("first", session="s")
        await is_hanging.wait()
        await (await durable().get_run(run.id)).cancel()
        assert (await run.wait()).status == "cancelled"
        assert "paid" in (await (await durable().start("second", session="s")).wait()).text


@pytest.mark.parametrize("how", ["cancel", "new message"])
async def test_a_run_that_waits_is_ended(durable, paid, how):
    async with durable(paying(50), retell).worker():
        run = await durable().start("pay", session="s")
        await run.wait()
        if how == "cancel":
            await run.cancel()
        else:
            assert "refused" in (await (await durable().start("no", session="s")).wait()).text
        assert (await run.wait()).status == "cancelled"
    with pytest.raises(SessionError):
        await run.approve({"pay50": True})
    assert not paid


async def test_an_id_starts_one_run(durable):
    id = uuid4().hex
    async with durable(retell).worker():
        for _ in range(2):
            assert (await (await durable().start("once", session="s", user="al", id=id)).wait()).text == "once"
    with pytest.raises(SessionError, match="another session"):
        await durable().start("once", session="other", id=id)
    with pytest.raises(SessionError, match="another user"):
        await durable().start("hi", session="s", user="bob")


async def test_the_caller_gets_what_middleware_returned_as_the_output_type(durable):
    class Answer(BaseModel):
        word: str

    async def guard(ctx, call_next):
        response = await call_next(ctx)
        return response.with_text(response.text.replace("secret", "***"))

    agent = durable('{"word": "secret"}', guard=guard, output_type=Answer)
    async with agent.worker():
        assert (await (await agent.start("hi", session="s")).wait()).output == Answer(word="***")


@pytest.mark.parametrize("outage", [failure(503), HANG_UP])
async def test_an_outage_of_the_model_is_tried_again(durable, model, outage):
    async with durable(model=model.script(outage, "back").client(max_retries=0)).worker():
        assert (await (await durable().start("hi", session="s")).wait()).text == "back"
    assert len(model.requests[-1]["messages"]) == 1


@pytest.mark.parametrize(
    ("reply", "kind", "words"),
    [
        (ModelError("private words", status=400), ModelError, "private words"),
        (paying(5), LimitError, "limit of 1 model calls"),
        (KeyError("private key"), AgentError, "with a KeyError. The worker's log"),
    ],
)
async def test_any_other_failure_reaches_the_caller(durable, client, reply, kind, words):
    async with durable(reply, limits=Limits(model_calls=1)).worker():
        run = await durable().start("hi", session="s")
        with pytest.raises(kind, match=words) as raised:
            await run.wait()
    assert raised.value.response.status == "failed"
    assert b"private" not in await payloads(client, run)


async def test_deleting_a_session_deletes_its_runs(durable, dsn):
    run = await durable().start("hi", session="s")
    await PostgresHistoryProvider(dsn).delete_session("s")
    with pytest.raises(SessionError, match="no run"):
        await durable().get_run(run.id)


async def test_history_in_memory_is_refused(client):
    with pytest.raises(ValueError, match="PostgresHistoryProvider"):
        DurableAgent(Agent(ScriptedClient()), client)


def test_the_sample(model, dsn, temporal):
    model.script(call("refund", order=7), "Refunded.")
    output = run_sample("durable_runs.py", model=model, DATABASE_URL=dsn, TEMPORAL_ADDRESS=temporal.address)
    assert output.splitlines() == ["Approving refund {'order': 7}", "Refunded."]
