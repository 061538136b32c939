"""Traffic recorded from real services, replayed through each client."""

import itertools
import json
import random

import httpx
import pytest

from agent_pipeline import ChatContext, Message, ModelError, Reasoning, Text, ToolResult
from tests.support.outside import shared, shared_names
from tests.support.vendors import APIS


def load(name):
    return json.loads(shared(f"provider-traffic/{name}").read_text(encoding="utf-8"))


class Replay:
    """A transport and not a socket, since that would join the pieces again."""

    def __init__(self, recording, cuts=()):
        self.recording, self.cuts, self.requests = recording, cuts, []
        http_client = httpx.AsyncClient(transport=httpx.MockTransport(self.answer))
        settings = {"api_key": "key", "base_url": "http://127.0.0.1", "http_client": http_client, "max_retries": 0}
        self.client = APIS[recording["api"]].make("test", **settings)

    def answer(self, request):
        async def pieces(body):
            for start, end in itertools.pairwise([0, *self.cuts, len(body)]):
                yield body[start:end]

        self.requests.append(json.loads(request.content))
        headers = {"content-type": self.recording["content_type"]}
        return httpx.Response(
            self.recording["status"], headers=headers, content=pieces(self.recording["body"].encode())
        )

    async def respond(self, *messages):
        self.updates = []

        async def emit(update):
            self.updates.append(update.part)

        return await self.client.get_response(ChatContext(messages, emit=emit if self.recording["stream"] else None))

    async def sent_back(self):
        """What follows the question in the next request."""
        response = await self.respond("hi")
        results = [Message("tool", ToolResult(call.id, "result")) for call in response.tool_calls]
        await self.respond("hi", *response.messages, *results or ["more"])
        return self.requests[-1][APIS[self.recording["api"]].messages][1:]


def joined(parts, kind):
    return "".join(part.text for part in parts if isinstance(part, kind))


@pytest.mark.parametrize("pieces", ["whole", "odd", "tiny"])
@pytest.mark.parametrize("name", shared_names("provider-traffic", "*.json"))
async def test_a_recording_is_read_rightly(name, pieces):
    recording = load(name)
    places = range(1, len(recording["body"].encode()))
    cuts = {
        "whole": (),
        "odd": sorted(random.Random(name).sample(places, 40)),
        "tiny": places[:: 1 + len(places) // 1500],
    }
    replay, expect = Replay(recording, cuts[pieces]), recording["expect"]
    if expect.get("error"):
        with pytest.raises(ModelError, match=r"answered [45]\d\d"):
            await replay.respond("hi")
        return
    response = await replay.respond("hi")
    assert expect == {
        "text": "".join(
            part.text for part in response.messages[0].parts if type(part) is Text and part != Text("\n\n")
        ),
        "tool_calls": [{"name": call.name, "arguments": call.arguments} for call in response.tool_calls],
        "input_tokens": response.usage.input_tokens,
        "output_tokens": response.usage.output_tokens,
    }
    assert (response.finish_reason == "content_filter") == ("blocked" in name)
    assert (response.finish_reason == "length") == name.endswith(("-length.json", "max-tokens.json"))
    assert response.usage.cached_tokens or "cache" not in name
    message = response.messages[0]
    assert Message.from_dict(json.loads(json.dumps(message.to_dict()))) == message
    for kind in (Text, Reasoning):
        assert joined(replay.updates, kind) == (joined(message.parts, kind) if recording["stream"] else "")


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
