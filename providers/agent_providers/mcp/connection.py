"""The link to one MCP server, which is made anew after it has broken."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import partial
from typing import Any, TypeVar

import anyio
from mcp import Client, MCPError, types
from mcp.client.oauth import AuthorizationRequiredError, OAuthError, PreRegistrationRequiredError
from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError
from mcp.types.version import MODERN_PROTOCOL_VERSIONS
from pydantic import ValidationError

from agent_pipeline import ToolError

from ..remote.keeper import Keeper, innermost
from .listing import every_item, watch_tools
from .mending import mend_listing, mend_result
from .requests import InputRequiredError, LoginNeededError, OpenRequest, VisitNeededError, not_asked
from .transports import Delivery, HTTPTransport, PostRefusedError, StdioTransport, current_delivery

T = TypeVar("T")
_MOST_USERS_CONNECTED = 100
_MENDERS = {"tools/list": mend_listing, "tools/call": mend_result}
# The SDK's words for an HTTP success that holds no answer. Its error code is that of a refusal.
_NO_ANSWER = ("Unexpected content type", "server answered a request with 202")


class Connection:
    """`on_listing` gets the server's tools on connecting, and again whenever the server says that they changed.

    Where each user has tokens of their own, each has a link of their own, and the tools are those that `user` sees.

    Attributes:
        held: The calls that are kept open while a person answers, each under the id in its saved steps.
    """

    def __init__(
        self,
        transport: StdioTransport | HTTPTransport,
        user: str | None,
        on_listing: Callable[[list[types.Tool]], None],
        connect_timeout: float | None,
        takes_questions: bool,
    ) -> None:
        self.name = transport.name
        self.user = user
        self.credentials = transport.credentials
        self.is_per_user = transport.is_per_user
        self.is_open = False
        self.instructions = ""
        self.held: dict[str, Any] = {}
        self._transport = transport
        self._on_listing = on_listing
        self._connect_timeout = connect_timeout
        self._takes_questions = takes_questions
        self._own = Keeper(partial(self._connect, user))
        self._of_others: dict[str | None, Keeper[Client]] = {}
        self._requests: set[OpenRequest] = set()

    async def open(self) -> None:
        with self.credentials.hidden():
            async with self._own.use():
                self.is_open = True

    async def aclose(self) -> None:
        self.is_open = False
        await asyncio.gather(*[held.abandon() for held in self.held.values()])
        await asyncio.gather(*[keeper.aclose() for keeper in (self._own, *self._of_others.values())])

    async def request(self, send: Callable[[Client], Awaitable[T]], request: OpenRequest) -> T:
        """What `send` gives, or a `ToolError` that says whether the request may have run."""
        self._requests.add(request)
        token = current_delivery.set(request)
        try:
            with self.credentials.hidden():
                return await self._request(send, request, is_repeat=False)
        finally:
            current_delivery.reset(token)
            self._requests.discard(request)

    async def _request(self, send: Callable[[Client], Awaitable[T]], request: OpenRequest, *, is_repeat: bool) -> T:
        if not self.is_open:
            raise ToolError(f"The MCP server {self.name} is closed. Call its tools inside `async with`.")
        async with (await self._keeper_for(request.user)).use() as hold:
            request.client, request.status = hold.connection, 0
            try:
                return await send(hold.connection)
            except ValidationError:
                raise ToolError(self._unknown_outcome("gave an answer that could not be read")) from None
            except (MCPError, OAuthError) as error:
                status = request.status
                is_forgotten = isinstance(error, SessionNotFoundError) or (
                    isinstance(error, PostRefusedError) and status == 404
                )
                if isinstance(error, ConnectionClosedError):
                    hold.is_retired = True
                    raise ToolError(f"{self._unknown_outcome('was lost')} The next call connects again.") from None
                if status >= 500:
                    raise ToolError(self._unknown_outcome(f"failed with HTTP {status}")) from None
                is_unparsed = isinstance(error, MCPError) and error.code == types.PARSE_ERROR
                if not status and (is_unparsed or str(error).startswith(_NO_ANSWER)):
                    raise ToolError(self._unknown_outcome("gave an answer that could not be read")) from None
                is_forgotten = is_forgotten or (status == 400 and await _refuses_pings(hold.connection, request))
                hold.is_retired |= is_forgotten
                if is_repeat or not is_forgotten:
                    raise self._failure(f"The MCP server {self.name} refused", error, status) from None
        # The server had forgotten the session, and so has not run the call.
        return await self._request(send, request, is_repeat=True)

    async def _keeper_for(self, user: str | None) -> Keeper[Client]:
        if not self.is_per_user or user == self.user:
            return self._own
        if not user:
            raise ToolError(f"The MCP server {self.name} is called with each user's own login. Give the run a user=.")
        if user not in self._of_others and len(self._of_others) >= _MOST_USERS_CONNECTED:
            await self._of_others.pop(next(iter(self._of_others))).aclose()  # The one that was idle longest.
        keeper = self._of_others.pop(user) if user in self._of_others else Keeper(partial(self._connect, user))
        self._of_others[user] = keeper
        return keeper

    @asynccontextmanager
    async def _connect(self, user: str | None) -> AsyncIterator[Client]:
        is_stale = asyncio.Event()
        current_delivery.set(delivery := Delivery())
        try:
            with anyio.fail_after(self._connect_timeout) as deadline:
                async with AsyncExitStack() as resources:
                    client = await self._greet(user, is_stale, delivery, resources)
                    background = await resources.enter_async_context(anyio.create_task_group())
                    await self._list(client, user)
                    deadline.deadline = float("inf")
                    if user == self.user:
                        self.instructions = client.instructions or ""
                        background.start_soon(self._list_when_stale, client, is_stale)
                        background.start_soon(watch_tools, client, is_stale)
                    yield client
                    background.cancel_scope.cancel()
        except Exception as error:
            raise self._failure(f"Cannot connect to the MCP server {self.name}", error, delivery.status) from None

    async def _greet(
        self, user: str | None, is_stale: asyncio.Event, delivery: Delivery, resources: AsyncExitStack
    ) -> Client:
        async def notice(message: object) -> None:
            if isinstance(message, types.ToolListChangedNotification):
                is_stale.set()

        def enter(*, sse: bool) -> Awaitable[Client]:
            client = Client(
                self._transport.open(user, sse=sse),
                mode="legacy" if sse else "auto",
                message_handler=notice,
                elicitation_callback=self._route_question if self._takes_questions else None,
                middleware=[self._read_answer],
                cache=None,
                # A result that strays from its schema is still a result, and the tool has had its effect.
                validate_tool_results=False,
            )
            return resources.enter_async_context(client)

        try:
            return await enter(sse=False)
        except Exception:
            if (status := delivery.status) not in (400, 404, 405):  # These are the sign of the older transport.
                raise
            try:
                return await enter(sse=True)
            except Exception as error:
                if delivery.status in (401, 403) or isinstance(innermost(error), OAuthError):
                    raise
            delivery.status = status
            raise  # If the server speaks neither transport, the first error says more.

    async def _read_answer(self, message: Any, call_next: Callable[[Any], Awaitable[Any]]) -> Any:
        """Sees each answer before the SDK checks it, and before the SDK would wait for a person."""
        result = await call_next(message)
        if message.method == "tools/call" and result.get("resultType") == "input_required" and self._takes_questions:
            asked = types.InputRequiredResult.model_validate(result)
            if {request.method for request in (asked.input_requests or {}).values()} == {"elicitation/create"}:
                raise InputRequiredError(asked)
        mend = _MENDERS.get(message.method)
        return mend(result, message.context.protocol_version) if mend else result

    async def _route_question(
        self, context: Any, params: types.ElicitRequestParams
    ) -> types.ElicitResult | types.ErrorData:
        """Before protocol 2026-07-28, a question names its call only by coming on that call's HTTP response."""
        if isinstance(request := current_delivery.get(), OpenRequest) and request in self._requests:
            return await request.ask(params)
        here = [request for request in self._requests if request.client and request.client.session is context.session]
        askers = [request for request in here if not request.is_waiting] or here
        if len(askers) == 1:
            return await askers[0].ask(params)
        return not_asked(f"The question names no call, and {len(askers)} are in progress. Call this tool by itself.")

    async def _list(self, client: Client, user: str | None) -> None:
        """Another user's link lists the tools too, since the SDK learns from them which arguments go in headers."""
        tools = await every_item(client.list_tools, "tools") if client.server_capabilities.tools else []
        if user == self.user:
            self._on_listing(tools)

    async def _list_when_stale(self, client: Client, is_stale: asyncio.Event) -> None:
        while await is_stale.wait():
            is_stale.clear()
            with suppress(MCPError, OAuthError, ValidationError):  # The next call finds out what is wrong.
                await self._list(client, self.user)

    def _unknown_outcome(self, fault: str) -> str:
        return f"The connection to the MCP server {self.name} {fault}, so the call's outcome is unknown."

    def _failure(self, what: str, error: BaseException, status: int) -> ToolError:
        error = innermost(error)
        if isinstance(error, MCPError) and error.code == types.URL_ELICITATION_REQUIRED:
            with suppress(ValidationError):
                visits = types.ElicitationRequiredErrorData.model_validate(error.data).elicitations
                first = VisitNeededError(f"{what}: The user must first open {', '.join(v.url for v in visits)}")
                first.visits = visits
                return first
        if isinstance(error, AuthorizationRequiredError):
            needed = LoginNeededError(f"{what}: The user must log in. {error}.")
            needed.scopes = error.challenge.params.get("scope", "").split() if error.challenge else []
            return needed
        if isinstance(error, OAuthError) and not isinstance(error, PostRefusedError):
            cause = f"The login failed. {error}."
            if isinstance(error, PreRegistrationRequiredError):  # Also what a server without OAuth leads to.
                cause += " If the server wants a plain bearer token, pass token= instead."
        elif isinstance(error, TimeoutError):
            cause = f"It did not answer in {self._connect_timeout} s (connect_timeout=)."
        elif isinstance(error, ConnectionClosedError) and isinstance(self._transport, StdioTransport):
            cause = "It exited. Its standard error may say why."
        elif status:
            cause = f"HTTP {status}. " + ("Check token=, headers= or auth=." if status in (401, 403) else str(error))
        else:
            cause = str(error.__cause__ or error) or type(error).__name__
        return ToolError(f"{what}: {cause}")


async def _refuses_pings(client: Client, delivery: Delivery) -> bool:
    """Many servers answer a session that they have forgotten with 400, and not 404. They then refuse a ping too."""
    if client.protocol_version in MODERN_PROTOCOL_VERSIONS:
        return False
    with suppress(MCPError, OAuthError):
        await client.session.send_ping()
    return delivery.status in (400, 404)
