"""The forms of a served agent's reply: data, a plain message, citations, a rejection, a request to sign in."""

import json
from dataclasses import dataclass
from typing import Any

import pytest
from a2a import types
from a2a.helpers import get_artifact_text, get_data_parts, get_message_text, new_data_part
from a2a.types import TaskState
from pydantic import PydanticUserError
from starlette.applications import Starlette
from starlette.routing import Mount

from agent_pipeline import (
    Agent,
    AgentError,
    AgentResponse,
    AuthenticationError,
    BaseAgent,
    Citation,
    File,
    Message,
    ModelError,
    SessionError,
    Text,
    live,
)
from agent_pipeline.testing import ScriptedClient
from agent_providers.a2a import A2AAgent, A2AServer, AuthorizationRequiredError, TaskRejectedError
from tests.agent_providers.a2a.test_server import answer, official, paying, recalling, request, send
from tests.support.peers.hosting import hosted


@dataclass
class Seat:
    row: int


def seating():
    return A2AServer(Agent(ScriptedClient('{"row": 7}', repeat=True)), output_type=Seat)


def answering(*parts, output: Any = None):
    class Fixed:
        async def respond(self, ctx):
            return AgentResponse([Message("assistant", parts)], output=output)

    return BaseAgent(Fixed(), name="fixed")


@pytest.mark.parametrize(
    ("streaming", "modes", "has_data"),
    [
        (False, [], True),
        (False, ["text/plain"], False),
        (True, [], False),
        (True, ["text/plain", "application/json"], True),
    ],
)
async def test_structured_output_is_a_data_part_before_its_text(streaming, modes, has_data):
    asking = request("Where?")
    asking.configuration.accepted_output_modes.extend(modes)
    async with seating().listen() as url, official(url, streaming=streaming) as client:
        events = [event async for event in client.send_message(asking)]
        [artifact] = (await client.get_task(types.GetTaskRequest(id=events[0].task.id))).artifacts
    assert get_artifact_text(artifact, delimiter="") == '{"row": 7}'
    assert get_data_parts(artifact.parts) == get_data_parts(artifact.parts[:1]) == [{"row": 7}] * has_data


@pytest.mark.parametrize("streaming", [True, False])
@pytest.mark.parametrize("modes", [[], ["text/plain", "application/json"]])
async def test_a_server_without_an_output_type_sends_text_alone(streaming, modes):
    asking = request("Where?")
    asking.configuration.accepted_output_modes.extend(modes)
    server = A2AServer(answering('{"row": 7}', output=Seat(7)))
    async with server.listen() as url, official(url, streaming=streaming) as client:
        events = [event async for event in client.send_message(asking)]
        [artifact] = (await client.get_task(types.GetTaskRequest(id=events[0].task.id))).artifacts
    assert artifact.parts[0].text == '{"row": 7}' and not get_data_parts(artifact.parts)


@pytest.mark.parametrize("row", [7, 2**53 + 1])
async def test_an_output_without_text_is_not_lost(ask, row):
    async with A2AServer(answering(output=Seat(row))).listen() as url, official(url) as client:
        assert (await ask(A2AAgent(url), "Where?", output_type=Seat)).output == Seat(row)
        [part] = (await send(client, "Where?")).artifacts[0].parts
    assert part.HasField("data") == (row == 7)


@pytest.mark.parametrize("streams", [True, False])
async def test_our_client_reads_structured_output_once(ask, streams):
    async with seating().listen() as url:
        card = await A2AAgent(url).get_card()
        card.capabilities.streaming = streams
        response = await ask(A2AAgent(card), "Where?", output_type=Seat)
    assert (response.text, response.output) == ('{"row": 7}', Seat(7))
    assert "application/json" in card.default_output_modes


@pytest.mark.parametrize("version", ["1.0", "0.3"])
@pytest.mark.parametrize("output", [[1, {"a": None}], 0, False, {}, json.loads('{"a":' * 18 + "1" + "}" * 18)])
async def test_any_json_value_can_be_the_data(version, output):
    async with A2AServer(answering("Here.", output=output), output_type=Any).listen() as url:
        card = await A2AAgent(url).get_card()
        del card.supported_interfaces[version == "1.0"]
        async with official(card) as client:
            assert get_data_parts((await send(client, "Go")).artifacts[0].parts) == [output]


@pytest.mark.parametrize("value", [2**53 + 1, 10**400, float("nan"), json.loads('{"a":' * 40 + "1" + "}" * 40)])
async def test_output_that_protobuf_cannot_hold_is_sent_as_text_alone(value):
    words = json.dumps({"n": value})
    server = A2AServer(answering(words, output={"n": value}), output_type=dict)
    async with server.listen() as url, official(url) as client:
        assert [part.text for part in (await send(client, "Go")).artifacts[0].parts] == [words]


