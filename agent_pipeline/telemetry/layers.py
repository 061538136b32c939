"""The spans of a run, a model call and a tool call."""

from __future__ import annotations

from collections.abc import Awaitable, Callable

from ..contracts.contexts import AgentContext, ChatContext, FunctionContext
from ..contracts.protocols import SupportsAgentRespond, SupportsChatGetResponse, innermost
from ..values.interruptions import work_done
from ..values.parts import ToolResult
from ..values.responses import AgentResponse, ChatResponse
from . import content
from .tracing import is_telemetry_enabled, operation


class AgentTelemetryLayer:
    """Records the span `invoke_agent {name}`, with the run's total usage."""

    def __init__(self, inner: SupportsAgentRespond, *, name: str = "agent", description: str = "") -> None:
        self.inner = inner
        self._name = name
        self._attributes = {
            "gen_ai.agent.name": name,
            "gen_ai.agent.description": description,
            "gen_ai.provider.name": innermost(inner, "provider", str),
            "gen_ai.request.model": innermost(inner, "model", str),
        }

    async def respond(self, ctx: AgentContext) -> AgentResponse:
        """Run the inner agent in a span."""
        if not is_telemetry_enabled():
            return await self.inner.respond(ctx)
        with operation("invoke_agent", self._name, {**self._attributes, "gen_ai.conversation.id": ctx.session}) as span:
            try:
                response = await self.inner.respond(ctx)
            except BaseException as error:
                span.set_usage(work_done(error).usage)
                content.capture(span, ctx, None, is_model=False)
                raise
            span.set_usage(response.usage)
            content.capture(span, ctx, response, is_model=False)
            return response


class ChatTelemetryLayer:
    """Records the span `chat {model}`, and the metrics of token usage and duration.

    It records nothing for a client that sets `records_spans`, as one does that calls several models.
    """

    def __init__(self, inner: SupportsChatGetResponse) -> None:
        self.inner = inner

    async def get_response(self, ctx: ChatContext) -> ChatResponse:
        """Call the inner client in a span."""
        if not is_telemetry_enabled() or innermost(self.inner, "records_spans", bool):
            return await self.inner.get_response(ctx)
        model = innermost(self.inner, "model", str) or ""
        attributes = {
            "gen_ai.provider.name": innermost(self.inner, "provider", str) or type(self.inner).__name__,
            "gen_ai.request.model": model,
            "server.address": innermost(self.inner, "server_address", str),
            "server.port": innermost(self.inner, "server_port", int),
            "gen_ai.request.temperature": ctx.options.temperature,
            "gen_ai.request.max_tokens": ctx.options.max_output_tokens,
            "gen_ai.request.stream": True if ctx.emit else None,
            "gen_ai.output.type": None if ctx.output_type is None else "json",
            "gen_ai.conversation.id": ctx.session,
        }
        with operation("chat", model, attributes, is_model=True) as span:
            response = None
            try:
                response = await self.inner.get_response(ctx)
                span.set_usage(response.usage)
                span.set(
                    {
                        "gen_ai.response.id": response.id,
                        "gen_ai.response.model": response.model,
                        "gen_ai.response.finish_reasons": (response.finish_reason,),
                    }
                )
                return response
            finally:
                content.capture(span, ctx, response, is_model=True)


async def traced_tool_call(
    ctx: FunctionContext, call: Callable[[FunctionContext], Awaitable[ToolResult]]
) -> ToolResult:
    """Make the call in the span `execute_tool {name}`."""
    if not is_telemetry_enabled():
        return await call(ctx)
    attributes = {
        "gen_ai.tool.name": ctx.tool.name,
        "gen_ai.tool.description": ctx.tool.description,
        "gen_ai.tool.type": "function",
        "gen_ai.tool.call.id": ctx.call.id,
    }
    with operation("execute_tool", ctx.tool.name, attributes) as span:
        result = await call(ctx)
        if result.is_error:
            span.fail("ToolError")
        # The model's own arguments: a middleware may have put secrets into those that the tool got.
        told = {"gen_ai.tool.call.arguments": ctx.call.arguments, "gen_ai.tool.call.result": result.text}
        content.set_span_content(span, told)
        return result
