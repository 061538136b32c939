"""Reads a response: a successful one as a `Reply`, and a failing one as a message."""

from __future__ import annotations

import json
import re
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import httpx

from agent_pipeline import Media, ToolError
from agent_pipeline.kit import as_media
from agent_pipeline.kit.http import read_body

from ..media_types import BINARY, essence, kind_of
from ..schemas.rendering import clipped
from ..threads import in_thread
from .secrets import CallSecrets

if TYPE_CHECKING:
    from ..request.draft import Draft

MOST_ANSWER_BYTES = 10 * 2**20
_MOST_ERROR_BYTES = 2**16
_LONGEST_ERROR = 2000


class FailingStatus(ToolError):
    """The API answered, and refused."""

    def __init__(self, message: str, status: int = 0) -> None:
        super().__init__(message)
        self.status = status


@dataclass
class Reply:
    """A successful answer, not yet masked or shortened.

    Attributes:
        value: JSON, a text or a file. For an answer without a body, a text with the status.
        content: The body, of which `value` is the reading.
        is_whole: False if the body was too large to be read to its end.
        is_from_reader: Whether the value comes from the program's `response_reader`.
    """

    value: Any
    response: httpx.Response
    draft: Draft
    secrets: CallSecrets
    content: bytes = b""
    is_whole: bool = True
    is_empty: bool = False
    is_from_reader: bool = False

    def as_download(self) -> Media | None:
        """Text, or JSON that is sent as an attachment, as the file that it was. Never one that holds a secret."""
        is_attachment = "attachment" in self.response.headers.get("content-disposition", "").lower()
        if not (self.content and self.is_whole and (isinstance(self.value, str) or is_attachment)):
            return None
        if isinstance(self.value, Media) or self.masked(self.value) != self.value:
            return None
        return _part(self.content, essence(self.response.headers.get("content-type", "")), self.response)

    def as_json(self) -> Reply:
        """Some servers send JSON as text."""
        if not self.is_from_reader and self.value.lstrip().startswith(("{", "[")):
            with suppress(ValueError):
                return replace(self, value=_parsed(self.value, is_whole=self.is_whole))
        return self

    def masked(self, value: Any) -> Any:
        """The value, or a part of it, as it may leave the call."""
        has_secret = isinstance(value, str | list | dict) and self.secrets.are_in(result_json(value))
        return self.secrets.masked_result(value) if has_secret or self.is_from_reader else value


def result_json(value: Any) -> str:
    import pydantic_core  # Only here, since a program that only reads documents does not need it.

    return pydantic_core.to_json(value, fallback=str, bytes_mode="base64").decode()


async def read_reply(response: httpx.Response, draft: Draft, secrets: CallSecrets) -> Reply:
    content, is_whole = await read_body(response, MOST_ANSWER_BYTES)
    if not content:
        return Reply(_without_body(response), response, draft, secrets, is_empty=True)
    return Reply(await in_thread(_value, content, is_whole, response), response, draft, secrets, content, is_whole)


def _value(content: bytes, is_whole: bool, response: httpx.Response) -> Any:
    media_type = essence(response.headers.get("content-type", ""))
    kind = kind_of(media_type)
    if kind in ("binary", "multipart") and (media_type or not _is_text(content)):
        if not is_whole:
            raise ToolError(
                f"The answer is a file ({media_type}) of over {MOST_ANSWER_BYTES >> 20} MB, which is too large."
            )
        return _part(content, media_type, response)
    text = content.decode(response.encoding or "utf-8", "replace").removeprefix("\ufeff")
    if kind == "json" or (not media_type and text.lstrip().startswith(("{", "["))):
        with suppress(ValueError):
            return _parsed(text, is_whole=is_whole)
    return text


def _parsed(text: str, *, is_whole: bool) -> Any:
    from pydantic_core import from_json

    return from_json(text, allow_partial=False if is_whole else "trailing-strings")


def _is_text(content: bytes) -> bool:
    """A guess, for a server that does not say what it sends."""
    return not re.search("[\0\ufffd]", content[:1000].decode(errors="replace")[:-1])


def _part(content: bytes, media_type: str, response: httpx.Response) -> Media:
    from email.message import Message

    headers = Message()
    headers["content-disposition"] = response.headers.get("content-disposition", "")
    name = re.split(r"[/\\]", headers.get_filename() or "")[-1] or None
    return as_media(content, "" if media_type == BINARY else media_type, name=name)


def _without_body(response: httpx.Response) -> str:
    """The status, and the headers where they are the answer."""
    wants_headers = response.request.method in ("HEAD", "OPTIONS")
    names = [name for name in response.headers if name == "location" or (wants_headers and name != "set-cookie")]
    return "\n".join([_status(response), *(f"{name}: {response.headers[name]}" for name in names)])


async def read_failure(response: httpx.Response, secrets: CallSecrets) -> str:
    """The status and the API's own message."""
    content = b""
    with suppress(httpx.HTTPError, httpx.StreamError):
        content, _ = await read_body(response, _MOST_ERROR_BYTES)
    text = content.decode(response.encoding or "utf-8", "replace")
    if (value := json_or_none(text)) is not None:
        text = json.dumps(value, ensure_ascii=False)  # Without escapes, behind which a secret would not be found.
    elif "html" in response.headers.get("content-type", ""):
        text = " ".join(re.sub(r"(?is)<(script|style)\b.*?(</\1>|\Z)|<[^<>]*>", " ", secrets.masked(text)).split())
    message = clipped(secrets.masked(text.strip()), _LONGEST_ERROR).encode(errors="replace").decode()
    retry_after = response.headers.get("retry-after")
    wait = "" if retry_after is None else f" Retry-After: {secrets.masked(retry_after)[:40]}."
    return f"The API answered {_status(response)}.{wait} {message}".strip()


def json_or_none(content: bytes | str) -> Any:
    try:
        return json.loads(content)
    except (ValueError, RecursionError):
        return None


def _status(response: httpx.Response) -> str:
    return f"{response.status_code} {response.reason_phrase}".strip()
