"""Teams and workflows as durable runs."""

import asyncio
from datetime import timedelta
from uuid import uuid4

import pytest

from agent_pipeline import (
    Agent,
    Answer,
    ChatResponse,
    Citation,
    DecisionError,
    Message,
    ModelError,
    Team,
    Text,
    ToolCall,
    Usage,
    Workflow,
)
from agent_pipeline.testing import ScriptedClient
from agent_providers.temporal import DurableAgent
from tests.agent_providers.a2a.test_questions import PAY, Seat, retell
from tests.agent_providers.temporal.test_runs import pay, state_of, told
from tests.support.peers.hosting import until

OUTAGE = ModelError("Away.", status=503)


@pytest.fixture
def durable(client):
    queue = uuid4().hex
    return lambda agent, **settings: DurableAgent(agent, client, task_queue=queue, **settings)


async def test_a_team_goes_on_with_the_same_member_after_an_outage_and_on_another_worker(durable, history):
    def team(triage, billing):
        members = Agent(ScriptedClient(*triage), name="triage"), Agent(billing, name="billing", tools=[pay])
        return durable(Team(members, history=history))

    first = team([ToolCall("t", "transfer_to_billing", {})], ScriptedClient(OUTAGE, PAY))
    async with first.worker():
        run = await first.start("Charged twice", session="s")
        [call] = (await run.wait()).pending
    await run.approve({call.id: True})
    async with team([], ScriptedClient("Refunded.", "Welcome.")).worker():
        responses = [await run.wait(), await (await first.start("Thanks", session="s")).wait()]
    assert [(each.text, each.author) for each in responses] == [("Refunded.", "billing"), ("Welcome.", "billing")]
    assert await state_of(history) == {"paid": [5]}


async def test_a_workflow_waits_for_approvals_and_answers_and_repeats_nothing(durable, history):
    clerk = Agent(ScriptedClient(PAY, OUTAGE, retell), name="clerk", tools=[pay])

    async def trip(flow, city):
        booked, seat = await flow.gather(flow.run(clerk, city), flow.ask("Which seat?", Seat))
        assert booked.text == "Oslo | paid"
        await flow.call(pay, amount=seat.row)
        return seat

    agent = durable(Workflow(trip, history=history), output_type=Seat)
    async with agent.worker():
        run = await agent.start("Oslo", session="s")
        payment, question = (await run.wait()).pending
        await run.approve({payment.id: True, question.id: Answer({"row": 13})})
        with pytest.raises(DecisionError, match="no row 13"):
            await run.wait()
        await run.approve({payment.id: True, question.id: Answer({"row": 7})})
        [second] = (await run.wait()).pending
        await run.approve({second.id: True})
        assert (await run.wait()).output == Seat(row=7)
    assert await state_of(history) == {"paid": [5, 7]}


async def test_a_new_run_ends_a_workflow_that_waits(durable, history):
    async def greet(flow, text):
        return f"{text}, {await flow.ask('Your name?')}"

    agent = durable(Workflow(greet, history=history))
    async with agent.worker():
        await (first := await agent.start("Hello", session="s")).wait()
        [question] = (await (second := await agent.start("Hi", session="s")).wait()).pending
        await second.approve({question.id: Answer("Ada")})
        assert ((await first.wait()).status, (await second.wait()).text) == ("cancelled", "Hi, Ada")


async def test_a_workflows_steps_are_shared_between_a_worker_that_stops_and_the_next(durable, history):
    log = []

    def workflow(worker):
        async def work(item: int) -> int:
            log.append((worker, item))
            await asyncio.sleep(0.5 if worker == "old" else 0)
            return item

        async def both(flow, text):
            return [await flow.call(work, item=1), await flow.call(work, item=2)]

        return durable(Workflow(both, history=history))

    async with workflow("old").worker(graceful_shutdown_timeout=timedelta(seconds=2)):
        run = await workflow("old").start("Go", session="s")
        await until(lambda: log)
    async with workflow("new").worker():
        assert (await run.wait()).text == "[1, 2]"
    assert log == [("old", 1), ("new", 2)]


async def test_a_watcher_gets_a_workflows_steps_as_they_are_saved(durable, history):
    is_seen = asyncio.Event()
    writer = Agent(ScriptedClient("Draft", repeat=True), name="writer")

    async def post(text: str) -> int:
        await is_seen.wait()
        return len(text)

    async def publish(flow, topic):
        return f"{await flow.call(post, text=(await flow.run(writer, topic)).text)} posted"

    agent = durable(Workflow(publish, history=history))
    async with agent.worker():
        for topic in ("Tea", "Coffee"):
            is_seen.clear()
            run, steps = await agent.start(topic, session="s"), []
            async for step in run.watch(nested=True):
                steps.append(told(step))
                if steps[-1] == "post":
                    is_seen.set()
            assert steps == [topic, "Draft", "post", "5", "5 posted"]
    assert [told(step) async for step in run.watch()] == ["5 posted"]


async def test_the_citations_and_cache_writes_of_a_step_reach_the_caller(durable, history):
    cited, usage = Citation("https://example.com/tea", "Tea"), Usage(9, 1, cache_write_tokens=4)
    found = ChatResponse([Message("assistant", Text("Green.", citations=(cited,)))], usage=usage)
    searcher = Agent(ScriptedClient(found), name="searcher")

    async def research(flow, topic):
        return await flow.run(searcher, topic)

    agent = durable(Workflow(research, history=history))
    async with agent.worker():
        response = await (await agent.start("Tea", session="s")).wait()
    assert (list(response.sources), response.usage) == ([cited], usage)
