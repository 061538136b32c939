"""Our client against servers on the official SDK."""

import asyncio
import json

import httpx
import pytest
from a2a import types
from a2a.helpers import new_data_part, new_raw_part, new_text_message, new_url_part
from a2a.helpers import new_text_part as text
from a2a.types import TaskState
from hypothesis import given, settings
from hypothesis import strategies as st
from starlette.responses import JSONResponse, PlainTextResponse

from agent_pipeline import (
    AuthenticationError,
    ChatOptions,
    File,
    Image,
    IncompleteResponseError,
    ModelError,
    RateLimitError,
    Reasoning,
    SessionError,
    Text,
)
from agent_providers.a2a import A2AAgent
from tests.support.peers.a2a_server import a2a_peer
from tests.support.peers.hosting import hosted

KINDS = {
    "streaming": {},
    "polled": {"streaming": False},
    "rest": {"binding": "HTTP+JSON"},
    "0.3": {"version": "0.3"},
}
every_kind = pytest.mark.parametrize("kind", KINDS.values(), ids=KINDS)
streamed_and_polled = pytest.mark.parametrize("kind", [KINDS["streaming"], KINDS["polled"]], ids=["stream", "poll"])


def remark(task, words):
    return task.new_agent_message([text(words)])


async def echo(context, task):
    await task.complete(remark(task, context.get_user_input()))


async def hang(context, task):
    await task.add_artifact([text("So far")])
    await asyncio.Event().wait()


@every_kind
async def test_a_plain_message(kind):
    async def shout(context):
        return new_text_message(context.get_user_input().upper(), context_id=context.context_id)

    async with a2a_peer(shout, as_task=False, **kind) as peer, A2AAgent(peer.url) as agent:
        assert [(await agent.run("hi", session=session)).text for session in "aab"] == ["HI"] * 3
    first, second, other = [request.context_id for request in peer.requests]
    assert first == second != other
    assert peer.requests[0].message.role == types.Role.ROLE_USER


@every_kind
async def test_a_long_task_with_artifacts_and_files(kind, ask):
    async def report(context, task):
        await task.start_work(remark(task, "Reading"))
        await task.add_artifact([text("The ")], "a")
        await task.add_artifact([new_data_part({"rows": 3})], "b")
        await asyncio.sleep(0.1)
        await task.add_artifact([text("report")], "a", append=True, last_chunk=True)
        await task.add_artifact(
            [new_raw_part(b"png", "image/png", "a.png"), new_url_part("http://files.example/a.pdf")]
        )
        await task.complete(remark(task, "Done"))

    async with a2a_peer(report, **kind) as peer, A2AAgent(peer.url) as agent:
        response = await ask(agent, ["Read", File(b"a,b", "text/csv", name="in.csv")])
    [message] = response.messages
    assert message.parts[1:] == (
        Text('The report\n\n{"rows": 3}'),
        Image(b"png", "image/png", name="a.png"),
        File(None, "application/pdf", url="http://files.example/a.pdf"),
    )
    assert isinstance(message.parts[0], Reasoning) and message.parts[0].text.endswith("Done")
    sent = peer.requests[0].message.parts[1]
    assert (sent.raw, sent.media_type, sent.filename) == (b"a,b", "text/csv", "in.csv")


@settings(max_examples=25)
@given(st.lists(st.tuples(st.sampled_from("abc"), st.text("xé \n", max_size=3), st.booleans()), min_size=1))
async def test_any_order_of_pieces_gives_the_artifacts_that_the_server_holds(pieces):
    artifacts = {}

    async def work(context, task):
        for id, piece, append in pieces:
            append = append and id in artifacts
            artifacts[id] = artifacts[id] + piece if append else piece
            await task.add_artifact([text(piece)], id, append=append)
        await task.complete()

    async with a2a_peer(work) as peer, A2AAgent(peer.url) as agent, agent.stream("Go") as stream:
        heard = "".join([update.text async for update in stream])
    assert stream.response.text == "\n\n".join(filter(None, artifacts.values()))
    assert heard == "".join(message.text for message in stream.response.messages)


async def test_an_artifact_that_is_rewritten(ask):
    async def revise(context, task):
        for version in ("Dra", "Draft", "Final"):
            await task.add_artifact([text(version)], "a")
        await task.complete()

    async with a2a_peer(revise) as peer:
        response = await ask(A2AAgent(peer.url), "Write")
    assert [message.text for message in response.messages] == ["Draft", "Final"]


async def test_an_empty_answer_still_tells_the_state():
    async with a2a_peer(lambda context, task: task.requires_input()) as peer:
        [message] = (await A2AAgent(peer.url).run("Go")).messages
    assert (message.text, message.metadata["a2a"]["state"]) == ("", "input-required")


