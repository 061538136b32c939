"""Fits a conversation that any vendors have taken part in to the rules of one.

Each message is fitted and encoded by itself, once. That makes a long conversation cheap to send again, and keeps its
bytes the same from turn to turn, which is what a vendor's prompt cache needs.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise, takewhile
from typing import NamedTuple, TypeAlias

from agent_pipeline import ChatContext, Media, Message, Part, Reasoning, Role, Text, Tool, ToolCall, ToolResult

from .bodies import Json, to_json
from .media import MediaRules, Unfit, label, note
from .names import fitted_id, fitted_name
from .schemas import object_schema

_NO_WORDS = Text("(no message)")


@dataclass(frozen=True)
class Result:
    """A tool's result, with the name that some vendors want beside the call's id."""

    call_id: str
    name: str
    parts: Sequence[Text | Media]
    is_error: bool

    @property
    def content(self) -> str | Sequence[Text | Media]:
        """One string, unless there are media."""
        texts = [part.text for part in self.parts if isinstance(part, Text)]
        return "\n".join(texts) if len(texts) == len(self.parts) else self.parts


Fitted: TypeAlias = Text | Reasoning | Media | ToolCall | Result
"""A part that the vendor takes. Its `vendor_data` is what that vendor's reader gave it, or `None`."""


@dataclass(frozen=True)
class Rules:
    """What one API takes.

    Attributes:
        write: From the fitted parts of one message to items of the API.
        results_role: Results share a message with the turns beside them that have this role.
        strict_turns: Whether the user must speak first and last, text cannot be blank, and only the beginning of a
            conversation has a place for system messages.
    """

    write: Callable[[Role, Sequence[Fitted]], list[Json]]
    media: MediaRules
    call_id: re.Pattern[str]
    tool_name: re.Pattern[str] = re.compile(r"[A-Za-z0-9_-]{1,64}")
    argument_name: re.Pattern[str] | None = None
    results_role: Role = "tool"
    media_in_results: bool = False
    strict_turns: bool = False


class Turn(NamedTuple):
    """One message as JSON items between commas, with the names of its calls and the media that must follow it."""

    role: Role
    items: bytes
    calls: Mapping[str, str] = {}
    moved: Turn | None = None


