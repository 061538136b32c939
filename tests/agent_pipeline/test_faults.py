"""The fault table of docs/faults.md, rows 1 to 14, against a scripted server on loopback."""

import asyncio
import gc
import threading
import time
import warnings

import anyio
import pytest

from agent_pipeline import (
    Agent,
    IncompleteResponseError,
    LimitError,
    Limits,
    ModelError,
    RateLimitError,
)
from tests.support.model_server import HANG_UP, STALL, Say, call, delta, events, failure


@pytest.fixture
def added():
    return []


@pytest.fixture
def agent(model, added):
    async def add(a: int = 0, b: int = 0) -> int:
        added.append((a, b))
        return a + b

    return Agent(client=model.client(), tools=[add])


def roles(request):
    return [message["role"] for message in request["messages"]]


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        ('{"a": 1, ', "not a valid JSON object"),
        ("[1, 2]", "not a valid JSON object"),
        ('{"a": NaN}', "not a valid JSON object"),
        ({"a": "many"}, "a: Input should be a valid integer"),
        ({"c": 1}, "c: Unexpected keyword argument"),
    ],
)
async def test_1_bad_arguments_are_explained_and_the_model_tries_again(model, agent, added, ask, arguments, reason):
    model.script(Say(calls=[("add", arguments)]), call("add", a=1, b=2), "3")
    assert (await ask(agent, "sum")).text == "3"
    assert reason in model.tool_results()[0]
    assert added == [(1, 2)]


async def test_2_an_unknown_tool_is_answered_with_the_names_that_exist(model, agent, ask):
    model.script(call("plus"), "sorry")
    await ask(agent, "sum")
    assert model.tool_results() == ["There is no tool named 'plus'. The tools are: add."]


async def test_3_an_exception_goes_to_the_log_and_not_to_the_model(model, ask, caplog):
    def connect():
        raise ConnectionError("postgres://admin:hunter2@db")

    model.script(call("connect"), "sorry")
    response = await ask(Agent(client=model.client(), tools=[connect]), "go")
    assert model.tool_results() == ["The tool connect failed."]
    assert "hunter2" not in repr(response)
    assert "hunter2" in caplog.text


async def test_4_endless_calls_hit_the_limit_and_the_session_goes_on(model, agent, added, ask):
    model.always = call("add", a=1)
    with pytest.raises(LimitError, match="50 model calls") as caught:
        await ask(agent, "sum", session="s")
    assert (len(added), caught.value.response.status, caught.value.response.usage.input_tokens) == (50, "failed", 500)
    model.script("done")
    assert (await ask(agent, "stop", session="s")).text == "done"
    assert len(model.tool_results()) == 50


async def test_5_blocked_sync_tools_do_not_hold_up_other_runs(model, ask):
    release, blocked = threading.Event(), []

    def block():
        blocked.append(1)
        return release.wait(30)

    def quick():
        return "quick"

    model.always = lambda request: "done" if "tool" in roles(request) else call(request["messages"][0]["content"])
    agent = Agent(client=model.client(), tools=[block, quick])
    slow = asyncio.gather(*(ask(agent, "block") for _ in range(45)))  # More than the 40 threads that anyio shares.
    while len(blocked) < 45:
        await asyncio.sleep(0.01)
    assert (await ask(agent, "quick")).text == "done"
    assert not slow.done()
    release.set()
    assert {response.messages[1].parts[0].content for response in await slow} == {"true"}


async def test_6_a_huge_result_is_cut_and_says_so(model, ask):
    def dump():
        return "x" * 10_000_000

    model.script(call("dump"), "ok")
    await ask(Agent(client=model.client(), tools=[dump]), "go")
    [result] = model.tool_results()
    assert len(result) == Limits().result_chars
    assert "Cut: the result has 10,000,000 characters" in result


