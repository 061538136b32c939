"""`paging=`, `fields=`, and what code and models get of a long answer."""

import asyncio
import json

import httpx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agent_pipeline import Agent, Limits, ToolCall, ToolContext, ToolError
from agent_pipeline.testing import ScriptedClient
from openapi_plugins import OpenAPIError, Paging
from tests.support.openapi import INTEGER, STRING, Wire, document, parameter, posting, record, tool_of

LABELS = {"type": "array", "items": record(name=STRING, color=STRING)}
ANSWER = record(total=INTEGER, items={"type": "array", "items": record(id=INTEGER, title=STRING, labels=LABELS)})
RESPONSES = {"200": {"description": "OK", "content": {"application/json": {"schema": ANSWER}}}}
ISSUES = [{"id": n, "title": "x" * (n * 37 % 90), "labels": [{"name": "bug", "color": "red"}]} for n in range(120)]


def listing(*names):
    return document(parameters=[parameter(name, schema=INTEGER) for name in names], responses=RESPONSES)


def serving(records=ISSUES, cap=50, *, counts=True, names=("page", "limit")):
    def answer(request):
        page, size = int(request.url.params.get(names[0], 1)), min(int(request.url.params.get(names[1], 30)), cap)
        body = {"items": records[(page - 1) * size : page * size]}
        return httpx.Response(200, json=body, headers={"X-Total-Count": str(len(records))} if counts else {})

    return answer


async def all_of(tool, arguments=None):
    return [each async for each in tool.items(arguments or {})]


def following_notes(tool, arguments, seen):
    def reply(ctx):
        if not ctx.messages[-1].tool_results:
            return ToolCall("first", tool.name, arguments)
        result = json.loads(ctx.messages[-1].tool_results[0].text)
        data = result["data"] if "note" in result else result
        seen.extend(data["items"] if isinstance(data, dict) else data)
        wanted = "note" in result and result.get("next_arguments")
        return ToolCall(f"call{len(ctx.messages)}", tool.name, wanted) if wanted else "Done."

    return ScriptedClient(reply, repeat=True)


@pytest.mark.parametrize("result_chars", [None, 2500])
@pytest.mark.parametrize("counts", [True, False])
async def test_27_a_model_sees_every_record_of_pages_that_are_cut_or_capped(ask, result_chars, counts):
    tool, seen = tool_of(listing("page", "limit"), Wire(serving(cap=35, counts=counts))), []
    limits = Limits(result_chars=result_chars, model_calls=100)
    await ask(Agent(following_notes(tool, {"limit": 100}, seen), tools=[tool], limits=limits), "Go")
    assert seen == ISSUES


@settings(max_examples=25)
@given(
    st.integers(0, 70), st.integers(3, 60), st.integers(3, 99), st.integers(1200, 6000), st.booleans(), st.booleans()
)
async def test_27_at_any_size(count, cap, asked, result_chars, counts, all_pages):
    tool, seen = tool_of(listing("page", "limit"), Wire(serving(ISSUES[:count], cap, counts=counts)), paging=True), []
    client = following_notes(tool, {"limit": asked, "_all_pages": all_pages}, seen)
    await Agent(client, tools=[tool], limits=Limits(result_chars=result_chars, model_calls=100)).run("Go")
    assert seen == ISSUES[:count]


async def test_a_long_text_or_a_list_within_one_thing_can_be_read_to_its_end():
    context, text = ToolContext(result_chars=1000), "".join(f"{n}," for n in range(600))
    tool = tool_of(document(), Wire(lambda _: httpx.Response(200, text=text)))
    start, _, note = (await tool.invoke({}, context)).partition("\n")
    assert f'"_skip": {len(start)}.' in note
    assert text[len(start) :].startswith((await tool.invoke({"_skip": len(start)}, context)).partition("\n")[0])
    tool = tool_of(document(), Wire(lambda _: httpx.Response(200, json={"id": 1, "lines": list(range(400))})))
    first = await tool.invoke({}, context)
    second = await tool.invoke(first["next_arguments"], context)
    assert first["data"]["lines"] + second["lines"] == list(range(400))


