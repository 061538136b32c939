"""Results for code, which are whole or an error."""

from __future__ import annotations

from collections.abc import AsyncIterator
from typing import Any

from agent_pipeline import ToolError

from ..exchange.replies import MOST_ANSWER_BYTES, Reply
from ..paging.page import Page
from ..paging.walk import Walk
from ..places import with_value
from ..threads import in_thread
from .own_arguments import Wishes
from .shortening import size_of

MOST_CHARACTERS_OF_ALL_PAGES = 100_000_000


def check_whole(reply: Reply) -> None:
    if not reply.is_whole:
        raise ToolError(
            f"The answer is of over {MOST_ANSWER_BYTES >> 20} MB, which is too large. Ask for less, or in pages."
        )


def records_of(page: Page, wishes: Wishes, skip: int = 0) -> list[Any]:
    """The page's new records, as they may leave the call."""
    records = [page.records[index] for index in page.fresh[skip:]]
    masked: list[Any] = page.reply.masked(
        wishes.fields.of_records(records, page.place or ()) if wishes.fields else records
    )
    return masked


def misspelt(page: Page, wishes: Wishes) -> str | None:
    words = wishes.fields.misspelt(page.reply.value, page.place) if wishes.fields else None
    return words and page.reply.secrets.masked(words)


async def skip_ahead(walk: Walk, page: Page, skip: int) -> tuple[Page, int]:
    """The page that holds the first record after `skip`, and how many of its records come before that one."""
    while skip and skip >= len(page.fresh) and (following := await walk.after(page)):
        page, skip = following, skip - len(page.fresh)
    return page, skip


async def every_page(walk: Walk, wishes: Wishes) -> AsyncIterator[tuple[Page, int, list[Any]]]:
    """Each page, with the number of its records that are skipped, and the others."""
    first = await walk.first()
    walk.check_first(first)
    page: Page | None
    page, skip = await skip_ahead(walk, first, wishes.skip)
    while page:
        check_whole(page.reply)
        yield page, skip, await in_thread(records_of, page, wishes, skip)
        page, skip = await walk.after(page), 0


async def all_records(walk: Walk, wishes: Wishes) -> list[Any]:
    found, size, problem, is_found = [], 0, None, False
    async for page, _, records in every_page(walk, wishes):
        found += records
        if records and not is_found:
            is_found = not (problem := await in_thread(misspelt, page, wishes))
        if (size := size + await in_thread(size_of, records)) > MOST_CHARACTERS_OF_ALL_PAGES:
            raise ToolError(f"The first {len(found)} records are too large to hold at once. Choose fewer fields.")
    if problem:
        raise ToolError(problem)
    return found


async def one_answer(walk: Walk, wishes: Wishes) -> Any:
    page = await walk.first()
    check_whole(page.reply)
    if page.place is not None:
        page, skip = await skip_ahead(walk, page, wishes.skip)
    # After a request that changed something, an error would make it look as if it had not.
    if problem := await in_thread(misspelt, page, wishes):
        if walk.listing.only_reads:
            raise ToolError(problem)
        return await in_thread(page.reply.masked, page.reply.value)
    return await in_thread(answer_of, page, wishes, 0 if page.place is None else skip)


def answer_of(page: Page, wishes: Wishes, skip: int) -> Any:
    """The whole answer, with what `records_of` gives in the place of its records."""
    body = page.reply.value
    if page.place is None:
        return page.reply.masked(wishes.fields.of_answer(body, None) if wishes.fields else body)
    return with_value(page.reply.masked(with_value(body, page.place, [])), page.place, records_of(page, wishes, skip))
