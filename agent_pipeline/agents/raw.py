"""The innermost agent: context providers, then the chat client."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import partial

from ..chat.run import Run
from ..contracts.context_provider import ContextProvider, acts_between_steps, as_chat_context, run_with_providers
from ..contracts.contexts import AgentContext, ChatContext
from ..contracts.protocols import SupportsChatGetResponse
from ..sessions.approvals import check_decisions
from ..sessions.history import HistoryProvider
from ..sessions.in_memory import InMemoryHistoryProvider
from ..sessions.journal import Journal, check_owner, open_journal
from ..sessions.pairing import last_input
from ..tools.collection import ToolSource, as_tools, is_toolset
from ..values.errors import SessionError
from ..values.interruptions import attach_work
from ..values.messages import Message
from ..values.options import NO_OPTIONS, ChatOptions
from ..values.parts import ToolCall
from ..values.responses import AgentResponse

PRIVATE_SESSION = "tool"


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
        tools = tuple(tools)
        fixed = as_tools(source for source in tools if not is_toolset(source))
        self._tools = tools if any(map(is_toolset, tools)) else fixed
        self._providers = with_history(context_providers, InMemoryHistoryProvider())
        self.history = next(p for p in self._providers if isinstance(p, HistoryProvider))
        self._stepwise = [provider for provider in self._providers if acts_between_steps(provider)]
        self._compacts = any(provider.summarizes_history for provider in self._providers)

    async def respond(self, ctx: AgentContext) -> AgentResponse:
        """Carry out one run, in its session if it has one."""
        if ctx.session is None and ctx._history is None:
            if ctx.approvals is not None:
                raise SessionError("Only a run with a session can be resumed.")
            return await self._respond(ctx, None, self._providers, ())
        store, session = ctx._history or self.history, ctx.session or PRIVATE_SESSION
        async with open_journal(store, session, ctx.user, whole=not self._compacts) as journal:
            steps: Sequence[Message] = ()
            if ctx.approvals is None:
                earlier = journal.begin_run(ctx.messages)
            else:
                earlier, input, steps = _split_at_last_input(journal)
                check_decisions(ctx.approvals, journal.pending())
                ctx = ctx.replace(messages=input)
            providers = list(self._providers)
            providers.insert(providers.index(self.history), _Earlier(earlier))
            return await self._respond(ctx, journal, providers, steps)

    async def pending(self, session: str, user: str | None = None) -> tuple[ToolCall, ...]:
        """The calls that wait for approval. This runs nothing, and does not wait for the session's turn."""
        stored = await self.history.get_session(session)
        check_owner(stored, session, user)
        return tuple(Journal(self.history, session, user, stored).pending())

    async def _respond(
        self, ctx: AgentContext, journal: Journal | None, providers: Sequence[ContextProvider], steps: Sequence[Message]
    ) -> AgentResponse:
        chat = as_chat_context(ctx)
        chat = chat.replace(
            instructions=self._instructions, tools=self._tools, options=self._options.overridden_by(ctx.options)
        ).add(instructions=ctx.added_instructions, tools=ctx.added_tools)
        if steps:
            chat = chat.replace(messages=(*chat.messages, *steps))
        run = Run(journal, ctx.approvals, self._stepwise)
        run.client = self.inner
        return await run_with_providers(providers, chat, partial(self._call_client, run))

    async def _call_client(self, run: Run, ctx: ChatContext) -> AgentResponse:
        try:
            run.cite(ctx.sources)
            response = await self.inner.get_response(ctx.replace(_run=run))
            if not run.messages and response.messages:  # The client has no tool loop to record its steps.
                await run.record(*response.messages)
        except BaseException as error:
            attach_work(error, run.response())
            raise
        if list(response.messages) != run.messages:  # A layer outside the loop has rewritten them.
            run.messages, run.output = list(response.messages), None
        run.usage, run.finish_reason = response.usage, response.finish_reason
        return run.response()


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


def _split_at_last_input(journal: Journal) -> tuple[list[Message], list[Message], list[Message]]:
    """The history before the interrupted run, that run's input, and its steps."""
    messages = journal.messages
    if not messages:
        raise SessionError(f"Session {journal.session!r} has nothing to resume. Start it with run().")
    start, end = last_input(messages)
    return messages[:start], messages[start:end], messages[end:]
