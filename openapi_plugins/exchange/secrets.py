"""Which values of one call are secrets."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, suppress
from typing import Any
from urllib.parse import parse_qsl

import httpx

from agent_pipeline.kit import Secrets

from ..media_types import kind_of

MASK = "***"
_SECRET_NAME = re.compile(
    r"auth(?!or(?!iz))|(api|access|private|subscription|^x|^).?key|token|secret|passw|cookie|signature|credential", re.I
)
_PUBLIC_NAME = re.compile(
    r"(?<!s)(?<!session.)id$|version|date|time|name|tenant|org|team|user|account|region|lang|sudo|imperson|behalf"
    r"|actor|(act|run).?as|mail|login|owner|project|workspace",
    re.I,
)
# As in X-Auth-User, which says who calls and proves nothing.
_NAMES_THE_CALLER = re.compile(r"(user(.?(name|id))?|login|e?mail|tenant|org|team|account|lang(uage)?|locale)$", re.I)
_PLAIN_WORDS = re.compile(r"(?=.{,24}$)([A-Z]?[a-z]+[ ._-]?)++\d{,4}|[^@\s]+@[^@\s]+\.[a-z]+")
_PUBLIC_HEADERS = {"host", "content-length", "content-type", "accept", "accept-encoding", "connection", "user-agent"}
_SHORTEST_IN_RESULTS = 6
_SHORTEST_WITHOUT_A_NAME = 8


class CallSecrets:
    """A result must stay true, so it loses only what is surely a secret. An error loses whatever may be one."""

    def __init__(self) -> None:
        self._sure = Secrets(mask=MASK)
        self._possible = Secrets(mask=MASK)

    def add(self, secret: str, *, is_sure: bool = True) -> None:
        self._possible.add(secret)
        if is_sure and len(secret) >= _SHORTEST_IN_RESULTS:
            self._sure.add(secret)

    def add_named(self, name: str, value: str) -> None:
        """A value of which only the name can say whether it is a secret."""
        if is_secret_name(name):
            self.add(value.rpartition(" ")[2], is_sure=not _NAMES_THE_CALLER.search(name))

    def add_changes(self, before: set[tuple[str, str]], request: httpx.Request) -> None:
        """What `auth`, or the caller's client, has put into the request is a secret, unless it looks like data."""
        known = {value for _, value in before}
        for name, value in named_values(request):
            if value not in known:
                self.add_named(name, value)
                if not is_secret_name(name) and len(value) >= _SHORTEST_WITHOUT_A_NAME:
                    self.add(value, is_sure=not (_PUBLIC_NAME.search(name) or _PLAIN_WORDS.fullmatch(value)))

    def masked(self, text: str) -> str:
        """For errors and logs."""
        return self._possible.masked(text)

    def masked_result(self, value: Any) -> Any:
        if isinstance(value, str):
            return self._sure.masked(value)
        if self._sure and type(value) is dict:
            return {self.masked_result(key): self.masked_result(member) for key, member in value.items()}
        if self._sure and type(value) in (list, tuple):
            return type(value)(map(self.masked_result, value))
        return value

    def are_in(self, text: str) -> bool:
        return self.masked(text) != text

    def out_of_logs(self) -> AbstractContextManager[None]:
        return self._possible.out_of_logs()


def is_secret_name(name: str) -> bool:
    return bool(_SECRET_NAME.search(name))


def named_values(request: httpx.Request) -> set[tuple[str, str]]:
    found = {(name, value) for name, value in request.headers.multi_items() if name not in _PUBLIC_HEADERS}
    cookies = (pair.strip().partition("=") for pair in request.headers.get("cookie", "").split(";"))
    found |= {(f"cookie {name}", value) for name, _, value in cookies}
    found |= {*request.url.params.multi_items(), ("password", request.url.password)}
    with suppress(httpx.RequestNotRead, ValueError, RecursionError):
        if (kind := kind_of(request.headers.get("content-type", ""))) == "json":
            found.update(_strings("", json.loads(request.content)))
        elif kind == "form":
            found.update(parse_qsl(request.content.decode()))
    return found


def _strings(name: str, value: Any) -> Iterator[tuple[str, str]]:
    if isinstance(value, str):
        yield name, value
    elif isinstance(value, dict | list):
        for key, member in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _strings(f"{name}.{key}", member)
