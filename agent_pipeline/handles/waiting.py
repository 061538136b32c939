"""The marks, in a session's notes, that say which calls wait for a person.

`notes["waiting"]` maps a call's id to its mark. The mark of a call that waits itself holds `is_question` and
`schema`, or is `None`. The mark of a call whose tool has raised `Suspended` holds the `pending` calls within it.
`notes["decided"]` holds the decisions that are saved but have no result yet. `notes["spent"]` lists the ids that were
last asked about, so that an old decision never fits a new call. An entry counts only while its call has no result.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

from ..values.decisions import PendingCall, refusal
from ..values.parts import ToolCall, ToolResult

Mark: TypeAlias = Mapping[str, Any] | None
SPENT_IDS_KEPT = 500


def mark_for(pending: Iterable[PendingCall]) -> Mark:
    return {"pending": [call.to_dict() for call in pending]}


def calls_within(mark: Mark) -> list[PendingCall] | None:
    """The calls that a suspended tool waits for, or `None` if the mark is that of a call which waits itself."""
    return list(map(PendingCall.from_dict, mark["pending"])) if mark and "pending" in mark else None


def pending_calls(calls: Iterable[ToolCall], marks: Mapping[str, Mark]) -> list[PendingCall]:
    """What a person is asked about."""
    pending: list[PendingCall] = []
    for call in calls:
        if (within := calls_within(marks.get(call.id))) is not None:
            pending += [inner.within(call.id) for inner in within]
        elif call.id in marks:
            pending.append(PendingCall(call.id, call.name, call.arguments, call.vendor_data, **marks[call.id] or {}))
    return pending


def superseded(call: ToolCall, mark: Mark) -> ToolResult:
    """The result of a call that still waited when a new message came."""
    if (within := calls_within(mark)) is None:
        return refusal(call, "They sent a new message.")
    names = ", ".join(dict.fromkeys(inner.name for inner in within))
    text = f"The call stopped partway: the user refused {names} by sending a new message. Earlier steps took effect."
    return ToolResult(call.id, text, is_error=True)
