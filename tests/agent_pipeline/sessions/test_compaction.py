import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent_pipeline import (
    Agent,
    ChatClient,
    ChatContext,
    ChatResponse,
    Compaction,
    ContextProvider,
    ContextWindowError,
    Image,
    InMemoryHistoryProvider,
    Limits,
    Message,
    ModelError,
    ToolCall,
    Usage,
    live,
    tool,
)
from agent_pipeline.testing import ScriptedClient
from tests.support.model_server import call
from tests.support.programs import run_python

FACT = re.compile(r"fact\d+")


def text_of(ctx):
    parts = [part for message in ctx.messages for part in message.parts]
    return "\n".join(json.dumps(part.arguments) if isinstance(part, ToolCall) else part.text for part in parts)


def size(ctx):
    """Measured apart from Compaction's own count, with a character as a token."""
    return len(ctx.instructions) + len(text_of(ctx)) + sum(len(json.dumps(tool.parameters)) for tool in ctx.tools)


def facts(ctx):
    return FACT.findall(text_of(ctx))


def summarizer():
    """Keeps every fact that it is shown."""
    return ScriptedClient(lambda ctx: " ".join(dict.fromkeys(facts(ctx))) or "nothing", repeat=True)


def compaction(budget=2000, client=None):
    return Compaction(budget, client=client or summarizer(), count_tokens=len)


def assert_paired(ctx):
    expected = []
    for message in ctx.messages:
        if message.role == "tool":
            assert message.tool_results[0].call_id == expected.pop(0)
        else:
            assert not expected
            expected = [call.id for call in message.tool_calls]
    assert not expected


async def read(length: int, label: str = "") -> str:
    return f"{label} " + "x" * length


def reads(*lengths, label=""):
    return [ToolCall("", "read", {"length": length, "label": label}) for length in lengths]


class Adds(ContextProvider):
    async def before_run(self, ctx):
        return ctx.add(messages=[Message("user", "added question"), Message("assistant", "added answer")])


class Prepends(ContextProvider):
    async def before_model_call(self, ctx):
        return ctx.replace(messages=[Message("system", "added rule"), *ctx.messages])


class Rewrites(ContextProvider):
    async def before_run(self, ctx):
        return ctx.replace(messages=[message.with_text(message.text.replace("~", "-")) for message in ctx.messages])


class AddsAtTimes(Adds):
    async def before_run(self, ctx):
        return await super().before_run(ctx) if len(ctx.messages) % 3 else ctx


async def chat(agent, turns, start=0, session="s"):
    for turn in range(start, start + turns):
        await agent.run(f"fact{turn} " + "~" * 200, session=session)


async def test_a_request_within_the_budget_is_left_alone():
    client, writer = ScriptedClient("ok", repeat=True), summarizer()
    await chat(Agent(client, context_providers=[compaction(client=writer)]), 3)
    assert len(client.requests[-1].messages) == 5
    assert not writer.requests


@pytest.mark.parametrize("others", [[], [Adds()], [Prepends()], [Adds(), Prepends()], [Rewrites()]])
async def test_a_long_session_fits_forgets_nothing_and_is_stored_whole(store, others):
    client, writer = ScriptedClient("ok", repeat=True), summarizer()
    for turn in range(30):  # Each time as after a restart.
        await chat(Agent(client, context_providers=[store, *others, compaction(client=writer)]), 1, turn)
        request = client.requests[-1]
        assert size(request) <= 2000
        assert facts(request) == [f"fact{n}" for n in range(turn + 1)]
        assert text_of(request).count("added") == sum({Adds: 2, Prepends: 1}.get(type(p), 0) for p in others)
    assert 2 < len(writer.requests) < 10
    assert all(size(request) <= 2000 and "added" not in text_of(request) for request in writer.requests)
    stored = (await store.export_session("s"))["messages"]
    assert [m["parts"][0]["text"] for m in stored] == [t for n in range(30) for t in (f"fact{n} " + "~" * 200, "ok")]
    assert len((await store.get_session("s")).messages) < 20


async def test_an_agent_without_compaction_sees_all_of_a_compacted_session(store):
    client = ScriptedClient("ok", repeat=True)
    await chat(Agent(client, context_providers=[store, compaction()]), 20)
    await chat(Agent(client, context_providers=[store]), 1, 20)
    assert len(client.requests[-1].messages) == 41
    await chat(Agent(client, context_providers=[store, compaction()]), 1, 21)
    assert facts(client.requests[-1]) == [f"fact{n}" for n in range(22)]


async def test_old_results_are_trimmed_oldest_first_before_anything_is_summarized():
    client, writer = ScriptedClient(reads(600), reads(600), reads(600), "done"), summarizer()
    response = await Agent(client, tools=[read], context_providers=[compaction(client=writer)]).run("go")
    results = [message.tool_results[0].text for message in client.requests[-1].messages if message.role == "tool"]
    assert ["Trimmed" in result for result in results] == [True, False, False]
    assert not writer.requests
    assert all(len(result.text) == 601 for message in response.messages for result in message.tool_results)


