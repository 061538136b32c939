"""The base of all history stores."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from typing import Any, NoReturn

from ..context_provider import ContextProvider
from ..messages import Message
from .turns import take_turn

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
        return take_turn((id(self), session))

    async def get_session(self, session: str) -> StoredSession:
        """Override this together with `save_state`, to read only the tail and keep the state apart."""
        messages: list[Message] = []
        state: Mapping[str, Any] = {}
        for message in await self.get_messages(session):
            if STATE in message.metadata and not message.parts:
                state = message.metadata[STATE]
            else:
                messages.append(message)
        return StoredSession.of(messages, state)

    async def save_state(self, session: str, state: Mapping[str, Any]) -> None:
        """Replace the session's state. The default appends it as a message that has no parts."""
        await self.save_messages(session, [Message("system", (), metadata={STATE: state})])

    def as_agent_middleware(self) -> NoReturn:
        """Not possible: history is saved step by step, and middleware sees only whole responses."""
        raise TypeError("History is saved step by step, which middleware cannot do. List it in context_providers=.")

    as_chat_middleware = as_agent_middleware
