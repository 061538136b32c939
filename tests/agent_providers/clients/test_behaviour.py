"""One suite of behaviour, over every client."""

import asyncio
import json

import httpx
import pytest
from pydantic import BaseModel, Field

from agent_pipeline import (
    Agent,
    AuthenticationError,
    ChatContext,
    ChatOptions,
    ContextWindowError,
    IncompleteResponseError,
    ModelError,
    RateLimitError,
    Reasoning,
    Usage,
)
from agent_pipeline.errors import NoAnswerError
from tests.support.model_server import HANG_UP, STALL, Raw, failure
from tests.support.vendor_answers import Answer
from tests.support.vendors import KEY

PARIS = ("call_1", "weather", {"city": "Paris"})


@pytest.fixture
def asked():
    return []


@pytest.fixture
def weather(asked):
    async def weather(city: str) -> str:
        """The weather in a city."""
        asked.append(city)
        return f"Sunny in {city}"

    return weather


async def stream(agent, input="hi"):
    async with agent.stream(input) as updates:
        return [update.part async for update in updates]


async def test_text_reasoning_and_usage(vendor, ask):
    vendor.script(Answer("Grüß dich \u2028 🌞", thought="A greeting."))
    response = await ask(Agent(vendor.client(), instructions="Be brief."), "hi")
    assert (response.text, response.finish_reason) == ("Grüß dich \u2028 🌞", "stop")
    assert response.messages[0].parts[0].text == "A greeting."
    writes, reasoning = int("gemini" not in vendor.name), 2 * (vendor.name != "bedrock")
    assert response.usage == Usage(10, 5, cached_tokens=4, reasoning_tokens=reasoning, cache_write_tokens=writes)
    assert "Be brief." in vendor.sent


async def test_a_stream_is_asked_for_only_when_someone_listens(vendor):
    agent = Agent(vendor.script("one", Answer("Hello", thought="Hmm...")).client())
    await agent.run("hi")
    assert not vendor.was_asked_to_stream()
    parts = await stream(agent)
    assert [(isinstance(p, Reasoning), p.text) for p in parts] == [(1, "Hmm"), (1, "..."), (0, "Hel"), (0, "lo")]
    assert vendor.connections == 1


async def test_a_server_may_answer_whole_when_asked_for_a_stream_or_lose_the_content_type(vendor):
    body, stream_events = vendor.api.render(Answer("Hello"))
    untyped = vendor.events(*stream_events)
    untyped.headers = {}
    agent = Agent(vendor.script(Raw([json.dumps(body).encode()]), untyped).client())
    assert [part.text for part in await stream(agent)] == ["Hello"]
    assert [part.text for part in await stream(agent)] == ["Hel", "lo"]


async def test_the_response_names_its_model_and_id(vendor):
    response = await vendor.script("hi").client().get_response(ChatContext("hi"))
    assert (response.model, response.id) == ("test", None if vendor.name == "bedrock" else "r1")


async def test_parallel_calls_run_and_their_reasoning_goes_back(vendor, ask, weather, asked):
    calls = [PARIS, ("call_2", "weather", {"city": "Oslo"})]
    vendor.script(Answer("Let me look.", calls, thought="Two cities."), "Both sunny.")
    response = await ask(Agent(vendor.client(), tools=[weather]), "hi")
    assert (response.text, sorted(asked)) == ("Both sunny.", ["Oslo", "Paris"])
    assert vendor.sent.index("Sunny in Paris") < vendor.sent.index("Sunny in Oslo")
    assert vendor.sent.count(Answer.signature) == 1


@pytest.mark.parametrize("choice", ["auto", "none", "required", "weather"])
async def test_tool_choice(vendor, weather, choice):
    options = ChatOptions(tool_choice=choice, temperature=0.5, max_output_tokens=77)
    await Agent(vendor.script("ok").client(), tools=[weather], options=options).run("hi")
    request = vendor.requests[-1]
    config = request.get("tool_choice") or request.get("toolConfig")
    if vendor.name == "bedrock" and choice in ("auto", "none"):  # The first is its default, and it lacks the second.
        assert list(config or ()) == (["tools"] if choice == "auto" else [])
    else:
        sent = json.dumps(config["toolChoice"] if vendor.name == "bedrock" else config).lower()
        assert choice in sent or (choice == "required" and '"any"' in sent)
    assert ": 0.5" in vendor.sent
    assert ": 77" in vendor.sent


class Place(BaseModel):
    name: str = Field(min_length=2)
    population: int | None = None


