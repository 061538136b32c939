"""Opening a session: the one place that waits for its turn, checks its owner and loads it."""

from __future__ import annotations

from collections.abc import AsyncIterator, Hashable, Mapping
from contextlib import asynccontextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import Any

from ..handles.session import HeldSession
from ..values.errors import SessionError
from ..values.messages import Message
from .history import HistoryProvider, StoredSession
from .journal import BeforeStep, Journal
from .records import conversation_in


@dataclass
class _Offer:
    """A session that `hold_session` keeps for the runs within its block."""

    key: Hashable
    metadata: Mapping[str, Any] | None
    before_step: BeforeStep | None
    is_free: bool = True


_offers: ContextVar[tuple[_Offer, ...]] = ContextVar("session_offers", default=())


@asynccontextmanager
async def hold_session(
    store: HistoryProvider,
    session: str,
    user: str | None,
    *,
    metadata: Mapping[str, Any] | None = None,
    before_step: BeforeStep | None = None,
) -> AsyncIterator[HeldSession]:
    """Keep a session's turn for a whole block, and give the session as it is at the start.

    Runs within the block that ask for the same session of the same store get it without waiting.

    Args:
        store: Where the session is kept.
        session: Its id.
        user: Who is asking.
        metadata: Added to each message that is saved within the block.
        before_step: Awaited before each step is saved within the block, with the keys of its thread and its messages.
    """
    async with store.hold_lock(session):
        offer = _Offer((store.lock_scope, session), metadata, before_step)
        token = _offers.set((*_offers.get(), offer))
        try:
            yield await _load(store, session, user, offer)
        finally:
            offer.is_free = False
            _offers.reset(token)


@asynccontextmanager
async def open_session(store: HistoryProvider, session: str, user: str | None) -> AsyncIterator[HeldSession]:
    """The session, for one run."""
    offer = next((offer for offer in _offers.get() if offer.is_free and offer.key == (store.lock_scope, session)), None)
    if offer is None:
        async with store.hold_lock(session):
            yield await _load(store, session, user, None)
        return
    offer.is_free = False
    try:
        yield await _load(store, session, user, offer)
    finally:
        offer.is_free = True


async def read_session(store: HistoryProvider, session: str, user: str | None) -> HeldSession:
    """A session as it is stored now, to be read and not written. This does not wait for its turn."""
    return await _load(store, session, user, None)


async def read_state(store: HistoryProvider, session: str, user: str | None) -> dict[str, Any]:
    return Journal(store, session, user, await _owned(store, session, user)).values


async def _load(store: HistoryProvider, session: str, user: str | None, offer: _Offer | None) -> HeldSession:
    stored = await _owned(store, session, user)
    view = await store.overridden_view(session)
    if view is not None and store.encodes_messages:
        stored = _decoded(stored, view)
    metadata, before_step = (offer.metadata, offer.before_step) if offer else (None, None)
    held = Journal(store, session, user, stored, metadata, before_step).session()
    if view is not None:
        await held.load_all()
        held.view = view
    return held


async def _owned(store: HistoryProvider, session: str, user: str | None) -> StoredSession:
    stored = await store.get_session(session)
    if stored.owner not in (None, user):
        raise SessionError(f"Session {session!r} belongs to another user. Pass the user= who began it.")
    return stored


def _decoded(stored: StoredSession, view: list[Message]) -> StoredSession:
    """A store that rewrites what it saves, as by encrypting it, has its real calls and results only in the view."""
    skipped = stored.state.get("start", 0) - stored.state.get("skipped", 0)
    conversation = conversation_in(stored.messages)
    if len(view) != skipped + len(conversation):
        return stored
    plain = {
        id(row): seen.with_metadata(**row.metadata) for row, seen in zip(conversation, view[skipped:], strict=True)
    }
    return replace(stored, messages=[plain.get(id(row), row) for row in stored.messages])
