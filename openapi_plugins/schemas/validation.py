"""Checking a value against the whole of a schema, in words that let a model correct itself."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator
from decimal import Decimal
from fractions import Fraction
from typing import Any, TypeAlias

from jsonschema import Draft202012Validator, ValidationError, validators

from ..errors import choices
from ..request.files import is_content
from .rendering import clipped
from .views import Schema, SchemaViews, types_of

Path: TypeAlias = tuple[str | int, ...]
Keyword: TypeAlias = Callable[[Any, Any, Any, Any], Iterator[ValidationError]]
_STANDARD: dict[str, Any] = dict(Draft202012Validator.VALIDATORS)
_MOST_SHOWN = 200


class Validator:
    """jsonschema, looking at each schema through its view."""

    def __init__(self, views: SchemaViews) -> None:
        self._views = views
        own: dict[str, Keyword] = {
            "properties": _properties,
            "required": _required,
            "multipleOf": _multiple_of,
            "oneOf": self._one_of,
        }
        self._class = validators.create(
            meta_schema={},
            validators={keyword: self._on_view(check) for keyword, check in (_STANDARD | own).items()},
            type_checker=Draft202012Validator.TYPE_CHECKER,
            applicable_validators=lambda schema: views.view(schema).items(),  # type: ignore[arg-type]
        )

    def problems(self, value: Any, schema: Schema) -> Iterator[tuple[Path, str]]:
        """Each place in `value` that is wrong, and how."""
        try:
            for error in self._class(schema).iter_errors(value):
                yield from self._explain(error)
        except RecursionError:
            yield (), "is nested too deeply"

    def _on_view(self, check: Keyword) -> Keyword:
        def checked(validator: Any, setting: Any, value: Any, schema: Schema) -> Iterator[ValidationError]:
            view = self._views.view(schema)
            if not (view.get("format") == "binary" and is_content(value)):
                yield from check(validator, setting, value, view) or ()

        return checked

    def _one_of(self, validator: Any, branches: list[Schema], value: Any, view: Schema) -> Iterator[ValidationError]:
        """Real alternatives overlap, so fitting several is wrong only where each was asked for by keys of its own."""
        errors = [list(validator.descend(value, branch, schema_path=index)) for index, branch in enumerate(branches)]
        fitting = [branch for branch, found in zip(branches, errors, strict=True) if not found]
        if not fitting:
            yield ValidationError("fits no alternative", context=[error for found in errors for error in found])
        elif isinstance(value, dict):
            keys = [set(self._views.view(branch).get("required", ())) for branch in fitting]
            if set.union(*keys) not in keys:
                rivals = " or ".join(str(sorted(each - set.intersection(*keys))) for each in keys if each)
                yield ValidationError(f"mixes alternatives: give only one of {rivals}")

    def _explain(self, error: ValidationError) -> Iterator[tuple[Path, str]]:
        path = tuple(error.absolute_path)
        if not error.context:
            yield path, self._words(error)
            return
        by_branch: dict[Any, list[ValidationError]] = {}
        for inner in error.context:
            by_branch.setdefault(inner.relative_schema_path[0] if inner.relative_schema_path else None, []).append(
                inner
            )
        distance = min(map(_distance, by_branch.values()))
        nearest = [errors for errors in by_branch.values() if _distance(errors) == distance]
        if len(nearest) == 1:
            for inner in nearest[0]:
                yield from self._explain(inner)
            return
        reasons = (next(self._explain(errors[0])) for errors in nearest)
        told = dict.fromkeys(f"{'.'.join(map(str, at[len(path) :])) or 'it'} {words}" for at, words in reasons)
        yield path, f"fits none of its alternatives: {clipped(', or '.join(told), 3 * _MOST_SHOWN)}"

    def _words(self, error: ValidationError) -> str:
        keyword, setting, value = str(error.validator), error.validator_value, error.instance
        if keyword in ("required", "properties", "oneOf"):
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


def _distance(errors: list[ValidationError]) -> int:
    """How unlikely it is that the alternative with these errors was the one meant."""
    if any(error.validator == "type" and not error.path for error in errors):
        return 2
    return any(error.validator in ("const", "enum") and len(error.path) == 1 for error in errors)


def _shown(value: Any, length: int = _MOST_SHOWN) -> str:
    return clipped(json.dumps(value, default=lambda other: f"<{type(other).__name__}>", skipkeys=True), length)
