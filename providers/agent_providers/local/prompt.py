"""A conversation as plain turns of text, which the engine puts through the model's chat template.

Templates cannot be trusted with tools: some drop them, and some drop earlier calls. So tools, calls and results are
written into the text here, in the tagged form that SmolLM3 and many other open models are trained on.
"""

import json
import re
from collections.abc import Iterable, Sequence
from itertools import groupby

from agent_pipeline import ChatContext, Media, Message, ModelError, Part, Text, Tool, ToolCall, ToolResult

from .guesses import notes_on_results
from .options import offered_tools, thinks

CALL_START, CALL_END = "<tool_call>", "</tool_call>"
# Without this switch, SmolLM3's template adds the date, so that the same request acts differently from day to day.
_ONLY_OUR_SYSTEM_TURN = "/system_override"

# Small models follow an example far better than a rule. Its subject is one that no agent is likely to have.
_TOOL_GUIDE = """\
### Tools

You can call functions, one or several, to carry out what the user asks.
Their signatures are listed in the <tools></tools> XML tags:

<tools>
%s
</tools>

To call a function, reply with a json object of its name and arguments inside <tool_call></tool_call> XML tags.
Pass only the arguments that the user asked for. Never guess an id: if the user gives a name, look its id up first.
When the results are in and nothing is left to do, answer in one or two plain sentences.
If no function is needed, answer from what you know.

An example with other functions:
User: Move the otter to pen 5.
Assistant: <tool_call>
{"name": "list_animals", "arguments": {}}
</tool_call>
User: <tool_response>
[{"id": 71, "name": "Yak", "pen": 2, "fed": true}, {"id": 86, "name": "Otter", "pen": 3, "fed": false}]
</tool_response>
Assistant: <tool_call>
{"name": "update_animal", "arguments": {"id": 86, "pen": 5}}
</tool_call>
User: <tool_response>
{"id": 86, "name": "Otter", "pen": 5, "fed": false}
</tool_response>
Assistant: The otter is now in pen 5."""


def refuse_media(messages: Sequence[Message]) -> None:
    """Media in the new input is an error. Elsewhere it becomes a note, or the session could never go on."""
    for message in reversed(messages):
        if message.role == "assistant":
            return
        for part in message.parts:
            if isinstance(part, Media) and not _is_text(part):
                raise ModelError(f"LocalClient reads only text, so it cannot take {part!r}. Use a hosted model.")


class Prompt:
    """Writes turns for a model with the given control tokens and chat template."""

    def __init__(self, control_tokens: Iterable[str], chat_template: str) -> None:
        self._can_override = _ONLY_OUR_SYSTEM_TURN in chat_template
        self._control = re.compile(
            "|".join(map(re.escape, {*control_tokens, CALL_START, CALL_END, "</tool_response>"}))
        )

    def turns(self, ctx: ChatContext) -> list[dict[str, str]]:
        """One system turn at most, and then the two other roles in alternation, as strict templates demand."""
        system = [self._inert(ctx.instructions), *(self._text(m) for m in ctx.messages if m.role == "system")]
        if tools := offered_tools(ctx):
            system.append(_TOOL_GUIDE % self._inert("\n".join(tool.encoded("local", _describe) for tool in tools)))
        if output := ctx.output_format:
            system.append(f"Give your final answer as JSON with this schema:\n{self._inert(_json(output.schema))}")
        if tools and self._can_override and not thinks(ctx):  # It would also drop the line that turns thinking on.
            system.append(_ONLY_OUR_SYSTEM_TURN)
        turns = [{"role": "system", "content": "\n\n".join(filter(None, system))}] if any(system) else []
        others = (message for message in ctx.messages if message.role != "system")
        notes: list[str] = []
        for role, group in groupby(others, lambda message: "assistant" if message.role == "assistant" else "user"):
            messages = list(group)
            turns.append({"role": role, "content": "\n".join([*map(self._text, messages), *map(self._inert, notes)])})
            notes = notes_on_results(messages[-1])
        return turns

    def _text(self, message: Message) -> str:
        return "\n".join(filter(None, map(self._part, message.parts)))

    def _part(self, part: Part) -> str:
        match part:
            case Text():
                return self._inert(part.text)
            case ToolCall():
                call = self._inert(_json({"name": part.name, "arguments": part.arguments}))
                return f"{CALL_START}\n{call}\n{CALL_END}"
            case ToolResult():
                content = ("Error: " if part.is_error else "") + "\n".join(map(self._part, part.parts))
                return f"<tool_response>\n{content}\n</tool_response>"
            case Media(data=bytes(data)) if _is_text(part):
                return self._inert(data.decode("utf-8-sig", "replace"))
            case Media():
                return self._inert(f"[{part!r} is left out: this model reads only text.]")
        return ""

    def _inert(self, text: str) -> str:
        """A zero-width space keeps a text such as <|im_end|> from ending the turn and beginning a forged one."""
        return self._control.sub(lambda token: f"{token[0][0]}\u200b{token[0][1:]}", text)


def _is_text(media: Media) -> bool:
    return media.data is not None and media.media_type.startswith(("text/", "application/json"))


def _describe(tool: Tool) -> str:
    return _json({"name": tool.name, "description": tool.description, "parameters": tool.parameters})


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
