"""Credentials reach the API, and nothing else."""

import asyncio
import base64
import json
import logging
import traceback
from urllib.parse import parse_qsl

import httpx
import pytest

from agent_pipeline import ToolContext, ToolError
from openapi_plugins import ClientCredentials, OpenAPIError, OpenAPIPlugin
from tests.support.openapi import STRING, Wire, document, parameter, posting, record, sent, tool_of

SECRET = "hunter2/+= hunter2"
SCHEMES = {
    "header": {"type": "apiKey", "in": "header", "name": "X-Key"},
    "query": {"type": "apiKey", "in": "query", "name": "key"},
    "cookie": {"type": "apiKey", "in": "cookie", "name": "sid"},
    "basic": {"type": "http", "scheme": "Basic"},
    "bearer": {"type": "http", "scheme": "bearer"},
    "oauth": {"type": "oauth2", "flows": {"clientCredentials": {"tokenUrl": "/token"}}},
}


def secured(*names, source=None):
    security = [{name: ["read", "write"]} if name else {} for name in names]
    return (source or document()) | {"components": {"securitySchemes": SCHEMES}, "security": security}


def echo(status):
    def answer(request):
        return httpx.Response(status, json=[str(request.url), dict(request.headers), request.content.decode()])

    return answer


async def test_each_user_has_a_credential_of_their_own():
    async def token(context):
        return context.deps.get(context.user)

    tool = tool_of(secured(None, "bearer", "header"), wire := Wire(), credentials={"bearer": token, "header": "k\n"})
    for user in "ada", "bob", "eve":
        await tool.invoke({}, ToolContext(user=user, deps={"ada": "a", "bob": "Bearer b"}))
    seen = [(request.headers.get("authorization"), request.headers.get("x-key")) for request in wire.requests]
    assert seen == [("Bearer a", None), ("Bearer b", None), (None, "k")]


async def test_without_a_credential_the_request_goes_and_a_401_names_the_scheme():
    with pytest.raises(ToolError, match=r"(?s)401.*Who\?.*needs 'basic' or 'query'"):
        await tool_of(secured("basic", "query"), Wire(httpx.Response(401, text="Who?"))).invoke({})


def test_credentials_that_cannot_be_used_are_pointed_out():
    with pytest.raises(OpenAPIError, match="Did you mean 'bearer'"):
        OpenAPIPlugin(secured("bearer"), credentials={"baerer": SECRET})
    assert "never sent" in OpenAPIPlugin(secured("bearer"), credentials={"basic": SECRET}).warnings[0]


async def test_the_model_neither_sees_nor_replaces_a_credential():
    source = secured("query", source=document(parameters=[parameter("key", required=True), parameter("f", schema={})]))
    assert list(tool_of(source, credentials={"query": "k"}).parameters["properties"]) == ["f"]
    assert (await sent(source, {"f": {"a": 1}}, credentials={"query": "k"})).url.query == b"a=1&key=k"
    source = secured("query", source=document(parameters=[parameter("f", schema={})]))
    assert (await sent(source, {"f": {"key": "mine"}}, credentials={"query": "k"})).url.query == b"key=k"


@pytest.mark.parametrize("status", [200, 400])
@pytest.mark.parametrize("scheme", ["header", "query", "cookie", "basic", "bearer"])
async def test_a_secret_that_the_api_repeats_is_in_no_result_error_or_log(scheme, status, caplog):
    caplog.set_level(logging.DEBUG)
    tool = tool_of(secured(scheme), Wire(echo(status)), credentials={scheme: f"me:{SECRET}"})
    try:
        told = str(await tool.invoke({}))
    except ToolError as error:
        told = "".join(traceback.format_exception(error))
    assert "***" in told
    assert "HTTP Request" in caplog.text
    for form in "hunter2", base64.b64encode(f"me:{SECRET}".encode()).decode():
        assert form not in told + caplog.text


async def raise_for_status(response):
    response.raise_for_status()


def unreachable(request):
    raise httpx.ConnectError(f"Cannot reach {request.url}")


