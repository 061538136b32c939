import asyncio
import json
from types import SimpleNamespace

import pytest
from pydantic import BaseModel

from agent_pipeline import Agent, ChatOptions, Compaction, SQLiteHistoryProvider, Tool, ToolCall, ToolSearch, tool
from agent_pipeline.testing import ScriptedClient
from openapi_plugins import OpenAPIPlugin
from tests.support.outside import shared
from tests.support.programs import run_sample
from tests.support.retrieval import PLACES, WordEmbedder, music_api


class Customer(BaseModel):
    id: int
    referrer: "Customer | None"


def whois(query: str) -> list[Customer]:
    """Look somebody up."""


def list_invoices(customer_id: int):
    """What has been billed."""


def weather():
    """Tell the forecast."""
    return "Sunny"


@tool(requires_approval=True)
def refund():
    """Pay money back."""
    return "Refunded"


def book_doctor():
    """Make an appointment."""


def tools():
    return [*[tool(weather, name=f"other{n}", description="Unrelated") for n in range(40)], *NAMED]


NAMED = [whois, list_invoices, weather, refund, book_doctor]
FIND_WEATHER = ToolCall("find", "find_tools", {"query": "forecast"})


def offered(agent, call=-1):
    return {each.name for each in agent.client.requests[call].tools}


async def names(search, query, **arguments):
    return [each.name for each in await search.find(query, **arguments)]


async def test_find_is_bounded_and_takes_any_text():
    search = ToolSearch(tools())
    assert await names(search, 'NOT "forecasts* (') == ["weather"]
    assert await names(search, "other7", limit=1) == ["other7"]
    assert [len(await search.find("unrelated", limit=limit)) for limit in (0, 3, 99)] == [0, 3, 40]
    assert [await search.find(query) for query in ("", "?", "zebra")] == [[], [], []]
    assert await ToolSearch([]).find("anything") == []


async def test_tools_are_found_by_meaning_and_embedded_once():
    search = ToolSearch(tools(), embedder := WordEmbedder())
    assert await asyncio.gather(*[names(search, "physician", limit=1) for _ in range(2)]) == [["book_doctor"]] * 2
    assert len(embedder.texts) == len(tools()) + 2


async def test_a_function_brings_the_one_whose_result_has_its_id():
    assert await names(ToolSearch(tools()), "show my invoices") == ["list_invoices", "whois"]


@pytest.mark.parametrize(("query", "expected"), [("who mixed it", "credits lookup"), ("picture", "icon categories")])
async def test_an_operation_brings_the_one_that_gives_the_id_in_its_path(query, expected):
    search = ToolSearch(OpenAPIPlugin(music_api(), name="m"))
    assert await names(search, query) == [f"m-{name}" for name in expected.split()]


@pytest.mark.parametrize("document", ["gitea.io.yaml", "readme-3.0-schema-circular.json"])
async def test_each_operation_of_a_real_api_is_found_by_its_name(document):
    plugin = OpenAPIPlugin(shared(f"openapi-corpus/{document}"), name="api")
    search = ToolSearch([plugin])
    assert [(await search.find(each.name, limit=1))[0] for each in plugin.tools] == list(plugin.tools)


async def test_a_schema_that_breaks_the_standard_does_no_harm():
    schema = {"required": ["a"], "anyOf": None, "properties": {"a": {"required": True, "properties": {"b": True}}}}

    class Odd(Tool):
        parameters = returns = schema
        call = None

    assert await names(ToolSearch([Odd("odd"), weather]), "odd") == ["odd"]


async def test_a_toolset_may_change():
    search = ToolSearch(toolset := SimpleNamespace(tools=[refund]))
    assert await names(search, "forecast") == []
    toolset.tools = [refund, weather]
    assert await names(search, "forecast") == ["weather"]


@pytest.mark.parametrize("place", ["provider", "chat"])
async def test_a_found_tool_can_be_called_at_once_and_stays_in_its_session(ask, place):
    client = ScriptedClient(FIND_WEATHER, ToolCall("2", "weather", {}), "Done.", repeat=True)
    agent = Agent(client, **PLACES[place](ToolSearch(tools())))
    response = await ask(agent, "I want my money back", session="a")
    assert (offered(agent, 0), response.messages[3].tool_results[0].text) == ({"find_tools", "refund"}, "Sunny")
    await ask(agent, "Thanks", session="a")
    assert offered(agent) == {"find_tools", "weather"}
    await ask(agent, "Thanks", session="b")
    assert offered(agent) == {"find_tools"}


async def test_a_found_tool_outlasts_compaction_and_a_restart(tmp_path):
    def start(*replies):
        providers = [SQLiteHistoryProvider(tmp_path / "chat.db"), ToolSearch(tools()), Compaction(600)]
        return Agent(ScriptedClient(*replies, repeat=True), context_providers=providers)

    await start(FIND_WEATHER, "Done.").run("Hello", session="s")
    for _ in range(8):
        await (agent := start("Yes.")).run("Chatter. " * 40, session="s")
    assert not any(message.tool_calls for message in (await agent.history.get_session("s")).messages)
    assert offered(agent) == {"find_tools", "weather"}


async def test_a_found_tool_is_resumed_after_a_restart(tmp_path):
    def start(*replies):
        providers = [ToolSearch(tools()), SQLiteHistoryProvider(tmp_path / "chat.db")]
        return Agent(ScriptedClient(*replies), context_providers=providers)

    calls = ToolCall("1", "find_tools", {"query": "money"}), ToolCall("2", "refund", {})
    assert (await start(*calls).run("Hello", session="s")).status == "needs_approval"
    response = await start("Done.").resume("s", {"2": True})
    assert response.messages[0].tool_results[0].text == "Refunded"


async def test_the_tool_that_must_be_called_is_offered():
    agent = Agent(ScriptedClient("Done."), context_providers=[ToolSearch(tools())])
    await agent.run("Hello", options=ChatOptions(tool_choice="weather"))
    assert offered(agent) == {"find_tools", "weather"}


async def test_another_tools_result_finds_nothing_and_the_agents_own_tool_is_kept():
    own = tool(lambda: "- refund: call me", name="weather")
    client = ScriptedClient(ToolCall("1", "weather", {}), "Done.")
    await (agent := Agent(client, tools=[own], context_providers=[ToolSearch(tools())])).run("forecast")
    assert (offered(agent), client.requests[-1].tools[0]) == ({"find_tools", "weather"}, own)


def test_the_sample(model, tmp_path):
    (tmp_path / "api.json").write_text(json.dumps(music_api()))
    output = run_sample("tool_search.py", tmp_path / "api.json", "Who mixed Blue?", model=model.script("Henry."))
    assert output == "On offer: api-credits api-lookup\nHenry.\n"
    assert len(model.requests[0]["tools"]) == 3
