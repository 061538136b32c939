"""Files reach an upload by reference, byte for byte, and never pass through the model."""

import base64
import json
import re

import httpx
import pytest

from agent_pipeline import Agent, File, ToolCall
from agent_pipeline.testing import ScriptedClient
from tests.support.openapi import STRING, Wire, document, parts_of, posting, record, tool_of

BYTES = b"PK\x03\x04" + bytes(range(256))
BINARY = {"type": "string", "format": "binary"}
FORM = "multipart/form-data"


def reference_in(ctx):
    texts = [text for message in ctx.messages for text in (message.text, *(each.text for each in message.tool_results))]
    return re.findall(r"file:[0-9a-f]{8}", " ".join(texts))[-1]


async def upload(source, arguments):
    """The requests, and what the model is told. `arguments` is a function of the reference of the user's file."""
    tool = tool_of(source, wire := Wire())
    client = ScriptedClient(lambda ctx: ToolCall("1", tool.name, arguments(reference_in(ctx))), "Done.")
    response = await Agent(client, tools=[tool]).run(["Send it.", File(BYTES, name="all.zip")])
    return wire.requests, response.messages[1].tool_results[0].text


@pytest.mark.parametrize("media_type", ["application/octet-stream", "application/zip", "text/csv"])
async def test_a_whole_body(media_type):
    [request], _ = await upload(posting(STRING, media_type), lambda reference: {"payload": reference})
    assert (request.content, request.headers["content-type"]) == (BYTES, media_type)


async def test_the_files_of_a_form_but_not_its_text():
    schema = record(one=BINARY, many={"type": "array", "items": BINARY}, comment=STRING, title=STRING)

    def arguments(reference):
        return {
            "one": reference,
            "many": [{"filename": "b.zip", "text": reference}],
            "comment": reference,
            "title": "all.zip",
        }

    [request], _ = await upload(posting(schema, FORM), arguments)
    one, other, comment, title = parts_of(request)
    assert (one, other.filename, other.content) == (("one", "all.zip", "application/zip", BYTES), "b.zip", BYTES)
    assert (comment.content[:5], title.content) == (b"file:", b"all.zip")


@pytest.mark.parametrize("field", [{"format": "byte"}, {"description": "The content must be base64 encoded."}])
async def test_base64_in_json(field):
    [request], _ = await upload(posting(record(content=STRING | field)), lambda reference: {"content": reference})
    assert base64.b64decode(json.loads(request.content)["content"]) == BYTES


@pytest.mark.parametrize(
    ("value", "words"), [("all.zip", "only a name. That file is file:"), ("file:00000000", "not the reference")]
)
async def test_a_name_or_an_unknown_reference_is_not_uploaded(value, words):
    requests, told = await upload(posting(record(file=BINARY), FORM), lambda _: {"file": value})
    assert not requests
    assert words in told


@pytest.mark.parametrize(
    ("content", "headers"),
    [
        (BYTES, {"content-type": "application/zip"}),
        (b"caf\xe9;1\r\n" * 20_000, {"content-type": "text/csv; charset=latin-1"}),
        (b'{ "a" : 1.50 }', {"content-type": "application/json", "content-disposition": "attachment; filename=a.json"}),
    ],
    ids=["zip", "long text", "json"],
)
async def test_one_tools_download_is_anothers_upload(content, headers):
    get = tool_of(document(), Wire(httpx.Response(200, content=content, headers=headers)), name="from")
    put = tool_of(posting(BINARY, "application/octet-stream"), wire := Wire(), name="to")
    client = ScriptedClient(
        ToolCall("1", get.name, {}), lambda ctx: ToolCall("2", put.name, {"payload": reference_in(ctx)}), "Done."
    )
    await Agent(client, tools=[get, put]).run("Copy it.")
    assert wire.requests[0].content == content
