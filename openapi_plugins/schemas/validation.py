"""Checking a value against the whole of a schema, in words that let a model correct itself."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextvars import ContextVar
from decimal import Decimal
from fractions import Fraction
from functools import lru_cache
from itertools import islice
from typing import Any, TypeAlias

from jsonschema import Draft202012Validator, ValidationError, validators
from pydantic_core import SchemaError, SchemaValidator, core_schema

from ..errors import MOST_PROBLEMS, choices
from ..request.files import is_content
from .rendering import clipped
from .views import ALTERNATIVES, Schema, SchemaViews, types_of

Problem: TypeAlias = tuple[tuple[str | int, ...], str]
Keyword: TypeAlias = Callable[[Any, Any, Any, Any], Iterator[ValidationError]]
_STANDARD: dict[str, Any] = dict(Draft202012Validator.VALIDATORS)
_MOST_SHOWN = 200
# By the ids of a choice and a value. Each alternative of a tree's node asks about the same children, so without
# these the work would multiply with every level.
_verdicts: ContextVar[dict[tuple[int, int], list[Problem]]] = ContextVar("verdicts")


class Validator:
    """jsonschema, looking at each schema through its view."""

    def __init__(self, views: SchemaViews) -> None:
        self._views = views
        own: dict[str, Keyword] = {
            "properties": _properties,
            "required": _required,
            "multipleOf": _multiple_of,
            "pattern": _pattern,
            "uniqueItems": _unique_items,
            "oneOf": self._choice,
            "anyOf": self._choice,
        }
        self._class = validators.create(
            meta_schema={},
            validators={keyword: self._on_view(check) for keyword, check in (_STANDARD | own).items()},
            type_checker=Draft202012Validator.TYPE_CHECKER,
            applicable_validators=lambda schema: views.view(schema).items(),  # type: ignore[arg-type]
        )

    def problems(self, value: Any, schema: Schema) -> list[Problem]:
        """The first places in `value` that are wrong, and how."""
        token = _verdicts.set({})
        try:
            return self._explain(self._class(schema).iter_errors(value))
        except RecursionError:
            return [((), "is nested too deeply")]
        finally:
            _verdicts.reset(token)

    def _on_view(self, check: Keyword) -> Keyword:
        def checked(validator: Any, setting: Any, value: Any, schema: Schema) -> Iterator[ValidationError]:
            view = self._views.view(schema)
            if not (view.get("format") == "binary" and is_content(value)):
                yield from check(validator, setting, value, view) or ()

        return checked

    def _choice(self, validator: Any, branches: list[Schema], value: Any, view: Schema) -> Iterator[ValidationError]:
        verdicts, key = _verdicts.get(), (id(branches), id(value))
        if key not in verdicts:
            verdicts[key] = self._verdict(validator, branches, value, is_exclusive=branches is view.get("oneOf"))
        return (ValidationError(words, path=path) for path, words in verdicts[key])

    def _verdict(self, validator: Any, branches: list[Schema], value: Any, *, is_exclusive: bool) -> list[Problem]:
        """Real alternatives overlap, so fitting several is wrong only where each was asked for by keys of its own."""
        failures, keys = [], []
        for branch in branches:
            if errors := list(validator.descend(value, branch)):
                failures.append(errors)
            elif is_exclusive and isinstance(value, dict):
                keys.append(set(self._views.view(branch).get("required", ())))
            else:
                return []
        if not keys:
            return self._nearest(failures)
        if set.union(*keys) in keys:
            return []
        rivals = " or ".join(str(sorted(each - set.intersection(*keys))) for each in keys if each)
        return [((), f"mixes alternatives: give only one of {rivals}")]

    def _nearest(self, failures: list[list[ValidationError]]) -> list[Problem]:
        """What is wrong by the alternatives that were most likely meant."""
        distance = min(map(_distance, failures))
        nearest = [errors for errors in failures if _distance(errors) == distance]
        if len(nearest) == 1:
            return self._explain(nearest[0])
        reasons = self._explain(errors[0] for errors in nearest)
        told = dict.fromkeys(f"{'.'.join(map(str, path)) or 'it'} {words}" for path, words in reasons)
        return [((), f"fits none of its alternatives: {clipped(', or '.join(told), 3 * _MOST_SHOWN)}")]

    def _explain(self, errors: Iterable[ValidationError]) -> list[Problem]:
        return [(tuple(error.path), self._words(error)) for error in islice(errors, MOST_PROBLEMS)]

    def _words(self, error: ValidationError) -> str:
        keyword, setting, value = str(error.validator), error.validator_value, error.instance
        if keyword in ("required", "properties", *ALTERNATIVES):
            return error.message
        if keyword == "type":
            return f"must be of type {' or '.join(types_of({'type': setting}))}, not {_shown(value)}"
        if keyword in ("enum", "const"):
            return f"must be {'one of ' * (keyword == 'enum')}{_shown(setting, 5 * _MOST_SHOWN)}, not {_shown(value)}"
        if keyword == "additionalProperties" and isinstance(error.schema, dict) and isinstance(value, dict):
            known = [name for name, s in self._views.view(error.schema).get("properties", {}).items() if s is not False]
            unknown = next(name for name in value if name not in known)
            return f"has the unknown key {_shown(unknown)}. {choices(str(unknown), known).rstrip('.')}"
        if error.validator is None:
            return "is not allowed"
        return f"is {_shown(value)}, which breaks {keyword}: {_shown(setting)}"


def _properties(validator: Any, properties: Schema, value: Any, view: Schema) -> Iterator[ValidationError]:
    for name in value if isinstance(value, dict) else ():
        if properties.get(name) is False:
            yield ValidationError("cannot be set: leave it out", path=[name])
        elif name in properties:
            yield from validator.descend(value[name], properties[name], path=name, schema_path=name)


def _required(validator: Any, names: list[str], value: Any, view: Schema) -> Iterator[ValidationError]:
    if isinstance(value, dict):
        yield from (ValidationError("is required", path=[name]) for name in names if name not in value)


def _multiple_of(validator: Any, step: float, value: Any, view: Schema) -> Iterator[ValidationError]:
    """In decimal, where 19.99 is a multiple of 0.01."""
    if (
        validator.is_type(value, "number")
        and Decimal(value).is_finite()
        and Fraction(repr(value)) % Fraction(repr(step))
    ):
        yield ValidationError("is not a multiple")


def _unique_items(validator: Any, is_wanted: bool, value: Any, view: Schema) -> Iterator[ValidationError]:
    """In linear time. jsonschema compares each object with every other."""
    if is_wanted and isinstance(value, list) and len(set(map(_hashable, value))) < len(value):
        yield ValidationError("has an item twice")


def _hashable(value: Any) -> Hashable:
    """Equal where JSON Schema counts the values as equal: 1 is 1.0, but not true."""
    if isinstance(value, dict):
        return frozenset((key, _hashable(member)) for key, member in value.items())
    if isinstance(value, list):
        return tuple(map(_hashable, value))
    return (isinstance(value, bool), value) if isinstance(value, Hashable) else id(value)


def _pattern(validator: Any, pattern: str, value: Any, view: Schema) -> Iterator[ValidationError]:
    if isinstance(value, str) and not _matcher(pattern)(value):
        yield ValidationError("does not match")


@lru_cache(1024)
def _matcher(pattern: str) -> Callable[[str], object]:
    """pydantic's engine takes linear time. Under `re`, a real pattern such as `^(\\w+ ?)*$` hangs on one wrong name."""
    plain = re.sub(r"\\([<>])|(\\.)", r"\1\2", pattern)  # It would read \< as the start of a word.
    try:
        return SchemaValidator(core_schema.str_schema(pattern=plain)).isinstance_python
    except SchemaError:  # It has no look-around and no back-references.
        return re.compile(pattern).search


def _distance(errors: list[ValidationError]) -> int:
    """How unlikely it is that the alternative with these errors was the one meant."""
    if any(error.validator == "type" and not error.path for error in errors):
        return 2
    return any(error.validator in ("const", "enum") and len(error.path) == 1 for error in errors)


def _shown(value: Any, length: int = _MOST_SHOWN) -> str:
    return clipped(json.dumps(value, default=lambda other: f"<{type(other).__name__}>", skipkeys=True), length)
