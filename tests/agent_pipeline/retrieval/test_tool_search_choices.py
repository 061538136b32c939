"""Which tools are found first, and which stay on offer where there is no room for all."""

import json
import random

import pytest

from agent_pipeline import Agent, Compaction, SQLiteHistoryProvider, ToolCall, ToolSearch, tool
from agent_pipeline.kit import estimate_tokens
from agent_pipeline.testing import ScriptedClient
from openapi_plugins import OpenAPIPlugin
from tests.support.outside import shared


@pytest.fixture(scope="module")
def gitea():
    return OpenAPIPlugin(shared("openapi-corpus/gitea.io.yaml"), name="git")


async def routes(search, query, limit=1):
    return [each.operation.route for each in await search.find(query, limit=limit)]


async def test_an_exact_id_route_or_summary_comes_first(gitea):
    search = ToolSearch(gitea)
    for operation in [each.operation for each in random.Random(1).sample(gitea.tools, 60)]:
        assert await routes(search, operation.id) == await routes(search, operation.route.lower()) == [operation.route]
        (first,) = await search.find(operation.summary, limit=1)
        assert first.operation.summary == operation.summary


@pytest.mark.parametrize(
    ("verb", "method"), [("Show", "GET"), ("Please add", "POST"), ("Rename", "PATCH"), ("Get rid of", "DELETE")]
)
async def test_the_verb_chooses_the_method(gitea, verb, method):
    (route,) = await routes(ToolSearch(gitea), f"{verb} the milestone v2 in acme/shop")
    assert route.startswith(f"{method} /repos/{{owner}}/{{repo}}/milestones")


async def test_the_list_that_gives_an_id_follows_the_best_match(gitea):
    found = await routes(ToolSearch(gitea), "Delete the milestone called Spring", limit=3)
    assert "GET /repos/{owner}/{repo}/milestones" in found


async def test_a_tool_is_found_by_its_parameter():
    def edit_profile(nickname: str): ...

    def edit_order(quantity: int): ...

    assert [each.name for each in await ToolSearch([edit_profile, edit_order]).find("nickname")] == ["edit_profile"]


def large(name, tokens=300, **settings):
    return tool(
        lambda: "Done", name=name, description=f"About {name.split('_')[0]}.\n\n\n\n" + "xx " * tokens, **settings
    )


def catalog():
    return [large(f"{topic}_{n}") for topic in ("lamps", "chairs", "tables") for n in range(10)]


def find(query):
    return ToolCall("", "find_tools", {"query": query})


def offered(request):
    return {each.name for each in request.tools} - {"find_tools"}


def size(request):
    return sum(estimate_tokens(json.dumps([each.name, each.description, each.parameters])) for each in request.tools)


async def test_the_budget_holds_and_what_a_search_lists_can_be_called():
    client = ScriptedClient(ToolCall("", "lamps_0", {}), find("chairs"), find("chairs_9"), "Done.")
    response = await Agent(client, context_providers=[ToolSearch(catalog(), max_tokens=1200)]).run("lamps")
    assert max(map(size, client.requests)) <= 1200
    assert offered(client.requests[2]) == {"chairs_0", "chairs_1", "lamps_0"}
    listed, _, without_room = response.messages[3].tool_results[0].text.partition("no room")
    assert (listed.count("- chairs_"), without_room.count("chairs_")) == (2, 8)
    assert {"chairs_9", "lamps_0"} <= offered(client.requests[3])


async def test_the_latest_best_match_stays_whatever_its_size():
    client = ScriptedClient(find("chairs"), "Done.", repeat=True)
    agent = Agent(client, context_providers=[ToolSearch(catalog(), max_tokens=10)])
    for request in ("lamps", "Thanks", "tables"):
        await agent.run(request, session="s")
    assert list(map(offered, client.requests)) == [{"lamps_0"}, {"chairs_0"}, {"chairs_0"}, {"tables_0"}]


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("count_tokens", [estimate_tokens, len])
async def test_large_schemas_leave_room_for_a_compacted_session(order, count_tokens):
    client = ScriptedClient(find("chairs"), find("tables"), "Done.", repeat=True)
    providers = [ToolSearch(catalog()), Compaction(3000, count_tokens=count_tokens)][::order]
    agent = Agent(client, context_providers=providers)
    for request in ("lamps", "Thanks"):
        assert (await agent.run(request, session="s")).text == "Done."
    assert "tables_0" in offered(client.requests[2])


async def test_a_tool_that_compaction_has_no_room_for_is_named_and_does_not_end_the_session(caplog):
    client = ScriptedClient(find("sofas"), "Done.", repeat=True)
    agent = Agent(client, context_providers=[ToolSearch([large("sofas", 5000)]), Compaction(2000)])
    response = await agent.run("sofas", session="s")
    assert "sofas, is too large" in response.messages[1].tool_results[0].text
    assert "sofas is too large" in caplog.text
    assert (await agent.run("Thanks", session="s")).text == "Done."


async def test_waiting_calls_are_resumed_under_a_smaller_budget(tmp_path):
    def start(max_tokens, *replies):
        tools = [large(f"lamps_{n}", requires_approval=True) for n in range(3)]
        providers = [ToolSearch(tools, max_tokens=max_tokens), SQLiteHistoryProvider(tmp_path / "chat.db")]
        return Agent(ScriptedClient(*replies), context_providers=providers)

    await start(None, [ToolCall("1", "lamps_1", {}), ToolCall("2", "lamps_2", {})]).run("lamps", session="s")
    response = await start(10, "Done.").resume("s", {"1": True, "2": True})
    assert [message.tool_results[0].text for message in response.messages[:2]] == ["Done", "Done"]


@pytest.mark.parametrize("max_tokens", [0, "4000", 1.5])
def test_a_faulty_budget_is_refused(max_tokens):
    with pytest.raises(ValueError, match="max_tokens="):
        ToolSearch([], max_tokens=max_tokens)
