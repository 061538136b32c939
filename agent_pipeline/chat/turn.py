"""The tool calls of one model response: which run, which are refused, and which wait for approval.

The order of the writes is what makes a crash safe. A call is marked as waiting before it is stored, a refusal is
stored before its mark is lifted, and an approved call loses its mark before it runs.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import replace
from hashlib import blake2s

from ..contracts.cancellation import all_or_none
from ..contracts.contexts import ChatContext, FunctionContext
from ..sessions.approvals import Suspended, Suspension, Waiting, decisions_within, pending_calls, refusal
from ..sessions.pairing import unknown_outcome
from ..tools.tool import Tool, ToolContext
from ..values.errors import LimitError, SessionError, ToolError
from ..values.messages import Message
from ..values.parts import ToolCall, ToolResult
from ..values.responses import Update
from .invoker import Invoker
from .run import Run

TURN_ID = "turn_id"
"""The key, in the metadata of a message with calls, of the random value that their idempotency keys come from."""
_MOST_NAMES_LISTED = 100


class ToolTurn:
    def __init__(self, invoker: Invoker, ctx: ChatContext, run: Run, message: Message) -> None:
        self._invoker = invoker
        self._ctx = ctx
        self._run = run
        self._calls = message.tool_calls
        self._id = message.metadata.get(TURN_ID, ctx.session)
        self._was_admitted = TURN_ID in message.metadata
        self._tools = {tool.name: tool for tool in run.offered}
        self._results: dict[str, Message] = {}
        self._unannounced: list[Message] = []
        self._waiting: Waiting = {}
        self._ready: list[tuple[ToolCall, Suspension | None]] = []
        self._stop: Exception | None = None

    async def begin(self, messages: Sequence[Message], *, cut_off: bool) -> None:
        """Decide on each new call, and save the model's messages together with the refusals."""
        refused = []
        for call in self._calls:
            try:
                if cut_off and call is self._calls[-1]:
                    raise ToolError("The answer was cut off in this call, so it did not run. Try a shorter one.")
                self._admit(call)
            except ToolError as error:
                refused.append(ToolResult(call.id, str(error), is_error=True))
        # Calls that this run's input refuses stay marked, since the refusals are only now about to be stored.
        await self._save_waiting(self._run.journal.waiting() if self._run.journal else None)
        await self._run.record(*messages, *self._note(refused))

    def _admit(self, call: ToolCall) -> None:
        tool, counts, limit = self._tool(call), self._run.tool_calls, self._invoker.limits.tool_calls
        if isinstance(call.arguments, str):
            raise ToolError("The arguments are not a valid JSON object, so the tool did not run. Call it again.")
        if limit is not None and counts.total() >= limit:
            self._stop = LimitError(f"The run reached its limit of {limit} tool calls: Limits(tool_calls=).")
            raise ToolError("The run reached its limit of tool calls, so this one did not run.")
        if tool.max_calls is not None and counts[tool.name] >= tool.max_calls:
            raise ToolError(f"{tool.name} may be called at most {tool.max_calls} times in a run, so it did not run.")
        if tool.requires_approval and tool.needs_approval(deepcopy(call.arguments)):
            self._waiting[call.id] = None
        else:
            self._ready.append((call, None))
        counts[tool.name] += 1

    def _tool(self, call: ToolCall) -> Tool:
        if call.name not in self._tools:
            names = ", ".join(list(self._tools)[:_MOST_NAMES_LISTED]) or "none"
            raise ToolError(f"There is no tool named {call.name!r}. The tools are: {names}.")
        return self._tools[call.name]

    async def resume(self, results: Mapping[str, ToolResult]) -> None:
        """Decide on the stored calls that have no result, by the decisions that the run was resumed with."""
        journal, decisions = self._run.journal, self._run.decisions
        assert journal is not None
        assert decisions is not None
        self._results = {call_id: Message("tool", result) for call_id, result in results.items()}
        waiting, closed = journal.waiting(), []
        for call in journal.unanswered():
            suspension = waiting.get(call.id)
            if call.id not in waiting:
                if self._may_run_again(call):
                    self._ready.append((call, None))
                else:
                    closed.append(unknown_outcome(call))
            elif suspension and (inner := decisions_within(call, suspension, decisions)):
                self._ready.append((call, replace(suspension, decisions=inner)))
            elif call.id not in decisions:
                self._waiting[call.id] = suspension
            elif decisions[call.id] is True:
                self._ready.append((call, None))
            else:
                closed.append(refusal(call, decisions[call.id]))
        if absent := [call.name for call, _ in self._ready if call.name not in self._tools]:
            raise SessionError(f"This agent has no tool {absent[0]!r} to resume with. The call stays pending.")
        self._run.tool_calls.update(call.name for call, _ in self._ready)
        if closed:
            await self._run.record(*self._note(closed))
        await self._save_waiting()

    def _may_run_again(self, call: ToolCall) -> bool:
        """A call that was put in the store from outside has no mark, which must not pass for an approval."""
        tool = self._tools.get(call.name)
        if tool is None or isinstance(call.arguments, str):
            return False
        return tool.idempotent and (self._was_admitted or not tool.requires_approval)

    async def run_calls(self) -> list[Message]:
        """Run the calls that may run, all at once, and return the turn's results in the order of the calls."""
        await self._announce()
        if self._ready:
            await all_or_none(*[self._run_call(call, suspension) for call, suspension in self._ready])
        results = [self._results[call.id] for call in self._calls if call.id in self._results]
        if len(results) > 1:
            self._reorder(results)
        self._run.pending = deepcopy(pending_calls(self._calls, self._waiting)) if self._waiting else ()
        if self._stop:
            raise self._stop
        return results

    def final_answer(self) -> str | None:
        """The result of the first `final` tool that succeeded, once no call waits."""
        for call in () if self._waiting else self._calls:
            result = self._results[call.id].tool_results[0]
            if call.name in self._tools and self._tools[call.name].final and not result.is_error:
                return result.text
        return None

    async def _run_call(self, call: ToolCall, suspension: Suspension | None) -> None:
        ctx = self._ctx
        assert isinstance(call.arguments, dict)
        known = {"session": ctx.session, "user": ctx.user, "deps": ctx.deps, "call": call}
        key = blake2s(ascii((self._id, call.id)).encode(), digest_size=16).hexdigest()
        room = self._invoker.limits.result_chars
        context = ToolContext(**known, idempotency_key=key, result_chars=room, _run=self._run, _suspension=suspension)
        # A copy, so that a middleware or tool that changes its arguments does not change history.
        arguments = deepcopy(call.arguments)
        try:
            result = await self._invoker.invoke(
                FunctionContext(**known, tool=self._tools[call.name], arguments=arguments, _tool_context=context)
            )
        except Suspended as suspended:
            self._waiting[call.id] = suspended.suspension
            await self._save_waiting()
        else:
            await self._run.record(*self._note([result]))
            await self._announce()

    def _note(self, results: Sequence[ToolResult]) -> list[Message]:
        messages = {result.call_id: Message("tool", result) for result in results}
        self._results |= messages
        self._unannounced += messages.values()
        return list(messages.values())

    async def _announce(self) -> None:
        while self._ctx.emit and self._unannounced:
            await self._ctx.emit(Update(self._unannounced.pop(0).parts[0]))

    def _reorder(self, results: list[Message]) -> None:
        """Results were recorded as they came. The response lists them as the model will read them."""
        messages = self._run.messages
        recorded = set(map(id, messages[-len(results) :]))
        ordered = [message for message in results if id(message) in recorded]
        messages[len(messages) - len(ordered) :] = ordered

    async def _save_waiting(self, earlier: Waiting | None = None) -> None:
        if self._run.journal:
            await self._run.journal.set_waiting((earlier or {}) | self._waiting)
        elif self._waiting:
            names = ", ".join(call.name for call in pending_calls(self._calls, self._waiting))
            raise SessionError(f"{names} needs approval, and a run can only wait in a session. Pass session=.")
