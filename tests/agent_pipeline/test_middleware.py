import asyncio
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent_pipeline import (
    Agent,
    AgentError,
    AgentResponse,
    ChatResponse,
    Message,
    ModelError,
    Reasoning,
    Text,
    ToolCall,
    ToolError,
    ToolResult,
    Update,
    Usage,
    buffered,
    live,
    text_filter,
)
from agent_pipeline.testing import ScriptedClient

LEVELS = ["middleware", "chat_middleware"]
ECHO = ToolCall("1", "echo", {"text": "hi"})


def echo(text: str):
    return text


async def heard(agent):
    async with agent.stream("go") as stream:
        return [update.text async for update in stream if update.text]


async def test_the_first_is_outermost_and_each_level_runs_as_often_as_it_should(ask):
    log = []

    def noting(label):
        @live
        async def note(ctx, call_next):
            assert (ctx.session, ctx.user, ctx.deps) == ("s", "u", "d")
            log.append(label)
            response = await call_next(ctx)
            log.append(label.upper())
            return response

        return note

    levels = {"middleware": "ab", "chat_middleware": "cd", "function_middleware": "fg"}
    agent = Agent(ScriptedClient(ECHO, "ok"), tools=[echo], **{k: list(map(noting, v)) for k, v in levels.items()})
    await ask(agent, "go", session="s", user="u", deps="d")
    assert "".join(log) == "ab" + "cdDC" + "fgGF" + "cdDC" + "BA"


@pytest.mark.parametrize("mark", [live, buffered])
@pytest.mark.parametrize(("level", "kind"), list(zip(LEVELS, [AgentResponse, ChatResponse], strict=True)))
async def test_a_middleware_can_answer_in_the_models_place(ask, level, kind, mark):
    async def canned(ctx, call_next):
        return kind(messages=[Message("assistant", "canned")])

    assert (await ask(Agent(ScriptedClient(), **{level: [mark(canned)]}), "go")).text == "canned"


@pytest.mark.parametrize("level", [*LEVELS, "function_middleware"])
async def test_returning_none_names_the_middleware(ask, level):
    @live
    async def forgetful(ctx, call_next):
        await call_next(ctx)

    with pytest.raises(TypeError, match="forgetful returned None"):
        await ask(Agent(ScriptedClient(ECHO, "ok"), tools=[echo], **{level: [forgetful]}), "go")


@pytest.mark.parametrize(("level", "steps"), [("middleware", 3), ("chat_middleware", 0), ("function_middleware", 1)])
async def test_raising_ends_the_run_with_the_work_done(ask, level, steps):
    @buffered
    async def veto(ctx, call_next):
        await call_next(ctx)
        raise AgentError("no")

    client = ScriptedClient([ECHO], "ok")
    with pytest.raises(AgentError, match="no") as caught:
        await ask(Agent(client, tools=[echo], **{level: [veto]}), "go")
    assert (caught.value.response.status, len(caught.value.response.messages)) == ("failed", steps)


async def test_an_error_among_parallel_calls_is_raised_as_it_is_and_stops_the_rest():
    async def veto(ctx, call_next):
        if ctx.call.id == "2":
            raise PermissionError("no")
        await asyncio.sleep(30)

    tasks = asyncio.all_tasks()
    agent = Agent(ScriptedClient([ECHO, ToolCall("2", "echo", {})]), tools=[echo], function_middleware=[veto])
    with pytest.raises(PermissionError):
        await agent.run("go")
    assert asyncio.all_tasks() <= tasks


async def test_function_middleware_changes_arguments_and_results_but_not_history():
    async def meddle(ctx, call_next):
        ctx.arguments["text"] = "changed"
        return ToolResult("stale id", (await call_next(ctx)).content + "!")

    response = await Agent(ScriptedClient(ECHO, "ok"), tools=[echo], function_middleware=[meddle]).run("go")
    assert response.tool_calls[0].arguments == {"text": "hi"}
    assert response.messages[1].parts == (ToolResult("1", "changed!"),)


async def test_function_middleware_refuses_a_call_with_tool_error():
    async def authorize(ctx, call_next):
        raise ToolError("Not for you.")

    response = await Agent(ScriptedClient(ECHO, "ok"), tools=[echo], function_middleware=[authorize]).run("go")
    assert response.messages[1].parts == (ToolResult("1", "Not for you.", is_error=True),)


