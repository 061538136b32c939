"""Which tools give the ids that other tools need, as far as names and schemas tell.

An id has a kind, which is a noun in the singular: `movie_id`, and the `id` in `/movies/{id}`, are both of a "movie".
"""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeVar

from agent_pipeline import Tool
from agent_pipeline.retrieval.words import words

T = TypeVar("T")
_ID_WORDS = {"id", "sid", "uid", "uuid", "guid", "gid", "uri", "slug", "key"}
_TEXT_QUERIES = {"q", "query", "search", "term", "keyword"}
_PLACEHOLDER = re.compile(r"\{[^{}]*\}")
_CAMEL_HUMP = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
_ENDING = re.compile(r"(?<=..)(?:ies?|ys?|es?|(?<![su])s)$")
_IN_PASSING = 0.25  # What an id counts for that is not the result's own.
_MOST_SCHEMAS = 2000


def name_words(name: str) -> list[str]:
    return words(_CAMEL_HUMP.sub(" ", name))


def path_of(tool: Tool) -> str:
    """The path of an API's operation, and for any other tool its name."""
    return str(getattr(tool.metadata.get("operation"), "path", tool.name))


def fixed_words(path: str) -> list[str]:
    return name_words(_PLACEHOLDER.sub(" ", path))


def _nouns(name: str) -> list[str]:
    """With the endings cut in which singular and plural differ."""
    return [_ENDING.sub("", "person" if word == "people" else word) for word in fixed_words(name)]


_ID_NOUNS = {noun for word in _ID_WORDS for noun in _nouns(word)}
_QUERY_NOUNS = {noun for word in _TEXT_QUERIES for noun in _nouns(word)}


def needed_ids(tool: Tool) -> set[str]:
    path, kinds = path_of(tool), set()
    for name, schema in _required(tool.parameters):
        nouns = _nouns(name)
        before, is_in_path, _ = path.partition(f"{{{name}}}")
        if len(nouns) > 1 and nouns[-1] in _ID_NOUNS:
            kinds.add(nouns[-2])
        elif (is_in_path and "enum" not in schema) or _ID_NOUNS.intersection(nouns):
            kinds.update(_nouns(before.removesuffix(".json"))[-1:])
    return kinds


def _required(schema: Mapping[str, Any]) -> Iterator[tuple[str, Mapping[str, Any]]]:
    for name, member in _part(schema, "properties", dict).items():
        if name in _part(schema, "required", list) and isinstance(member, Mapping):
            yield name, member
            yield from _required(member)


def _part(schema: Mapping[str, Any], keyword: str, kind: type[T]) -> T:
    """Servers send schemas that break the standard, such as `required: true`. Such a part counts as empty."""
    return value if isinstance(value := schema.get(keyword), kind) else kind()


def given_ids(tool: Tool) -> dict[str, float]:
    """The kinds of id in the result, with how far the result is about each."""
    subject = [*filter(None, map(_nouns, _PLACEHOLDER.split(path_of(tool).removesuffix(".json"))))][-1:]
    own = [noun for nouns in subject for noun in nouns]
    root = tool.returns or {}
    given = dict.fromkeys(own, _IN_PASSING if root else 2 * _IN_PASSING)
    waiting: deque[tuple[Any, Sequence[str], float]] = deque([(root, own, 1.0)])
    for _ in range(_MOST_SCHEMAS):  # A schema may refer to itself.
        if not waiting:
            break
        schema, nouns, weight = waiting.popleft()
        if not isinstance(schema, Mapping) or weight < _IN_PASSING**2:
            continue
        if reference := str(schema.get("$ref", "")).rpartition("/")[2]:
            waiting.append((_part(root, "$defs", dict).get(reference), [*nouns, *_nouns(reference)], weight))
        alternatives = [member for keyword in ("allOf", "anyOf", "oneOf") for member in _part(schema, keyword, list)]
        waiting += [(member, nouns, weight) for member in (schema.get("items"), *alternatives) if member]
        members = [(_nouns(name), member) for name, member in _part(schema, "properties", dict).items()]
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


def producers(tools: Sequence[Tool], needs: Sequence[set[str]]) -> dict[str, dict[int, float]]:
    """For each kind of id, the places of the tools that give it, with how well each serves to look one up."""
    wanted = set().union(*needs)
    by_kind: dict[str, dict[int, float]] = {kind: {} for kind in wanted}
    for place, tool in enumerate(tools):
        ease = _ease(tool) * _IN_PASSING ** len(needs[place])
        for kind, weight in given_ids(tool).items():
            if kind in wanted and kind not in needs[place]:
                by_kind[kind][place] = ease * weight**2
    return by_kind


def _ease(tool: Tool) -> float:
    """People call things by name, so a search by text is the usual way to an id. A write is the last."""
    arguments = {noun for name in _part(tool.parameters, "properties", dict) for noun in _nouns(name)[-1:]}
    required = {noun for name, _ in _required(tool.parameters) for noun in _nouns(name)}
    if _QUERY_NOUNS & required or "search" in fixed_words(path_of(tool)):
        return 20
    if getattr(tool.metadata.get("operation"), "method", "GET") != "GET":
        return 0.2
    return 3 if _QUERY_NOUNS & arguments else 1
