"""The base of all history stores."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from datetime import timedelta
from functools import cached_property
from typing import Any, NoReturn

from ..contracts.context_provider import ContextProvider
from ..values.errors import SessionError
from ..values.messages import Message
from .records import STATE, conversation_in, is_state
from .turns import hold, take_turn

FORMAT = 1
"""The version of what the built-in stores keep, and of an export."""

OWNER = "session_owner"
"""The key, in the metadata of a session's first message, of the user who began it."""


@dataclass(frozen=True)
class StoredSession:
    """What a run needs of a session.

    Attributes:
        messages: All that was saved from position `state["start"]` on, including the framework's records.
        owner: The user who began the session.
        state: JSON values that are replaced and not appended: approvals, the summary and other notes.
    """

    messages: Sequence[Message] = ()
    owner: str | None = None
    state: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, messages: Sequence[Message], state: Mapping[str, Any]) -> StoredSession:
        """From all of a session's messages."""
        return cls(messages[state.get("start", 0) :], messages[0].metadata.get(OWNER) if messages else None, state)


class HistoryProvider(ContextProvider, ABC):
    """Keeps conversations. Write `get_messages` and `save_messages`, and `lock` if processes share the store.

    A subclass of a store may override `get_messages` to decide what the model reads. The session's owner, state and
    pending calls still come from what is stored.

    Attributes:
        is_default: Whether an agent made this store for itself, because it was given none.
    """

    is_default = False

    @abstractmethod
    async def get_messages(self, session: str) -> Sequence[Message]:
        """All of the session's messages in order, and none for an unknown session."""

    @abstractmethod
    async def save_messages(self, session: str, messages: Sequence[Message]) -> None:
        """Append all of the messages or none. Store `message.to_dict()`, which includes the metadata."""

    def lock(self, session: str) -> AbstractAsyncContextManager[object]:
        """Held for the length of a run. The default makes the runs of one process take turns."""
        return take_turn((self.lock_scope, session))

    async def get_session(self, session: str) -> StoredSession:
        """Override this together with `save_state`, to read only the tail and keep the state apart."""
        messages: list[Message] = []
        state: Mapping[str, Any] = {}
        for message in await self._keeper.get_messages(self, session):
            if is_state(message):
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
            limit: The most to return. A negative number means no limit, as in SQLite.
        """
        raise NotImplementedError(f"{type(self).__name__} cannot list its sessions.")

    async def export_session(self, session: str) -> dict[str, Any]:
        """All that is kept of a session, as JSON values: `format`, `session`, `owner`, `messages` and `state`."""
        async with self.hold_lock(session):
            stored = await self.get_session(session)
            state = dict(stored.state)
            start = state.get("start", 0) - state.pop("skipped", 0)
            earlier = (await self.stored_conversation(session))[:start] if start else []
        messages = [message.to_dict() for message in (*earlier, *stored.messages)]
        if not messages and not stored.state:
            raise SessionError(f"There is no session {session!r}.")
        state |= {"start": start} if "start" in state else {}  # The state stands for the records before it.
        return {"format": FORMAT, "session": session, "owner": stored.owner, "messages": messages, "state": state}

    async def delete_session(self, session: str) -> None:
        """Forget a session, once the run on it has ended. The built-in stores offer this, and your own may."""
        raise NotImplementedError(f"{type(self).__name__} cannot delete a session.")

    async def stored_conversation(self, session: str) -> list[Message]:
        """The whole conversation as it is stored, whatever a subclass's `get_messages` makes of it."""
        return conversation_in(await self._keeper.get_messages(self, session))

    async def overridden_view(self, session: str) -> list[Message] | None:
        """What a subclass's `get_messages` gives the model to read, or `None` if no subclass overrides it."""
        if type(self).get_messages is self._keeper.get_messages:
            return None
        return conversation_in(await self.get_messages(session))

    @property
    def encodes_messages(self) -> bool:
        """Whether a subclass overrides `save_messages` too, and so may store messages in a form of its own."""
        writers = [cls for cls in type(self).__mro__ if "save_messages" in vars(cls)]
        return len(writers) > 2  # Beyond the abstract method and the store's own.

    @property
    def writes_at_once(self) -> bool:
        """Whether saving never waits, so that it needs no protection from a cancellation."""
        return False

    @cached_property
    def _keeper(self) -> type[HistoryProvider]:
        """The class that really keeps the sessions, and whose `get_messages` therefore gives all of one."""
        own = "save_messages" if type(self).get_session is HistoryProvider.get_session else "get_session"
        keeper: type[HistoryProvider] = next(cls for cls in type(self).__mro__ if own in vars(cls))
        is_whole = not getattr(getattr(keeper, "get_messages", None), "__isabstractmethod__", False)
        return keeper if is_whole and issubclass(keeper, HistoryProvider) else type(self)

    @property
    def lock_scope(self) -> Hashable:
        """The same for all providers that keep the same sessions."""
        return id(self)

    def hold_lock(self, session: str) -> AbstractAsyncContextManager[object]:
        """Take the session's `lock`. Code that already holds it gets an error, where it would wait for ever."""
        return hold(self.lock(session), self.lock_scope, session)

    def as_agent_middleware(self) -> NoReturn:
        """Not possible: history is saved step by step, and middleware sees only whole responses."""
        raise TypeError("History is saved step by step, which middleware cannot do. List it in context_providers=.")

    as_chat_middleware = as_agent_middleware
