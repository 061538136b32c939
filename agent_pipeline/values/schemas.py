"""pydantic's schemas and complaints, as a model should see them."""

from __future__ import annotations

import re
from collections.abc import Mapping
from functools import cache
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pydantic import TypeAdapter, ValidationError
    from pydantic.json_schema import GenerateJsonSchema

_MOST_ERRORS = 10


def json_schema(adapter: TypeAdapter[Any], *, as_written: bool = False) -> dict[str, Any]:
    """The schema of what is accepted. `as_written` gives that of what is put out, where aliases and fields differ."""
    schema = adapter.json_schema(schema_generator=_generator(), mode="serialization" if as_written else "validation")
    # A recursive model comes as a bare reference, and vendors want to see an object at the root.
    if reference := schema.pop("$ref", None):
        schema |= schema["$defs"][reference.rpartition("/")[2]]
    return schema


@cache
def _generator() -> type[GenerateJsonSchema]:
    from pydantic.json_schema import GenerateJsonSchema

    class WithoutFieldTitles(GenerateJsonSchema):
        """A title that repeats the field's name costs tokens and says nothing."""

        def field_title_should_be_set(self, schema: Any) -> bool:
            return False

    return WithoutFieldTitles


def describe_errors(error: ValidationError) -> str:
    problems = error.errors(include_url=False, include_input=False)[:_MOST_ERRORS]
    return "; ".join(f"{'.'.join(map(str, p['loc']))}: {p['msg']}" if p["loc"] else p["msg"] for p in problems)


def schema_violation(value: Any, schema: Mapping[str, Any]) -> str | None:
    """What is most wrong with a JSON value, or `None` if it fits the schema."""
    from jsonschema import Draft202012Validator
    from jsonschema.exceptions import best_match
    from referencing import Registry
    from referencing.exceptions import Unresolvable

    try:
        # With an empty registry, a reference to another document is never fetched.
        error = best_match(Draft202012Validator(schema, registry=Registry()).iter_errors(value))
    except (re.error, Unresolvable):  # The schema cannot be applied here, which is not the value's fault.
        return None
    return error and f"{'.'.join(map(str, error.absolute_path)) or 'the value'}: {error.message[:300]}"
