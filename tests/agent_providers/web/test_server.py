"""The chat server's routes, checks and limits."""

import asyncio
import json
import random
from urllib.parse import quote
from uuid import uuid4

import httpx
import pytest
from fastapi import FastAPI
from hypothesis import example, given, settings
from hypothesis import strategies as st

from agent_pipeline import Agent, Compaction, SQLiteHistoryProvider, Team, ToolCall, buffered, live, text_filter
from agent_pipeline.testing import ScriptedClient
from agent_providers.code import CodeMode
from agent_providers.web import ChatServer
from tests.support.chat_requests import approving, asking, events_in
from tests.support.peers.hosting import hosted, until
from tests.support.stores import TwoMethodStore, open_store

THREAD = str(uuid4())
ADA = {"authorization": "Bearer token"}


def client(app, **settings):
    return httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://localhost:8000", **settings)


def texts(messages):
    return [part["text"] for message in messages for part in message["parts"] if part["type"] == "text"]


async def test_it_is_mounted_in_fastapi_and_only_the_page_needs_no_token(shop):
    app = FastAPI()
    app.mount("/chat", ChatServer(shop.agent(), authenticate={"token": "ada"}.get, deps="the database"))
    async with client(app) as http:
        page = await http.get("/chat/")
        assert "default-src 'none'" in page.headers["content-security-policy"]
        for route in ("POST ag-ui", "POST ai-sdk", "GET ai-sdk/t", "GET ai-sdk/t/stream", "GET threads"):
            method, path = route.split()
            assert (await http.request(method, f"/chat/{path}")).status_code == 401
        await http.post("/chat/ai-sdk", json=asking("ai-sdk", "t", "Hi"), headers=ADA)
        assert texts((await http.get("/chat/ai-sdk/t", headers=ADA)).json()) == ["Hi", "Hello from the shop."]
    assert (shop.requests[0].user, shop.requests[0].deps) == ("ada", "the database")


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"origin": "http://localhost:8000"}, 200),
        ({"origin": "https://app.test"}, 200),
        ({"origin": "http://localhost:3000"}, 403),
        ({"origin": "null"}, 403),
        ({"content-type": "text/plain"}, 415),
    ],
)
async def test_only_its_own_page_and_listed_origins_may_post(shop, protocol, headers, status):
    async with client(ChatServer(shop.agent(), allowed_origins=["https://app.test"])) as http:
        response = await http.post(f"/{protocol}", json=asking(protocol, THREAD, "Hi"), headers=headers)
    assert (response.status_code, bool(shop.requests)) == (status, status == 200)
    assert ("access-control-allow-origin" in response.headers) == (headers.get("origin") == "https://app.test")


async def test_a_preflight_needs_no_token_and_a_foreign_host_name_is_refused(shop, serve):
    url = await serve(shop.agent(), authenticate={}.get, allowed_origins=["https://app.test"])
    async with httpx.AsyncClient() as http:
        preflight = {"origin": "https://app.test", "access-control-request-method": "POST"}
        assert (await http.options(f"{url}/ag-ui", headers=preflight)).status_code == 200
        assert (await http.get(url, headers={"host": "other.test"})).status_code == 421


def with_file(protocol, url):
    body = asking(protocol, THREAD, "Read it")
    body["messages"][0] |= {
        "parts": [{"type": "file", "url": url, "mediaType": "text/plain"}],
        "content": [{"type": "document", "source": {"type": "url", "value": url}}],
    }
    return json.dumps(body)


@pytest.mark.parametrize(
    ("make", "status", "words"),
    [
        (lambda protocol: "{", 400, "not valid JSON"),
        (lambda protocol: "[" * 100_000, 400, "not valid JSON"),
        (lambda protocol: "[]", 400, "JSON object"),
        (lambda protocol: "{}", 400, "Field required"),
        (lambda protocol: json.dumps(asking(protocol, "guessable", "Hi")), 400, "random UUID"),
        (lambda protocol: json.dumps(asking(protocol, THREAD * 9, "Hi")), 400, "256 characters"),
        (lambda protocol: json.dumps(asking(protocol, THREAD, " ")), 400, "empty"),
        (lambda protocol: json.dumps(asking(protocol, THREAD, "x" * 2**25)), 413, ""),
        (lambda protocol: with_file(protocol, "https://files.test/a.txt"), 400, "fetches nothing"),
        (lambda protocol: with_file(protocol, "data:text/plain;base64,%%"), 400, "not valid base64"),
    ],
)
async def test_a_bad_request_names_its_fault_and_runs_nothing(shop, protocol, make, status, words):
    async with client(ChatServer(shop.agent()), headers={"content-type": "application/json"}) as http:
        response = await http.post(f"/{protocol}", content=make(protocol))
    assert (response.status_code, words in response.text, shop.requests) == (status, True, []), response.text


async def test_an_edit_of_a_saved_message_is_a_conflict(shop, protocol):
    body = asking(protocol, THREAD, "Hi")
    async with client(ChatServer(shop.agent())) as http:
        await http.post(f"/{protocol}", json=body)
        edited = json.loads(json.dumps(body).replace('"Hi"', '"Bye"'))
        assert (await http.post(f"/{protocol}", json=edited)).status_code == 409
    assert len(shop.requests) == 1


