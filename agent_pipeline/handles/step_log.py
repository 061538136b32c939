"""Where a held session's steps go."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from ..values.messages import Message
from ..values.parts import Media
from .state import State, commit

Path: TypeAlias = tuple[str, ...]
"""The keys that lead from a session to one of its threads. The session's own is `()`."""

KEPT = "kept:"
"""Begins the key of a thread that later runs go on with."""


class StepLog:
    """This one serves a run without a session, and keeps nothing. `sessions/journal.py` has the one for a store."""

    is_stored = False

    def __init__(self, values: dict[str, Any] | None = None) -> None:
        self.state = State(values)
        self.shown_files: dict[str, Media] | None = None

    def read_thread(self, path: Path) -> tuple[list[Message], dict[str, Any]]:
        """The messages and notes that a thread had when the session was loaded."""
        return [], {}

    def thread_keys(self, path: Path) -> Sequence[str]:
        """The keys of the threads that were in this one when the session was loaded."""
        return ()

    async def read_before(self, count: int) -> list[Message]:
        """The first `count` messages of the session."""
        return []

    async def write_messages(self, path: Path, messages: Sequence[Message], state: State) -> None:
        """Save the messages and the changes to the state, both or neither."""
        commit(state)

    async def write_notes(self, path: Path, changes: Mapping[str, Any], skip: int | None = None) -> None:
        """Change some notes. From now on, a run need not load the session's first `skip` messages."""
