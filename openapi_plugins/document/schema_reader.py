"""Schemas of every OpenAPI version, flaws included, as valid JSON Schema 2020-12 that refers to one table."""

from __future__ import annotations

import json
import math
import re
import warnings
from collections import defaultdict, deque
from contextlib import suppress
from functools import lru_cache
from itertools import islice
from pathlib import PurePosixPath
from typing import Any

from ..schemas.views import (
    ALTERNATIVES,
    REFERENCE,
    SCHEMA_LISTS,
    SCHEMA_MAPS,
    SINGLE_SCHEMAS,
    Schema,
    SchemaViews,
    types_of,
)
from .families import Children, Family, mapping_of, tag_of
from .files import Flaw
from .nodes import Node, as_text, letters

_TYPES: dict[str, type | tuple[type, ...]] = {
    "string": str,
    "integer": int,
    "number": (int, float),
    "boolean": bool,
    "array": list,
    "object": dict,
    "null": type(None),
}
_TYPE_SYNONYMS = {
    synonym: name
    for name, synonyms in {
        "string": "file binary str text date datetime date-time uuid",
        "integer": "int long int32 int64",
        "number": "float double decimal",
        "boolean": "bool",
        "array": "list",
        "object": "dict map",
        "null": "none",
    }.items()
    for synonym in (name, *synonyms.split())
}
_TEXTS = {"description", "title", "format", "contentMediaType", "contentEncoding"}
_FLAGS = {"nullable", "x-nullable", "readOnly", "writeOnly", "deprecated", "uniqueItems"}
_BOUNDS = {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"}
_COUNTS = {end + what for end in ("min", "max") for what in ("Length", "Items", "Properties", "Contains")}
_BESIDE_OLD_REFERENCES = {"$ref", "description", "nullable", "x-nullable", "readOnly", "writeOnly", "deprecated"}
_UNUSED = {"xml", "externalDocs", "discriminator", "definitions", "additionalItems", "unevaluatedItems", "id"}
_OLD_BOOLEANS = {"yes": True, "on": True, "no": False, "off": False}  # Those of YAML 1.1.
_MOST_EXAMPLES = 2


class SchemaReader:
    """`table` gets each schema that is referred to."""

    def __init__(self, version: str) -> None:
        self.table: dict[str, Schema] = {}
        self.has_tags = False
        self._is_swagger = version < "3"
        self._has_old_references = version < "3.1"  # Then the keywords beside a $ref do not apply.
        self._references: dict[int, str] = {}
        self._read_before: dict[int, tuple[Node, Schema]] = {}
        self._waiting: deque[tuple[str, Node]] = deque()
        self._children = Children()
        self._families: dict[str, Family] = {}

    def read(self, node: Node) -> Schema:
        if not node:
            return {}
        if id(node.value) not in self._read_before:  # Many operations may share one response.
            self._read_before[id(node.value)] = node, self._read(node)
        while self._waiting:  # Not by recursion, since a chain of references can be of any length.
            name, target = self._waiting.popleft()
            self.table[name] = self._read(target)
        while self._families:  # Now that all their members are in the table.
            name, family = self._families.popitem()
            self.table[name] = family.schema(SchemaViews(self.table, hidden=""))
        return dict(self._read_before[id(node.value)][1])

    def _read(self, node: Node) -> Schema:
        raw = node.value
        if isinstance(raw, bool):
            return {} if raw else {"not": {}}
        if not isinstance(raw, dict):
            node.warn("a schema was expected; any value is taken")
            return {}
        keywords = [*raw]
        if self._has_old_references and "$ref" in raw:
            keywords = [keyword for keyword in raw if keyword in _BESIDE_OLD_REFERENCES]
        schema: Schema = {}
        for keyword in keywords:
            if _is_sound(keyword, raw[keyword]):
                schema[keyword] = raw[keyword]
                continue
            try:
                schema |= self._keyword(keyword, node[keyword])
            except Flaw as flaw:
                node[keyword].warn(f"{flaw}; it is ignored")
        if "title" in schema and letters(schema["title"]) == letters(str(node.key)):
            del schema["title"]  # It only repeats the property's name.
        _mend_bounds(schema)
        _mend_values(schema, node)
        if raw.get("type") == "file":
            if not self._is_swagger:
                node["type"].warn("'file' is read as a string of format binary")
            schema["format"] = "binary"
        if "properties" in schema:
            _lift_required(schema, node["properties"])
        if "discriminator" in raw:
            self._discriminate(schema, node["discriminator"])
        return schema

    def _discriminate(self, schema: Schema, node: Node) -> None:
        """Give each alternative the values that stand for it, which nothing else would tell the model."""
        name, values = node["propertyName"].text(), defaultdict[str, list[str]](list)
        branches = [branch for key in ALTERNATIVES for branch in schema.get(key, ()) if "$ref" in branch]
        if name and schema.keys() & ALTERNATIVES:
            schema["discriminator"], self.has_tags = name, True
        for value, target in mapping_of(node) if name and branches else ():
            values[self._refer(target)].append(value)
        for branch in branches:
            if branch["$ref"] in values:
                branch["properties"] = branch.get("properties", {}) | {name: {"enum": values[branch["$ref"]]}}
            elif name:  # By the specification, it is the schema's name. Many servers differ, so this is only a hint.
                branch["title"] = branch["$ref"].removeprefix(REFERENCE)

    def _keyword(self, keyword: str, node: Node) -> Schema:
        value = node.value
        if keyword in _TEXTS:
            return {keyword: text} if (text := node.text()) else {}
        if keyword == "type":
            return _type(node)
        if keyword in ("$ref", "$dynamicRef"):
            return {"$ref": self._refer_from(node, node.target(node.text()))}
        if keyword == "$recursiveRef":
            anchors = [each for each in node.lineage() if each["$recursiveAnchor"].value is True]
            return {"$ref": self._refer(anchors[0])} if anchors else {}
        if keyword in SCHEMA_MAPS:
            if not isinstance(value, dict) or isinstance(value.get("$ref"), str):
                members = node.entries()
            else:
                members = [(name, node[name]) for name in value]
            usable = [(name, sub) for name, sub in members if keyword != "patternProperties" or _compiles(name)]
            return {keyword: {name: self._read(member) for name, member in usable}}
        if keyword in SCHEMA_LISTS or (keyword == "items" and isinstance(value, list)):
            schemas = [self._read(item) for item in node.items()]
            if keyword == "items" and len(schemas) == 1:
                return {"items": schemas[0]}
            return {"prefixItems" if keyword == "items" else keyword: schemas} if schemas else {}
        if keyword in SINGLE_SCHEMAS:
            return {keyword: value if isinstance(value, bool) else self._read(node)}
        return _plain_keyword(keyword, node)

    def _refer_from(self, reference: Node, target: Node) -> str:
        """A parent stands for any of its children, except to the children themselves and in a tagged union."""
        if not (children := self._children.of(target)):
            return self._refer(target)
        owners = list(islice(reference.lineage(), 4))
        is_heir = any(owner.value is child.value for owner in owners[3:] for _, child in children)
        if (is_heir and owners[2].key == "allOf") or any(
            owner["discriminator"] for owner in owners[3:] if owners[2].key in ALTERNATIVES
        ):
            return self._refer(target)
        parent = self._refer(target)
        if (name := parent.removeprefix(REFERENCE) + ".any") not in self.table:
            self.table[name] = {}
            references = {value: {"$ref": self._refer(child)} for value, child in children}
            self._families[name] = Family(tag_of(target), {"$ref": parent}, references)
        return REFERENCE + name

    def _refer(self, target: Node) -> str:
        if id(target.value) not in self._references:
            name = re.sub(r"[^A-Za-z0-9_.-]+", "_", str(target.key) or PurePosixPath(target.file.name).stem)[:100]
            while not name or name in self.table:
                name += f"_{len(self.table)}"
            self.table[name] = {}
            self._references[id(target.value)] = REFERENCE + name
            self._waiting.append((name, target))
        return self._references[id(target.value)]


def _is_sound(keyword: str, value: Any) -> bool:
    """Most of a document is these few cases, which need no closer look."""
    if type(value) is str:
        return value in _TYPES if keyword == "type" else keyword in _TEXTS and value.isascii() and value[-1:] > " "
    return (value is True and keyword == "nullable") or (type(value) is int and keyword in _COUNTS and value >= 0)


def _plain_keyword(keyword: str, node: Node) -> Schema:
    """A keyword that holds no schema."""
    value = node.value
    if keyword in _FLAGS:
        return {keyword.removeprefix("x-"): True} if node.flag() else {}
    if keyword in ("const", "default"):
        return {keyword: value}
    if keyword == "example" or (keyword == "examples" and isinstance(value, list)):
        return {"examples": [value] if keyword == "example" else value[:_MOST_EXAMPLES]}
    if keyword == "enum":
        if not (isinstance(value, list) and value):
            raise Flaw("a list of values was expected")
        return {"enum": value}
    if keyword == "required":
        return {"required": list(dict.fromkeys(node.texts()))} if isinstance(value, list) and value else {}
    if keyword == "dependentRequired":
        return {keyword: {name: list(dict.fromkeys(names.texts())) for name, names in node.entries()}}
    if keyword == "pattern":
        pattern = re.sub(r"^/(\^.*)/[gu]*$", r"\1", as_text(value))  # As JavaScript writes it.
        if not (isinstance(value, str) and _compiles(pattern)):
            raise Flaw("Python cannot read this pattern")
        return {"pattern": pattern}
    if keyword in _BOUNDS or keyword in _COUNTS:
        return {keyword: _number(keyword, value)}
    if keyword in _UNUSED or keyword == "examples" or keyword.startswith(("x-", "$")):
        return {}
    raise Flaw("this key does not belong in a schema")


def _type(node: Node) -> Schema:
    written = node.value if isinstance(node.value, list) else [node.value]
    names = [_TYPE_SYNONYMS.get(as_text(name).lower()) for name in written]
    if not (names and all(names)) or node.value is None:
        raise Flaw(f"{node.value!r} is not a type")
    if names != written and node.value != "file":
        node.warn(f"{node.value!r} is read as {' or '.join(map(str, names))}")
    return {"type": names[0] if len(set(names)) == 1 else list(dict.fromkeys(names))}


def _number(keyword: str, value: Any) -> Any:
    if isinstance(value, bool) and keyword.startswith("exclusive"):
        return value
    number = _converted(value, ["integer" if keyword in _COUNTS else "number"])
    if not _has_type(number, ["number"]) or abs(number) == math.inf or number != number:
        raise Flaw("a number was expected")
    if (keyword in _COUNTS and (number < 0 or number % 1)) or (keyword == "multipleOf" and number <= 0):
        raise Flaw(f"{number} is out of range")
    return number


@lru_cache(4096)
def _compiles(pattern: str) -> bool:
    with warnings.catch_warnings(action="ignore"), suppress(re.error, OverflowError, RecursionError):
        return bool(re.compile(pattern))
    return False


def _mend_bounds(schema: Schema) -> None:
    """Before 3.1, `exclusiveMinimum` was a flag on `minimum`."""
    for exclusive, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
        if isinstance(schema.get(exclusive), bool) and schema.pop(exclusive) and bound in schema:
            schema[exclusive] = schema.pop(bound)


def _mend_values(schema: Schema, node: Node) -> None:
    """Give `enum` and `default` the type that the schema declares."""
    if not (("enum" in schema or "default" in schema) and (types := types_of(schema))):
        return
    if "default" in schema:
        schema["default"] = _converted(schema["default"], types)
        if not _has_type(schema["default"], types):
            if schema["default"] not in (None, ""):
                node["default"].warn(f"the default is not of type {' or '.join(types)}, so it is ignored")
            del schema["default"]
    if all(value is None or _has_type(value, types) for value in schema.get("enum", ())):
        return
    values = [_converted(value, types) for value in schema.pop("enum")]
    if "array" in types and isinstance(schema.setdefault("items", {}), dict):
        node["enum"].warn("the values are not lists, so they are read as those of the items")
        schema["items"] = {"enum": [_converted(value, types_of(schema["items"])) for value in values]} | schema["items"]
    elif all(value is None or _has_type(value, types) for value in values):
        node["enum"].warn(f"the values are read as {' or '.join(types)}, which is the declared type")
        schema["enum"] = values
    else:
        node["enum"].warn(f"the values cannot be {' or '.join(types)}, so the type is ignored")
        schema["enum"] = values
        del schema["type"]


def _lift_required(schema: Schema, properties: Node) -> None:
    for name, raw in properties.value.items() if isinstance(properties.value, dict) else ():
        if isinstance(raw, dict) and raw.get("required") is True and name not in schema.setdefault("required", []):
            properties[name].warn("'required: true' is read as an entry in the object's own 'required'")
            schema["required"].append(name)


def _has_type(value: Any, types: list[str]) -> bool:
    if isinstance(value, bool):
        return "boolean" in types
    return any(isinstance(value, _TYPES[name]) for name in types)


def _converted(value: Any, types: list[str]) -> Any:
    """The value as one of the types, where it has an obvious reading as one."""
    if value is None or isinstance(value, dict | list) or _has_type(value, types):
        return value
    if "string" in types:
        return as_text(value)
    if "boolean" in types and isinstance(value, str) and value.lower() in _OLD_BOOLEANS:
        return _OLD_BOOLEANS[value.lower()]
    with suppress(ValueError, RecursionError):
        parsed = json.loads(value.lower(), parse_constant=str) if isinstance(value, str) else value
        if isinstance(parsed, float) and parsed.is_integer():
            parsed = int(parsed)
        if isinstance(parsed, int | float) and _has_type(parsed, types):
            return parsed
    return value
