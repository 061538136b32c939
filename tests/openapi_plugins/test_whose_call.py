"""Whose credentials go where, and what masking leaves alone."""

import gzip
import html
import json

import httpx
import pytest

from agent_pipeline import ToolContext, ToolError
from openapi_plugins import OpenAPIError, OpenAPIPlugin
from tests.openapi_plugins.test_credentials import secured
from tests.support.openapi import SERVER, Wire, document, posting, tool_of


async def test_auth_learns_whose_call_it_is():
    def auth(request, metadata):
        request.headers["Sudo"] = metadata["context"].user

    await tool_of(document(), wire := Wire(), auth=auth).invoke({}, ToolContext(user="ada"))
    assert wire.requests[0].headers["sudo"] == "ada"


@pytest.mark.parametrize(
    ("name", "value", "is_kept"),
    [
        ("Sudo", "k8s-bot-7f3a9", True),
        ("X-Auth-User", "lovelace", True),
        ("X-Auth-Email", "ada@example.org", True),
        ("X-Whoever", "ada.lovelace", True),
        ("Cookie", "lang=english", True),
        ("X-Whatever", "f3a9c07be1d24", False),
        ("X-User-Token", "lovelace", False),
    ],
)
async def test_masking_changes_no_data(name, value, is_kept):
    shown = value.rpartition("=")[2]
    wire = Wire(httpx.Response(200, json={"by": shown}))
    tool = tool_of(document(), wire, auth=lambda request, _: request.headers.update({name: value}))
    assert await tool.invoke({}) == {"by": shown if is_kept else "***"}


@pytest.mark.parametrize("escape", [html.escape, json.dumps, lambda key: "x" * 1990 + key])
@pytest.mark.parametrize("media_type", ["text/html", "text/plain"])
async def test_a_key_is_masked_however_an_error_repeats_it(escape, media_type):
    key = 'ZQXSECRET123<b>&"456'
    wire = Wire(httpx.Response(400, content=escape(key), headers={"content-type": media_type}))
    with pytest.raises(ToolError) as failure:
        await tool_of(secured("header"), wire, credentials={"header": key}).invoke({})
    assert "ZQX" not in str(failure.value)


async def test_a_body_is_bounded_after_decompression():
    async def bomb():
        yield gzip.compress(gzip.compress(bytes(2**20)) * 2000)  # Two gigabytes.

    headers = {"content-encoding": "gzip, gzip", "content-type": "application/zip"}
    with pytest.raises(ToolError, match="over 10 MB"):
        await tool_of(document(), Wire(httpx.Response(200, content=bomb(), headers=headers))).invoke({})


def behind_login(header, value, refusal):
    return Wire(
        lambda r: (
            httpx.Response(200, json=secured("header", "basic", "bearer"))
            if r.headers.get(header) == value
            else refusal
        )
    )


@pytest.mark.parametrize("refusal", [httpx.Response(401), httpx.Response(404), httpx.Response(200, html="<html>")])
@pytest.mark.parametrize(
    ("options", "header", "value"),
    [
        ({"auth": lambda request, _: request.headers.update({"X-Own": "k"})}, "x-own", "k"),
        ({"credentials": {"bearer": "k"}, "server_url": SERVER}, "authorization", "Bearer k"),
        ({"credentials": {"basic": ("a", "b")}}, "authorization", "Basic YTpi"),
        ({"credentials": {"bearer": lambda context: context.deps["k"], "header": "k"}}, "x-api-key", "k"),
    ],
)
async def test_a_document_behind_a_login(options, header, value, refusal):
    wire = behind_login(header, value, refusal)
    assert (await OpenAPIPlugin.load(f"{SERVER}/api.json", http_client=wire.client, **options)).tools


async def test_credentials_for_a_document_go_only_to_the_apis_origin():
    def answer(request):
        if request.url.host == "api.example.com" and "authorization" in request.headers:
            return httpx.Response(302, headers={"location": "https://files.example.com/api.json"})
        return httpx.Response(401)

    wire = Wire(answer)
    for url in "https://docs.example.com/api.json", f"{SERVER}/api.json":
        with pytest.raises(OpenAPIError, match="401"):
            await OpenAPIPlugin.load(url, http_client=wire.client, server_url=SERVER, credentials={"bearer": "hunter2"})
    assert {each.url.host for each in wire.requests if "hunter2" in str(each.headers.raw)} == {"api.example.com"}
    assert "files.example.com" in {each.url.host for each in wire.requests}


async def test_a_public_document_and_its_references_get_no_credentials():
    wire = Wire(httpx.Response(200, json=posting({"$ref": "part.json"})), httpx.Response(200, json={"type": "string"}))
    await OpenAPIPlugin.load(f"{SERVER}/api.json", http_client=wire.client, auth=lambda *_: pytest.fail("Signed."))
    assert len(wire.requests) == 2


@pytest.mark.parametrize(
    ("source", "options", "unused"),
    [
        (secured("bearer", "header"), {"credentials": {"bearer": "a", "header": "b"}}, "header"),
        (secured("bearer", "header"), {"credentials": {"bearer": lambda _: None, "header": "b"}}, None),
        (secured() | {"security": [{"header": [], "query": []}]}, {"credentials": {"header": "b"}}, "header"),
        (secured("bearer"), {"credentials": {"bearer": ""}}, "bearer"),
        (secured("bearer"), {"credentials": {"bearer": "a"}, "exclude": "op"}, "bearer"),
    ],
)
def test_a_credential_that_no_request_would_use_gets_a_warning(source, options, unused):
    warnings = OpenAPIPlugin(source, **options).warnings
    assert [f"'{unused}'" in each and "never sent" in each for each in warnings] == ([True] if unused else [])
