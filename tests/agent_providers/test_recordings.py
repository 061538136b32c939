"""Traffic recorded from real services, replayed through each client."""

import json
import random
import re
from contextlib import suppress

import pytest

from agent_pipeline import Message, ModelError, Reasoning, Text, ToolResult
from tests.support.recordings import NAMES, Replay, body_of, load


def joined(parts, kind):
    return "".join(part.text for part in parts if isinstance(part, kind))


@pytest.mark.parametrize("pieces", ["whole", "odd", "tiny"])
@pytest.mark.parametrize("name", NAMES)
async def test_a_recording_is_read_rightly(name, pieces):
    recording = load(name)
    places = range(1, len(body_of(recording)))
    cuts = {
        "whole": (),
        "odd": sorted(random.Random(name).sample(places, 40)),
        "tiny": places[:: 1 + len(places) // 600],
    }
    replay, expect = Replay(recording, cuts[pieces]), recording["expect"]
    if expect.get("error"):
        with pytest.raises(ModelError, match=r"answered [45]\d\d"):
            await replay.respond("hi")
        return
    response = await replay.respond("hi")
    message, usage = response.messages[0], response.charges[0].usage
    read = {
        # The recordings join the texts on both sides of a hosted tool, where we begin a paragraph.
        "text": joined([part for part in message.parts if part != Text("\n\n")], Text),
        "tool_calls": [{"name": call.name, "arguments": call.arguments} for call in response.tool_calls],
        "input_tokens": usage.input_tokens,
        "output_tokens": usage.output_tokens,
        "cache_write_tokens": usage.cache_write_tokens,
        "cited_urls": sorted({cited.url for cited in message.citations if cited.url}),
    }
    assert {key: read[key] for key in expect} == expect
    assert (response.finish_reason == "content_filter") == ("blocked" in name)
    assert (response.finish_reason == "length") == name.endswith(("-length.json", "max-tokens.json", "also-read.json"))
    assert usage.cached_tokens or usage.cache_write_tokens or "cache" not in name
    assert usage.cached_tokens + usage.cache_write_tokens <= usage.input_tokens
    assert Message.from_dict(json.loads(json.dumps(message.to_dict()))) == message
    for kind in (Text, Reasoning):
        assert joined(replay.updates, kind) == (joined(message.parts, kind) if recording["stream"] else "")
    heard = tuple(cited for part in replay.updates if isinstance(part, Text) for cited in part.citations)
    assert heard == (message.citations if recording["stream"] else ())


@pytest.mark.parametrize("name", [name for name in NAMES if not re.search("error|openai-chat|reasoning-text", name)])
async def test_what_a_vendor_sent_goes_back_in_a_form_that_it_takes(name):
    replay = Replay(load(name))
    await replay.sent_back()
    replay.api.check(replay.requests[-1])


def shape(value):
    """The value with all strings alike, except those that say what kind of thing it is."""
    if isinstance(value, dict):
        kept = ("type", "role", "phase", "status", "name")
        return {key: item if key in kept else shape(item) for key, item in value.items()}
    return list(map(shape, value)) if isinstance(value, list) else type(value)


async def test_anthropic_gets_back_its_thinking_as_recorded():
    ours = await Replay(load("anthropic.anthropic.thinking-tool-call.json")).sent_back()
    theirs = load("anthropic.anthropic.thinking-replayed.json")["request"]["messages"][1:]
    assert ours[0] == theirs[0]
    assert shape(ours) == shape(theirs)


async def test_anthropic_gets_back_the_work_of_its_own_tools_as_recorded():
    ours = await Replay(load("anthropic.anthropic.stream-server-tool-then-tool-call.json")).sent_back()
    assert ours[0] == load("anthropic.anthropic.stream-text-after-tool-result.json")["request"]["messages"][1]


async def test_anthropic_gets_back_redacted_thinking():
    recording = load("anthropic.anthropic.stream-redacted-thinking.json")
    blocks = (await Replay(recording).sent_back())[0]["content"]
    assert [block["type"] for block in blocks] == ["redacted_thinking", "redacted_thinking", "text"]
    assert f'"data":"{blocks[1]["data"]}"' in recording["body"]


async def test_responses_gets_back_its_reasoning_as_recorded():
    ours = await Replay(load("openai-responses.openai.stream-commentary-and-tool-call.json")).sent_back()
    assert shape(ours) == shape(
        load("openai-responses.openai.encrypted-reasoning-replayed.json")["request"]["input"][1:]
    )


async def test_responses_gets_back_a_call_without_reasoning_as_recorded():
    ours = await Replay(load("openai-responses.openai.stream-tool-call.json")).sent_back()
    assert shape(ours) == shape(
        load("openai-responses.openai.stream-text-after-tool-result.json")["request"]["input"][1:]
    )


async def test_gemini_gets_back_its_signature_as_recorded():
    recording = load("gemini.google.stream-tool-call-signature.json")
    ours = await Replay(recording).sent_back()
    theirs = load("gemini.google.stream-signature-replayed.json")["request"]["contents"][1:]
    theirs[1]["parts"][0]["functionResponse"]["response"] = {"output": ""}  # The key that the SDK's types ask for.
    assert shape(ours) == shape(theirs)
    assert ours[0]["parts"][0]["thoughtSignature"] in recording["body"]


async def test_gemini_gets_back_one_signature_for_parallel_calls_and_all_results_together():
    calls, results = await Replay(load("gemini.google.parallel-calls-one-signature.json")).sent_back()
    assert ["thoughtSignature" in part for part in calls["parts"]] == [True, False, False]
    assert len({part["functionResponse"]["id"] for part in results["parts"]}) == 3


async def test_gemini_gets_the_recorded_stand_in_for_the_signature_of_anothers_call():
    made = await Replay(load("anthropic.anthropic.thinking-tool-call.json")).respond("hi")
    replay = Replay(load("gemini.google.tool-call-with-id.json"))
    await replay.respond("hi", *made.messages, Message("tool", ToolResult(made.tool_calls[0].id, "result")))
    ours, theirs = (request["contents"][1]["parts"] for request in (replay.requests[0], replay.recording["request"]))
    assert [part.keys() for part in ours] == [part.keys() for part in theirs]
    assert ours[1]["thoughtSignature"] == theirs[1]["thoughtSignature"]


async def test_deepseek_gets_back_its_reasoning_as_recorded():
    ours = await Replay(load("openai-chat.deepseek.parallel-calls-reasoning-replayed.json")).sent_back()
    theirs = load("openai-chat.deepseek.cached-tokens.json")["request"]["messages"][-3:]
    assert ours[0] == theirs[0]
    assert shape(ours) == shape(theirs)


async def test_openrouter_gets_back_its_reasoning_details_in_one_piece():
    recording = load("openai-chat.openrouter.stream-reasoning-signature.json")
    replay = Replay(recording)
    (detail,) = (await replay.sent_back())[0]["reasoning_details"]
    assert detail["text"] == joined(replay.updates, Reasoning)
    assert len(detail["signature"]) > 100
    assert detail["signature"] in recording["body"]


async def test_mistral_and_google_get_back_their_reasoning_the_way_it_came():
    for name, field in (("mistral.content-list-thinking", "content"), ("google.tool-call-empty-id", "extra_content")):
        recording = load(f"openai-chat.{name}.json")
        received = json.loads(recording["body"].replace('"closed": true,', "").replace('"closed":true,', ""))
        assert (await Replay(recording).sent_back())[0][field] == received["choices"][0]["message"][field]


async def test_a_paused_turn_goes_back_as_recorded():
    replay = Replay(
        load("anthropic.anthropic.pause-turn.json"), then=load("anthropic.anthropic.pause-turn-resumed.json")
    )
    response = await replay.respond("hi")
    assert replay.requests[1]["messages"][1]["content"] == json.loads(replay.recording["body"])["content"]
    assert (response.finish_reason, response.usage.input_tokens) == ("stop", 401_468 + 494_549)


async def test_anthropic_gets_back_its_searches_and_citations():
    recording = load("anthropic.anthropic.search-citations.json")
    ours = (await Replay(recording).sent_back())[0]["content"]
    assert ours == [block for block in json.loads(recording["body"])["content"] if block.get("text", "x").strip()]


async def test_gemini_gets_back_its_search_beside_a_call_as_recorded():
    recording = load("gemini.google.search-and-tool-call.json")
    ours = (await Replay(recording).sent_back())[0]["parts"]
    theirs = json.loads(recording["body"])["candidates"][0]["content"]["parts"]
    assert ours == theirs


@pytest.mark.parametrize("name", ["search-replayed", "code-file-citation"])
async def test_responses_gets_back_the_work_of_its_tools_in_order(name):
    recording = load(f"openai-responses.openai.{name}.json")
    ours = await Replay(recording).sent_back()
    assert [item["id"] for item in ours if "id" in item] == [
        item["id"] for item in json.loads(recording["body"])["output"]
    ]


@pytest.mark.parametrize(
    ("answer", "replayed"),
    [
        ("claude-reasoning-tool-call", "claude-reasoning-replayed"),
        ("stream-nova-code-then-tool-call", "nova-code-replayed"),
    ],
)
async def test_bedrock_gets_back_reasoning_and_code_as_recorded(answer, replayed):
    ours = await Replay(load(f"bedrock.bedrock.{answer}.json")).sent_back()
    assert shape(ours[0]) == shape(load(f"bedrock.bedrock.{replayed}.json")["request"]["messages"][1])


@pytest.mark.parametrize("name", [name for name in NAMES if name.startswith("bedrock")])
async def test_bedrock_is_asked_at_the_recorded_path(name):
    replay = Replay(recording := load(name))
    with suppress(ModelError):
        await replay.respond("hi")
    assert replay.path == recording["path"]
