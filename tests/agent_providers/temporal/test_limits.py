"""A run's limits hold across its attempts."""

import asyncio
import sys
from uuid import uuid4

import pytest

from agent_pipeline import (
    Agent,
    ChatResponse,
    LimitError,
    Limits,
    Message,
    ModelError,
    Prices,
    Team,
    ToolCall,
    Usage,
    Workflow,
    tool,
)
from agent_pipeline.testing import ScriptedClient
from agent_providers.temporal import DurableAgent

OUTAGE = ModelError("Away.", status=503)
LOOK = ChatResponse([Message("assistant", ToolCall("1", "look", {}))], usage=Usage(10, 0))
DYING_WORKER = """
import asyncio, os, sys
from temporalio.client import Client
from agent_pipeline import Agent, Limits, SQLiteHistoryProvider
from agent_pipeline.testing import ScriptedClient
from agent_providers.temporal import DurableAgent
from tests.agent_providers.temporal.test_limits import LOOK

def look() -> None:
    os._exit(9)

async def main(address, queue, path):
    agent = Agent(ScriptedClient(LOOK), tools=[look], context_providers=[SQLiteHistoryProvider(path)])
    await DurableAgent(agent, await Client.connect(address), task_queue=queue).worker().run()

asyncio.run(main(*sys.argv[1:]))
"""


@pytest.fixture
def looks():
    return []


@pytest.fixture
def look(looks):
    return tool(lambda: looks.append(1), name="look")


def looking(look, **settings):
    """Each call of its model takes 10 tokens and costs a dollar. The third meets an outage."""
    model = ScriptedClient(LOOK, LOOK, OUTAGE, LOOK, LOOK, LOOK, "Done", prices=Prices(100_000, 0))
    return Agent(model, name="looker", tools=[look], **settings)


def stepping(agent, **settings):
    async def function(flow, text):
        return await flow.run(agent, text)

    return Workflow(function, **settings)


async def outcome(agent, client):
    durable = DurableAgent(agent, client, task_queue=uuid4().hex)
    async with durable.worker():
        return await (await durable.start("Go", session="s")).wait()


@pytest.mark.parametrize("limit", [{"model_calls": 3}, {"tool_calls": 3}, {"tokens": 30}, {"cost": 3}], ids=str)
async def test_each_limit_holds_across_an_outage(client, history, look, looks, limit):
    with pytest.raises(LimitError, match=next(iter(limit))):
        await outcome(looking(look, limits=Limits(**limit), context_providers=[history]), client)
    assert len(looks) == 3


@pytest.mark.parametrize("whose", ["team", "member", "workflow", "step"])
async def test_the_limits_of_every_level_hold(client, history, look, looks, whose):
    limits = Limits(model_calls=3)
    inner = looking(look, limits=limits if whose in ("member", "step") else None)
    settings = {"history": history, "limits": limits if whose in ("team", "workflow") else None}
    outer = Team([inner], **settings) if whose in ("team", "member") else stepping(inner, **settings)
    with pytest.raises(LimitError):
        await outcome(outer, client)
    assert len(looks) == 3


async def test_the_most_calls_of_a_tool_hold_and_usage_counts_once(client, history, looks):
    look = tool(lambda: looks.append(1), name="look", max_calls=3)
    response = await outcome(looking(look, context_providers=[history]), client)
    assert (len(looks), [charge.usage for charge in response.charges].count(Usage(10, 0))) == (3, 5)


async def test_attempts_that_save_no_step_use_up_tokens_but_no_calls(client, history):
    async def asking_twice(ctx, call_next):
        await call_next(ctx)
        return await call_next(ctx)

    model = ScriptedClient(LOOK, OUTAGE, LOOK, OUTAGE, "Never", "Never")
    settings = {"limits": Limits(model_calls=1, tokens=20), "chat_middleware": [asking_twice]}
    with pytest.raises(LimitError, match="tokens"):
        await outcome(Agent(model, context_providers=[history], **settings), client)
    assert len(model.requests) == 4


async def test_they_count_from_zero_after_a_decision_and_in_the_next_run(make):
    look = tool(lambda: "Seen", name="look", requires_approval=True)
    agent = make(LOOK, OUTAGE, "Done", OUTAGE, "Again", tools=[look], limits=Limits(model_calls=1, tokens=10))
    async with agent.worker():
        run = await agent.start("Go", session="s")
        await run.approve({call.id: True for call in (await run.wait()).pending})
        assert (await run.wait()).text == "Done"
        assert (await (await agent.start("Go", session="s")).wait()).text == "Again"


async def test_what_a_dead_worker_used_counts(temporal, client, history, tmp_path, look, looks):
    queue = uuid4().hex
    model = ScriptedClient(LOOK, LOOK, LOOK, "Done")
    agent = Agent(model, tools=[look], context_providers=[history], limits=Limits(tokens=20))
    durable = DurableAgent(agent, client, task_queue=queue, heartbeat_timeout=1)
    run = await durable.start("Go", session="s")
    arguments = temporal.address, queue, tmp_path / "history.db"
    assert await (await asyncio.create_subprocess_exec(sys.executable, "-c", DYING_WORKER, *arguments)).wait() == 9
    async with durable.worker():
        with pytest.raises(LimitError):
            await run.wait()
    assert len(looks) == 1


async def test_the_finished_steps_of_a_workflow_count_once(client, history):
    model = ScriptedClient("One", "Two", OUTAGE, "Three", "Never")

    async def function(flow, text):
        for topic in "abcd":
            await flow.run(Agent(model, name="writer"), topic)

    with pytest.raises(LimitError):
        await outcome(Workflow(function, limits=Limits(model_calls=3), history=history), client)
    assert len(model.requests) == 4
