"""The steps of a workflow, and the workflow as an agent."""

import asyncio
import enum
import json
from dataclasses import dataclass
from datetime import date
from uuid import UUID, uuid4

import pytest
from pydantic import BaseModel, Field, field_validator

from agent_pipeline import (
    Agent,
    AgentError,
    Answer,
    Approve,
    Image,
    LimitError,
    Limits,
    ModelError,
    Prices,
    Refuse,
    SessionError,
    Team,
    ToolCall,
    ToolContext,
    ToolError,
    Workflow,
    buffered,
    tool,
)
from agent_pipeline.testing import ScriptedClient


def agent(name, *replies, repeat=False, **settings):
    return Agent(ScriptedClient(*replies, repeat=repeat, prices=Prices(input=1, output=1)), name=name, **settings)


def answer(response, value="yes"):
    return {call.id: Answer(value) if call.is_question else True for call in response.pending}


class Verdict(BaseModel):
    ok: bool
    note: str = ""

    @field_validator("note")
    @classmethod
    def is_polite(cls, note):
        assert "!" not in note, "no shouting"
        return note


async def echo(text: str) -> str:
    return text


async def test_a_workflow_pauses_for_a_question_and_an_approval(store, ask):
    posted = []

    @tool(requires_approval=True)
    def post(text: str) -> str:
        posted.append(text)
        return "Posted."

    lawyer, analyst, writer = agent("lawyer", "Legal."), agent("analyst", "Sells."), agent("writer", "Draft.")

    async def publish(flow, topic):
        """Writes and posts."""
        assert (flow.session, flow.user) == ("s", "ada")
        law, market = await flow.gather(flow.run(lawyer, topic), flow.run(analyst, topic))
        draft = await flow.run(writer, f"{law.text} {market.text}")
        verdict = await flow.ask(draft.text, Verdict)
        return await flow.call(post, text=draft.text) if verdict.ok else verdict.note

    workflow = Workflow(publish, history=store)
    assert (workflow.name, workflow.description) == ("publish", "Writes and posts.")
    response = await ask(workflow, "Tea", session="s", user="ada")
    [call] = response.pending
    assert (response.status, call.name, call.arguments) == ("needs_approval", "ask", {"question": "Draft."})
    assert call.schema["required"] == ["ok"]
    assert list(await workflow.pending("s", user="ada")) == [call]
    assert (response.usage.output_tokens, response.cost > 0) == (3, True)
    assert writer.client.requests[0].messages[0].text == "Legal. Sells."

    for misfit in (True, Answer({"ok": "perhaps"}), Answer({"ok": True, "note": "Go!"})):
        with pytest.raises(SessionError):
            await workflow.resume("s", {call.id: misfit}, user="ada")
    [approval] = (await workflow.resume("s", {call.id: Answer(Verdict(ok=True))}, user="ada")).pending
    assert (approval.name, approval.arguments, posted) == ("post", {"text": "Draft."}, [])
    with pytest.raises(SessionError, match="unknown or spent"):
        await workflow.resume("s", {call.id: Answer({"ok": False})}, user="ada")

    response = await workflow.resume("s", {approval.id: Approve(arguments={"text": "Edited."})}, user="ada")
    assert (response.text, response.author, response.usage.total_tokens) == ("Posted.", "publish", 0)
    assert (await workflow.resume("s", user="ada")).text == "Posted."
    assert (posted, await workflow.pending("s", user="ada")) == (["Edited."], ())


class Colour(enum.StrEnum):
    RED = "red"


@dataclass
class Blob:
    data: bytes


@pytest.mark.parametrize(
    ("annotation", "value"),
    [
        (str, "42"),
        (str, "long " * 20_000),
        (None, None),
        (float, float("inf")),
        (Colour, Colour.RED),
        (date, date(2030, 1, 2)),
        (tuple[int, str], (1, "a")),
        (dict[int, set[str]], {1: {"a", "b"}}),
        (list[Verdict], [Verdict(ok=True)]),
        (bytes, b"\xff\x00"),
        (Blob, Blob(b"\xff\xfe")),
        (Image, Image(b"\x89PNG\r\n\x1a\n")),
        (list[Image], [Image(b"\x89PNG\r\n\x1a\n")]),
        (object, {"a": [1, None]}),
    ],
    ids=lambda item: getattr(item, "__name__", type(item).__name__),
)
async def test_a_value_is_read_back_through_the_return_annotation(store, annotation, value):
    seen = []

    async def give() -> annotation:
        return value

    async def steps(flow, text):
        seen.append(await flow.call(give))
        return await flow.ask("Go?")

    workflow = Workflow(steps, history=store)
    await workflow.resume("s", answer(await workflow.run("Hi", session="s")))
    assert seen == [value, value]
    assert [type(item) for item in seen] == [type(value)] * 2


