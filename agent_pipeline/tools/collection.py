"""Functions, tools and toolsets, as one list of tools."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from operator import is_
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

    unsettled: Sequence[Tool] | None = None


def unsettled(tools: Sequence[Tool]) -> Sequence[Tool]:
    """The tools that may need preparing or take files. There can be thousands of others, so they are checked once."""
    if not isinstance(tools, _Tools):
        return tools
    left = tools if tools.unsettled is None else tools.unsettled
    tools.unsettled = [
        tool for tool in left if not (tool.has_fixed_parameters and tool.is_prepared) or tool.takes_files
    ]
    return tools.unsettled


def as_tools(sources: Iterable[ToolSource] | ToolSource) -> tuple[Tool, ...]:
    """The tools of any functions, tools and toolsets. Two of one name are a `ValueError`."""
    if isinstance(sources, _Tools):
        return sources
    return _distinct(_flatten(sources if isinstance(sources, Iterable) else [sources]))


class CurrentTools:
    """Reads toolsets anew each time. While nothing has changed it gives the same tuple, which later layers remember."""

    def __init__(self, sources: Iterable[ToolSource]) -> None:
        sources = tuple(sources)
        fixed = as_tools(source for source in sources if not is_toolset(source))
        self._sources = sources if any(map(is_toolset, sources)) else None
        self._last: tuple[object, list[Tool], tuple[Tool, ...]] = Tool.last_edit, list(fixed), fixed

    def get(self) -> tuple[Tool, ...]:
        last_edit, last_found, tools = self._last
        if self._sources is not None:
            edit, found = Tool.last_edit, _flatten(self._sources)
            # By identity, since tools that are equal, as dataclasses can be, may still differ.
            if edit is not last_edit or len(found) != len(last_found) or not all(map(is_, found, last_found)):
                self._last = edit, found, (tools := _distinct(found))
        return tools


def _distinct(tools: list[Tool]) -> tuple[Tool, ...]:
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