class Trip(BaseModel):
    start: Place = Field(description="Where it begins.")
    stops: list[Place] = []


class Tree(BaseModel):
    children: list["Tree"]


@pytest.mark.parametrize(
    ("output_type", "answer", "expected"),
    [
        (Trip, '{"start": {"name": "Oslo"}}', Trip(start=Place(name="Oslo"))),
        (Tree, '{"children": [{"children": []}]}', Tree(children=[Tree(children=[])])),
        (dict[str, int], '{"a": 1}', {"a": 1}),
        (tuple[int, str], '{"value": [1, "a"]}', (1, "a")),
    ],
)
async def test_structured_output(vendor_or_preset, weather, output_type, answer, expected):
    vendor = vendor_or_preset.script(answer, answer)
    for tools in ([], [weather]):
        response = await Agent(vendor.client(), tools=tools).run("hi", output_type=output_type)
        assert response.output == expected
        assert "schema" in json.dumps(vendor.requests[-1] | {"tools": None, "toolConfig": None}).lower()


async def test_the_model_reads_what_is_said_of_a_nested_field(vendor):
    await Agent(vendor.script('{"start": {"name": "Oslo"}}').client()).run("hi", output_type=Trip)
    assert "Where it begins." in vendor.sent


@pytest.mark.parametrize("end", ["length", "content_filter", "refusal"])
async def test_an_answer_that_did_not_simply_end_says_so(vendor, ask, end):
    response = await ask(Agent(vendor.script(Answer("No", end=end)).client()), "hi")
    kinds = {"anthropic": "refusal", "gemini": "content_filter", "bedrock": "content_filter"}
    only_kind = kinds.get(vendor.api.render.__name__, end)
    assert (response.text, response.finish_reason) == ("No", end if end == "length" else only_kind)


async def test_a_session_goes_on_after_an_empty_answer(vendor):
    agent = Agent(vendor.script(Answer(end="content_filter"), "ok").client())
    assert (await agent.run("one", session="s")).finish_reason != "stop"
    assert (await agent.run("two", session="s")).text == "ok"


async def test_the_start_of_a_request_keeps_its_bytes(vendor, weather):
    bodies = []

    async def note(request):
        bodies.append(request.content)

    vendor.script(Answer(calls=[PARIS], thought="Look."), "Sunny.", "Yes.")
    async with httpx.AsyncClient(event_hooks={"request": [note]}, trust_env=False) as http_client:
        agent = Agent(vendor.client(http_client=http_client), instructions="Be brief.", tools=[weather])
        await agent.run("Paris?", session="s")
        await agent.run("Sure?", session="s")
    assert bodies[1].startswith(bodies[0].removesuffix(b"]}"))
    assert bodies[2].startswith(bodies[1].removesuffix(b"]}"))


async def test_extra_fields_are_merged_and_extra_tools_added(vendor, weather):
    body, _ = vendor.api.render(Answer("ok"))
    tools = {"tools": [{"type": "web_search"}]}
    extra = {"generationConfig": {"topK": 3}, "model": None} | (
        {"toolConfig": tools} if vendor.name == "bedrock" else tools
    )
    options = ChatOptions(temperature=0.5, extra=extra)
    await Agent(vendor.script(Raw([json.dumps(body).encode()])).client(), tools=[weather], options=options).run("hi")
    request = vendor.requests[-1]
    assert request["generationConfig"] == {"topK": 3} | ({"temperature": 0.5} if "gemini" in vendor.name else {})
    assert (request["toolConfig"] if vendor.name == "bedrock" else request)["tools"][1:] == [{"type": "web_search"}]
    assert "model" not in request


async def test_row_7_passing_failures_are_retried_and_no_tool_runs_twice(vendor, ask, weather, asked):
    soon = {"retry_after_ms": 1}
    vendor.script(failure(429, retry_after_ms=100), Answer(calls=[PARIS]), failure(529, **soon), failure(500, **soon))
    response = await ask(Agent(vendor.script("Sunny.").client(), tools=[weather]), "hi")
    assert (response.text, asked) == ("Sunny.", ["Paris"])
    assert vendor.times[1] - vendor.times[0] >= 0.1


async def test_row_7_a_dead_connection_is_retried(vendor, ask, weather, asked):
    vendor.script(Answer(calls=[PARIS]), HANG_UP, "Sunny.")
    assert (await ask(Agent(vendor.client(), tools=[weather]), "hi")).text == "Sunny."
    assert asked == ["Paris"]


