"""A link to the next page, as a request to the API's own server and as the tool's arguments."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote_plus

from ..exchange.redirects import is_same_server
from ..places import without_value
from ..request.draft import Draft
from ..urls import http_url
from .controls import Controls


@dataclass(frozen=True)
class Link:
    """A link to the next page. It keeps no host, so that credentials cannot follow it to another server.

    Attributes:
        query: Its `name=value` pairs, escaped.
        replaces: The names in the first request's query that it leaves behind. `None` is all of them.
    """

    path: bytes
    query: list[str]
    method: str | None
    replaces: frozenset[str] | None

    def applied(self, draft: Draft, fixed: set[str]) -> Draft:
        """Many links hold only the position, so the rest of the query goes along. `fixed` names always do."""
        moved = draft.copy()
        moved.url = draft.url.copy_with(raw_path=self.path)
        own = {_name(pair) for pair in self.query}
        others = [pair for pair in draft.query if _name(pair) not in own]
        moved.query = self.query + [
            pair
            for pair in others
            if _name(pair) in fixed or not (self.replaces is None or _name(pair) in self.replaces)
        ]
        if draft.method != "GET" and (self.method == "GET" or (not self.method and moved.url != draft.url)):
            moved.method, moved.content = "GET", None
            moved.headers.pop("Content-Type", None)
        return moved


def read_link(text: str, method: object, asked: Draft, controls: Controls) -> Link | None:
    """`None` if it leads to another server. One that only has another address for this list still counts."""
    is_bare_query = "?" not in text and "/" not in text.partition("=")[0] and "=" in text
    if not (url := http_url(f"?{text}" if is_bare_query else text.partition("{")[0], asked.url)):
        return None
    path, here = url.raw_path.partition(b"?")[0], asked.url.raw_path
    written = text.partition("?")[0].encode()
    # A path may start at the API's base, or a proxy may have taken its start away.
    is_here = any(len(each) > 1 and here.rstrip(b"/").endswith(each.rstrip(b"/")) for each in (path, b"/" + written))
    is_home = is_same_server(asked.url, url)
    if not (is_home or is_here or path.endswith(here)):
        return None
    if not is_home or (is_here and path.rstrip(b"/") != here.rstrip(b"/")):
        path = here
    replaces = frozenset(each.query_name for each in controls.moving if each.query_name)
    query = url.query.decode().split("&") if url.query else []
    return Link(path, query, method.upper() if isinstance(method, str) else None, replaces)


def as_arguments(link: Link, asked: Draft, arguments: Mapping[str, Any], controls: Controls) -> dict[str, Any] | None:
    """The arguments that make the same request, if the document has all that the link changes."""
    if link.path.rstrip(b"/") != asked.url.raw_path.rstrip(b"/") or link.method not in (None, asked.method):
        return None
    by_name = {each.query_name: each for each in controls.all}
    sent, changed = set(map(unquote_plus, asked.query)), dict(arguments)
    for control in controls.moving:
        if control.query_name and control.query_name not in map(_name, link.query):
            changed = without_value(changed, control.place)
    for pair in link.query:
        if unquote_plus(pair) not in sent and (value := unquote_plus(pair.partition("=")[2])):
            if not (known := by_name.get(_name(pair))) or known.typed(value) is None:
                return None
            changed = known.set(changed, value)
    return changed


def _name(pair: str) -> str:
    return unquote_plus(pair.partition("=")[0])