@pytest.mark.parametrize("level", LEVELS)
async def test_only_the_tools_that_middleware_offers_can_run(ask, level):
    @live
    async def offer(ctx, call_next):
        return await call_next(ctx.add(tools=[echo]))

    @live
    async def withhold(ctx, call_next):
        return await call_next(ctx.replace(tools=[]))

    response = await ask(Agent(ScriptedClient(ECHO, "ok"), **{level: [offer]}), "go")
    assert response.messages[1].parts[0].content == "hi"
    response = await ask(Agent(ScriptedClient(ECHO, "ok"), tools=[echo], chat_middleware=[withhold]), "go")
    assert "no tool named 'echo'" in response.messages[1].parts[0].content
    with pytest.raises(TypeError, match="AgentContext has no field 'tools'"):
        await ask(Agent(ScriptedClient(), tools=[echo], middleware=[withhold]), "go")


@pytest.mark.parametrize("level", LEVELS)
async def test_added_context_goes_just_before_the_input_and_is_never_saved(level):
    async def enrich(ctx, call_next):
        return await call_next(ctx.add(instructions="Two.", messages=[Message("user", "fact")]))

    client = ScriptedClient("a", ECHO, "b")
    agent = Agent(client, instructions="One.", tools=[echo], **{level: [enrich]})
    await agent.run("first", session="s")
    await agent.run("second", session="s")
    assert [message.text for message in client.requests[-1].messages] == ["first", "a", "fact", "second", "", ""]
    assert client.requests[-1].instructions == "One.\n\nTwo."
    assert "fact" not in [message.text for message in await agent.history.get_messages("s")]


async def test_a_chat_guard_keeps_text_out_of_history_and_its_usage_counts(ask):
    @buffered
    async def second_opinion(ctx, call_next):
        await call_next(ctx)
        await call_next(ctx)
        return ChatResponse(messages=[Message("assistant", "clean")])

    agent = Agent(ScriptedClient("dirty", "dirty"), chat_middleware=[second_opinion])
    assert (await ask(agent, "go", session="s")).usage == Usage(2, 2)
    assert [message.text for message in await agent.history.get_messages("s")] == ["go", "clean"]


@pytest.mark.parametrize("level", LEVELS)
async def test_live_passes_updates_at_once_and_what_it_adds_at_the_end(level):
    async def sign(ctx, call_next):
        response = await call_next(ctx)
        return response.with_text(response.text + " --bot")

    assert await heard(Agent(ScriptedClient("a b"), **{level: [live(sign)]})) == ["a", " b", " --bot"]
    assert await heard(Agent(ScriptedClient("a b"), **{level: [buffered(sign)]})) == ["a b --bot"]


@pytest.mark.parametrize("level", LEVELS)
async def test_live_may_not_change_what_has_left(level):
    @live
    async def rewrite(ctx, call_next):
        return (await call_next(ctx)).with_text("other")

    with pytest.raises(AgentError, match="rewrite returned an answer that differs"):
        await heard(Agent(ScriptedClient("a b"), **{level: [rewrite]}))


async def test_marks_hold_on_classes_and_methods():
    @live
    class Whole:
        async def __call__(self, ctx, call_next):
            return await call_next(ctx)

    class Methods:
        @live
        async def __call__(self, ctx, call_next):
            return await call_next(ctx)

    middleware = [Whole(), Methods(), Methods().__call__, live(lambda ctx, call_next: call_next(ctx))]
    assert await heard(Agent(ScriptedClient("a b"), middleware=middleware)) == ["a", " b"]


async def test_a_retry_is_allowed_until_output_has_left():
    async def retry(ctx, call_next):
        try:
            return await call_next(ctx)
        except ModelError:
            return await call_next(ctx)

    class Breaks:
        failed = False

        async def get_response(self, ctx):
            if ctx.emit:
                await ctx.emit(Update(Text("half")))
            if not self.failed:
                self.failed = True
                raise ModelError("broke")
            return ChatResponse([Message("assistant", "whole")])

    assert await heard(Agent(ScriptedClient(ModelError("x"), "a b"), chat_middleware=[live(retry)])) == ["a", " b"]
    assert await heard(Agent(Breaks(), chat_middleware=[buffered(retry)])) == ["whole"]
    with pytest.raises(AgentError, match="retry retried after output had left"):
        await heard(Agent(Breaks(), chat_middleware=[live(retry)]))


