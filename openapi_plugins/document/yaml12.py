"""YAML by the 1.2 core schema, built straight from libyaml's events.

PyYAML's own loaders follow 1.1, where `on` and `NO` are booleans, and take several times as long.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

import yaml
from yaml.events import AliasEvent, CollectionEndEvent, CollectionStartEvent, MappingStartEvent, ScalarEvent

from ..errors import OpenAPIError
from .limits import MOST_ALIASED_CHARACTERS, MOST_LEVELS, MOST_VALUES, too_deep, too_many_values

_WORDS = {"": None, "~": None} | {
    spelling: value
    for word, value in (("null", None), ("true", True), ("false", False))
    for spelling in (word, word.title(), word.upper())
}
_NUMBER = re.compile(
    r"(?P<whole>[-+]?\d{1,100})|(?P<based>0o[0-7]{1,100}|0x[\da-fA-F]{1,100})"
    r"|[-+]?(\.\d{1,100}|\d{1,100}(\.\d*)?)([eE][-+]?\d{1,2})?",
    re.ASCII,
)
# libyaml refuses a whole file for one of these in a description, or takes it for a line break.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u2028\u2029\ufffe\uffff]")
# Valid YAML that only the slow parser reads.
_BEYOND_LIBYAML = ("found a tab character where an indentation", "found invalid Unicode character escape")
_NODE_WEIGHT = 8
_NO_KEY: Any = object()


class _Spelled:
    """A number that remembers how it was written, in case `1.10` or `007` turns out to be meant as text."""

    spelling: str

    def __str__(self) -> str:
        return self.spelling


class _Int(_Spelled, int): ...


class _Float(_Spelled, float): ...


def load_yaml(text: str, name: str, warn: Callable[[str], None]) -> Any:
    text = _UNPRINTABLE.sub(" ", text)
    try:
        try:
            return _build(getattr(yaml, "CBaseLoader", yaml.BaseLoader)(text), name, warn)
        except yaml.MarkedYAMLError as error:
            if not str(error.problem).startswith(_BEYOND_LIBYAML):
                raise
            # The slow parser reads these, but takes no tab within a line.
            text = re.sub(r"(?<=\S) *\t[ \t]*", lambda gap: " " * len(gap[0]), text)
            return _build(yaml.BaseLoader(text), name, warn)
    except yaml.MarkedYAMLError as error:
        if "nesting depth" in str(error.problem):  # Newer releases of libyaml look ahead, and see it first.
            raise too_deep(name) from None
        where = ""
        if mark := error.problem_mark:  # The character may be one that cannot be seen, such as a tab.
            lines = text.splitlines()[: mark.line + 1]
            for number, line in enumerate(lines, 1):  # The parser may stumble only lines later.
                if re.match(r" *(?:- +)*(?:-|[^\s:#]+:)? *?(?<!: )[\xa0\u2007\u202f]", line):
                    problem = f"line {number} has a no-break space ('\\xa0') where YAML needs a plain one"
                    raise OpenAPIError(f"{name} is not valid JSON or YAML: {problem}.") from None
            line = "".join(lines[mark.line :])
            odd = re.search(r"[^\S ]|`", line[: mark.column + 1])
            where = f" at line {mark.line + 1}, column {mark.column + 1}" + (f", which has {odd[0]!r}" if odd else "")
        raise OpenAPIError(f"{name} is not valid JSON or YAML: {error.problem}{where}.") from None


def _build(parser: Any, name: str, warn: Callable[[str], None]) -> Any:
    documents: list[Any] = []
    parent: Any = documents
    key = _NO_KEY
    outer: list[tuple[Any, Any, str | None, int]] = []
    anchors: dict[str, tuple[Any, int]] = {}
    size = aliased = 0  # In characters, with aliases written out.
    values = 0
    value: Any
    for event in iter(parser.get_event, None):
        if type(event) is ScalarEvent:
            value = event.value
            size += (weight := len(value) + _NODE_WEIGHT)
            is_key = key is _NO_KEY and type(parent) is dict
            if not is_key and (event.implicit[0] or str(event.tag).endswith((":int", ":float", ":bool", ":null"))):
                value = _plain(value)
            if event.anchor:
                anchors[event.anchor] = value, weight
        elif isinstance(event, CollectionStartEvent):
            if len(outer) >= MOST_LEVELS:
                raise too_deep(name)
            outer.append((parent, key, event.anchor, size))
            parent, key, size = {} if type(event) is MappingStartEvent else [], _NO_KEY, size + _NODE_WEIGHT
            continue
        elif isinstance(event, CollectionEndEvent):
            value = parent
            if type(value) is dict and "<<" in value:
                value = _merged(value)
            parent, key, anchor, start = outer.pop()
            if anchor:
                anchors[anchor] = value, size - start
        elif type(event) is AliasEvent:
            if event.anchor not in anchors:
                raise OpenAPIError(
                    f"{name}, {_line(event)}: the alias *{event.anchor} is undefined or contains itself."
                )
            value, weight = anchors[event.anchor]
            size, aliased = size + weight, aliased + weight
            if aliased > MOST_ALIASED_CHARACTERS:
                raise OpenAPIError(f"The aliases of {name} expand past the limit, {MOST_ALIASED_CHARACTERS:,} bytes.")
        else:
            continue
        if (values := values + (key is not _NO_KEY or type(parent) is list)) > MOST_VALUES + 1:  # The root is one.
            raise too_many_values(name)
        if type(parent) is list:
            parent.append(value)
        elif key is _NO_KEY:
            key = str(value)
            if key in parent:
                warn(f"{name}, {_line(event)}: the key {key!r} is repeated; the last is used.")
        else:
            parent[key], key = value, _NO_KEY
    documents = [document for document in documents if document is not None]
    if len(documents) > 1:
        raise OpenAPIError(f"{name} holds {len(documents)} YAML documents, parted by ---. Give one.")
    return documents[0] if documents else None


def _line(event: Any) -> str:
    return f"line {event.start_mark.line + 1}"


def _plain(text: str) -> Any:
    if text in _WORDS:
        return _WORDS[text]
    if not (match := _NUMBER.fullmatch(text)):
        return text
    number = int(text) if match["whole"] else int(text, 0) if match["based"] else float(text)
    if str(number) == text:
        return number
    spelled = _Int(number) if isinstance(number, int) else _Float(number)
    spelled.spelling = text
    return spelled


def _merged(mapping: dict[str, Any]) -> dict[str, Any]:
    """`<<` left YAML with 1.1, but documents still use it."""
    bases = mapping["<<"] if isinstance(mapping["<<"], list) else [mapping["<<"]]
    if not all(isinstance(base, dict) for base in bases):
        return mapping
    del mapping["<<"]
    return {key: value for layer in (*reversed(bases), mapping) for key, value in layer.items()}
