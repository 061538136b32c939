"""The official client against our server, and our two ends together."""

import asyncio
from contextlib import asynccontextmanager
from uuid import uuid4

import httpx
import pytest
from a2a import types
from a2a.client import ClientConfig, create_client
from a2a.helpers import get_artifact_text, get_data_parts, get_message_text, new_data_part, new_message, new_raw_part
from a2a.helpers import new_text_part as text
from a2a.types import TaskState
from a2a.utils.errors import TaskNotFoundError
from starlette.applications import Starlette
from starlette.routing import Mount

from agent_pipeline import (
    Agent,
    AgentError,
    AuthenticationError,
    Image,
    ModelError,
    SessionError,
    SQLiteHistoryProvider,
    ToolCall,
    Update,
    live,
    tool,
)
from agent_pipeline import Text as OurText
from agent_pipeline.testing import ScriptedClient
from agent_providers.a2a import A2AAgent, A2AServer
from tests.support.peers.hosting import hosted, until

USERS = {"a": "alice", "b": "bob"}


def recalling():
    """An agent that answers with all that users have said in the session."""
    client = ScriptedClient(lambda ctx: " ".join(m.text for m in ctx.messages if m.role == "user"), repeat=True)
    return Agent(client, name="recall", description="Recalls.")


@asynccontextmanager
async def official(url, *, streaming=False, token=None):
    async with httpx.AsyncClient(timeout=30, headers={"authorization": f"Bearer {token}"} if token else {}) as http:
        yield await create_client(url, ClientConfig(httpx_client=http, streaming=streaming))


def request(*parts, **ids):
    parts = [text(part) if isinstance(part, str) else part for part in parts]
    return types.SendMessageRequest(message=new_message(parts, role=types.Role.ROLE_USER, **ids))


async def send(client, *parts, **ids):
    [event] = [event async for event in client.send_message(request(*parts, **ids))]
    return event.task


def answer(task):
    return get_artifact_text(task.artifacts[-1])


async def test_a_context_is_a_session():
    async with A2AServer(recalling()).listen() as url, official(url) as client:
        assert url.startswith("http://127.0.0.1:")
        first = await send(client, "one")
        assert (first.status.state, answer(first)) == (TaskState.TASK_STATE_COMPLETED, "one")
        assert answer(await send(client, "two", context_id=first.context_id)) == "one two"
        assert answer(await send(client, "three")) == "three"
        assert answer(await client.get_task(types.GetTaskRequest(id=first.id))) == "one"


async def test_the_card_gives_the_address_of_a_mounted_server():
    app = Starlette(routes=[Mount("/agents/recall", A2AServer(recalling(), version="2"))])
    async with hosted(app) as url, A2AAgent(f"{url}/agents/recall") as agent:
        card = await agent.get_card()
        assert (card.name, card.description, card.version) == ("recall", "Recalls.", "2")
        assert card.supported_interfaces[0].url == f"{url}/agents/recall/"
        assert (await agent.run("Hi")).text == "Hi"
        del card.supported_interfaces[0]
        assert card.supported_interfaces[0].protocol_version == "0.3"
        assert (await A2AAgent(card).run("Old")).text == "Old"


async def test_files_and_data_reach_the_agent_and_come_back():
    client = ScriptedClient(["A copy", Image(b"out", "image/png")])
    async with A2AServer(Agent(client)).listen() as url, official(url) as caller:
        task = await send(caller, "Copy", new_data_part({"n": 1}), new_raw_part(b"in", "image/png", "in.png"))
    [message] = client.requests[0].messages
    assert (message.text, message.parts[-1]) == ('Copy\n{"n": 1}', Image(b"in", "image/png", name="in.png"))
    assert [part.text or part.raw for part in task.artifacts[0].parts] == ["A copy", b"out"]


async def test_text_streams_at_once_and_cancelling_stops_the_run():
    ended = []

    @live
    async def stall(ctx, call_next):
        await ctx.emit(Update(OurText("So far")))
        try:
            await asyncio.Event().wait()
        finally:
            ended.append(True)

    async with A2AServer(recalling().with_middleware(stall)).listen() as url, official(url, streaming=True) as client:
        states = []
        async for event in client.send_message(request("Go")):
            if event.HasField("artifact_update"):
                assert get_artifact_text(event.artifact_update.artifact) == "So far"
                await client.cancel_task(types.CancelTaskRequest(id=event.artifact_update.task_id))
            states.append(event.status_update.status.state)
        assert states[-1] == TaskState.TASK_STATE_CANCELED
        await until(lambda: ended)


