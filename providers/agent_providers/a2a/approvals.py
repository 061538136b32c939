"""Pending calls and the decisions on them, as our client and server write them in messages.

Arguments, schemas and our client's decisions travel as JSON text, since protobuf makes a float of every number.
"""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from typing import Any

from a2a import types
from a2a.helpers import new_data_part
from google.protobuf.json_format import MessageToDict

from agent_pipeline import Decision, DecisionError, PendingCall, ToolCall
from agent_pipeline.kit import decision_from_dict, decision_to_dict, shortest_form

from ..remote.content import encodable
from .parts import data_under, write_part

_PENDING = "pending_approvals"
"""In a data part from the agent: the calls that wait, each with `id`, `name` and `arguments`."""

APPROVALS = "approvals"
"""In a data part from the caller: the decisions, by call id."""

HAS_DECISIONS = "agent_pipeline.decisions"
"""In the metadata of a caller's message: its data holds decisions, and is never to be taken for input."""

IS_REFUSAL = "agent_pipeline.refusal"
"""In the metadata of a status message: the caller's decision did not fit, and the text says why."""

_SCHEMAS = "agent_pipeline.schemas"
"""In the metadata of a status message: by id, the schema of the arguments of each call that waits for approval."""


def write_pending(message: types.Message, pending: Sequence[ToolCall], problem: str | None = None) -> types.Message:
    """Fill a status message with the calls that wait, in words and as data."""
    calls = list(map(PendingCall.of, pending))
    listed: list[dict[str, Any]] = []
    for call in calls:
        listed.append({"id": call.id, "name": call.name, "arguments": json.dumps(call.arguments)})
        if call.is_question:
            listed[-1] |= {"isQuestion": True, "schema": json.dumps(call.schema)}
    message.parts.extend([write_part(problem or _in_words(calls)), new_data_part({_PENDING: listed})])
    if schemas := {call.id: json.dumps(call.schema) for call in calls if call.schema and not call.is_question}:
        message.metadata[_SCHEMAS] = schemas
    if problem:
        message.metadata[IS_REFUSAL] = True
    return message


def _in_words(calls: Sequence[PendingCall]) -> str:
    lines = [_question(call) for call in calls if call.is_question]
    if lines and len(calls) > 1:
        lines.append(f'Answer with the data {{"{APPROVALS}": {{"<id>": {{"kind": "answer", "value": ...}}}}}}.')
    if names := ", ".join(call.name for call in calls if not call.is_question):
        lines.append(f'{names} needs approval. Send the data {{"{APPROVALS}": {{"<id>": true}}}}.')
    return "\n".join(lines)


def _question(call: PendingCall) -> str:
    if isinstance(call.arguments, dict) and call.arguments.keys() == {"question"}:
        return str(call.arguments["question"])
    return f"{call.name} needs an answer: {json.dumps(call.arguments, ensure_ascii=False)}"


def read_pending(message: types.Message) -> list[PendingCall]:
    """The calls in a status message. Another agent may use the key for data of its own, which gives no calls."""
    schemas = MessageToDict(message.metadata).get(_SCHEMAS, {})
    try:
        return [_read_call(listed, schemas) for listed in data_under(_PENDING, message) or ()]
    except (KeyError, TypeError, AttributeError, ValueError):
        return []


def _read_call(listed: dict[str, Any], schemas: dict[str, str]) -> PendingCall:
    call = ToolCall.from_json(listed["id"], listed["name"], listed["arguments"])
    schema = json.loads(listed.get("schema") or schemas.get(call.id, "null"))
    return PendingCall(call.id, call.name, call.arguments, is_question=bool(listed.get("isQuestion")), schema=schema)


def write_decisions(decisions: Mapping[str, Decision]) -> types.Part:
    return new_data_part({APPROVALS: {call_id: _write_decision(each) for call_id, each in decisions.items()}})


def _write_decision(decision: Decision) -> Any:
    short = shortest_form(decision)
    if isinstance(short, bool | str):
        return encodable(short) if isinstance(short, str) else short
    return {"json": json.dumps(decision_to_dict(decision))}


def read_decisions(given: Mapping[str, Any]) -> dict[str, Decision]:
    """Values that are no objects are passed on as they are, for the agent to check."""
    return {key: _read_decision(key, value) if isinstance(value, dict) else value for key, value in given.items()}


def _read_decision(call_id: str, given: dict[str, Any]) -> Decision:
    try:
        fields = json.loads(given["json"]) if "json" in given else given
        # The time of a decision is by our clock, whatever the caller says.
        return decision_from_dict({name: value for name, value in fields.items() if name != "time"})
    except (KeyError, TypeError, AttributeError, ValueError, RecursionError):
        raise DecisionError(
            f'The decision on {call_id!r} must be true, false, a reason, or an object with "kind": '
            '"approve" (with "arguments" if they change), "refuse" (with "reason") or "answer" (with "value").'
        ) from None