async def test_nothing_is_cut_where_no_one_asked():
    big = list(range(50_000))
    inner = tool_of(document(), Wire(lambda _: httpx.Response(200, json=big)))

    async def count(context: ToolContext) -> int:
        return len(await inner.invoke({}, context))

    assert await inner.invoke({}) == big
    for tool, limits, expected in (inner, Limits(result_chars=None), big), (count, Limits(), 50_000):
        client = ScriptedClient(ToolCall("1", getattr(tool, "name", "count"), {}), "Done.")
        response = await Agent(client, tools=[tool], limits=limits).run("Go")
        assert json.loads(response.messages[1].tool_results[0].text) == expected
    with pytest.raises(ToolError, match="over 10 MB"):
        await tool_of(document(), Wire(httpx.Response(200, json=["x" * 11 * 2**20]))).invoke({})


async def test_calls_that_a_run_makes_for_code_get_no_notes():
    inner, results = tool_of(listing("page", "limit"), Wire(serving()), paging=True), []

    async def work(context: ToolContext) -> None:
        for key, arguments in ("one", {}), ("all", {"_all_pages": True}):
            results.append((await context.invoker.call(inner, arguments, context, key=key)).value)

    await Agent(ScriptedClient(ToolCall("1", "work", {}), "Done."), tools=[work], limits=Limits(result_chars=500)).run(
        "Go"
    )
    assert results == [{"items": ISSUES[:30]}, ISSUES]


def test_the_arguments_are_offered_only_where_they_are_asked_for_and_of_use():
    def offered(source, **options):
        return [name for name in tool_of(source, **options).parameters["properties"] if name[0] == "_"]

    assert offered(listing("page")) == []
    assert offered(listing("page"), paging=True, fields="op") == ["_all_pages", "_fields", "_skip"]
    assert offered(listing(), paging=True) == ["_skip"]
    assert offered(listing("page"), fields={"op": ["id"]}) == ["_skip"]
    assert offered(listing("$skip", "_fields"), paging=True, fields=True)[2:] == ["_all_pages", "__fields", "__skip"]
    assert offered(posting(record(offset=INTEGER, limit=INTEGER)), paging=True) == []
    words = tool_of(listing(), fields=True).parameters["properties"]["_fields"]["description"]
    assert words.endswith("id, title, labels{name,color}")


async def test_fields():
    tool = tool_of(listing("page"), wire := Wire(serving()), fields=True)
    for names in ["id", "labels.name"], ["items.id", "items[].labels[*].name"]:
        assert (await tool.invoke({"_fields": names}))["items"][1] == {"id": 1, "labels": [{"name": "bug"}]}
    assert not wire.requests[0].url.query
    with pytest.raises(ToolError, match=r"No record has the field 'lables'. They have: id, title, labels, labels.name"):
        await tool.invoke({"_fields": ["lables"]})
    assert "'lables'" in (await tool.invoke({"_fields": ["lables"]}, ToolContext(result_chars=9000)))["note"]
    with pytest.raises(ToolError, match="Nothing was sent"):
        await tool.invoke({"_fields": "id"})


async def test_fields_that_code_fixes_cannot_be_widened_and_shape_the_result():
    tool = tool_of(listing("page"), Wire(serving()), fields={True: True, "op": ["title"]})
    assert await all_of(tool) == [{"title": issue["title"]} for issue in ISSUES]
    assert list(tool.returns["properties"]["items"]["items"]["properties"]) == ["title"]
    with pytest.raises(ToolError, match="not an argument"):
        await tool.invoke({"_fields": ["id"]})


async def test_a_change_is_never_reported_as_failed_or_to_be_repeated():
    source = document("post", responses=RESPONSES)
    tool = tool_of(source, wire := Wire(lambda _: httpx.Response(200, json={"items": ISSUES})), fields=True)
    assert await tool.invoke({"_fields": ["nothing"]}) == {"items": ISSUES}
    assert "next_arguments" not in await tool.invoke({}, ToolContext(result_chars=2000))
    assert len(wire.requests) == 2


