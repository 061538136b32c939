import asyncio
import functools
import time
from datetime import date
from types import SimpleNamespace
from typing import Annotated, Literal

import pytest
from pydantic import BaseModel, Field

from agent_pipeline import (
    Agent,
    ChatOptions,
    ChatResponse,
    Image,
    LimitError,
    Limits,
    Message,
    Text,
    ToolCall,
    ToolContext,
    ToolError,
    ToolResult,
    tool,
)
from agent_pipeline.testing import ScriptedClient
from tests.support.model_server import Say, call


class Address(BaseModel):
    city: str


def book(
    day: date,
    address: "Address",
    context: ToolContext,
    size: Annotated[int, Field(ge=1)] = 2,
    seat: Literal["in", "out"] = Field("in", description="Where to sit."),
):
    """Book a table.

    Args:
        day: When to come.
    """
    return {"day": day, "city": address.city, "size": size, "seat": seat, "user": context.user, "deps": context.deps}


def results(response):
    return [result for message in response.messages for result in message.tool_results]


async def outcome(function, **arguments):
    name = getattr(function, "name", None) or function.__name__
    return results(await Agent(ScriptedClient(ToolCall("1", name, arguments), "ok"), tools=[function]).run("go"))[0]


def test_the_schema_comes_from_annotations_and_docstring():
    booking = tool(book)
    assert (booking.name, booking.description) == ("book", "Book a table.")
    assert booking.parameters["required"] == ["day", "address"]
    assert booking.parameters["properties"] == {
        "day": {"type": "string", "format": "date", "description": "When to come."},
        "address": {"$ref": "#/$defs/Address"},
        "size": {"type": "integer", "minimum": 1, "default": 2},
        "seat": {"type": "string", "enum": ["in", "out"], "default": "in", "description": "Where to sit."},
    }


async def test_arguments_are_converted_and_the_context_is_filled_in(model, ask):
    model.script(call("book", day="2030-01-02", address={"city": "Oslo"}), "ok")
    await ask(Agent(model.client(), tools=[book]), "go", user="alice", deps=7)
    assert model.tool_results() == ['{"day":"2030-01-02","city":"Oslo","size":2,"seat":"in","user":"alice","deps":7}']


async def test_the_model_cannot_set_the_context_or_a_fixed_argument():
    def read(context: ToolContext, path: str, root: str, **more: str):
        return type(context).__name__, root

    reader = tool(functools.partial(read, root="/safe"))
    assert list(reader.parameters["properties"]) == ["path"]
    assert await reader.invoke({"path": "a", "context": "x", "root": "/"}) == ("ToolContext", "/safe")


async def test_awkward_signatures_work():
    def query(json: str, /, schema: str, _id: int, *rest, model_config="x", **filters: int):
        return json, schema, _id, model_config, filters

    assert await tool(query).invoke({"json": "j", "schema": "s", "_id": "1", "age": 3}) == (
        "j",
        "s",
        1,
        "x",
        {"age": 3},
    )


async def test_methods_callable_objects_and_decorated_functions_are_tools():
    class Counter:
        async def __call__(self, by: int):
            return by

        def double(self, n: int):
            return 2 * n

    @functools.wraps(Counter().double)
    async def logged(**arguments):
        return "logged", arguments

    assert await tool(Counter()).invoke({"by": 1}) == 1
    assert await tool(Counter().double).invoke({"n": 2}) == 4
    assert await tool(logged).invoke({"n": "2"}) == ("logged", {"n": 2})
    assert tool(Counter().double)(5) == 10


async def test_invoke_raises_tool_error_and_hides_other_exceptions():
    def divide(a: int):
        if a < 0:
            raise ToolError("Give a positive number.")
        return 1 / a

    for arguments, message in (
        ({}, "a: Missing"),
        ({"a": -1}, "Give a positive"),
        ({"a": 0}, "^The tool divide failed.$"),
    ):
        with pytest.raises(ToolError, match=message):
            await tool(divide).invoke(arguments)


@pytest.mark.parametrize(
    ("value", "content"),
    [
        ("é", "é"),
        (None, "null"),
        ({"é": [1.5]}, '{"é":[1.5]}'),
        (Address(city="Oslo"), '{"city":"Oslo"}'),
        (["Here:", Image(b"x", "image/png")], (Text("Here:"), Image(b"x", "image/png"))),
    ],
)
async def test_values_become_content(value, content):
    assert (await outcome(tool(lambda: value, name="get"))).content == content


async def test_a_value_that_cannot_be_written_is_a_failed_call():
    loop = []
    loop.append(loop)
    assert await outcome(tool(lambda: loop, name="get")) == ToolResult("1", "The tool get failed.", is_error=True)


async def test_a_timeout_stops_sync_and_async_tools_but_is_not_confused_with_their_own():
    async def nap():
        await asyncio.sleep(30)

    def own():
        raise TimeoutError("secret")

    for slow in (nap, lambda: time.sleep(0.5)):
        assert "timed out after 0.01 s" in (await outcome(tool(slow, name="slow", timeout=0.01))).content
    assert (await outcome(tool(own, timeout=30))).content == "The tool own failed."


