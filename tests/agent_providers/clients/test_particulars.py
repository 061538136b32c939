"""What only one vendor does."""

import json

import pytest

from agent_pipeline import (
    Agent,
    ChatOptions,
    ContextWindowError,
    IncompleteResponseError,
    Message,
    ModelError,
    RateLimitError,
    ToolCall,
    ToolResult,
)
from tests.support.model_server import HANG_UP, Raw, delta, events, failure
from tests.support.vendor_answers import Answer

ADAPTIVE = {"type": "adaptive", "display": "summarized"}


def now() -> str:
    return "noon"


async def request_for(vendor, model, input="hi", **options):
    await Agent(vendor.script("ok").client(model), tools=[now], options=ChatOptions(**options)).run(input)
    return vendor.requests[-1]


async def streamed(vendor, *stream):
    return await listen(vendor.script(events(*stream)))


async def listen(vendor):
    async with Agent(vendor.client(), tools=[now]).stream("hi") as updates:
        async for _ in updates:
            pass
    return updates.response


@pytest.mark.parametrize(
    ("model", "effort", "thinking", "sent_effort", "temperature"),
    [
        ("claude-sonnet-4-20250514", "low", {"type": "enabled", "budget_tokens": 2048}, None, None),
        ("claude-3-7-sonnet-latest", "max", {"type": "enabled", "budget_tokens": 12_000}, None, None),
        ("claude-haiku-4-5-20251001", "none", None, None, 1),
        ("claude-sonnet-4-6", "minimal", ADAPTIVE, "low", None),
        ("claude-sonnet-4-6", None, None, None, 1),
        ("claude-opus-4-7", None, None, None, None),
        ("claude-opus-5", "high", ADAPTIVE, "high", None),
        ("claude-opus-5-5", "none", None, "low", None),
    ],
)
async def test_claude_gets_the_settings_of_its_generation(serve, model, effort, thinking, sent_effort, temperature):
    request = await request_for(serve("anthropic"), model, reasoning_effort=effort, temperature=1.5)
    assert request.get("thinking") == thinking
    assert request.get("output_config", {}).get("effort") == sent_effort
    assert request.get("temperature") == temperature


async def test_claude_gets_no_budget_where_it_would_refuse_one(serve):
    vendor, foreign = serve("anthropic"), ["hi", ToolCall("a", "now", {}), ToolResult("a", "noon")]
    for settings in ({"tool_choice": "required"}, {"max_output_tokens": 1024}, {"input": foreign}):
        assert "thinking" not in await request_for(vendor, "claude-haiku-4-5", reasoning_effort="low", **settings)
    vendor.script(Answer(calls=[("a", "now", {})], thought="Hmm."), Answer(calls=[("b", "now", {})]))
    assert "thinking" in await request_for(vendor, "claude-haiku-4-5", reasoning_effort="low")


@pytest.mark.parametrize(("setting", "ttl"), [(True, "5m"), ("1h", "1h")])
async def test_prompt_caching_is_one_option(serve, setting, ttl):
    vendor = serve("anthropic").script("a", "b")
    await Agent(vendor.client(), instructions="Be brief.").run("hi")
    assert "cache_control" not in vendor.sent
    await Agent(vendor.client(prompt_cache=setting), instructions="Be brief.").run("hi")
    request = vendor.requests[-1]
    assert request["cache_control"] == request["system"][0]["cache_control"] == {"type": "ephemeral", "ttl": ttl}


@pytest.mark.parametrize(
    ("model", "effort", "config"),
    [
        ("gemini-2.5-flash", "none", {"thinkingBudget": 0}),
        ("gemini-2.5-pro", "none", {"thinkingBudget": 128}),
        ("gemini-2.5-flash", "high", {"thinkingBudget": 24_576}),
        ("gemini-3-flash-preview", "none", {"thinkingLevel": "MINIMAL"}),
        ("gemini-3-pro-preview", "minimal", {"thinkingLevel": "LOW"}),
        ("gemini-flash-latest", "max", {"thinkingLevel": "HIGH"}),
    ],
)
async def test_gemini_gets_the_settings_of_its_generation(serve, model, effort, config):
    request = await request_for(serve("gemini"), model, reasoning_effort=effort)
    assert request["generationConfig"] == {"thinkingConfig": config | {"includeThoughts": effort != "none"}}


async def test_gemini_2_is_asked_in_words_for_a_schema_beside_tools(serve):
    vendor = serve("gemini").script('{"value": 1}')
    await Agent(vendor.client("gemini-2.5-flash"), tools=[now]).run("hi", output_type=int)
    assert "generationConfig" not in vendor.requests[0]
    assert '"integer"' in vendor.requests[0]["systemInstruction"]["parts"][0]["text"]


async def test_geminis_signature_on_an_empty_last_piece_goes_back_on_the_text(serve):
    pieces = [{"text": "Hel"}, {"text": "lo"}, {"text": "", "thoughtSignature": "c2ln"}]
    stream = [{"candidates": [{"content": {"parts": [piece]}}]} for piece in pieces]
    response = await streamed(vendor := serve("gemini"), *stream, {"candidates": [{"finishReason": "STOP"}]})
    request = await request_for(vendor, "test", ["hi", *response.messages, "more"])
    assert request["contents"][1]["parts"] == [{"text": "Hello", "thoughtSignature": "c2ln"}]


