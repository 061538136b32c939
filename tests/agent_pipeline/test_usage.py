from decimal import Decimal

import pytest

from agent_pipeline import (
    Agent,
    AgentResponse,
    BaseAgent,
    ChatContext,
    ChatResponse,
    Compaction,
    ContextProvider,
    FallbackClient,
    LimitError,
    Limits,
    MemoryProvider,
    Message,
    ModelError,
    Prices,
    SQLiteIndex,
    Team,
    ToolCall,
    Usage,
    live,
)
from agent_pipeline.testing import ScriptedClient
from agent_providers.openai import OpenAIChatClient
from tests.support.programs import run_python

PING, ASK = ToolCall("1", "ping", {}), ToolCall("1", "inner", {"input": "go"})
DOLLAR_A_TOKEN = Prices(input=1_000_000, output=1_000_000)


def ping():
    return "pong"


def model(name, *contents, usage=None, **settings):
    usage = usage or Usage(10, 0)
    replies = [ChatResponse([Message("assistant", content)], usage=usage, model=name) for content in contents]
    return ScriptedClient(*replies, repeat=True, **settings)


async def test_usage_by_model_covers_agents_used_as_tools(ask):
    inner = Agent(model("small", PING, "ok", prices=Prices(1, 2)), name="inner", tools=[ping])
    response = await ask(Agent(model("large", ASK, "ok", prices=Prices(10, 20)), tools=[inner.as_tool()]), "go")
    assert response.usage_by_model == {"large": Usage(20, 0), "small": Usage(20, 0)}
    assert (response.usage, response.cost) == (Usage(40, 0), Decimal("0.00022"))


async def test_cost_comes_from_the_bundled_table_call_by_call():
    """Claude Sonnet 4.5 lists $3 and $15 a million, $0.30 and $3.75 for the cache, and more past 200,000 tokens."""
    usage = Usage(150_000, 1000, cached_tokens=100_000, cache_write_tokens=10_000)
    response = await Agent(model("claude-sonnet-4-5-20250929", PING, "ok", usage=usage), tools=[ping]).run("go")
    assert response.cost == 2 * (Decimal("0.12") + Decimal("0.015") + Decimal("0.03") + Decimal("0.0375"))
    assert (await Agent(model("no-such-model", "ok")).run("go")).cost is None


async def test_a_clients_prices_override_the_table_and_follow_a_fallback(model):
    model.script("ok")
    client = OpenAIChatClient("gpt-4o", base_url=model.url, prices=DOLLAR_A_TOKEN)
    response = await Agent(FallbackClient([ScriptedClient(ModelError("down")), client])).run("go")
    assert response.cost == response.usage.total_tokens > 0


def test_the_table_is_imported_only_when_a_cost_is_asked_for():
    program = "import sys, agent_pipeline as a, agent_pipeline.testing as t; r = a.Agent(t.ScriptedClient('a'))"
    program += ".run_sync('b'); r.usage_by_model; print('genai_prices' in sys.modules, r.cost)"
    assert run_python("-c", program).split() == ["False", "None"]


@pytest.mark.parametrize("level", ["middleware", "chat_middleware"])
async def test_usage_that_a_middleware_adds_counts_once(ask, level):
    @live
    async def judge(ctx, call_next):
        response = await call_next(ctx)
        return response.replace(usage=response.usage + Usage(5, 0))

    inner = Agent(model("m", "ok", prices=DOLLAR_A_TOKEN), name="inner", **{level: [judge]})
    response = await ask(inner, "go")
    assert (response.usage, response.usage_by_model, response.cost) == (Usage(15, 0), {"m": Usage(15, 0)}, 15)
    assert (await ask(Agent(model("m", ASK, "ok"), tools=[inner.as_tool()]), "go")).usage == Usage(35, 0)


async def test_a_second_model_in_a_middleware_counts_under_its_own_name():
    async def judge(ctx, call_next):
        verdict = await model("judge", "fine").get_response(ctx)
        ctx.run.add_usage(await model("other", "fine").get_response(ChatContext("Is it?")))
        response = await call_next(ctx)
        return response.replace(usage=response.usage + verdict.usage)

    response = await Agent(model("m", "ok"), chat_middleware=[judge]).run("go")
    assert response.usage_by_model == dict.fromkeys(["judge", "other", "m"], Usage(10, 0))


