"""A client's call that may have to wait for that client's user."""

from __future__ import annotations

import asyncio
import json
import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from hashlib import blake2s
from typing import Any

from mcp import MCPError, types
from mcp.server import ServerRequestContext
from mcp.types.version import MODERN_PROTOCOL_VERSIONS

from agent_pipeline import (
    Decision,
    FunctionContext,
    HeldSession,
    HistoryProvider,
    InMemoryHistoryProvider,
    Message,
    PendingCall,
    Run,
    SessionError,
    Suspended,
    ToolCall,
    ToolError,
    ToolInvoker,
    ToolResult,
)
from agent_pipeline.kit import check_decisions, hold_session

from .forms import Form

_SECONDS_TO_ANSWER = 3600


def asks_in_rounds(request: ServerRequestContext[Any]) -> bool:
    """Since protocol 2026-07-28, a call ends with its questions, and the client makes it again with the answers."""
    return request.protocol_version in MODERN_PROTOCOL_VERSIONS


def can_ask(request: ServerRequestContext[Any]) -> bool:
    forms = types.ClientCapabilities(elicitation=types.ElicitationCapability(form=types.FormElicitationCapability()))
    has_way_back = asks_in_rounds(request) or request.session.can_send_request
    return has_way_back and request.session.check_client_capability(forms)


class IncomingCall:
    """With `asks_approval`, the client's user decides on approvals. Without, this call has been approved already."""

    def __init__(
        self, invoker: ToolInvoker, ctx: FunctionContext, request: ServerRequestContext[Any], *, asks_approval: bool
    ) -> None:
        self._invoker, self._ctx, self._request, self._asks_approval = invoker, ctx, request, asks_approval
        self._id = ctx.call.id

    async def finish(
        self, params: types.CallToolRequestParams, history: HistoryProvider
    ) -> ToolResult | types.InputRequiredResult:
        if not asks_in_rounds(self._request):
            return await self._ask_within_the_call()
        # The client holds only a random name for the steps. It works once, for this user, tool and arguments.
        state = params.request_state or os.urandom(16).hex()
        identity = json.dumps([state, self._ctx.user, params.name, params.arguments or {}], sort_keys=True)
        self._id = f"mcp_{blake2s(identity.encode(), digest_size=16).hexdigest()}"
        async with hold_session(history, self._id, self._ctx.user) as session:
            if params.request_state and self._id not in session.stored_threads():
                raise MCPError(
                    types.INVALID_PARAMS,
                    "The requestState is unknown or spent. If this server has replicas, they must share history=.",
                )
            outcome = await self._advance(session, params.input_responses or {})
        if isinstance(outcome, ToolResult):
            with suppress(NotImplementedError):
                await history.delete_session(self._id)
            return outcome
        asked: Any = {key: types.ElicitRequest(params=form.request()) for key, form in outcome.items()}
        return types.InputRequiredResult(input_requests=asked, request_state=state)

    async def _ask_within_the_call(self) -> ToolResult:
        replies: dict[str, types.ElicitResult] = {}
        # The steps need to last only as long as this request.
        async with hold_session(InMemoryHistoryProvider(), self._id, self._ctx.user) as session:
            while not isinstance(outcome := await self._advance(session, replies), ToolResult):
                replies = {key: await self._elicit(form) for key, form in outcome.items()}
        return outcome

    async def _elicit(self, form: Form) -> types.ElicitResult:
        question = form.request()
        try:
            async with asyncio.timeout(_SECONDS_TO_ANSWER):
                return await self._request.session.elicit_form(
                    question.message, question.requested_schema, self._request.request_id
                )
        except (MCPError, TimeoutError) as error:
            raise ToolError(f"The call stopped, since its question got no answer. {error}".strip()) from None

    async def _advance(self, session: HeldSession, replies: Mapping[str, Any]) -> ToolResult | dict[str, Form]:
        """Run until the call has its result, or has forms to be filled in."""
        ctx, pending = self._ctx, session.thread(self._id).pending()
        if not session.messages:  # A saved call tells the tool that a model reads its result, and not code.
            await session.save([Message("assistant", ToolCall(self._id, ctx.tool.name, {}))])
        decisions: dict[str, Decision] = {
            call.id: self._form(call).decision(reply, ctx.user)
            for call in pending
            if isinstance(reply := replies.get(self._key(call)), types.ElicitResult)
        }
        context = replace(ctx.tool_context, run=Run(session), steps=session, state=session.state, invoker=self._invoker)
        while True:
            try:
                check_decisions(decisions, pending)
                return await self._invoker.call(
                    ctx.tool, ctx.arguments, replace(context, decisions=decisions), key=self._id
                )
            except SessionError as error:
                return ToolResult(self._id, f"The call stopped. {error}", is_error=True)
            except Suspended as suspended:
                pending = list(suspended.pending)
            approvals = [call for call in pending if not call.is_question]
            if self._asks_approval or not approvals:
                return {self._key(call): self._form(call) for call in pending}
            if approvals[0].id != self._id:
                text = f'{ctx.tool.name} needs approval for {approvals[0].name}, and the server has no approve="ask".'
                return ToolResult(self._id, text, is_error=True)
            decisions = {self._id: True}

    def _key(self, call: PendingCall) -> str:
        return call.name if call.id == self._id else call.id.removeprefix(f"{self._id}/")

    def _form(self, call: PendingCall) -> Form:
        return Form(call, self._ctx.tool.description if call.id == self._id else "")
