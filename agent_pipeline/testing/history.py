"""What an agent relies on in a history store, as checks that any test runner can call."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from uuid import uuid4

from agent_pipeline import (
    Agent,
    Compaction,
    HistoryProvider,
    Image,
    Message,
    Reasoning,
    SessionError,
    Text,
    ToolCall,
    ToolResult,
    tool,
)
from agent_pipeline.kit import conversation_in

from .scripted import ScriptedClient


async def check_history(store: HistoryProvider) -> None:
    """Raise an `AssertionError` that names the first rule which the store breaks.

    The store may hold other sessions. The checks leave theirs in it, under ids that begin with `contract-`.
    """
    for check in _CHECKS:
        await check(store, f"contract-{uuid4().hex}")


def _expect(actual: object, expected: object, rule: str) -> None:
    if actual != expected:
        raise AssertionError(f"{rule}\nExpected: {expected!r:.1000}\nGot:      {actual!r:.1000}")


def _texts(messages: Sequence[Message]) -> list[str]:
    return [message.text for message in conversation_in(messages)]


async def _an_unknown_session_is_empty(store: HistoryProvider, session: str) -> None:
    stored = await store.get_session(session)
    found = list(await store.get_messages(session)), list(stored.messages), stored.owner, dict(stored.state)
    _expect(found, ([], [], None, {}), "An unknown session has no messages, owner or state.")


async def _messages_are_appended_in_order(store: HistoryProvider, session: str) -> None:
    texts = [*map(str, range(12)), "again", "again"]
    for batch in (texts[:11], [], texts[11:13], texts[13:]):
        await store.save_messages(session, [Message("user", text) for text in batch])
    _expect(_texts(await store.get_messages(session)), texts, "save_messages appends, and keeps the order.")


async def _nothing_of_a_message_is_lost(store: HistoryProvider, session: str) -> None:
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


async def _sessions_are_kept_apart(store: HistoryProvider, session: str) -> None:
    names = [session + end for end in ("", "a", "A", "%", "_", " ", "/a", "'; --", "é")]
    await asyncio.gather(*[store.save_messages(name, [Message("user", name)]) for name in names])
    for name in names:
        _expect(_texts(await store.get_messages(name)), [name], "Ids that differ in any way are two sessions.")


async def _the_state_is_replaced_and_marks_the_tail(store: HistoryProvider, session: str) -> None:
    await store.save_state(session, {"before": "any message"})
    await store.save_messages(session, [Message("user", text) for text in "abc"])
    await store.save_state(session, {"start": 2})
    await store.save_messages(session, [Message("user", "d")])
    stored = await store.get_session(session)
    _expect(dict(stored.state), {"start": 2}, "save_state replaces the state.")
    _expect(_texts(stored.messages), ["c", "d"], "get_session gives the messages from state['start'] on.")
    _expect(_texts(await store.get_messages(session)), list("abcd"), "get_messages gives all messages.")


async def _a_session_serves_only_its_owner(store: HistoryProvider, session: str) -> None:
    client = ScriptedClient("ok", repeat=True)
    agent = Agent(client, context_providers=[store, Compaction(200)])
    for _ in range(6):
        await agent.run("word " * 30, session=session, user="alice")
        [outcome] = await asyncio.gather(agent.run("hi", session=session, user="bob"), return_exceptions=True)
        _expect(type(outcome), SessionError, "The owner is in the first message's metadata, tail or not.")


async def _runs_take_turns(store: HistoryProvider, session: str) -> None:
    client = ScriptedClient(lambda ctx: str(len(ctx.messages)), repeat=True)
    agent = Agent(client, context_providers=[store])
    answers = await asyncio.gather(*[agent.run("hi", session=session) for _ in range(5)])
    _expect(sorted(answer.text for answer in answers), list("13579"), "lock(session) admits one run at a time.")


async def _a_lock_outlives_no_holder(store: HistoryProvider, session: str) -> None:
    is_held = asyncio.Event()

    async def hold() -> None:
        async with store.lock(session):
            is_held.set()
            await asyncio.Event().wait()

    holder = asyncio.create_task(hold())
    await is_held.wait()
    waiter = asyncio.create_task(hold())
    await asyncio.sleep(0.05)
    for task in (waiter, holder):
        task.cancel()
        await asyncio.wait([task])
    try:
        async with asyncio.timeout(5), store.lock(session):
            pass
    except TimeoutError:
        raise AssertionError("A holder or a waiter who is cancelled must leave the lock free.") from None


async def _an_approval_is_kept_and_spent(store: HistoryProvider, session: str) -> None:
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


_CHECKS = (
    _an_unknown_session_is_empty,
    _messages_are_appended_in_order,
    _nothing_of_a_message_is_lost,
    _sessions_are_kept_apart,
    _the_state_is_replaced_and_marks_the_tail,
    _a_session_serves_only_its_owner,
    _runs_take_turns,
    _a_lock_outlives_no_holder,
    _an_approval_is_kept_and_spent,
)
