"""OAuth 2.0's client credentials grant (RFC 6749, section 4.4)."""

from __future__ import annotations

import asyncio
import base64
import math
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass, field
from typing import Any
from urllib.parse import quote_plus
from weakref import WeakValueDictionary

import httpx

from agent_pipeline import ToolError
from agent_pipeline.kit.http import ConnectionPool, read_body

from .clients import add_defaults
from .replies import json_or_none
from .secrets import CallSecrets

_MOST_TOKENS = 4096
_MOST_BYTES = 2**20
_SECONDS_EARLY = 30


@dataclass(frozen=True)
class ClientCredentials:
    """An OAuth2 client. The plugin gets a token for it, and a new one when that expires or is refused.

    Attributes:
        token_url: In place of the document's.
        scopes: In place of those that the operation lists.
    """

    client_id: str
    client_secret: str = field(repr=False)
    _: KW_ONLY
    token_url: str | None = None
    scopes: Sequence[str] | None = None


@dataclass(frozen=True)
class Grant:
    """All that decides which token is given, so that no user gets another's."""

    url: httpx.URL
    client_id: str
    client_secret: str = field(repr=False)
    scope: str


class Tokens:
    def __init__(self, pool: ConnectionPool) -> None:
        self._pool = pool
        self._held: dict[Grant, tuple[str, float]] = {}
        self._locks: WeakValueDictionary[object, asyncio.Lock] = WeakValueDictionary()

    async def get(self, grant: Grant, secrets: CallSecrets) -> str:
        """Calls that need the same token wait for one request."""
        async with self._locks.setdefault((asyncio.get_running_loop(), grant), asyncio.Lock()):
            token, expiry = self._held.get(grant, ("", -math.inf))
            if time.monotonic() >= expiry:
                token, _ = self._held[grant] = await self._fetch(grant, secrets)
                if len(self._held) > _MOST_TOKENS:
                    del self._held[next(iter(self._held))]
            return token

    def forget(self, grant: Grant, token: str) -> None:
        """Drop a token that was refused, unless another call has already replaced it."""
        if self._held.get(grant, ("",))[0] == token:
            self._held.pop(grant, None)

    async def _fetch(self, grant: Grant, secrets: CallSecrets) -> tuple[str, float]:
        form = {"grant_type": "client_credentials"} | ({"scope": grant.scope} if grant.scope else {})
        basic = base64.b64encode(f"{quote_plus(grant.client_id)}:{quote_plus(grant.client_secret)}".encode()).decode()
        secrets.add(basic)
        started = time.monotonic()
        status, answer = await self._post(grant.url, form, {"Authorization": f"Basic {basic}"})
        if status in (400, 401, 403):  # Every server must take Basic, but many read only the form.
            in_form = {"client_id": grant.client_id, "client_secret": grant.client_secret}
            status, answer = await self._post(grant.url, form | in_form, {})
        token = answer.get("access_token")
        if not (status < 300 and token and isinstance(token, str) and token.isprintable()):
            reason = " ".join(
                secrets.masked(str(answer[key]))[:500] for key in ("error", "error_description") if key in answer
            )
            raise ToolError(f"{grant.url.host} gave no access token (status {status}). {reason}".strip())
        with suppress(KeyError, TypeError, ValueError):
            lifetime = float(answer["expires_in"])
            return token, started + lifetime - min(_SECONDS_EARLY, lifetime / 2)
        return token, math.inf

    async def _post(self, url: httpx.URL, form: dict[str, str], headers: dict[str, str]) -> tuple[int, dict[str, Any]]:
        request = httpx.Request("POST", url, data=form, headers=headers | {"Accept": "application/json"})
        add_defaults(request, self._pool.client)
        try:
            async with self._pool.stream(request) as response:
                answer = json_or_none((await read_body(response, _MOST_BYTES))[0])
        except httpx.HTTPError as error:
            raise ToolError(f"Nothing was sent: {url.host} gave no access token ({type(error).__name__}).") from None
        return response.status_code, answer if isinstance(answer, dict) else {}