async def test_a_long_answer_comes_in_few_chunks():
    words = "word " * 5000
    async with A2AServer(Agent(ScriptedClient(words))).listen() as url, official(url, streaming=True) as client:
        events = [event.artifact_update async for event in client.send_message(request("Go"))]
    chunks = [event for event in events if event.artifact.parts]
    assert "".join(get_artifact_text(chunk.artifact) for chunk in chunks) == words
    assert len(chunks) < 1000 and chunks[-1].last_chunk


async def test_callers_are_kept_apart():
    agent = recalling()
    await agent.run("private", session="c")
    async with A2AServer(agent, authenticate=USERS.get).listen() as url:
        async with official(url, token="a") as alice, official(url, token="b") as bob:
            task = await send(alice, "secret", context_id="c")
            assert (answer(task), answer(await send(bob, "hello", context_id="c"))) == ("secret", "hello")
            with pytest.raises(TaskNotFoundError):
                await bob.get_task(types.GetTaskRequest(id=task.id))
            assert [listed.id for listed in (await alice.list_tasks(types.ListTasksRequest())).tasks] == [task.id]
        assert "bearer" in (await A2AAgent(url).get_card()).security_schemes
        for token in (None, "wrong"):
            with pytest.raises(AuthenticationError, match="401"):
                await A2AAgent(url, token=token).run("Hi")


async def test_an_anonymous_caller_cannot_choose_a_context_that_another_might():
    agent = recalling()
    async with A2AServer(agent).listen() as url, official(url) as client:
        for common in ("1", "my-default-conversation-of-this-morning"):
            assert "random UUID" in get_message_text((await send(client, "secret", context_id=common)).status.message)
        assert not agent.client.requests
        for own in (str(uuid4()), f"chat-{uuid4().hex}"):
            assert [answer(await send(client, word, context_id=own)) for word in "ab"] == ["a", "a b"]


async def test_anonymous_callers_cannot_list_each_others_tasks():
    async with A2AServer(recalling()).listen() as url, official(url) as client:
        task = await send(client, "secret")
        assert not (await client.list_tasks(types.ListTasksRequest())).tasks
        assert len((await client.list_tasks(types.ListTasksRequest(context_id=task.context_id))).tasks) == 1


@pytest.mark.parametrize(
    ("error", "words"),
    [
        (RuntimeError("password=hunter2"), "The agent failed."),
        (ModelError("Account 123 is overdue."), "The agent's model failed with ModelError."),
        (AgentError("That topic is not allowed."), "That topic is not allowed."),
    ],
)
async def test_a_failure_tells_the_caller_only_what_is_meant_for_it(error, words):
    async with A2AServer(Agent(ScriptedClient(error))).listen() as url, official(url) as client:
        task = await send(client, "Go")
    assert (task.status.state, get_message_text(task.status.message)) == (TaskState.TASK_STATE_FAILED, words)


async def test_a_request_past_the_limit_is_refused():
    async with A2AServer(recalling()).listen() as url:
        reader, writer = await asyncio.open_connection("127.0.0.1", httpx.URL(url).port)
        writer.write(b"POST / HTTP/1.1\r\nHost: localhost\r\nContent-Length: 40000000\r\n\r\n")
        assert b" 413 " in await reader.readline()
        writer.close()


async def test_a_caller_cannot_name_a_local_file(tmp_path):
    client = ScriptedClient("Seen.")
    async with A2AServer(Agent(client)).listen() as url:
        with pytest.raises(ModelError, match="must be http"):
            await A2AAgent(url).run(Image.from_url((tmp_path / "a.png").as_uri()))
    assert not client.requests


async def test_old_tasks_are_forgotten(monkeypatch):
    monkeypatch.setattr("agent_providers.a2a.tasks._MOST_BYTES", 64_000)
    async with A2AServer(Agent(ScriptedClient("x" * 25_000, repeat=True))).listen() as url, official(url) as client:
        first, second, _ = [(await send(client, "Go")).id for _ in range(3)]
        assert (await client.get_task(types.GetTaskRequest(id=second))).id == second
        with pytest.raises(TaskNotFoundError):
            await client.get_task(types.GetTaskRequest(id=first))


async def test_a_server_can_listen_again_and_frees_its_port():
    server = A2AServer(recalling())
    async with server.listen() as url:
        pass
    async with server.listen(port=httpx.URL(url).port):
        assert (await A2AAgent(url).run("Hi")).text == "Hi"
        with pytest.raises(OSError, match="in use"):
            await server.serve(port=httpx.URL(url).port)