@pytest.mark.parametrize("data", [b"plain", b"\xff\x00"])
async def test_files_and_models_reach_a_tool_whole_after_an_approval(store, data):
    seen = []

    @tool(requires_approval=True)
    async def upload(raw: bytes, image: Image, verdict: Verdict, day: date) -> None:
        seen.append((raw, image, verdict, day))

    given = {"raw": data, "image": Image(data, "image/png"), "verdict": Verdict(ok=True), "day": date(2030, 1, 2)}

    async def steps(flow, text):
        await flow.call(upload, **given)

    workflow = Workflow(steps, history=store)
    await workflow.resume("s", answer(await workflow.run("Hi", session="s")))
    assert seen == [tuple(given.values())]


async def test_a_replayed_response_equals_the_first(store):
    class Ticket(BaseModel):
        title: str
        id: UUID = Field(default_factory=uuid4)

    @buffered
    async def shout(ctx, call_next):
        response = await call_next(ctx)
        return response.with_text(response.text.upper())

    seen = []
    clerk = agent("clerk", ToolCall("", "echo", {"text": "a"}), '{"title": "Lamp"}', '{"ok": true}', tools=[echo])
    loud = agent("loud", "quiet", middleware=[shout])

    async def steps(flow, text):
        typed = [await flow.run(clerk, text, output_type=kind) for kind in (Ticket, Verdict)]
        seen.append([*typed, await flow.run(loud, text)])
        await flow.ask("Go?")

    workflow = Workflow(steps, history=store)
    await workflow.resume("s", answer(await workflow.run("Hi", session="s")))
    first, again = seen
    assert first == again
    assert (again[0].output.title, again[1].output.ok, again[2].text) == ("Lamp", True, "QUIET")
    assert (len(again[0].messages), again[0].author, again[0].cost) == (3, "clerk", first[0].cost)
    assert again[0].cost > 0


async def test_the_answer_is_json_unless_it_is_text(ask):
    async def judge(flow, text):
        return Verdict(ok=True, note=text)

    async def forward(flow, text):
        return await flow.run(agent("a", "As it is."), flow.input)

    response = await ask(Workflow(judge), "é", output_type=Verdict)
    assert (json.loads(response.text), response.output) == ({"ok": True, "note": "é"}, Verdict(ok=True, note="é"))
    assert (await ask(Workflow(forward), "Hi")).text == "As it is."


async def test_tool_errors_and_refusals_are_saved_and_state_changes_once(store):
    calls = []

    def count(context: ToolContext) -> None:
        context.state.update("count", lambda n: n + context.deps, default=0)

    def fail() -> None:
        calls.append("fail")
        raise ToolError("Out of stock.")

    async def steps(flow, text):
        await flow.call(count)
        errors = []
        for step in (
            lambda: flow.call(fail),
            lambda: flow.call(tool(fail, requires_approval=True)),
            lambda: flow.ask("?"),
        ):
            try:
                await step()
            except ToolError as error:
                errors.append(str(error).split()[-1])
        return errors

    workflow = Workflow(steps, history=store)
    response = await workflow.run("Hi", session="s", deps=5)
    response = await workflow.resume("s", {response.pending[0].id: Refuse("Dear.")}, deps=5)
    response = await workflow.resume("s", {response.pending[0].id: "Busy."}, deps=5)
    assert json.loads(response.text) == ["stock.", "Dear.", "Busy."]
    assert (calls, await workflow.get_state("s")) == (["fail"], {"count": 5})


async def test_another_error_is_not_saved_and_the_agent_goes_on_from_its_last_step():
    clerk = agent("clerk", ToolCall("", "echo", {"text": "a"}), *[ModelError("Down")] * 2, "Done.", tools=[echo])

    async def steps(flow, text):
        try:
            return await flow.run(clerk, text)
        except ModelError:
            return await flow.run(clerk, text)

    workflow = Workflow(steps)
    with pytest.raises(ModelError) as failure:
        await workflow.run("Hi", session="s")
    assert (failure.value.response.messages, failure.value.response.usage.output_tokens) == ((), 3)
    assert (await workflow.resume("s")).text == "Done."
    assert [len(request.messages) for request in clerk.client.requests] == [1, 3, 3, 3]