@pytest.mark.parametrize("session", [None, "s"])
@pytest.mark.parametrize("as_middleware", [False, True])
async def test_one_long_run_is_compacted_between_its_steps(session, as_middleware):
    client, writer = ScriptedClient(*[reads(300, label=f"fact{n}") for n in range(40)], "done"), summarizer()
    provider = compaction(client=writer)
    settings = (
        {"chat_middleware": [provider.as_chat_middleware()]} if as_middleware else {"context_providers": [provider]}
    )
    response = await Agent(client, tools=[read], **settings).run("the task", session=session)
    for step, request in enumerate(client.requests):
        assert size(request) <= 2000
        assert_paired(request)
        assert "the task" in [message.text for message in request.messages]
        assert set(facts(request)) == {f"fact{n}" for n in range(step)}
    assert 1 < len(writer.requests) < 20
    assert len(response.messages) == 81


@given(st.lists(st.lists(st.lists(st.integers(0, 4000), min_size=1, max_size=3), max_size=6), min_size=1, max_size=4))
async def test_any_conversation_fits_and_stays_paired(runs):
    client = ScriptedClient(*[reply for steps in runs for reply in [*(reads(*step) for step in steps), "done " * 50]])
    agent = Agent(client, instructions="i" * 200, tools=[read], context_providers=[Adds(), compaction()])
    await chat(agent, len(runs))
    for request in client.requests:
        assert size(request) <= 2000
        assert_paired(request)
    assert set(facts(client.requests[-1])) == {f"fact{n}" for n in range(len(runs))}


async def test_the_newest_results_share_the_room_and_cost_no_summary():
    client, writer = ScriptedClient(reads(9000, 10, 9000), "done"), summarizer()
    await Agent(client, tools=[read], context_providers=[compaction(client=writer)]).run("go")
    long, short, other = [message.tool_results[0].text for message in client.requests[-1].messages[2:]]
    assert short == " " + "x" * 10
    assert 500 < len(long) < 900 > len(other) > 500
    assert not writer.requests


async def test_a_conversation_given_as_input_is_compacted_but_for_its_system_message():
    client = ScriptedClient("ok")
    earlier = [Message(role, f"fact{n} " + "~" * 200) for n, role in enumerate(["user", "assistant"] * 20)]
    await Agent(client, context_providers=[compaction()]).run([Message("system", "rule"), *earlier, "last"])
    [request] = client.requests
    assert size(request) <= 2000
    assert (request.messages[0].text, request.messages[-1].text, len(facts(request))) == ("rule", "last", 40)


async def test_it_works_on_a_chat_client_without_an_agent():
    client = ScriptedClient("ok")
    messages = [Message(role, f"fact{n} " + "~" * 200) for n, role in enumerate(["assistant", "user"] * 20)]
    await ChatClient(client, chat_middleware=[compaction().as_chat_middleware()]).get_response(ChatContext(messages))
    assert size(client.requests[0]) <= 2000
    assert facts(client.requests[0]) == [f"fact{n}" for n in range(40)]


async def test_a_run_that_was_compacted_is_approved_and_resumed(store):
    @tool(requires_approval=True)
    async def pay(note: str) -> str:
        return "fact99"

    steps = [reads(300, label=f"fact{n}") for n in range(20)]
    client = ScriptedClient(*steps, ToolCall("p", "pay", {"note": "n" * 900}), "done", "ok")

    def agent():
        return Agent(client, tools=[read, pay], context_providers=[store, compaction()])

    await agent().run("the task", session="s")
    assert (await agent().resume("s", {"p": True})).text == "done"
    request = client.requests[-1]
    assert_paired(request)
    assert request.messages[-1].tool_results[0].text == "fact99"
    assert "the task" in [message.text for message in request.messages]
    await agent().run("next", session="s")
    assert len(set(facts(client.requests[-1]))) == 21


async def test_the_agents_own_model_summarizes_behind_its_guards_and_is_counted(ask):
    def reply(ctx):
        text = "summary" if "summary" in ctx.instructions else "ok"
        return ChatResponse([Message("assistant", text)], usage=Usage(100, 1))

    @live
    async def redact(ctx, call_next):
        return await call_next(
            ctx.replace(messages=[m.with_text(m.text.replace("secret", "***")) for m in ctx.messages])
        )

    client = ScriptedClient(reply, repeat=True)
    agent = Agent(client, context_providers=[Compaction(500)], chat_middleware=[redact], limits=Limits(model_calls=1))
    responses = [await ask(agent, "secret " * 50, session="s") for _ in range(10)]
    assert {response.text for response in responses} == {"ok"}
    assert sum(response.usage.output_tokens for response in responses) == len(client.requests) > 10
    assert not any("secret" in text_of(request) for request in client.requests)


