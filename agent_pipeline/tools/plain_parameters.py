"""Parameters that are all strings, numbers or booleans, which need only pydantic's core.

To import the rest of pydantic and build a first schema with it takes a fifth of a process's start. What this gives is
the same as what pydantic would give.
"""

from __future__ import annotations

from collections.abc import Sequence
from inspect import Parameter
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pydantic_core import SchemaValidator

_JSON_TYPES = {str: "string", int: "integer", float: "number", bool: "boolean"}


def is_plain(parameter: Parameter) -> bool:
    kind = parameter.annotation
    if parameter.kind is Parameter.VAR_KEYWORD or type(kind) is not type or kind not in _JSON_TYPES:
        return False
    return parameter.default is Parameter.empty or type(parameter.default) is kind


def plain_schema(parameters: Sequence[Parameter]) -> dict[str, Any]:
    properties = {p.name: {**_default(p), "type": _JSON_TYPES[p.annotation]} for p in parameters}
    names = [parameter.name for parameter in parameters if not _default(parameter)]
    required = {"required": names} if names else {}
    return {"additionalProperties": False, "properties": properties, **required, "type": "object"}


def plain_validator(parameters: Sequence[Parameter]) -> SchemaValidator:
    """Gives the checked arguments as a dict."""
    from pydantic_core import SchemaValidator, core_schema

    def described(parameter: Parameter) -> core_schema.ArgumentsParameter:
        schema: Any = {"type": parameter.annotation.__name__}
        if default := _default(parameter):
            schema = core_schema.with_default_schema(schema, **default)
        return core_schema.arguments_parameter(parameter.name, schema, mode="keyword_only")

    arguments = core_schema.arguments_schema(list(map(described, parameters)))
    return SchemaValidator(core_schema.call_schema(arguments, dict))


def _default(parameter: Parameter) -> dict[str, Any]:
    return {} if parameter.default is Parameter.empty else {"default": parameter.default}
