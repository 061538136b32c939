"""How far a walk has come, set against what the API says there is."""

from __future__ import annotations

import math
from typing import Any

from ..places import joined
from .controls import COUNTING
from .listing import Listing
from .page import Page

_USUAL_SIZES = {5, 10, 12, 15, 16, 20, 24, 25, 30, 32, 40, 48, 50, 60, 64, 75, 100, 128, 150, 200, 250, 256, 300, 500}
_USUAL_CAPS = {20, 25, 50, 100, 200, 250, 300, 500}


class Tally:
    """A walk may start in the middle. How many records lie before it is then known only as a range.

    Attributes:
        total: The number of all records, if the API gives one that fits what it has sent.
    """

    def __init__(self, listing: Listing, arguments: dict[str, Any]) -> None:
        self._listing = listing
        self._size = listing.controls.size
        given = [each for each in listing.controls.moving if each.given(arguments) is not None]
        self._started_by = given[0] if given else None
        self._start = self._started_by.number(arguments) if self._started_by else None
        self._asked = self._size.number(arguments) if self._size else None
        self._longest = self._pages = self.count = 0
        self.total: int | None = None

    def add(self, page: Page, *, counts_rows: bool) -> None:
        """Where pages are counted, a total that shrinks means that records have slid onto pages already read."""
        self._pages += 1
        self._longest = max(self._longest, len(page.records))
        self.count += len(page.fresh)
        total = page.signals.total
        if page.signals.more is False and (reached := self._before()[0] + self.count) == page.signals.other_total:
            self.total = int(reached)  # Of two totals, this is the one of the list.
        elif total is not None and (page.records or total):
            # A number below what was sent counts something else, unless the list has shrunk.
            has_shrunk = page.signals.is_total_sure and self._pages > 1 and total > len(page.records)
            is_credible = total >= self._before()[0] + self.count or has_shrunk
            earlier = (self.total or 0) if counts_rows else 0
            self.total = max(total, earlier) if is_credible else None

    def _pages_before(self) -> tuple[float, float]:
        """The least and the most that lies before the walk's start, in the unit of the control that chose it."""
        if not (control := self._started_by):
            return 0, 0
        if control.role not in COUNTING or self._start is None:
            return 0, math.inf
        is_plain_offset = joined(control.name) in ("offset", "skip") and not (control.first or control.least)
        is_from_zero = control.first == 0 or is_plain_offset
        return max(self._start - (not is_from_zero), 0), max(self._start - (control.first or 0), 0)

    def _before(self) -> tuple[float, float]:
        least, most = self._pages_before()
        if self._started_by and self._started_by.role == "page":
            size = self._asked or (self._size and self._size.first)
            return least * self._longest, most and most * (max(size, self._longest) if size else math.inf)
        return least, most

    def _page_numbers(self) -> tuple[float, float]:
        """The least and the most that the latest page's number can be, counted from 1."""
        least, most = self._pages_before()
        if self._started_by and self._started_by.role != "page" and most:
            least, most = 0, math.inf
        return least + self._pages, most + self._pages

    def promise(self, page: Page) -> str | None:
        """Why there must be more, in words."""
        is_all_there = self._pages > 1 and page.signals.is_total_sure and self.total == self._before()[0] + self.count
        if page.signals.more and not (page.signals.is_truncated and is_all_there):
            return "The API says that there is more"
        if self.total is not None and self.total > self._before()[1] + self.count:
            return f"The API counts {self.total} records"
        is_counted = page.records and self.total is None and page.signals.pages != len(page.records)
        if is_counted and (page.signals.pages or 0) > self._page_numbers()[1]:
            return f"The API counts {page.signals.pages} pages"
        return None

    def is_complete(self, page: Page) -> bool:
        """Whether the API's own count is reached. On a full first page, it may have counted only that page."""
        if self.total is not None and self.total <= self._before()[0] + self.count:
            return self.total > len(page.records) or not self.may_be_full(page)
        pages = page.signals.pages
        return pages is not None and pages != len(page.records) and pages == self._page_numbers()[0]

    def is_surely_complete(self, page: Page) -> bool:
        """A count with a name such as `total` may be of something else, so the next page is worth a look."""
        return self.is_complete(page) and (
            (self.total is not None and page.signals.is_total_sure) or not self.may_be_full(page)
        )

    def is_full(self, page: Page) -> bool:
        """Whether it has as many records as a page is known to hold."""
        asked = self._size.number(page.position.spelled or {}) if self._size else None
        sizes = (page.signals.size, asked or (self._size and self._size.first), self._size and self._size.most)
        return bool(page.records) and len(page.records) in sizes

    def may_be_full(self, page: Page) -> bool:
        """A server may hold its pages to less than was asked for, and say nothing."""
        count = len(page.records)
        if self.is_full(page) or not count:
            return bool(count)
        if self._pages > 1 and self._listing.controls.moving:
            return count >= self._longest
        asked = self._size.number(page.position.spelled or {}) if self._size else None
        if asked and not self._listing.controls.moving:
            return count < asked and self.may_be_a_cap(count)
        return count in _USUAL_SIZES or count % 1000 == 0

    def could_go_on(self, page: Page) -> bool:
        """False only if no size was asked for, and the page is shorter than the server's own."""
        if self._size and self._size.given(page.position.spelled or {}) is not None:
            return True
        return len(page.records) >= (page.signals.size or (self._size and self._size.first) or 0)

    def may_be_a_cap(self, count: int) -> bool:
        """Whether a server that was asked for more might stop at this many records."""
        if self._size and self._size.most:
            return count in (self._size.most, self._size.first) or count % 50 == 0
        return count in _USUAL_CAPS or count % 1000 == 0 or bool(self._size and count == self._size.first)
