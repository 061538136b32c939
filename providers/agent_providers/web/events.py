"""A thread, stored or live, is a list of these events, and each protocol translates it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from agent_pipeline import Media, Message, PendingCall, Reasoning, Text, ToolCall, ToolResult


@dataclass(frozen=True, slots=True)
class Sent:
    """A user's message. All that follows it, up to the next one, is its answer."""

    id: str
    message: Message


@dataclass(frozen=True, slots=True)
class Said:
    """A piece of a model's reply. `step` is the id of that reply."""

    step: str
    part: Text | Reasoning | Media | ToolCall


@dataclass(frozen=True, slots=True)
class Decided:
    """A person has decided on a pending call. A page that answers a call may give the result's `message_id`."""

    call_id: str
    approved: bool
    reason: str | None = None
    message_id: str | None = None


@dataclass(frozen=True, slots=True)
class Returned:
    """A call has its result."""

    id: str
    result: ToolResult
    seconds: float | None = None


@dataclass(frozen=True, slots=True)
class Activity:
    """Progress, or work within a call, as JSON values. It is shown as it happens, and never stored."""

    data: Mapping[str, Any]


@dataclass(frozen=True, slots=True)
class SharedState:
    """The keys of the state that the front end may see."""

    values: Mapping[str, Any]


@dataclass(frozen=True, slots=True)
class Ending:
    """A run has ended. An answer that waited for a person has several runs.

    Attributes:
        status: As in `AgentResponse`, or `unfinished` where the store has no ending: it crashed, or runs elsewhere.
        usage: The fields of `Usage`, for this run alone.
        cost: US dollars, as a decimal number.
        sources: Each has a `title`, and may have a `url`.
        is_saved: Whether the user's message is stored. If not, it can be sent again.
    """

    status: str
    pending: Sequence[PendingCall] = ()
    usage: Mapping[str, int] = field(default_factory=dict)
    cost: str | None = None
    sources: Sequence[Mapping[str, str]] = ()
    author: str | None = None
    finish_reason: str = "stop"
    error: str | None = None
    is_saved: bool = True


Event: TypeAlias = Sent | Said | Decided | Returned | Activity | SharedState | Ending


def answer_id(message_id: str) -> str:
    """Ids are derived from the user's, so they are the same streamed and stored."""
    return f"{message_id}-answer"