async def test_a_new_run_replays_nothing_and_has_only_its_own_input(store):
    heard = []

    async def note() -> None:
        heard.append("note")

    async def steps(flow, text):
        await flow.call(note)
        return f"{text}: {await flow.ask('Go?')}"

    workflow = Workflow(steps, history=store)
    first, second = await workflow.run("A", session="s"), await workflow.run("B", session="s")
    with pytest.raises(SessionError, match="unknown or spent"):
        await workflow.resume("s", answer(first))
    assert (await workflow.resume("s", answer(second))).text == "B: yes"
    assert heard == ["note", "note"]


@pytest.mark.parametrize("gathered", [False, True])
async def test_waiting_is_not_failing(gathered):
    done = []

    async def undo(where: str) -> None:
        done.append(where)

    async def steps(flow, text):
        try:
            await (flow.gather(flow.ask("Go?"), flow.call(echo, text="a")) if gathered else flow.ask("Go?"))
        except BaseException:
            await flow.call(undo, where="except")
        finally:
            await flow.gather(flow.call(undo, where="finally"))

    async def swallows(flow, text):
        try:
            await steps(flow, text)
        except BaseException:
            return "Swallowed."

    workflow = Workflow(swallows)
    response = await workflow.run("Hi", session="s")
    assert (len(response.pending), done) == (1, [])
    await workflow.resume("s", answer(response))
    assert done == ["finally"]


@pytest.mark.parametrize("kind", ["flow", "asyncio"])
async def test_the_rest_of_a_gather_finishes_and_answers_come_in_any_order(store, kind):
    done = []

    async def slow() -> str:
        await asyncio.sleep(0.02)
        done.append("slow")
        return "slow"

    async def steps(flow, text):
        gather = flow.gather if kind == "flow" else asyncio.gather
        return await gather(flow.ask("A?"), flow.call(slow), flow.ask("B?"))

    workflow = Workflow(steps, history=store)
    first, second = sorted((await workflow.run("Hi", session="s")).pending, key=lambda call: call.arguments["question"])
    assert done == ["slow"]
    assert list((await workflow.resume("s", {second.id: Answer("2")})).pending) == [first]
    assert json.loads((await workflow.resume("s", {first.id: Answer("1")})).text) == ["1", "slow", "2"]
    assert done == ["slow"]


async def test_a_failing_branch_cuts_no_other_off():
    done = []

    async def slow() -> None:
        await asyncio.sleep(0.02)
        done.append("slow")

    async def steps(flow, text):
        await flow.gather(flow.call(slow), flow.run(agent("a", ModelError("Down")), text))

    with pytest.raises(ModelError):
        await Workflow(steps).run("Hi")
    assert done == ["slow"]


@pytest.mark.parametrize("idempotent", [False, True])
async def test_a_call_that_was_cut_off_runs_again_only_if_it_is_idempotent(idempotent):
    keys, began = [], asyncio.Event()

    @tool(idempotent=idempotent)
    async def pay(context: ToolContext) -> str:
        keys.append(context.idempotency_key)
        began.set()
        await asyncio.sleep(0 if keys[1:] else 60)
        return "Paid."

    async def steps(flow, text):
        return (await flow.gather(flow.call(pay), flow.call(echo, text="a")))[0]

    workflow, tasks = Workflow(steps), asyncio.all_tasks()
    run = asyncio.create_task(workflow.run("Hi", session="s"))
    await began.wait()
    run.cancel()
    await asyncio.wait([run])
    assert asyncio.all_tasks() == tasks
    if idempotent:
        assert (await workflow.resume("s")).text == "Paid."
    else:
        with pytest.raises(ToolError, match="outcome is unknown"):
            await workflow.resume("s")
    assert keys == [keys[0]] * (1 + idempotent)


async def test_function_middleware_and_a_nested_stream_see_the_steps():
    names = []

    async def watch(ctx, call_next):
        names.append(ctx.tool.name)
        return await call_next(ctx)

    async def steps(flow, text):
        await flow.gather(flow.run(twin, "1"), flow.run(twin, "2"))
        return await flow.call(echo, text="End")

    twin = agent("twin", "Inner words", repeat=True)
    for settings, nested, inner in (({}, True, 4), ({}, False, 0), ({"function_middleware": [watch]}, True, 0)):
        async with Workflow(steps, **settings).stream("Hi", nested=nested) as stream:
            updates = [update async for update in stream if update.text]
        assert [update.path for update in updates] == [("twin",)] * inner + [()]
        assert len({update.call_ids for update in updates}) == (3 if inner else 1)
    assert names == ["echo"]


async def test_no_default_limit_stops_a_long_workflow():
    talker = agent("talker", "Hm.", repeat=True)

    async def steps(flow, text):
        for number in range(10_000):
            await (flow.run(talker, text) if number < 60 else flow.call(echo, text=text))
        return await flow.ask("Go?")

    workflow = Workflow(steps)
    assert (await workflow.resume("s", answer(await workflow.run("Hi", session="s")))).text == "yes"
    assert len(talker.client.requests) == 60


