"""Which list of an answer holds its records, and what tells one record from another."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from agent_pipeline import ToolError

from ..document.model import Operation
from ..document.paths import PLACEHOLDER
from ..places import Place, dotted, joined, value_at, words_of

_USUAL_NAMES = re.compile(
    r"data|items?|results?|records?|values?|content|elements|entries|entry|hits|docs|documents|rows|objects|edges"
    r"|nodes|list|resources|features|children|collection|matches|entities|body|payload|response"
)
_SIDE_WORDS = {"related", "included", "includes", "linked", "facets", "aggregations", "sort", "sorts", "filters"} | {
    *("errors", "warnings", "schemas", "links", "meta", "metadata", "pagination", "paging", "columns", "attributions")
}
_VERBS = {"get", "list", "search", "find", "query", "all", "api", "by", "for", "using", "json"}
_KEYS = ("id", "uuid", "sid", "guid", "gid", "uid")
_SHOWS_PAGES = re.compile(r"next(page)?(url|uri|link|cursor|token)?|hasmore|total(count|results)|pagination|paging")
_EXACT = 4  # The rank of a list that has the name of what the operation lists.
_MOST_LEVELS = 5


def find_records(body: Any, operation: Operation, *, is_paged: bool) -> Place | None:
    """`None` if the answer is one thing, and no list. Raises `ToolError` if several lists could be the records."""
    lists = dict(lists_in(body))
    if () in lists:
        return ()
    subject = _subject(operation)
    ranks = {place: _rank(place, subject) for place in lists}
    if not is_paged:  # A thing with an id of its own, such as an order with its items, is not a list.
        for place in lists:
            owners = (value_at(body, place[:end]) for end in range(len(place)))
            if not _stems(place[-1]) & subject[0] and any(_is_one_thing(owner, ranks[place]) for owner in owners):
                del ranks[place]
    # A name that says so beats a list that happens to have something in it.
    best = max(((rank, bool(lists[place])) for place, rank in ranks.items() if rank >= 0), default=None)
    if best and not best[1] and best[0] < _EXACT:
        best = max(((rank, True) for place, rank in ranks.items() if rank > 1 and lists[place]), default=best)
    places = [place for place, rank in ranks.items() if (rank, bool(lists[place])) == best]
    # A list within a thing that has an id of its own belongs to that thing.
    places = [place for place in places if not (place[1:] and _has_key(value_at(body, place[:-1])))] or places
    if len(places) > 1 and best and best[1]:
        raise ToolError(f"The answer has several lists that could be its records: {', '.join(map(dotted, places))}.")
    return places[0] if places else None


def _rank(place: Place, subject: tuple[set[str], set[str]]) -> int:
    """`subject` holds the words for what the operation lists: those that surely are, and those that may be."""
    stems = _stems(place[-1])
    is_subject = bool(stems) and stems <= subject[0]
    sides = {word for step in place if not _stems(step) & subject[0] for word in words_of(step)} & _SIDE_WORDS
    if sides - ({"meta"} if stems & subject[0] else set()):
        return -1
    if is_subject:
        return _EXACT
    if _USUAL_NAMES.fullmatch(joined(place[-1])):
        return 3 + any(_stems(step) & subject[0] for step in place[:-1])
    return 2 if stems & subject[0] else 1 if stems & subject[1] else 0


def _subject(operation: Operation) -> tuple[set[str], set[str]]:
    segments = [stems for part in PLACEHOLDER.sub("", operation.path).split("/") if (stems := _stems(part) - _VERBS)]
    is_of_one = operation.path.rstrip("/").endswith("}")
    return segments[-1] if segments and not is_of_one else set(), _stems(operation.id).union(*segments[-1:]) - _VERBS


def _stems(name: str | int) -> set[str]:
    return {re.sub(r"(ie|e)?s$|[ye]$", "", word) if word not in _VERBS else word for word in words_of(name)}


def _is_one_thing(owner: Any, rank: int) -> bool:
    if not isinstance(owner, dict):
        return False
    links = [
        link for key, each in owner.items() if isinstance(each, list) and is_list_of_links(key, each) for link in each
    ]
    if any(map(_SHOWS_PAGES.fullmatch, map(joined, owner))) or any("next" in link.values() for link in links):
        return False
    plain = [key for key, member in owner.items() if not isinstance(member, list | dict)]
    counts = any(re.search("total|count|page|next|more|cursor", key, re.IGNORECASE) for key in plain)
    return _has_key(owner) or (rank < 2 and len(plain) > 1 and not counts)


def _has_key(owner: Any) -> bool:
    members = owner.items() if isinstance(owner, dict) else ()
    return any(joined(key) in _KEYS and not isinstance(member, list | dict) for key, member in members)


def lists_in(value: Any, place: Place = ()) -> Iterator[tuple[Place, list[Any]]]:
    """All lists but those within another, and those of links."""
    if isinstance(value, list) and (place or not _is_wrapper(value)):
        if not (place and is_list_of_links(place[-1], value)):
            yield place, value
    elif isinstance(value, dict | list) and len(place) < _MOST_LEVELS:
        for key, member in value.items() if isinstance(value, dict) else enumerate(value):
            if isinstance(member, dict | list):
                yield from lists_in(member, (*place, key))


def _is_wrapper(items: list[Any]) -> bool:
    """Some APIs answer `[{"page": 1, ...}, [...]]`, or put the usual envelope into a list of one."""
    if not (0 < len(items) <= 2 and isinstance(items[0], dict)):
        return False
    names = {joined(key) for key in items[0]}
    if names & {*_KEYS} or not any(re.search("pag(e|ing|ination)|^next|hasmore|^total", name) for name in names):
        return False
    if len(items) == 2:
        return isinstance(items[1], list | None)
    return any(isinstance(member, list) and _USUAL_NAMES.fullmatch(joined(key)) for key, member in items[0].items())


def is_list_of_links(name: str | int, items: list[Any]) -> bool:
    keys = {"href", "url", "uri"}
    return bool(items) and all(
        isinstance(item, dict)
        and item.keys() & keys
        and (item.keys() & {"rel", "relation"} or joined(name) in ("next", "prev", "self", "first", "last"))
        for item in items
    )


def key_place(record: Any, hints: list[str]) -> Place | None:
    """Where a record has its key. `hints` are names to try first."""
    if not isinstance(record, dict):
        return () if isinstance(record, str | int) else None
    plain = {joined(key): key for key, member in record.items() if type(member) in (str, int, float)}
    if name := next((name for name in (*hints, *_KEYS) if name in plain), None):
        return (plain[name],)
    inner = [
        (key, inner)
        for key, member in record.items()
        for inner in (member if isinstance(member, dict) else ())
        if joined(inner) in _KEYS
    ]
    return inner[0] if len(inner) == 1 else None


def keys_of(records: list[Any], place: Place | None) -> list[Any] | None:
    """The records' keys, if each has one of its own."""
    keys = [value_at(record, place) for record in records] if place is not None else [None]
    is_sound = all(type(key) in (str, int, float) for key in keys) and len(set(keys)) == len(keys)
    return keys if is_sound else None
