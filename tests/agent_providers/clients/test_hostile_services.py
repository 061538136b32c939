"""Services that send too much, or repeat a key."""

import gzip
import html
import logging
from urllib.parse import quote

import httpx
import pytest

from agent_pipeline import Agent, Message, ModelError, ToolCall, ToolResult
from agent_providers.openai import OpenAIEmbedder
from tests.support.model_server import Raw, events, failure

KEY = "ZQXSECRET12345/67&890"
BOMB = gzip.compress(gzip.compress(b" " * 2**24) * 200)


def bomb(status=200, kind="application/json"):
    return Raw([BOMB], status, {"content-type": kind, "content-encoding": "gzip, gzip"})


@pytest.mark.parametrize("kind", ["application/json", "text/event-stream"])
@pytest.mark.parametrize("own_client", [False, True])
async def test_a_bomb_is_refused_and_not_asked_for_again(model, kind, own_client):
    async with httpx.AsyncClient(trust_env=False) as http:
        client = model.script(bomb(kind=kind)).client(http_client=http if own_client else None)
        with pytest.raises(ModelError, match="larger than the limit of 64 MB"):
            await Agent(client).run("Hi")
    assert len(model.requests) == 1


async def test_a_flood_of_short_lines_is_refused(model):
    flood = Raw([b"data:a\n" * 2**17] * 20, headers={"content-type": "text/event-stream"})
    with pytest.raises(ModelError, match="larger than the limit"):
        await Agent(model.script(flood).client()).run("Hi")


async def test_an_error_keeps_its_status_however_large_or_deep_its_body(model):
    for reply in (bomb(418), Raw([b"[" * 200_000], 418)):
        with pytest.raises(ModelError, match="answered 418"):
            await Agent(model.script(reply).client()).run("Hi")


async def test_an_embedder_refuses_a_bomb(model):
    with pytest.raises(ModelError, match="larger than the limit"):
        await OpenAIEmbedder("m", base_url=model.script(bomb()).url).embed(["a"])


@pytest.mark.parametrize(
    "reply",
    [
        failure(400, f"Bad {html.escape(KEY)}"),
        failure(400, "x" * 985 + KEY),
        events({"error": {"message": "x" * 985 + KEY}}),
        Raw([b"x" * 185 + KEY.encode()]),
    ],
)
@pytest.mark.parametrize("place", ["header", "query", "http_client"])
async def test_a_repeated_key_reaches_neither_the_error_nor_the_log(model, reply, place, caplog):
    caplog.set_level(logging.INFO)
    async with httpx.AsyncClient(trust_env=False, headers={"x-api-key": KEY} if place == "http_client" else {}) as http:
        url = f"{model.url}?api-key={quote(KEY, safe='')}" if place == "query" else model.url
        client = model.script(reply).client(base_url=url, api_key=KEY if place == "header" else "k", http_client=http)
        with pytest.raises(ModelError, match=r"\[secret\]") as caught:
            await Agent(client).run("Hi")
    assert KEY[:6] not in f"{caught.value}{caplog.text}"


async def test_numbers_that_json_lacks_are_sent_as_strings(vendor):
    call = ToolCall("call_1", "f", {"x": [float("inf"), float("nan")]})
    history = [Message("user", "Hi"), Message("assistant", call), Message("tool", ToolResult("call_1", "ok"))]
    await Agent(vendor.script("Fine.").client()).run(history)
    assert '["Infinity","NaN"]' in vendor.sent.replace("\\", "").replace(" ", "")
