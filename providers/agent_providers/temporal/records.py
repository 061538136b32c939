"""What would otherwise pass through Temporal: a run's input, the decisions on its calls, and its outcome.

They are rows of `agent_records` in the history's database, and are deleted with their session.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from decimal import Decimal
from typing import Any

import agent_pipeline
from agent_pipeline import (
    AgentError,
    AgentResponse,
    Charge,
    Citation,
    Decision,
    Hit,
    Message,
    ModelError,
    PendingCall,
    Prices,
    SessionError,
    ToolCall,
    Usage,
)
from agent_pipeline.kit import decision_from_dict, decision_to_dict, shortest_form, work_done
from agent_pipeline.stores import SQLHistoryProvider

RUN_ID = "run_id"
"""The key, in a message's metadata, of the durable run that saved it."""


@dataclass(frozen=True)
class Record:
    """A run. It has a `response` once it has ended or waits for a person, and an `error` if its last attempt failed.

    `round` goes up when the worker refuses a decision, which voids the decisions that were stored until then.
    `input` is dropped once the session holds it, and `input_length` stays.
    `unreported` is what attempts have used that is in neither `response` nor `error`.
    `counts` is what counted towards the limits when an attempt last failed.
    """

    id: str
    session: str
    user: str | None
    input: Sequence[Message] = ()
    response: AgentResponse | None = None
    error: AgentError | None = None
    round: int = 0
    input_length: int = 1
    unreported: Sequence[Charge] = ()
    counts: Mapping[str, Any] = field(default_factory=dict)

    def without_error(self) -> Record:
        """The record for a new attempt, which still owes the caller the usage of the one that failed."""
        failed = work_done(self.error).all_charges() if self.error else ()
        return replace(self, error=None, unreported=(*self.unreported, *failed))

    def with_unreported(self, response: AgentResponse) -> AgentResponse:
        """The response, with the usage of the attempts before it added."""
        charges = (*self.unreported, *response.all_charges())
        return response.replace(usage=sum((charge.usage for charge in charges), Usage()), charges=charges)

    @property
    def pending(self) -> Sequence[ToolCall]:
        return self.response.pending if self.response else ()

    @property
    def is_completed(self) -> bool:
        return self.response is not None and not self.pending


class Records:
    def __init__(self, store: SQLHistoryProvider) -> None:
        self.store = store

    async def add(self, record: Record) -> Record:
        """Store the record unless its id is taken, and return the one that is stored."""
        return _from_dict(await self.store.add_record(record.session, ["run", record.id], _to_dict(record)))

    async def find(self, run_id: str) -> Record | None:
        data = await self.store.get_record(["run", run_id])
        return None if data is None else _from_dict(data)

    async def get(self, run_id: str) -> Record:
        if (record := await self.find(run_id)) is None:
            raise SessionError(f"There is no run {run_id!r}: the id is unknown, or its session was deleted.")
        return record

    async def update(self, record: Record) -> None:
        """Like a step, this needs the session's lease."""
        await self.store.replace_record(record.session, ["run", record.id], _to_dict(record))

    async def decide(self, record: Record, call_id: str, decision: Decision, writer: str) -> bool:
        """Store a decision, and tell whether it counts. Only the first on a call does."""
        whole, short = decision_to_dict(decision), shortest_form(decision)
        # Workers of the first release read only `decision`, and know only true, false or a reason.
        given = {"decision": short if isinstance(short, bool | str) else None, "whole": whole, "by": writer}
        stored = await self.store.add_record(record.session, _decision_key(record, call_id), given)
        return bool(stored["by"] == writer)

    async def decisions(self, record: Record, calls: Iterable[ToolCall]) -> dict[str, Decision]:
        found = {call.id: await self.store.get_record(_decision_key(record, call.id)) for call in calls}
        return {
            call_id: decision_from_dict(given["whole"]) if "whole" in given else given["decision"]
            for call_id, given in found.items()
            if given
        }

    async def waits(self, record: Record) -> bool:
        """Whether the run has nothing to do until a person decides."""
        return bool(record.pending) and not await self.decisions(record, record.pending)


