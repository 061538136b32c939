"""Structured output: the schema that a model is asked for, and the reading of its answer."""

from __future__ import annotations

import json
import re
from functools import lru_cache
from typing import Any

from .errors import ModelError
from .messages import Message
from .pairing import REPAIR
from .responses import BaseResponse
from .schemas import describe_errors, json_schema

_FENCE = re.compile(r"```(?:json)?(.*)```", re.DOTALL | re.IGNORECASE)
_OPENING_FENCE = re.compile(r"\s*```(?:json)?", re.IGNORECASE)
# A server with no parser for reasoning leaves it in the text. The opening tag may have been part of the prompt.
_THINKING = re.compile(r'(?!\s*(?:[{\["]|```)).*?</think(?:ing)?>\s*', re.DOTALL)
_LINE_OF_JSON = re.compile(r"(\A|\n\n?)(?:```json\s*|```\n?)?[{\[]", re.IGNORECASE)
_MOST_REPAIRS = 2


class OutputFormat:
    """An `output_type` as vendors want it: a `name`, and a `schema` whose root is an object.

    Attributes:
        value_schema: The schema of the type itself. It differs from `schema` where the type is not an object.
    """

    def __init__(self, output_type: Any) -> None:
        from pydantic import TypeAdapter

        self._adapter: TypeAdapter[Any] = TypeAdapter(output_type)
        self.name = re.sub(r"[^A-Za-z0-9_-]", "_", getattr(output_type, "__name__", "answer"))[:64]
        self.value_schema = json_schema(self._adapter)
        self.schema = dict(self.value_schema)
        self._is_text = output_type is str
        self._boxed = self.schema.get("type") != "object"
        if self._boxed:
            definitions = {"$defs": self.schema.pop("$defs")} if "$defs" in self.schema else {}
            box = {"type": "object", "properties": {"value": self.schema}, "required": ["value"]}
            self.schema = box | {"additionalProperties": False} | definitions

    def parse(self, text: str) -> Any:
        """The answer as the output type, or a `ValueError` in words that a model can act on."""
        from pydantic import ValidationError

        words, text = _words_and_json(text)
        if self._is_text and _unboxed(text) == text:
            return words
        if fenced := _FENCE.fullmatch(text.strip()):
            text = fenced[1]
        try:
            return self._adapter.validate_json(_unboxed(text) if self._boxed else text)
        except ValidationError as error:
            raise ValueError(describe_errors(error)) from None

    def parse_partial(self, text: str) -> Any:
        """The beginning of an answer as plain JSON values, or `None` while there are none."""
        from pydantic_core import from_json

        words, text = _words_and_json(text)
        start = fence.end() if (fence := _OPENING_FENCE.match(text)) else 0
        try:
            value = from_json(text[start:].encode(errors="replace"), allow_partial="trailing-strings")
        except ValueError:
            return words if self._is_text and words else None
        return value.get("value") if self._boxed and isinstance(value, dict) and value.keys() <= {"value"} else value


class OutputRepair:
    """Checks the answers of one run against its output type, and asks for a valid one at most twice.

    Attributes:
        output: The last answer that was valid.
    """

    def __init__(self, output_type: Any) -> None:
        self.output: Any = None
        self._format = None if output_type is None else output_format(output_type)
        self._repairs = 0

    def request_for(self, answer: BaseResponse) -> Message | None:
        """The message that asks for a repair, or `None` if the answer is valid. A `ModelError` if it is hopeless."""
        try:
            self.output = self._format and self._format.parse(answer.text)
        except ValueError as error:
            assert self._format is not None
            if self._repairs == _MOST_REPAIRS or answer.finish_reason != "stop":
                raise ModelError(
                    f"The model gave no valid {self._format.name} after {self._repairs} repairs "
                    f"(finish reason: {answer.finish_reason}): {error}"
                ) from None
            self._repairs += 1
            request = f"That answer is not valid: {error}\nAnswer again, with only JSON that fits the schema."
            return Message("user", request, metadata={REPAIR: True})
        return None


def _words_and_json(answer: str) -> tuple[str, str]:
    """The answer without thinking, and its JSON. A model may first say what it will do, as before a search."""
    words = answer[thinking.end() :] if "</think" in answer and (thinking := _THINKING.match(answer)) else answer
    lines = list(_LINE_OF_JSON.finditer(text := words.strip()))
    # What it says first may be JSON too, where the schema is enforced on every message.
    line = next((line for line in reversed(lines) if line[1] == "\n\n"), lines[0] if lines else None)
    return words, words.lstrip()[line.end(1) :] if line and line.start() and not _is_json(text) else words


def _is_json(text: str) -> bool:
    try:
        json.loads(fenced[1] if (fenced := _FENCE.fullmatch(text)) else text)
    except (ValueError, RecursionError):
        return False
    return True


def _unboxed(text: str) -> str:
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        return text
    return json.dumps(value["value"]) if isinstance(value, dict) and value.keys() == {"value"} else text


@lru_cache(256)
def output_format(output_type: Any) -> OutputFormat:
    """The format for an `output_type`. It is made once for each type."""
    return OutputFormat(output_type)
