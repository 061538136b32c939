"""A run is stopped at each of its moments in turn. The session must go on, lose nothing and repeat nothing."""

import asyncio
import signal
from collections import Counter

import pytest

from agent_pipeline import Message
from tests.support.stopping import Errand, Stopped, go_until_killed
from tests.support.stores import TwoMethodStore, open_store


async def check_recovery(errand, manner="answer"):
    assert (await errand.go(manner)).text == "all done"
    history = (await errand.store.export_session(errand.session))["messages"]
    events = errand.events()

    saved = [event[1] for event in events if event[0] == "saved"]
    remaining = iter(history)
    assert all(step in remaining for step in saved), "a finished step is lost"

    messages = [Message.from_dict(message) for message in history]
    calls = {call.id: call.arguments["input"] for message in messages for call in message.tool_calls}
    results = [result for message in messages for result in message.tool_results]
    assert sorted(result.call_id for result in results) == sorted(calls)
    assert len(calls) == 7

    approved, answered, keys, runs = set(), set(), {}, Counter()
    for kind, subject, *key in events:
        if kind == "approved":
            approved.add(subject)
        elif kind == "saved":
            answered |= {calls[result.call_id] for result in Message.from_dict(subject).tool_results}
        else:
            runs[subject] += 1
            assert subject not in answered, "a call ran after it had a result"
            assert subject in approved or subject.startswith(("pay", "look")), "a call ran without approval"
            assert runs[subject] == 1 or subject.startswith("look"), "a call that is not idempotent ran twice"
            assert keys.setdefault(subject, key) == key
    assert len({key for [key] in keys.values()}) == len(keys)
    for result in results:
        if result.text == "done":
            assert runs[calls[result.call_id]]
        elif runs[calls[result.call_id]]:
            assert "outcome is unknown" in result.text


async def stop_at_each_moment(store, tmp_path, seed, how, first="answer", second="answer"):
    whole = Errand(store, "whole", tmp_path / "whole", seed)
    await whole.go(first)
    assert whole.moments > 40
    for moment in range(1, whole.moments + 1):
        place = store, f"s{moment}", tmp_path / str(moment), seed
        [outcome] = await asyncio.gather(Errand(*place, moment, how).go(first), return_exceptions=True)
        assert isinstance(outcome, Stopped if how == "exception" else asyncio.CancelledError), moment
        await check_recovery(Errand(*place), second)


@pytest.mark.parametrize("how", ["exception", "cancel"])
@pytest.mark.parametrize(
    ("seed", "first", "second"), [(0, "answer", "answer"), (1, "answer", "new message"), (2, "walk away", "answer")]
)
async def test_a_run_that_is_stopped_on_a_store_with_two_methods(tmp_path, seed, how, first, second):
    await stop_at_each_moment(TwoMethodStore(), tmp_path, seed, how, first, second)


@pytest.mark.parametrize(("seed", "how"), [(4, "exception"), (5, "cancel")])
async def test_a_run_that_is_stopped_on_a_database(address, tmp_path, seed, how):
    await stop_at_each_moment(open_store(address), tmp_path, seed, how)


async def test_15_a_process_that_is_killed(address, tmp_path, spawn):
    store, seed = open_store(address), 3
    whole = Errand(store, "whole", tmp_path / "whole", seed)
    await whole.go()
    for moment in range(1, whole.moments + 1):
        place = f"s{moment}", tmp_path / str(moment), seed
        process = spawn(go_until_killed, address, *place, moment)
        process.join()
        assert process.exitcode == -signal.SIGKILL
        await check_recovery(Errand(store, *place))