async def test_a_real_client_gets_requests_that_its_service_accepts(model):
    steps = [call("read", length=400) for _ in range(30)]
    model.always = lambda request: "summary" if "tools" not in request else steps.pop() if steps else "done"
    assert (await Agent(model.client(), tools=[read], context_providers=[Compaction(600)]).run("go")).text == "done"
    assert any("tools" not in request for request in model.requests)


@pytest.mark.parametrize("reply", [ModelError("down"), ""])
async def test_a_summary_that_fails_ends_the_run_and_loses_nothing(reply):
    store, client = InMemoryHistoryProvider(), ScriptedClient("ok", repeat=True)
    await chat(Agent(client, context_providers=[store]), 20)
    with pytest.raises(ModelError):
        await chat(Agent(client, context_providers=[store, compaction(client=ScriptedClient(reply))]), 1, 20)
    await chat(Agent(client, context_providers=[store, compaction()]), 1, 20)
    assert len(facts(client.requests[-1])) == 21


async def test_a_summary_that_is_too_long_is_cut():
    client, wordy = ScriptedClient("ok", repeat=True), ScriptedClient("word " * 5000, repeat=True)
    await chat(Agent(client, context_providers=[compaction(client=wordy)]), 20)
    assert max(map(size, client.requests + wordy.requests)) <= 2000


@pytest.mark.parametrize(
    "settings", [{"instructions": "i" * 3000}, {"tools": [tool(name=f"t{n}")(read) for n in range(30)]}]
)
async def test_instructions_and_schemas_count(settings):
    with pytest.raises(ContextWindowError, match=r"instructions and tool schemas take \d+ of the 2000"):
        await Agent(ScriptedClient("ok"), context_providers=[compaction()], **settings).run("hi")


@pytest.mark.parametrize("input", ["x" * 5000, [Image(b"1", "image/png"), Image(b"2", "image/png")]])
async def test_an_input_over_the_budget_is_sent_whole_with_a_warning(input, caplog):
    client = ScriptedClient("ok", repeat=True)
    agent = Agent(client, context_providers=[compaction()])
    await agent.run(input, session="s")
    assert client.requests[0].messages == (Message("user", input),)
    assert "leave Compaction no room" in caplog.text
    await agent.run("next", session="s")
    assert size(client.requests[-1]) <= 2000


@pytest.mark.parametrize("budget", [0, "8000", 10])
def test_a_senseless_budget_is_refused(budget):
    with pytest.raises(ValueError, match="max_tokens"):
        Compaction(budget)


async def test_a_long_backlog_keeps_its_progress_when_a_summary_fails(store):
    client = ScriptedClient("ok", repeat=True)
    await chat(Agent(client, context_providers=[store]), 40)
    failing, writer = ScriptedClient(*[lambda ctx: " ".join(facts(ctx))] * 3, ModelError("down")), summarizer()
    with pytest.raises(ModelError):
        await chat(Agent(client, context_providers=[store, compaction(client=failing)]), 1, 40)
    await chat(Agent(client, context_providers=[store, compaction(client=writer)]), 1, 40)
    assert text_of(writer.requests[0]) == text_of(failing.requests[-1])
    assert facts(client.requests[-1]) == [f"fact{n}" for n in range(41)]


async def test_nothing_is_forgotten_where_providers_both_rewrite_and_add(store):
    client = ScriptedClient("ok", repeat=True)
    await chat(Agent(client, context_providers=[store, Rewrites(), AddsAtTimes(), compaction()]), 40)
    for turn, request in enumerate(client.requests):
        assert size(request) <= 2000
        assert set(facts(request)) == {f"fact{n}" for n in range(turn + 1)}


@pytest.mark.parametrize("client", [None, "openai:small"])
def test_a_summary_is_a_model_call_in_the_runs_trace(model, client):
    code = f"""
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider, export
from agent_pipeline import Agent, Compaction, Message
def line(span):
    return f"{{span.context.trace_id}} {{span.name}} {{span.attributes['gen_ai.usage.input_tokens']}}\\n"
trace.set_tracer_provider(TracerProvider())
trace.get_tracer_provider().add_span_processor(export.SimpleSpanProcessor(export.ConsoleSpanExporter(formatter=line)))
agent = Agent("openai:big", context_providers=[Compaction(500, client={client!r})])
agent.run_sync([Message("assistant", "word " * 400), "hi"])
"""
    model.always = "ok"
    traces, spans = zip(*[line.split(" ", 1) for line in run_python("-c", code, model=model).splitlines()], strict=True)
    assert len(set(traces)) == 1
    assert spans == (f"chat {'small' if client else 'big'} 10", "chat big 10", "invoke_agent agent 20")


async def test_the_steps_of_a_long_run_are_not_loaded_for_ever(store):
    client = ScriptedClient(*[reads(300) for _ in range(40)], "ok", repeat=True)
    agent = Agent(client, tools=[read], context_providers=[store, compaction()])
    for _ in range(3):
        await agent.run("go", session="s")
    assert len((await store.get_session("s")).messages) < 30
