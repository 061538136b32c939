"""Any conversation can go to any vendor."""

import json
from itertools import permutations

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from agent_pipeline import (
    Agent,
    Audio,
    ChatOptions,
    Image,
    InMemoryHistoryProvider,
    Message,
    ModelError,
    Reasoning,
    Text,
    ToolCall,
    ToolResult,
)
from tests.support.model_server import failure
from tests.support.vendor_answers import Answer
from tests.support.vendors import CLIENTS

SIGNATURES = "Zmlyc3Qh", "c2Vjb25k"


def weather(city: str) -> str:
    return f"Sunny in {city}"


def stored(messages):
    return [Message.from_dict(json.loads(json.dumps(message.to_dict()))) for message in messages]


@pytest.mark.parametrize(("first", "second"), list(permutations([*CLIENTS, "deepseek", "mistral", "openrouter"], 2)))
async def test_row_17_the_conversation_carries_over(serve, first, second):
    history, vendors = InMemoryHistoryProvider(), [serve(first), serve(second)]
    agents = [Agent(vendor.client(), tools=[weather], context_providers=[history]) for vendor in vendors]
    for number, city in enumerate(["Paris", "Oslo"]):
        calls = [
            (f"functions.weather:{number}", "weather", {"city": city}),
            (f"{number}" * 70, "weather", {"city": "X"}),
        ]
        vendors[number].script(Answer("Looking.", calls, "A thought.", SIGNATURES[number]), f"{city} is sunny.")
        await agents[number].run(f"And {city}?", session="s")
    assert all(words in vendors[1].sent for words in ("And Paris?", "Sunny in Paris", "Paris is sunny.", SIGNATURES[1]))
    assert SIGNATURES[0] not in vendors[1].sent

    await Agent(vendors[0].script("Bye.").client()).run([*stored(await history.get_messages("s")), "Thanks."])
    assert all(words in vendors[0].sent for words in ("Sunny in Oslo", "Oslo is sunny.", SIGNATURES[0]))
    assert SIGNATURES[1] not in vendors[0].sent


async def test_two_services_that_speak_one_api_do_not_get_each_others_signatures(vendor):
    vendor.script(Answer("Hello.", thought="Hmm."), "ok")
    first = await Agent(vendor.client()).run("hi")
    elsewhere = vendor.client(**{vendor.api.address: vendor.url.replace("127.0.0.1", "localhost")})
    await Agent(elsewhere).run(["hi", *first.messages, "more"])
    assert Answer.signature not in vendor.sent


async def test_a_rewritten_answer_is_sent_as_rewritten(vendor):
    agent = Agent(vendor.script(Answer("A secret.", thought="Hmm."), "ok").client())
    first = await agent.run("hi")
    await agent.run(["hi", *first.with_text("Redacted.").messages, "more"])
    assert "Redacted." in vendor.sent
    assert "A secret." not in vendor.sent


async def test_a_signature_that_is_refused_is_left_out(vendor, ask):
    refusal = failure(400, "Invalid `signature` in `thinking` block. The block is bound to a different conversation.")
    agent = Agent(vendor.script(Answer("Hello.", thought="Hmm."), refusal, "ok").client())
    await agent.run("hi", session="s")
    assert (await ask(agent, "more", session="s")).text == "ok"
    assert Answer.signature not in vendor.sent
    assert "Hello." in vendor.sent


async def test_a_refusal_that_nothing_can_mend_is_not_repeated(vendor):
    with pytest.raises(ModelError, match="signature of the image"):
        await Agent(vendor.script(failure(400, "Bad signature of the image")).client()).run("hi")
    assert len(vendor.requests) == 1


texts = st.sampled_from(["", " \n", "words", "half a pair \ud83d"]).map(Text)
ids = st.sampled_from(["call_0", "call_0_2", "a b.c:0", "x" * 80, "é"])
media = st.sampled_from([Image(b"png", "image/png"), Image.from_url("https://example.com/a"), Audio(b"w", "audio/wav")])
calls = st.builds(
    ToolCall,
    ids,
    st.sampled_from(["weather", "gone", "multi_tool_use.parallel", "", "9lives"]),
    st.sampled_from([{}, {"city": "Oslo"}, {"a[b]": 1}, '{"city": "Os', "[]"]),
)
thoughts = st.just(Reasoning("Hmm.", {"someone else": {"signature": "abc"}}))
answers = st.lists(texts | calls | thoughts | media, max_size=4, unique_by=lambda part: getattr(part, "id", id(part)))
messages = st.one_of(
    st.builds(Message, st.sampled_from(["user", "system"]), st.lists(texts, max_size=2)),
    st.builds(Message, st.just("assistant"), answers),
    st.builds(Message, st.just("tool"), st.builds(ToolResult, ids, texts | media | st.just(""), st.booleans())),
)


@pytest.fixture(
    params=["openai-chat", "openai-responses", "anthropic", "gemini", "bedrock", "deepseek", "mistral", "ollama"]
)
def strict_vendor(request, serve):
    """The others fit a conversation by the same rules as one of these."""
    return serve(request.param)


@settings(max_examples=30, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(messages, min_size=1, max_size=8), st.sampled_from([None, "high"]), st.booleans())
async def test_no_conversation_is_refused(strict_vendor, conversation, effort, has_tools):
    options = ChatOptions(reasoning_effort=effort, tool_choice="auto", max_output_tokens=2000)
    client = strict_vendor.script("ok").client()
    async with Agent(client, tools=[weather] if has_tools else [], options=options) as agent:
        assert (await agent.run(conversation)).text == "ok"


async def test_a_late_system_message_keeps_its_place(vendor_or_preset):
    conversation = [
        Message("system", "First."),
        "Second.",
        Message("assistant", "Third."),
        Message("system", "Fourth."),
    ]
    await Agent(vendor_or_preset.script("ok").client()).run([*conversation, "Fifth."])
    sent = vendor_or_preset.sent
    places = [sent.index(word) for word in ("First.", "Second.", "Third.", "Fourth.", "Fifth.")]
    assert places == sorted(places)
