"""The invoker of tools: calls with function middleware, limits, spans and approvals, each of them saved."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from ..contracts.contexts import AgentContext, ChatContext, FunctionContext
from ..contracts.middleware import Middleware, is_live
from ..handles.run import Run
from ..tools.tool import Tool, ToolContext
from ..values.decisions import Suspended
from ..values.errors import AgentError, LimitError
from ..values.messages import Message
from ..values.options import Limits
from ..values.pairing import last_turn, paired
from ..values.parts import JsonText, Part, Reasoning, Text, ToolCall, ToolResult, is_plain_json, json_value
from ..values.responses import ChatResponse, Emit, Update
from .call_pipeline import CallPipeline
from .turn import IS_JSON, SAVES_STEPS, TURN_ID, ToolTurn, called_tools


class ToolInvoker:
    """Makes tool calls for a tool loop, a kind of agent, or a tool that calls other tools.

    Args:
        middleware: Runs once per call.
        limits: Gives `result_chars`. The limits on counts are those of the run's `meter`.
        guards_text: Whether a guard elsewhere forbids passing on text from within the calls.
    """

    def __init__(
        self,
        middleware: Iterable[Middleware[FunctionContext, ToolResult]] = (),
        limits: Limits | None = None,
        *,
        guards_text: bool = False,
    ) -> None:
        middleware = tuple(middleware)
        self.limits = limits or Limits()
        self._pipeline = CallPipeline(middleware)
        self._guards_text = guards_text or not all(map(is_live, middleware))

    async def take_answer(self, ctx: ChatContext, response: ChatResponse) -> list[Message]:
        """Save a model's answer to `ctx` and run its calls. Returns the messages for the next model call.

        Afterwards `ctx.run.pending` holds the calls that wait for a person, and `ctx.run.loop.is_ending` is set if
        the model is not to be called again.
        """
        run = _run_of(ctx)
        run.finish_reason = response.finish_reason
        if not response.tool_calls:
            await run.session.save(response.messages)
            return [*ctx.messages, *response.messages]
        message = _with_safe_calls(response, ctx, run)
        tools = ctx.tools if response.tools is None else response.tools
        if any(tool.resumable for tool in called_tools(message, tools).values()):
            message = message.with_metadata(**{SAVES_STEPS: True})
        turn = ToolTurn(self._pipeline, self.context_for(ctx), message, tools, ctx.emit)
        await turn.begin([message], cut_off=response.finish_reason not in ("stop", "tool_calls"))
        if ctx.emit:
            for call in message.tool_calls:
                await ctx.emit(Update(call))
        return [*ctx.messages, message, *await _complete(turn, ctx, run)]

    async def resume_calls(self, ctx: ChatContext) -> list[Message]:
        """If the run is resumed, finish the calls that it was stopped in. Returns the messages for the next model call.

        If the run had its answer already, that is put among the run's messages and `ctx.run.loop.is_ending` is set.
        """
        run, messages = _run_of(ctx), list(paired(ctx.messages))
        if run.decisions is None or (message := last_turn(run.session.messages)[0]) is None:
            return messages
        if not message.tool_calls:  # Its caller may never have heard that answer.
            run.session.saved.append(message)
            run.loop.end()
            return messages
        while messages and messages[-1].role == "tool":
            messages.pop()
        turn = ToolTurn(self._pipeline, self.context_for(ctx), message, ctx.tools, ctx.emit)
        await turn.resume()
        return [*messages, *await _complete(turn, ctx, run)]

    def context_for(self, ctx: AgentContext | ChatContext) -> ToolContext:
        """The context from which a kind of agent makes its steps, with `call` or `call_agent`."""
        run = _run_of(ctx)
        emit = ctx.emit if ctx.nested else None
        return ToolContext(
            session=ctx.session,
            user=ctx.user,
            deps=ctx.deps,
            idempotency_key="",
            result_chars=self.limits.result_chars,
            state=run.session.state,
            run=run,
            steps=run.session,
            decisions={**run.session.saved_decisions(), **(run.decisions or {})},
            invoker=self,
            emit=_without_text(emit) if emit and self._guards_text else emit,
        )

    async def call(self, tool: Tool, arguments: Mapping[str, Any], context: ToolContext, *, key: str) -> ToolResult:
        """Make one call for code, and return its whole result. A failure or a refusal is a result with `is_error`.

        The call and its result are saved in the thread `key` of `context.steps`. Given the same key again, as after
        `resume`, a finished call gives its saved result, and one that was cut off runs again only if it may.

        Raises:
            Suspended: The call waits for a person. The pending ids are `key`, or begin with `key/`.
            LimitError: The run may make no further call. Its tool loop ends too.
        """
        steps = context.steps.thread(key)
        if not steps.messages or steps.messages[-1].role != "tool":
            call = ToolCall(key, tool.name, json_value(arguments))
            await self._make(tool, call, context.replace(steps=steps, result_chars=None))
        result = steps.messages[-1].tool_results[0]
        return ToolResult(key, JsonText(result.text)) if IS_JSON in steps.messages[-1].metadata else result

    async def invoke(self, ctx: FunctionContext) -> ToolResult:
        """Make a call through the middleware and in a span, and no more: nobody is asked, and nothing is saved."""
        return await self._pipeline.invoke(ctx)

    async def _make(self, tool: Tool, call: ToolCall, context: ToolContext) -> None:
        assert context.run is not None
        stored = context.steps.messages
        message = stored[0] if stored else Message("assistant", call, metadata={TURN_ID: os.urandom(12).hex()})
        turn = ToolTurn(self._pipeline, context, message, [tool], context.emit, is_for_code=True)
        if stored:
            await turn.resume()
        else:
            try:
                context.run.meter.check_tool_call()
            except LimitError as error:  # Nothing is saved, so that `resume` can still make the call.
                context.run.loop.end(error)
                raise
            await turn.begin([message])
            if context.emit:
                await context.emit(Update(call))
        await turn.run_calls()
        if turn.pending:
            raise Suspended(turn.pending)


def _run_of(ctx: AgentContext | ChatContext) -> Run:
    if ctx.run is None:
        raise AgentError("Tools are called within a run. Use an agent, or give the context run=Run().")
    return ctx.run


async def _complete(turn: ToolTurn, ctx: ChatContext, run: Run) -> list[Message]:
    """The turn's results, and after them the answer if a `final` tool has given it."""
    results = await turn.run_calls()
    run.pending = turn.pending
    if run.loop.error:
        raise run.loop.error
    succeeded = () if turn.pending else turn.succeeded()
    if turn.pending or any(tool.ends_loop for tool, _ in succeeded):
        run.loop.end()
    elif (answer := next((text for tool, text in succeeded if tool.final), None)) is not None:
        run.finish_reason = "stop"
        run.loop.end()
        results.append(Message("assistant", answer))
        await run.session.save(results[-1:])
        if ctx.emit and answer:
            await ctx.emit(Update(Text(answer)))
    return results


