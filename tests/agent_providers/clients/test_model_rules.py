"""What models refuse, and how they pause: from each vendor's table, from the user, or from the refusal itself."""

import json

import pytest
from pydantic import BaseModel

from agent_pipeline import Agent, ChatOptions, ContextProvider, ModelError, RateLimitError, WebSearch
from tests.support.model_server import Raw, failure
from tests.support.vendor_answers import Answer

DROP = {"prefix_mismatch_behavior": "drop_block"}
BETA = "thinking-binding-controls-2026-08-01"
NOW = Answer(calls=[("a", "now", {})], thought="Hmm.")


def now() -> str:
    return "noon"


def whole(body, status=200):
    return Raw([json.dumps(body).encode()], status)


class Clock(ContextProvider):
    """Changes the instructions for each model call, as retrieval and memory do."""

    calls = 0

    async def before_model_call(self, ctx):
        self.calls += 1
        return ctx.add(instructions=f"This is call {self.calls}.")


def binding(vendor):
    """What the last request says of bound thinking, and the beta feature that it names."""
    request = vendor.requests[-1].get("additionalModelRequestFields", vendor.requests[-1])
    betas = request.get("anthropic_beta") or [vendor.headers[-1]["anthropic-beta"]]
    return request.get("thinking", {}).get("block_binding"), *betas


@pytest.mark.parametrize("api", ["anthropic", "vertex-claude", "bedrock"])
@pytest.mark.parametrize(
    ("model", "expected"),
    [("claude-sonnet-5-5", (DROP, BETA)), ("claude-next", (DROP, BETA)), ("claude-sonnet-4-6", (None, None))],
)
async def test_bound_thinking_goes_back_with_leave_to_drop_it(serve, api, model, expected):
    vendor = serve(api).script(NOW, "ok")
    await Agent(vendor.client(model), tools=[now], context_providers=[Clock()]).run("hi")
    assert binding(vendor) == expected
    assert Answer.signature in vendor.sent
    assert "block_binding" not in json.dumps(vendor.requests[0])


async def test_redacted_thinking_is_bound_too_and_the_users_beta_features_stay(serve):
    blocks = [{"data": "abc", "type": "redacted_thinking"}, {"type": "text", "text": "Hello."}]
    vendor = serve("anthropic").script(whole({"content": blocks}), "ok")
    agent = Agent(vendor.client("claude-opus-5-5", headers={"Anthropic-Beta": "mine"}))
    for words in ("hi", "More."):
        await agent.run(words, session="s")
    assert binding(vendor) == (DROP, f"mine,{BETA}")


async def test_a_gateway_that_lacks_the_beta_feature_is_asked_without_it(serve):
    vendor = serve("anthropic").script(
        NOW, failure(400, "thinking.block_binding: Extra inputs are not permitted"), "ok"
    )
    assert (await Agent(vendor.client("claude-opus-5-5"), tools=[now]).run("hi")).text == "ok"
    assert binding(vendor) == (None, None)
    assert Answer.signature in vendor.sent


@pytest.mark.parametrize(
    ("api", "model"),
    [
        ("anthropic", "claude-sonnet-5-5"),
        ("anthropic", "claude-next"),
        ("bedrock", "eu.anthropic.claude-opus-5-6"),
        ("bedrock", "us.meta.llama4-maverick-17b-instruct-v1:0"),
        ("deepseek", "deepseek-v4-flash"),
    ],
)
@pytest.mark.parametrize(("choice", "words"), [("required", "one of the tools"), ("now", "the tool now")])
async def test_a_model_that_cannot_be_forced_is_told_to_call(serve, api, model, choice, words):
    vendor = serve(api).script("ok")
    await Agent(vendor.client(model), tools=[now], options=ChatOptions(tool_choice=choice)).run("hi")
    assert "choice" not in vendor.sent.lower()
    assert f"Call {words} before you answer." in vendor.sent


LESSONS = [
    ("anthropic", {"tool_choice": "now"}, 'tool_choice: type "tool" and "any" are not supported', "tool_choice"),
    ("openrouter", {"tool_choice": "now"}, "No endpoints found that support the 'tool_choice' value.", "tool_choice"),
    (
        "bedrock",
        {"tool_choice": "now"},
        "This model doesn't support the toolConfig.toolChoice.tool field.",
        "toolChoice",
    ),
    ("openai-responses", {"temperature": 0}, "Unsupported parameter: 'temperature'", "temperature"),
    ("anthropic", {"temperature": 0}, "`temperature` is deprecated for this model.", "temperature"),
    ("openai-chat", {"reasoning_effort": "none"}, "'reasoning_effort' does not support 'none'", "none"),
    ("anthropic", {"reasoning_effort": "low"}, '"thinking.type.enabled" is not supported for this model.', "budget"),
    ("gemini", {"reasoning_effort": "low"}, "Thinking level is not supported for this model.", "thinkingLevel"),
    ("openai-chat", {"max_output_tokens": 9}, "Unrecognized request argument: max_completion_tokens", "completion"),
]


