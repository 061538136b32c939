"""Records: rows among a session's messages that are no part of its conversation.

Appending messages is the one thing that every store does atomically. So a change to the state is a record that is
saved in the same call as its step, and each step of a thread is a record too. Storage then grows with the work done.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from ..values.messages import Message

RECORD = "session_record"
"""The key, in the metadata of a message without parts, of changed `values`, or a `thread`'s `messages` or `notes`."""

STATE = "session_state"
"""The key, in the metadata of a message without parts, of a state that is kept among the messages."""


def as_row(record: Mapping[str, Any]) -> Message:
    return Message("system", (), metadata={RECORD: record})


def record_in(row: Message) -> Mapping[str, Any] | None:
    """What a stored row holds if it is a record: changed `values`, or a `thread` with its `messages` or `notes`."""
    return None if row.parts else row.metadata.get(RECORD)


def is_state(row: Message) -> bool:
    return not row.parts and STATE in row.metadata


def conversation_in(rows: Iterable[Message]) -> list[Message]:
    """The messages of the conversation, without the rows that hold state and the steps of threads."""
    return [row for row in rows if row.parts or not (RECORD in row.metadata or STATE in row.metadata)]
