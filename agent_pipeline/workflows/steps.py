"""The three kinds of step. Each gives its saved result if it has one, and otherwise begins or goes on."""

from __future__ import annotations

import asyncio
from contextlib import nullcontext, suppress
from typing import Any

from pydantic import ValidationError

from agent_pipeline import (
    AgentContext,
    AgentResponse,
    Answer,
    BaseAgent,
    DecisionError,
    Message,
    PendingCall,
    Refuse,
    SupportsAgentRespond,
    Suspended,
    Tool,
    ToolContext,
    ToolError,
)
from agent_pipeline.kit import call_agent, decision_from_dict, decision_to_dict, output_format, refusal

from .saved_values import problems_in, response_from_dict, response_to_dict, tool_value, typed


class Briefed:
    """An agent that gets the session and options of the workflow's run, and what middleware has added to its prompt.

    It does not get added tools. Those belong to the workflow's own conversation, as a team's transfers do.
    """

    def __init__(self, agent: BaseAgent, workflow_ctx: AgentContext) -> None:
        self.name = agent.name
        self._agent = agent
        self._workflow_ctx = workflow_ctx

    async def respond(self, ctx: AgentContext) -> AgentResponse:
        outer = self._workflow_ctx
        ctx = ctx.add(instructions=outer.added_instructions, messages=outer.added_messages)
        return await self._agent.respond(ctx.replace(session=outer.session, run=ctx.run, options=outer.options))


async def run_agent(
    agent: SupportsAgentRespond, input: tuple[Message, ...], output_type: Any, context: ToolContext, key: str
) -> AgentResponse:
    """The agent's conversation is the thread's messages, and its outcome is the note `response` or `error`.

    Only a `ToolError` is an outcome. After any other error, the agent goes on from its last step when it is run again.
    """
    context = context.within(key)
    steps = context.steps
    if "error" in steps.notes:
        raise ToolError(steps.notes["error"])
    if "response" not in steps.notes:
        try:
            new_input = None if steps.messages else input
            response = await call_agent(agent, new_input, context, output_type=output_type, shares_calls=True)
        except Suspended as suspended:
            raise Suspended(call.within(key) for call in suspended.pending) from None
        except ToolError as error:
            await steps.save_notes(error=str(error))
            raise
        except (Exception, asyncio.CancelledError):
            # The workflow may catch the error and go on, and its replay must then know this step.
            if not (steps.messages or steps.notes):
                with suppress(Exception):
                    await steps.save_notes(has_failed=True)
            raise
        await steps.save_notes(response=response_to_dict(response, steps.messages, output_type))
    response = response_from_dict(steps.notes["response"], steps.messages, output_type)
    context.cite(response.sources)
    return response


async def call_tool(tool: Tool, arguments: dict[str, Any], context: ToolContext, key: str) -> Any:
    """The invoker saves the call and its result."""
    assert context.invoker is not None
    result = await context.invoker.call(tool, arguments, context, key=key)
    if result.is_error:
        if tool.resumable and context.run:  # An agent within the tool may have stopped at the workflow's own limit.
            context.run.meter.check()
        raise ToolError(result.text)
    return tool_value(tool, result)


async def ask_person(question: str, answer_type: Any, context: ToolContext, key: str) -> Any:
    """The thread holds only notes: `has_begun`, and then the `decision`."""
    steps = context.steps.thread(key)
    schema = output_format(answer_type).value_schema
    call = PendingCall(key, "ask", {"question": question}, is_question=True, schema=schema)
    if "decision" not in steps.notes and key not in context.decisions:
        if not steps.notes:
            await steps.save_notes(has_begun=True)
        raise Suspended([call])
    saved = steps.notes.get("decision") or decision_to_dict(context.decisions[key])
    decision = decision_from_dict(saved)
    is_new = "decision" not in steps.notes
    with steps.root.gate.checking(decision) if is_new else nullcontext():
        try:
            value = typed(decision.value, answer_type) if isinstance(decision, Answer) else None
        except ValidationError as error:
            raise DecisionError(f"The decision on {key!r} does not fit ask: {problems_in(error)}") from None
    if is_new:
        await steps.root.gate.passed()
        await steps.save_notes(decision=saved)
    if isinstance(decision, Refuse):
        raise ToolError(refusal(call, decision.reason).text)
    return value