@pytest.mark.parametrize(("api", "options", "complaint", "refused"), LESSONS)
async def test_a_refusal_is_obeyed_and_remembered(serve, ask, api, options, complaint, refused):
    vendor = serve(api).script(failure(400, complaint), "a", "b")
    agent = Agent(vendor.client(), tools=[now], options=ChatOptions(**options))
    assert [(await ask(agent, "hi")).text for _ in range(2)] == ["a", "b"]
    assert [refused in json.dumps(request) for request in vendor.requests] == [True, False, False]


async def test_a_guess_that_did_not_help_is_forgotten(serve):
    refusal = failure(400, "The temperature of this tool's schema is not supported.")
    vendor = serve("openai-chat").script(refusal, refusal, "ok")
    agent = Agent(vendor.client(), options=ChatOptions(temperature=0))
    with pytest.raises(ModelError, match="not supported"):
        await agent.run("hi")
    await agent.run("hi")
    assert vendor.requests[-1]["temperature"] == 0


async def test_the_user_overrides_the_table(serve):
    vendor = serve("anthropic").script("ok")
    client = vendor.client("claude-next", abilities={"forced_tool_choice": True, "temperature": True})
    await Agent(client, tools=[now], options=ChatOptions(tool_choice="required", temperature=0)).run("hi")
    assert (vendor.requests[0]["tool_choice"], vendor.requests[0]["temperature"]) == ({"type": "any"}, 0)


@pytest.mark.parametrize(
    ("abilities", "words"),
    [
        ({"temprature": False}, "'temprature'. Known: .*temperature"),
        ({"temperature": "no"}, "'temperature' takes True or False, not 'no'"),
        ({"output_schema": False}, "'output_schema' takes 'always' or 'without tools' or 'never'"),
    ],
)
def test_a_wrong_ability_is_named(vendor, abilities, words):
    with pytest.raises((TypeError, ValueError), match=words):
        vendor.client(abilities=abilities)


@pytest.mark.parametrize(
    ("model", "level"), [("gemini-3.5-flash", "MINIMAL"), ("gemini-3.8-flash", "LOW"), ("x", "LOW")]
)
async def test_gemini_gets_the_lowest_thinking_level_that_it_has(serve, model, level):
    vendor = serve("gemini").script("ok")
    await Agent(vendor.client(model), options=ChatOptions(reasoning_effort="none")).run("hi")
    assert vendor.requests[0]["generationConfig"]["thinkingConfig"]["thinkingLevel"] == level


class Invoice(BaseModel):
    total: int


async def test_a_schema_that_is_refused_goes_into_the_instructions(vendor, ask):
    vendor.script(
        failure(400, "Schemas contains too many parameters with union types"), *['{"total": 1}'] * 2, '{"value": 1}'
    )
    agent = Agent(vendor.client())
    assert [(await ask(agent, "hi", output_type=kind)).output for kind in (Invoice, Invoice, int)] == [
        Invoice(total=1)
    ] * 2 + [1]
    is_enforced = ["json_schema" in sent or "JsonSchema" in sent for sent in map(json.dumps, vendor.requests)]
    assert is_enforced == [True, False, False, True]
    assert "total" in json.dumps(vendor.requests[1])


@pytest.mark.parametrize("end", ["refusal", "content_filter"])
async def test_no_call_of_a_refused_answer_runs(vendor, ask, end):
    vendor.script(Answer("No.", [("a", "now", {})], end=end), "ok")
    agent = Agent(vendor.client(), tools=[now])
    assert (await ask(agent, "hi", session="s")).finish_reason in ("refusal", "content_filter")
    await agent.run("More.", session="s")
    assert "noon" not in vendor.sent


async def test_an_answer_that_broke_its_schema_is_an_error(serve):
    body, _ = (vendor := serve("anthropic")).api.render(NOW)
    with pytest.raises(ModelError, match="schema_enforcement_failed"):
        await Agent(
            vendor.script(whole(body | {"stop_reason": "schema_enforcement_failed"})).client(), tools=[now]
        ).run("hi")


