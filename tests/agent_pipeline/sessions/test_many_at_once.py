"""Steps that are saved at the same moment share a commit, and nothing else."""

import asyncio
import random

import psycopg

from agent_pipeline import Message, SessionError
from tests.support.stores import open_store


async def test_a_step_that_fails_or_is_cancelled_takes_no_other_with_it(address):
    store, choose = open_store(address), random.Random(21)
    expected = {str(number): [] for number in range(12)}
    for turn in range(8):
        fates = {session: choose.choice(["saved", "saved", "saved", "bad", "cancelled"]) for session in expected}
        steps = {
            session: [
                Message("user", f"{turn}.{n} é\0\"'", metadata={"x": object() if fate == "bad" else 1}) for n in "ab"
            ]
            for session, fate in fates.items()
        }
        saving = {session: asyncio.create_task(store.save_messages(session, steps[session])) for session in steps}
        await asyncio.sleep(0)
        for session in fates:
            if fates[session] == "cancelled":
                saving[session].cancel()
        outcomes = await asyncio.gather(*saving.values(), return_exceptions=True)
        for (session, fate), outcome in zip(fates.items(), outcomes, strict=True):
            assert isinstance(outcome, {"saved": type(None), "bad": SessionError}.get(fate, asyncio.CancelledError))
            expected[session] += steps[session] if fate == "saved" else []
    assert {session: list(await store.get_messages(session)) for session in expected} == expected


async def test_steps_of_one_session_are_all_kept_in_order(address):
    store, texts = open_store(address), [str(number) for number in range(50)]
    await asyncio.gather(*[store.save_messages("s", [Message("user", text)]) for text in texts])
    assert [message.text for message in await store.get_messages("s")] == texts


async def test_steps_of_many_sessions_share_a_transaction(dsn):
    store = open_store(dsn)
    await asyncio.gather(*[store.save_messages(str(number), [Message("user", "hi")]) for number in range(50)])
    with psycopg.connect(dsn) as connection:
        assert connection.execute("SELECT count(*), count(DISTINCT xmin::text) FROM agent_messages").fetchone() == (
            50,
            1,
        )
