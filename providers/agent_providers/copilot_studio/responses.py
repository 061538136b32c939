"""The HTTP responses behind the SDK: their status, their size, and the way to hang up."""

from __future__ import annotations

import asyncio
import json
from typing import Any

import aiohttp

from agent_pipeline.kit.http import BodyTooLargeError
from agent_pipeline.kit.vendor import model_error

from ..remote.credentials import Credentials

# The SDK reads an activity as one line, and aiohttp refuses a line of more than twice its buffer.
_BUFFER = 16 * 1024 * 1024
_LARGEST_BODY = 64 * 2**20
_LARGEST_ERROR = _LARGEST_DISCOVERY = 2**20


class ResponseWatch:
    """Keeps the SDK's last response, since the SDK passes on neither its status nor its headers."""

    def __init__(self, service: str, credentials: Credentials) -> None:
        self._credentials = credentials
        self.service = service
        self.last: aiohttp.ClientResponse | None = None

    def settings(self) -> dict[str, object]:
        timeout = aiohttp.ClientTimeout(total=None, sock_connect=10)
        return {
            "raise_for_status": self._check,
            "response_class": _BoundedResponse,
            "timeout": timeout,
            "read_bufsize": _BUFFER,
            "trust_env": True,
        }

    def check_size(self) -> None:
        """Refuse a stream that has grown too large. The SDK reads it, and aiohttp counts its decompressed bytes."""
        if self.last and self.last.content.total_bytes > _LARGEST_BODY:
            raise BodyTooLargeError(_LARGEST_BODY)

    def hang_up(self) -> None:
        """Close the connection, which is the protocol's only way to cancel. The SDK would leave it open."""
        if self.last:
            self.last.close()

    async def _check(self, response: aiohttp.ClientResponse) -> None:
        self.last = response
        if response.status != 200:
            body = await _read_up_to(_LARGEST_ERROR, response)
            response.close()
            detail = body.decode(errors="replace") or response.reason
            raise model_error(self.service, response.status, detail, self._credentials.secrets())


class _BoundedResponse(aiohttp.ClientResponse):
    """The SDK reads the answer to its discovery request with `json`, which would take a body of any size."""

    async def json(self, **options: Any) -> Any:
        body = await _read_up_to(_LARGEST_DISCOVERY + 1, self)
        if len(body) > _LARGEST_DISCOVERY:
            raise BodyTooLargeError(_LARGEST_DISCOVERY)
        return json.loads(body)


async def _read_up_to(size: int, response: aiohttp.ClientResponse) -> bytes:
    try:
        return await response.content.readexactly(size)
    except asyncio.IncompleteReadError as shorter:
        return shorter.partial
