"""What an agent relies on in a history store, as tests that any store can be put through."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Coroutine, Sequence
from functools import wraps
from typing import Any
from uuid import uuid4

from ..agents.agent import Agent
from ..errors import SessionError
from ..messages import Message
from ..parts import Image, Reasoning, Text, ToolCall, ToolResult
from ..sessions.compaction import Compaction
from ..sessions.history import HistoryProvider, without_states
from ..tools.function import tool
from .scripted import ScriptedClient

_SECONDS = 60


def _case(
    test: Callable[[HistoryContract, HistoryProvider, str], Coroutine[Any, Any, None]],
) -> Callable[[HistoryContract], None]:
    """A plain test method, so that no plugin for async tests is needed. Each has a loop and a session of its own."""

    async def with_store(self: HistoryContract) -> None:
        store = self.make_store()
        try:
            async with asyncio.timeout(_SECONDS):
                await test(self, store, f"contract-{uuid4().hex}")
        finally:
            if aclose := getattr(store, "aclose", None):
                await aclose()

    @wraps(test)
    def run(self: HistoryContract) -> None:
        asyncio.run(with_store(self))

    del run.__wrapped__  # Or pytest would take the parameters for fixtures.
    return run


def _expect(actual: object, expected: object, rule: str) -> None:
    if actual != expected:
        raise AssertionError(f"{rule}\nExpected: {expected!r:.1000}\nGot:      {actual!r:.1000}")


def _texts(messages: Sequence[Message]) -> list[str]:
    return [message.text for message in without_states(messages)]


class HistoryContract:
    """Tests for a `HistoryProvider` of your own. Subclass it as `TestYourStore` for pytest, and write `make_store`."""

    def make_store(self) -> HistoryProvider:
        """Return the store. It is called once per test, on the test's event loop, and may hold other sessions."""
        raise NotImplementedError("Write make_store(), which returns your HistoryProvider.")

    @_case
    async def test_an_unknown_session_is_empty(self, store: HistoryProvider, session: str) -> None:
        stored = await store.get_session(session)
        found = list(await store.get_messages(session)), list(stored.messages), stored.owner, dict(stored.state)
        _expect(found, ([], [], None, {}), "An unknown session has no messages, owner or state.")

    @_case
    async def test_messages_are_appended_in_order(self, store: HistoryProvider, session: str) -> None:
        texts = [*map(str, range(12)), "again", "again"]
        for batch in (texts[:11], [], texts[11:13], texts[13:]):
            await store.save_messages(session, [Message("user", text) for text in batch])
        _expect(_texts(await store.get_messages(session)), texts, "save_messages appends, and keeps the order.")

    @_case
    async def test_nothing_of_a_message_is_lost(self, store: HistoryProvider, session: str) -> None:
        picture, signed = Image(bytes(range(256)), "image/png"), {"vendor": {"signature": "c2ln"}}
        messages = [
            Message("user", ["Grüße 你好 🙂 \0 ' \" \\ \n" + "long " * 20_000, picture], metadata={"a": [1, None]}),
            Message("assistant", [Reasoning("", signed), Text(""), ToolCall("1", "f", {"n": 2**70, "a": 0.1})]),
            Message("tool", ToolResult("1", [Text("see"), picture], is_error=True)),
            Message("assistant", ()),
        ]
        await store.save_messages(session, messages)
        stored = [message.to_dict() for message in await store.get_messages(session)]
        _expect(stored, [message.to_dict() for message in messages], "Store all of message.to_dict().")

    @_case
    async def test_sessions_are_kept_apart(self, store: HistoryProvider, session: str) -> None:
        names = [session + end for end in ("", "a", "A", "%", "_", " ", "/a", "'; --", "é")]
        await asyncio.gather(*[store.save_messages(name, [Message("user", name)]) for name in names])
        for name in names:
            _expect(_texts(await store.get_messages(name)), [name], "Ids that differ in any way are two sessions.")

    @_case
    async def test_the_state_is_replaced_and_marks_the_tail(self, store: HistoryProvider, session: str) -> None:
        await store.save_state(session, {"before": "any message"})
        await store.save_messages(session, [Message("user", text) for text in "abc"])
        await store.save_state(session, {"start": 2})
        await store.save_messages(session, [Message("user", "d")])
        stored = await store.get_session(session)
        _expect(dict(stored.state), {"start": 2}, "save_state replaces the state.")
        _expect(_texts(stored.messages), ["c", "d"], "get_session gives the messages from state['start'] on.")
        _expect(_texts(await store.get_messages(session)), list("abcd"), "get_messages gives all messages.")

    @_case
    async def test_a_session_serves_only_its_owner(self, store: HistoryProvider, session: str) -> None:
        client = ScriptedClient("ok", repeat=True)
        agent = Agent(client, context_providers=[store, Compaction(200)])
        for _ in range(6):
            await agent.run("word " * 30, session=session, user="alice")
            [outcome] = await asyncio.gather(agent.run("hi", session=session, user="bob"), return_exceptions=True)
            _expect(type(outcome), SessionError, "The owner is in the first message's metadata, tail or not.")

    @_case
    async def test_runs_take_turns(self, store: HistoryProvider, session: str) -> None:
        client = ScriptedClient(lambda ctx: str(len(ctx.messages)), repeat=True)
        agent = Agent(client, context_providers=[store])
        answers = await asyncio.gather(*[agent.run("hi", session=session) for _ in range(5)])
        _expect(sorted(answer.text for answer in answers), list("13579"), "lock(session) admits one run at a time.")

    @_case
    async def test_a_lock_is_per_session_and_outlives_no_holder(self, store: HistoryProvider, session: str) -> None:
        is_held = asyncio.Event()

        async def hold() -> None:
            async with store.lock(session):
                is_held.set()
                await asyncio.Event().wait()

        holder = asyncio.create_task(hold())
        await is_held.wait()
        waiter = asyncio.create_task(hold())
        async with store.lock(f"{session}-other"):
            await asyncio.sleep(0.05)
        for task in (waiter, holder):
            task.cancel()
            await asyncio.wait([task])
        is_held.clear()
        successor = asyncio.create_task(hold())
        await asyncio.wait([asyncio.ensure_future(is_held.wait())], timeout=5)
        successor.cancel()
        await asyncio.wait([successor])
        _expect(is_held.is_set(), True, "A holder or a waiter who is cancelled leaves the lock free.")

    @_case
    async def test_an_approval_is_kept_and_spent(self, store: HistoryProvider, session: str) -> None:
        paid: list[int] = []

        @tool(requires_approval=True)
        async def pay(amount: int) -> None:
            paid.append(amount)

        def new_agent(reply: str | ToolCall) -> Agent:
            return Agent(ScriptedClient(reply), tools=[pay], context_providers=[store])

        await new_agent(ToolCall("1", "pay", {"amount": 5})).run("pay", session=session)
        twice = [new_agent("paid").resume(session, {"1": True}) for _ in range(2)]
        errors = [type(outcome) for outcome in await asyncio.gather(*twice, return_exceptions=True)]
        _expect((paid, errors.count(SessionError)), ([5], 1), "An approval that is given twice runs its call once.")
