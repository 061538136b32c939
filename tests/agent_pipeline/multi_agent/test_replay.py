"""Each step gets its own saved result: fault 24, and random workflows."""

import asyncio
import json
import random
from itertools import count

import pytest

from agent_pipeline import (
    Agent,
    Answer,
    InMemoryHistoryProvider,
    ModelError,
    SessionError,
    ToolCall,
    ToolError,
    Workflow,
    tool,
)
from agent_pipeline.testing import ScriptedClient


class Desk:
    """Gives out numbers, so that no two calls have the same result."""

    def __init__(self):
        self.calls = []
        self.history = InMemoryHistoryProvider()

    async def draw(self, label: object = "") -> int:
        self.calls.append(label)
        return len(self.calls)

    async def pause_and_resume(self, before, after):
        """The results of two versions of some code, of which the first has run up to a question."""
        results = []

        def version(steps):
            async def function(flow, text):
                results.append(await steps(flow))
                await flow.ask("Go?")

            return Workflow(function, history=self.history)

        [call] = (await version(before).run("Hi", session="s")).pending
        await version(after).resume("s", {call.id: Answer("")})
        return results


@pytest.fixture
def desk():
    return Desk()


def in_turn(desk, *labels):
    async def steps(flow):
        return [await flow.call(desk.draw, label=label) for label in labels]

    return steps


async def test_24_reordered_steps_get_their_own_results_and_equal_ones_theirs_in_order(desk):
    assert await desk.pause_and_resume(in_turn(desk, *"aab"), in_turn(desk, *"baa")) == [[1, 2, 3], [3, 1, 2]]


async def test_24_steps_may_move_into_a_gather_and_new_ones_may_follow(desk):
    async def after(flow):
        return await flow.gather(*[flow.call(desk.draw, label=label) for label in "cba"])

    assert await desk.pause_and_resume(in_turn(desk, *"ab"), after) == [[1, 2], [3, 2, 1]]


async def test_24_the_order_of_keys_and_sets_does_not_matter(desk):
    before, after = in_turn(desk, {"a": 1, "b": {0, 8}}), in_turn(desk, {"b": {8, 0}, "a": 1})
    assert await desk.pause_and_resume(before, after) == [[1], [1]]


async def test_24_a_changed_argument_is_an_error_that_cannot_be_caught(desk):
    async def after(flow):
        try:
            await flow.call(desk.draw, label="12:01")
        except Exception:
            await flow.call(tool(desk.draw, name="undo"))

    with pytest.raises(SessionError, match=r"flow.call\(draw\)"):
        await desk.pause_and_resume(in_turn(desk, "12:00"), after)
    assert desk.calls == ["12:00"]

    async def as_before(flow, text):
        return [await in_turn(desk, "12:00")(flow), await flow.ask("Go?")]

    workflow = Workflow(as_before, history=desk.history)
    response = await workflow.resume("s", {call.id: Answer("") for call in await workflow.pending("s")})
    assert response.text == '[[1], ""]'


async def test_24_an_answer_never_reaches_a_changed_question():
    questions = iter(["Pay 5?", "Pay 500?"])

    async def steps(flow, text):
        return await flow.ask(next(questions))

    workflow = Workflow(steps)
    [call] = (await workflow.run("Hi", session="s")).pending
    with pytest.raises(SessionError, match=r"flow\.ask"):
        await workflow.resume("s", {call.id: Answer("yes")})


@pytest.mark.parametrize("names", ["ab", "ba", "xy"])
async def test_each_branch_gets_its_own_of_equal_steps(desk, names):
    """As they were, reordered, and with other arguments."""

    def version(names, slow):
        async def branch(flow, name):
            await asyncio.sleep(0.01 if name == slow else 0)
            return await flow.call(desk.draw)

        return lambda flow: flow.gather(*[branch(flow, name) for name in names])

    results = await desk.pause_and_resume(version("ab", "a"), version(names, "b"))
    assert results == [[2, 1], [1, 2] if names == "ba" else [2, 1]]


async def test_a_new_step_waits_for_a_slow_branch_to_replay(desk):
    async def steps(flow, text):
        async def asking():
            return await flow.call(desk.draw, label=await flow.ask("Label?"))

        async def slow():
            await flow.gather(asyncio.sleep(0.02), asyncio.sleep(0))
            return await flow.call(desk.draw, label="same")

        return await flow.gather(asking(), slow())

    workflow = Workflow(steps)
    [call] = (await workflow.run("Hi", session="s")).pending
    assert (await workflow.resume("s", {call.id: Answer("same")})).text == "[2, 1]"


async def test_a_semaphore_around_branches_does_not_block_a_replay(desk):
    async def steps(flow, text):
        one_at_a_time = asyncio.Semaphore()

        async def branch(name):
            async with one_at_a_time:
                return [await flow.call(desk.draw), await flow.ask(name), await flow.call(desk.draw)]

        return await flow.gather(*map(branch, "abc"))

    workflow = Workflow(steps)
    pending = (await workflow.run("Hi", session="s")).pending
    response = await workflow.resume("s", {call.id: Answer(call.arguments["question"]) for call in pending})
    assert json.loads(response.text) == [[1, "a", 4], [2, "b", 5], [3, "c", 6]]