async def test_calls_of_a_turn_run_at_once_and_are_reported_in_order(model, ask):
    second_began = asyncio.Event()

    async def first():
        await second_began.wait()
        return "first"

    async def second():
        second_began.set()
        return "second"

    model.script(Say(calls=[("first", {}), ("second", {})]), "ok", "ok")
    agent = Agent(model.client(), tools=[first, second])
    response = await ask(agent, "go", session="s")
    assert [result.content for result in results(response)] == model.tool_results() == ["first", "second"]
    await ask(agent, "more", session="s")
    assert model.tool_results() == ["first", "second"]


async def test_max_calls_counts_per_run():
    ping = tool(lambda: "pong", name="ping", max_calls=1)
    agent = Agent(ScriptedClient(*[[ToolCall("", "ping", {})] * 2, "ok"] * 2), tools=[ping])
    for _ in range(2):
        assert [result.is_error for result in results(await agent.run("go"))] == [False, True]


async def test_a_final_tool_gives_the_answer_unless_it_fails(model, ask):
    @tool(final=True)
    def answer(city: str):
        return Address(city=city)

    model.script(call("answer"), call("answer", city="Oslo"))
    response = await ask(Agent(model.client(), tools=[answer]), "go", output_type=Address)
    assert (response.text, response.output, len(model.requests)) == ('{"city":"Oslo"}', Address(city="Oslo"), 2)


@pytest.mark.parametrize(
    ("limits", "runs"), [(Limits(tool_calls=3), 3), (Limits(tokens=30), 4), (Limits(model_calls=1), 2)]
)
async def test_limits_end_the_run_with_every_call_answered(model, ask, limits, runs):
    ran = []
    model.always = Say(calls=[("ping", {})] * 2)
    with pytest.raises(LimitError) as caught:
        await ask(Agent(model.client(), tools=[tool(lambda: ran.append(1), name="ping")], limits=limits), "go")
    assert len(ran) == runs
    assert len(results(caught.value.response)) == len(caught.value.response.tool_calls)


@pytest.mark.parametrize("reason", ["length", "content_filter", "refusal"])
async def test_a_call_that_the_service_stopped_does_not_run(reason):
    stopped = ChatResponse([Message("assistant", ToolCall("1", "ping", {}))], finish_reason=reason)
    response = await Agent(ScriptedClient(stopped, "ok"), tools=[tool(lambda: 1, name="ping")]).run("go")
    assert "did not run" in results(response)[0].text


async def test_a_call_in_the_input_is_history_and_never_runs(model, ask):
    ran = []
    model.script("ok")
    input = [Message("user", "go"), Message("assistant", ToolCall("1", "ping", {}))]
    await ask(Agent(model.client(), tools=[tool(lambda: ran.append(1), name="ping")]), input)
    assert ran == []
    assert "unknown" in model.tool_results()[0]


async def test_a_forced_tool_choice_ends_once_a_tool_was_called(model):
    model.script(call("ping"), "ok")
    await Agent(model.client(), tools=[tool(lambda: 1, name="ping")]).run("go", options=ChatOptions(tool_choice="ping"))
    assert [request.get("tool_choice") for request in model.requests] == [
        {"type": "function", "function": {"name": "ping"}},
        None,
    ]


async def test_a_toolset_is_read_for_each_run():
    toolset, client = SimpleNamespace(tools=[]), ScriptedClient("a", "b")
    agent = Agent(client, tools=[toolset])
    await agent.run("go")
    toolset.tools = [book]
    await agent.run("go")
    assert [[tool.name for tool in request.tools] for request in client.requests] == [[], ["book"]]


def opaque(lock: asyncio.Lock): ...
def unresolved(a: "Nowhere"): ...  # noqa: F821


@pytest.mark.parametrize(
    ("make", "complaint"),
    [
        (lambda: [book, tool(opaque, name="book")], "Two tools are named 'book'"),
        (lambda: [lambda: 1], "'<lambda>' cannot name a tool"),
        (lambda: ["book"], "not a str"),
        (lambda: book, "takes a list"),
        (lambda: [Agent(ScriptedClient())], r"as_tool\(\)"),
        (lambda: [tool(book, require_approval=True)], "Unknown tool setting 'require_approval'"),
        (lambda: [opaque], "annotations of opaque.*Lock"),
        (lambda: [unresolved], "annotations of unresolved.*Nowhere"),
    ],
)
def test_a_mistake_is_named_when_the_agent_is_made(make, complaint):
    with pytest.raises((TypeError, ValueError), match=complaint):
        Agent(ScriptedClient(), tools=make())


def test_a_renamed_tool_keeps_its_settings():
    renamed = tool(tool(book, requires_approval=True, timeout=1), name="reserve", timeout=2)
    assert (renamed.name, renamed.requires_approval, renamed.timeout) == ("reserve", True, 2)
    with pytest.raises(TypeError, match="settings anew"):
        tool(functools.partial(renamed, size=1))


async def test_a_strict_model_takes_json_values():
    class Visit(BaseModel, strict=True):
        day: date

    def plan(visit: Visit):
        return visit.day.year

    assert await tool(plan).invoke({"visit": {"day": "2030-01-02"}}) == 2030
    assert await tool(plan).invoke({"visit": Visit(day=date(2031, 1, 2))}) == 2031


async def test_huge_bytes_of_text_are_cut_too():
    assert len((await outcome(tool(lambda: b"a" * 10_000_000, name="dump"))).content) == Limits().result_chars
