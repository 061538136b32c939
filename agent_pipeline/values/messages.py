"""Messages, which are immutable and belong to no vendor."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from operator import countOf
from typing import Any, Literal, TypeAlias, TypeVar, get_args

from .parts import Citation, Part, Text, ToolCall, ToolResult, part_from_dict, part_to_dict

Role: TypeAlias = Literal["system", "user", "assistant", "tool"]
ROLES = get_args(Role)
T = TypeVar("T")
_SINGLE = (str, *get_args(Part), bytes, dict)  # The last two are refused whole, and not item by item.


@dataclass(frozen=True, slots=True, init=False)
class Message:
    """One turn of a conversation. `metadata` holds JSON values that are stored but never sent to a model."""

    role: Role
    parts: tuple[Part, ...]
    metadata: Mapping[str, Any] = field(compare=False, repr=False)
    _encodings: dict[Hashable, Any] = field(compare=False, repr=False)

    def __init__(
        self, role: Role, content: str | Part | Iterable[str | Part], *, metadata: Mapping[str, Any] | None = None
    ) -> None:
        if role not in ROLES:
            raise ValueError(f"Unknown role {role!r}. Use one of: {', '.join(ROLES)}.")
        parts: tuple[Part, ...]
        if isinstance(content, _SINGLE) or not isinstance(content, Iterable):
            parts = (_as_part(content),)
        else:
            parts = tuple(map(_as_part, content))
        object.__setattr__(self, "role", role)
        object.__setattr__(self, "parts", parts)
        object.__setattr__(self, "metadata", dict(metadata or ()))
        object.__setattr__(self, "_encodings", {})

    def __reduce__(self) -> tuple[Any, ...]:
        return Message.from_dict, (self.to_dict(),)

    @property
    def text(self) -> str:
        """The text parts, joined."""
        return "".join([part.text for part in self.parts if isinstance(part, Text)])

    @property
    def citations(self) -> tuple[Citation, ...]:
        """The sources that the text cites, each once."""
        return tuple({cited: None for part in self.parts if isinstance(part, Text) for cited in part.citations})

    @property
    def tool_calls(self) -> tuple[ToolCall, ...]:
        """The calls that the message asks for."""
        return tuple([part for part in self.parts if isinstance(part, ToolCall)])

    @property
    def tool_results(self) -> tuple[ToolResult, ...]:
        """The results that the message gives."""
        return tuple([part for part in self.parts if isinstance(part, ToolResult)])

    def with_parts(self, parts: Iterable[str | Part]) -> Message:
        """A copy with other parts."""
        return Message(self.role, parts, metadata=self.metadata)

    def with_metadata(self, **metadata: Any) -> Message:
        """A copy with more metadata."""
        return Message(self.role, self.parts, metadata={**self.metadata, **metadata})

    def with_text(self, text: str) -> Message:
        """A copy whose text is replaced, and whose citations and other parts are kept."""
        if text == self.text:
            return self
        place = next((i for i, part in enumerate(self.parts) if isinstance(part, Text | ToolCall)), len(self.parts))
        after = [part for part in self.parts[place:] if not isinstance(part, Text)]
        return self.with_parts([*self.parts[:place], *([Text(text, None, self.citations)] if text else []), *after])

    def encoded(self, key: Hashable, encode: Callable[[Message], T]) -> T:
        """`encode(self)`, computed once per key, since a client sends the same message again on every turn."""
        if key not in self._encodings:
            self._encodings[key] = encode(self)
        encoding: T = self._encodings[key]
        return encoding

    @staticmethod
    def all_encoded(messages: Iterable[Message], key: Hashable, encode: Callable[[Message], T]) -> list[T]:
        """`encoded` for each message, in half the time."""
        return [
            message._encodings.get(key) or message._encodings.setdefault(key, encode(message)) for message in messages
        ]

    def to_dict(self) -> dict[str, Any]:
        """Plain JSON values from which `from_dict` restores everything."""
        data: dict[str, Any] = {"role": self.role, "parts": [part_to_dict(part) for part in self.parts]}
        return data | {"metadata": dict(self.metadata)} if self.metadata else data

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> Message:
        """The reverse of `to_dict`."""
        if missing := {"role", "parts"} - data.keys():
            raise ValueError(f"A stored message lacks {sorted(missing)}. Pass what Message.to_dict() returned.")
        return cls(data["role"], map(part_from_dict, data["parts"]), metadata=data.get("metadata"))


Input: TypeAlias = str | Part | Message | Sequence[str | Part | Message]


def _as_part(item: object) -> Part:
    if isinstance(item, str):
        return Text(item)
    if isinstance(item, Part):
        return item
    raise TypeError(f"A message is made of strings and parts such as Text or Image, not of {type(item).__name__}.")


def _role_of(item: object) -> Role | None:
    if isinstance(item, Message):
        return None
    return "assistant" if isinstance(item, ToolCall) else "tool" if isinstance(item, ToolResult) else "user"


def as_messages(input: Input) -> tuple[Message, ...]:
    """Turn whatever a caller may pass into messages. Strings and parts that stand together form one."""
    items: Sequence[Any] = input if isinstance(input, (list, tuple)) else (input,)
    if countOf(map(type, items), Message) == len(items):
        return tuple(items)
    messages: list[Message] = []
    for role, group in groupby(items, _role_of):
        members = list(group)
        messages += [Message(role, members)] if role else members
    return tuple(messages)