def _with_safe_calls(response: ChatResponse, ctx: ChatContext, run: Run) -> Message:
    """One message with all the parts, for the results to follow. Each call gets an id that the session has not seen.

    Some servers give no id, or the same on every turn, and an old decision must never fit a new call.
    """
    seen = {part.id for message in ctx.messages if message.role == "assistant" for part in message.tool_calls}
    seen.update(run.session.notes.get("spent", ()))

    def safe(part: Part) -> Part:
        if isinstance(part, ToolCall):
            if not part.id or part.id in seen:
                part = replace(part, id=f"call_{os.urandom(12).hex()}")
            if not is_plain_json(part.arguments):
                part = replace(part, arguments=json.dumps(part.arguments))
            seen.add(part.id)
        return part

    parts = [safe(part) for message in response.messages for part in message.parts]
    return Message("assistant", parts, metadata={**response.messages[-1].metadata, TURN_ID: os.urandom(12).hex()})


def _without_text(emit: Emit) -> Emit:
    """Calls and progress still pass. A result passes empty, since it may be an inner agent's answer."""

    async def guarded(update: Update) -> None:
        if isinstance(part := update.part, ToolResult):
            await emit(replace(update, part=ToolResult(part.call_id, "", part.is_error)))
        elif not isinstance(part, Text | Reasoning):
            await emit(update)

    return guarded
