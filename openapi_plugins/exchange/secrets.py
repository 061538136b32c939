"""The secrets of one call, kept out of whatever leaves it."""

from __future__ import annotations

import json
import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any
from urllib.parse import parse_qsl, quote, quote_plus

import httpx

from ..media_types import kind_of

MASK = "***"
_SECRET_NAME = re.compile(
    r"auth(?!or(?!iz))|(api|access|private|subscription|^x|^).?key|token|secret|passw|cookie|signature|credential", re.I
)
_PUBLIC_NAME = re.compile(
    r"(?<!s)(?<!session.)id$|version|date|time|name|tenant|org|team|user|account|region|lang", re.I
)
_PUBLIC_HEADERS = {"host", "content-length", "content-type", "accept", "accept-encoding", "connection", "user-agent"}
_SHORTEST_IN_RESULTS = 6
_SHORTEST_WITHIN_WORDS = 8
_current: ContextVar[Secrets | None] = ContextVar("secrets", default=None)


class Secrets:
    """A result must stay true, so it loses only what is surely a secret. An error loses whatever may be one."""

    def __init__(self) -> None:
        self._sure: set[str] = set()
        self._possible: set[str] = set()

    def add(self, secret: str, *, is_sure: bool = True) -> None:
        forms = {secret, quote(secret, safe=""), quote(secret), quote_plus(secret), json.dumps(secret)[1:-1]} - {""}
        forms |= {form.replace("/", "\\/") for form in forms}
        self._possible |= forms
        if is_sure and len(secret) >= _SHORTEST_IN_RESULTS:
            self._sure |= forms

    def add_named(self, name: str, value: str) -> None:
        """A value of which only the name can say whether it is a secret."""
        if is_secret_name(name):
            self.add(value.rpartition(" ")[2])

    def add_changes(self, before: set[tuple[str, str]], request: httpx.Request) -> None:
        """What `auth`, or the caller's client, has put into the request is a secret unless its name says otherwise."""
        known = {value for _, value in before}
        for name, value in named_values(request):
            if value not in known:
                self.add_named(name, value)
                if not is_secret_name(name) and len(value) >= _SHORTEST_WITHIN_WORDS:
                    self.add(value, is_sure=not _PUBLIC_NAME.search(name))

    def masked(self, text: str) -> str:
        """For errors and logs."""
        return _masked(text, self._possible)

    def masked_result(self, value: Any) -> Any:
        if isinstance(value, str):
            return _masked(value, self._sure)
        if self._sure and type(value) is dict:
            return {self.masked_result(key): self.masked_result(member) for key, member in value.items()}
        if self._sure and type(value) in (list, tuple):
            return type(value)(map(self.masked_result, value))
        return value

    def are_in(self, text: str) -> bool:
        return self.masked(text) != text

    @contextmanager
    def out_of_logs(self) -> Iterator[None]:
        """An `httpx.AsyncClient` logs each URL."""
        logging.getLogger("httpx").addFilter(_mask_record)
        token = _current.set(self)
        try:
            yield
        finally:
            _current.reset(token)


def _masked(text: str, secrets: set[str]) -> str:
    for secret in sorted((secret for secret in secrets if secret in text), key=len, reverse=True):
        if len(secret) >= _SHORTEST_WITHIN_WORDS:
            text = text.replace(secret, MASK)
        else:
            text = re.sub(rf"(?<![^\W_]){re.escape(secret)}(?![^\W_])", MASK, text)
    return text


def is_secret_name(name: str) -> bool:
    return bool(_SECRET_NAME.search(name))


def _mask_record(record: logging.LogRecord) -> bool:
    if secrets := _current.get():
        record.msg, record.args = secrets.masked(record.getMessage()), ()
    return True


def named_values(request: httpx.Request) -> set[tuple[str, str]]:
    found = {(name, value) for name, value in request.headers.multi_items() if name not in _PUBLIC_HEADERS}
    found |= {("cookie", pair.partition("=")[2]) for pair in request.headers.get("cookie", "").split(";")}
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
