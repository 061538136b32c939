"""A request before it gets its credentials."""

from __future__ import annotations

import re
from collections.abc import AsyncIterable, Mapping
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import unquote

import httpx

from agent_pipeline import ToolError

from ..document.model import Content, Operation, Parameter, answer_types
from ..document.paths import PLACEHOLDER, split_path
from ..media_types import is_well_formed, kind_of
from ..schemas.views import SchemaViews
from .arguments import Values
from .bodies import encode_body, form_pairs, query_pairs, query_text
from .inputs import Input
from .styles import Pair, expand, is_undefined, pairs, percent_encoded, reserved_kept, text_of

_PATH_SAFE = reserved_kept(":@!$&'()*+,;=")
CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")


@dataclass
class Draft:
    """`url` has no query. `query` and `cookies` hold `name=value`, escaped."""

    method: str
    url: httpx.URL
    query: list[str] = field(default_factory=list)
    headers: dict[str, str] = field(default_factory=dict)
    cookies: list[str] = field(default_factory=list)
    content: bytes | AsyncIterable[bytes] | None = None

    @classmethod
    def of(cls, method: str, url: httpx.URL) -> Draft:
        return cls(method, url.copy_with(query=None, fragment=None), url.query.decode().split("&") if url.query else [])

    def copy(self) -> Draft:
        return Draft(self.method, self.url, list(self.query), dict(self.headers), list(self.cookies), self.content)

    def put(self, location: str, name: str, value: str) -> None:
        """Set a value in place of any that has the name."""
        if location == "header":
            self.headers = {key: held for key, held in self.headers.items() if key.lower() != name.lower()}
            self.headers[name] = value
            return
        held = self.query if location == "query" else self.cookies
        held[:] = [pair for pair in held if unquote(pair.partition("=")[0]) != name]
        held.append(f"{percent_encoded(name)}={percent_encoded(value)}" if location == "query" else f"{name}={value}")

    def request(self) -> httpx.Request:
        url = self.url.copy_with(query="&".join(self.query).encode()) if self.query else self.url
        headers = self.headers | ({"Cookie": "; ".join(self.cookies)} if self.cookies else {})
        encoded = [(name.encode(), value.encode()) for name, value in headers.items()]
        return httpx.Request(self.method, url, headers=encoded, content=self.content)


def draft_of(operation: Operation, base: httpx.URL, values: Values, views: SchemaViews) -> Draft:
    path, query = split_path(operation)
    in_path = {each.parameter.name: each for each in values.outside if each.parameter and each.location == "path"}
    draft = Draft.of(operation.method, base)
    path = "/".join(_segment(template, in_path, values.outside) for template in path.split("/"))
    draft.url = draft.url.copy_with(path=draft.url.raw_path.decode().rstrip("/") + path)
    for pair in filter(None, query.split("&")):
        if all(name in in_path for name in PLACEHOLDER.findall(pair)):
            draft.query.append(
                PLACEHOLDER.sub(lambda m: percent_encoded(text_of(_in_place(m, values.outside[in_path[m[1]]]))), pair)
            )
    for each, value in values.outside.items():
        if each.parameter and each.location != "path":
            _place(draft, each.name, each.parameter, value, operation)
    if values.content:
        if not is_well_formed(values.media_type):
            raise ToolError("content_type must be a media type, such as text/plain.")
        draft.headers["Content-Type"], draft.content = encode_body(
            values.body, values.media_type, values.content, views
        )
    if accepted := _accepted(operation):
        draft.headers.setdefault("Accept", accepted)
    return draft


def _segment(template: str, inputs: Mapping[str, Input], values: Mapping[Input, Any]) -> str:
    def filled(match: re.Match[str]) -> str:
        each = inputs.get(match[1])
        if not (each and each.parameter) or is_undefined(values[each], each.parameter.encoding):
            raise ToolError(f"{each.name if each else match[1]} is a part of the path, and cannot be empty.")
        encoding = each.parameter.encoding
        escape = _PATH_SAFE if encoding.allow_reserved else percent_encoded
        text = expand(match[1], _in_place(match, values[each]), encoding, escape)
        return text.replace("%2F", "/") if encoding.keeps_slashes else text

    segment, count = PLACEHOLDER.subn(filled, template)
    if count and any(unquote(part) in ("", ".", "..") for part in segment.split("/")):
        names = ", ".join(inputs[name].name for name in PLACEHOLDER.findall(template))
        raise ToolError(f"{names} is a part of the path, which cannot be empty, '.' or '..'.")
    return segment


def _in_place(placeholder: re.Match[str], value: Any) -> Any:
    """Between single quotes, as in OData's `search(q='{q}')`, an apostrophe is written twice."""
    template, (start, end) = placeholder.string, placeholder.span()
    is_quoted = template.count("'", 0, start) % 2 and "'" in template[end:]
    return value.replace("'", "''") if is_quoted and isinstance(value, str) else value


def _place(draft: Draft, argument: str, parameter: Parameter, value: Any, operation: Operation) -> None:
    name, location, encoding = parameter.name, parameter.location, parameter.encoding
    if is_undefined(value, encoding):
        if not parameter.required:
            return
        value = ""
    if location == "header":
        text = expand(name, value, encoding, str)
        if CONTROL.search(text):
            raise ToolError(f"{argument} is a header, and cannot hold a line break or another control character.")
        if name.lower() == "cookie":
            draft.cookies += _joined([pair.strip().partition("=")[::2] for pair in text.split(";") if pair.strip()])
        else:
            draft.put(location, name, text.strip())
    elif location == "querystring":
        is_form = isinstance(value, dict) and kind_of(encoding.content_type or "") == "form"
        whole = (
            query_text(form_pairs(value, Content()))
            if is_form
            else percent_encoded(text_of(value, encoding.content_type))
        )
        draft.query += filter(None, whole.split("&"))
    else:
        found = query_pairs(name, value, encoding) if location == "query" else _cookie_pairs(argument, parameter, value)
        others = {other.name for other in operation.parameters if other.location == location} - {name}
        if taken := others.intersection(unquote(key) for key, _ in found):
            raise ToolError(f"{argument} cannot have the key {min(taken)!r}, which is another parameter.")
        (draft.query if location == "query" else draft.cookies).extend(_joined(found))


def _cookie_pairs(argument: str, parameter: Parameter, value: Any) -> list[Pair]:
    if parameter.encoding.style != "cookie":
        return pairs(parameter.name, value, parameter.encoding, percent_encoded)
    found = pairs(parameter.name, value, parameter.encoding, str)
    if any(CONTROL.search(key + text) or ";" in key + text or re.search(r"[=\s]", key) for key, text in found):
        raise ToolError(f"{argument} is a cookie, and cannot hold ';' or a control character.")
    return found


def _joined(found: list[Pair]) -> list[str]:
    return [f"{name}={value}" for name, value in found]


def _accepted(operation: Operation) -> str:
    """JSON alone where it is offered, since many servers take the first type that they know."""
    offered = answer_types(operation)
    return ", ".join([media_type for media_type in offered if kind_of(media_type) == "json"] or offered)
