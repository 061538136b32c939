"""Which calls wait for a person, as it is kept in a session's state.

`state["waiting"]` maps a call's id to `None`, or to a suspension where the call is to an agent that itself waits.
`state["spent"]` lists the ids that were last asked about, so that an old approval never fits a new call.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, cast

from ..values.errors import SessionError
from ..values.parts import ToolCall, ToolResult, part_from_dict, part_to_dict

Decisions = Mapping[str, bool | str]
SPENT_IDS_KEPT = 500


@dataclass(frozen=True)
class Suspension:
    """A tool's unfinished work: the calls that it waits for, and JSON values from which it can go on."""

    pending: tuple[ToolCall, ...]
    saved: Any
    decisions: Decisions = field(default_factory=dict)

    def to_dict(self) -> dict[str, Any]:
        return {"pending": [part_to_dict(call) for call in self.pending], "saved": self.saved}

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> Suspension:
        return cls(tuple(cast(ToolCall, part_from_dict(call)) for call in data["pending"]), data["saved"])


class Suspended(BaseException):
    """Raised by a tool that has to wait. It is no failure, so a middleware's `except Exception` lets it pass."""

    def __init__(self, suspension: Suspension) -> None:
        self.suspension = suspension


Waiting = dict[str, Suspension | None]


def read_waiting(state: Mapping[str, Any], unanswered: Iterable[ToolCall]) -> Waiting:
    stored = state.get("waiting", {})
    return {c.id: stored[c.id] and Suspension.from_dict(stored[c.id]) for c in unanswered if c.id in stored}


def pending_calls(calls: Iterable[ToolCall], waiting: Waiting) -> list[ToolCall]:
    """What a person is asked about. An inner agent's call has the outer call's id before its own."""
    pending: list[ToolCall] = []
    for call in calls:
        if suspension := waiting.get(call.id):
            pending += [replace(inner, id=f"{call.id}/{inner.id}") for inner in suspension.pending]
        elif call.id in waiting:
            pending.append(call)
    return pending


def asked_ids(waiting: Waiting) -> list[str]:
    within = [f"{outer}/{call.id}" for outer, inner in waiting.items() if inner for call in inner.pending]
    return [*waiting, *within]


def decisions_within(call: ToolCall, suspension: Suspension, decisions: Decisions) -> Decisions:
    return {inner.id: decisions[key] for inner in suspension.pending if (key := f"{call.id}/{inner.id}") in decisions}


def check_decisions(decisions: Decisions, pending: Iterable[ToolCall]) -> None:
    ids = [call.id for call in pending]
    for call_id, decision in decisions.items():
        if call_id not in ids:
            raise SessionError(f"No call {call_id!r} waits for approval: the id is unknown or spent. Pending: {ids}.")
        if not isinstance(decision, bool | str):
            raise SessionError(f"The decision on {call_id!r} must be True, False or a reason, not {decision!r}.")


def refusal(call: ToolCall, reason: bool | str) -> ToolResult:
    text = "The user refused this call, so it did not run."
    return ToolResult(call.id, f"{text} The reason: {reason}" if reason else text, is_error=True)


def superseded(call: ToolCall, suspension: Suspension | None) -> ToolResult:
    """The result of a call that still waited when a new message came."""
    if suspension is None:
        return refusal(call, "They sent a new message.")
    names = ", ".join(inner.name for inner in suspension.pending)
    text = f"The call stopped partway: the user refused {names} by sending a new message. Earlier steps took effect."
    return ToolResult(call.id, text, is_error=True)
