"""Keeps keys and tokens out of errors and logs, also where a service repeats them in another encoding."""

from __future__ import annotations

import logging
import re
from base64 import b64encode
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cached_property
from urllib.parse import unquote, unquote_plus, urlsplit

from agent_pipeline import AgentError

# Shorter values, such as the key "none" for a local server, also occur in ordinary words.
_SHORTEST_DISTINCT = 8
_SECRET_HEADER = re.compile("auth|key|token|secret|cookie|passw|signature|credential", re.IGNORECASE)
_ESCAPE_LETTERS = {"\n": "n", "\r": "r", "\t": "t"}
_hidden_from_logs: ContextVar[Secrets | None] = ContextVar("secrets", default=None)


class Secrets:
    """Values that must not be shown.

    Each is found as it is, in base64, and escaped for a URL, JSON or HTML. One of fewer than eight characters is
    found only where it stands as a word of its own.

    Args:
        values: The first secrets.
        mask: What is shown in a secret's place.
    """

    def __init__(self, values: Iterable[str] = (), *, mask: str = "[secret]") -> None:
        self._mask = mask
        self._values = set(filter(None, values))
        self._unread_headers: list[tuple[str, str]] = []  # Most requests never need their secrets.
        self._spellings: list[_Spelling] | None = None

    def __bool__(self) -> bool:
        self._read_headers()
        return bool(self._values)

    def add(self, *values: str) -> None:
        """Add secrets. Empty ones are ignored."""
        self._values.update(filter(None, values))
        self._spellings = None

    def add_headers(self, headers: Mapping[str, str]) -> None:
        """Add the words, of eight characters or more, of headers with names like `Authorization` or `X-Api-Key`."""
        self._unread_headers += headers.items()

    def add_url(self, url: str) -> None:
        """Add a URL's user, password and query values, of eight characters or more. An API's version is no secret."""
        parts = urlsplit(url)
        pairs = (pair.partition("=") for pair in parts.query.split("&"))
        values = [value if equals else name for name, equals, value in pairs if "version" not in name.lower()]
        values += [parts.username or "", parts.password or ""]
        self._add_distinct(decode(value) for value in values for decode in (unquote, unquote_plus))

    def masked(self, text: str, limit: int | None = None) -> str:
        """The text without its secrets, and then cut to `limit` characters. Cutting first could leave half a key."""
        self._read_headers()
        if self._spellings is None:
            forms = {form for value in self._values for form in (value, *_in_base64(value))}
            self._spellings = [_Spelling(form) for form in sorted(forms, key=len, reverse=True)]
        for spelling in self._spellings:
            if spelling.plain_part in text:
                text = self._mask.join(spelling.pattern.split(text))
        return text[:limit]

    @contextmanager
    def out_of_errors(self) -> Iterator[None]:
        """Apply `mask_error` to any `AgentError` that leaves the block."""
        try:
            yield
        except AgentError as error:
            self.mask_error(error)
            raise

    def mask_error(self, error: AgentError) -> None:
        """Mask the error's message. A cause that holds a secret is dropped."""
        if (masked := self.masked(str(error))) != str(error):
            error.args = (masked,)
        if any(self.masked(str(cause)) != str(cause) for cause in _causes(error)):
            error.__cause__ = error.__context__ = None

    @contextmanager
    def out_of_logs(self) -> Iterator[None]:
        """Mask what httpx logs within the block. An `httpx.AsyncClient` logs the URL of every request."""
        for library in ("httpx", "httpx2"):
            logging.getLogger(library).addFilter(_mask_record)
        token = _hidden_from_logs.set(self)
        try:
            yield
        finally:
            _hidden_from_logs.reset(token)

    def _read_headers(self) -> None:
        while self._unread_headers:
            name, value = self._unread_headers.pop()
            if _SECRET_HEADER.search(name):
                is_cookie = name.lower() == "cookie"
                self._add_distinct(re.findall(r'=\s*"?([^;"]*)', value) if is_cookie else value.split())

    def _add_distinct(self, values: Iterable[str]) -> None:
        self.add(*(value for value in values if len(value) >= _SHORTEST_DISTINCT))


class _Spelling:
    """Finds one text, however its punctuation is escaped. No encoder escapes ASCII letters and digits."""

    def __init__(self, text: str) -> None:
        self._text = text
        # Looking for this first spares nearly every text the pattern, which is slow to compile.
        self.plain_part: str = max(re.findall("[A-Za-z0-9]+", text), key=len, default="")

    @cached_property
    def pattern(self) -> re.Pattern[str]:
        pattern = re.sub("[^A-Za-z0-9]", lambda found: _any_escape_of(found[0]), self._text)
        is_short = len(self._text) < _SHORTEST_DISTINCT
        return re.compile(rf"(?<![^\W_]){pattern}(?![^\W_])" if is_short else pattern)


def _any_escape_of(character: str) -> str:
    """A pattern for the character and its escapes. These may be nested, as when a URL is quoted inside JSON."""
    from html.entities import html5

    code, utf16 = ord(character), character.encode("utf-16-be", "surrogatepass").hex(" ", 2).split()
    entities = [f"#0*{code};", f"#x0*{code:x};", *(name for name, value in html5.items() if value == character)]
    escapes = [
        "".join(f"%(?:25)?{byte:02x}" for byte in character.encode(errors="surrogatepass")),
        "".join(rf"\\{{1,4}}u{unit}" for unit in utf16),
        rf"(?:&|\\u0026)(?:amp;)?(?:{'|'.join(sorted(entities, key=len, reverse=True))})",
        rf"\\{{1,3}}{re.escape(_ESCAPE_LETTERS.get(character, character))}",
        *([r"\+"] if character == " " else []),
    ]
    return f"(?:(?i:{'|'.join(escapes)})|{re.escape(character)})"


def _in_base64(value: str) -> Iterator[str]:
    """The characters that depend on the value alone, for each of the three places it can have in a longer text."""
    data = value.encode(errors="surrogatepass")
    if len(data) >= _SHORTEST_DISTINCT:
        for offset, start in enumerate((0, 2, 3)):
            form = b64encode(bytes(offset) + data).decode()[start : (offset + len(data)) * 4 // 3]
            yield from (form, form.replace("+", "-").replace("/", "_"))


def _causes(error: BaseException) -> list[BaseException]:
    causes: list[BaseException] = []
    while (cause := error.__cause__ or error.__context__) and cause not in causes:
        causes.append(error := cause)
    return causes


def _mask_record(record: logging.LogRecord) -> bool:
    if secrets := _hidden_from_logs.get():
        record.msg, record.args = secrets.masked(record.getMessage()), ()
    return True