@pytest.mark.parametrize(
    ("api", "event", "kind"),
    [
        ("gemini", {"candidates": [{"finishReason": "MALFORMED_FUNCTION_CALL"}]}, ModelError),
        ("openai-chat", delta("error"), ModelError),
        ("openai-responses", {"type": "error", "code": "rate_limit_exceeded", "message": "Wait."}, RateLimitError),
        (
            "openai-responses",
            {"type": "response.failed", "response": {"error": {"code": "context_length_exceeded", "message": "Long."}}},
            ContextWindowError,
        ),
        ("openai-chat", {"object": "error", "message": "Past the context length.", "code": 400}, ContextWindowError),
        ("openai-chat", delta(content="Hel") | {"x_groq": {"error": "over_capacity"}}, ModelError),
        ("openai-chat", {"choices": []}, IncompleteResponseError),
        ("gemini", {"candidates": [{"finishReason": "FINISH_REASON_UNSPECIFIED"}]}, IncompleteResponseError),
        ("openai-responses", "[DONE]", IncompleteResponseError),
    ],
)
async def test_a_failure_in_a_stream_is_never_an_empty_answer(serve, api, event, kind):
    with pytest.raises(ModelError) as caught:
        await streamed(serve(api), event, "[DONE]")
    assert type(caught.value) is kind
    assert "base_url" not in str(caught.value)


@pytest.mark.parametrize(("indent", "ending"), [(2, [b"\n", HANG_UP]), (2, []), (None, [])])
async def test_gemini_breaks_off_a_stream_with_plain_json(serve, indent, ending):
    error = {"error": {"code": 429, "message": "Quota {spent}", "status": "RESOURCE_EXHAUSTED", "details": [{}]}}
    reply = events({"candidates": [{"content": {"parts": [{"text": "Hel"}]}}]})
    reply.chunks += [json.dumps(error, indent=indent).encode(), *ending]
    with pytest.raises(RateLimitError, match="429: Quota"):
        await listen(serve("gemini").script(reply))


async def test_azures_stream_has_events_from_its_filter_before_and_after_the_answer(serve):
    blank = {"id": "", "model": "", "object": ""}
    verdict = {"index": 0, "finish_reason": None, "content_filter_results": {"hate": {"filtered": False}}}
    response = await streamed(
        serve("azure-chat"),
        blank | {"choices": [], "prompt_filter_results": [{"prompt_index": 0}]},
        delta(content="Hello"),
        blank | {"choices": [verdict]},
        delta("stop"),
        blank | {"choices": [verdict | {"finish_reason": "content_filter"}]},
        "[DONE] ",
    )
    assert (response.text, response.finish_reason) == ("Hello", "content_filter")


@pytest.mark.parametrize("repeated", ["", "Hel", "I cannot assist with that."])
async def test_responses_keeps_streamed_text_that_its_last_event_leaves_out(serve, repeated):
    vendor = serve("azure-responses")
    body, stream = vendor.api.render(Answer("Hello", end="content_filter"))
    body["output"][0]["content"][0]["text"] = repeated
    response = await streamed(vendor, *stream)
    assert (response.text, response.finish_reason) == ("Hello", "content_filter")


@pytest.mark.parametrize("lost", [None, "response.output_item.done"])
async def test_a_responses_gateway_need_not_repeat_the_output(serve, lost):
    vendor = serve("openai-responses")
    body, stream = vendor.api.render(Answer("Hello"))
    body["output"] = []
    assert (await streamed(vendor, *[event for event in stream if event["type"] != lost])).text == "Hello"


async def test_responses_stops_asking_for_what_it_is_denied(serve):
    vendor = serve("openai-responses").script(
        failure(400, "Encrypted content is not supported with this model."),
        failure(400, "Your organization must be verified to generate reasoning summaries."),
        "a",
        "b",
    )
    agent = Agent(vendor.client(), options=ChatOptions(reasoning_effort="low"))
    assert [(await agent.run("hi")).text for _ in range(2)] == ["a", "b"]
    wishes = [("include" in request, "summary" in request["reasoning"]) for request in vendor.requests]
    assert wishes == [(True, True), (False, True), (False, False), (False, False)]


async def test_reasoning_with_nothing_after_it_does_not_go_back(serve):
    vendor = serve("openai-responses").script(Answer(thought="Hmm.", end="length"))
    response = await Agent(vendor.client()).run("hi")
    request = await request_for(vendor, "test", ["hi", *response.messages, Message("user", "more")])
    assert [item["content"] for item in request["input"]] == ["hi", "more"]


async def test_a_signature_on_a_chat_call_goes_back(serve):
    signed = {"extra_content": {"google": {"thought_signature": "c2ln"}}}
    call = {"id": "a", "function": {"name": "now", "arguments": "{}"}} | signed
    body = {"choices": [{"message": {"tool_calls": [call]}}]}
    vendor = serve("openai-chat").script(Raw([json.dumps(body).encode()]), events(delta("stop", content="ok")))
    await Agent(vendor.client(), tools=[now]).run("hi")
    assert vendor.sent_messages[1]["tool_calls"] == [call | {"type": "function"}]


@pytest.mark.parametrize(("output_type", "is_strict"), [(list[int], True), (dict[str, int], False)])
async def test_openai_enforces_a_schema_unless_that_would_rule_out_valid_answers(serve, output_type, is_strict):
    vendor = serve("openai-chat").script("[1]" if is_strict else "{}")
    await Agent(vendor.client()).run("hi", output_type=output_type)
    assert vendor.requests[0]["response_format"]["json_schema"]["strict"] is is_strict