@settings(max_examples=15)
@given(st.text(min_size=1, max_size=30).filter(lambda id: id.strip(".")), st.text(min_size=1).filter(str.strip))
@example("a/stream", "line\n\ndata: [DONE]\u2028")
@example("a\nb\x00/stop", "NaN")
def test_any_id_and_any_text_come_back_as_they_were_sent(tmp_path_factory, thread, text):
    async def check():
        history = SQLiteHistoryProvider(tmp_path_factory.mktemp("chat") / "chat.db")
        agent = Agent(ScriptedClient(text), context_providers=[history])
        async with history, client(ChatServer(agent, authenticate={"token": "ada"}.get), headers=ADA) as http:
            events = events_in(await http.post("/ag-ui", json=asking("ag-ui", thread, text)))
            assert "".join(event.get("delta", "") for event in events) == text
            assert texts((await http.get(f"/ai-sdk/{quote(thread, safe='')}")).json()) == [text, text]
            assert [each["id"] for each in (await http.get("/threads")).json()["threads"]] == [thread]

    asyncio.run(check())


@pytest.mark.parametrize("result", ["[NaN]", "[1e999]", '[1], "more": [2]', "[" * 5000, "half \ud83d"])
async def test_a_result_that_only_looks_like_json_stays_text(protocol, result):
    def odd() -> str:
        """Give odd text."""
        return result

    async with client(ChatServer(Agent(ScriptedClient(ToolCall("1", "odd", {}), "Done"), tools=[odd]))) as http:
        events = events_in(await http.post(f"/{protocol}", json=asking(protocol, THREAD, "Hi")))
    [shown] = [event.get("output", event.get("content")) for event in events if event.keys() & {"output", "content"}]
    assert shown[:5] == result[:5]


async def test_messages_that_come_during_a_run_wait_for_it(shop, serve):
    url = await serve(shop.agent())
    shop.may_finish.clear()
    async with httpx.AsyncClient(timeout=30) as http:
        first = asyncio.create_task(http.post(f"{url}/ai-sdk", json=asking("ai-sdk", THREAD, "One")))
        await shop.is_held.wait()
        second = asyncio.create_task(http.post(f"{url}/ag-ui", json=asking("ag-ui", THREAD, "Two")))
        await http.get(f"{url}/threads")
        shop.may_finish.set()
        await asyncio.gather(first, second)
    assert [message.text for message in shop.requests[1].messages] == ["One", shop.reply, "Two"]


async def test_a_run_that_is_stopped_within_a_guard_keeps_the_message_from_the_model(shop, serve):
    is_checking = asyncio.Event()

    @live
    async def slow_guard(ctx, call_next):
        if ctx.messages[0].text == "Unchecked":
            is_checking.set()
            await asyncio.Event().wait()
        return await call_next(ctx)

    url = await serve(shop.agent(middleware=[slow_guard]))
    async with httpx.AsyncClient(base_url=url, timeout=30) as http:
        posting = asyncio.create_task(http.post("/ai-sdk", json=asking("ai-sdk", THREAD, "Unchecked")))
        await is_checking.wait()
        await http.post(f"/threads/{THREAD}/stop", json={})
        assert events_in(await posting)[-1] == {"type": "abort"}
        await http.post("/ai-sdk", json={"id": THREAD, "messages": [], "resume": True})
        await http.post("/ai-sdk", json=asking("ai-sdk", THREAD, "Hi"))
        assert texts((await http.get(f"/ai-sdk/{THREAD}")).json()) == ["Unchecked", "Hi", shop.reply]
    assert [message.text for message in shop.requests[0].messages] == ["Hi"]


async def test_a_server_that_shuts_down_stops_its_runs_and_keeps_their_steps(shop):
    agent = shop.agent()
    shop.may_finish.clear()
    body = asking("ai-sdk", THREAD, 'find_order {"order": 7}')
    async with (
        hosted(ChatServer(agent)) as url,
        httpx.AsyncClient() as http,
        http.stream("POST", f"{url}/ai-sdk", json=body),
    ):
        await until(shop.is_held.is_set)
    async with client(ChatServer(agent)) as http:
        answer = (await http.get(f"/ai-sdk/{THREAD}")).json()[-1]
    assert (answer["metadata"]["status"], texts([answer])[0]) == ("cancelled", "One moment.")


async def test_a_compacted_thread_is_still_shown_whole(tmp_path):
    model = ScriptedClient("An answer of some length. " * 20, repeat=True)
    async with SQLiteHistoryProvider(tmp_path / "chat.db") as history:
        agent = Agent(model, context_providers=[history, Compaction(max_tokens=400)])
        async with client(ChatServer(agent)) as http:
            for number in range(8):
                await http.post("/ai-sdk", json=asking("ai-sdk", THREAD, f"Question {number}"))
            messages = (await http.get(f"/ai-sdk/{THREAD}")).json()
    assert len(model.requests) > 8
    assert texts(messages[::2]) == [f"Question {number}" for number in range(8)]
    assert [message["metadata"]["status"] for message in messages[1::2]] == ["completed"] * 8