async def test_an_answer_that_comes_only_as_progress():
    async def mumble(context, task):
        await task.start_work(remark(task, "42"))
        await task.complete()

    async with a2a_peer(mumble) as peer:
        assert (await A2AAgent(peer.url).run("?")).text == "42"


@every_kind
async def test_a_question_is_answered_in_the_same_task(kind, ask):
    async def book(context, task):
        if not context.current_task:
            await task.add_artifact([text("Flights found.")])
            return await task.requires_input(remark(task, "Which day?"))
        await task.add_artifact([text(f"Booked for {context.get_user_input()}.")])
        await asyncio.sleep(0.1)
        return await task.complete()

    async with a2a_peer(book, **kind) as peer, A2AAgent(peer.url) as agent:
        question = await ask(agent, "Book", session="s")
        assert question.text == "Flights found.\n\nWhich day?"
        assert question.messages[-1].metadata["a2a"]["state"] == "input-required"
        assert (await ask(agent, "Monday", session="s")).text == "Booked for Monday."
        await ask(agent, "Another", session="s")
    first, second, third = peer.requests
    assert first.task_id == second.task_id != third.task_id
    assert first.context_id == third.context_id


async def test_the_session_goes_on_when_the_task_that_asked_is_gone():
    async def question(context, task):
        await task.requires_input(remark(task, "Which?"))

    async with a2a_peer(question) as peer, A2AAgent(peer.url) as agent:
        await agent.run("One", session="s")
        await peer.store.delete(peer.requests[0].task_id, peer.requests[0].call_context)
        assert (await agent.run("Two", session="s")).text == "Which?"
    assert peer.requests[0].context_id == peer.requests[1].context_id


@every_kind
async def test_leaving_a_stream_cancels_the_task(kind):
    async with a2a_peer(hang, **kind) as peer, A2AAgent(peer.url) as agent:
        async with agent.stream("Go", session="s") as stream:
            assert (await anext(stream)).text == "So far"
        assert peer.cancelled == [peer.requests[0].task_id]
        assert (stream.response.status, stream.response.text) == ("cancelled", "So far")
        peer.work = echo
        assert (await agent.run("Again", session="s")).text == "Again"


@streamed_and_polled
async def test_a_task_is_cancelled_even_before_its_id_is_known(kind):
    def slow(app):
        async def delayed(scope, receive, send):
            if scope.get("method") == "POST" and not run.cancelling():
                run.cancel()
                await asyncio.sleep(0.05)
            await app(scope, receive, send)

        return delayed

    async with a2a_peer(hang, wrap=slow, **kind) as peer:
        run = asyncio.create_task(A2AAgent(peer.url).run("Go"))
        await asyncio.wait([run])
        assert run.cancelled()
        assert len(peer.cancelled) == 1


async def test_a_time_out_cancels_the_task():
    async with a2a_peer(hang) as peer:
        with pytest.raises(ModelError, match="did not finish in 2 s") as caught:
            await A2AAgent(peer.url, timeout=2).run("Go")
    assert len(peer.cancelled) == 1
    assert caught.value.response.text == "So far"


async def test_an_agent_may_think_for_longer_than_the_sdks_time_out():
    async def ponder(context):
        await asyncio.sleep(5.2)
        return new_text_message("At last")

    async with a2a_peer(ponder, as_task=False, streaming=False) as peer, httpx.AsyncClient() as http:
        agents = [A2AAgent(peer.url), A2AAgent(peer.url, http_client=http)]
        assert [response.text for response in await asyncio.gather(*[a.run("?") for a in agents])] == ["At last"] * 2


def breaking(is_down):
    """Cuts every stream after its second event, and refuses all else while `is_down()`."""

    def wrap(app):
        async def broken(scope, receive, send):
            async def cut(message):
                sent.append(message)
                if len(sent) > 3:
                    raise OSError("The line is cut.")
                await send(message)

            sent = []
            is_poll = scope.get("method") == "POST" and (b"accept", b"text/event-stream") not in scope["headers"]
            await (PlainTextResponse("Away", 503) if is_poll and is_down() else app)(scope, receive, cut)

        return broken

    return wrap


async def count(context, task):
    for number in "123":
        await task.add_artifact([text(number)], "a", append=number != "1")
    await task.complete()


async def test_a_broken_stream_is_made_up_for_by_polling(ask):
    async with a2a_peer(count, wrap=breaking(lambda: False)) as peer:
        assert [message.text for message in (await ask(A2AAgent(peer.url), "Count")).messages] == ["123"]


async def test_a_task_that_was_lost_from_sight_is_resumed():
    async with a2a_peer(count, wrap=breaking(lambda: is_down)) as peer, A2AAgent(peer.url) as agent:
        is_down = True
        with pytest.raises(IncompleteResponseError, match="503"):
            await agent.run("Count", session="s")
        is_down = False
        assert (await agent.resume("s")).text == "123"
        with pytest.raises(SessionError, match="no unfinished task"):
            await agent.resume("s")
    assert len(peer.requests) == 1