SEARCH = {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {}}
PAUSED = {
    "content": [{"type": "text", "text": "Looking."}, SEARCH],
    "stop_reason": "pause_turn",
    "usage": {"output_tokens": 3},
}


async def test_a_paused_turn_goes_on_as_one_answer(serve, ask):
    found = {"type": "web_search_tool_result", "tool_use_id": "srvtoolu_1", "content": []}
    rest = PAUSED | {"content": [found, {"type": "text", "text": "Found."}], "stop_reason": "end_turn"}
    vendor = serve("anthropic").script(whole(PAUSED), whole(rest), "ok")
    agent = Agent(vendor.client(), tools=[WebSearch()])
    response = await ask(agent, "hi", session="s")
    assert (response.text, response.finish_reason, response.usage.output_tokens) == ("Looking.\n\nFound.", "stop", 6)
    assert vendor.sent_messages[1:] == [{"role": "assistant", "content": PAUSED["content"]}]
    await agent.run("More.", session="s")
    assert vendor.sent_messages[1]["content"] == PAUSED["content"] + rest["content"]


async def test_a_turn_that_pauses_for_ever_is_cut_and_the_session_goes_on(serve):
    vendor = serve("anthropic").script(*[whole(PAUSED)] * 11, "ok")
    agent = Agent(vendor.client(), tools=[WebSearch()])
    assert (await agent.run("hi", session="s")).finish_reason == "length"
    assert (await agent.run("More.", session="s")).text == "ok"


async def test_the_tokens_before_a_pause_count_though_the_rest_fails(serve):
    with pytest.raises(ModelError) as caught:
        await Agent(serve("anthropic").script(whole(PAUSED), failure(418)).client()).run("hi")
    assert caught.value.response.usage.output_tokens == 3


async def test_gemini_is_asked_to_continue(serve, ask):
    half = {"content": {"parts": [{"text": "Half,"}]}, "finishReason": "CONTINUATION", "continuationToken": "dG9r"}
    vendor = serve("gemini").script(whole({"candidates": [half]}), " the rest.")
    response = await ask(Agent(vendor.client()), "hi")
    assert (response.text, response.finish_reason) == ("Half, the rest.", "stop")
    assert vendor.requests[1] == vendor.requests[0] | {"continuationToken": "dG9r"}


async def test_gemini_says_in_the_body_how_long_to_wait(serve):
    details = [{"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "0.9s"}]  # Above any first back-off.
    vendor = serve("gemini").script(whole({"error": {"code": 429, "message": "Quota", "details": details}}, 429), "ok")
    await Agent(vendor.client()).run("hi")
    assert vendor.times[1] - vendor.times[0] >= 0.9


@pytest.mark.parametrize(
    ("status", "error"),
    [
        (400, {"message": "Your credit balance is too low to access the Anthropic API."}),
        (402, {"message": "Insufficient Balance"}),
        (429, {"message": "You exceeded your current quota.", "code": "insufficient_quota"}),
    ],
)
async def test_a_spent_quota_is_a_rate_limit_that_is_not_waited_for(serve, status, error):
    vendor = serve("openai-chat").script(whole({"error": error}, status))
    with pytest.raises(RateLimitError, match="Add credit"):
        await Agent(vendor.client()).run("hi")
    assert len(vendor.requests) == 1


BAD_CALL = {"error": {"message": "Missing: 'city'", "code": "tool_use_failed", "failed_generation": '{"town": 1}'}}


async def test_a_call_that_groq_refuses_is_told_to_the_model_and_not_saved(serve, ask):
    vendor = serve("groq").script(whole(BAD_CALL, 400), "a", "b")
    agent = Agent(vendor.client(), tools=[now])
    assert (await ask(agent, "hi", session="s")).text == "a"
    assert all(words in vendor.sent_messages[-1]["content"] for words in ("Missing: 'city'", '{"town": 1}'))
    await agent.run("More.", session="s")
    assert "town" not in vendor.sent


async def test_groq_may_refuse_a_call_inside_a_stream_but_not_for_ever(serve, ask):
    vendor = serve("groq")
    vendor.always = vendor.events(BAD_CALL)
    with pytest.raises(ModelError, match="tool call was refused"):
        await ask(Agent(vendor.client(), tools=[now]), "hi")
    assert len(vendor.requests) == 3
