"""What the document says of one operation as a list."""

from __future__ import annotations

import re
from collections.abc import Iterator

from ..document.model import Operation
from ..places import Place, joined, words_of
from ..request.inputs import Inputs
from ..schemas.views import Schema, SchemaViews, types_of
from .controls import Controls
from .settings import Paging

_READING = {
    "search",
    "list",
    "query",
    "filter",
    "find",
    "get",
    "fetch",
    "read",
    "scan",
    "describe",
    "browse",
    "history",
}
_WRITING = {
    "create",
    "add",
    "update",
    "delete",
    "remove",
    "send",
    "set",
    "replace",
    "execute",
    "run",
    "upload",
    "start",
}
_MOST_LEVELS = 4
_MOST_MEMBERS = 300


class Listing:
    """One operation, seen as a list.

    Attributes:
        declared: The members that the answer may have outside its lists, each with its description.
        only_reads: Whether a request may be sent again. Many APIs search with POST.
        pages: Whether the document shows a way to a next page.
    """

    def __init__(
        self, operation: Operation, inputs: Inputs, answer: Schema | None, views: SchemaViews, stated: Paging | None
    ) -> None:
        self.operation = operation
        self.stated = stated or Paging()
        self.controls = Controls(inputs, views, self.stated, operation.route)
        self.declared = dict(_declared(answer or {}, views))
        words = {*words_of(operation.id), *words_of(operation.path.rpartition("/")[2])}
        is_search = operation.method == "POST" and bool(words & _READING and not words & _WRITING)
        headers = [name for response in operation.responses.values() for name in response.headers]
        has_link = any(re.fullmatch("link|next\\w*", joined(name)) for name in headers) or any(
            re.fullmatch(r"(odata)?next(page|records)?(url|uri|link)?", joined(place[-1])) for place in self.declared
        )
        leads_on = bool(self.controls.moving) or has_link
        self.only_reads = (
            operation.is_safe or stated is not None or (is_search and (leads_on or bool(self.controls.size)))
        )
        self.pages = not self.stated.single_page and self.only_reads and (leads_on or stated is not None)


def _declared(schema: Schema, views: SchemaViews) -> Iterator[tuple[Place, str]]:
    waiting: list[tuple[Place, Schema]] = [((), schema)]
    for place, member in waiting:
        variants = views.variants(member)
        inner = {name: each for variant in variants for name, each in variant.get("properties", {}).items() if each}
        if not inner and place and not any({"array", "object"} & {*types_of(variant)} for variant in variants):
            yield place, variants[0].get("description", "")[:300].lower()
        if len(place) < _MOST_LEVELS and len(waiting) + len(inner) <= _MOST_MEMBERS:
            waiting += [((*place, name), each) for name, each in inner.items()]
