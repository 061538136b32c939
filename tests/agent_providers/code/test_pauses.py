"""Code that waits for a person, and goes on by a replay or from where it stood."""

import ast
import asyncio
import json
import random

import pytest

from agent_pipeline import (
    Agent,
    Answer,
    Approve,
    FunctionTool,
    InMemoryHistoryProvider,
    LimitError,
    Limits,
    SessionError,
    ToolCall,
    Workflow,
    tool,
)
from agent_pipeline.testing import ScriptedClient
from tests.support.code_mode import coder
from tests.support.stores import TwoMethodStore


class Post:
    """Tools that note each call, and a new agent for each `resume`, as another process would have."""

    def __init__(self, *tools):
        self.sent, self.history = [], InMemoryHistoryProvider()

        @tool(requires_approval=True)
        async def send(to: str) -> str:
            self.sent.append(to)
            return f"Sent to {to}."

        async def note(text: str, after: float = 0) -> str:
            await asyncio.sleep(after)
            self.sent.append(text)
            return text

        self.tools = [send, note, *tools]

    def agent(self, **settings):
        return coder(*self.tools, history=self.history, **settings)

    async def run(self, code):
        return (await self.agent().run(code, session="s")).pending

    async def resume(self, decisions):
        return await self.agent().resume("s", decisions)


async def test_the_clock_randomness_and_the_order_in_which_calls_ended_hold():
    post = Post()
    [call] = await post.run("""import asyncio, datetime, random, time
order = []
async def task(name, after):
    order.append((await note(text=name, after=after), random.random()))
await asyncio.gather(task("slow", 0.3), task("quick", 0))
seen = str([order, time.time(), time.monotonic(), datetime.datetime.now(), random.Random().random()])
await send(to=seen)
seen""")
    assert call.arguments["to"].startswith("[[('quick', ")
    assert (await post.resume({call.id: True})).text == call.arguments["to"]
    assert post.sent == ["quick", "slow", call.arguments["to"]]


async def test_a_sleep_is_not_slept_again_and_waiting_for_a_person_takes_none_of_the_time():
    post = Post()
    [call] = await post.run("import asyncio, time\ntime.sleep(0.6)\nawait asyncio.sleep(0.6)\nawait send(to='a')")
    assert (await post.agent(mode={"timeout": 0.55}).resume("s", {call.id: True})).text == "Sent to a."


async def test_many_calls_wait_at_once_and_are_decided_in_any_order():
    post = Post()
    pending = await post.run("import asyncio\nlen(await asyncio.gather(*[send(to=str(n)) for n in range(600)]))")
    assert [call.arguments["to"] for call in pending] == list(map(str, range(600)))
    rest = (await post.resume({call.id: True for call in pending[5::100]})).pending
    assert (len(rest), len(post.sent)) == (594, 6)
    assert (await post.resume({call.id: True for call in rest})).text == "600"
    assert sorted(map(int, post.sent)) == list(range(600))


async def test_a_refusal_in_a_gather_spoils_no_approved_call_and_the_model_learns_which_it_was():
    post = Post()
    a, b, c = await post.run("import asyncio\nawait asyncio.gather(*[send(to=to) for to in 'abc'])")
    text = (await post.resume({a.id: True, b.id: "Not Bob.", c.id: True})).text
    assert (post.sent, text.startswith("FAILED")) == (["a", "c"], True)
    assert "succeeded and are not undone: send (2)" in text
    assert "- send(to='b'): " in text and text.endswith("Not Bob.")


async def test_questions_and_changed_arguments_and_a_decision_that_does_not_fit():
    @tool(external=True)
    def choose_row() -> int:
        """Ask for a row."""

    post = Post(choose_row)
    mail, question = await post.run("import asyncio\nawait asyncio.gather(send(to='a'), choose_row())")
    with pytest.raises(SessionError):
        await post.resume({mail.id: True, question.id: Answer("seven")})
    assert (post.sent, len(await post.agent().pending("s"))) == ([], 2)
    response = await post.resume({mail.id: Approve(arguments={"to": "b"}), question.id: Answer(7)})
    assert (response.text, post.sent) == ("['Sent to b.', 7]", ["b"])


async def test_a_pause_is_no_exception_in_the_code():
    post = Post()
    code = "try:\n  await send(to='a')\nexcept BaseException:\n  await note(text='x')\nfinally:\n  await note(text='z')"
    [call] = await post.run(code)
    assert post.sent == []
    await post.resume({call.id: True})
    assert post.sent == ["a", "z"]