async def test_no_answer_at_all_has_its_own_error(vendor):
    with pytest.raises(NoAnswerError):
        await Agent(vendor.script(HANG_UP).client(max_retries=0)).run("hi")


@pytest.mark.parametrize("ending", [[], [HANG_UP], ['{"cut": "sho']])
async def test_row_8_a_stream_without_an_end_runs_no_call(vendor, weather, asked, ending):
    _, whole = vendor.api.render(Answer("Let me look.", [PARIS]))
    vendor.script(vendor.events(*whole[: -2 if vendor.name == "bedrock" else -1], *ending))
    with pytest.raises(IncompleteResponseError):
        await stream(Agent(vendor.client(), tools=[weather]))
    assert (asked, len(vendor.requests)) == ([], 1)


@pytest.mark.parametrize("arguments", ['{"city": "Par', {"city": "Par"}])
async def test_row_9_a_call_cut_by_the_token_limit_does_not_run(vendor, ask, weather, asked, arguments):
    vendor.script(Answer(calls=[("call_1", "weather", arguments)], end="length"), "Sorry.")
    assert (await ask(Agent(vendor.client(), tools=[weather]), "hi")).text == "Sorry."
    assert asked == []
    assert "cut off" in vendor.sent


async def test_row_11_leaving_a_stream_closes_the_connection(vendor):
    _, whole = vendor.api.render(Answer("Hello"))
    async with Agent(vendor.script(vendor.events(*whole[:-1], STALL)).client()).stream("hi") as updates:
        await anext(aiter(updates))
    assert await asyncio.to_thread(vendor.client_left.wait, 10)


async def test_a_listeners_own_http_error_is_not_blamed_on_the_model(vendor):
    async def emit(update):
        raise httpx.ConnectError("The moderation service is down.")

    with pytest.raises(httpx.ConnectError):
        await vendor.script("Hello").client().get_response(ChatContext("hi", emit=emit))


async def test_a_secret_among_the_headers_outranks_the_key_and_stays_out_of_errors(vendor):
    headers = {"Authorization": "Bearer gateway-secret\n", "X-Beta": "long-context"}
    with pytest.raises(AuthenticationError, match=r"Bad \[secret\] for long-context"):
        await Agent(vendor.script(failure(401, "Bad gateway-secret for long-context")).client(headers=headers)).run(
            "hi"
        )
    assert vendor.headers[0]["authorization"] == "Bearer gateway-secret"
    with pytest.raises(ValueError, match="header x-key holds") as caught:
        vendor.client(headers={"X-Key": "gateway\nsecret"})
    assert "gateway" not in str(caught.value)


ERRORS = [
    (401, {"type": "authentication_error", "message": f"Bad key {KEY}"}, AuthenticationError),
    (400, {"code": 400, "message": "API key not valid. Please pass a valid API key."}, AuthenticationError),
    (429, {"type": "rate_limit_error", "message": "Slow down"}, RateLimitError),
    (429, {"code": 429, "status": "RESOURCE_EXHAUSTED", "message": "Quota"}, RateLimitError),
    (400, {"code": "context_length_exceeded", "message": "Too much"}, ContextWindowError),
    (400, {"message": "prompt is too long: 210000 tokens > 200000 maximum"}, ContextWindowError),
    (400, {"message": "The input token count (9) exceeds the maximum number of tokens allowed"}, ContextWindowError),
    (529, {"type": "overloaded_error", "message": "Overloaded"}, ModelError),
]


@pytest.mark.parametrize(("status", "error", "kind"), ERRORS)
async def test_errors_have_one_type_in_a_status_a_body_or_a_stream(vendor, status, error, kind):
    body = {"type": "error", "error": error}
    _, whole = vendor.api.render(Answer("Hello"))
    vendor.script(
        Raw([json.dumps(body).encode()], status), Raw([json.dumps(body).encode()]), vendor.events(*whole[:2], body)
    )
    agent = Agent(vendor.client(max_retries=0))
    for attempt in (agent.run("hi"), agent.run("hi"), stream(agent)):
        with pytest.raises(ModelError, match=error["message"][:7]) as caught:
            await attempt
        assert type(caught.value) is kind
        assert KEY not in str(caught.value)


@pytest.mark.parametrize("body", [b"<html>Sign in</html>", b"{}", b"[]", b"null"])
async def test_an_answer_from_something_else_is_an_error_that_names_base_url(vendor, body):
    with pytest.raises(ModelError, match="Check base_url"):
        await Agent(vendor.script(Raw([body])).client()).run("hi")
