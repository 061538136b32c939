"""The agent that runs our own chat pipeline."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Generic, TypedDict, Unpack

from ..chat.client import ChatClient
from ..chat.model_strings import as_client
from ..contracts.context_provider import ContextProvider
from ..contracts.contexts import AgentContext, ChatContext, FunctionContext
from ..contracts.middleware import Middleware
from ..contracts.protocols import SupportsChatGetResponse
from ..sessions.history import HistoryProvider
from ..sessions.in_memory import default_history
from ..tools.collection import ToolSource
from ..tools.function import method_tools
from ..tools.tool import Deps
from ..values.options import ChatOptions, Limits
from ..values.parts import ToolResult
from ..values.responses import AgentResponse, ChatResponse
from .base import BaseAgent
from .raw import RawAgent, with_history


class AgentSettings(TypedDict, Generic[Deps], total=False):
    """The keywords of `Agent`, which a subclass may also set as class attributes.

    Attributes:
        name: Names the agent in telemetry and as a tool.
        description: Tells another agent what this one is for.
        tools: Functions, tools and toolsets such as OpenAPI plugins.
        context_providers: History, memory and RAG, in the order in which they act.
        middleware: Runs once per run. The first is the outermost.
        chat_middleware: Runs once per model call.
        function_middleware: Runs once per tool call.
        wrap_client: `False` takes the client as it is, for layers stacked by hand.
    """

    name: str
    description: str
    instructions: str
    tools: Sequence[ToolSource]
    context_providers: Sequence[ContextProvider]
    middleware: Sequence[Middleware[AgentContext[Deps], AgentResponse]]
    chat_middleware: Sequence[Middleware[ChatContext[Deps], ChatResponse]]
    function_middleware: Sequence[Middleware[FunctionContext[Deps], ToolResult]]
    options: ChatOptions | None
    limits: Limits | None
    wrap_client: bool


_SETTINGS = tuple(AgentSettings.__annotations__)
_GUARDS = ("middleware", "chat_middleware", "function_middleware")
_LISTS = ("tools", "context_providers", *_GUARDS)


class Agent(BaseAgent[Deps]):
    """A model with instructions, tools, context providers and middleware. One instance serves any number of runs.

    Args:
        client: A chat client, or a model string of the form `"openai:<model>"`.
        **settings: See `AgentSettings`. Each replaces the class attribute of its name, except that middleware
            goes outside the class's own, so that no guard vanishes.
    """

    client: SupportsChatGetResponse | str | None = None
    instructions: str = ""
    tools: Sequence[ToolSource] = ()
    context_providers: Sequence[ContextProvider] = ()
    middleware: Sequence[Middleware[AgentContext[Deps], AgentResponse]] = ()
    chat_middleware: Sequence[Middleware[ChatContext[Deps], ChatResponse]] = ()
    function_middleware: Sequence[Middleware[FunctionContext[Deps], ToolResult]] = ()
    options: ChatOptions | None = None
    limits: Limits | None = None
    wrap_client: bool = True

    def __init__(
        self, client: SupportsChatGetResponse | str | None = None, **settings: Unpack[AgentSettings[Deps]]
    ) -> None:
        if unknown := settings.keys() - _SETTINGS:
            raise TypeError(f"Unknown setting {min(unknown)!r}. An agent takes: client, {', '.join(_SETTINGS)}.")
        given: dict[str, Any] = {
            key: value for key, value in {"client": client, **settings}.items() if value is not None
        }
        for name in given:
            if isinstance(getattr(type(self), name), property):
                raise TypeError(f"{type(self).__name__}.{name} is a property, so {name}= would have no effect.")
        for name in _LISTS:
            own = _as_tuple(name, getattr(self, name))
            given[name] = _as_tuple(name, given[name]) + (own if name in _GUARDS else ()) if name in given else own
        vars(self).update(given)
        self._default_history = default_history()
        self._build()

    def __post_init__(self) -> None:
        """Called for a subclass that is a dataclass."""
        Agent.__init__(self)

    def __setattr__(self, name: str, value: Any) -> None:
        """A setting that is changed later, such as `agent.client`, holds from the next run on."""
        super().__setattr__(name, _as_tuple(name, value) if name in _LISTS else value)
        if (name == "client" or name in _SETTINGS) and "_stack" in vars(self):
            self._build()

    def _build(self) -> None:
        for name, kind in (("instructions", str), ("options", ChatOptions), ("limits", Limits)):
            if not isinstance(value := getattr(self, name), kind | None):
                raise TypeError(f"{name}= takes a {kind.__name__}, not a {type(value).__name__}.")
        if isinstance(vars(self).get("history"), HistoryProvider):
            del self.history
        self._raw = RawAgent(
            self._chat_client(),
            instructions=self.instructions,
            tools=[*method_tools(self), *self.tools],
            context_providers=with_history(self.context_providers, self._default_history),
            options=self.options,
        )
        super().__init__(self._raw, middleware=self.middleware, history=self._raw.history)

    def _chat_client(self) -> SupportsChatGetResponse:
        if self.client is None:
            raise TypeError("An agent needs a client, such as Agent(client='openai:<model>').")
        client = vars(self)["client"] = as_client(self.client)
        if self.wrap_client:
            wrapped = client if isinstance(client, ChatClient) else ChatClient(client)
            return wrapped.with_guards(self.chat_middleware, self.function_middleware, self.limits)
        if self.chat_middleware or self.function_middleware or self.limits:
            raise ValueError(
                "With wrap_client=False nothing would apply chat_middleware, function_middleware or limits. "
                "Give them to the layers of your client."
            )
        return client


def _as_tuple(name: str, value: Any) -> tuple[Any, ...]:
    try:
        return tuple(value)
    except TypeError:
        raise TypeError(f"{name}= takes a list, even of one item.") from None
