"""Tokens and addresses, which must stay out of errors."""

from __future__ import annotations

import asyncio
import inspect
import re
from collections import deque
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from ipaddress import ip_address
from typing import TypeAlias
from urllib.parse import urlsplit

from agent_pipeline import AgentError
from agent_pipeline.kit import Secrets

Token: TypeAlias = str | Callable[[], str | Awaitable[str]]
"""A bearer token, or a function that gives the current one."""

_HEADER_VALUE = re.compile(r"[\t -~]*")
_SHORTEST_SECRET = 8
_TOKENS_KEPT = 256


class Credentials:
    """The token and headers for a service. `secrets`, and any key in `url`, are masked in errors too."""

    def __init__(
        self,
        token: Token | None = None,
        headers: Mapping[str, str] | None = None,
        secrets: Iterable[str] = (),
        url: str = "",
    ) -> None:
        self._token = token
        self._headers = {name: _header_value(name, value) for name, value in (headers or {}).items()}
        self._words = " ".join([*self._headers.values(), *secrets]).split()
        self._url = url
        self._sent_tokens: deque[str] = deque(maxlen=_TOKENS_KEPT)

    def __bool__(self) -> bool:
        return bool(self._token or self._headers)

    async def token(self) -> str:
        # In a thread, since identity libraries refresh a token with a blocking request.
        value = await asyncio.to_thread(self._token) if callable(self._token) else self._token
        value = await value if inspect.isawaitable(value) else value
        if not isinstance(value, str):
            raise TypeError(f"token= takes a string, or a function that returns one, not {type(value).__name__}.")
        self._sent_tokens.append(token := _header_value("The token", value))
        return token

    def mask(self, token: str) -> None:
        """Keep a token that came another way, as from OAuth, out of errors too."""
        if token not in self._sent_tokens:
            self._sent_tokens.append(token)

    async def headers(self) -> dict[str, str]:
        return self._headers | ({"authorization": f"Bearer {await self.token()}"} if self._token else {})

    @contextmanager
    def hidden(self) -> Iterator[None]:
        """Mask the secrets in any error that leaves the block, since some services quote the key that they refuse."""
        try:
            yield
        except AgentError:
            with self.secrets().out_of_errors():  # Collected only now, since the block may have fetched a new token.
                raise

    def secrets(self) -> Secrets:
        """All that was sent to the service so far."""
        secrets = Secrets(word for word in [*self._words, *self._sent_tokens] if len(word) >= _SHORTEST_SECRET)
        secrets.add_url(self._url)
        return secrets


def _header_value(name: str, value: str) -> str:
    """Checked here, since an HTTP library's own error would quote the value."""
    if not _HEADER_VALUE.fullmatch(value.strip()):
        raise ValueError(f"{name} has a line break or a character outside ASCII, which a header cannot hold.")
    return value.strip()


def public_address(url: str) -> str:
    """`url` without its password and query."""
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise ValueError("The address must start with http:// or https://, and name a host.")
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path.rstrip('/')}"


def is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ip_address((host or "").removeprefix("::ffff:")).is_loopback
    except ValueError:
        return False