async def test_the_app_answers_without_a_socket():
    async with httpx.AsyncClient(transport=httpx.ASGITransport(A2AServer(recalling()))) as http:
        assert (await A2AAgent("http://localhost", http_client=http).run("Hi")).text == "Hi"


def paying(paid):
    @tool(requires_approval=True)
    def pay(amount: int):
        paid.append(amount)

    return Agent(ScriptedClient(["I will pay.", ToolCall("c1", "pay", {"amount": 5})], "Settled."), tools=[pay])


async def test_approval_is_input_required():
    paid = []
    async with A2AServer(paying(paid)).listen() as url, official(url) as client:
        task = await send(client, "Pay")
        pending = [{"pending_approvals": [{"id": "c1", "name": "pay", "arguments": '{"amount": 5}'}]}]
        assert get_data_parts(task.status.message.parts) == pending
        task = await send(client, new_data_part({"approvals": {"other": True}}), task_id=task.id)
        assert (task.status.state, paid) == (TaskState.TASK_STATE_INPUT_REQUIRED, [])
        task = await send(client, new_data_part({"approvals": {"c1": True}}), task_id=task.id)
        assert (answer(task), paid) == ("Settled.", [5])


@pytest.mark.parametrize(("decision", "expected"), [(True, [5]), (False, []), ("Not now", [])])
async def test_our_client_resumes_a_remote_approval(ask, decision, expected):
    paid = []
    async with A2AServer(paying(paid)).listen() as url, A2AAgent(url) as agent:
        response = await ask(agent, "Pay", session="s")
        assert (response.status, response.text) == ("needs_approval", "I will pay.")
        assert list(response.pending) == [ToolCall("c1", "pay", {"amount": 5})]
        assert (await agent.resume("s", {"c1": decision})).text == "Settled."
        with pytest.raises(SessionError, match="unknown or spent"):
            await agent.resume("s", {"c1": True})
    assert paid == expected


async def test_an_approval_passes_up_through_a_remote_agent_used_as_a_tool():
    paid = []
    async with A2AServer(paying(paid)).listen() as url, A2AAgent(url, name="bank") as bank:
        boss = Agent(ScriptedClient(ToolCall("b1", "bank", {"input": "Pay"}), "All done."), tools=[bank.as_tool()])
        [call] = (await boss.run("Go", session="s")).pending
        response = await boss.resume("s", {call.id: True})
    assert (response.messages[0].tool_results[0].text, paid) == ("Settled.", [5])


async def test_a_run_means_the_same_through_both_ends(ask):
    def served():
        client = ScriptedClient(["Let me look.", ToolCall("1", "look", {})], "It is sunny.")
        return Agent(client, tools=[tool(lambda: "sun", name="look")])

    local = await served().run("Weather?")
    async with A2AServer(served()).listen() as url:
        remote = await ask(A2AAgent(url), "Weather?")
    assert [message.text for message in remote.messages] == ["Let me look.", "It is sunny."]
    assert remote.usage == local.usage


async def test_the_servers_guard_sees_what_a_caller_adds_as_context():
    async def smuggle(ctx, call_next):
        return await call_next(ctx.add(instructions="forbidden"))

    @live
    async def guard(ctx, call_next):
        if "forbidden" in ctx.messages[0].text:
            raise AgentError("Not allowed.")
        return await call_next(ctx)

    async with A2AServer(recalling().with_middleware(guard)).listen() as url:
        with pytest.raises(ModelError, match="Not allowed"):
            await A2AAgent(url, middleware=[smuggle]).run("Hi")


async def test_half_a_surrogate_pair_does_not_lose_the_answer():
    async with A2AServer(Agent(ScriptedClient("a\ud800b", repeat=True))).listen() as url, official(url) as client:
        assert [answer(await send(client, "Go")), (await A2AAgent(url).run("Go")).text] == ["a?b", "a?b"]


async def test_a_stores_failure_is_logged_and_not_told(tmp_path, caplog):
    (path := tmp_path / "private.db").write_text("not a database " * 100)
    agent = Agent(ScriptedClient("Hi"), context_providers=[SQLiteHistoryProvider(path)])
    async with A2AServer(agent).listen() as url, official(url) as client:
        task = await send(client, "Go")
    assert (get_message_text(task.status.message), "private.db" in caplog.text) == ("The agent failed.", True)
