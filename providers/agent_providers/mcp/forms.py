"""Our pending calls as MCP's forms, which hold only flat fields, and the filled-in forms as decisions."""

from __future__ import annotations

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from mcp import types

from agent_pipeline import Answer, Approve, PendingCall, Refuse

from ..remote.content import encodable

_SIMPLE_TYPES = ("string", "number", "integer", "boolean")
_FORMATS = ("email", "uri", "date", "date-time")


class Form:
    """An answer that is not a flat object goes in the one field `answer`, as JSON if it is not simple either."""

    def __init__(self, call: PendingCall, description: str = "") -> None:
        self._call = call
        self._description = description
        self._schema = dict(call.schema or {"type": "string"})
        fields = {name: self._field(field) for name, field in self._schema.get("properties", {}).items()}
        self._fields = fields if fields and all(fields.values()) else None
        self._single = self._field(self._schema)

    def request(self) -> types.ElicitRequestFormParams:
        call, schema = self._call, dict[str, Any](type="object", properties={})
        arguments = dict(call.arguments) if isinstance(call.arguments, dict) else {}
        if not call.is_question:  # All of the arguments, however long: this is what the user agrees to.
            message = f"Allow {call.name}? {json.dumps(arguments, ensure_ascii=False)}"
            return types.ElicitRequestFormParams(message=encodable(message), requested_schema=schema)
        question = arguments.pop("question", None) or self._description or call.name
        message = f"{question} {json.dumps(arguments, ensure_ascii=False)}" if arguments else str(question)
        if self._fields:
            schema |= {"properties": self._fields, "required": self._schema.get("required", [])}
        else:
            as_json = {"type": "string", "description": f"JSON that fits this schema: {json.dumps(self._schema)}"}
            schema |= {"properties": {"answer": self._single or as_json}, "required": ["answer"]}
        return types.ElicitRequestFormParams(message=encodable(message), requested_schema=schema)

    def decision(self, reply: types.ElicitResult, user: str | None) -> Approve | Refuse | Answer:
        if reply.action != "accept":
            return Refuse(by=user)
        if not self._call.is_question:
            return Approve(by=user)
        value: Any = reply.content or {}
        if not self._fields:
            value = value.get("answer")
            with suppress(ValueError, TypeError):  # What is not JSON fails the check against the schema.
                value = value if self._single else json.loads(value)
        return Answer(value, by=user)

    def _field(self, schema: Any) -> dict[str, Any] | None:
        """The schema as a form's field, or `None` if no field can hold it."""
        field = self._resolved(schema)
        if field.get("type") == "array":  # Only a choice of several texts.
            items = self._resolved(field.get("items"))
            is_choice = "anyOf" in items and all("const" in choice for choice in items["anyOf"])
            is_choice = is_choice or ("enum" in items and items.get("type") == "string")
            return field | {"items": items} if is_choice else None
        if field.get("format") not in _FORMATS:
            field.pop("format", None)
        return field if field.get("type") in _SIMPLE_TYPES else None

    def _resolved(self, schema: Any) -> dict[str, Any]:
        """The schema with its `$ref` followed and `null` taken out. In a form, an optional field is left empty."""
        if not isinstance(schema, Mapping):
            return {}
        field = {key: value for key, value in schema.items() if value is not None}
        if len(kinds := [kind for kind in field.get("anyOf", ()) if kind != {"type": "null"}]) == 1:
            field = {key: value for key, value in (kinds[0] | field).items() if key != "anyOf"}
        named: dict[str, Any] = self._schema.get("$defs", {}).get(field.pop("$ref", "").rpartition("/")[2], {})
        return named | field
