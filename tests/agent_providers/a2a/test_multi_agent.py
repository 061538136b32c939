"""Teams and workflows served over A2A, and a remote agent as a member or a step."""

import pytest
from a2a import types
from a2a.helpers import get_message_text

from agent_pipeline import Agent, Answer, DecisionError, Team, ToolCall, Workflow, tool
from agent_pipeline.testing import ScriptedClient
from agent_providers.a2a import A2AAgent, A2AServer
from tests.agent_providers.a2a.test_questions import PAY, Seat, book, deciding, retell
from tests.agent_providers.a2a.test_server import answer, official, send
from tests.support.peers.a2a_server import a2a_peer


@pytest.fixture
def paid():
    return []


@pytest.fixture
def pay(paid):
    @tool(requires_approval=True)
    def pay(amount: int) -> str:
        paid.append(amount)
        return "paid"

    return pay


@pytest.fixture
def trip(pay):
    clerk = Agent(ScriptedClient(PAY, retell), name="clerk", tools=[pay])

    async def trip(flow, city):
        """Books a trip."""
        booked, seat = await flow.gather(flow.run(clerk, city), flow.ask("Which seat?", Seat))
        return f"{booked.text} | row {seat.row} | {await flow.call(pay, amount=seat.row)}"

    return Workflow(trip)


def handing_to(member):
    return Agent(ScriptedClient(["One moment.", ToolCall("t", f"transfer_to_{member}", {})]), name="triage")


async def test_a_served_team_hands_over_waits_and_keeps_its_active_member(pay, paid, ask):
    billing = Agent(ScriptedClient(PAY, "Refunded.", "Welcome."), name="billing", tools=[pay])
    async with A2AServer(Team([handing_to("billing"), billing])).listen() as url, A2AAgent(url) as team:
        [call] = (await ask(team, "Charged twice", session="s")).pending
        assert (await team.resume("s", {call.id: True})).text == "Refunded."
        assert (await ask(team, "Thanks", session="s")).text == "Welcome."
    assert paid == [5]


async def test_a_served_workflow_takes_its_decisions_one_by_one(trip, paid, ask):
    async with A2AServer(trip).listen() as url, A2AAgent(url) as remote:
        assert (await remote.get_card()).description == "Books a trip."
        response = await ask(remote, "Oslo", session="s")
        payment, question = response.pending
        assert (question.arguments, response.usage.output_tokens > 0) == ({"question": "Which seat?"}, True)
        with pytest.raises(DecisionError, match="no row 13"):
            await remote.resume("s", {question.id: Answer({"row": 13})})
        assert list((await remote.resume("s", {question.id: Answer({"row": 7})})).pending) == [payment]
        [second] = (await remote.resume("s", {payment.id: True})).pending
        assert (await remote.resume("s", {second.id: True})).text == "Oslo | paid | row 7 | paid"
    assert paid == [5, 7]


async def test_any_client_answers_a_workflows_question_in_words():
    async def greet(flow, text):
        return f"{text}, {await flow.ask('Your name?')}"

    async with A2AServer(Workflow(greet)).listen() as url, official(url) as client:
        task = await send(client, "Hello")
        assert get_message_text(task.status.message) == "Your name?"
        assert answer(await send(client, "Ada", task_id=task.id)) == "Hello, Ada"


async def test_a_cancelled_workflow_stays_cancelled(trip, paid):
    async with A2AServer(trip).listen() as url, official(url) as client:
        task = await send(client, "Oslo")
        payment, _ = await trip.pending(session := f"a2a//{task.context_id}")
        await client.cancel_task(types.CancelTaskRequest(id=task.id))
        for decisions in ({}, {payment.id: True}):
            await send(client, deciding(**decisions), context_id=task.context_id)
            assert not await trip.pending(session)
    assert not paid


async def test_a_remote_agent_is_a_step_and_its_question_is_the_workflows():
    async with a2a_peer(book) as peer, A2AAgent(peer.url, name="desk") as desk:

        async def plan(flow, text):
            return f"{(await flow.run(desk, text)).text} {await flow.ask('Anything else?')}"

        workflow = Workflow(plan)
        response = await workflow.run("Book", session="s")
        for words in ("Monday", "No."):
            response = await workflow.resume("s", {response.pending[0].id: Answer(words)})
    assert (response.text, len(peer.requests)) == ("Booked for Monday. No.", 2)


async def test_a_remote_agent_within_middleware_is_offered_no_transfers():
    async with a2a_peer(book) as peer, A2AAgent(peer.url, name="desk") as desk:
        response = await Team([handing_to("desk"), desk.with_middleware()]).run("Book", session="s")
    assert (response.text, response.author) == ("Which day?", "desk")


async def test_a_remote_agent_is_a_member_that_keeps_the_conversation(ask):
    async with a2a_peer(book) as peer, A2AAgent(peer.url, name="desk") as desk:
        team = Team([handing_to("desk"), desk])
        [question] = (await ask(team, "Book", session="s")).pending
        response = await team.resume("s", {question.id: Answer("Monday")})
        assert (response.text, response.author) == ("Booked for Monday.", "desk")
        assert (await ask(team, "Once more", session="s")).text == "Which day?"
    assert [get_message_text(request.message) for request in peer.requests] == ["Book", "Monday", "Once more"]
