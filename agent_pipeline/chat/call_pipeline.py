"""One tool call, through function middleware and telemetry to a result of bounded size."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress

from ..contracts.contexts import FunctionContext
from ..contracts.middleware import Middleware
from ..handles.state import State, drop_kept_changes, keep_changes
from ..middleware.chain import chain
from ..telemetry.layers import traced_tool_call
from ..tools.tool import ToolContext
from ..values.errors import DecisionError, ToolError
from ..values.parts import File, Media, Text, ToolResult
from ..values.references import caption


class CallPipeline:
    """The way of a call that is allowed to run."""

    def __init__(self, middleware: Iterable[Middleware[FunctionContext, ToolResult]]) -> None:
        self._handle = chain(middleware, lambda ctx: traced_tool_call(ctx, _call_tool), ToolResult)

    async def invoke(self, ctx: FunctionContext) -> ToolResult:
        try:
            result = await self._handle(ctx)
        except ToolError as error:  # A middleware refuses a call as a tool would.
            result = ToolResult(ctx.call.id, str(error), is_error=True)
        if result.call_id != ctx.call.id:  # As from a cache.
            result = ToolResult(ctx.call.id, result.content, result.is_error)
        if result.is_error:
            drop_kept_changes(ctx.state)
        return _bounded(await _with_long_files_kept(result, ctx.tool_context), ctx.tool_context.result_chars)


async def _call_tool(ctx: FunctionContext) -> ToolResult:
    # The tool gets a state of its own, so that its changes can be dropped and those of middleware kept.
    context = ctx.tool_context.replace(session=ctx.session, user=ctx.user, deps=ctx.deps, state=State(ctx.state))
    try:
        value = await ctx.tool.invoke(ctx.arguments, context)
        result = value if isinstance(value, ToolResult) else ToolResult(ctx.call.id, value)
        if not result.is_error:
            keep_changes(context.state)  # An update may fail on a newer value.
    except ToolError as error:
        return ToolResult(ctx.call.id, str(error), is_error=True)
    except DecisionError:
        raise
    except Exception as error:  # Such as a value that cannot be written as JSON.
        return ToolResult(ctx.call.id, str(ctx.tool.failure(error)), is_error=True)
    return result


async def _with_long_files_kept(result: ToolResult, context: ToolContext) -> ToolResult:
    """A file of text that is about to be cut stays whole for tools. Its reference goes first, where no cut falls."""
    if (limit := context.result_chars) is None or context.steps.shown_files is None:
        return result
    files = [part for part in result.parts if isinstance(part, File) and _unpacked(part, limit) is not part]
    for file in files:
        await context.keep_file(file)
    return ToolResult(result.call_id, [*map(caption, files), *result.parts], result.is_error) if files else result


def _bounded(result: ToolResult, limit: int | None) -> ToolResult:
    if limit is None:
        return result
    if not isinstance(result.content, str):
        result = ToolResult(result.call_id, [_unpacked(part, limit) for part in result.content] or "", result.is_error)
    if len(text := result.text) <= limit:
        return result
    note = f"\n[Cut: the result has {len(text):,} characters. Do not guess the rest; ask for less.]"
    text = text[: max(limit - len(note), limit // 2)] + note
    media = [part for part in result.parts if isinstance(part, Media)]
    return ToolResult(result.call_id, [text, *media] if media else text, result.is_error)


def _unpacked(part: Text | Media, limit: int) -> Text | Media:
    """A file of text reaches the model as text, so a long one is cut like any other."""
    if isinstance(part, File) and part.data and len(part.data) > limit and part.media_type != "application/pdf":
        with suppress(UnicodeDecodeError):
            return Text(part.data.decode())
    return part
