from collections import defaultdict

import pytest
from pydantic import BaseModel

from agent_pipeline import (
    Agent,
    ChatClient,
    FallbackClient,
    Progress,
    ToolCall,
    ToolContext,
    ToolResult,
    buffered,
    live,
    text_filter,
)
from agent_pipeline.testing import ScriptedClient


async def passing(ctx, call_next):
    return await call_next(ctx)


async def count(context: ToolContext):
    await context.report("1 of 2")
    return "counted"


def asking(name, *ids):
    return [ToolCall(id, name, {"input": f"key sk-{id} 123 end"}) for id in ids]


def office(**guards):
    """Two parallel calls of a clerk, each of which asks a scribe who repeats what it is told."""
    scribe = Agent(ScriptedClient(lambda ctx: ctx.input[0].text, repeat=True), name="scribe")

    def clerk_says(ctx):
        if ctx.messages[-1].role == "tool":
            return ctx.input[0].text
        return [ToolCall("s", "scribe", {"input": "copy"}), ToolCall("c", "count", {})]

    clerk = Agent(ScriptedClient(clerk_says, repeat=True), name="clerk", tools=[scribe.as_tool(), count])
    return Agent(ScriptedClient(asking("clerk", "a", "b"), "Done."), tools=[clerk.as_tool()], **guards)


async def heard(agent, **kwargs):
    async with agent.stream("go", session="s", **kwargs) as stream:
        return [update async for update in stream]


def texts(updates):
    by_origin = defaultdict(str)
    for update in updates:
        by_origin[update.path, update.call_ids] += update.text
    return {origin: text for origin, text in by_origin.items() if text}


async def test_a_nested_stream_says_where_each_update_comes_from():
    agent = office()
    updates = await heard(agent, nested=True)
    assert texts(updates) == {
        (("clerk", "scribe"), ("a", "s")): "copy",
        (("clerk", "scribe"), ("b", "s")): "copy",
        (("clerk",), ("a",)): "key sk-a 123 end",
        (("clerk",), ("b",)): "key sk-b 123 end",
        ((), ()): "Done.",
    }
    progress = [(update.part, update.path, update.call_ids) for update in updates if isinstance(update.part, Progress)]
    assert sorted(progress, key=repr) == [(Progress("1 of 2"), ("clerk",), (id, "c")) for id in "ab"]
    assert "1 of 2" not in str(await agent.history.export_session("s"))


async def test_without_nested_a_stream_holds_only_the_agents_own_updates():
    own = [update for update in await heard(office(), nested=True) if not update.call_ids]
    assert sorted(map(repr, await heard(office()))) == sorted(map(repr, own))


async def test_text_filter_rewrites_each_calls_text_separately():
    found = texts(await heard(office(middleware=[text_filter(r"sk-\w \d+", "*", max_length=10)]), nested=True))
    assert [found[("clerk",), (id,)] for id in "ab"] == ["key * end"] * 2


@pytest.mark.parametrize(
    "guards",
    [
        {"middleware": [buffered(passing)]},
        {"chat_middleware": [buffered(passing)]},
        {"chat_middleware": [text_filter("x", "y")]},
        {"function_middleware": [passing]},
    ],
)
async def test_no_nested_text_gets_around_a_guard(guards):
    updates = await heard(office(**guards), nested=True)
    assert texts(updates) == {((), ()): "Done."}
    assert not any(update.part.text for update in updates if update.path and isinstance(update.part, ToolResult))


@pytest.mark.parametrize("level", ["middleware", "chat_middleware", "function_middleware"])
async def test_live_middleware_lets_nested_text_pass(level):
    assert len(texts(await heard(office(**{level: [live(passing)]}), nested=True))) == 5


class City(BaseModel):
    name: str
    people: int


@pytest.mark.parametrize("level", ["middleware", "chat_middleware"])
@pytest.mark.parametrize("guard", [live(passing), buffered(passing), text_filter("never", "", max_length=5)])
async def test_partial_output_starts_anew_with_a_repair(level, guard):
    right = '{"name": "Oslo by the fjord", "people": 700000}'
    agent = Agent(ScriptedClient('{"town": "Bergen"}', right), **{level: [guard]})
    answer, partials = "", []
    async with agent.stream("go", output_type=City) as stream:
        assert stream.partial is None
        async for update in stream:
            answer = update.text if update.restarts else answer + update.text
            partials.append(stream.partial)
    assert (answer, partials[-1]) == (right, stream.response.output.model_dump())
    assert not any(partial and "town" in partial and "name" in partial for partial in partials)


@pytest.mark.parametrize("answer", ['{"value": ["a b", "c"]}', '```json\n["a b", "c"]\n```'])
async def test_partial_output_grows_as_plain_values(answer):
    client = ScriptedClient(["Let me count. ", ToolCall("1", "count", {})], answer)
    async with Agent(client, tools=[count]).stream("go", output_type=list[str]) as stream:
        partials = [stream.partial async for _ in stream]
    assert [value for index, value in enumerate(partials) if value and value not in partials[:index]] == [
        ["a"],
        ["a b"],
        ["a b", "c"],
    ]


async def test_a_filter_rewrites_an_inner_agents_answer_where_it_comes_as_a_nested_result():
    updates = await heard(office(middleware=[text_filter("copy", "[hidden]")]), nested=True)
    results = [u.part.text for u in updates if u.path and isinstance(u.part, ToolResult) and u.part.call_id == "s"]
    assert results == ["[hidden]", "[hidden]"]


async def test_a_guard_within_a_fallback_client_stops_nested_text_too():
    agent = office()
    agent.client = FallbackClient([ChatClient(agent.client, chat_middleware=[text_filter("sk-", "")])])
    assert "".join(update.text for update in await heard(agent, nested=True)) == "Done."
