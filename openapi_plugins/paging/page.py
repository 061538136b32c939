"""One answer of a walk through a list, and the request that it answers."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from hashlib import blake2b
from typing import Any

from agent_pipeline import ToolError

from ..exchange.replies import Reply
from ..places import Place, find_place, value_at
from .controls import Control
from .links import Link
from .listing import Listing
from .records import find_records, key_place, keys_of
from .signals import Signals, is_about_pages


@dataclass(frozen=True)
class Position:
    """A request for a page. With a `link`, the `arguments` are only what the request starts from.

    Attributes:
        spelled: The arguments that ask for the same page without the link, if there are any.
        control: The one that was changed to get here.
    """

    arguments: dict[str, Any]
    spelled: dict[str, Any] | None
    link: Link | None = None
    control: Control | None = None

    @classmethod
    def of(cls, arguments: dict[str, Any], control: Control | None = None) -> Position:
        return cls(arguments, arguments, control=control)


class Page:
    """One answer, with its records and what it says of further pages.

    Attributes:
        place: That of the records in the answer, or `None` if it has no list.
        doubt: Why there is no `place`, if the answer has several lists that could be the records.
        fresh: The indexes of the records that no page before has had.
        start: Arguments that lead here, and how many records they give before the fresh ones.
    """

    def __init__(self, reply: Reply, position: Position, listing: Listing, earlier: Place | None) -> None:
        self.reply, self.position = reply, position
        self.doubt: ToolError | None = None
        self.place = self._find_records(listing, earlier)
        self.records: list[Any] = [] if self.place is None else value_at(reply.value, self.place)
        self.signals = Signals(reply.value, self.place, reply.response, listing.declared, listing.stated)
        self.token = self.signals.token(listing.controls, position.spelled or {}, listing.stated)
        self.fresh = list(range(len(self.records)))
        self.start = position.arguments, 0

    def _find_records(self, listing: Listing, earlier: Place | None) -> Place | None:
        body, stated = self.reply.value, listing.stated.records
        place = earlier if stated is None else find_place(body, stated)
        if place is not None and isinstance(records := value_at(body, place), list) and (records or stated is not None):
            return place
        if stated is not None:
            return None
        try:
            found = find_records(body, listing.operation, is_paged=bool(listing.controls.moving))
        except ToolError as doubt:
            self.doubt, found = doubt, None
        if earlier is None or found == earlier:
            return found
        if found is not None and value_at(body, found) and not isinstance(value_at(body, earlier), list):
            self.doubt = ToolError("This page has its records in another place than the first.")
        return earlier if isinstance(value_at(body, earlier), list) else None

    def may_have_left_list_out(self) -> bool:
        """Some APIs leave an empty list out, or give null for it. Then nothing else in the answer can be records."""
        body, signals = self.reply.value, self.signals
        if not isinstance(body, dict):
            return body is None
        if any(member and isinstance(member, dict | list) and not is_about_pages(key) for key, member in body.items()):
            return False
        is_counted = signals.total == 0 or signals.more is not None or signals.link or (self.token and self.token.value)
        return bool(is_counted) or not any(body.values())

    @cached_property
    def digests(self) -> list[bytes]:
        from pydantic_core import to_json

        return [blake2b(to_json(record, fallback=str), digest_size=12).digest() for record in self.records]

    @cached_property
    def ids(self) -> list[Any] | None:
        """The records' ids, if each has one of its own."""
        is_object = bool(self.records) and isinstance(self.records[0], dict)
        return keys_of(self.records, key_place(self.records[0], [])) if is_object else None

    def overlap(self, before: Page) -> int:
        """How many records this page begins with that the page before ended with."""
        count = _overlap(before.digests, self.digests) if len(set(before.digests)) == len(before.digests) else 0
        is_same = self.digests == before.digests or (len(self.ids or ()) > 1 and self.ids == before.ids)
        return len(self.records) if is_same else count

    def overlap_of_ids(self, before: Page) -> int:
        return _overlap(before.ids, self.ids) if before.ids and self.ids else 0


def _overlap(before: list[Any], after: list[Any]) -> int:
    tail = before[before.index(after[0]) :] if after and after[0] in before else []
    return len(tail) if after[: len(tail)] == tail else 0