def _decision_key(record: Record, call_id: str) -> list[str]:
    return ["decision", record.id, call_id, *([str(record.round)] if record.round else ())]


def as_agent_error(error: Exception) -> AgentError:
    """An error that is not ours may hold a secret, so only its type is passed on."""
    if isinstance(error, AgentError):
        return error
    ours = AgentError(f"The run failed with a {type(error).__name__}. The worker's log has the details.")
    ours.response = work_done(error)
    return ours


def _to_dict(record: Record) -> dict[str, Any]:
    data: dict[str, Any] = {"id": record.id, "session": record.session, "user": record.user, "round": record.round}
    data["input"] = [message.to_dict() for message in record.input]
    data["input_length"] = record.input_length
    data["unreported"] = [_charge_to_dict(charge) for charge in record.unreported]
    data["counts"] = record.counts
    if record.response:
        data["response"] = _response_to_dict(record.response)
    if error := record.error:
        data["error"] = {
            "type": next(kind.__name__ for kind in type(error).__mro__ if kind.__module__ == AgentError.__module__),
            "message": str(error),
            "status": getattr(error, "status", None),
            "response": _response_to_dict(work_done(error)),
        }
    return data


def _from_dict(data: dict[str, Any]) -> Record:
    error = None
    if failure := data.get("error"):
        error = getattr(agent_pipeline, failure["type"], AgentError)(failure["message"])
        error.response = _response_from_dict(failure["response"])
        if isinstance(error, ModelError):
            error.status = failure["status"]
    response = _response_from_dict(data["response"]) if "response" in data else None
    input = [Message.from_dict(message) for message in data["input"]]
    round, input_length = data.get("round", 0), data.get("input_length", len(input) or 1)
    unreported = tuple(map(_charge_from_dict, data.get("unreported", ())))
    ids, counts = (data["id"], data["session"], data["user"]), data.get("counts", {})
    return Record(*ids, input, response, error, round, input_length, unreported, counts)


def _response_to_dict(response: AgentResponse) -> dict[str, Any]:
    return {
        "status": response.status,
        "finish_reason": response.finish_reason,
        "messages": [message.to_dict() for message in response.messages],
        "pending": Message("assistant", response.pending).to_dict(),
        "asks": [PendingCall.of(call).to_dict() for call in response.pending],
        "author": response.author,
        "charges": [_charge_to_dict(charge) for charge in response.all_charges()],
        # For callers on the first release, which know neither charges nor this count.
        "usage": {name: count for name, count in asdict(response.usage).items() if name != "cache_write_tokens"},
        "sources": [asdict(hit) for hit in response.sources],
    }


def _response_from_dict(data: dict[str, Any]) -> AgentResponse:
    charges = tuple(map(_charge_from_dict, data.get("charges", ())))
    return AgentResponse(
        [Message.from_dict(message) for message in data["messages"]],
        status=data["status"],
        finish_reason=data["finish_reason"],
        pending=tuple(map(PendingCall.from_dict, data.get("asks", data["pending"]["parts"]))),
        author=data.get("author"),
        charges=charges,
        usage=sum((charge.usage for charge in charges), Usage()) if charges else Usage(**data["usage"]),
        sources=tuple((Hit if "document_id" in source else Citation)(**source) for source in data["sources"]),
    )


def _charge_to_dict(charge: Charge) -> dict[str, Any]:
    prices = charge.prices and {name: str(price) for name, price in vars(charge.prices).items() if price is not None}
    return {"model": charge.model, "usage": asdict(charge.usage), "provider": charge.provider, "prices": prices}


def _charge_from_dict(data: dict[str, Any]) -> Charge:
    prices = data["prices"] and Prices(**{name: Decimal(price) for name, price in data["prices"].items()})
    return Charge(data["model"], Usage(**data["usage"]), data["provider"], prices)
