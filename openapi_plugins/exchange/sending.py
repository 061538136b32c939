"""One call's requests: the first, and those that follow a failure or a redirect."""

from __future__ import annotations

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import httpx

from agent_pipeline import ToolError
from agent_pipeline.kit import uninterrupted
from agent_pipeline.kit.http import ConnectionPool, back_off, retry_delay

from ..callbacks import outcome
from ..options import Auth
from ..request.draft import Draft
from ..urls import without_secrets
from .clients import add_defaults, adds_credentials
from .credentials import CallCredentials
from .redirects import MOST_REDIRECTS, is_same_server, redirect_target
from .secrets import CallSecrets, named_values

_MOST_RETRIES = 2
_PASSING = (408, 429, 500, 502, 503, 504)
_LONGEST_WAIT = 10  # Seconds. Beyond it the model is told, and can do something else.


@dataclass(kw_only=True)
class Sender:
    pool: ConnectionPool
    credentials: CallCredentials
    secrets: CallSecrets
    auth: Auth | None
    metadata: Mapping[str, Any]
    idempotent: bool

    async def send(self, draft: Draft) -> httpx.Response:
        """The last response, unread."""
        is_home = True
        for _ in range(MOST_REDIRECTS):
            response = await self._with_retries(draft, is_home)
            if not (target := redirect_target(response, response.request.url)):
                return response
            await uninterrupted(response.aclose())
            is_home = is_home and is_same_server(response.request.url, target)
            draft = self._redirected(draft, response, target, is_home)
        raise ToolError(f"The API redirected more than {MOST_REDIRECTS} times.")

    def _redirected(self, draft: Draft, response: httpx.Response, target: httpx.URL, is_home: bool) -> Draft:
        status = response.status_code
        is_get = (status == 303 and draft.method != "HEAD") or (status in (301, 302) and draft.method == "POST")
        moved = Draft.of("GET" if is_get else draft.method, target)
        if is_home:
            moved.cookies, moved.content = draft.cookies, None if is_get else draft.content
            moved.headers = {
                name: value for name, value in draft.headers.items() if not is_get or name != "Content-Type"
            }
            can_follow = isinstance(moved.content, bytes | None)
        else:  # A download from a file store, with nothing of ours in it.
            is_clean = not (self.secrets.are_in(str(target)) or adds_credentials(self.pool.client))
            can_follow = is_clean and moved.method in ("GET", "HEAD")
        if not can_follow:
            raise ToolError(
                f"The API answered {status}, a redirect to {without_secrets(target)}, which was not followed."
            )
        return moved

    async def _with_retries(self, draft: Draft, is_home: bool) -> httpx.Response:
        can_resend = may_renew = isinstance(draft.content, bytes | None)
        retries = _MOST_RETRIES if self.idempotent and can_resend else 0
        attempt = 0
        while True:
            try:
                response = await self._send_once(draft, is_home)
            except httpx.TransportError as error:
                if attempt >= retries:
                    raise self._unanswered(error, draft) from None
                delay: float | None = back_off(attempt)
            else:
                if response.status_code == 401 and is_home and self.credentials.forget_tokens() and may_renew:
                    may_renew = False  # Any method may go again, since a refused request did nothing.
                    await uninterrupted(response.aclose())
                    continue
                delay = retry_delay(response, attempt) if response.status_code in _PASSING else None
                if delay is None or delay > _LONGEST_WAIT or attempt >= retries:
                    return response
                await uninterrupted(response.aclose())
            await asyncio.sleep(delay or 0)
            attempt += 1

    async def signed(self, draft: Draft) -> httpx.Request:
        """The request with its credentials, and as `auth` leaves it."""
        request = (await self.credentials.applied(draft)).request()
        add_defaults(request, self.pool.client)
        if self.auth:
            before = named_values(request)
            try:
                request = await self._authenticated(request)
            finally:
                self.secrets.add_changes(before, request)
        return request

    async def _send_once(self, draft: Draft, is_home: bool) -> httpx.Response:
        request = await self.signed(draft) if is_home else draft.request()
        if not is_home:
            add_defaults(request, self.pool.client)
        before = named_values(request) if is_home and adds_credentials(self.pool.client) else None
        try:
            with self.secrets.out_of_logs():
                response = await self.pool.send(request)
            request = response.request  # The client's own auth may have made another.
        finally:
            if before is not None:
                self.secrets.add_changes(before, request)
        return response

    def _unanswered(self, error: httpx.TransportError, draft: Draft) -> ToolError:
        doubt = "" if self.idempotent else " It may or may not have taken effect; check before you try again."
        return ToolError(f"No answer from {draft.url.host}: {str(error).rstrip('.') or type(error).__name__}.{doubt}")

    async def _authenticated(self, request: httpx.Request) -> httpx.Request:
        stream, returned = request.stream, await outcome(self.auth, request, self.metadata)
        if not isinstance(returned, httpx.Request | None):
            raise TypeError(f"auth= must return an httpx.Request or None, not {type(returned).__name__}.")
        changed = returned or request
        changed.extensions = request.extensions | changed.extensions
        if changed.stream is stream or not isinstance(changed.stream, httpx.ByteStream):
            return changed
        # A callback that makes a new body tends to copy the old headers, and with them the old length.
        headers = [(name, value) for name, value in changed.headers.raw if name.lower() != b"content-length"]
        content = b"".join(changed.stream)
        return httpx.Request(
            changed.method, changed.url, headers=headers, content=content, extensions=changed.extensions
        )
