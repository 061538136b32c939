"""Functions, tools and toolsets, as one list of tools."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import Any, Protocol, TypeAlias

from .function import FunctionTool
from .tool import Tool


class Toolset(Protocol):
    """Any object with `tools`. An agent reads them anew for each run."""

    @property
    def tools(self) -> Iterable[Tool | Callable[..., Any]]: ...


ToolSource: TypeAlias = Tool | Toolset | Callable[..., Any]


class _Tools(tuple[Tool, ...]):
    """Tools whose names are known to differ, so that they are not checked again at every layer."""

    __slots__ = ()


def as_tools(sources: Iterable[ToolSource] | ToolSource) -> tuple[Tool, ...]:
    """The tools of any functions, tools and toolsets. Two of one name are a `ValueError`."""
    if isinstance(sources, _Tools):
        return sources
    tools = _flatten(sources if isinstance(sources, Iterable) else [sources])
    by_name = {tool.name: tool for tool in tools}
    for tool in tools if len(by_name) < len(tools) else ():
        if by_name[tool.name] is not tool:
            raise ValueError(f"Two tools are named {tool.name!r}. Rename one, as with tool(function, name=...).")
    return _Tools(by_name.values())


def is_toolset(source: object) -> bool:
    """Whether it has `tools` and is no agent. This does not read `tools`, which may not be ready yet."""
    return "tools" in dir(source) and not hasattr(source, "as_tool")


def _flatten(sources: Iterable[Any]) -> list[Tool]:
    sources = list(sources)
    if all(issubclass(kind, Tool) for kind in set(map(type, sources))):  # Far quicker for a large toolset.
        return sources
    tools: list[Tool] = []
    for source in sources:
        if isinstance(source, Tool):
            tools.append(source)
        elif hasattr(source, "as_tool"):
            raise TypeError("To offer an agent as a tool, pass agent.as_tool().")
        elif hasattr(source, "tools"):
            tools += _flatten(source.tools)
        elif callable(source):
            tools.append((_function_tool if source.__hash__ else _function_tool.__wrapped__)(source))
        else:
            raise TypeError(f"A tool is a function, a Tool or an object with .tools, not a {type(source).__name__}.")
    return tools


@lru_cache(256)  # A provider may add the same plain function on every run, and a schema takes a millisecond to build.
def _function_tool(function: Callable[..., Any]) -> Tool:
    tool = FunctionTool(function)
    _ = tool.parameters  # So that a faulty annotation is reported where the function is given.
    return tool
