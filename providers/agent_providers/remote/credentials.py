"""Tokens and addresses, which must stay out of errors."""

from __future__ import annotations

import asyncio
import inspect
import re
from collections.abc import Awaitable, Callable, Mapping
from ipaddress import ip_address
from typing import TypeAlias
from urllib.parse import urlsplit

Token: TypeAlias = str | Callable[[], str | Awaitable[str]]
"""A bearer token, or a function that gives the current one."""

_HEADER_VALUE = re.compile(r"[\t -~]*")


async def current_token(token: Token) -> str:
    # In a thread, since identity libraries refresh a token with a blocking request.
    value = await asyncio.to_thread(token) if callable(token) else token
    value = await value if inspect.isawaitable(value) else value
    if not isinstance(value, str):
        raise TypeError(f"token= takes a string, or a function that returns one, not {type(value).__name__}.")
    return checked_headers({"The token": value})["The token"]


def checked_headers(headers: Mapping[str, str] | None) -> dict[str, str]:
    """HTTP libraries would put a faulty value into their error."""
    checked = {name: value.strip() for name, value in (headers or {}).items()}
    for name, value in checked.items():
        if not _HEADER_VALUE.fullmatch(value):
            raise ValueError(f"{name} has a line break or a character outside ASCII, which a header cannot hold.")
    return checked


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
