"""Structured output: the schema that a model is asked for, and the reading of its answer."""

from __future__ import annotations

import json
import re
from functools import lru_cache
from typing import Any

from .schemas import describe_errors, json_schema

_FENCE = re.compile(r"```(?:json)?(.*)```", re.DOTALL | re.IGNORECASE)


class OutputFormat:
    """An `output_type` as vendors want it: a `name`, and a `schema` whose root is an object."""

    def __init__(self, output_type: Any) -> None:
        from pydantic import TypeAdapter

        self._adapter: TypeAdapter[Any] = TypeAdapter(output_type)
        self.name = re.sub(r"[^A-Za-z0-9_-]", "_", getattr(output_type, "__name__", "answer"))[:64]
        self.schema = json_schema(self._adapter)
        self._is_text = output_type is str
        self._boxed = self.schema.get("type") != "object"
        if self._boxed:
            definitions = {"$defs": self.schema.pop("$defs")} if "$defs" in self.schema else {}
            box = {"type": "object", "properties": {"value": self.schema}, "required": ["value"]}
            self.schema = box | {"additionalProperties": False} | definitions

    def parse(self, text: str) -> Any:
        """The answer as the output type, or a `ValueError` in words that a model can act on."""
        from pydantic import ValidationError

        if self._is_text and _unboxed(text) == text:
            return text
        if fenced := _FENCE.fullmatch(text.strip()):
            text = fenced[1]
        try:
            return self._adapter.validate_json(_unboxed(text) if self._boxed else text)
        except ValidationError as error:
            raise ValueError(describe_errors(error)) from None


def _unboxed(text: str) -> str:
    try:
        value = json.loads(text)
    except ValueError:
        return text
    return json.dumps(value["value"]) if isinstance(value, dict) and value.keys() == {"value"} else text


@lru_cache(256)
def output_format(output_type: Any) -> OutputFormat:
    return OutputFormat(output_type)
