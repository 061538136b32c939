"""`agent-pipeline serve`."""

from __future__ import annotations

import asyncio
import errno
import secrets
from collections.abc import Callable
from contextlib import AsyncExitStack
from typing import TYPE_CHECKING

import click

from . import terminal
from .apis import Apis, Command, api_flags, openapi_flag, report_warnings, secret_in
from .assembly import Assembly, agent_flags

if TYPE_CHECKING:
    from agent_providers.a2a import A2AServer
    from agent_providers.mcp import MCPToolServer
    from agent_providers.web import ChatServer

_LOOPBACK = "127.0.0.1"
_port_flag = click.option(
    "--port", type=click.IntRange(0, 65535), default=8000, show_default=True, help="0 takes any free one."
)


@click.group()
def serve() -> None:
    """Serve an API's operations over MCP, or an agent over A2A or as a chat page."""


def _server_flags(command: Command) -> Command:
    token = click.option("--token", metavar="VARIABLE", help="Serve only callers with this variable's bearer token.")
    host = click.option("--host", default=_LOOPBACK, show_default=True, help="The address to listen on.")
    return host(token(command))


@serve.command()
@openapi_flag
@api_flags
@click.option("--yes", "-y", is_flag=True, help="Also serve the operations that change something.")
@click.option("--ask", is_flag=True, help="Serve those too, and ask the client's user before each such request.")
@click.option(
    "--max-tools",
    type=click.IntRange(1),
    default=64,
    show_default=True,
    metavar="N",
    help="With more operations than this, serve one tool to search them and one to call them.",
)
@click.option("--port", type=click.IntRange(0, 65535), help="Serve over HTTP on this port, not on standard I/O.")
@_server_flags
def mcp(apis: Apis, yes: bool, ask: bool, max_tools: int, port: int | None, host: str, token: str | None) -> None:
    """Serve the operations of OpenAPI documents as MCP tools."""
    if not apis.openapi:
        raise click.UsageError("Give a document with --openapi.")
    if port is None and (token or host != _LOOPBACK):
        raise click.UsageError("--host and --token are for HTTP. Give a --port.")
    from agent_providers.mcp import MCPToolServer

    from .searchable import behind_search

    async def run() -> None:
        plugins = await apis.load(ask_before_changes=ask)
        for plugin in plugins:
            report_warnings(plugin)
        every_tool = [tool for plugin in plugins for tool in plugin.tools]
        tools = [tool for tool in every_tool if yes or ask or tool.operation.is_safe]
        if left_out := len(every_tool) - len(tools):
            terminal.warn(f"{left_out} of {len(every_tool)} operations change something. --yes serves those too.")
        if is_large := len(tools) > max_tools:
            terminal.note(f"There are {len(tools)} operations, so clients get find_tools and call_tool.")
        server = MCPToolServer(
            behind_search(tools) if is_large else tools,
            name=plugins[0].name,
            approve="ask" if ask else None,
            authenticate=_token_check(token),
        )
        await (server.serve_stdio() if port is None else _listen(server, host, port, token))

    asyncio.run(run())


@serve.command()
@agent_flags
@_port_flag
@_server_flags
def a2a(assembly: Assembly, port: int, host: str, token: str | None) -> None:
    """Serve an agent over A2A. Its callers are asked before a request that changes something."""
    from agent_providers.a2a import A2AServer

    asyncio.run(_serve_agent(A2AServer, assembly, host, port, token, stored=False))


@serve.command()
@agent_flags
@_port_flag
@_server_flags
def web(assembly: Assembly, port: int, host: str, token: str | None) -> None:
    """Serve an agent as a chat page, and to AG-UI and AI SDK front ends."""
    from agent_providers.web import ChatServer

    asyncio.run(_serve_agent(ChatServer, assembly, host, port, token, stored=True))


async def _serve_agent(
    kind: type[A2AServer | ChatServer], assembly: Assembly, host: str, port: int, token: str | None, *, stored: bool
) -> None:
    authenticate = _token_check(token)
    async with AsyncExitStack() as resources:
        agent = await assembly.build(resources, stored=stored)
        await _listen(kind(agent, authenticate=authenticate), host, port, token)


def _token_check(variable: str | None) -> Callable[[str], str | None] | None:
    if variable is None:
        return None
    expected = secret_in(variable, "--token").encode()
    return lambda token: "caller" if secrets.compare_digest(token.encode(), expected) else None


async def _listen(server: A2AServer | ChatServer | MCPToolServer, host: str, port: int, token: str | None) -> None:
    if host not in (_LOOPBACK, "localhost", "::1") and not token:
        terminal.warn(f"Anyone who can reach {host} can use this server and its credentials. See --token.")
    async with AsyncExitStack() as serving:
        try:
            url = await serving.enter_async_context(server.listen(host=host, port=port))
        except OSError as error:
            if error.errno != errno.EADDRINUSE:
                raise
            raise click.ClickException(f"Port {port} is in use. Choose another with --port.") from error
        terminal.write(url)
        terminal.note("Serving. Ctrl-C stops.")
        await asyncio.Event().wait()
