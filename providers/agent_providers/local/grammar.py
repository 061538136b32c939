"""What the model may write, as a grammar in llguidance's dialect of Lark. The engine masks every other token."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from agent_pipeline import ChatContext, Tool

from .options import offered_tools, thinks
from .prompt import CALL_END, CALL_START

_MOST_CALLS = 8
# What the grammar cannot express is left to validation, and with fixed spacing a model cannot pad for ever.
_GUIDANCE = {"lenient": True, "whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}
# Under a maximum of 100 the mask would turn 150 into 15. Without it the tool refuses, and the model learns why.
_BOUNDS = {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf", "maxLength", "maxItems"}


def reply_grammar(ctx: ChatContext, demanded: Sequence[Tool], control_tokens: Mapping[str, int]) -> str | None:
    """The grammar of one reply, or `None` where any text will do. With `demanded`, it is a call to one of those."""

    def tag(text: str) -> str:
        return f"<[{control_tokens[text]}]>" if text in control_tokens else json.dumps(text)

    tools, output = demanded or offered_tools(ctx), ctx.output_format
    if not tools and not output:
        return None
    replies = [] if demanded else [_value(_closed(output.schema)) if output else "TEXT"]
    rules = ["TEXT: /(?s:.+)/"]
    if tools:
        more = f'("\\n" {tag(CALL_START)} call){{0,{_MOST_CALLS - 1}}}' if len(demanded) != 1 else ""
        replies.append(f"opening call {more}")
        if demanded or output:
            rules.append(f"opening: {tag(CALL_START)}")
        else:  # A tag that is spelled out would be swallowed by the text, unless the match is lazy.
            rules.append(f"opening{'' if CALL_START in control_tokens else '[lazy]'}: TEXT? {tag(CALL_START)}")
        calls = " | ".join(tool.encoded("local-grammar", _call) for tool in tools)
        rules.append(f'call: "\\n" ({calls}) "\\n" {tag(CALL_END)}')
    thinking = thinks(ctx) and "<think>" in control_tokens
    thought = f"({tag('<think>')} TEXT {tag('</think>')} /\\n+/)? " if thinking else ""
    return "\n".join([f"start: {thought}({' | '.join(replies)})", *rules])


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
