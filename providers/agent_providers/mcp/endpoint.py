"""MCP over HTTP, on any number of replicas."""

from __future__ import annotations

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any, NamedTuple

from mcp.server import Server as ProtocolServer
from mcp.server.auth.middleware.bearer_auth import AuthenticatedUser
from mcp.server.auth.provider import AccessToken
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.datastructures import MutableHeaders
from starlette.types import Message, Receive, Scope, Send

from ..remote.keeper import Keeper
from ..remote.server import LARGEST_REQUEST, caller

_SESSION = "mcp-session-id"


class _Replica(NamedTuple):
    name: str
    with_sessions: StreamableHTTPSessionManager
    without_sessions: StreamableHTTPSessionManager


class MCPEndpoint:
    """Starts the SDK's session managers on first use, since a mounted app gets no lifespan events.

    A client from before protocol 2026-07-28 has a session, whose id here begins with the name of the replica that
    holds it. Any other replica serves that client too, but cannot ask it questions or hear it cancel a call.
    """

    def __init__(self, protocol: ProtocolServer[Any]) -> None:
        self._protocol = protocol
        self.sessions = Keeper(self._run)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async with self.sessions.use() as hold:
            replica = hold.connection
        # The rest is outside the block, so that a client's open stream does not hold up the server's end.
        scope = dict(scope)
        if user := caller(scope):  # The SDK keeps a session to its owner only if it knows the class of the user.
            scope["user"] = AuthenticatedUser(AccessToken(token="", client_id=user, scopes=[]))
        headers = MutableHeaders(scope=scope)
        holder, dot, session = headers.get(_SESSION, "").partition(".")
        if dot and holder != replica.name:
            del headers[_SESSION]
            await replica.without_sessions.handle_request(scope, receive, send)
            return
        if dot:
            headers[_SESSION] = session

        async def send_with_name(message: Message) -> None:
            if message["type"] == "http.response.start" and _SESSION in (sent := MutableHeaders(scope=message)):
                sent[_SESSION] = f"{replica.name}.{sent[_SESSION]}"
            await send(message)

        await replica.with_sessions.handle_request(scope, receive, send_with_name)

    @asynccontextmanager
    async def _run(self) -> AsyncIterator[_Replica]:
        with_sessions, without = (
            StreamableHTTPSessionManager(self._protocol, stateless=stateless, max_request_body_size=LARGEST_REQUEST)
            for stateless in (False, True)
        )
        async with with_sessions.run(), without.run():
            yield _Replica(os.urandom(6).hex(), with_sessions, without)
