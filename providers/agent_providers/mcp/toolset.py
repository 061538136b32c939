"""An MCP server's tools as a toolset."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from fnmatch import fnmatchcase
from hashlib import blake2s
from typing import Self, TypeAlias, TypedDict, Unpack

from mcp import StdioServerParameters, types

from agent_pipeline import AgentError, Tool
from agent_pipeline.kit import Closing

from ..remote.credentials import Credentials, Token
from .connection import Connection
from .tool import MCPTool
from .transports import HTTPTransport, StdioTransport

Selection: TypeAlias = bool | str | Collection[str] | Callable[[types.Tool], bool] | None
_SELECTIONS = ("include", "exclude", "requires_approval")
_LONGEST_NAME = 64


class MCPSettings(TypedDict, total=False):
    """The keywords of `MCPTools.stdio` and `MCPTools.http`.

    A selection is `True`, some of the server's names for its tools (`*` is a wildcard), or a predicate on a tool's
    MCP definition.

    Attributes:
        name: Names the tools `<name>-<tool>`, to tell several servers' apart.
        include: A selection of the only tools to offer.
        exclude: A selection of tools to leave out.
        requires_approval: A selection of the tools whose calls wait for a person.
        timeout: Seconds after which a call fails: 300 by default.
        connect_timeout: Seconds for the server to start and list its tools: 60 by default.
    """

    name: str | None
    include: Selection
    exclude: Selection
    requires_approval: Selection
    timeout: float | None
    connect_timeout: float | None


class MCPTools(Closing):
    """The tools of one MCP server. Make it with `stdio` or `http`, and enter it with `async with`."""

    def __init__(self, transport: StdioTransport | HTTPTransport, **settings: Unpack[MCPSettings]) -> None:
        if unknown := settings.keys() - MCPSettings.__annotations__:
            raise TypeError(f"Unknown setting {min(unknown)!r}. Known: {', '.join(MCPSettings.__annotations__)}.")
        for name in _SELECTIONS:
            if not (isinstance(given := settings.get(name), bool | Collection | None) or callable(given)):
                raise TypeError(f"{name}= takes True, a list of names or a function, not {type(given).__name__}.")
        self._settings = settings
        self._connection = Connection(transport, self._adopt, settings.get("connect_timeout", 60))
        self._names: Collection[str] = ()
        self._tools: dict[str, Tool] = {}

    @classmethod
    def stdio(
        cls,
        command: str | os.PathLike[str],
        args: Sequence[str | os.PathLike[str]] = (),
        *,
        env: Mapping[str, str] | None = None,
        cwd: str | os.PathLike[str] | None = None,
        **settings: Unpack[MCPSettings],
    ) -> Self:
        """A server that runs as a child process. It gets `env`, and of our own variables only `PATH` and the like."""
        if isinstance(args, str):
            raise TypeError("args takes a list, even of one item.")
        parameters = StdioServerParameters(
            command=os.fspath(command),
            args=[os.fspath(argument) for argument in args],
            env={name: str(value) for name, value in (env or {}).items()},
            cwd=None if cwd is None else os.fspath(cwd),
        )
        return cls(StdioTransport(parameters), **settings)

    @classmethod
    def http(
        cls,
        url: str,
        *,
        token: Token | None = None,
        headers: Mapping[str, str] | None = None,
        **settings: Unpack[MCPSettings],
    ) -> Self:
        """A server on streamable HTTP. `token` is a bearer token, or a function that gives the current one."""
        return cls(HTTPTransport(url, Credentials(token, headers, url=url)), **settings)

    @property
    def tools(self) -> Sequence[Tool]:
        """The tools as the server last listed them. Each has its MCP definition in `metadata["mcp"]`."""
        if not self._connection.is_open:
            raise AgentError("The MCP server is not connected. Use its tools inside `async with MCPTools...`.")
        return tuple(self._tools.values())

    @property
    def instructions(self) -> str:
        """What the server says about using it. No model reads this unless you add it to an agent's instructions."""
        return self._connection.instructions

    def tool(self, name: str) -> Tool:
        """One tool, by the server's name for it or by ours."""
        for tool in self.tools:
            if name in (tool.name, tool.metadata["mcp"].name):
                return tool
        raise KeyError(f"There is no tool named {name!r}. The tools are: {', '.join(self._tools)}.")

    async def __aenter__(self) -> Self:
        await self._connection.open()
        # A mistyped name would leave a tool unguarded.
        for setting in _SELECTIONS:
            for pattern in _patterns(self._settings.get(setting)):
                if not any(fnmatchcase(name, pattern) for name in self._names):
                    await self.aclose()
                    raise ValueError(f"{setting}={pattern!r} matches none of the tools: {', '.join(self._names)}.")
        return self

    async def aclose(self) -> None:
        """Disconnect, and end the server if it is a child process."""
        await self._connection.aclose()

    def _adopt(self, listing: list[types.Tool]) -> None:
        settings = self._settings
        definitions = {definition.name: definition for definition in listing}
        self._names = definitions.keys()
        self._tools = {
            name: MCPTool(
                _tool_name(settings.get("name"), name, self._names),
                definition,
                self._connection.call,
                requires_approval=_selects(settings.get("requires_approval"), definition),
                timeout=settings.get("timeout", 300),
                metadata={"mcp": definition},
            )
            for name, definition in definitions.items()
            if (settings.get("include") is None or _selects(settings["include"], definition))
            and not _selects(settings.get("exclude"), definition)
        }


def _patterns(selection: object) -> Collection[str]:
    return [selection] if isinstance(selection, str) else selection if isinstance(selection, Collection) else ()


def _selects(selection: Selection, definition: types.Tool) -> bool:
    if callable(selection):
        return bool(selection(definition))
    return selection is True or any(fnmatchcase(definition.name, pattern) for pattern in _patterns(selection))


def _tool_name(prefix: str | None, name: str, names: Collection[str]) -> str:
    """MCP allows dots and longer names than the vendors of models do."""
    plain = _plain(name)
    full = f"{_plain(prefix)}-{plain}" if prefix else plain
    is_ambiguous = plain != name and any(other != name and _plain(other) == plain for other in names)
    if is_ambiguous or not 0 < len(full) <= _LONGEST_NAME:
        return f"{full[: _LONGEST_NAME - 9]}_{blake2s(name.encode(), digest_size=4).hexdigest()}"
    return full


def _plain(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]", "_", name)