def failing_reader(request, response):
    raise KeyError(request.url)


@pytest.mark.parametrize(
    ("answer", "hooks", "reader"),
    [(echo(400), [raise_for_status], None), (unreachable, [], None), (echo(200), [], failing_reader)],
)
async def test_a_secret_in_an_exception_is_in_no_error_or_log(answer, hooks, reader, caplog):
    wire, source = Wire(answer, event_hooks={"response": hooks}), secured("query", source=document("post"))
    with pytest.raises(ToolError) as failure:
        await tool_of(source, wire, credentials={"query": SECRET}, response_reader=reader).invoke({})
    assert "hunter2" not in "".join(traceback.format_exception(failure.value)) + caplog.text


async def test_auth_gets_the_metadata_and_may_put_a_secret_in_the_body():
    seen = []

    async def auth(request, metadata):
        seen.append((metadata["info"].title, metadata["operation"].id, metadata["security"][0]["oauth"].scopes))
        body = json.loads(request.content) | {"pin": SECRET}
        return httpx.Request(request.method, request.url, headers=request.headers, json=body)

    wire = Wire(echo(400))
    with pytest.raises(ToolError, match=r"\*\*\*") as failure:
        await tool_of(secured("oauth", source=posting(record(a=STRING))), wire, auth=auth).invoke({"a": "x"})
    [request] = wire.requests
    assert json.loads(request.content) == {"a": "x", "pin": SECRET}
    assert int(request.headers["content-length"]) == len(request.content)
    assert seen == [("Example", "op", ["read", "write"])]
    assert "hunter2" not in str(failure.value)


async def test_a_result_loses_what_auth_adds_and_keeps_what_the_model_gave():
    def auth(request, metadata):
        body = {"pin": "hunter2hunter2", "tenant": "lighting-team", "data": json.loads(request.content)}
        return httpx.Request(request.method, request.url, json=body)

    result = await tool_of(posting(record(a=STRING)), Wire(echo(200)), auth=auth).invoke({"a": "a long title"})
    assert json.loads(result[2]) == {"pin": "***", "tenant": "lighting-team", "data": {"a": "a long title"}}


async def test_auth_runs_before_every_attempt():
    nonces, wire = iter("12"), Wire(httpx.Response(503, headers={"Retry-After": "0"}), httpx.Response(204))
    await tool_of(document(), wire, auth=lambda request, _: request.headers.update({"N": next(nonces)})).invoke({})
    assert [request.headers["n"] for request in wire.requests] == ["1", "2"]


async def test_the_secrets_of_the_callers_client_are_masked_too():
    wire = Wire(echo(200), headers={"X-Api-Key": "hunter2hunter2", "X-Team": "lighting"}, auth=("me", "hunter2"))
    _, headers, _ = await tool_of(document(), wire).invoke({})
    assert (headers["x-api-key"], headers["authorization"], headers["x-team"]) == ("***", "Basic ***", "lighting")


def moved(location, status=302):
    return httpx.Response(status, headers={"Location": location})


async def test_credentials_follow_a_redirect_only_on_their_own_server():
    wire = Wire(
        moved("/v2/things", 307),
        moved("https://files.example.net/a?sig=1"),
        moved("https://api.example.com"),
        echo(200),
    )
    source = secured(source=document(parameters=[parameter("X-Own", "header")])) | {
        "security": [dict.fromkeys(SCHEMES, ())]
    }
    credentials = dict.fromkeys(SCHEMES, "hunter2")
    await tool_of(source, wire, credentials=credentials, auth=lambda r, _: r.headers.update({"A": "hunter2"})).invoke(
        {"X-Own": "hunter2"}
    )
    assert ["hunter2" in f"{request.url}{request.headers.raw}" for request in wire.requests] == [
        True,
        True,
        False,
        False,
    ]
    assert wire.requests[1].url == "https://api.example.com/v2/things?key=hunter2"