async def test_workers_that_share_a_queue_may_divide_it_differently(desk):
    async def steps(flow):
        labels, results = list("abcdef"), {}

        async def worker():
            while labels:
                label = labels.pop()
                results[label] = await flow.call(slow_draw, label=label)

        await flow.gather(worker(), worker(), worker())
        return results

    async def slow_draw(label: str) -> int:
        await asyncio.sleep(0)
        return await desk.draw(label)

    first, again = await desk.pause_and_resume(steps, steps)
    assert (again, len(desk.calls)) == (first, 6)


async def test_a_step_whose_error_was_caught_is_no_change_of_the_code(desk):
    def reply(ctx):
        return ModelError("Too long") if ctx.messages[0].text == "long" else "Fine."

    writer = Agent(ScriptedClient(reply, repeat=True), name="writer")

    async def steps(flow):
        try:
            await flow.run(writer, "long")
        except ModelError:
            return (await flow.run(writer, "short")).text

    assert await desk.pause_and_resume(steps, steps) == ["Fine.", "Fine."]
    assert [request.messages[0].text for request in writer.client.requests] == ["long", "short", "long"]


async def test_a_step_that_failed_at_once_may_be_mended():
    writer, prompts = Agent(ScriptedClient(ModelError("Too long"), "Fine."), name="writer"), iter(["long", "short"])

    async def steps(flow, text):
        return await flow.run(writer, next(prompts))

    workflow = Workflow(steps)
    with pytest.raises(ModelError):
        await workflow.run("Hi", session="s")
    assert (await workflow.resume("s")).text == "Fine."


def random_plan(rng, depth=0):
    """A list of steps, most of them equal. A step that is a list holds the plans of a gather's branches."""
    kinds = ["call", "call", "agent", "ask", "approve", "fail", *["gather"] * (3 - depth)]
    chosen = [rng.choice(kinds) for _ in range(rng.randint(1, 4))]
    return [[random_plan(rng, depth + 1) for _ in range(rng.randint(1, 3))] if k == "gather" else k for k in chosen]


@pytest.mark.parametrize("seed", range(40))
async def test_in_random_workflows_each_step_runs_once_and_keeps_its_result(seed):
    rng, numbers, results = random.Random(seed), count(), {}
    plan = random_plan(rng)

    async def dawdle():
        for _ in range(rng.randrange(6)):
            await asyncio.sleep(0)

    async def draw(after: int | None) -> int:
        await dawdle()
        return next(numbers)

    async def fail() -> None:
        raise ToolError(str(next(numbers)))

    clerk = Agent(ScriptedClient(lambda ctx: str(next(numbers)), repeat=True), name="clerk")

    async def take(flow, kind, last):
        if kind == "agent":
            return int((await flow.run(clerk, "Next")).text)
        if kind == "ask":
            return await flow.ask("Next?", int)
        try:
            if kind == "fail":
                await flow.call(fail)
            return await flow.call(tool(draw, requires_approval=True) if kind == "approve" else draw, after=last)
        except ToolError as error:
            return int(str(error))

    async def follow(flow, steps, path):
        last = None
        for index, step in enumerate(steps):
            await dawdle()
            if isinstance(step, list):
                branches = [follow(flow, branch, f"{path}/{index}.{n}") for n, branch in enumerate(step)]
                rng.shuffle(branches)
                await flow.gather(*branches)
            else:
                last = await take(flow, step, last)
                assert results.setdefault((path, index), last) == last

    async def function(flow, text):
        await follow(flow, plan, "")

    workflow = Workflow(function)
    response = await workflow.run("Hi", session="s")
    while response.pending:
        some = rng.sample(list(response.pending), rng.randint(0, len(response.pending)))
        response = await workflow.resume("s", {c.id: Answer(next(numbers)) if c.is_question else True for c in some})
    assert sorted(results.values()) == list(range(next(numbers)))


@pytest.mark.parametrize("is_tool", [False, True])
async def test_a_decision_given_to_changed_code_can_be_given_again_to_the_old_code(is_tool):
    desk, label = Desk(), "old"

    async def review(flow, text):
        await flow.call(desk.draw, label=label)
        return await flow.ask("Go?")

    agent = Workflow(review)
    if is_tool:
        model = ScriptedClient(ToolCall("1", "review", {"input": "Hi"}), lambda c: c.messages[-1].tool_results[0].text)
        agent = Agent(model, tools=[agent.as_tool()])
    [call] = (await agent.run("Hi", session="s")).pending
    label = "new"
    with pytest.raises(SessionError, match="draw"):
        await agent.resume("s", {call.id: Answer("Never heard.")})
    assert await agent.pending("s") == (call,)
    label = "old"
    assert (await agent.resume("s", {call.id: Answer("Yes.")})).text == "Yes."
    assert desk.calls == ["old"]
