"""The link to one MCP server, which is made anew after it has broken."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any

import anyio
from mcp import Client, MCPError, types
from mcp.client.subscriptions import ListenNotSupportedError, SubscriptionLost
from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError

from agent_pipeline import ToolError

from ..remote.keeper import Keeper
from .transports import HTTPTransport, StdioTransport

_MOST_PAGES = 1000


class Connection:
    """`on_listing` gets the server's tools on connecting, and again whenever the server says that they changed."""

    def __init__(
        self,
        transport: StdioTransport | HTTPTransport,
        on_listing: Callable[[list[types.Tool]], None],
        connect_timeout: float | None,
    ) -> None:
        self.is_open = False
        self.instructions = ""
        self._transport = transport
        self._on_listing = on_listing
        self._connect_timeout = connect_timeout
        self._keeper = Keeper(self._connect)

    async def open(self) -> None:
        with self._transport.credentials.hidden():
            async with self._keeper.use():
                self.is_open = True

    async def aclose(self) -> None:
        self.is_open = False
        await self._keeper.aclose()

    async def call(self, name: str, arguments: dict[str, Any]) -> types.CallToolResult:
        with self._transport.credentials.hidden():
            return await self._call(name, arguments, is_repeat=False)

    async def _call(self, name: str, arguments: dict[str, Any], *, is_repeat: bool) -> types.CallToolResult:
        if not self.is_open:
            raise ToolError(f"The MCP server {self._transport.name} is closed. Call its tools inside `async with`.")
        async with self._keeper.use() as hold:
            try:
                return await hold.connection.call_tool(name, arguments)
            except MCPError as error:
                status = self._transport.refusal or 0
                is_lost = isinstance(error, ConnectionClosedError)
                hold.is_retired |= is_lost or status > 0
                if is_lost or status >= 500:
                    fault = "was lost" if is_lost else f"failed with HTTP {status}"
                    raise ToolError(
                        f"The connection to the MCP server {self._transport.name} {fault}, so the call's outcome "
                        "is unknown. The next call connects again."
                    ) from None
                if is_repeat or not isinstance(error, SessionNotFoundError):
                    raise ToolError(f"The MCP server {self._transport.name} refused: {self._cause(error)}") from None
        # The server had forgotten the session, and so has not run the call.
        return await self._call(name, arguments, is_repeat=True)

    @asynccontextmanager
    async def _connect(self) -> AsyncIterator[Client]:
        is_stale = asyncio.Event()

        async def notice(message: object) -> None:
            if isinstance(message, types.ToolListChangedNotification):
                is_stale.set()

        try:
            with anyio.fail_after(self._connect_timeout) as deadline:
                # A result that strays from its schema is still a result, and the tool has had its effect.
                client = Client(self._transport.open(), message_handler=notice, cache=None, validate_tool_results=False)
                async with client, anyio.create_task_group() as background:
                    await self._list(client)
                    self.instructions = client.instructions or ""
                    deadline.deadline = float("inf")
                    background.start_soon(self._list_when_stale, client, is_stale)
                    background.start_soon(_subscribe, client, is_stale)
                    yield client
                    background.cancel_scope.cancel()
        except Exception as error:
            raise ToolError(f"Cannot connect to the MCP server {self._transport.name}: {self._cause(error)}") from None

    async def _list(self, client: Client) -> None:
        tools: list[types.Tool] = []
        cursor = None
        for _ in range(_MOST_PAGES if client.server_capabilities.tools else 0):
            page = await client.list_tools(cursor=cursor)
            tools += page.tools
            if not (cursor := page.next_cursor):
                break
        if cursor:
            raise ToolError(f"Its list of tools has more than {_MOST_PAGES} pages.")
        self._on_listing(tools)

    async def _list_when_stale(self, client: Client, is_stale: asyncio.Event) -> None:
        while await is_stale.wait():
            is_stale.clear()
            with suppress(MCPError):  # The next call finds out what is wrong.
                await self._list(client)

    def _cause(self, error: BaseException) -> str:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        if isinstance(error, TimeoutError):
            return f"It did not answer in {self._connect_timeout} s (connect_timeout=)."
        if isinstance(error, ConnectionClosedError) and isinstance(self._transport, StdioTransport):
            return "It exited. Its standard error may say why."
        if status := self._transport.refusal:
            return f"HTTP {status}. " + ("Check token= or headers=." if status in (401, 403) else str(error))
        return str(error.__cause__ or error) or type(error).__name__


async def _subscribe(client: Client, is_stale: asyncio.Event) -> None:
    """Since protocol 2026-07-28, a server tells of changes only when asked to."""
    if (tools := client.server_capabilities.tools) and tools.list_changed:
        with suppress(ListenNotSupportedError, SubscriptionLost, MCPError):
            async with client.listen(tools_list_changed=True) as changes:
                is_stale.set()  # For a change between the first listing and now.
                async for _ in changes:
                    is_stale.set()