async def test_a_call_of_an_agent_within_the_code_waits_too():
    post = Post()
    clerk = Agent(ScriptedClient(ToolCall("1", "send", {"to": "a"}), "It is sent."), name="clerk", tools=post.tools[:1])
    post.tools = [post.tools[1], clerk.as_tool()]
    [call] = await post.run("await note(text='first')\n(await clerk(input='Mail Ada.')).upper()")
    assert (call.name, (await post.resume({call.id: True})).text, post.sent) == ("send", "IT IS SENT.", ["first", "a"])


async def test_a_replay_that_diverges_stops_and_the_model_is_told():
    post = Post()
    [call] = await post.run("try:\n  await note(text='x')\nexcept NameError:\n  pass\nawait send(to='a')")
    del post.tools[1]
    text = (await post.resume({call.id: True})).text
    assert "diverged" in text and "note (1), send (1)" in text
    assert post.sent == ["x"]


async def test_a_new_message_refuses_what_waits_and_no_session_is_an_error():
    post = Post()
    await post.run("await send(to='a')")
    assert ((await post.agent().run("1", session="s")).text, await post.agent().pending("s")) == ("1", ())
    with pytest.raises(SessionError, match="send needs approval"):
        await post.agent().run("await send(to='a')")
    assert post.sent == []


async def test_the_limit_of_calls_holds_after_a_pause_and_replayed_calls_do_not_count():
    post = Post()
    notes = "for n in range({}): await note(text='n')\n"
    [call] = await post.run(notes.format(9) + "await send(to='a')\n" + notes.format(99))
    with pytest.raises(LimitError):
        await post.agent(limits=Limits(tool_calls=5)).resume("s", {call.id: True})
    assert post.sent == [*"n" * 9, "a", *"nnn"]


@pytest.mark.parametrize("seed", range(3))
async def test_long_code_gives_the_same_answer_whichever_process_goes_on_after_each_pause(seed):
    code = """import asyncio, random
seen = []
async def task(name):
    seen.append(await note(text=f"{name} {random.random()}"))
    try:
        seen.append(await send(to=f"{name} after {len(seen)}"))
    except RuntimeError:
        print("refused", name)
for n in range(50):
    seen.append(await note(text=str(n)))
for turn in range(2):
    print("turn", turn)
    await asyncio.gather(*[task(f"{turn}.{n}") for n in range(4)])
seen"""
    post, chance, refusals = Post(), random.Random(seed), []
    agents = [post.agent(), post.agent()]
    response = await agents[0].run(code, session="s")
    while response.pending:
        calls = chance.sample(response.pending, min(2, len(response.pending)))
        decisions = {call.id: chance.random() < 0.7 for call in calls}
        refusals += [f"refused {call.arguments['to'][:3]}" for call in calls if not decisions[call.id]]
        response = await chance.choice(agents).resume("s", decisions)
    *printed, seen = response.text.splitlines()
    assert sorted(printed) == sorted([*refusals, "turn 0", "turn 1"])
    seen = [text.removeprefix("Sent to ").removesuffix(".") for text in ast.literal_eval(seen)]
    assert (sorted(seen), len(set(seen))) == (sorted(post.sent), 66 - len(refusals))


async def test_the_work_and_storage_of_code_that_pauses_often_grow_with_its_calls():
    class Counted(FunctionTool):
        visits = 0

        @property
        def is_prepared(self):
            """It is asked before each call, also before one that is replayed."""
            self.visits += 1
            return True

    async def double(number: int) -> int:
        return 2 * number

    async def cost_of_each(calls):
        counted = Counted(double, requires_approval=lambda arguments: arguments["number"] % 50 == 49)
        agent = coder(counted, history=(store := TwoMethodStore()))
        response = await agent.run(f"sum([await double(number=n) for n in range({calls})])", session="s")
        while response.pending:
            response = await agent.resume("s", {call.id: True for call in response.pending})
        assert int(response.text) == calls * (calls - 1)
        return counted.visits / calls, len(json.dumps(store.lines)) / calls

    for few, many in zip(await cost_of_each(100), await cost_of_each(600), strict=True):
        assert many < 1.1 * few


async def test_code_that_has_failed_still_waits_for_the_calls_that_are_undecided():
    post = Post()
    a, b = await post.run("import asyncio\nawait asyncio.gather(send(to='a'), send(to='b'))")
    assert (await post.resume({a.id: False})).pending == (b,)
    assert "succeeded and are not undone: send (1)" in (await post.resume({b.id: True})).text
    assert post.sent == ["b"]


async def test_code_waits_within_a_step_of_a_workflow():
    post = Post()

    async def mail(flow, code):
        return (await flow.run(coder(*post.tools, name="coder"), code)).text

    workflow = Workflow(mail, history=post.history)
    [call] = (await workflow.run("await note(text='first')\nawait send(to='a')", session="s")).pending
    assert ((await workflow.resume("s", {call.id: True})).text, post.sent) == ("Sent to a.", ["first", "a"])
