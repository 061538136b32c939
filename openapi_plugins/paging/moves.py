"""The requests that may lead to the page after a given one, the surest first."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeAlias

from ..places import Place, find_place, joined, whole_number, words_of
from .controls import COUNTING, Control
from .links import as_arguments, read_link
from .listing import Listing
from .page import Page, Position
from .records import key_place, keys_of
from .signals import SURE

# By the server's own word, by counting, by the last record's key, or by asking for a larger page.
Way: TypeAlias = Literal["link", "token", "page", "offset", "key", "size"]
_GROWTH = 4
_TIME = re.compile(r"\d{4}-\d\d-\d\d[T ]\d")


@dataclass(frozen=True)
class Move:
    """One request that may lead to the next page.

    Attributes:
        is_trial: Whether only the answer can show if it is right.
        overlaps: Whether it asks for the last record again, to see if the argument counts records.
    """

    way: Way
    position: Position
    is_trial: bool = False
    overlaps: bool = False

    @property
    def is_given(self) -> bool:
        """Whether the server named it, and so has promised more."""
        return self.way in ("link", "token") and not self.is_trial


def given_moves(page: Page, listing: Listing, least_rank: int) -> Iterator[Move]:
    """The moves that the answer names. A token must have at least that rank."""
    arguments, signals, draft = page.position.arguments, page.signals, page.reply.draft
    if signals.link and (link := read_link(signals.link, signals.method, draft, listing.controls)):
        known = page.position.spelled
        position = Position(
            arguments, None if known is None else as_arguments(link, draft, known, listing.controls), link
        )
        yield Move("link", position)
        if any(link.applied(draft, set()).query[len(link.query) :]):  # Some servers refuse any addition.
            yield Move("link", replace(position, link=replace(link, replaces=None)))
    elif (token := page.token) and token.value is not None and token.rank >= least_rank:
        yield Move("token", _at(page, token.control, token.value))


def own_moves(page: Page, listing: Listing, *, may_check: bool) -> Iterator[Move]:
    """The moves that the document suggests. `may_check` allows a request whose answer repeats a record."""
    arguments = page.position.spelled or page.position.arguments
    controls = sorted(listing.controls.moving, key=lambda control: control.given(arguments) is None)
    for control in (each for each in controls if each.role in COUNTING):
        yield from _counted(page, control, arguments, may_check)
    yield from _by_key(page, listing, [each for each in controls if each.role in ("after", "before")])
    if page.signals.more and not controls:
        yield from _by_time(page, listing.controls.times)
    if (token := page.token) and token.rank == 1 and token.value is not None:
        yield Move("token", _at(page, token.control, token.value), is_trial=True)


def larger_page(page: Page, listing: Listing) -> Iterator[Move]:
    size, count = listing.controls.size, len(page.records)
    if size and listing.only_reads and page.position.spelled is not None:
        wanted = min(max(count * _GROWTH, 100), size.most or count * _GROWTH + 100)
        if wanted > max(count, size.number(page.position.spelled) or 0):
            yield Move("size", _at(page, size, wanted), is_trial=True)


def _at(page: Page, control: Control, value: Any) -> Position:
    return Position.of(control.set(page.position.spelled or page.position.arguments, value), control)


def _counted(page: Page, control: Control, arguments: dict[str, Any], may_check: bool) -> Iterator[Move]:
    number, count = control.number(arguments), len(page.records)
    if control.given(arguments) is not None and number is None:
        return
    if control.role == "page":
        if number is None and control.first == 1:
            number = 1
        # Without a number, the page may have been 0 or 1. If it was 1, then page 1 is the same again.
        is_known = bool(number) or control.first == 0
        yield Move("page", _at(page, control, (number or 0) + 1), is_trial=not is_known)
        if not number:
            yield Move("page", _at(page, control, 2), is_trial=True)
    elif number is None and may_check and count > 2 and not control.is_confirmed:
        yield Move("offset", _at(page, control, count - 1), is_trial=True, overlaps=True)
    elif count:
        start = (control.first or 0) if number is None else number
        yield Move(
            "offset",
            _at(page, control, start + count),
            is_trial=number is None and control.first is None and not control.is_confirmed,
        )
        if not start:  # It may count from 1.
            yield Move("offset", _at(page, control, count + 1), is_trial=True)


def _by_key(page: Page, listing: Listing, controls: list[Control]) -> list[Move]:
    moves: list[tuple[bool, Move]] = []
    for control in controls if page.records else ():
        if not (keys := _keys(page, control, listing)) or control.typed(keys[-1]) is None:
            continue
        numbers = [number for key in keys if (number := whole_number(key)) is not None]
        falls = len(numbers) == len(keys) > 1 and numbers == sorted(numbers, reverse=True)
        # `after` may mean later in the list, or a higher id. Only a description can say that it is the former.
        is_likely = (control.role == "after" and control.is_confirmed) or (control.role == "before") == falls
        is_given = control.given(page.position.arguments) is not None
        if listing.stated.key or (is_given and (is_likely or len(keys) == 1)):
            return [Move("key", _at(page, control, keys[-1]))]
        moves.append((not is_likely, Move("key", _at(page, control, keys[-1]), is_trial=True)))
    return [move for _, move in sorted(moves, key=lambda pair: pair[0])]


def _keys(page: Page, control: Control, listing: Listing) -> list[Any] | None:
    """What the control takes of each record."""
    last = page.records[-1]
    if listing.stated.key:
        place = find_place(last, listing.stated.key)
        return keys_of(page.records[-1:], place)
    for place, value in page.signals.members.items():
        if re.fullmatch("(last|oldest)(id|key)", joined(place[-1])) and type(value) in (str, int):
            return [*(keys_of(page.records, key_place(last, [])) or [value])[:-1], value]
    own = [word for word in words_of(control.name) if word not in ("after", "before", "since", "starting", "page")]
    quoted = re.findall(r"`(\w+)`|\b(\w+) of the last\b|\blast (?:\w+'s )(\w+)", control.description)
    hints = ["".join(own[-1:]), "cursor", "pagingtoken", *(joined(*names) for names in quoted)]
    if keys := keys_of(page.records, key_place(last, [hint for hint in hints if hint])):
        return keys
    # As in the members of a thread, where `id` is the thread's and `user_id` tells them apart.
    names = [name for name in (last if isinstance(last, dict) else ()) if words_of(name)[-1:] == ("id",)]
    distinct = [keys for name in names if (keys := keys_of(page.records, (name,)))]
    return distinct[0] if len(distinct) == 1 else None


def _by_time(page: Page, controls: list[Control]) -> Iterator[Move]:
    """A move by the last record's time, if the records are strictly ordered by just one of their times."""
    last = page.records[-1] if len(page.records) > 1 and isinstance(page.records[-1], dict) else {}
    places: list[Place] = [(name,) for name in last]
    places += [(name, inner) for name, member in last.items() if isinstance(member, dict) for inner in member]
    columns = (keys_of(page.records, place) or [""] for place in places)
    times = [keys for keys in columns if all(isinstance(key, str) and _TIME.match(key) for key in keys)]
    for control in controls:
        ordered = [keys for keys in times if keys == sorted(keys, reverse=joined(control.name) == "before")]
        if len(ordered) == 1:
            yield Move("key", _at(page, control, ordered[0][-1]), is_trial=True)


def says_it_ends(page: Page) -> bool:
    """Whether the place for a link or a token is empty."""
    if page.signals.link == "":
        return True
    if not (token := page.token) or token.value is not None:
        return False
    return token.rank >= SURE or token.control.role == "cursor" or bool(token.control.given(page.position.arguments))
