"""The base of all history stores."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any, NoReturn

from ..contracts.context_provider import ContextProvider
from ..values.errors import SessionError
from ..values.messages import Message
from .turns import hold, take_turn

FORMAT = 1
"""The version of what the built-in stores keep, and of an export."""

OWNER = "session_owner"
"""The key, in the metadata of a session's first message, of the user who began it."""

STATE = "session_state"
"""The key, in the metadata of a message without parts, of a state that is kept among the messages."""


@dataclass(frozen=True)
class StoredSession:
    """What a run needs of a session.

    Attributes:
        messages: Those from position `state["start"]` on. Compaction has dealt with the ones before.
        owner: The user who began the session.
        state: JSON values that are replaced and not appended: approvals and the summary.
    """

    messages: Sequence[Message] = ()
    owner: str | None = None
    state: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, messages: Sequence[Message], state: Mapping[str, Any]) -> StoredSession:
        """From all of a session's messages."""
        return cls(messages[state.get("start", 0) :], messages[0].metadata.get(OWNER) if messages else None, state)


class HistoryProvider(ContextProvider, ABC):
    """Keeps conversations. Write `get_messages` and `save_messages`, and `lock` if processes share the store."""

    @abstractmethod
    async def get_messages(self, session: str) -> Sequence[Message]:
        """All of the session's messages in order, and none for an unknown session."""

    @abstractmethod
    async def save_messages(self, session: str, messages: Sequence[Message]) -> None:
        """Append all of the messages or none. Store `message.to_dict()`, which includes the metadata."""

    def lock(self, session: str) -> AbstractAsyncContextManager[object]:
        """Held for the length of a run. The default makes the runs of one process take turns."""
        return take_turn((self.place, session))

    async def get_session(self, session: str) -> StoredSession:
        """Override this together with `save_state`, to read only the tail and keep the state apart."""
        messages: list[Message] = []
        state: Mapping[str, Any] = {}
        for message in await self.get_messages(session):
            if _is_state(message):
                state = message.metadata[STATE]
            else:
                messages.append(message)
        return StoredSession.of(messages, state)

    async def save_state(self, session: str, state: Mapping[str, Any]) -> None:
        """Replace the session's state. The default appends it as a message that has no parts."""
        await self.save_messages(session, [Message("system", (), metadata={STATE: state})])

    async def list_sessions(
        self, *, user: str | None = None, idle_for: timedelta | None = None, after: str = "", limit: int | None = None
    ) -> list[str]:
        """The ids of the sessions, sorted. The built-in stores offer this, and your own may.

        Args:
            user: Only those that this user began.
            idle_for: Only those to which nothing was saved for this long.
            after: Only those that sort after this id, such as the last one of the page before.
            limit: The most to return.
        """
        raise NotImplementedError(f"{type(self).__name__} cannot list its sessions.")

    async def export_session(self, session: str) -> dict[str, Any]:
        """All that is kept of a session, as JSON values: `format`, `session`, `owner`, `messages` and `state`."""
        async with self.hold(session):
            messages = [message.to_dict() for message in without_states(await self.get_messages(session))]
            stored = await self.get_session(session)
        if not messages and not stored.state:
            raise SessionError(f"There is no session {session!r}.")
        state = dict(stored.state)
        return {"format": FORMAT, "session": session, "owner": stored.owner, "messages": messages, "state": state}

    async def delete_session(self, session: str) -> None:
        """Forget a session, once the run on it has ended. The built-in stores offer this, and your own may."""
        raise NotImplementedError(f"{type(self).__name__} cannot delete a session.")

    @property
    def place(self) -> Hashable:
        """The same for all providers that keep the same sessions."""
        return id(self)

    def hold(self, session: str) -> AbstractAsyncContextManager[object]:
        """Take the session's `lock`. Code that already holds it gets an error, where it would wait for ever."""
        return hold(self.lock(session), self.place, session)

    def as_agent_middleware(self) -> NoReturn:
        """Not possible: history is saved step by step, and middleware sees only whole responses."""
        raise TypeError("History is saved step by step, which middleware cannot do. List it in context_providers=.")

    as_chat_middleware = as_agent_middleware


def without_states(messages: Sequence[Message]) -> list[Message]:
    return [message for message in messages if not _is_state(message)]


def _is_state(message: Message) -> bool:
    return STATE in message.metadata and not message.parts