@pytest.mark.parametrize("fault", [failure(429, retry_after=0), failure(503), HANG_UP], ids=["429", "503", "dead"])
async def test_7_passing_failures_are_retried_and_no_tool_runs_twice(model, agent, added, ask, fault):
    model.script(call("add", a=1), fault, "1")
    assert (await ask(agent, "sum")).text == "1"
    assert added == [(1, 0)]
    assert model.requests[1] == model.requests[2]


async def test_7_retry_after_is_honoured(model, agent, ask):
    model.script(failure(429, retry_after=1), "ok")
    await ask(agent, "hi")
    assert model.times[1] - model.times[0] >= 1


async def test_7_retries_end_in_the_mapped_error(model, agent, ask):
    model.always = failure(429, "slow down", retry_after_ms=1)
    with pytest.raises(RateLimitError, match="slow down") as caught:
        await ask(agent, "hi")
    assert (caught.value.status, len(model.requests)) == (429, 3)


@pytest.mark.parametrize("fault", [failure(400), failure(429, retry_after=3600), failure(500, x_should_retry="false")])
async def test_7_a_hopeless_request_is_not_repeated(model, agent, fault):
    model.always = fault
    with pytest.raises(ModelError):
        await agent.run("hi")
    assert len(model.requests) == 1


def piece(name=None, arguments="", **fields):
    return delta(tool_calls=[{"function": {"name": name, "arguments": arguments}, **fields}])


@pytest.mark.parametrize("end", [[], [HANG_UP], [b'data: {"choi']], ids=["clean", "dropped", "mid-event"])
async def test_8_a_stream_that_breaks_off_runs_nothing(model, agent, added, ask, end):
    model.script(events(piece("add", '{"a": 1}', index=0, id="c"), *end), "fine")
    with pytest.raises(IncompleteResponseError):
        await ask(agent, "sum", session="s")
    assert added == []
    await ask(agent, "again", session="s")
    assert roles(model.requests[-1]) == ["user"]


@pytest.mark.parametrize("cut", ["", '{"a": 1', '{"a": 1}'])
async def test_9_a_call_cut_by_the_token_limit_does_not_run(model, agent, added, ask, cut):
    model.script(Say(calls=[("add", {"a": 5}), ("add", cut)], finish_reason="length"), "ok")
    await ask(agent, "sum")
    assert added == [(5, 0)]
    assert "cut off" in model.tool_results()[1]


ONE, TWO = ('{"a": 1,', ' "b": 2}'), ('{"a": 3,', ' "b": 4}')
DIALECTS = {
    "no index": [piece("add", ONE[0], id="x"), piece(None, ONE[1]), piece("add", TWO[0], id="y"), piece(None, TWO[1])],
    "no id": [
        piece("add", ONE[0], index=0),
        piece("add", TWO[0], index=1),
        piece(None, ONE[1], index=0),
        piece(None, TWO[1], index=1),
    ],
    "neither": [piece("add", ONE[0]), piece(None, ONE[1]), piece("add"), piece(None, "".join(TWO))],
    "shared index": [
        piece("add", ONE[0], index=0, id="x"),
        piece(None, ONE[1], index=0),
        piece("add", TWO[0], index=0, id="y"),
        piece(None, TWO[1], index=0),
    ],
    "shared index, no id": [piece("add", "".join(ONE), index=0), piece("add", "".join(TWO), index=0)],
    "shared id": [piece("add", "".join(ONE), index=0, id="x"), piece("add", "".join(TWO), index=1, id="x")],
    "repeated id and name": [
        *(piece("add", part, index=0, id="x") for part in (*ONE, "")),
        *(piece("add", part, index=1, id="y") for part in ("", *TWO)),
    ],
    "interleaved by id": [
        piece("add", ONE[0], id="x"),
        piece("add", TWO[0], id="y"),
        piece(None, ONE[1], id="x"),
        piece(None, TWO[1], id="y"),
    ],
    "a new id each time": [
        piece("add", ONE[0], index=0, id="p"),
        piece(None, ONE[1], index=0, id="q"),
        piece("add", "".join(TWO), index=1, id="r"),
    ],
}


