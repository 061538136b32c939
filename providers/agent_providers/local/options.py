"""What `ChatOptions` mean to a local model."""

from collections.abc import Sequence

from agent_pipeline import ChatContext, Tool


def thinks(ctx: ChatContext) -> bool:
    """Thinking is off unless it is asked for, since it takes minutes on a CPU."""
    return ctx.options.reasoning_effort not in (None, "none")


def offered_tools(ctx: ChatContext) -> Sequence[Tool]:
    return () if ctx.options.tool_choice == "none" else ctx.tools


def demanded_tools(ctx: ChatContext) -> Sequence[Tool]:
    """The tools of which the reply must call one. With none, it may be an answer."""
    choice = ctx.options.tool_choice
    if choice in (None, "auto", "none"):
        return ()
    if ctx.tools and choice not in ("required", *(tool.name for tool in ctx.tools)):
        raise ValueError(f"tool_choice={choice!r} names no tool. There are: {', '.join(t.name for t in ctx.tools)}.")
    return [tool for tool in ctx.tools if choice in ("required", tool.name)]