async def test_a_long_list_of_threads_comes_in_pages(shop):
    async with client(ChatServer(shop.agent(), authenticate={"token": "ada"}.get), headers=ADA) as http:
        for number in range(101):
            await http.post("/ai-sdk", json=asking("ai-sdk", f"thread {number}", f"Title {number}"))
        first = (await http.get("/threads")).json()
        second = (await http.get("/threads", params={"after": first["next"]})).json()
    assert (len({each["title"] for each in first["threads"] + second["threads"]}), second["next"]) == (101, None)


@pytest.mark.parametrize(
    "make",
    [
        lambda guard: Agent(ScriptedClient(), middleware=[guard]),
        lambda guard: Agent(ScriptedClient()).with_middleware(guard),
        lambda guard: Agent(ScriptedClient(), middleware=[buffered(lambda ctx, call_next: call_next(ctx))]),
        lambda guard: Team([Agent(ScriptedClient(), middleware=[guard])]),
    ],
)
def test_it_warns_of_a_guard_that_a_reload_would_get_around(make):
    with pytest.warns(UserWarning, match="Move it to chat_middleware"):
        ChatServer(make(text_filter("secret", "")))


def test_wrong_settings_are_named(shop):
    for agent, given_settings, words in [
        ("openai:x", {}, "takes an agent"),
        (shop.agent(), {"share_state": "cart"}, "takes a list"),
        (shop.agent(), {"page_tool": True}, "Unknown setting"),
    ]:
        with pytest.raises(TypeError, match=words):
            ChatServer(agent, **given_settings)


@pytest.mark.parametrize("store", ["postgres", "two methods"])
async def test_other_stores_keep_a_thread_with_the_longest_id(shop, request, store):
    thread = "".join(map(chr, random.Random(0).choices(range(0x20000, 0x2A000), k=256)))
    history = open_store(request.getfixturevalue("dsn")) if store == "postgres" else TwoMethodStore()
    async with client(ChatServer(shop.team(history=history), authenticate={"token": "ada"}.get), headers=ADA) as http:
        events = events_in(await http.post("/ag-ui", json=asking("ag-ui", thread, 'refund {"order": 7, "euros": 4}')))
        await http.post("/ag-ui", json=approving("ag-ui", thread, events[-1]["outcome"]["interrupts"][0]["id"]))
        assert texts((await http.get(f"/ai-sdk/{thread}")).json())[1:] == ["One moment.", "Done: Paid 4."]
        listed = (await http.get("/threads")).json()["threads"]
        deleted = (await http.delete(f"/threads/{thread}")).status_code
    if store == "postgres":
        await history.aclose()
        assert ([each["id"] for each in listed], deleted) == ([thread], 204)
    else:
        assert (listed, deleted) == (None, 501)


async def test_a_call_in_the_models_code_is_approved_under_its_own_name(shop):
    code = "print(await refund(order=7, euros=1))\nprint(await refund(order=8, euros=2))"
    model = ScriptedClient(ToolCall("1", "run_python", {"code": code}), "Both are paid.")
    async with client(ChatServer(Agent(model, context_providers=[CodeMode(shop.tools[:2])]))) as http:
        body = asking("ai-sdk", THREAD, "Refund both")
        for _ in range(3):
            await http.post("/ai-sdk", json=body)
            answer = (await http.get(f"/ai-sdk/{THREAD}")).json()[-1]
            body = next((approving("ai-sdk", THREAD, call["id"]) for call in answer["metadata"]["pending"]), None)
    outputs = [(part["type"], part["output"].split()) for part in answer["parts"] if "output" in part]
    assert outputs[1:] == [("tool-refund", ["Paid", "1."]), ("tool-refund", ["Paid", "2."])]
    assert (texts([answer]), shop.effects) == (["Both are paid."], ["refunded 1 for 7", "refunded 2 for 8"])


async def test_a_run_of_another_worker_shows_as_unfinished(shop, serve):
    agent = shop.agent()
    urls = await serve(agent), await serve(agent)
    shop.may_finish.clear()
    async with httpx.AsyncClient(timeout=30) as http:
        body = asking("ai-sdk", THREAD, 'find_order {"order": 7}')
        posting = asyncio.create_task(http.post(f"{urls[0]}/ai-sdk", json=body))
        await shop.is_held.wait()
        statuses = [(await http.get(f"{url}/ai-sdk/{THREAD}")).json()[-1]["metadata"]["status"] for url in urls]
        resuming = asyncio.create_task(
            http.post(f"{urls[1]}/ai-sdk", json={"id": THREAD, "messages": [], "resume": True})
        )
        await http.get(f"{urls[1]}/threads")
        shop.may_finish.set()
        await asyncio.gather(posting, resuming)
    assert (statuses, len(shop.requests)) == (["running", "unfinished"], 2)
