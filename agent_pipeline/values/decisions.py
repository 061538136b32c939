"""Calls that wait for a person, and what the person decides."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, field, replace
from datetime import UTC, datetime
from typing import Any, Self, TypeAlias

from .errors import SessionError
from .parts import ToolCall, ToolResult, is_plain_json, json_value, part_to_dict
from .schemas import schema_violation


@dataclass(frozen=True, eq=False)
class PendingCall(ToolCall):
    """A call that waits for a decision. It equals the `ToolCall` with the same id, name and arguments.

    Attributes:
        is_question: Whether it waits for an `Answer`. Otherwise it waits for approval.
        schema: The JSON Schema of the answer, or of the arguments that `Approve` may give. `None` if there is none,
            or if that of the arguments is too large to keep with each call.
    """

    is_question: bool = field(default=False, repr=False)
    schema: Mapping[str, Any] | None = field(default=None, repr=False)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ToolCall) and part_to_dict(self) == part_to_dict(other)

    __hash__ = ToolCall.__hash__

    def within(self, call_id: str) -> Self:
        """This call as the caller of `call_id` sees it, under the id `call_id/id`."""
        return replace(self, id=f"{call_id}/{self.id}")

    @classmethod
    def of(cls, call: ToolCall) -> PendingCall:
        """`call` itself if it is a pending call, and otherwise the same call waiting for approval."""
        return call if isinstance(call, PendingCall) else cls(call.id, call.name, call.arguments, call.vendor_data)

    def to_dict(self) -> dict[str, Any]:
        """Plain JSON values from which `from_dict` restores everything."""
        return part_to_dict(self) | {"is_question": self.is_question, "schema": self.schema}

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> Self:
        """The reverse of `to_dict`."""
        return cls(**{name: value for name, value in data.items() if name != "type"})


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")


@dataclass(frozen=True)
class BaseDecision:
    """What all decisions hold.

    Attributes:
        by: Who decided.
        time: When, in ISO 8601. The default is the moment at which the decision is made.
    """

    _: KW_ONLY
    by: str | None = None
    time: str = field(default_factory=_now, compare=False, repr=False)


@dataclass(frozen=True)
class Approve(BaseDecision):
    """Lets a call run. `arguments` replace all of the model's."""

    arguments: Mapping[str, Any] | None = None


@dataclass(frozen=True)
class Refuse(BaseDecision):
    """Refuses a call or a question. The model reads the reason."""

    reason: str = ""


@dataclass(frozen=True)
class Answer(BaseDecision):
    """Answers a question, which is a call of an `external` tool. The value becomes the call's result."""

    value: Any


Decision: TypeAlias = Approve | Refuse | Answer | bool | str
"""`True` is short for `Approve()`, `False` for `Refuse()`, and a string for `Refuse(reason)`."""

_KINDS: dict[str, type[Approve | Refuse | Answer]] = {"approve": Approve, "refuse": Refuse, "answer": Answer}


def as_decision(decision: Decision) -> Approve | Refuse | Answer:
    """Spell out `True`, `False` or a string."""
    if isinstance(decision, bool | str):
        return Approve() if decision is True else Refuse(decision or "")
    return decision


def shortest_form(decision: Decision) -> Decision:
    """`True`, `False` or the reason, if the decision says no more than that."""
    if isinstance(decision, Approve) and decision.by is None and decision.arguments is None:
        return True
    return (decision.reason or False) if isinstance(decision, Refuse) and decision.by is None else decision


def decision_to_dict(decision: Decision) -> dict[str, Any]:
    """The stored form of a decision: plain JSON values."""
    decision = as_decision(decision)
    kind = next(name for name, cls in _KINDS.items() if isinstance(decision, cls))
    return {"kind": kind} | {name: json_value(value) for name, value in vars(decision).items()}


def decision_from_dict(stored: Mapping[str, Any]) -> Approve | Refuse | Answer:
    """The reverse of `decision_to_dict`."""
    return _KINDS[stored["kind"]](**{name: value for name, value in stored.items() if name != "kind"})


def check_decisions(decisions: Mapping[str, Decision], pending: Iterable[ToolCall]) -> None:
    """Raise a `SessionError` unless each decision is for one of the calls, and fits its kind and its schema."""
    calls = {call.id: PendingCall.of(call) for call in pending}
    for call_id, decision in decisions.items():
        if call_id not in calls:
            raise SessionError(
                f"No call {call_id!r} waits for approval: the id is unknown or spent. Pending: {list(calls)}."
            )
        if problem := _misfit(decision, calls[call_id]):
            raise SessionError(f"The decision on {call_id!r} {problem}")


def _misfit(decision: object, call: PendingCall) -> str | None:
    if not isinstance(decision, Decision):
        return f"must be True, False or a reason, or else Approve, Refuse or Answer, not {decision!r}."
    decision = as_decision(decision)
    if not isinstance(decision.by, str | None):
        return "takes a string as by=."
    if isinstance(decision, Refuse):
        return None if isinstance(decision.reason, str) else "takes a string as its reason."
    if isinstance(decision, Answer):
        if not call.is_question:
            return f"cannot be an Answer, since {call.name} waits for approval. Approve or refuse it."
        given = json_value(decision.value)
    elif call.is_question:
        return f"must be an Answer or a refusal, since {call.name} is a question."
    elif decision.arguments is None:
        return None
    elif not isinstance(given := json_value(decision.arguments), dict):
        return "takes a dict as arguments=."
    if not is_plain_json(given):
        return "holds a number that is not finite, or is nested too deeply."
    violation = call.schema and schema_violation(given, call.schema)
    return f"does not fit {call.name}: {violation}" if violation else None


def refusal(call: ToolCall, reason: str = "") -> ToolResult:
    """The result that tells the model of a refusal."""
    text = "The user refused this call, so it did not run."
    return ToolResult(call.id, f"{text} The reason: {reason}" if reason else text, is_error=True)


class Suspended(BaseException):
    """Raised by a tool that cannot go on until a person has decided on the `pending` calls.

    They appear in the run's `pending` as `<this call's id>/<their id>`. On `resume` the tool is called again, with
    `context.decisions`. This is no failure, so it passes through `except Exception`.
    """

    def __init__(self, pending: Iterable[ToolCall]) -> None:
        self.pending = tuple(map(PendingCall.of, pending))
