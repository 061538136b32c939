"""A server on the official SDK. As a program it speaks over stdio."""

import asyncio
import os

from mcp import types
from mcp.server.mcpserver import Context, MCPServer
from pydantic import BaseModel


class Weather(BaseModel):
    city: str
    degrees: int


def make_server(events=None):
    events = [] if events is None else events
    server = MCPServer("peer", instructions="Be kind.", log_level="CRITICAL")

    @server.tool()
    def weather(city: str) -> Weather:
        events.append("weather")
        return Weather(city=city, degrees=21)

    @server.tool()
    def pid() -> int:
        return os.getpid()

    @server.tool()
    def die() -> str:
        os._exit(1)

    @server.tool()
    def large(size: int) -> str:
        return "x" * size

    @server.tool()
    def summary() -> types.CallToolResult:
        return types.CallToolResult(content=[types.TextContent(text="Found one.")], structured_content={"id": 7})

    @server.tool()
    async def hang() -> str:
        events.append("started")
        try:
            await asyncio.Event().wait()
        finally:
            events.append("cancelled")

    @server.tool()
    async def grow(ctx: Context) -> str:
        server.add_tool(lambda: "new", name="grown")
        await ctx.notify_tools_changed()
        return "grew"

    def add_namesake(name):
        server.add_tool(lambda: name, name=name)

    for name in ("files.read", "files_read", "n" * 100):
        add_namesake(name)
    return server


if __name__ == "__main__":
    make_server().run()
