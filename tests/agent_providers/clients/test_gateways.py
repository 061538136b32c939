"""Servers and gateways that speak OpenAI's APIs in their own way."""

import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from pydantic import BaseModel

from agent_pipeline import Agent, ChatOptions, Citation, Message, ModelError
from tests.support.model_server import Raw, Say, delta, events, failure
from tests.support.vendor_answers import Answer

YES = '{"answer": "yes"}'


class Verdict(BaseModel):
    answer: str = "unknown"


@pytest.fixture
def paid():
    return []


@pytest.fixture
def pay(paid):
    async def pay(amount: int) -> str:
        paid.append(amount)
        return "Paid."

    return pay


async def stream(agent):
    async with agent.stream("hi") as updates:
        heard = [update.text async for update in updates]
    return heard, updates.response


@pytest.mark.parametrize("commentary", ["Let me see.", '{"answer": "wait"}', "[1] says:\n\n```python\nprint(1)\n```"])
async def test_the_output_is_read_from_the_final_message_and_not_from_commentary(serve, ask, commentary):
    said = [("commentary", commentary), ("final_answer", YES)]
    output = [
        {"type": "message", "id": phase, "phase": phase, "content": [{"type": "output_text", "text": text}]}
        for phase, text in said
    ]
    vendor = serve("openai-responses").script(Raw([json.dumps({"output": output}).encode()]))
    response = await ask(Agent(vendor.client()), "hi", output_type=Verdict)
    assert (response.output.answer, response.text) == ("yes", f"{commentary}\n\n{YES}")


@pytest.mark.parametrize(
    ("text", "answer"),
    [
        (f'<think>\n{{"answer": "no"}}?\n</think>\n\n{YES}', "yes"),
        (f"The tag was opened by the prompt.</think>{YES}", "yes"),
        (f"<thinking>Hmm.</thinking>\n```json\n\n{YES}\n```\n", "yes"),
        ('{"answer": "</think> is a tag"}', "</think> is a tag"),
        ('```json\n{"answer": "yes", "more":\n\n{"answer": "no"}}\n```', "yes"),
    ],
)
async def test_the_output_is_read_after_thinking_that_was_left_in_the_text(model, ask, text, answer):
    assert (await ask(Agent(model.script(text).client()), "hi", output_type=Verdict)).output.answer == answer


async def test_the_inside_of_a_cut_answer_is_not_taken_for_the_output(model):
    with pytest.raises(ModelError, match="no valid Verdict"):
        await Agent(model.script(Say(f'{{"more": [\n{YES}', finish_reason="length")).client()).run(
            "hi", output_type=Verdict
        )


def piece(arguments, name=None, **fields):
    return delta(tool_calls=[{"index": 0, "function": {"name": name, "arguments": arguments}} | fields])


BEGUN = [piece("", "pay", id="a"), piece('{"amount"'), piece(": 5}")]


@pytest.mark.parametrize(
    ("pieces", "expected"),
    [
        ([*BEGUN, piece('{"amount": 5}')], [5]),
        ([*BEGUN, piece('{"amount":5}', "pay", id="a")], [5]),
        ([*BEGUN, piece('{"amount": 5}', "pay")], [5]),
        ([piece('{"amount": 5}', "pay", id="a")] * 2, [5]),
        ([piece("{}", "pay", id="a"), piece('{"amount": 5}')], [5]),
        ([*BEGUN, piece('{"amount": 5}', "pay", id="b")], [5, 5]),
        ([*BEGUN, piece('{"amount": 6}', "pay", id="a")], [5, 6]),
    ],
)
async def test_a_call_that_a_stream_repeats_runs_once(model, pay, paid, pieces, expected):
    await stream(Agent(model.script(events(*pieces, delta("tool_calls")), "ok").client(), tools=[pay]))
    assert sorted(paid) == expected


@pytest.mark.parametrize(("extra", "expected"), [({}, [5]), ({"n": 2}, [])])
async def test_a_call_in_a_second_choice_runs_unless_rivals_were_asked_for(model, pay, paid, extra, expected):
    call = {"id": "a", "function": {"name": "pay", "arguments": '{"amount": 5}'}}
    messages = [{"content": "I will pay."}, {"tool_calls": [call]}]
    body = {"choices": [{"message": message, "finish_reason": "tool_calls"} for message in messages]}
    chunks = [{"choices": [{"index": n, "delta": item, "finish_reason": "stop"}]} for n, item in enumerate(messages)]
    for reply in (Raw([json.dumps(body).encode()]), events(*chunks)):
        model.replies.clear()
        await stream(Agent(model.script(reply, "ok").client(), tools=[pay], options=ChatOptions(extra=extra)))
    assert paid == expected * 2


@pytest.mark.parametrize("api", ["openai-chat", "openai-responses", "anthropic", "gemini"])
async def test_events_that_only_keep_a_stream_alive_are_passed_over(serve, api):
    _, whole = (vendor := serve(api)).api.render(Answer("Forty-two."))
    vendor.script(events(*[item for event in whole for item in ("null", "{}", "", event)]))
    assert (await stream(Agent(vendor.client())))[1].text == "Forty-two."


async def test_a_template_whose_roles_must_alternate_gets_them_so(model):
    def template(request):
        roles = [message["role"] for message in request["messages"]]
        turns = roles[roles[0] == "system" :]
        is_right = turns == (["user", "assistant"] * len(turns))[: len(turns)]
        return "ok" if is_right else failure(400, "Conversation roles must alternate user/assistant/user/...")

    model.always = template
    said = [
        ("system", "A."),
        ("assistant", "B."),
        ("assistant", "C."),
        ("user", "D."),
        ("system", "E."),
        ("user", "F."),
    ]
    agent = Agent(model.client(), instructions="Be brief.")
    for _ in range(2):
        await agent.run([Message(role, text) for role, text in said])
    sent = json.dumps(model.requests[-1])
    places = [sent.index(text) for text in ("Be brief.", *dict(map(reversed, said)))]
    assert (places, len(model.requests)) == (sorted(places), 3)


async def test_a_server_that_refuses_stream_options_is_asked_without(model):
    model.script(failure(422, "stream_options: Extra inputs are not permitted"), "ok")
    assert (await stream(Agent(model.client())))[1].text == "ok"
    assert "stream_options" not in model.requests[-1]


async def test_a_chat_servers_citations_are_kept(model):
    note = {"type": "url_citation", "url_citation": {"url": "https://example.com/", "title": "A", "content": "Yes."}}
    _, response = await stream(
        Agent(model.script(events(delta(content="Yes."), delta("stop", annotations=[note]))).client())
    )
    assert list(response.sources) == [Citation("https://example.com/", "A", "Yes.")]


@settings(max_examples=8, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.sampled_from(["a", "é", "\ud83c", "\udf1e", "\ud83c\udf1e"]), max_size=8).map("".join))
async def test_halves_of_a_character_are_joined_or_replaced(vendor, halves):
    vendor.script(Answer(f"<{halves}>", piece=1))
    async with Agent(vendor.client()) as agent:
        heard, response = await stream(agent)
    expected = f"<{halves}>".encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    assert b"".join(text.encode() for text in heard).decode() == response.text == expected


async def test_halves_of_a_character_in_arguments_are_joined(model):
    notes = []

    def note(text: str) -> None:
        notes.append(text)

    pieces = piece('{"text": "\ud83c', "note", id="a"), piece('\udf1e"}'), delta("tool_calls")
    await stream(Agent(model.script(events(*pieces), "ok").client(), tools=[note]))
    assert notes == ["🌞"]