@pytest.mark.parametrize("dialect", DIALECTS)
async def test_10_calls_are_assembled_from_every_dialect(model, agent, added, ask, dialect):
    model.script(events(*DIALECTS[dialect], delta("tool_calls")), "ok")
    response = await ask(agent, "sum")
    assert added == [(1, 2), (3, 4)]
    assert len({call.id for call in response.tool_calls}) == 2
    assert model.tool_results() == ["3", "7"]


async def leave_by_break(agent):
    async with agent.stream("hi", session="s") as stream:
        async for _ in stream:
            break
    assert stream.response.status == "cancelled"


async def leave_a_generator(agent):
    async def handler():
        async with agent.stream("hi", session="s") as stream:
            async for update in stream:
                yield update

    body = handler()
    await asyncio.create_task(anext(body))
    await asyncio.create_task(body.aclose())  # A web server closes it from another task.


async def leave_by_cancel_scope(agent):
    with anyio.CancelScope() as scope:
        async with agent.stream("hi", session="s") as stream:
            async for _ in stream:
                scope.cancel()


@pytest.mark.parametrize("leave", [leave_by_break, leave_a_generator, leave_by_cancel_scope])
async def test_11_leaving_a_stream_closes_the_connection_and_leaves_nothing(model, agent, leave):
    model.script(events(delta(content="Once"), STALL), "fine")
    tasks = asyncio.all_tasks()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        await leave(agent)
        assert await asyncio.to_thread(model.client_left.wait, 10)
        assert asyncio.all_tasks() <= tasks
        gc.collect()
    assert [str(warning.message) for warning in caught] == []
    assert (await agent.run("again", session="s")).text == "fine"


async def test_12_a_cancelled_run_keeps_its_finished_steps(model, ask):
    async def quick():
        return "done"

    async def slow():
        await asyncio.sleep(60)

    agent = Agent(client=model.client(), tools=[quick, slow])
    model.script(Say(calls=[("slow", {}), ("quick", {})]), "fine")
    run = asyncio.create_task(ask(agent, "go", session="s"))
    while len(await agent.history.get_messages("s")) < 3:
        await asyncio.sleep(0.01)
    run.cancel()
    with pytest.raises(asyncio.CancelledError):
        await run
    assert (await ask(agent, "and?", session="s")).text == "fine"
    assert roles(model.requests[-1]) == ["user", "assistant", "tool", "tool", "user"]
    assert "outcome is unknown" in model.tool_results()[0]
    assert model.tool_results()[1] == "done"


async def test_13_runs_on_one_session_take_turns(model, agent, ask):
    model.always = lambda request: time.sleep(0.02) or f"saw {len(request['messages'])}"
    responses = await asyncio.gather(*(ask(agent, "hi", session="s") for _ in range(3)))
    assert [response.text for response in responses] == ["saw 1", "saw 3", "saw 5"]


def test_13_also_from_threads_with_loops_of_their_own(model, agent):
    model.always = lambda request: time.sleep(0.02) or "ok"
    threads = [threading.Thread(target=agent.run_sync, args=("hi",), kwargs={"session": "s"}) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert [len(request["messages"]) for request in model.requests] == [1, 3, 5, 7]


@pytest.mark.parametrize("level", ["middleware", "chat_middleware"])
async def test_14_an_unmarked_guard_cannot_leak(model, level):
    async def guard(ctx, call_next):
        response = await call_next(ctx)
        return response.with_text(response.text.replace("hunter2", "***"))

    model.always = "It is hunter2."
    agent = Agent(client=model.client(), **{level: [guard]})
    with pytest.warns(UserWarning, match="guard.*@live.*@buffered") as caught:
        for _ in range(2):
            async with agent.stream("password?") as stream:
                assert [update.text async for update in stream] == ["It is ***."]
    assert len([warning for warning in caught if warning.category is UserWarning]) == 1
    assert (await agent.run("password?")).text == "It is ***."