@pytest.mark.parametrize(
    "limits", [Limits(model_calls=3), Limits(tool_calls=2), Limits(tokens=5), Limits(cost=0.000005)], ids=repr
)
async def test_limits_bound_all_the_steps_together(limits):
    talker = agent("talker", "Hm.", repeat=True)

    async def steps(flow, text):
        while True:
            await flow.run(talker, text)
            await flow.call(echo, text=text)

    with pytest.raises(LimitError):
        await Workflow(steps, limits=limits).run("Hi")
    assert len(talker.client.requests) == 3


async def test_workflows_teams_and_tools_nest_and_a_question_reaches_its_asker(store):
    async def inner(flow, text):
        return f"{text} {await flow.ask('Seat?')}"

    front = agent("front", ToolCall("", "transfer_to_inner", {}))
    team = Team([front, Workflow(inner)], name="desk")

    async def outer(flow, text):
        return await flow.gather(*[flow.run(step, text) for step in (team, Workflow(inner))])

    async def texts(flow, text):
        return (await flow.call(Workflow(join).as_tool(), input=text)).upper()

    async def join(flow, text):
        return "+".join(response.text for response in await outer(flow, text))

    boss = agent(
        "boss",
        ToolCall("", "texts", {"input": "go"}),
        lambda ctx: ctx.messages[-1].tool_results[0].text,
        tools=[Workflow(texts).as_tool()],
        context_providers=[store],
    )
    first, second = (await boss.run("Hi", session="s")).pending
    await boss.resume("s", {second.id: Answer("b")})
    assert (await boss.resume("s", {first.id: Answer("a")})).text == "GO A+GO B"


@pytest.mark.parametrize(
    ("step", "error", "words"),
    [
        (lambda flow: flow.run(Agent(ScriptedClient()), "Hi"), ValueError, "needs a name="),
        (lambda flow: flow.run(echo, "Hi"), TypeError, "use flow.call"),
        (lambda flow: flow.call(agent("a")), TypeError, "use flow.run"),
        (lambda flow: flow.call(echo, text=object()), TypeError, "cannot be saved as JSON"),
        (lambda flow: flow.call(echo, txt="a"), ToolError, "Invalid arguments"),
        (lambda flow: flow.gather([]), TypeError, r"flow.gather\(\*steps\)"),
        (lambda flow: flow.ask("Go?"), SessionError, "Pass session="),
    ],
)
async def test_a_faulty_step_names_its_cause(step, error, words):
    async def steps(flow, text):
        await step(flow)

    with pytest.raises(error, match=words):
        await Workflow(steps).run("Hi")


async def test_a_flow_ends_with_its_run_and_a_workflow_needs_an_async_function():
    flows = []

    async def steps(flow, text):
        flows.append(flow)

    await Workflow(steps).run("Hi")
    with pytest.raises(AgentError, match="only while"):
        await flows[0].call(echo, text="late")
    for function in (lambda flow, text: "", echo, None):
        with pytest.raises(TypeError, match="async def"):
            Workflow(function)


async def test_an_agent_called_as_a_tool_gives_its_typed_output_and_stops_at_the_workflows_limit():
    days = []

    async def plan(flow, text):
        planner = agent("planner", '"2030-01-02"', repeat=True).as_tool(output_type=date)
        for week in "12":
            days.append(await flow.call(planner, input=week))

    with pytest.raises(LimitError):
        await Workflow(plan, limits=Limits(tokens=1)).run("go")
    assert days == [date(2030, 1, 2)]


async def test_the_agents_of_a_workflow_know_its_session_and_an_agent_used_as_a_tool_has_none():
    seen = []

    def where(place: str, context: ToolContext) -> None:
        seen.append((place, context.session))

    def asking(name, *more, tools=(), **settings):
        replies = ToolCall("w", "where", {"place": name}), *more, "Done"
        return agent(name, *replies, tools=[tool(where, **settings), *tools])

    helper = asking("helper").as_tool()
    step = asking("step", ToolCall("h", "helper", {"input": "Go"}), tools=[helper], requires_approval=True)
    team = Team([asking("member")])

    async def function(flow, text):
        await flow.call(where, place="call")
        await flow.run(team, text)
        return await flow.run(step, text)

    workflow = Workflow(function)
    [call] = (await workflow.run("Go", session="s")).pending
    assert (await workflow.resume("s", {call.id: True})).text == "Done"
    assert seen == [("call", "s"), ("member", "s"), ("step", "s"), ("helper", None)]
