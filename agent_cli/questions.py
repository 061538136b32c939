"""A pending question, put to the person at the terminal."""

from __future__ import annotations

import json
from contextlib import suppress
from typing import Any

from agent_pipeline import Answer, PendingCall, SessionError
from agent_pipeline.kit import check_decisions

from . import terminal
from .keyboard import read_answer

_YES_OR_NO = {"y": True, "yes": True, "n": False, "no": False}


def ask(call: PendingCall) -> Answer | bool:
    """An object is asked for field by field. The questions are repeated until the answer fits, or is declined."""
    arguments = dict(call.arguments) if isinstance(call.arguments, dict) else {}
    question = arguments.pop("question", call.name)
    terminal.note(f"{question} {terminal.as_json(arguments)}" if arguments else str(question), "yellow")
    terminal.note("An empty line where an answer is needed declines.")
    schema = call.schema or {"type": "string"}
    while True:
        value: Any = {}
        for name, field in schema.get("properties", {}).items():
            if line := read_answer(_prompt(name, field)):
                value[name] = _value(line, field)
            elif "default" in field:
                value[name] = field["default"]
            elif name in schema.get("required", ()):
                return False
        if not schema.get("properties"):
            is_confirmation = schema.get("properties") == {}
            line = read_answer("Go on? [y]es or [N]o:" if is_confirmation else _prompt("Answer", schema))
            if not line or (is_confirmation and not _YES_OR_NO.get(line.lower())):
                return False
            value = {} if is_confirmation else _value(line, schema)
        try:
            check_decisions({call.id: Answer(value)}, [call])
        except SessionError as error:
            terminal.warn(str(error).replace(f"The decision on {call.id!r}", "The answer"))
        else:
            return Answer(value)


def _prompt(name: str, field: Any) -> str:
    kind = field.get("items", field)
    choices = kind.get("enum") or [one["const"] for one in kind.get("oneOf", kind.get("anyOf", ())) if "const" in one]
    hint = "y or n" if field.get("type") == "boolean" else ", ".join(map(str, choices))
    notes = "; ".join(filter(None, [field.get("description"), hint]))
    default = f" [{field['default']}]" if "default" in field else ""
    return f"{field.get('title', name)}{f' ({notes})' if notes else ''}{default}:"


def _value(line: str, field: Any) -> Any:
    kinds = [one.get("type") for one in (field, *field.get("anyOf", ()))]
    if "string" in kinds:
        return line
    if "boolean" in kinds and line.lower() in _YES_OR_NO:
        return _YES_OR_NO[line.lower()]
    if "array" in kinds and not line.startswith("["):
        return [_value(item.strip(), field.get("items", {})) for item in line.split(",")]
    with suppress(ValueError):
        return json.loads(line)
    return line
