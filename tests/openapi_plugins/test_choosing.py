"""Which operations become tools, which inputs the model gets, and which calls wait for a person."""

import json
from uuid import UUID

import httpx
import pytest

from agent_pipeline import Agent, InMemoryHistoryProvider, ToolCall, ToolContext, ToolError
from agent_pipeline.testing import ScriptedClient
from openapi_plugins import OpenAPIError, OpenAPIPlugin
from tests.support.openapi import STRING, Wire, document, parameter, posting, record, sent, tool_of

PATHS = {
    "/pets": {
        "get": {"operationId": "listPets", "tags": ["pets"]},
        "post": {"operationId": "addPet", "tags": ["pets"]},
    },
    "/pets/{id}": {"delete": {"operationId": "removePet", "tags": ["admin"], "x-internal": True}},
    "/news": {"get": {"operationId": "listNews", "tags": ["post"]}},
}
SHOP = document(top={"paths": PATHS})
ALL = ["listPets", "addPet", "removePet", "listNews"]


@pytest.mark.parametrize(
    ("selection", "chosen"),
    [
        ("addPet", ["addPet"]),
        (["admin", "listNews"], ["removePet", "listNews"]),
        ({"get", "PATCH"}, ["listPets", "listNews"]),
        ("POST", ["addPet"]),
        ("post", ["listNews"]),
        ("list*", ["listPets", "listNews"]),
        ("/pets*", ["listPets", "addPet", "removePet"]),
        ("GET /p*", ["listPets"]),
        ("DELETE /pets/{id}", ["removePet"]),
        (lambda operation: "x-internal" in operation.extensions, ["removePet"]),
        ([], []),
        (True, ALL),
    ],
)
def test_selectors_mean_the_same_in_every_option(selection, chosen):
    def ids(tools):
        return [tool.operation.id for tool in tools]

    assert ids(OpenAPIPlugin(SHOP, include=selection).tools) == chosen
    assert ids(OpenAPIPlugin(SHOP, exclude=selection).tools) == [each for each in ALL if each not in chosen]
    assert (
        ids(tool for tool in OpenAPIPlugin(SHOP, requires_approval=selection).tools if tool.requires_approval) == chosen
    )


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"requires_approval": ["removePets"]}, OpenAPIError, "Did you mean 'removePet'"),
        ({"fixed_arguments": {"idd": 1}}, OpenAPIError, "Did you mean 'id'"),
        ({"payload": "nested"}, OpenAPIError, "'auto', 'flat' or 'single'"),
        ({"exlude": "a"}, TypeError, "Did you mean 'exclude'"),
    ],
)
def test_a_typo_switches_off_no_guard(options, error, words):
    with pytest.raises(error, match=words):
        OpenAPIPlugin(SHOP, **options)


@pytest.mark.parametrize("payload", ["auto", "flat", "single"])
async def test_a_fixed_argument_is_filled_everywhere_and_hidden(payload):
    body = record(["owner"], owner=STRING, title=STRING) | {"additionalProperties": True}
    source = posting(body, path="/{owner}", parameters=[parameter("X-Trace", "header")])
    fixed = {"owner": lambda context: context.user, "X-Trace": UUID(int=1)}
    tool = tool_of(source, wire := Wire(), fixed_arguments=fixed, payload=payload)
    assert "owner" not in json.dumps(tool.parameters)

    def arguments(**values):
        return {"payload": values} if payload == "single" else values

    await tool.invoke(tool.check(arguments(title="a")), ToolContext(user="ada"))
    with pytest.raises(ToolError, match="owner"):
        await tool.invoke(arguments(owner="bob"), ToolContext(user="ada"))
    [request] = wire.requests
    assert (request.url.path, request.headers["x-trace"]) == ("/v1/ada", str(UUID(int=1)))
    assert json.loads(request.content) == {"title": "a", "owner": "ada"}


async def test_a_fixed_argument_cannot_be_reached_through_another():
    source = document(parameters=[parameter("owner"), parameter("filter", schema={"type": "object"})])
    with pytest.raises(ToolError, match="another parameter"):
        await sent(source, {"filter": {"owner": "bob"}}, fixed_arguments={"owner": "ada"})


async def test_only_a_sound_call_waits_for_approval_and_it_then_runs_once():
    wire = Wire()
    plugin = OpenAPIPlugin(SHOP, name="shop", http_client=wire.client, requires_approval=lambda each: not each.is_safe)
    calls = [ToolCall("bad", "shop-removePet", {"id": ".."}), ToolCall("good", "shop-removePet", {"id": "7"})]
    client = ScriptedClient([*calls, ToolCall("read", "shop-listPets", {})], "Done")
    agent = Agent(client=client, tools=[plugin], context_providers=[InMemoryHistoryProvider()])
    response = await agent.run("Remove 7", session="s")
    assert [call.id for call in response.pending] == ["good"]
    assert "DELETE" not in [request.method for request in wire.requests]
    assert (await agent.resume("s", approvals={"good": True})).text == "Done"
    assert sorted((r.method, r.url.path) for r in wire.requests) == [("DELETE", "/v1/pets/7"), ("GET", "/v1/pets")]


async def test_the_idempotency_key_is_the_same_when_a_call_runs_again():
    class Crash(BaseException):
        pass

    def crash(request):
        raise Crash

    wire = Wire(crash, httpx.Response(503, headers={"Retry-After": "0"}), httpx.Response(201))
    source = document("post", parameters=[parameter("Idempotency-Key", "header", required=True)])
    tool = tool_of(source, wire, idempotency_keys=True)
    client = ScriptedClient(ToolCall("1", tool.name, {}), ToolCall("2", tool.name, {}), "Done")
    agent = Agent(client=client, tools=[tool], context_providers=[InMemoryHistoryProvider()])
    with pytest.raises(Crash):
        await agent.run("Pay twice", session="s")
    assert (await agent.resume("s")).text == "Done"
    first, resumed, retried, second = (request.headers["idempotency-key"] for request in wire.requests)
    assert first == resumed == retried != second
    assert "idempotency-key" not in (await sent(document("post"))).headers
