"""Fault 23."""

import asyncio
import signal
from collections import defaultdict
from itertools import count

from tests.support.killed_workflow import build, die_at, finish
from tests.support.stores import open_store


async def test_23_a_workflow_that_is_killed_before_or_after_any_write_finishes(address, spawn, tmp_path):
    unknown_outcomes = 0
    async with open_store(address) as store:
        for moment in count():
            session, log = f"killed-{moment}", tmp_path / f"{moment}.log"
            process = spawn(die_at, moment, address, session, log)
            await asyncio.to_thread(process.join)
            if process.exitcode == 0:
                break
            assert process.exitcode == -signal.SIGKILL
            saved = repr([row.to_dict() for row in (await store.get_session(session)).messages])

            workflow = build(store, log)
            text = (await finish(workflow, session)).text
            assert text.startswith("Agreed by analyst: ")
            assert await workflow.get_state(session) == {"reserved": 1}
            assert [message.text for message in await store.get_messages(session)] == ["Tea", text]
            tokens = defaultdict(list)
            for event, token in map(str.split, log.read_text().splitlines()):
                tokens[event].append(token)
            if text.endswith("posted"):
                assert tokens["effect:post"]
            else:
                assert "outcome is unknown" in text
                unknown_outcomes += 1
            assert len(set(tokens["idempotent:reserve"])) == 1
            for event, made in tokens.items():
                assert len(made) <= 1 or not event.startswith("effect"), (moment, event)
                assert not (event.startswith("model") and any(token in saved for token in made[:-1])), (moment, event)
    assert moment > 40
    assert 0 < unknown_outcomes < 4  # Only between the approval's last write and that of the result.
