"""A server's lists: all of their pages, and the notices that they have changed."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

from mcp import Client, MCPError, types
from mcp.client.oauth import OAuthError
from mcp.client.subscriptions import ListenNotSupportedError, SubscriptionLost

from agent_pipeline import ToolError

_MOST_PAGES = 1000
_LONGEST_PAUSE = 30


async def every_item(list_page: Callable[..., Awaitable[Any]], field: str) -> list[Any]:
    items: list[Any] = []
    cursor = None
    for _ in range(_MOST_PAGES):
        try:
            page = await list_page(cursor=cursor)
        except MCPError as error:
            is_absent = error.code == types.METHOD_NOT_FOUND and field == "resource_templates"
            if is_absent or (cursor == "" and error.code == types.INVALID_PARAMS):
                return items
            raise
        found = getattr(page, field)
        # An empty cursor is a cursor. But some servers send it for "no more", and then begin again or refuse it.
        if cursor == "" and found == items[: len(found)] and (found or not page.next_cursor):
            return items
        items += found
        if (cursor := page.next_cursor) is None:
            return items
    raise ToolError(f"Its list of {field} has more than {_MOST_PAGES} pages.")


async def watch_tools(client: Client, is_stale: asyncio.Event) -> None:
    """Since protocol 2026-07-28, a server tells of changes only on a stream, which a proxy or a deploy may end."""
    pause = 1
    while (tools := client.server_capabilities.tools) and tools.list_changed:
        try:
            async with client.listen(tools_list_changed=True) as changes:
                pause = 1
                is_stale.set()  # The tools may have changed while the stream was closed.
                async for _ in changes:
                    is_stale.set()
        except ListenNotSupportedError:
            return
        except (SubscriptionLost, MCPError, OAuthError):
            pause = min(2 * pause, _LONGEST_PAUSE)
        await asyncio.sleep(pause)