@pytest.mark.parametrize("as_middleware", [False, True])
async def test_the_models_of_context_providers_count(as_middleware):
    memory = MemoryProvider(SQLiteIndex(":memory:"), client=model("distiller", '{"add": [], "remove": []}'))
    settings = {"middleware": [memory.as_agent_middleware()]} if as_middleware else {"context_providers": [memory]}
    response = await Agent(model("m", "ok"), **settings).run("I like tea", user="ada")
    assert (response.usage, list(response.usage_by_model)) == (Usage(20, 0), ["m", "distiller"])


async def test_a_summary_counts():
    agent = Agent(model("m", "ok"), context_providers=[Compaction(200, client=model("writer", "Summary."))])
    responses = [await agent.run("word " * 40, session="s") for _ in range(4)]
    assert any("writer" in response.usage_by_model for response in responses)


@pytest.mark.parametrize("limits", [Limits(tokens=35), Limits(cost=35), Limits(cost=Decimal("30.5"))])
async def test_an_agent_used_as_a_tool_is_within_its_callers_limits(ask, limits):
    inner = Agent(model("m", PING, prices=DOLLAR_A_TOKEN), name="inner", tools=[ping])
    with pytest.raises(LimitError) as caught:
        await ask(Agent(model("m", ASK, prices=DOLLAR_A_TOKEN), tools=[inner.as_tool()], limits=limits), "go")
    assert (len(inner.client.requests), caught.value.response.usage) == (3, Usage(40, 0))


async def test_a_run_in_a_users_own_code_is_a_run_of_its_own():
    async def inner(input: str):
        return (await Agent(model("m", "ok", usage=Usage(1000, 0))).run(input)).text

    assert (await Agent(model("m", ASK, "ok"), tools=[inner], limits=Limits(tokens=50)).run("go")).usage == Usage(20, 0)


async def test_an_unknown_price_under_a_limit_on_cost_is_an_error():
    with pytest.raises(LimitError, match="price of the model 'mine' is unknown"):
        await Agent(model("mine", "ok"), limits=Limits(cost=1)).run("go")


async def test_a_kind_of_agent_that_names_no_model_has_usage_and_no_cost():
    class Remote:
        async def respond(self, ctx):
            return AgentResponse([Message("assistant", "ok")], usage=Usage(3, 4))

    response = await BaseAgent(Remote()).run("go")
    assert (response.usage, response.cost) == (Usage(3, 4), None)


@pytest.mark.parametrize("make", [lambda: Limits(cost=-1), lambda: Limits(cost="1"), lambda: Prices(1, float("nan"))])
def test_a_wrong_amount_is_named(make):
    with pytest.raises(ValueError, match="number of dollars"):
        make()


@pytest.mark.parametrize("tries", [1, 2])
@pytest.mark.parametrize("place", ["alone", "tool", "team"])
async def test_a_response_that_a_middleware_builds_anew_is_counted_once_under_its_model(place, tries):
    @live
    async def rebuild(ctx, call_next):
        responses = [await call_next(ctx) for _ in range(tries)]
        return AgentResponse(responses[-1].messages, usage=sum((each.usage for each in responses), Usage(5, 0)))

    agent = inner = Agent(model("small", "Done.", prices=DOLLAR_A_TOKEN), name="inner", middleware=[rebuild])
    if place == "tool":
        agent = Agent(model("large", ASK, "Done.", prices=Prices(0, 0)), name="inner", tools=[inner.as_tool()])
    response = await (Team([inner]) if place == "team" else agent).run("go")
    assert response.usage_by_model["small"] == Usage(10 * tries + 5, 0)
    assert (response.cost, response.author) == (10 * tries + 5, "inner")


async def test_a_response_that_an_override_of_run_builds_anew_is_counted_once():
    class Terse(Agent):
        async def run(self, input, **kwargs):
            return AgentResponse([Message("assistant", "Ok.")], usage=(await super().run(input, **kwargs)).usage)

    inner = Terse(model("small", "Done."), name="inner")
    response = await Agent(model("large", ASK, "Done."), tools=[inner.as_tool()]).run("go")
    assert response.usage_by_model == {"large": Usage(20, 0), "small": Usage(10, 0)}


async def test_no_model_call_follows_once_a_provider_has_used_up_the_limit_while_preparing_it():
    class Asks(ContextProvider):
        async def before_model_call(self, ctx):
            await model("small", "A summary.").get_response(ctx)
            return ctx

    agent = Agent(model("large", "Done."), context_providers=[Asks()], limits=Limits(tokens=10))
    with pytest.raises(LimitError):
        await agent.run("go")
    assert not agent.client.requests