@streamed_and_polled
@pytest.mark.parametrize(
    ("state", "error"),
    [
        (TaskState.TASK_STATE_FAILED, ModelError),
        (TaskState.TASK_STATE_REJECTED, ModelError),
        (TaskState.TASK_STATE_CANCELED, ModelError),
        (TaskState.TASK_STATE_AUTH_REQUIRED, AuthenticationError),
    ],
)
async def test_a_task_that_does_not_complete_is_an_error(kind, state, error):
    async def fail(context, task):
        await task.add_artifact([text("Half")])
        await task.update_status(state, remark(task, "The reason"))

    async with a2a_peer(fail, **kind) as peer:
        with pytest.raises(error, match="The reason") as caught:
            await A2AAgent(peer.url).run("Go")
    assert (caught.value.response.status, caught.value.response.text) == ("failed", "Half")


async def test_a_server_that_crashes():
    async def crash(context, task):
        raise RuntimeError("Oops")

    async with a2a_peer(crash) as peer:
        with pytest.raises(ModelError, match="The A2A agent at"):
            await A2AAgent(peer.url).run("Go")


@pytest.mark.parametrize(
    ("response", "error", "words"),
    [
        (PlainTextResponse("No", 401), AuthenticationError, "401"),
        (PlainTextResponse("Slow down", 429), RateLimitError, "Slow down"),
        (PlainTextResponse("Not here", 404), ModelError, "404"),
        (PlainTextResponse("<html>"), ModelError, "JSONDecodeError"),
        (JSONResponse([]), ModelError, "no agent card"),
    ],
)
@pytest.mark.parametrize("method", ["GET", "POST"])
async def test_http_faults_become_our_errors(response, error, words, method):
    def wrap(app):
        async def faulty(scope, receive, send):
            await (response if scope.get("method") == method else app)(scope, receive, send)

        return faulty

    async with a2a_peer(echo, wrap=wrap) as peer:
        with pytest.raises(error, match=words if method == "GET" or response.status_code > 200 else "A2A") as caught:
            await A2AAgent(f"{peer.url}?key=secret", token="secret").run("Go")
    assert "secret" not in str(caught.value)


async def test_a_server_that_has_gone():
    async with a2a_peer(echo) as peer:
        pass
    with pytest.raises(ModelError, match="cannot be reached"):
        await A2AAgent(peer.url).run("Go")


async def test_credentials_and_metadata_are_sent():
    async def token():
        return f"t{len(peer.requests)}"

    async with a2a_peer(echo) as peer, httpx.AsyncClient(headers={"x-own": "1"}) as http:
        agent = A2AAgent(
            f"{peer.url}/.well-known/agent-card.json", token=token, headers={"x-key": "k"}, http_client=http
        )
        for _ in range(2):
            await agent.run("Go", options=ChatOptions(extra={"tier": "gold"}))
        assert (await agent.get_card()).name == "peer"
    headers = [request.call_context.state["headers"] for request in peer.requests]
    assert [(h["authorization"], h["x-key"], h["x-own"]) for h in headers] == [(f"Bearer t{n}", "k", "1") for n in "01"]
    assert peer.requests[0].metadata == {"tier": "gold"}


async def test_credentials_do_not_follow_a_card_to_another_origin():
    async with a2a_peer(echo) as peer, httpx.AsyncClient() as http:
        card = (await http.get(f"{peer.url}/.well-known/agent-card.json")).json()
        async with hosted(JSONResponse(card)) as directory:
            with pytest.raises(AuthenticationError, match="not given for"):
                await A2AAgent(directory, token="secret").run("Go")
            assert not peer.requests
            trusted = A2AAgent(await A2AAgent(directory).get_card(), token="secret")
            assert (await trusted.run("Go")).text == "Go"
            assert (trusted.as_tool().name, trusted.as_tool().description) == ("peer", "A peer.")


async def test_an_invalid_output_goes_back_for_repair(ask):
    async def answer(context, task):
        await task.complete(remark(task, "Seven" if len(peer.requests) == 1 else json.dumps({"value": 7})))

    async with a2a_peer(answer) as peer:
        assert (await ask(A2AAgent(peer.url), "How many?", output_type=int)).output == 7
    first, second = peer.requests
    assert '"integer"' in first.get_user_input()
    assert "not valid" in second.get_user_input()
    assert first.context_id == second.context_id


@pytest.mark.parametrize("data", [3, ["Ann"], [{"id": "7"}]])
async def test_another_agents_list_of_approvals_is_part_of_its_question(data):
    async def ask(context, task):
        await task.requires_input(task.new_agent_message([new_data_part({"pending_approvals": data})]))

    async with a2a_peer(ask) as peer:
        response = await A2AAgent(peer.url).run("Go", session="s")
    assert (json.loads(response.text), response.status) == ({"pending_approvals": data}, "completed")
