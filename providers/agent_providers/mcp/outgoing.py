"""One call of a server's tool, through the pauses in which it waits for a person.

Since protocol 2026-07-28, a call ends with its questions and is made again with the answers, so any process can go
on with it. Before that, the server asks in the middle of the call, which this process must hold open meanwhile.
"""

from __future__ import annotations

from collections.abc import Awaitable
from functools import partial
from typing import Any

from mcp import Client, types
from pydantic import ValidationError

from agent_pipeline import Answer, DecisionError, PendingCall, Suspended, ToolContext, ToolError
from agent_pipeline.kit import decision_to_dict, json_value

from .connection import Connection
from .open_call import OpenCall, new_id
from .requests import InputRequiredError, LoginNeededError, VisitNeededError


class OutgoingCall:
    """Its saved steps hold the open `questions`, the `answers` so far, and either the server's `state` or `held`."""

    def __init__(self, connection: Connection, name: str, arguments: dict[str, Any], context: ToolContext) -> None:
        self._connection, self._name, self._arguments, self._context = connection, name, arguments, context
        self._note = f"mcp:{connection.name}:{name}"
        self._can_wait = bool(context.run and context.run.session.can_wait)

    async def finish(self, *, may_repeat: bool) -> types.CallToolResult:
        saved = await self._take_decisions(may_repeat) if self._context.decisions else {}
        call: OpenCall | None
        if "held" not in saved:
            answers = {key: types.ElicitResult.model_validate(value) for key, value in saved.get("answers", {}).items()}
            call = OpenCall(self._context.user, partial(self._send, answers or None, saved.get("state")))
            call.start(self._connection, self._can_wait)
        elif not (call := self._connection.held.get(saved["held"])) or not call.is_of_this_loop():
            raise ToolError(
                "The connection on which the server asked its question has ended, so the answer did not reach it. "
                "The call's outcome is unknown."
            )
        elif not call.answer(saved["answers"]):
            await call.abandon()
            raise ToolError(f"The server had stopped waiting, so the answer did not reach it. {call.describe_end()}")
        try:
            if result := await call.next_stop(self._context):
                return result
            raise await self._pause(call.questions(), held=call.id)
        except InputRequiredError as asked:
            questions = {key: request.params for key, request in (asked.result.input_requests or {}).items()}
            raise await self._pause(questions, state=asked.result.request_state) from None
        except LoginNeededError as needed:
            if not (self._can_wait and self._connection.is_per_user):
                raise
            login = PendingCall(new_id(), "log_in", {"server": self._connection.name, "scopes": needed.scopes})
            raise await self._pause_before_sending(saved, [login]) from None
        except VisitNeededError as needed:
            if not (self._can_wait and needed.visits):
                raise
            visits = [_as_pending(visit, self._connection.name) for visit in needed.visits]
            raise await self._pause_before_sending({}, visits) from None

    def _send(self, answers: Any, state: str | None, client: Client, report: Any) -> Awaitable[types.CallToolResult]:
        return client.call_tool(
            self._name,
            self._arguments,
            progress_callback=report if self._context.emit else None,
            input_responses=answers,
            request_state=state,
        )

    async def _pause(self, questions: dict[str, Any], **way_back: str | None) -> BaseException:
        if not self._can_wait:
            asked = " ".join(question.message for question in questions.values())
            return ToolError(f"The server has a question, which only a run with a session can wait for: {asked}")
        calls = {key: _as_pending(question, self._connection.name) for key, question in questions.items()}
        waiting = {call.id: {"key": key, "call": call.to_dict()} for key, call in calls.items()}
        await self._save({"questions": waiting, "answers": {}, **way_back})
        return Suspended(calls.values())

    async def _pause_before_sending(self, saved: dict[str, Any], calls: list[PendingCall]) -> Suspended:
        """The server has not run the call. It is sent again once the user has done what `calls` ask for."""
        waiting = {call.id: {"call": call.to_dict()} for call in calls}
        await self._save(saved | {"questions": waiting, "is_sent": False})
        return Suspended(calls)

    async def _take_decisions(self, may_repeat: bool) -> dict[str, Any]:
        """The saved steps with the new answers. Raises `Suspended` while a question is still open."""
        saved: dict[str, Any] = self._context.steps.notes.get(self._note, {})
        if not saved:
            return saved
        if saved.get("is_sent") and not may_repeat:
            raise ToolError("The call was interrupted after the answer was sent. Its outcome is unknown.")
        answers, still_open = dict(saved.get("answers", {})), {}
        for call_id, question in saved["questions"].items():
            if (decision := self._context.decisions.get(call_id)) is None:
                still_open[call_id] = question
            elif "key" in question:
                answers[question["key"]] = _as_reply(decision, question["call"]["schema"])
            elif decision_to_dict(decision)["kind"] == "refuse":
                step = "log in to" if question["call"]["name"] == "log_in" else "open the address from"
                raise ToolError(f"The user did not {step} {self._connection.name}, so the call did not run.")
        saved = saved | {"questions": still_open, "answers": answers, "is_sent": not still_open}
        await self._save(saved)
        if still_open:
            raise Suspended(PendingCall.from_dict(question["call"]) for question in still_open.values())
        return saved

    async def _save(self, steps: dict[str, Any]) -> None:
        await self._context.steps.save_notes(**{self._note: steps})


def _as_pending(question: types.ElicitRequestParams, server: str) -> PendingCall:
    arguments = {"question": question.message, "server": server}
    if isinstance(question, types.ElicitRequestURLParams):
        return PendingCall(new_id(), "open_url", arguments | {"url": question.url})
    return PendingCall(new_id(), "ask", arguments, is_question=True, schema=question.requested_schema)


def _as_reply(decision: Any, schema: dict[str, Any] | None) -> dict[str, Any]:
    if not isinstance(decision, Answer):
        return {"action": "accept" if decision_to_dict(decision)["kind"] == "approve" else "decline"}
    fields = (schema or {}).get("properties", {})
    defaults = {name: field["default"] for name, field in fields.items() if field.get("default") is not None}
    try:
        reply = types.ElicitResult(action="accept", content=defaults | json_value(decision.value))
    except (ValidationError, TypeError):
        raise DecisionError("An MCP server takes an object of texts, numbers, booleans and lists of texts.") from None
    return reply.model_dump(mode="json", exclude_none=True)
