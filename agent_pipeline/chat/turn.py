"""The tool calls of one model response: which run, which are refused, and which wait for a person.

The order of the writes is what makes a crash safe. A call is marked as waiting before it is stored, a refusal is
stored before its mark is lifted, and an approved call loses its mark before it runs.
"""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from copy import deepcopy
from hashlib import blake2s
from typing import Any

from ..contracts.cancellation import all_or_none
from ..contracts.contexts import FunctionContext
from ..handles.run import Run
from ..handles.state import State
from ..handles.waiting import SPENT_IDS_KEPT, Mark, calls_within, mark_for, pending_calls
from ..sessions.layer import cannot_wait
from ..tools.tool import Tool, ToolContext, under_call
from ..values.decisions import (
    Answer,
    Approve,
    PendingCall,
    Refuse,
    Suspended,
    as_decision,
    decision_from_dict,
    decision_to_dict,
    refusal,
)
from ..values.errors import DecisionError, LimitError, ToolError
from ..values.messages import Message
from ..values.pairing import last_turn, unknown_outcome
from ..values.parts import JsonText, Text, ToolCall, ToolResult
from ..values.responses import Emit, Update
from .call_pipeline import CallPipeline

TURN_ID = "turn_id"
"""The key, in the metadata of a message with calls, of the random value that their idempotency keys come from."""
SAVES_STEPS = "saves_steps"
"""The key, in the metadata of a message with calls, that says that its `resumable` tools save their steps."""
IS_JSON = "is_json"
"""The key, in the metadata of a result for code, that says that its text is the JSON of a value."""
_MOST_NAMES_LISTED = 100
_LARGEST_KEPT_SCHEMA = 4000