@pytest.mark.parametrize("trouble", [lambda _: httpx.Response(403), lambda _: asyncio.Event().wait()])
async def test_all_pages_says_where_it_stopped(trouble):
    wire = Wire(lambda request: trouble(request) if request.url.params.get("page") == "3" else serving()(request))
    tool = tool_of(listing("page"), wire, paging=True, timeout=1.5)
    result = await tool.invoke({"_all_pages": True}, ToolContext(result_chars=50_000))
    assert (result["data"], result["total"]) == (ISSUES[:60], 120)
    assert await all_of(tool_of(listing("page"), Wire(serving()), paging=True), result["next_arguments"]) == ISSUES[60:]


async def changing(change, *, counts):
    """The records of a list that is changed between two of its pages."""
    records = list(ISSUES)
    pages = tool_of(listing("page"), Wire(serving(records, counts=counts))).items({})
    first = [await anext(pages) for _ in range(31)]
    change(records)
    return first + [each async for each in pages]


async def test_a_list_that_changes_gives_each_record_once_or_an_error():
    assert await changing(lambda records: records.insert(0, {"id": -1}), counts=False) == ISSUES
    with pytest.raises(ToolError, match="counts 120 records"):
        await changing(lambda records: records.pop(0), counts=True)


async def test_paging_states_what_cannot_be_found_out():
    def answer(request):
        start = int(request.url.params.get("wo", 0))
        body = {"a": [{"x": 1}], "b": {"c": ISSUES[start : start + 50]}, "z": start + 50 if start < 100 else None}
        return httpx.Response(200, json=body, headers={"Z": f"?wo={start + 50}"} if start < 100 else {})

    with pytest.raises(ToolError, match=r"several lists.*Paging"):
        await all_of(tool_of(listing("wo"), Wire(answer)))
    for stated in {"offset": "wo"}, {"cursor": "wo", "next": "z"}, {"next": "header:Z"}, {"cursor": "wo", "key": "id"}:
        assert (
            await all_of(tool_of(listing("wo"), Wire(answer), paging={"op": Paging(records="b.c", **stated)})) == ISSUES
        )
    whole = {"op": Paging(records="b.c", single_page=True)}
    assert await all_of(tool_of(listing("page"), Wire(answer), paging=whole)) == ISSUES[:50]


async def test_a_stated_next_that_holds_no_url_names_the_remedy():
    wire = Wire(lambda _: httpx.Response(200, json={"items": ISSUES[:5], "following": 2}))
    with pytest.raises(ToolError, match=r"next='following'.* no URL.*cursor="):
        await all_of(tool_of(listing("page"), wire, paging={"op": Paging(next="following")}))


def test_faulty_options_are_refused_at_once():
    with pytest.raises(OpenAPIError, match="Did you mean 'page'"):
        tool_of(listing("page"), paging={"op": Paging(page="pages")})
    with pytest.raises(TypeError, match="a list of names"):
        tool_of(listing("page"), fields={"op": "id"})
    with pytest.raises(ValueError, match="only one"):
        Paging(page="a", offset="b")


async def test_a_link_keeps_fixed_arguments_and_its_secret_stays_out_of_the_notes():
    def answer(request):
        is_first = "c" not in request.url.params
        if not is_first and "state" in request.url.params:
            return httpx.Response(400)
        return httpx.Response(
            200, json={"items": [{"id": is_first + 0}], "next": "?c=abc&key=hunter2hunter2" if is_first else None}
        )

    source = document(parameters=[parameter("tenant"), parameter("state"), parameter("key")])
    tool = tool_of(source, wire := Wire(answer), fixed_arguments={"tenant": "ours", "key": "hunter2hunter2"})
    assert await all_of(tool, {"state": "open"}) == [{"id": 1}, {"id": 0}]
    assert wire.requests[-1].url.query == b"c=abc&key=hunter2hunter2&tenant=ours"
    assert "hunter2" not in str(await tool.invoke({}, ToolContext(result_chars=2000)))
