"""Deploys, outages, upgrades, and sharing a namespace with an app's own workflows."""

import asyncio
import json
import sqlite3
from contextlib import closing
from datetime import timedelta
from pathlib import Path
from uuid import uuid4

import pytest
from temporalio.client import WorkflowHistory
from temporalio.worker import Replayer

from agent_pipeline import Agent, Answer, ModelError, SessionError, ToolCall
from agent_pipeline.testing import ScriptedClient
from agent_providers.a2a import A2AAgent, A2AServer
from agent_providers.temporal import DurableAgent
from tests.agent_providers.a2a.test_agent import remark
from tests.agent_providers.a2a.test_questions import NAME, retell
from tests.agent_providers.temporal.test_runs import name, pay
from tests.support.peers.a2a_server import a2a_peer
from tests.support.peers.hosting import until
from tests.support.services import free_port

OUTAGE = ModelError("Away.", status=503)
RELEASED = json.loads((Path(__file__).parent / "first_release.json").read_text())
"""Recorded from the first release: the store and the workflow's history while its run waited for a second approval."""


async def is_asked_to_cancel(workflow):
    return (await workflow.describe()).raw_description.workflow_extended_info.cancel_requested


async def test_the_id_of_an_apps_workflow_is_refused(make, client):
    theirs = await client.start_workflow("Order", id=uuid4().hex, task_queue="elsewhere")
    with pytest.raises(SessionError, match="another id"):
        await make().start("Go", session="s", id=theirs.id)
    with pytest.raises(SessionError, match="no run"):
        await make().get_run(theirs.id)


async def test_an_ended_run_leaves_an_apps_later_workflow_of_the_same_id_alone(make, client):
    async with make(ModelError("No.", status=400), "Next").worker():
        run = await make().start("Go", session="s", id=uuid4().hex)
        with pytest.raises(ModelError):
            await run.wait()
        theirs = await client.start_workflow("Order", id=run.id, task_queue="elsewhere")
        await run.cancel()
        with pytest.raises(ModelError):
            await run.wait()
        assert (await (await make().start("Go on", session="s")).wait()).text == "Next"
    assert not await is_asked_to_cancel(theirs)


async def test_an_id_is_refused_after_its_session_was_deleted(make, history):
    run = await make().start("Go", session="s", id=uuid4().hex)
    await history.delete_session("s")
    with pytest.raises(SessionError, match="session was deleted"):
        await make().start("Again", session="s", id=run.id)


@pytest.mark.parametrize("is_nested", [False, True])
async def test_a_worker_that_stops_finishes_its_calls_and_begins_no_more(make, is_nested):
    log = []

    def worker(number, *replies, **options):
        async def work() -> str:
            log.append(f"begun by {number}")
            await asyncio.sleep(0.5 if number == 1 else 0)
            return f"done by {number}"

        if not is_nested:
            return make(*replies, tools=[work]).worker(**options)
        inner = Agent(ScriptedClient(*replies), name="inner", tools=[work]).as_tool()
        outer = ToolCall("i", "inner", {"input": "Go"}) if number == 1 else lambda ctx: ctx.messages[-1].parts[0].text
        return make(outer, tools=[inner]).worker(graceful_shutdown_timeout=timedelta(seconds=2))

    async with worker(1, ToolCall("1", "work", {}), ToolCall("2", "work", {})):
        run = await make().start("Go", session="s")
        await until(lambda: log)
    async with worker(2, ToolCall("2", "work", {}), retell):
        assert (await run.wait()).text == "Go | done by 1 | done by 2"
    assert log == ["begun by 1", "begun by 2"]


async def test_only_attempts_in_a_row_count(make, monkeypatch):
    monkeypatch.setattr("agent_providers.temporal.attempts._MOST_IN_A_ROW", 2)
    step = ToolCall("1", "look", {})
    agent = make(OUTAGE, step, OUTAGE, step, OUTAGE, "Done", OUTAGE, OUTAGE, "Never")
    async with agent.worker():
        assert (await (await agent.start("Go", session="s")).wait()).text == "Done"
        with pytest.raises(ModelError, match="Away"):
            await (await agent.start("Go", session="s")).wait()


async def test_a_remote_agent_is_tried_until_its_server_is_up_and_its_question_is_answered(client, history, caplog):
    port = free_port()
    agent = DurableAgent(A2AAgent(f"http://127.0.0.1:{port}", history=history), client, task_queue=uuid4().hex)
    async with agent.worker():
        run = await agent.start("Go", session="s")
        await until(lambda: "cannot be reached" in caplog.text)
        async with A2AServer(Agent(ScriptedClient(NAME, retell), tools=[name])).listen(port=port):
            [question] = (await run.wait()).pending
            await run.approve({question.id: Answer("Ada")})
            assert (await run.wait()).text == "Go | Ada"


@pytest.mark.parametrize("why", ["the worker stops", "the run is cancelled"])
async def test_a_remote_task_outlasts_a_worker_but_not_its_run(client, history, why):
    may_finish, queue = asyncio.Event(), uuid4().hex

    async def work(context, task):
        await task.start_work()
        await may_finish.wait()
        await task.complete(remark(task, "Done"))

    async def is_known():
        return bool((await history.get_session("s")).state)

    async with a2a_peer(work) as peer:
        agent = DurableAgent(A2AAgent(peer.url, history=history), client, task_queue=queue)
        async with agent.worker(graceful_shutdown_timeout=timedelta(0)):
            run = await agent.start("Go", session="s")
            while not await is_known():
                await asyncio.sleep(0.01)
            if why == "the run is cancelled":
                await run.cancel()
                await run.wait()
        may_finish.set()
        async with agent.worker():
            outcome = (await run.wait()).text, len(peer.requests), len(peer.cancelled)
    assert outcome == (("Done", 1, 0) if why == "the worker stops" else ("", 1, 1))


async def test_a_workflow_of_the_first_release_replays(make):
    workflows = make().worker().config()["workflows"]
    await Replayer(workflows=workflows).replay_workflow(WorkflowHistory.from_json("released", RELEASED["history"]))


async def test_a_run_that_the_first_release_stored_finishes(make, client, tmp_path):
    with closing(sqlite3.connect(tmp_path / "history.db")) as database:
        database.executescript("\n".join(RELEASED["store"]))
    async with make(retell, tools=[pay]).worker() as worker:
        await client.start_workflow("agent_pipeline.run", 10, id="released", task_queue=worker.task_queue)
        run = await make().get_run("released", user="ada")
        [call] = (await run.wait()).pending
        await run.approve({call.id: True})
        assert len([step async for step in run.watch()]) == 5
        assert (await run.wait()).text == "Pay twice | paid | paid"