class Conversation:
    """`vendor` is the key under which parts carry what only this service may see."""

    def __init__(self, vendor: str, rules: Rules) -> None:
        self.vendor = vendor
        self.rules = rules

    def encode(self, ctx: ChatContext) -> tuple[str, list[Turn]]:
        """The system prompt, and the turns that follow it."""
        if not self.rules.strict_turns:
            return ctx.instructions, self._turns(ctx.messages) or [self.turn("user", [_NO_WORDS])]
        leading = [message.text for message in takewhile(_is_system_text, ctx.messages)]
        turns = self._turns(ctx.messages[len(leading) :])
        if not turns or turns[0].role == "assistant":
            turns.insert(0, self.turn("user", [_NO_WORDS]))
        if turns[-1].role == "assistant":
            turns.append(self.turn("user", [_NO_WORDS]))
        return "\n\n".join(filter(str.strip, [ctx.instructions, *leading])), turns

    def turn(self, role: Role, parts: Sequence[Fitted]) -> Turn:
        return Turn(role, to_json(self.rules.write(role, parts))[1:-1])

    def _turns(self, messages: Sequence[Message]) -> list[Turn]:
        turns: list[Turn] = []
        moved: list[Turn] = []
        names: dict[str, str] = {}

        def encode(message: Message) -> Turn:
            return self._results(message, names) if message.role == "tool" else self._message(message)

        for message in messages:
            turn = message.encoded(self.vendor, encode)
            if moved and turn.role != "tool":  # Nothing may come between the results of one turn.
                turns += moved
                moved = []
            if turn.items:
                turns.append(turn)
            if turn.calls:
                if not names.keys().isdisjoint(turn.calls):
                    return self._turns(list(_with_distinct_call_ids(messages)))
                names |= turn.calls
            elif turn.moved:
                moved.append(turn.moved)
        return turns + moved

    def _message(self, message: Message) -> Turn:
        role = message.role
        parts = [fitted for part in message.parts if (fitted := self._part(part, role))]
        if role == "assistant":
            if all(isinstance(part, Reasoning) for part in parts):
                return Turn(role, b"")
            if not (calls := message.tool_calls):
                return self.turn(role, parts)
            if not any(isinstance(part, Reasoning) for part in parts):  # Signed reasoning fixes the order.
                parts.sort(key=lambda part: isinstance(part, ToolCall))
            return self.turn(role, parts)._replace(calls={call.id: call.name for call in calls})
        media = [part for part in parts if isinstance(part, Media)]
        if role == "system" and (media or self.rules.strict_turns):  # No vendor takes media in a system message.
            text = "\n".join(part.text for part in parts if isinstance(part, Text))
            return self.turn("user", [Text(f"<system>\n{text}\n</system>"), *media])
        return self.turn(role, [_NO_WORDS] if self.rules.strict_turns and not parts else parts)

    def _part(self, part: Part, role: Role) -> Fitted | None:
        if isinstance(part, Media):
            return note(part) if role == "assistant" else self._media(part)
        if isinstance(part, ToolResult):
            part = Text(part.text)
        own = part.vendor_data.get(self.vendor) if part.vendor_data else None
        if isinstance(part, Text):
            if own or (part.text.strip() if self.rules.strict_turns else part.text):
                return Text(part.text, own) if part.vendor_data else part
        elif role == "assistant":
            if isinstance(part, ToolCall):
                return ToolCall(self._id(part.id), self.tool_name(part.name), self._arguments(part), own)
            return Reasoning(part.text, own) if own else None
        return None

    def _arguments(self, call: ToolCall) -> Json:
        # Vendors refuse arguments that are not an object. The call's result has told the model what was wrong.
        if isinstance(call.arguments, str):
            return {}
        return {self.argument_name(name): value for name, value in call.arguments.items()}

    def _results(self, message: Message, names: Mapping[str, str]) -> Turn:
        results: list[Fitted] = []
        moved: list[Fitted] = []
        for result in message.tool_results:
            call_id, name = self._id(result.call_id), self.tool_name(names.get(result.call_id, ""))
            parts = [self._media(part) if isinstance(part, Media) else part for part in result.parts]
            for index, part in enumerate(parts):
                if isinstance(part, Media) and not self.rules.media_in_results:
                    parts[index] = Text(f"[{label(part)} follows in the next message.]")
                    moved += [Text(f"[From the result of {name}, call {call_id}:]"), part]
            results.append(Result(call_id, name, parts, result.is_error))
        turn = self.turn(self.rules.results_role, results)
        return turn._replace(moved=self.turn("user", moved)) if moved else turn

    def _media(self, media: Media) -> Text | Media:
        try:
            return self.rules.media.fit(media)
        except Unfit:
            return note(media)

    def _id(self, call_id: str) -> str:
        return fitted_id(call_id, self.rules.call_id)

    def tool_name(self, name: str) -> str:
        return fitted_name(name, self.rules.tool_name)

    def argument_name(self, name: str) -> str:
        return fitted_name(name, self.rules.argument_name) if self.rules.argument_name else name

    def adopt(self, part: Part, tools: Sequence[Tool]) -> Part:
        """The way back for a part of a response: our own names, and the vendor's data under its key."""
        if isinstance(part, Text | Reasoning | ToolCall) and part.vendor_data:
            part = replace(part, vendor_data={self.vendor: part.vendor_data})
        if not isinstance(part, ToolCall):
            return part
        tool = next((tool for tool in tools if tool.name == part.name), None)
        tool = tool or next((tool for tool in tools if self.tool_name(tool.name) == part.name), None)
        if tool and self.rules.argument_name and isinstance(part.arguments, dict):
            ours = {self.argument_name(name): name for name in tool.encoded("argument names", _argument_names)}
            part = replace(part, arguments={ours.get(name, name): value for name, value in part.arguments.items()})
        return replace(part, name=tool.name) if tool and tool.name != part.name else part


def _is_system_text(message: Message) -> bool:
    return message.role == "system" and not any(isinstance(part, Media) for part in message.parts)


def _argument_names(tool: Tool) -> list[str]:
    return list(object_schema(tool.parameters)["properties"])


def _with_distinct_call_ids(messages: Sequence[Message]) -> Iterator[Message]:
    """History that was written elsewhere may number its calls anew in every turn."""
    uses: Counter[str] = Counter()

    def distinct(part: Part) -> Part:
        if isinstance(part, ToolCall) and uses[part.id] > 1:
            return replace(part, id=f"{part.id}_{uses[part.id]}")
        if isinstance(part, ToolResult) and uses[part.call_id] > 1:
            return ToolResult(f"{part.call_id}_{uses[part.call_id]}", part.content, part.is_error)
        return part

    for message in messages:
        uses.update({call.id for call in message.tool_calls})
        yield message.with_parts(map(distinct, message.parts))


def by_role(turns: Sequence[Turn], openings: Mapping[Role, bytes]) -> bytes:
    """For APIs whose items are parts: a message for each run of turns with one role, begun with its opening."""
    changes = {role: b"]}," + opening for role, opening in openings.items()}
    pieces = [openings[turns[0].role], turns[0].items]
    for before, turn in pairwise(turns):
        pieces += b"," if turn.role == before.role else changes[turn.role], turn.items
    return b"".join([*pieces, b"]}"])
