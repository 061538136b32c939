"""One level of a schema at a time, with `$ref`, `allOf` and `nullable` worked in.

Nothing is expanded until it is looked at, so recursion costs nothing and neither does a web of references.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, TypeAlias

Schema: TypeAlias = dict[str, Any]

REFERENCE = "#/$defs/"
ALTERNATIVES = ("oneOf", "anyOf")
SCHEMA_MAPS = {"properties", "patternProperties", "dependentSchemas"}
SCHEMA_LISTS = {"allOf", "prefixItems", *ALTERNATIVES}
SINGLE_SCHEMAS = {"items", "additionalProperties", "unevaluatedProperties", "propertyNames", "contains"} | {
    *("not", "if", "then", "else", "contentSchema")
}
_LOWER_BOUNDS = {"minimum", "exclusiveMinimum", "minLength", "minItems", "minProperties"}
_UPPER_BOUNDS = {"maximum", "exclusiveMaximum", "maxLength", "maxItems", "maxProperties"}
_WORKED_IN = {"$ref", "allOf", "nullable", "const", "properties", "unevaluatedProperties", *ALTERNATIVES}
_NULL = {"type": "null"}
_ANY: Schema = {}


class SchemaViews:
    """`hidden` marks the properties that do not go this way: `readOnly` for requests, `writeOnly` for responses."""

    def __init__(self, table: dict[str, Schema], hidden: str = "readOnly") -> None:
        self.table = table
        self._hidden = hidden
        self._views: dict[int, tuple[Schema, Schema]] = {}  # Holds the schema too, so that no other gets its id.
        self.outlines: dict[
            int, tuple[Schema, int, list[Schema]]
        ] = {}  # What `rendering.py` has measured of each view.

    def view(self, schema: Schema) -> Schema:
        """The schema's top level, not to be changed. A property that may not be given is `False`."""
        if known := self._views.get(id(schema)):
            return known[1]
        if _WORKED_IN.isdisjoint(schema):
            return schema
        # Two threads may build it at once, and both must then use the same.
        return self._views.setdefault(id(schema), (schema, self._build(schema)))[1]

    def variants(self, schema: Schema) -> list[Schema]:
        """The views of the schema and of all its alternatives."""
        found, seen = [self.view(schema)], {id(schema)}
        for view in found:
            for branch in (branch for keyword in ALTERNATIVES for branch in view.get(keyword, ())):
                if id(branch) not in seen:
                    seen.add(id(branch))
                    found.append(self.view(branch))
        return found

    def variants_with_items(self, schema: Schema) -> list[Schema]:
        """Its variants and, where one is a list, those of the items."""
        found = self.variants(schema)
        lists = [view for view in found if isinstance(view.get("items"), dict)]
        return found + [item for view in lists for item in self.variants(view["items"])]

    def members(self, schema: Schema) -> Iterator[Schema]:
        """All the schemas that apply together, the most particular first."""
        waiting, seen = [schema], set()
        while waiting:
            if id(member := waiting.pop()) not in seen:
                seen.add(id(member))
                yield member
                waiting += member.get("allOf", ())
                if "$ref" in member:
                    waiting.append(self.target(member))

    def target(self, schema: Schema) -> Schema:
        return self.table.get(schema["$ref"].removeprefix(REFERENCE), _ANY)

    def _build(self, schema: Schema) -> Schema:
        members = list(self.members(schema))
        view: Schema = {}
        for member in members:
            for keyword, value in member.items():
                if keyword in ALTERNATIVES and self._lists_any(value, members):
                    continue  # A parent that lists its children, seen from one of them.
                if keyword not in ("$ref", "allOf"):
                    _merge(view, keyword, value)
        if "properties" in view:
            self._hide(view)
        if "unevaluatedProperties" in view:
            rest = view.pop("unevaluatedProperties")
            if not view.keys() & {*ALTERNATIVES, "if", "dependentSchemas"}:
                view.setdefault("additionalProperties", rest)
        if "properties" in view and view.get("additionalProperties") is False:
            _allow_required(view)
        if "const" in view:
            view.pop("enum", None)
        if view.pop("nullable", False):
            _allow_null(view)
        return view

    def _lists_any(self, branches: list[Schema], members: list[Schema]) -> bool:
        ids = set(map(id, members))
        return any("$ref" in branch and id(self.target(branch)) in ids for branch in branches)

    def _is_hidden(self, schema: Schema) -> bool:
        if "$ref" in schema or "allOf" in schema:
            return any(self._hidden in member for member in self.members(schema))
        return self._hidden in schema

    def _hide(self, view: Schema) -> None:
        hidden = {
            name: False for name, schema in view["properties"].items() if schema is False or self._is_hidden(schema)
        }
        if hidden:
            view["properties"] = view["properties"] | hidden
            view["required"] = [name for name in view.get("required", ()) if name not in hidden]


def types_of(schema: Schema) -> list[str]:
    declared = schema.get("type", [])
    return [declared] if isinstance(declared, str) else declared


def has_alternatives(view: Schema) -> bool:
    return "oneOf" in view or "anyOf" in view


def is_record(view: Schema) -> bool:
    """Whether it is an object with named properties, and nothing else."""
    return bool(view.get("properties")) and not has_alternatives(view) and {*types_of(view)} <= {"object", "null"}


def _merge(view: Schema, keyword: str, value: Any) -> None:
    """Where two members cannot both hold, the one that came first does."""
    held: Any = view.setdefault(keyword, value)
    if held is value:
        return
    if keyword in SCHEMA_MAPS:
        view[keyword] = value | held | {name: _both(held[name], value[name]) for name in held if name in value}
    elif keyword in ("items", "additionalProperties"):
        view[keyword] = _both(held, value)
    elif keyword == "required":
        view[keyword] = list(dict.fromkeys(value + held))
    elif keyword == "enum":
        view[keyword] = [item for item in held if item in value] or held
    elif keyword == "type":
        ours, theirs = types_of(view), types_of({"type": value})
        shared = [name for name in ours if name in theirs] or ["integer"] * ({"integer", "number"} <= {*ours, *theirs})
        view[keyword] = shared[0] if len(shared) == 1 else shared or held
    elif keyword in _LOWER_BOUNDS or keyword in _UPPER_BOUNDS:
        view[keyword] = (max if keyword in _LOWER_BOUNDS else min)(held, value)
    elif keyword in ALTERNATIVES:  # Two choices, each to be made.
        view["allOf"] = [*view.get("allOf", ()), {keyword: value}]


def _both(first: Any, second: Any) -> Any:
    if first is False or second is True or first == second:
        return first
    return second if first is True or second is False else {"allOf": [second, first]}


def _allow_required(view: Schema) -> None:
    """No value fits a closed object that requires a property which it forgot to list."""
    if forgotten := [name for name in view.get("required", ()) if name not in view["properties"]]:
        view["properties"] = view["properties"] | {name: {} for name in forgotten}


def _allow_null(view: Schema) -> None:
    if "type" in view and "null" not in types_of(view):
        view["type"] = [*types_of(view), "null"]
    if "const" in view:
        view["enum"] = [view.pop("const")]
    if "enum" in view and None not in view["enum"]:
        view["enum"] = [*view["enum"], None]
    for keyword in view.keys() & ALTERNATIVES:
        view[keyword] = [*view[keyword], _NULL]
