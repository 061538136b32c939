"""The innermost agent: context providers, then the chat client."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import partial

from ..contracts.answers import recorded_answer
from ..contracts.context_provider import (
    ContextProvider,
    acts_between_steps,
    as_chat_context,
    checked,
    run_with_providers,
)
from ..contracts.contexts import AgentContext, ChatContext
from ..contracts.protocols import SupportsChatGetResponse
from ..handles.run import Run
from ..sessions.history import HistoryProvider
from ..sessions.in_memory import default_history
from ..sessions.layer import SessionLayer
from ..tools.collection import CurrentTools, ToolSource
from ..values.interruptions import attach_work
from ..values.messages import Message
from ..values.options import NO_OPTIONS, ChatOptions
from ..values.parts import ToolCall
from ..values.responses import AgentResponse


class RawAgent:
    """Runs the context providers in order, and hands over to the client as it is given."""

    def __init__(
        self,
        client: SupportsChatGetResponse,
        *,
        instructions: str = "",
        tools: Iterable[ToolSource] = (),
        context_providers: Iterable[ContextProvider] = (),
        options: ChatOptions | None = None,
    ) -> None:
        self.inner = client
        self._instructions = instructions
        self._options = options or NO_OPTIONS
        self._tools = CurrentTools(tools)
        self._providers = with_history(context_providers, default_history())
        self.history = next(p for p in self._providers if isinstance(p, HistoryProvider))
        self._hooks = [partial(_before_model_call, p) for p in self._providers if acts_between_steps(p)]
        self._summarizes = any(provider.summarizes_history for provider in self._providers)

    @property
    def takes_files(self) -> bool:
        """Whether one of its tools does, or a context provider says so of those that it offers."""
        return any(getattr(part, "takes_files", False) for part in (*self._tools.get(), *self._providers))

    async def respond(self, ctx: AgentContext) -> AgentResponse:
        """Carry out one run, in its session if it has one."""
        if (run := ctx.run) is None or run.agent is not self:  # Stacked by hand, with no session layer of its own.
            return await SessionLayer(self, self.history).respond(ctx)
        if not self._summarizes:
            await run.session.load_all()
        earlier, _, steps = run.session.split()
        chat = as_chat_context(ctx).replace(
            instructions=self._instructions,
            tools=self._tools.get(),
            options=self._options.overridden_by(ctx.options),
            run=run,
        )
        chat = chat.add(instructions=ctx.added_instructions, tools=ctx.added_tools)
        if steps:
            chat = chat.replace(messages=(*chat.messages, *steps))
        providers = list(self._providers)
        if earlier:
            providers.insert(providers.index(self.history), _Earlier(earlier))
        run.client = self.inner
        run.loop.status, run.loop.tools, run.loop.before_model_call = "reserved", chat.tools, self._hooks
        return await run_with_providers(providers, chat, partial(self._call_client, run))

    async def pending(self, session: str, user: str | None = None) -> tuple[ToolCall, ...]:
        """The calls that wait for a person. This runs nothing, and does not wait for the session's turn."""
        return await SessionLayer(self, self.history).pending(session, user)

    async def _call_client(self, run: Run, ctx: ChatContext) -> AgentResponse:
        run.loop.status, run.loop.tools = "free", ctx.tools
        try:
            answer = await recorded_answer(self.inner, self.inner.get_response, ctx.replace(run=run))
            if not run.messages and answer.messages:  # The client has no tool loop to save its steps.
                await run.session.save(answer.messages)
        except BaseException as error:
            attach_work(error, run.response())
            raise
        finally:
            run.loop.status = "reserved"
        run.finish_reason = answer.finish_reason
        response = run.response()
        if answer.messages != response.messages:  # A layer outside the loop has rewritten them.
            return response.replace(messages=answer.messages, output=None)
        return response


async def _before_model_call(provider: ContextProvider, ctx: ChatContext) -> ChatContext:
    return checked(await provider.before_model_call(ctx), provider)


def with_history(providers: Iterable[ContextProvider], default: HistoryProvider) -> tuple[ContextProvider, ...]:
    providers = tuple(providers)
    for provider in providers:
        if not isinstance(provider, ContextProvider):
            raise TypeError(f"context_providers takes instances of ContextProvider, not {provider!r}.")
    count = sum(isinstance(provider, HistoryProvider) for provider in providers)
    if count > 1:
        raise ValueError("An agent takes one history provider, or the model would read each message twice.")
    return providers if count else (default, *providers)


class _Earlier(ContextProvider):
    """Puts the loaded history first, at the history provider's place in the order."""

    def __init__(self, messages: Sequence[Message]) -> None:
        self._messages = messages

    async def before_run(self, ctx: ChatContext) -> ChatContext:
        return ctx.replace(messages=(*self._messages, *ctx.messages))
