"""From one page to the next, until the list surely ends. Where that is not sure, the walk raises."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import Any, NoReturn, TypeAlias

from agent_pipeline import ToolError

from ..exchange.replies import FailingStatus, Reply
from ..places import Place, value_at
from ..threads import in_thread
from .controls import COUNTING, Control
from .listing import Listing
from .moves import Move, Way, given_moves, larger_page, own_moves, says_it_ends
from .page import Page, Position
from .signals import SURE
from .tally import Tally

Fetch: TypeAlias = Callable[[Position], Awaitable[Reply]]
_HOW_TO_STATE = "The program can say how the operation pages, with paging={...: Paging(...)}."
_PAST_THE_END = (400, 404, 416, 422)
_MOST_EMPTY_PAGES = 25
_MOST_EMPTY_COUNTED_PAGES = 2  # Where only a total says that there is more.
_GOOD_SIZE, _LEAST_GOOD_SIZE = 100, 10


class UnclearPaging(ToolError):
    """Records may be missing, and there is no known way to them. `reason` says so without advice for programs."""

    def __init__(self, reason: str) -> None:
        super().__init__(f"{reason} {_HOW_TO_STATE}")
        self.reason = reason


class Walk:
    """One pass through a list, from where `arguments` start."""

    def __init__(self, listing: Listing, fetch: Fetch, arguments: dict[str, Any]) -> None:
        self.listing = listing
        self.tally = Tally(listing, arguments)
        self._fetch = fetch
        self._arguments = arguments
        self._seen: set[bytes] = set()
        self._first: Page | None = None
        self._place: Place | None = None
        self._empty_pages = 0
        self._way: Way | None = None  # The way that has led to new records so far.
        self._control: Control | None = None
        self._token_rank = 2  # Once a token has led on, a member that fits less well is not one.

    @classmethod
    def through_all(cls, listing: Listing, fetch: Fetch, arguments: dict[str, Any]) -> Walk:
        """With large pages, where the document says how large they may be, and from the start if that is required."""
        size, moving = listing.controls.size, listing.controls.moving
        is_numbered = any(each.role == "page" and each.given(arguments) is not None for each in moving)
        if size and (size.most or 0) >= _LEAST_GOOD_SIZE and size.given(arguments) is None and not is_numbered:
            arguments = size.set(arguments, max(min(size.most or 0, _GOOD_SIZE), size.first or 0))
        for each in moving:
            if each.is_required and each.role in COUNTING and each.given(arguments) is None:
                arguments = each.set(arguments, next(n for n in (each.first, each.least, 0) if n is not None))
        return cls(listing, fetch, arguments)

    async def first(self) -> Page:
        page = self._first = await self._read(Position.of(self._arguments))
        await in_thread(self._take, page, None)
        return page

    def check_first(self, page: Page) -> None:
        """Raise unless it is a list."""
        if failure := page.signals.failure(None):
            raise ToolError(f"The API's answer is a failure: {failure[:500]}.")
        if page.doubt:
            raise UnclearPaging(str(page.doubt))
        if page.place is None and not (page.reply.is_empty or page.may_have_left_list_out()):
            raise UnclearPaging("The answer holds no list of records.")

    def moves(self, page: Page, *, is_thorough: bool = True) -> list[Move]:
        """`is_thorough` looks past a page that only seems to be the last, and checks what is not sure."""
        listing, tally = self.listing, self.tally
        if listing.stated.single_page or (page.signals.more is False and not tally.promise(page)):
            return []
        if given := list(given_moves(page, listing, self._token_rank)):
            is_only_counted = given[0].position.control is None or given[0].position.control.role in COUNTING
            is_spent = tally.is_complete(page) or (is_only_counted and self._counts_on(given[0]))
            is_spent |= bool(self._first and self._first.signals.link) and not page.signals.link
            return [] if not page.records and is_spent and not tally.promise(page) else given
        if self._empty_pages > _MOST_EMPTY_COUNTED_PAGES:
            return []
        if not self.promise(page):
            is_over = tally.is_surely_complete(page) if is_thorough else tally.is_complete(page)
            if is_over or not page.records or self._way in ("link", "token"):
                return []
            if says_it_ends(page) and not (is_thorough and tally.may_be_full(page)):
                return []
        own = [
            move
            for move in own_moves(page, listing, may_check=is_thorough)
            if self._control in (None, move.position.control) or self._way in ("link", "token")
        ]
        if own or self._way not in (None, "size") or (says_it_ends(page) and not self.promise(page)):
            return own
        is_cut = tally.may_be_full(page) if is_thorough else tally.is_full(page)
        return list(larger_page(page, listing)) if is_cut or self.promise(page) else []

    def _counts_on(self, move: Move) -> bool:
        """Some servers link to the next number for ever."""
        spelled = move.position.spelled or {}
        controls = self.listing.controls.moving
        return all(each.role in COUNTING for each in controls) and any(each.number(spelled) for each in controls)

    def promise(self, page: Page) -> str | None:
        """Why there must be more."""
        if page.signals.more is not False and page.records and not self.tally.is_complete(page):
            if page.signals.link:
                return "The API links to a next page"
            if page.signals.names_a_token() and not page.token:
                return "The API names a next page"
        return self.tally.promise(page)

    async def after(self, page: Page) -> Page | None:
        """The next page, or `None` if this was the last."""
        refusal: tuple[Move, FailingStatus] | None = None
        moves = self.moves(page)
        empty: tuple[Move, Page] | None = None
        is_doubtful = False
        for move in moves:
            if refusal and move.way == refusal[0].way and move.way in COUNTING:
                continue  # It would leave out the page that was refused.
            try:
                following = await self._read(move.position)
            except FailingStatus as error:
                if error.status not in _PAST_THE_END:
                    raise
                refusal = refusal or (move, error)
                continue
            self._check(following)
            verdict = await in_thread(self._judge, move, page, following)
            if verdict and move.way == "key" and move.is_trial and not following.records:
                empty = empty or (move, following)  # The list may still go on in the other direction.
            elif verdict:
                await in_thread(self._take, following, (move, page))
                return following
            is_doubtful |= verdict is None
        if empty:
            self._take(empty[1], (empty[0], page))
            return empty[1]
        if refusal and not self._is_past_the_end(page, *refusal):
            raise refusal[1]
        self._check_end(page, moves, is_doubtful=is_doubtful, was_refused=bool(refusal))
        return None

    async def _read(self, position: Position) -> Page:
        return await in_thread(Page, await self._fetch(position), position, self.listing, self._place)

    def _check(self, page: Page) -> None:
        """A failure may have the status 200, and must not pass for the end."""
        assert self._first
        body, known = page.reply.value, self._first.reply.value
        failure = page.signals.failure(self._first.signals)
        if not failure and page.place is None and not page.reply.is_empty and body is not None:
            is_like_the_first = isinstance(body, dict) and isinstance(known, dict) and page.may_have_left_list_out()
            if page.doubt or value_at(body, self._place or ("",)) or not (is_like_the_first or body == {}):
                failure = str(page.doubt or f"it has no records, but {str(body)[:300]}")
        if failure:
            told = page.reply.secrets.masked(failure)[:500]
            raise ToolError(f"After {self.tally.count} records, a page failed: {told}")

    def _judge(self, move: Move, before: Page, page: Page) -> bool | None:
        """Whether the move led on. `None` if it led somewhere else, which leaves the rest of the list in doubt."""
        overlap = page.overlap(before)
        if move.way == "size":
            overlap = len(before.records) if page.digests[: len(before.records)] == before.digests else -1
        if move.overlaps and overlap != len(page.records):
            overlap = overlap or page.overlap_of_ids(before)
            overlap = overlap if overlap in (1, 2) else -1
        if overlap < 0:
            return None
        # Records without ids may be equal and yet be two.
        is_old = [index < overlap or (bool(page.ids) and each in self._seen) for index, each in enumerate(page.digests)]
        if not page.ids and len(set(page.digests)) > 1 and self._seen.issuperset(page.digests) and move.way != "size":
            is_old = [len(set(page.digests)) == len(page.digests) or old for old in is_old]
        page.fresh = [index for index, old in enumerate(is_old) if not old]
        if not page.records:
            is_unproved = self._way is None or page.signals.more is not False
            if not move.is_given and before.signals.more and is_unproved:
                return None
            return move.position.spelled != before.position.spelled or move.position.link != before.position.link
        if move.way == "key" and move.is_trial and any(is_old[1:]):
            return False  # It led back.
        if move.way == "page" and self._way is None and 0 < len(page.fresh) <= 2 < overlap:
            return None  # It counts records, whatever it is called.
        return bool(page.fresh)

    def _take(self, page: Page, came: tuple[Move, Page] | None) -> None:
        if page.records:
            self._place = page.place
        self._seen.update(page.digests)
        self._empty_pages = 0 if page.records else self._empty_pages + 1
        if came:
            move, before = came
            if page.records or move.is_given:
                self._way, self._control = move.way, move.position.control
            if move.way == "token" and before.token:
                self._token_rank = min(before.token.rank, SURE)
            if move.position.spelled is None:
                page.start = before.start[0], before.start[1] + len(before.fresh)
            else:
                page.start = move.position.spelled, page.fresh[0] if page.fresh else 0
        elif any(each.role == "cursor" and each.given(self._arguments) for each in self.listing.controls.moving):
            self._way = None if page.token and page.token.rank == 1 and page.token.value else "token"
        self.tally.add(page, counts_rows=any(each.role in COUNTING for each in self.listing.controls.moving))
        if self._empty_pages > _MOST_EMPTY_PAGES:
            self._fail(f"The API gave {_MOST_EMPTY_PAGES} empty pages in a row, and says that there is more")

    def _is_past_the_end(self, page: Page, move: Move, error: FailingStatus) -> bool:
        if self.tally.is_complete(page):
            return True
        if move.is_given or self.promise(page):
            return False
        return error.status == 416 or says_it_ends(page) or not self.tally.may_be_full(page)

    def _check_end(self, page: Page, tried: list[Move], *, is_doubtful: bool, was_refused: bool) -> None:
        """Raise unless the list surely ends with this page. None of the moves that were `tried` led on."""
        tally = self.tally
        if self.listing.stated.single_page:
            return
        if promise := self.promise(page):
            self._fail(f"{promise}, but no request leads to more")
        if tally.is_complete(page) or page.signals.more is False or was_refused:
            return
        if tried and tried[0].is_given:
            if page.records:
                self._fail("The API's way to the next page leads to the same records again")
            return
        if is_doubtful:
            self._fail("The argument that seems to choose the page does something else")
        has_moved = self._way not in (None, "size")
        could_page = tried or self.listing.controls.may_page or page.signals.size
        if could_page and not (has_moved or says_it_ends(page)):
            is_counted = tally.total == tally.count and page.signals.is_total_sure
            if tally.may_be_full(page) and not is_counted and not self._larger_page_was_the_same(page, tried):
                self._fail("The page seems to be full, and no request leads past it")

    def _larger_page_was_the_same(self, page: Page, tried: list[Move]) -> bool:
        """If a larger page has no more records, the list is whole, unless servers cap their pages at its length."""
        return (
            bool(tried)
            and tried[-1].way == "size"
            and not (self.tally.is_full(page) or self.tally.may_be_a_cap(len(page.records)))
        )

    def _fail(self, reason: str) -> NoReturn:
        raise UnclearPaging(f"{reason}. Records may be missing after the first {self.tally.count}.")

    def with_smaller_pages(self, page: Page, most: int) -> Walk | None:
        """A walk that should start at the same record as this first page, with pages of at most `most` records."""
        size, arguments = self.listing.controls.size, self._arguments
        if not (size and (self.listing.controls.moving or page.signals.link)):
            return None
        numbered = next((each for each in self.listing.controls.moving if each.role == "page"), None)
        if any(each.role == "cursor" and each.given(arguments) for each in self.listing.controls.moving):
            numbered = None
        first = 1 if not numbered or numbered.first is None else numbered.first
        pages_before = max(((numbered and numbered.number(arguments)) or 0) - first, 0)
        in_force = (
            len(page.records) if self.promise(page) else size.number(arguments) or size.first or len(page.records)
        )
        before = pages_before * in_force
        # A numbered page can start only at a multiple of its size.
        smaller = next((n for n in range(most, max(most // 4, (size.least or 1) - 1), -1) if before % n == 0), None)
        if smaller and numbered and before:
            arguments = numbered.set(arguments, before // smaller + first)
        return Walk(self.listing, self._fetch, size.set(arguments, smaller)) if smaller else None

    def arguments_from(self, page: Page, shown: int) -> tuple[dict[str, Any], int]:
        """The arguments that lead to a page's fresh records after the first `shown`, and how many to skip there."""
        arguments, skipped = page.start
        control = page.position.control
        if control and self._way == "offset" and (offset := control.number(arguments)) is not None:
            return control.set(arguments, offset + skipped + shown), 0
        return arguments, skipped + shown
