"""Tools written as Python functions, for a model to read. A signature takes far fewer tokens than a JSON Schema."""

from __future__ import annotations

import keyword
import re
from collections.abc import Iterable, Mapping
from textwrap import shorten
from typing import Any, TypeAlias

from agent_pipeline import Tool

Place: TypeAlias = tuple[str, ...]
"""The names of the fields that lead to an object."""

_TYPES = {"string": "str", "integer": "int", "number": "float", "boolean": "bool", "null": "None"}
_DEEPEST = 12
_MOST_TRIED = 200
_MOST_CHOICES = 30
_LONGEST_SUMMARY = 70
_ALL_PAGES = "_all_pages"


def function_name(tool: Tool) -> str:
    name = tool.name.replace("-", "_")
    return f"{name}_" if keyword.iskeyword(name) else f"_{name}" if name[0].isdigit() else name


def by_function_name(tools: Iterable[Tool]) -> dict[str, Tool]:
    functions: dict[str, Tool] = {}
    for tool in tools:
        if (other := functions.setdefault(name := function_name(tool), tool)) is not tool:
            raise ValueError(f"The tools {other.name!r} and {tool.name!r} would both be {name} in code. Rename one.")
    return functions


def mention(tool: Tool) -> str:
    """One short line, with the required arguments and `_all_pages` only."""
    names, required = _part(tool.parameters, "properties", dict), _part(tool.parameters, "required", list)
    shown = [name for name in names if name in required] + [f"{_ALL_PAGES}=True"] * (_ALL_PAGES in names)
    summary = shorten(tool.description.split("\n")[0], _LONGEST_SUMMARY, placeholder="…")
    return f"{function_name(tool)}({', '.join(shown + ['...'] * (len(shown) < len(names)))})  # {summary}"


def definition(tool: Tool, room: int, query: str = "") -> str:
    """The signature and what the tool is for. Arguments, result and words each get about `room` characters."""
    arguments = _Shape(tool.parameters, is_input=True).within(room, query)
    result = _Shape(tool.returns, is_input=False).within(room, query) if tool.returns else "Any"
    arguments = f"*, {arguments[1:-1]}" if arguments[0] == "{" else ""
    lines = [f"async def {function_name(tool)}({arguments}) -> {result}"]
    lines += [shorten(tool.description, room, placeholder="…")] if tool.description else []
    fields = _part(tool.parameters, "properties", dict)
    if odd := [name for name in fields if not name.isidentifier() or keyword.iskeyword(name)]:
        lines.append(f"Pass {', '.join(odd)} as in **{{{odd[0]!r}: ...}}.")
    notes = {name: " ".join(_part(field, "description", str).split()) for name, field in fields.items()}
    if sum(map(len, notes.values())) > room // 2:
        share = room // len(notes) if room // len(notes) >= _LONGEST_SUMMARY else 0
        notes = {name: _start_of(note, share) for name, note in notes.items()}
    if _ALL_PAGES in notes:  # Nothing else tells code that it has seen only a part.
        notes[_ALL_PAGES] = "True gives all records. Without it you get one page."
    return "\n  # ".join([*lines, *(f"{name}: {note}" for name, note in notes.items() if note)])


def _start_of(text: str, length: int) -> str:
    return shorten(text, length, placeholder="…") if length else ""


class _Shape:
    """A JSON Schema as a type. An object within it is just `dict` until it is opened to show its fields."""

    def __init__(self, schema: Mapping[str, Any], *, is_input: bool) -> None:
        self._schema, self._is_input = schema, is_input
        self._opened: set[Place] = {()}
        self._closed: dict[Place, int] = {}  # With the number of fields of each.

    def within(self, room: int, query: str) -> str:
        """Open objects while there is room: first those that the query names, then the outer and the small ones."""
        words = {word.rstrip("s") for word in re.findall(r"[a-z]+", query.lower())}
        text = self._type(self._schema, (), ())
        tried: set[Place] = set()
        while len(tried) < _MOST_TRIED and len(text) < room:
            if not (places := [place for place in self._closed if place not in tried and place[:-1] in self._opened]):
                break
            place = min(places, key=lambda at: (at[-1].lower().rstrip("s") not in words, len(at), self._closed[at]))
            tried.add(place)
            self._opened.add(place)
            if len(longer := self._type(self._schema, (), ())) <= room:
                text = longer
            else:
                self._opened.remove(place)
        return text

    def _type(self, schema: Any, place: Place, references: tuple[str, ...]) -> str:
        if not isinstance(schema, Mapping) or len(references) > _DEEPEST:
            return "Any"
        if reference := _part(schema, "$ref", str):
            target = self._target(reference)
            return "dict" if reference in references else self._type(target, place, (*references, reference))
        if choices := [schema["const"]] if "const" in schema else _part(schema, "enum", list):
            return "|".join([*map(repr, choices[:_MOST_CHOICES]), *["..."] * (len(choices) > _MOST_CHOICES)])
        forms = [self._fields(schema, place, references)] if _part(schema, "properties", dict) else []
        forms += [self._type(form, place, references) for form in _part(schema, "allOf", list)]
        options = [*_part(schema, "anyOf", list), *_part(schema, "oneOf", list)]
        forms.append("|".join(dict.fromkeys(self._type(option, place, references) for option in options)))
        kinds = _part(schema, "type", list) or [schema.get("type", "array" if "items" in schema else None)]
        if forms := [form for form in dict.fromkeys(forms) if form not in ("", "Any")]:
            return " & ".join(forms).replace("} & {", ", ") + ("|None" if "null" in kinds else "")
        return "|".join(self._plain(str(kind), schema, place, references) for kind in kinds)

    def _plain(self, kind: str, schema: Mapping[str, Any], place: Place, references: tuple[str, ...]) -> str:
        if kind == "array":
            return f"list[{self._type(schema.get('items'), place, references)}]"
        if kind == "object":
            values = _part(schema, "additionalProperties", dict)
            return f"dict[str, {self._type(values, place, references)}]" if values else "dict"
        return _TYPES.get(kind, "Any")

    def _fields(self, schema: Mapping[str, Any], place: Place, references: tuple[str, ...]) -> str:
        fields, required = schema["properties"], _part(schema, "required", list)
        if place not in self._opened:
            self._closed[place] = len(fields)
            return "dict"
        written = []
        for name, field in fields.items():
            kind = self._type(field, (*place, name), references)
            if not self._is_input or name in required:
                written.append(f"{name}: {kind}")
            else:
                default = field.get("default") if isinstance(field, Mapping) else None
                written.append(f"{name}: {kind} = {'...' if default is None else repr(default)}")
        return f"{{{', '.join(written)}}}"

    def _target(self, reference: str) -> Any:
        target: Any = self._schema
        for name in reference.split("/")[1:]:
            target = _part(target, name.replace("~1", "/").replace("~0", "~"), dict)
        return target


def _part(schema: Any, name: str, kind: type) -> Any:
    """Servers send schemas that break the standard, such as `required: true`. Such a part counts as empty."""
    return value if isinstance(schema, Mapping) and isinstance(value := schema.get(name), kind) else kind()
