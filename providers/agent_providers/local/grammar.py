"""What the model may write, as a grammar in llguidance's dialect of Lark. The engine masks every other token."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from agent_pipeline import ChatContext, Tool

from .prompt import CALL_END, CALL_START, offered_tools

_ANY_TOOL = (None, "auto", "required")
_MOST_CALLS = 16
# What the grammar cannot express is left to validation, and with fixed spacing a model cannot pad for ever.
_GUIDANCE = {"lenient": True, "whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}
# Under a maximum of 100 the mask would turn 150 into 15. Without it the tool refuses, and the model learns why.
_BOUNDS = {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf", "maxLength", "maxItems"}


def reply_grammar(ctx: ChatContext, control_tokens: Mapping[str, int], *, thinks: bool) -> str | None:
    """The grammar of one reply, or `None` where any text will do."""

    def tag(text: str) -> str:
        return f"<[{control_tokens[text]}]>" if text in control_tokens else json.dumps(text)

    tools, choice = offered_tools(ctx), ctx.options.tool_choice
    if not tools and not ctx.output_format:
        return None
    rules = ["TEXT: /(?s:.+)/"]
    replies = []
    if not tools or choice in (None, "auto"):
        replies.append("answer")
        rules.append(f"answer: {_value(_closed(ctx.output_format.schema)) if ctx.output_format else 'TEXT'}")
    if tools:
        if not replies or ctx.output_format:
            rules.append(f"first: {tag(CALL_START)}")
        elif CALL_START in control_tokens:
            rules.append(f"first: TEXT? {tag(CALL_START)}")
        else:
            rules.append(f"first[lazy]: TEXT? {tag(CALL_START)}")
        more = f'("\\n" {tag(CALL_START)} call){{0,{_MOST_CALLS - 1}}}' if choice in _ANY_TOOL else ""
        replies.append(f"first call {more}")
        calls = " | ".join(tool.encoded("local-grammar", _call) for tool in _chosen(tools, choice))
        rules.append(f'call: "\\n" ({calls}) "\\n" {tag(CALL_END)}')
    thought = f"({tag('<think>')} TEXT {tag('</think>')} /\\n+/)? " if thinks and "<think>" in control_tokens else ""
    return "\n".join([f"start: {thought}({' | '.join(replies)})", *rules])


def _chosen(tools: Sequence[Tool], choice: str | None) -> Sequence[Tool]:
    if choice in _ANY_TOOL:
        return tools
    if chosen := [tool for tool in tools if tool.name == choice]:
        return chosen
    raise ValueError(f"tool_choice={choice!r} names no tool. There are: {', '.join(tool.name for tool in tools)}.")


def _call(tool: Tool) -> str:
    head = json.dumps(f'{{"name": "{tool.name}", "arguments": ')
    return f'{head} {_arguments(tool.parameters)} "}}"'


def _arguments(schema: dict[str, Any]) -> str:
    """The required arguments and then others in any order. Under `%json`, one that is passed over would be lost."""
    if "properties" not in schema or schema.get("additionalProperties"):
        return _value({"type": "object"})
    definitions = {"$defs": schema["$defs"]} if "$defs" in schema else {}
    members = {
        name: f"{json.dumps(json.dumps(name, ensure_ascii=False) + ': ')} {_value(_unbounded(value) | definitions)}"
        for name, value in schema["properties"].items()
    }
    required = [members.pop(name) for name in list(members) if name in schema.get("required", ())]
    body = ' ", " '.join(required)
    if members:
        optional = f"({' | '.join(members.values())})"
        more = f'(", " {optional}){{0,{len(members)}}}'
        body = f"{body} {more}" if required else f"({optional} {more})?"
    return f'"{{" {body} "}}"'


def _closed(schema: dict[str, Any]) -> dict[str, Any]:
    return {"additionalProperties": False} | schema if "properties" in schema else schema


def _unbounded(schema: Any) -> dict[str, Any]:
    kept = {key: value for key, value in schema.items() if key not in _BOUNDS} if isinstance(schema, dict) else {}
    return kept | ({"anyOf": list(map(_unbounded, kept["anyOf"]))} if "anyOf" in kept else {})


def _value(schema: dict[str, Any]) -> str:
    return f"%json {json.dumps(schema | {'x-guidance': _GUIDANCE})}"
