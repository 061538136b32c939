"""Microsoft Entra tokens, from any credential of `azure-identity`."""

from __future__ import annotations

import asyncio
import inspect
import time
from collections.abc import Mapping
from logging import getLogger
from typing import Any

from agent_pipeline import AuthenticationError

logger = getLogger("agent_pipeline")
_REFRESH_SECONDS = 300  # How long before its end azure-core replaces a token.


class EntraToken:
    """Gives the header for each request. The credential stays its owner's to close."""

    def __init__(self, credential: object, scope: str) -> None:
        get_token = getattr(credential, "get_token", None) or getattr(credential, "get_token_info", None)
        if get_token is None or isinstance(credential, type):
            raise TypeError("credential= takes an object such as DefaultAzureCredential(). A key goes in api_key=.")
        self._get_token = get_token
        self._scope = scope
        self._token = ""
        self._expires_on = 0.0
        self._loop: asyncio.AbstractEventLoop | None = None
        self._lock = asyncio.Lock()

    async def __call__(self) -> Mapping[str, str]:
        if self._is_due():
            if self._loop is not (loop := asyncio.get_running_loop()):  # A lock serves one loop only.
                self._loop, self._lock = loop, asyncio.Lock()
            async with self._lock:
                if self._is_due():
                    await self._refresh()
        return {"authorization": f"Bearer {self._token}"}

    def _is_due(self) -> bool:
        return time.time() > self._expires_on - _REFRESH_SECONDS

    async def _refresh(self) -> None:
        try:
            # A sync credential may wait for the network or a program. An async one only makes its coroutine there.
            token: Any = await asyncio.to_thread(self._get_token, self._scope)
            if inspect.isawaitable(token):
                token = await token
        except Exception as error:
            if time.time() >= self._expires_on:
                raise AuthenticationError(f"The Azure credential gave no token for {self._scope}: {error}") from error
            logger.warning("The Azure token could not be refreshed, and is used while it lasts: %s", error)
        else:
            self._token, self._expires_on = token.token, token.expires_on
