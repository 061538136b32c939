"""An MCP server's tools as a toolset."""

from __future__ import annotations

import os
import re
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from fnmatch import fnmatchcase
from hashlib import blake2s
from typing import Self, TypeAlias, TypedDict, TypeVar, Unpack

import anyio
import httpx2
from mcp import Client, StdioServerParameters, types
from mcp.client.oauth import OAuthApp

from agent_pipeline import AgentError, Media, Message, Tool, ToolError
from agent_pipeline.kit import Closing

from ..remote.credentials import Credentials, Token
from .connection import Connection
from .content import read_block, read_resource
from .listing import every_item
from .requests import OpenRequest
from .tool import MCPTool
from .transports import HTTPTransport, StdioTransport

T = TypeVar("T")
Selection: TypeAlias = bool | str | Collection[str] | Callable[[types.Tool], bool] | None
_SELECTIONS = ("include", "exclude", "requires_approval")
_LONGEST_NAME = 64
_SECONDS_TO_LOG_IN = 300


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
        connect_timeout: Seconds for the server to start and list its tools: 60 by default, and 360 with `auth`.
        questions: Whether the server may ask the user questions, which become pending calls. It may by default.
    """

    name: str | None
    include: Selection
    exclude: Selection
    requires_approval: Selection
    timeout: float | None
    connect_timeout: float | None
    questions: bool


class MCPTools(Closing):
    """The tools of one MCP server. Make it with `stdio` or `http`, and enter it with `async with`."""

    def __init__(
        self, transport: StdioTransport | HTTPTransport, user: str | None = None, **settings: Unpack[MCPSettings]
    ) -> None:
        if unknown := settings.keys() - MCPSettings.__annotations__:
            raise TypeError(f"Unknown setting {min(unknown)!r}. Known: {', '.join(MCPSettings.__annotations__)}.")
        for name in _SELECTIONS:
            if not (isinstance(given := settings.get(name), bool | Collection | None) or callable(given)):
                raise TypeError(f"{name}= takes True, a list of names or a function, not {type(given).__name__}.")
        self._settings = settings
        self._connection = Connection(
            transport, user, self._adopt, settings.get("connect_timeout", 60), settings.get("questions", True)
        )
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
        auth: httpx2.Auth | OAuthApp | None = None,
        user: str | None = None,
        **settings: Unpack[MCPSettings],
    ) -> Self:
        """A server on streamable HTTP, or on the older HTTP+SSE.

        Args:
            url: Its address.
            token: A bearer token, or a function that gives the current one.
            headers: Sent with each request.
            auth: OAuth from `mcp.client.oauth`. With an `OAuthApp`, each call has the tokens of its run's user.
            user: With an `OAuthApp`, whose tokens list the tools and read resources and prompts.
            **settings: See `MCPSettings`.
        """
        if not isinstance(auth, httpx2.Auth | OAuthApp | None):
            raise TypeError("auth= takes a BrowserAuth, ClientCredentialsAuth or OAuthApp. For a token, use token=.")
        if auth and token:
            raise ValueError("Pass token= or auth=, not both.")
        if isinstance(auth, OAuthApp) != bool(user):
            raise ValueError("auth=OAuthApp(...) and user= go together: that user's tokens list the tools.")
        if auth:
            settings.setdefault("connect_timeout", 60 + _SECONDS_TO_LOG_IN)
        return cls(HTTPTransport(url, Credentials(token, headers, url=url), auth), user, **settings)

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

    async def list_resources(self) -> list[types.Resource | types.ResourceTemplate]:
        """List the server's resources, and its templates for the URIs of more."""

        async def send(client: Client) -> list[types.Resource | types.ResourceTemplate]:
            found: list[types.Resource | types.ResourceTemplate] = []
            if client.server_capabilities.resources:
                found += await every_item(client.list_resources, "resources")
                found += await every_item(client.list_resource_templates, "resource_templates")
            return found

        return await self._request(send)

    async def read_resource(self, uri: str) -> list[str | Media]:
        """Read the resource with this URI."""
        result = await self._request(lambda client: client.read_resource(uri))
        return [read_resource(resource) for resource in result.contents]

    async def list_prompts(self) -> list[types.Prompt]:
        """List the server's prompts, with their arguments."""

        async def send(client: Client) -> list[types.Prompt]:
            return await every_item(client.list_prompts, "prompts") if client.server_capabilities.prompts else []

        return await self._request(send)

    async def get_prompt(self, name: str, arguments: Mapping[str, str] | None = None) -> list[Message]:
        """A prompt as messages, which an agent takes as its input."""
        result = await self._request(lambda client: client.get_prompt(name, dict(arguments or {})))
        return [Message(message.role, read_block(message.content)) for message in result.messages]

    async def _request(self, send: Callable[[Client], Awaitable[T]]) -> T:
        timeout = self._settings.get("timeout", 300)
        with anyio.move_on_after(timeout):
            return await self._connection.request(send, OpenRequest(self._connection.user))
        raise ToolError(f"The MCP server {self._connection.name} did not answer in {timeout} s (timeout=).")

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
                self._connection,
                requires_approval=_selects(settings.get("requires_approval"), definition),
                timeout=settings.get("timeout", 300),
                metadata={"mcp": definition},
            )
            for name, definition in definitions.items()
            if _is_for_models(definition)
            and (settings.get("include") is None or _selects(settings["include"], definition))
            and not _selects(settings.get("exclude"), definition)
        }


def _is_for_models(definition: types.Tool) -> bool:
    """A model is not offered a tool that runs only as an MCP task, or is meant for the page of an MCP app."""
    ui = (definition.meta or {}).get("ui")
    audience = ui.get("visibility") if isinstance(ui, dict) else None
    needs_task = definition.execution and definition.execution.task_support == "required"
    return not needs_task and (not isinstance(audience, list) or "model" in audience)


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
