"""Where a request goes, and how little the model can do about it."""

import pytest

from agent_pipeline import ToolError
from openapi_plugins import OpenAPIError, OpenAPIPlugin, parse_openapi
from tests.support.openapi import Wire, document, sent, tool_of

DOCUMENT_URL = "http://me:pw@docs.example.com:81/specs/api.json?key=1"


def served(url, **variables):
    source = document(servers=[{"url": url, "variables": {name: {"default": v} for name, v in variables.items()}}])
    source["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
    return source | {"security": [{"key": []}]}


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (served("../v2"), "http://docs.example.com:81/v2/things"),
        (served("/{version}", version="v3"), "http://docs.example.com:81/v3/things"),
        (served("//api.example.com"), "http://api.example.com/things"),
        (served("api.example.com/v1"), "http://api.example.com/v1/things"),
        (served("{base}/v1", base="https://a.example.com"), "https://a.example.com/v1/things"),
        (served("https://a.example.com/v1?version=2"), "https://a.example.com/v1/things?version=2"),
        ({"swagger": "2.0", "basePath": "/b", "paths": document()["paths"]}, "http://docs.example.com:81/b/things"),
    ],
)
async def test_the_base_url(source, expected):
    assert (await sent(parse_openapi(source, DOCUMENT_URL))).url == expected


@pytest.mark.parametrize("servers", [[], [{"url": "/v1"}], [{"url": "wss://a.example.com"}], [{"url": "{{baseUrl}}"}]])
async def test_without_a_server_the_document_loads_and_a_call_names_the_remedy(servers):
    plugin = OpenAPIPlugin(document(top={"servers": servers}))
    assert "server_url" in plugin.warnings[-1]
    with pytest.raises(ToolError, match="server_url"):
        await plugin.tool("op").invoke({})
    with pytest.raises(OpenAPIError, match="must begin with http"):
        OpenAPIPlugin(document(), server_url="/v1")


@pytest.mark.parametrize("value", ["a/b", "a?", "a#", "u@a", "a:1", "a\\", "..", "%2F", "a\n", ""])
@pytest.mark.parametrize("url", ["https://{v}.example.com", "https://example.com/{v}/a", "https://example.com:{v}"])
async def test_a_variable_stays_in_its_place(url, value):
    with pytest.raises(ToolError, match=r"\bv\b"):
        await sent(served(url, v="1"), {"v": value})


async def test_a_variable_of_the_path_cannot_lengthen_the_host():
    source = served("https://example.com{base}", base="/v1")
    assert (await sent(source, {"base": "/v2/x"})).url == "https://example.com/v2/x/things"
    with pytest.raises(ToolError, match="cannot change its host"):
        await sent(source, {"base": ".example.net/v1"})


@pytest.mark.parametrize(
    ("options", "client"),
    [
        ({"credentials": {"key": "k"}}, {}),
        ({"auth": lambda request, metadata: None}, {}),
        ({}, {"headers": {"X-Key": "k"}}),
        ({}, {"auth": ("me", "pw")}),
    ],
)
async def test_with_credentials_the_host_changes_only_within_an_enum(options, client):
    source = served("https://{tenant}.example.com/{version}", tenant="demo", version="v1")
    assert (await sent(source, {"tenant": "b"})).url.host == "b.example.com"
    wire = Wire(**client)
    with pytest.raises(ToolError, match="tenant cannot be set"):
        await tool_of(source, wire, **options).invoke({"tenant": "b"})
    await tool_of(source, wire, **options).invoke({"tenant": "demo", "version": "v2"})
    await tool_of(source, wire, fixed_arguments={"tenant": "c"}, **options).invoke({})
    source["paths"]["/things"]["get"]["servers"][0]["variables"]["tenant"]["enum"] = ["demo", "b"]
    await tool_of(source, wire, **options).invoke({"tenant": "b"})
    assert [request.url.host[0] for request in wire.requests] == ["d", "c", "b"]
