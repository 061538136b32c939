"""An agent as another agent's tool."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, Unpack

from ..contracts.contexts import AgentContext
from ..contracts.protocols import SupportsAgentRespond
from ..handles.run import Run
from ..handles.session import HeldSession
from ..sessions.turns import take_turn
from ..tools.tool import Tool, ToolContext, ToolSettings
from ..values.decisions import Suspended, shortest_form
from ..values.errors import DecisionError, LimitError, ToolError
from ..values.interruptions import work_done
from ..values.messages import Input, Message
from ..values.output import output_format
from ..values.pairing import FROM_AGENT
from ..values.responses import END_OF_TEXT, AgentResponse, Emit, Update


async def call_agent(
    agent: SupportsAgentRespond,
    input: Input | None,
    context: ToolContext,
    *,
    output_type: Any = None,
    shares_calls: bool = False,
) -> AgentResponse:
    """Run an agent within the run that `context` belongs to: under its limits, and in its nested stream.

    The agent's steps are saved in `context.steps`. With `input=None` it goes on from there, by `context.decisions`.
    With `shares_calls`, its model calls and tool calls count for that run too, as its tokens and cost always do.

    Raises:
        Suspended: The agent waits for a person.
    """
    caller = context.run or Run()
    lent = caller.lend(context.steps, shares_calls=shares_calls)
    emit = _under_agent(context.emit, getattr(agent, "name", "agent"))
    ctx = AgentContext(
        user=context.user, deps=context.deps, output_type=output_type, emit=emit, nested=bool(emit), run=lent
    )
    if input is None:
        # After a crash, the agent may have spent some of the decisions already.
        waiting = {call.id for call in context.steps.pending()}
        decisions = {key: shortest_form(value) for key, value in context.decisions.items() if key in waiting}
        ctx = ctx.replace(approvals=decisions)
    else:
        ctx = ctx.replace(messages=input)
    try:
        response = await agent.respond(ctx)
    except Exception as error:
        _count(caller, lent, work_done(error))
        raise
    _count(caller, lent, response)
    if emit:
        await emit(Update(END_OF_TEXT))
    if response.pending:
        raise Suspended(response.pending)
    return response


def _count(caller: Run, lent: Run, response: AgentResponse) -> None:
    caller.cite(response.sources)
    lent.settle_usage(response)


def _under_agent(emit: Emit | None, name: str) -> Emit | None:
    return emit and (lambda update: emit(replace(update, path=(name, *update.path))))


class AgentTool(Tool):
    """Each call is a conversation of its own, in a thread of the caller's session, unless `keep_session` is set."""

    resumable = True

    def __init__(
        self,
        agent: SupportsAgentRespond,
        name: str,
        description: str,
        output_type: Any = None,
        keep_session: bool = False,
        **settings: Unpack[ToolSettings],
    ) -> None:
        super().__init__(re.sub(r"[^A-Za-z0-9_-]", "_", name)[:64], description or f"Ask {name}.", **settings)
        self._agent = agent
        self.output_type = output_type
        self._keep_session = keep_session

    @property
    def parameters(self) -> dict[str, Any]:
        task = {"type": "string", "description": "What to do, with all the facts that are needed."}
        return {"type": "object", "properties": {"input": task}, "required": ["input"], "additionalProperties": False}

    @property
    def returns(self) -> dict[str, Any] | None:
        return None if self.output_type is None else output_format(self.output_type).value_schema

    @cached_property
    def takes_files(self) -> bool:
        vars(self)["takes_files"] = False  # The answer for an agent that has itself among its tools.
        return bool(getattr(self._agent, "takes_files", False))

    def check(self, arguments: dict[str, Any]) -> dict[str, Any]:
        if arguments.keys() != {"input"} or not isinstance(arguments["input"], str):
            raise ToolError("Invalid arguments: give one, named input, which is a string.")
        return arguments

    async def call(self, arguments: dict[str, Any], context: ToolContext) -> Any:
        input = Message("user", self.check(arguments)["input"], metadata={FROM_AGENT: True})
        if context.run is None:
            return await self._ask_outside_a_run(input, context)
        if not self._keep_session:
            steps = await self._thread_of_call(context)
            return await self._ask(None if steps.messages else input, replace(context, steps=steps))
        steps = context.run.session.thread(self.name, kept=True)
        async with take_turn(id(steps)):
            has_begun = await self._take_kept_thread(steps, context)
            return await self._ask(None if has_begun else input, replace(context, steps=steps))

    async def _ask_outside_a_run(self, input: Message, context: ToolContext) -> Any:
        try:
            return await self._ask(input, replace(context, steps=HeldSession().thread(self.name)))
        except Suspended as suspended:
            needed = suspended.pending[0].name
            raise ToolError(f"{self.name} needs approval for {needed}. Call it from an agent.") from None

    async def _thread_of_call(self, context: ToolContext) -> HeldSession:
        """An idempotent agent begins anew if an approved call of its own was cut off, since it can then ask again."""
        steps = context.steps
        while self.idempotent and _has_lost_an_approval(steps):
            spent, steps = steps.notes["spent"], steps.thread("again")
            if "spent" not in steps.notes:
                await steps.save_notes(spent=spent)  # The old approvals must not fit the new calls.
        return steps

    async def _take_kept_thread(self, steps: HeldSession, context: ToolContext) -> bool:
        """Make the kept conversation this call's, and say whether the call has begun in it before."""
        assert context.run is not None
        taken = steps.notes.get("taken", {})
        if taken.get("key") == context.idempotency_key:
            return bool(len(steps.messages) > taken["at"])
        if context.steps.notes.get("has_asked"):
            raise ToolError(f"The call was interrupted, and {self.name} has gone on since. Its outcome is unknown.")
        if steps.pending() and taken.get("call") in [call.id for call in context.run.session.unanswered()]:
            raise ToolError(f"{self.name} is waiting for a person in another call. Ask again when that has ended.")
        call_id = context.call and context.call.id
        await steps.save_notes(taken={"key": context.idempotency_key, "call": call_id, "at": len(steps.messages)})
        await context.steps.save_notes(has_asked=True)
        return False

    async def _ask(self, input: Message | None, context: ToolContext) -> Any:
        try:
            response = await call_agent(self._agent, input, context, output_type=self.output_type)
        except DecisionError:
            raise
        except Exception as error:
            effects = _effects(context.steps.split()[2])
            if not (effects or isinstance(error, LimitError)):
                raise
            cause = f"{self.name} did not finish. {error}" if isinstance(error, LimitError) else self.failure(error)
            raise ToolError(f"{cause}{effects}") from error
        if self.output_type is not None:
            return response.output
        if response.finish_reason in ("length", "content_filter"):
            return f"{response.text}\n[This answer is not complete: it was cut off ({response.finish_reason}).]"
        return response.text


def _has_lost_an_approval(steps: HeldSession) -> bool:
    marks, spent = steps.marks(), steps.notes.get("spent", ())
    return any(call.id in spent and call.id not in marks for call in steps.unanswered())


def _effects(steps: Sequence[Message]) -> str:
    """What the calling model must know of an agent that has failed, so that it does not have the work done twice."""
    results = {result.call_id: result for message in steps for result in message.tool_results}
    calls = [call for message in steps for call in message.tool_calls]
    done = [call.name for call in calls if call.id in results and not results[call.id].is_error]
    unknown = [call.name for call in calls if call.id not in results]
    told = [("These calls of its own took effect before that", done), ("These may have taken effect", unknown)]
    return "".join(f" {words}: {', '.join(dict.fromkeys(names))}." for words, names in told if names)
