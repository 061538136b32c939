"""What would otherwise pass through Temporal: a run's input, the decisions on its calls, and its outcome.

They are rows of `agent_records` in the history's database, and are deleted with their session.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from agent_pipeline import AgentError, AgentResponse, Hit, Message, ModelError, SessionError, ToolCall, Usage, errors
from agent_pipeline.kit import work_done
from agent_pipeline.stores import SQLHistoryProvider


@dataclass(frozen=True)
class Record:
    """A run. `response` is there once it has ended or waits, and `error` while its last attempt is one that failed."""

    id: str
    session: str
    user: str | None
    input: Sequence[Message] = ()
    response: AgentResponse | None = None
    error: AgentError | None = None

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

    async def decide(self, record: Record, call_id: str, decision: bool | str, by: str) -> bool:
        """Whether this is the decision that counts. The first one does."""
        given = {"decision": decision, "by": by}
        return await self.store.add_record(record.session, ["decision", record.id, call_id], given) == given

    async def decisions(self, record: Record, calls: Iterable[ToolCall]) -> dict[str, bool | str]:
        found = {call.id: await self.store.get_record(["decision", record.id, call.id]) for call in calls}
        return {call_id: given["decision"] for call_id, given in found.items() if given}

    async def waits(self, record: Record) -> bool:
        """Whether the run has nothing to do until a person decides."""
        return bool(record.pending) and not await self.decisions(record, record.pending)


def as_agent_error(error: Exception) -> AgentError:
    """An error that is not ours may hold a secret, so only its type is passed on."""
    if isinstance(error, AgentError):
        return error
    ours = AgentError(f"The run failed with a {type(error).__name__}. The worker's log has the details.")
    ours.response = work_done(error)
    return ours


def _to_dict(record: Record) -> dict[str, Any]:
    data: dict[str, Any] = {"id": record.id, "session": record.session, "user": record.user}
    data["input"] = [message.to_dict() for message in record.input]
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
        error = getattr(errors, failure["type"], AgentError)(failure["message"])
        error.response = _response_from_dict(failure["response"])
        if isinstance(error, ModelError):
            error.status = failure["status"]
    response = _response_from_dict(data["response"]) if "response" in data else None
    input = [Message.from_dict(message) for message in data["input"]]
    return Record(data["id"], data["session"], data["user"], input, response, error)


def _response_to_dict(response: AgentResponse) -> dict[str, Any]:
    return {
        "status": response.status,
        "finish_reason": response.finish_reason,
        "messages": [message.to_dict() for message in response.messages],
        "pending": Message("assistant", response.pending).to_dict(),
        "usage": asdict(response.usage),
        "sources": [asdict(hit) for hit in response.sources],
    }


def _response_from_dict(data: dict[str, Any]) -> AgentResponse:
    return AgentResponse(
        [Message.from_dict(message) for message in data["messages"]],
        status=data["status"],
        finish_reason=data["finish_reason"],
        pending=Message.from_dict(data["pending"]).tool_calls,
        usage=Usage(**data["usage"]),
        sources=tuple(Hit(**hit) for hit in data["sources"]),
    )
