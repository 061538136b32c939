"""Responses recorded from real services, replayed through each client."""

import itertools
import json
import random

import pytest

from agent_pipeline import ChatContext, ModelError
from tests.support.model_server import Raw
from tests.support.outside import shared, shared_names


@pytest.mark.parametrize("name", shared_names("provider-traffic", "openai-chat.*.json"))
async def test_a_recording_is_read_rightly(model, name):
    recording = json.loads(shared(f"provider-traffic/{name}").read_text(encoding="utf-8"))
    body, expect = recording["body"].encode(), recording["expect"]
    cuts = [0, *sorted(random.Random(name).sample(range(1, len(body)), 40)), len(body)]
    chunks = [body[start:end] for start, end in itertools.pairwise(cuts)]
    model.script(Raw(chunks, recording["status"], {"content-type": recording["content_type"]}))
    updates = []

    async def emit(update):
        updates.append(update.text)

    answer = model.client(max_retries=0).get_response(ChatContext("hi", emit=emit if recording["stream"] else None))
    if expect.get("error"):
        with pytest.raises(ModelError):
            await answer
        return
    response = await answer
    assert expect == {
        "text": response.text,
        "tool_calls": [{"name": call.name, "arguments": call.arguments} for call in response.tool_calls],
        "input_tokens": response.usage.input_tokens,
        "output_tokens": response.usage.output_tokens,
    }
    assert "".join(updates) == (response.text if recording["stream"] else "")
