"""Results for a model, which fit its limit, and say exactly how to go on where they are not all there is."""

from __future__ import annotations

import asyncio
from contextlib import suppress
from typing import Any

from agent_pipeline import Media, Text, ToolContext, ToolError

from ..paging.page import Page
from ..paging.records import lists_in
from ..paging.walk import UnclearPaging, Walk
from ..places import Place, value_at, with_value
from ..threads import in_thread
from .for_code import MOST_CHARACTERS_OF_ALL_PAGES, answer_of, every_page, misspelt, skip_ahead
from .notes import Note, first_records
from .own_arguments import ALL_PAGES, FIELDS, SKIP, OwnArguments, Wishes
from .shortening import shorten, size_of

_TOO_LARGE = "The answer was too large and is shortened. Do not guess what is left out."
_GO_ON = "To go on, call again with next_arguments."
_LONGEST_ARGUMENTS = 2000


class ModelResult:
    """The result of one call."""

    def __init__(self, own: OwnArguments, arguments: dict[str, Any], wishes: Wishes, context: ToolContext) -> None:
        self._own = own
        self._listing = own.listing
        self._arguments = arguments
        self._wishes = wishes
        self._skip = own.name(SKIP)
        self._context = context
        self._limit = context.result_chars or MOST_CHARACTERS_OF_ALL_PAGES

    async def of_one_page(self, walk: Walk) -> Any:
        """Where tools take files, a download that is read as text also gets a reference to its exact bytes."""
        page = await walk.first()
        if self._context.steps.shown_files is None or not (file := await in_thread(page.reply.as_download)):
            return await self._of_first_page(walk, page)
        caption = f"[This answer can be given to a tool as {await self._context.keep_file(file)}]"
        self._limit -= len(caption) + 1
        return [Text(caption), await self._of_first_page(walk, page)]

    async def _of_first_page(self, walk: Walk, page: Page) -> Any:
        if isinstance(page.reply.value, Media) or (page.reply.is_from_reader and not self._wishes.given):
            return await in_thread(answer_of, page, self._wishes, 0)
        if page.place is None or not self._listing.only_reads or page.signals.failure(None):
            return await in_thread(self._of_one_thing, walk, page)
        page, skip = await skip_ahead(walk, page, self._wishes.skip)
        body = await in_thread(answer_of, page, self._wishes, skip)
        size = await in_thread(size_of, body)
        if size <= self._limit and page.reply.is_whole:
            note = await self._note_on_next_page(walk, page)
            if size + size_of(note.around([])) <= self._limit or not note.sentences:
                return note.around(body)
        result, count = await in_thread(self._cut, walk, page, body, skip)
        if 0 < count < len(page.fresh) and not self._wishes.skip:
            with suppress(ToolError):
                return await self._of_smaller_page(walk, page, count) or result
        return result

    def _new_note(self, page: Page, *sentences: str) -> Note:
        return Note([*filter(None, (misspelt(page, self._wishes), *sentences))])

    def _lead_to(self, note: Note, page: Page, arguments: dict[str, Any], skip: int) -> Note:
        """A `_skip` of 0 is written out if the call had one, so that it cannot be carried over by mistake."""
        wanted = (
            arguments | self._wishes.given | ({self._skip: skip} if skip or self._skip in self._wishes.given else {})
        )
        note.sentences.append(_GO_ON)
        if size_of(wanted) > min(_LONGEST_ARGUMENTS, self._limit // 3):
            before = self._arguments | self._wishes.given
            wanted = {name: value for name, value in wanted.items() if before.get(name) != value}
            note.sentences[-1] = "To go on, call again with the same arguments, changed as in next_arguments."
        note.next_arguments = page.reply.masked(wanted)
        if self._own.offers(ALL_PAGES) and not self._wishes.all_pages:
            note.sentences.append(f"{ALL_PAGES} fetches all at once.")
        return note

    def _too_large(self) -> list[str]:
        advice = [f"With fewer {self._own.name(FIELDS)}, more fits."] if self._own.offers(FIELDS) else []
        return [_TOO_LARGE, *advice]

    async def _note_on_next_page(self, walk: Walk, page: Page) -> Note:
        note, may_look = await in_thread(self._new_note, page), self._listing.operation.is_safe
        promise, moves = walk.promise(page), walk.moves(page, is_thorough=may_look)
        if not moves or not (promise or moves[0].is_given or walk.tally.could_go_on(page)):
            if promise:
                note.sentences.append(f"{promise}, but no argument is known to lead to more. This may not be all.")
            return note
        move, is_sure = moves[0], bool(promise or moves[0].is_given)
        arguments, skip = move.position.spelled, 0
        if arguments is None or move.way == "size":
            start, skip = walk.arguments_from(page, len(page.fresh))
            arguments = arguments or start
        is_plain = is_sure and not move.is_trial and move.way != "key" and (skip or arguments != page.position.spelled)
        if may_look and not is_plain and not (move.way == "size" and walk.tally.is_full(page)):
            try:  # A look at the next page settles what the API leaves open, and costs less than a call of the model.
                if not ((following := await walk.after(page)) and (following.records or walk.moves(following))):
                    return note
                (arguments, skip), is_sure = walk.arguments_from(following, 0), True
            except ToolError as error:
                note.sentences.append(f"This may not be all. The next page could not be fetched: {_reason(error)}")
                return note
        count = f"This page has {len(page.records)} records"
        note.sentences.append(f"{count}, and there are more." if is_sure else f"{count}, and there may be more.")
        note.total = walk.tally.total
        return self._lead_to(note, page, arguments, skip)

    def _cut(self, walk: Walk, page: Page, body: Any, skip: int) -> tuple[Any, int]:
        assert page.place is not None
        words = self._new_note(page, *self._too_large()).sentences

        def note_after(count: int) -> Note:
            note = Note([*words], walk.tally.total)
            if skip + count >= len(page.fresh) and not (walk.moves(page) or walk.promise(page)):
                return note
            return self._lead_to(note, page, *walk.arguments_from(page, skip + count))

        if not page.reply.is_whole:
            return self._unread(body), 0
        return first_records(body, page.place, self._limit, note_after)

    def _unread(self, body: Any) -> Any:
        return shorten(body, min(self._limit, size_of(body)), is_whole=False)

    async def _of_smaller_page(self, walk: Walk, page: Page, fitting: int) -> Any:
        """The API's own arguments are the better way on, where a smaller page is seen to start at the same record."""
        if not (self._listing.operation.is_safe and (smaller := walk.with_smaller_pages(page, fitting * 9 // 10))):
            return None
        first = await smaller.first()
        if not 0 < len(first.records) <= fitting or first.digests != page.digests[: len(first.records)]:
            return None
        note = await self._note_on_next_page(smaller, first)
        note.sentences.insert(0, "The page was too large, so a smaller one was fetched.")
        result = note.around(await in_thread(answer_of, first, self._wishes, 0))
        return result if note.next_arguments and size_of(result) <= self._limit else None

    def _of_one_thing(self, walk: Walk, page: Page) -> Any:
        """An answer that is no list may still hold a long one, or be a long text. `_skip` then counts within that."""
        body, can_go_on = answer_of(page, self._wishes, 0), self._listing.only_reads
        if isinstance(body, str):
            return self._text(body, can_go_on=can_go_on, is_whole=page.reply.is_whole)
        if not page.reply.is_whole:
            return self._unread(body)
        note = self._new_note(page)
        if (page.doubt or page.place is not None) and (page.signals.link or walk.promise(page)):
            note.sentences.append("The API says that there are more pages.")
            if can_go_on and (moves := walk.moves(page, is_thorough=False)) and moves[0].position.spelled:
                self._lead_to(note, page, moves[0].position.spelled, 0)
        if not self._wishes.skip and size_of(note.around(body)) <= self._limit:
            return note.around(body)
        place = _longest_list(body)
        if place is None or not can_go_on:
            return shorten(body, self._limit, is_whole=True)
        return self._rest_of_list(page, body, place)

    def _rest_of_list(self, page: Page, body: Any, place: Place) -> Any:
        skip, words = self._wishes.skip, self._new_note(page, *self._too_large()).sentences
        rest = value_at(body, place)[skip:]
        if size_of(body := with_value(body, place, rest)) <= self._limit:
            return body

        def note_after(count: int) -> Note:
            note = Note([*words])
            return self._lead_to(note, page, self._arguments, skip + count) if count < len(rest) else note

        return first_records(body, place, self._limit, note_after)[0]

    def _text(self, text: str, *, can_go_on: bool, is_whole: bool) -> str:
        skip = self._wishes.skip
        if len(text) - skip <= self._limit and is_whole:
            return text[skip:]

        def note(end: int) -> str:
            way_on = f' To go on, call again with "{self._skip}": {end}.' if can_go_on and end < len(text) else ""
            size = f"{'' if is_whole else 'over '}{len(text):,}"
            return f"\n[Cut: the answer has {size} characters.{way_on} Do not guess the rest.]"

        end = skip + max(self._limit - len(note(len(text) - 1)), 1)
        return text[skip:end] + note(end)

    async def of_all_pages(self, walk: Walk, seconds: float | None) -> Any:
        """`seconds` is when to stop, early enough to tell what was fetched."""
        found: list[Any] = []
        starts: list[tuple[dict[str, Any], int]] = []  # For each record that is found, the way to those after it.
        size, reason, spelling = 0, None, None
        try:
            async with asyncio.timeout(seconds):
                async for page, skip, records in every_page(walk, self._wishes):
                    if records and (spelling or not found):
                        spelling = await in_thread(misspelt, page, self._wishes)
                    found += records
                    starts += [walk.arguments_from(page, skip + count + 1) for count in range(len(records))]
                    if (size := size + await in_thread(size_of, records) - 1) >= self._limit:
                        break
        except (ToolError, TimeoutError) as error:
            if not found:
                raise error if isinstance(error, ToolError) else ToolError("The API took too long.") from None
            reason = error
        words = [*filter(None, (spelling, _reason(reason)))]
        is_cut = size + size_of(Note(words).around([])) * bool(words) >= self._limit
        if not (is_cut or reason):
            return Note(words).around(found)
        words += self._too_large() if is_cut else []

        def note_after(count: int) -> Note:
            note = Note([f"These are only the first {count} records.", *words], walk.tally.total)
            is_dead_end = isinstance(reason, UnclearPaging) and count == len(found)
            return note if is_dead_end else self._lead_to(note, page, *starts[count - 1])

        return (await in_thread(first_records, found, (), self._limit, note_after))[0]


def _reason(error: Exception | None) -> str:
    if isinstance(error, TimeoutError):
        return "The time for one call was up."
    return error.reason if isinstance(error, UnclearPaging) else str(error or "")[:500]


def _longest_list(body: Any) -> Place | None:
    """The place of the longest list, if that list is most of the answer."""
    sizes = {place: size_of(items) for place, items in lists_in(body)}
    longest = max(sizes, key=sizes.__getitem__, default=None)
    return longest if longest is not None and sizes[longest] > size_of(body) // 2 else None