class ToolTurn:
    """Carries out the calls of `message`, and saves them and their results in `caller.steps`.

    Args:
        caller: What the contexts of the calls are derived from.
        announce: Takes each result as an update.
        is_for_code: Whether code reads the results, and no model.

    Attributes:
        pending: The calls that wait for a person, once `run_calls` has returned.
    """

    def __init__(
        self,
        pipeline: CallPipeline,
        caller: ToolContext,
        message: Message,
        tools: Sequence[Tool],
        announce: Emit | None,
        *,
        is_for_code: bool = False,
    ) -> None:
        assert caller.run is not None
        self.pending: list[PendingCall] = []
        self._pipeline, self._caller, self._announce, self._is_for_code = pipeline, caller, announce, is_for_code
        self._run: Run = caller.run
        self._session = caller.steps
        self._calls = message.tool_calls
        self._id = message.metadata.get(TURN_ID, caller.session)
        self._was_admitted = TURN_ID in message.metadata
        self._saves_steps = is_for_code or SAVES_STEPS in message.metadata
        self._offered, self._tools = tools, called_tools(message, tools)
        self._results: dict[str, Message] = {}
        self._unannounced: list[Message] = []
        self._marks: dict[str, Mark] = {}
        self._decided: dict[str, Any] = {}
        self._before_resume: tuple[Mapping[str, Mark], Mapping[str, Any]] = {}, {}
        self._ready: list[ToolCall] = []
        self._unspent: list[ToolCall] = []
        self._has_new_marks = False
        self._stop: Exception | None = None

    async def begin(self, messages: Sequence[Message], *, cut_off: bool = False) -> None:
        """Decide on each new call, and save the model's messages together with the refusals."""
        refused = []
        for call in self._calls:
            try:
                if cut_off and call is self._calls[-1]:
                    raise ToolError("The answer was cut off in this call, so it did not run. Try a shorter one.")
                self._admit(call)
            except ToolError as error:
                refused.append(self._note(ToolResult(call.id, str(error), is_error=True)))
        # Calls that this run's input refuses stay marked, since those refusals are only now about to be stored.
        await self._save_marks(self._session.marks())
        await self._session.save([*messages, *refused])

    def _admit(self, call: ToolCall) -> None:
        meter = self._run.meter
        if (tool := self._tools.get(call.name)) is None:
            names = ", ".join(tool.name for tool in self._offered[:_MOST_NAMES_LISTED]) or "none"
            raise ToolError(f"There is no tool named {call.name!r}. The tools are: {names}.")
        if isinstance(call.arguments, str):
            raise ToolError("The arguments are not a valid JSON object, so the tool did not run. Call it again.")
        try:
            meter.check_tool_call()
        except LimitError as error:
            self._stop = error
            raise ToolError("The run reached its limit of tool calls, so this one did not run.") from None
        if tool.max_calls is not None and meter.tool_calls[tool.name] >= tool.max_calls:
            raise ToolError(f"{tool.name} may be called at most {tool.max_calls} times in a run, so it did not run.")
        if _must_wait(tool, call):
            self._marks[call.id] = _mark(tool)
        else:
            self._ready.append(call)
        meter.count_tool_call(tool.name)

    async def resume(self) -> None:
        """Decide on the stored calls that have no result, by the decisions that the run was resumed with."""
        session = self._session
        self._results = _results_so_far(session.messages)
        marks, decided = self._before_resume = session.marks(), session.notes.get("decided", {})
        closed: list[Message | None] = []
        for call in session.unanswered():
            if call.id in decided:
                self._decided[call.id] = deepcopy(decided[call.id])
            if call.id not in marks:
                closed.append(self._resume_cut_off(call))
            elif (within := calls_within(marks[call.id])) is not None:
                await self._resume_suspended(call, marks[call.id], within)
            else:
                self._marks[call.id] = marks[call.id]
                if (decision := self._caller.decisions.get(call.id)) is not None:
                    with session.root.gate.checking(decision):
                        self._check_fit(call, decision_from_dict(decision_to_dict(decision)))
                    self._unspent.append(call)
        for call in self._ready:
            self._run.meter.count_tool_call(self._tool_to_resume(call).name)
        await self._save_closed(closed)

    async def _save_closed(self, closed: Sequence[Message | None]) -> None:
        if results := [message for message in closed if message]:
            await self._session.save(results)
        await self._save_marks()

    def _tool_to_resume(self, call: ToolCall) -> Tool:
        if call.name not in self._tools:
            raise DecisionError(f"This agent has no tool {call.name!r} to resume with. The call stays pending.")
        return self._tools[call.name]

    def _resume_cut_off(self, call: ToolCall) -> Message | None:
        """A call without a mark may have begun. If it was copied from elsewhere, nobody may have approved it."""
        tool = self._tools.get(call.name)
        # The first release saved no steps of an agent used as a tool, so that agent would do its work again.
        can_go_on = tool and tool.resumable and (self._saves_steps or call.id in self._decided)
        if tool is None or isinstance(call.arguments, str) or not (tool.idempotent or can_go_on or tool.external):
            return self._note(unknown_outcome(call))
        was_asked = call.id in self._decided or (call.id in self._session.notes.get("spent", ()) and not tool.external)
        try:
            must_wait = not was_asked and _must_wait(tool, call)
        except ToolError as error:
            return self._note(ToolResult(call.id, str(error), is_error=True))
        if not must_wait and (self._was_admitted or not tool.requires_approval):
            self._ready.append(call)
        elif self._was_admitted:
            self._marks[call.id] = _mark(tool)
        else:
            return self._note(unknown_outcome(call))
        return None

    def _check_fit(self, call: ToolCall, decision: Approve | Refuse | Answer) -> None:
        if isinstance(decision, Refuse):
            return
        tool = self._tool_to_resume(call)
        try:
            if isinstance(decision, Answer):
                tool.check_answer(decision.value)
            elif decision.arguments is not None:
                tool.check(dict(decision.arguments))
        except Exception as error:
            reason = error if isinstance(error, ToolError) else tool.failure(error)
            raise DecisionError(f"The decision on {call.id!r} does not fit {call.name}. {reason}") from None

    async def _spend_decisions(self) -> None:
        """Refuse or run this turn's own decided calls, once the decisions on nested calls are known to fit too."""
        try:
            await self._session.root.gate.passed()
        except DecisionError as error:
            self._stop = error
            return
        refused, approved = [], []
        for call in self._unspent:
            decision = as_decision(self._caller.decisions[call.id])
            self._decided[call.id] = decision_to_dict(decision)
            if isinstance(decision, Refuse):
                refused.append(self._note(refusal(call, decision.reason)))
            else:
                del self._marks[call.id]
                self._run.meter.count_tool_call(call.name)
                approved.append(call)
        await self._save_closed(refused)
        await self._announce_results()
        await all_or_none(*map(self._run_call, approved))

    async def _resume_suspended(self, call: ToolCall, mark: Mark, within: list[PendingCall]) -> None:
        """The decisions stay in the notes until the tool has seen them through, so that a crash loses none."""
        assert mark is not None
        given = self._caller.decisions
        new = {inner.id: decision_to_dict(given[key]) for inner in within if (key := f"{call.id}/{inner.id}") in given}
        if not (new or call.id in self._decided):
            self._marks[call.id] = mark
            return
        steps = self._session.thread(self._key(call))
        if (saved := mark.get("saved")) and not steps.messages:  # Format 1 allows an inner conversation in the mark.
            await steps.save_notes(**saved["state"])
            await steps.save([Message.from_dict(message) for message in saved["messages"]])
        self._decided.setdefault(call.id, {}).setdefault("within", {}).update(new)
        self._marks[call.id] = mark_for(inner for inner in within if inner.id not in new)
        self._ready.append(call)

    async def run_calls(self) -> list[Message]:
        """Run the calls that may run, all at once, and return the turn's results in the order of the calls."""
        await self._announce_results()
        if self._ready or self._unspent:
            await all_or_none(*([self._spend_decisions()] if self._unspent else ()), *map(self._run_call, self._ready))
        if self._has_new_marks:
            await self._save_marks()
        results = [self._results[call.id] for call in self._calls if call.id in self._results]
        if len(results) > 1:
            self._reorder(results)
        self.pending = deepcopy(pending_calls(self._calls, self._marks)) if self._marks else []
        if self._stop:
            raise self._stop
        return results

    def succeeded(self) -> list[tuple[Tool, str]]:
        """The tools whose calls have succeeded, each with the text that it returned."""
        outcomes = []
        for call in self._calls:
            if call.name in self._tools and (message := self._results.get(call.id)):
                result = message.tool_results[0]
                has_note = "arguments" in message.metadata.get("decision", ())
                own = ToolResult(call.id, result.parts[1:] or "") if has_note else result
                outcomes += [] if result.is_error else [(self._tools[call.name], own.text)]
        return outcomes

    async def _run_call(self, call: ToolCall) -> None:
        context = self._context_for(call)
        edited = context.decision.arguments if isinstance(context.decision, Approve) else None
        arguments: Any = deepcopy(call.arguments if edited is None else edited)  # So that no tool changes history.
        known: dict[str, Any] = {"session": context.session, "user": context.user, "deps": context.deps, "call": call}
        try:
            result = await self._pipeline.invoke(
                FunctionContext(**known, tool=self._tools[call.name], arguments=arguments, tool_context=context)
            )
        except Suspended as suspended:
            self._marks[call.id], self._has_new_marks = mark_for(suspended.pending), True
            self._decided.get(call.id, {}).pop("within", None)
        except DecisionError as error:  # From within the call, which is left waiting as it was.
            marks, decided = self._before_resume
            self._marks[call.id], self._has_new_marks, self._stop = marks.get(call.id, mark_for(())), True, error
            self._decided[call.id] = decided.get(call.id, {} if call.id in marks else {"within": {}})
        else:
            if edited is not None and not self._is_for_code:
                note = f"[The user changed the arguments to {json.dumps(edited, ensure_ascii=False)}.]"
                result = ToolResult(call.id, [Text(note), *result.parts], result.is_error)
            context.steps.drop_if_unused()
            await self._session.save([self._note(result)], context.state)
            await self._announce_results()

    def _context_for(self, call: ToolCall) -> ToolContext:
        stored, key = dict(self._decided.get(call.id, ())), self._key(call)
        within = {inner: decision_from_dict(decision) for inner, decision in stored.pop("within", {}).items()}
        decision: Any = decision_from_dict(stored) if stored else None
        return self._caller.replace(
            call=call,
            idempotency_key=key,
            state=State(self._session.state),
            decision=decision,
            steps=self._session.thread(key),
            decisions=within,
            emit=under_call(self._caller.emit, call.id),
        )

    def _key(self, call: ToolCall) -> str:
        return blake2s(ascii((self._id, call.id)).encode(), digest_size=16).hexdigest()

    def _note(self, result: ToolResult) -> Message:
        """The message for a result, which ends the call's wait."""
        self._marks.pop(result.call_id, None)
        decided = self._decided.pop(result.call_id, {})
        metadata: dict[str, Any] = {IS_JSON: True} if self._is_for_code and isinstance(result.content, JsonText) else {}
        if "kind" in decided:
            edited = {} if decided.get("arguments") is None else {"arguments": decided["arguments"]}
            metadata["decision"] = {"by": decided["by"], "time": decided["time"], **edited}
        self._results[result.call_id] = message = Message("tool", result, metadata=metadata)
        self._unannounced.append(message)
        return message

    async def _announce_results(self) -> None:
        while self._announce and self._unannounced:
            await self._announce(Update(self._unannounced.pop(0).parts[0]))

    def _reorder(self, results: list[Message]) -> None:
        """Results were saved as they came. The response lists them as the model will read them."""
        saved = self._session.saved
        recent = set(map(id, saved[-len(results) :]))
        ordered = [message for message in results if id(message) in recent]
        saved[len(saved) - len(ordered) :] = ordered

    async def _save_marks(self, earlier: Mapping[str, Mark] | None = None) -> None:
        session, marks = self._session, {**(earlier or {}), **self._marks}
        decided = {call_id: stored for call_id, stored in self._decided.items() if stored}
        if self._marks and not session.can_wait:
            raise cannot_wait(pending_calls(self._calls, self._marks))
        if marks != session.notes.get("waiting", {}) or (decided and decided != session.notes.get("decided")):
            asked = [*marks, *[call.id for call in pending_calls(self._calls, self._marks)]]
            spent = list(dict.fromkeys([*session.notes.get("spent", ()), *asked]))
            await session.save_notes(waiting=marks, decided=deepcopy(decided), spent=spent[-SPENT_IDS_KEPT:])


def called_tools(message: Message, offered: Sequence[Tool]) -> dict[str, Tool]:
    """By name, those of the tools that the message calls. There may be thousands, so the search ends when it can."""
    names, called = {call.name for call in message.tool_calls}, {}
    for tool in offered:
        if tool.name in names:
            called[tool.name] = tool
            if len(called) == len(names):
                break
    return called


def _must_wait(tool: Tool, call: ToolCall) -> bool:
    assert isinstance(call.arguments, dict)
    return bool(tool.requires_approval or tool.external) and tool.needs_approval(deepcopy(call.arguments))


def _mark(tool: Tool) -> Mark:
    if tool.external:
        return {"is_question": True, "schema": tool.returns}
    return {"schema": tool.parameters} if len(str(tool.parameters)) <= _LARGEST_KEPT_SCHEMA else None


def _results_so_far(messages: Sequence[Message]) -> dict[str, Message]:
    """By call id, the results that the conversation ends in, one in each message."""
    results = last_turn(messages)[1]
    holders = {result.call_id: message for message in messages[-len(results) :] for result in message.tool_results}
    return {call_id: holders[call_id].with_parts([result]) for call_id, result in results.items()}