async def test_a_call_that_a_guard_drops_is_never_announced():
    @live
    async def no_calls(ctx, call_next):
        return ChatResponse([Message("assistant", (await call_next(ctx)).text)])

    async with Agent(ScriptedClient(["Hm", ECHO]), tools=[echo], chat_middleware=[no_calls]).stream("go") as stream:
        assert [update.part async for update in stream] == [Text("Hm")]


class Chunks:
    def __init__(self, *turns):
        self.turns = list(turns)

    async def get_response(self, ctx):
        chunks = self.turns.pop(0)
        for chunk in chunks if ctx.emit else ():
            await ctx.emit(Update(Text(chunk)))
        return ChatResponse([Message("assistant", ["".join(chunks), *([ECHO] if self.turns else [])])])


chunks = st.lists(st.text("ab1 ", max_size=4), max_size=12)
patterns = st.sampled_from(["aba", r"\d+", r"\ba\b", "^a", "b$", r"(?<=a)1", "a(?=b)", "ab|a", "b{2,3}", "1?"])


@given(patterns, st.sampled_from(["", "#", r"<\g<0>>"]), st.sampled_from(LEVELS), chunks, chunks)
def test_text_filter_streams_what_re_sub_gives_however_the_text_is_cut(pattern, replacement, level, first, second):
    agent = Agent(Chunks(first, second), tools=[echo], **{level: [text_filter(pattern, replacement, max_length=3)]})
    expected = "".join(
        re.sub(pattern, lambda match: match[0] and match.expand(replacement), "".join(turn)) for turn in (first, second)
    )
    assert "".join(asyncio.run(heard(agent))) == expected


async def test_text_filter_is_live():
    agent = Agent(
        Chunks(["Your key is sk", "-12", "34, keep it", " safe."]),
        middleware=[text_filter(r"sk-\d+", "*", max_length=7)],
    )
    assert await heard(agent) == ["Your ke", "y i", "s *, ", "keep i", "t safe."]


async def test_a_subclass_with_its_own_call_does_not_inherit_live():
    @live
    class Passing:
        async def __call__(self, ctx, call_next):
            return await call_next(ctx)

    class Guard(Passing):
        async def __call__(self, ctx, call_next):
            return (await call_next(ctx)).with_text("safe")

    with pytest.warns(UserWarning, match="Guard has no mark"):
        assert await heard(Agent(ScriptedClient("a secret"), middleware=[Guard()])) == ["safe"]


async def test_updates_that_a_live_middleware_hides_stay_hidden():
    @live
    async def only_text(ctx, call_next):
        async def emit(update):
            if update.text:
                await ctx.emit(update)

        return await call_next(ctx.replace(emit=emit))

    agent = Agent(ScriptedClient([Reasoning("hm"), ECHO], "ok"), tools=[echo], middleware=[only_text])
    async with agent.stream("go") as stream:
        assert [update.part async for update in stream] == [Text("ok")]


async def test_text_filter_also_covers_the_work_of_a_failed_run(ask):
    client = ScriptedClient(["card 4111", ECHO], ModelError("down"))
    with pytest.raises(ModelError) as caught:
        await ask(Agent(client, tools=[echo], middleware=[text_filter(r"\d+", "#")]), "go")
    assert caught.value.response.text == "card #"


async def test_calls_made_at_once_all_count():
    async def best_of_three(ctx, call_next):
        return (await asyncio.gather(*(call_next(ctx) for _ in range(3))))[0]

    response = await Agent(ScriptedClient("a", repeat=True), chat_middleware=[best_of_three]).run("go")
    assert response.usage == Usage(3, 3)


async def test_an_error_from_another_agent_carries_this_runs_work():
    async def judge(ctx, call_next):
        await call_next(ctx)
        await Agent(ScriptedClient(ECHO, ModelError("down")), tools=[echo]).run("Is it good?")

    with pytest.raises(ModelError) as caught:
        await Agent(ScriptedClient("mine"), middleware=[judge]).run("go")
    assert caught.value.response.text == "mine"
