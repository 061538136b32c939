"""What a layer, a middleware or a context provider is told about the work at hand."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Generic, Self, TypedDict, Unpack, cast

from ..handles.run import Run
from ..handles.state import State
from ..tools.collection import ToolSource, as_tools
from ..tools.tool import Deps, Tool, ToolContext
from ..values.decisions import Decision
from ..values.documents import Hit
from ..values.errors import AgentError
from ..values.messages import Input, Message, as_messages
from ..values.options import NO_OPTIONS, ChatOptions
from ..values.output import OutputFormat, output_format
from ..values.parts import ToolCall
from ..values.responses import ChatResponse, Emit


class Changes(TypedDict, total=False):
    """The keywords of `replace` at every level. The classes below add each level's own."""

    session: str | None
    user: str | None
    deps: Any


class ConversationChanges(Changes, total=False):
    messages: Input
    options: ChatOptions | None
    output_type: Any
    emit: Emit | None
    nested: bool
    run: Run | None


class AgentChanges(ConversationChanges, total=False):
    added_instructions: str
    added_messages: Input
    added_tools: Iterable[ToolSource] | ToolSource
    approvals: Mapping[str, Decision] | None


class ChatChanges(ConversationChanges, total=False):
    instructions: str | None
    tools: Iterable[ToolSource] | ToolSource
    input: Input
    sources: Sequence[Hit]
    answers: list[ChatResponse] | None


class FunctionChanges(Changes, total=False):
    tool: Tool
    call: ToolCall
    arguments: dict[str, Any]
    tool_context: ToolContext


@dataclass(frozen=True, kw_only=True)
class Context(Generic[Deps]):
    """What every level knows: the run's `session`, `user` and `deps`."""

    session: str | None = None
    user: str | None = None
    deps: Deps = field(default=cast(Any, None), repr=False)

    def _with(self, changes: Mapping[str, Any]) -> Self:
        # This runs several times for each model call, and dataclasses.replace would convert every field again.
        copy = object.__new__(type(self))
        fields = self.__dict__.copy()
        for name, value in changes.items():
            if name not in fields:
                raise TypeError(f"{type(self).__name__} has no field {name!r}. It has: {', '.join(fields)}.")
            fields[name] = _CONVERTERS[name](value) if name in _CONVERTERS else value
        object.__setattr__(copy, "__dict__", fields)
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
class ConversationContext(Context[Deps]):
    """What the agent and chat levels have in common.

    Attributes:
        emit: Takes updates. It is `None` when nobody listens.
        nested: Whether the listener also wants the updates from within tool calls and other agents.
        run: The run's session, usage and tool loop. Agent middleware is outside the session, and gets `None`.
    """

    messages: Sequence[Message] = ()
    _: KW_ONLY
    options: ChatOptions = NO_OPTIONS
    output_type: Any = None
    emit: Emit | None = None
    nested: bool = field(default=False, repr=False)
    run: Run | None = field(default=None, repr=False, compare=False)

    @property
    def state(self) -> State:
        """The session's values. Changes are saved with the next step, or at the run's end."""
        if not (self.run and self.run.has_state):
            raise AgentError(
                "This context is outside a run's session, and has no state. "
                "Agent middleware reads it with `await agent.get_state(ctx.session, user=ctx.user)`. "
                "To change it, use chat middleware, or list the provider in an agent's context_providers=."
            )
        return self.run.session.state


@dataclass(frozen=True, kw_only=True)
class AgentContext(ConversationContext[Deps]):
    """One run. `messages` is its input. The agent's own instructions and tools are seen only at the chat level.

    Attributes:
        approvals: The decisions given to `resume`. It is `None` in a new run.
    """

    added_instructions: str = ""
    added_messages: Sequence[Message] = ()
    added_tools: Sequence[Tool] = ()
    approvals: Mapping[str, Decision] | None = None

    def replace(self, **changes: Unpack[AgentChanges]) -> Self:
        """A copy with some fields changed. Naming a `session`, or another `user`, leaves this run's session behind."""
        if "session" in changes or changes.get("user", self.user) != self.user:
            changes.setdefault("run", None)
        return self._with(changes)

    def add(self, *, instructions: str | None = None, messages: Input = (), tools: Iterable[ToolSource] = ()) -> Self:
        """A copy with more context, which is never saved. The messages go just before the input."""
        return self.replace(
            added_instructions=_joined(self.added_instructions, instructions),
            added_messages=(*self.added_messages, *as_messages(messages or ())),
            added_tools=(*self.added_tools, *as_tools(tools)),
        )


@dataclass(frozen=True, kw_only=True)
class ChatContext(ConversationContext[Deps]):
    """One model call. `messages` is all that the model gets beside `instructions` and `tools`.

    Attributes:
        input: The run's own input. After `resume`, the input of the run that goes on.
        sources: Passages that were put before the model, for the response to list.
        answers: Collects what models have answered to this request, for the layer that sent it.
    """

    instructions: str = ""
    tools: Sequence[Tool] = ()
    input: Sequence[Message] = ()
    sources: Sequence[Hit] = ()
    answers: list[ChatResponse] | None = field(default=None, repr=False, compare=False)

    def replace(self, **changes: Unpack[ChatChanges]) -> Self:
        """A copy with some fields changed."""
        return self._with(changes)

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
class FunctionContext(Context[Deps]):
    """One tool call. The tool gets `arguments`; `call` is what the model asked for.

    Attributes:
        tool_context: What the tool will be told of its call.
    """

    tool: Tool
    call: ToolCall
    arguments: dict[str, Any]
    tool_context: ToolContext = field(default_factory=ToolContext, repr=False, compare=False)

    @property
    def state(self) -> State:
        """The session's values. Changes made here are saved with the call's result, even if the call fails."""
        return self.tool_context.state

    def replace(self, **changes: Unpack[FunctionChanges]) -> Self:
        """A copy with some fields changed."""
        return self._with(changes)


def _joined(*instructions: str | None) -> str:
    return "\n\n".join(filter(None, instructions))