@pytest.mark.parametrize("streaming", [True, False])
async def test_a_file_keeps_its_name_and_type_as_bytes_or_as_a_url(streaming):
    files = File(b"a,b", "text/csv", name="a.csv"), File(None, "text/csv", url="https://b.invalid/b", name="b.csv")
    async with A2AServer(answering(*files)).listen() as url, official(url, streaming=streaming) as client:
        events = [event async for event in client.send_message(request("Go"))]
        [artifact] = (await client.get_task(types.GetTaskRequest(id=events[0].task.id))).artifacts
    sent = [(part.raw or part.url, part.media_type, part.filename) for part in artifact.parts if part.filename]
    assert sent == [(b"a,b", "text/csv", "a.csv"), ("https://b.invalid/b", "text/csv", "b.csv")]


async def test_an_override_of_run_gets_a_callers_text_as_a_string():
    class Loud(Agent):
        async def run(self, input, **kwargs):
            return await super().run(input.upper(), **kwargs)

    agent = Loud(ScriptedClient(lambda ctx: ctx.messages[-1].text))
    async with A2AServer(agent).listen() as url, official(url) as client:
        assert answer(await send(client, "hi")) == "HI"


async def test_a_chosen_answer_is_a_message_and_its_context_goes_on():
    server = A2AServer(recalling(), as_message=lambda response: response.text == "one")
    async with server.listen() as url, official(url) as client:
        [event] = [event async for event in client.send_message(request("one"))]
        reply = event.message
        assert (get_message_text(reply), reply.role, reply.task_id) == ("one", types.Role.ROLE_AGENT, "")
        assert reply.metadata["agent_pipeline.outcome"]["finishReason"] == "stop"
        assert answer(await send(client, "two", context_id=reply.context_id)) == "one two"
        assert (await A2AAgent(url).run("one")).messages[-1].metadata["a2a"]["task_id"]


async def test_a_run_that_waits_stays_a_task_to_its_end():
    async with A2AServer(paying([]), as_message=lambda response: True).listen() as url, official(url) as client:
        task = await send(client, "Pay")
        assert answer(await send(client, new_data_part({"approvals": {"c1": True}}), task_id=task.id)) == "Settled."


async def never(response):
    return False


@pytest.mark.parametrize("as_message", [True, never])
def test_as_message_must_be_a_plain_function(as_message):
    with pytest.raises(TypeError, match="takes a function"):
        A2AServer(recalling(), as_message=as_message)


def test_a_bad_output_type_is_refused_before_the_server_listens():
    with pytest.raises(TypeError, match="not a schema"):
        A2AServer(recalling(), output_type={"type": "object"})
    with pytest.raises(PydanticUserError, match="A2AAgent"):
        A2AServer(recalling(), output_type=A2AAgent)


async def test_citations_reach_our_client_without_their_quotes(ask):
    cited = Citation("https://tea.invalid/", "Tea", "Words that no guard has read"), Citation(title="A leaflet")
    async with A2AServer(answering(Text("Tea is hot.", citations=cited))).listen() as url:
        response = await ask(A2AAgent(url), "Tea?")
    named = (Citation("https://tea.invalid/", "Tea"), Citation(title="A leaflet"))
    assert (response.text, response.messages[-1].citations, tuple(response.sources)) == ("Tea is hot.", named, named)


async def test_a_refused_answer_does_not_tell_its_sources():
    async def guard(ctx, call_next):
        await call_next(ctx)
        raise AgentError("Not allowed.")

    agent = Agent(ScriptedClient(Text("It is so.", citations=(Citation(title="Merger plan"),))), middleware=[guard])
    async with A2AServer(agent).listen() as url, official(url) as client:
        task = await send(client, "Go")
    assert task.status.state == TaskState.TASK_STATE_FAILED and "Merger" not in str(task)


async def test_an_agent_can_reject_a_task(caplog):
    @live
    async def decline(ctx, call_next):
        raise TaskRejectedError("I only write poems.") from KeyError("taxes")

    async with A2AServer(recalling().with_middleware(decline)).listen() as url:
        with pytest.raises(ModelError, match="as rejected: I only write poems"):
            await A2AAgent(url).run("Do my taxes")
    assert "failed" not in caplog.text


def behind_a_login(agent, login):
    @live
    async def require_login(ctx, call_next):
        if not login["is_valid"]:
            raise AuthorizationRequiredError("Sign in first.")
        return await call_next(ctx)

    return A2AServer(agent.with_middleware(require_login))