@pytest.mark.parametrize(
    ("method", "location", "client"),
    [
        ("get", "https://other.example.com/?key=hunter2", {}),
        ("put", "https://other.example.com/", {}),
        ("get", "http://api.example.com/", {"headers": {"X-Key": "k"}, "follow_redirects": True}),
    ],
)
async def test_a_redirect_that_would_take_something_along_is_not_followed(method, location, client):
    wire = Wire(moved(location, 307), **client)
    with pytest.raises(ToolError, match="not followed"):
        await tool_of(secured("query", source=document(method)), wire, credentials={"query": "hunter2"}).invoke({})
    assert len(wire.requests) == 1


class Issuer:
    """An API and its token endpoint."""

    def __init__(self, expires_in=3600, reads_basic=True):
        self.expires_in, self.reads_basic = expires_in, reads_basic
        self.issued, self.valid = [], set()

    async def __call__(self, request):
        await asyncio.sleep(0)
        word, _, value = request.headers.get("authorization", "").partition(" ")
        if request.url.path != "/token":
            return httpx.Response(200 if value in self.valid else 401, json=value[:3])
        form = dict(parse_qsl(request.content.decode()))
        client = (
            base64.b64decode(value).decode()
            if self.reads_basic
            else f"{form.get('client_id')}:{form.get('client_secret')}"
        )
        if not client.endswith(":right") or form["grant_type"] != "client_credentials":
            return httpx.Response(401, json={"error": "invalid_client", "error_description": f"{word} {client}"})
        self.issued.append(form["scope"])
        self.valid.add(token := f"{client[:3]}-token-{len(self.issued)}")
        return httpx.Response(200, json={"access_token": token, "expires_in": self.expires_in})


@pytest.mark.parametrize("credential", ["ada:right", ("ada", "right"), ClientCredentials("ada", "right")])
@pytest.mark.parametrize("reads_basic", [True, False])
async def test_one_token_serves_until_it_is_refused(credential, reads_basic):
    issuer = Issuer(reads_basic=reads_basic)
    tool = tool_of(secured("oauth", source=document("post")), Wire(issuer), credentials={"oauth": credential})
    for issued in 1, 2:
        assert await asyncio.gather(*(tool.invoke({}) for _ in range(5))) == ["ada"] * 5
        assert issuer.issued == ["read write"] * issued
        issuer.valid.clear()


async def test_tokens_expire_and_are_not_shared_among_users():
    for expires_in, issued in (3600, 2), ("0", 3):
        issuer = Issuer(expires_in)
        tool = tool_of(secured("oauth"), Wire(issuer), credentials={"oauth": lambda context: (context.user, "right")})
        assert [await tool.invoke({}, ToolContext(user=user)) for user in ("ada", "bob", "ada")] == [
            "ada",
            "bob",
            "ada",
        ]
        assert len(issuer.issued) == issued


async def test_a_refused_client_is_an_error_without_the_secret():
    with pytest.raises(ToolError, match=r"no access token.*invalid_client.*ada:\*\*\*"):
        await tool_of(
            secured("oauth"), Wire(Issuer(reads_basic=False)), credentials={"oauth": ("ada", "hunter2")}
        ).invoke({})


async def test_a_preview_sends_nothing_and_masks_credentials():
    source = secured(source=posting(record(a=STRING))) | {"security": [{"query": [], "cookie": [], "oauth": []}]}
    tool = tool_of(source, wire := Wire(), credentials={"query": "k", "cookie": "k", "oauth": ("ada", "right")})
    request = await tool.preview({"a": "k"})
    assert (request.url, request.content) == ("https://api.example.com/v1/things?key=***", b'{"a":"k"}')
    assert (request.headers["cookie"], request.headers["authorization"], wire.requests) == ("sid=***", "Bearer ***", [])


def test_a_bare_secret_is_refused_without_being_shown():
    with pytest.raises(TypeError, match="credentials= takes a dict") as caught:
        OpenAPIPlugin({"openapi": "3.1.0", "paths": {}}, credentials="hunter2")
    assert "hunter2" not in str(caught.value)
