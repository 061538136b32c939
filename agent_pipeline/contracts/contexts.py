"""What a layer, a middleware or a context provider is told about the work at hand."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import TYPE_CHECKING, Any, Self

from ..tools.collection import ToolSource, as_tools
from ..tools.tool import Tool, ToolContext
from ..values.messages import Input, Message, as_messages
from ..values.options import NO_OPTIONS, ChatOptions
from ..values.output import OutputFormat, output_format
from ..values.parts import ToolCall
from ..values.responses import Emit

if TYPE_CHECKING:
    from ..chat.run import Run
    from ..sessions.history import HistoryProvider
    from ..values.documents import Hit


@dataclass(frozen=True, kw_only=True)
class Context:
    """What every level knows: the run's `session`, `user` and `deps`."""

    session: str | None = None
    user: str | None = None
    deps: Any = field(default=None, repr=False)

    def replace(self, **changes: Any) -> Self:
        """A copy with some fields changed."""
        if unknown := changes.keys() - vars(self).keys():
            known = ", ".join(name for name in vars(self) if not name.startswith("_"))
            raise TypeError(f"{type(self).__name__} has no field {min(unknown)!r}. It has: {known}.")
        # Several times a model call, so not through dataclasses.replace, which would convert every field again.
        copy = object.__new__(type(self))
        vars(copy).update(vars(self), **changes)
        for name in changes.keys() & _CONVERTERS.keys():
            vars(copy)[name] = _CONVERTERS[name](changes[name])
        return copy

    def __post_init__(self) -> None:
        for name in vars(self).keys() & _CONVERTERS.keys():
            vars(self)[name] = _CONVERTERS[name](vars(self)[name])


_CONVERTERS: dict[str, Any] = {
    "messages": as_messages,
    "input": as_messages,
    "added_messages": as_messages,
    "tools": as_tools,
    "added_tools": as_tools,
    "instructions": lambda text: text or "",
    "options": lambda options: options or NO_OPTIONS,
}


@dataclass(frozen=True)
class ConversationContext(Context):
    """What the agent and chat levels have in common."""

    messages: Sequence[Message] = ()
    _: KW_ONLY
    options: ChatOptions = NO_OPTIONS
    output_type: Any = None
    emit: Emit | None = None


@dataclass(frozen=True, kw_only=True)
class AgentContext(ConversationContext):
    """One run. `messages` is its input. The agent's own instructions and tools are seen only at the chat level.

    Attributes:
        emit: Takes updates. It is `None` when nobody listens.
        approvals: The decisions given to `resume`. It is `None` in a new run.
    """

    added_instructions: str = ""
    added_messages: Sequence[Message] = ()
    added_tools: Sequence[Tool] = ()
    approvals: Mapping[str, bool | str] | None = None
    # An agent used as a tool keeps its conversation here, to be stored with its caller's session.
    _history: HistoryProvider | None = field(default=None, repr=False)

    def add(self, *, instructions: str | None = None, messages: Input = (), tools: Iterable[ToolSource] = ()) -> Self:
        """A copy with more context, which is never saved. The messages go just before the input."""
        return self.replace(
            added_instructions=_joined(self.added_instructions, instructions),
            added_messages=(*self.added_messages, *as_messages(messages or ())),
            added_tools=(*self.added_tools, *as_tools(tools)),
        )


@dataclass(frozen=True, kw_only=True)
class ChatContext(ConversationContext):
    """One model call. `messages` is all that the model gets beside `instructions` and `tools`.

    Attributes:
        input: The run's own input. After `resume`, the input of the run that goes on.
        emit: Takes updates. It is `None` when nobody listens.
        sources: Passages that were put before the model, for the response to list.
    """

    instructions: str = ""
    tools: Sequence[Tool] = ()
    input: Sequence[Message] = ()
    sources: Sequence[Hit] = ()
    _run: Run | None = field(default=None, repr=False)
    _is_counted: bool = field(default=False, repr=False)  # Whether a layer further out adds up the usage.

    @property
    def output_format(self) -> OutputFormat | None:
        """The name and JSON Schema for the answer, where the run has an `output_type`."""
        return None if self.output_type is None else output_format(self.output_type)

    def add(self, *, instructions: str | None = None, messages: Input = (), tools: Iterable[ToolSource] = ()) -> Self:
        """A copy with more context, which is never saved. The messages go just before the input."""
        changes: dict[str, Any] = {"instructions": _joined(self.instructions, instructions)}
        if messages:
            start = self._input_start()
            changes["messages"] = (*self.messages[:start], *as_messages(messages), *self.messages[start:])
        if tools:
            changes["tools"] = (*self.tools, *as_tools(tools))
        return self.replace(**changes)

    def _input_start(self) -> int:
        backwards = range(len(self.messages) - 1, -1, -1)
        for index in backwards if self.input else ():
            # A result must stay next to its call.
            if self.messages[index] is self.input[0] and self.input[0].role != "tool":
                return index
        return next((index for index in backwards if self.messages[index].role == "user"), 0)


@dataclass(frozen=True, kw_only=True)
class FunctionContext(Context):
    """One tool call. The tool gets `arguments`; `call` is what the model asked for."""

    tool: Tool
    call: ToolCall
    arguments: dict[str, Any]
    _tool_context: ToolContext = field(default_factory=ToolContext, repr=False)


def _joined(*instructions: str | None) -> str:
    return "\n\n".join(filter(None, instructions))