async def test_a_task_waits_for_authorization_and_goes_on_with_a_reply():
    login = {"is_valid": False}
    async with behind_a_login(recalling(), login).listen() as url, A2AAgent(url) as agent:
        with pytest.raises(AuthenticationError, match="Sign in first") as refused:
            await agent.run("Hi", session="s")
        login["is_valid"] = True
        with pytest.raises(SessionError, match="waits for a new message"):
            await agent.resume("s")
        response = await agent.run("Hi again", session="s")
    before, after = (each.messages[-1].metadata["a2a"] for each in (refused.value.response, response))
    assert (response.text, before["state"], before["task_id"]) == ("Hi again", "auth-required", after["task_id"])


async def test_a_decision_can_be_sent_again_after_authorizing():
    login, paid = {"is_valid": True}, []
    async with behind_a_login(paying(paid), login).listen() as url, A2AAgent(url) as agent:
        await agent.run("Pay", session="s")
        login["is_valid"] = False
        with pytest.raises(AuthenticationError):
            await agent.resume("s", {"c1": True})
        login["is_valid"] = True
        assert not paid
        assert ((await agent.resume("s", {"c1": True})).text, paid) == ("Settled.", [5])


async def test_a_decision_can_be_sent_again_though_a_restart_has_lost_its_task():
    login, paid = {"is_valid": True}, []
    agent = paying(paid)
    servers = [behind_a_login(agent, login)]

    async def latest(scope, receive, send):
        await servers[-1](scope, receive, send)

    async with hosted(Starlette(routes=[Mount("/", latest)])) as url, A2AAgent(url) as remote:
        await remote.run("Pay", session="s")
        servers.append(behind_a_login(agent, login))
        login["is_valid"] = False
        with pytest.raises(AuthenticationError):
            await remote.resume("s", {"c1": True})
        login["is_valid"] = True
        assert ((await remote.resume("s", {"c1": True})).text, paid) == ("Settled.", [5])


async def test_a_decision_that_names_no_task_and_does_not_fit_is_asked_for_again():
    unfit, paid = {"kind": "approve", "arguments": {"amount": "much"}}, []
    async with A2AServer(paying(paid)).listen() as url, official(url) as client:
        first = await send(client, "Pay")
        second = await send(client, new_data_part({"approvals": {"c1": unfit}}), context_id=first.context_id)
        assert second.status.state == TaskState.TASK_STATE_INPUT_REQUIRED
        assert answer(await send(client, new_data_part({"approvals": {"c1": True}}), task_id=second.id)) == "Settled."
        first = await client.get_task(types.GetTaskRequest(id=first.id))
    assert (first.status.state, paid) == (TaskState.TASK_STATE_CANCELED, [5])


async def test_a_task_that_waits_for_authorization_ends_when_new_input_refuses_its_call():
    login = {"is_valid": False}
    async with behind_a_login(paying([]), login).listen() as url, official(url) as client:
        without_calls = await send(client, "Hi")
        login["is_valid"] = True
        task = await send(client, "Pay", context_id=without_calls.context_id)
        login["is_valid"] = False
        await send(client, new_data_part({"approvals": {"c1": True}}), task_id=task.id)
        login["is_valid"] = True
        await send(client, "Never mind", context_id=task.context_id)
        states = [(await client.get_task(types.GetTaskRequest(id=t.id))).status.state for t in (task, without_calls)]
    assert states == [TaskState.TASK_STATE_CANCELED, TaskState.TASK_STATE_AUTH_REQUIRED]


async def test_cancelling_a_task_that_waits_for_authorization_withdraws_its_calls():
    login, paid, approval = {"is_valid": True}, [], new_data_part({"approvals": {"c1": True}})
    async with behind_a_login(paying(paid), login).listen() as url, official(url) as client:
        task = await send(client, "Pay")
        login["is_valid"] = False
        assert (await send(client, approval, task_id=task.id)).status.state == TaskState.TASK_STATE_AUTH_REQUIRED
        await client.cancel_task(types.CancelTaskRequest(id=task.id))
        login["is_valid"] = True
        late = await send(client, approval, context_id=task.context_id)
    assert (late.status.state, paid) == (TaskState.TASK_STATE_FAILED, [])


async def test_a_task_with_a_guessable_context_fails_and_is_never_listed():
    async with A2AServer(recalling()).listen() as url, official(url) as client:
        assert (await send(client, "secret", context_id="1")).status.state == TaskState.TASK_STATE_FAILED
        assert not (await client.list_tasks(types.ListTasksRequest(context_id="1"))).tasks
