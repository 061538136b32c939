"""Which tools give the ids that other tools need, as far as names and schemas tell.

An id has a kind, which is a noun in the singular: `movie_id`, and the `id` in `/movies/{id}`, are both of a "movie".
"""

from __future__ import annotations

import re
from collections import Counter, deque
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any

from .terms import PLACEHOLDER, name_words, singular
from .tool_profile import ToolProfile, alternatives, part_of, referred

_ID_NOUNS = set(map(singular, ["id", "sid", "uid", "uuid", "guid", "gid", "uri", "slug", "key"]))
_QUERY_NOUNS = set(map(singular, ["q", "query", "search", "term", "keyword"]))
_SAYS_ID = re.compile(r"\bIDs?\b")
_IN_PASSING = 0.25  # What an id counts for that is not the result's own.
_MOST_SCHEMAS = 2000
_OUTER_ID = 0.6
_OPTIONAL_ID = 0.3
_COMMON_ID = 3.0
_OWN_COLLECTION = 20.0
_SEARCH = 20.0
_WRITE = 0.05


@lru_cache(20_000)
def _nouns(name: str) -> tuple[str, ...]:
    return tuple(map(singular, name_words(name)))


class IdLinks:
    """Leads from a tool to those that give the ids which it needs.

    Attributes:
        needs: For each tool, the kinds of id that it takes, with how likely it is that one must be looked up.
    """

    def __init__(self, tools: Sequence[ToolProfile]) -> None:
        self._tools = tools
        needs = [_needed_ids(tool) for tool in tools]
        # An id that most tools need, such as that of the account, is usually known.
        counts = Counter(kind for kinds in needs for kind in kinds)
        self.needs = [
            {kind: weight * (1 - counts[kind] / (len(tools) + 1)) ** _COMMON_ID for kind, weight in kinds.items()}
            for kinds in needs
        ]
        self._givers: dict[str, dict[int, float]] = {kind: {} for kind in counts}
        for place, tool in enumerate(tools):
            ease = _ease(tool) * _IN_PASSING ** sum(self.needs[place].values())
            for kind, weight in _given_ids(tool).items():
                if kind in counts and needs[place].get(kind, 0) <= _OPTIONAL_ID:
                    self._givers[kind][place] = ease * weight**2
        self._readers = {_bare(tool.path): place for place, tool in enumerate(tools) if tool.method == "GET"}

    def givers(self, place: int, kind: str) -> dict[int, float]:
        """The tools that give this tool its id of a kind, with how well each serves to look one up."""
        givers, path = dict(self._givers[kind]), self._tools[place].path
        for placeholder in PLACEHOLDER.finditer(path):  # The `id` in `/teams/{id}` comes from `GET /teams`.
            collection = path[: placeholder.start()]
            if _kind(placeholder[0][1:-1], collection) == kind and _bare(collection) in self._readers:
                givers[self._readers[_bare(collection)]] = _OWN_COLLECTION
        givers.pop(place, None)
        return givers


def _bare(path: str) -> str:
    return PLACEHOLDER.sub("{}", path).removesuffix(".json").rstrip("/")


def _kind(name: str, path_before: str) -> str:
    nouns = _nouns(name)
    return nouns[-2] if nouns[1:] and nouns[-1] in _ID_NOUNS else "".join(_nouns(path_before)[-1:])


def _needed_ids(tool: ToolProfile) -> dict[str, float]:
    kinds: dict[str, float] = {}
    for name, schema, is_required in _arguments(tool.parameters):
        nouns, weight = _nouns(name), 1.0 if is_required else _OPTIONAL_ID
        before, is_in_path, after = tool.path.partition(f"{{{name}}}")
        if (is_in_path and "enum" not in schema) or _ID_NOUNS.intersection(nouns[-1:]):
            kind = _kind(name, before.removesuffix(".json"))
        else:
            kind = "".join(nouns[-1:]) if _SAYS_ID.search(part_of(schema, "description", str)) else ""
        if kind:
            kinds[kind] = max(kinds.get(kind, 0), weight * (_OUTER_ID if "{" in after else 1))
    return kinds


def _arguments(schema: Mapping[str, Any]) -> Iterator[tuple[str, Mapping[str, Any], bool]]:
    """The properties, and those of the required ones, each with whether it is required."""
    for name, member in part_of(schema, "properties", dict).items():
        if isinstance(member, Mapping):
            is_required = name in part_of(schema, "required", list)
            yield name, member, is_required
            yield from _arguments(member) if is_required else ()


def _given_ids(tool: ToolProfile) -> dict[str, float]:
    """The kinds of id in the result, with how far the result is about each."""
    subject = [*filter(None, map(_nouns, PLACEHOLDER.split(tool.path.removesuffix(".json"))))][-1:]
    own = [noun for nouns in subject for noun in nouns]
    root = tool.returns
    given = dict.fromkeys(own, _IN_PASSING if root else 2 * _IN_PASSING)
    waiting: deque[tuple[Any, Sequence[str], float]] = deque([(root, own, 1.0)])
    for _ in range(_MOST_SCHEMAS):  # A schema may refer to itself.
        if not waiting:
            break
        schema, nouns, weight = waiting.popleft()
        if not isinstance(schema, Mapping) or weight < _IN_PASSING**2:
            continue
        if reference := str(schema.get("$ref", "")).rpartition("/")[2]:
            waiting.append((referred(schema, root), [*nouns, *_nouns(reference)], weight))
        waiting += [(member, nouns, weight) for member in alternatives(schema)]
        members = [(_nouns(name), member) for name, member in part_of(schema, "properties", dict).items()]
        found = [(name[-2], weight * _IN_PASSING) for name, _ in members if name[1:] and name[-1] in _ID_NOUNS]
        # An object without an id of its own is a wrapper, such as a page of results, and passes its nouns on.
        if any(len(name) == 1 and name[0] in _ID_NOUNS for name, _ in members):
            found += [(noun, weight) for noun in (*nouns, *_nouns(str(schema.get("title", ""))))]
            nouns, weight = (), weight * _IN_PASSING
        else:  # Or it calls its id by the full name.
            found += [(noun, weight) for noun, _ in found if noun in nouns]
        waiting += [(member, [*nouns, *name], weight) for name, member in members]
        for noun, share in found:
            given[noun] = max(given.get(noun, 0), share)
    return given


def _ease(tool: ToolProfile) -> float:
    """People call things by name, so a search by text is the usual way to an id. A write is the last."""
    arguments = [(noun, is_required) for name, _, is_required in _arguments(tool.parameters) for noun in _nouns(name)]
    queries = [is_required for noun, is_required in arguments if noun in _QUERY_NOUNS]
    if tool.action not in ("read", None):
        return _WRITE
    if any(queries) or "search" in _nouns(tool.path):
        return _SEARCH
    return 3 if queries else 1
