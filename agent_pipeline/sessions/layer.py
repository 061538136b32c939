"""The session of a run: its turn, owner, steps, state and pending calls, for every kind of agent."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import AsyncExitStack, suppress
from copy import deepcopy
from typing import Any

from ..contracts.contexts import AgentContext
from ..contracts.protocols import SupportsAgentRespond
from ..handles.gate import DecisionGate
from ..handles.meter import Meter
from ..handles.run import Run
from ..handles.session import HeldSession
from ..values.decisions import Decision, PendingCall, check_decisions
from ..values.errors import DecisionError, SessionError
from ..values.interruptions import attach_work, work_done
from ..values.parts import ToolCall
from ..values.responses import AgentResponse
from .history import HistoryProvider
from .in_memory import default_history
from .opening import open_session, read_session, read_state
from .records import conversation_in


class SessionLayer:
    """Holds the run's session, and gives the raw agent within it `ctx.run` and `ctx.state`.

    Whatever that agent returns and has not saved itself is saved when it ends, and so are its pending calls.

    Args:
        inner: The raw agent. If it keeps pending calls in notes of its own, it lists them in `pending_in(session)`.
        history: Without one, `inner` may keep its sessions elsewhere. Then this layer only keeps a copy in memory,
            and leaves it to `inner` to refuse a user or a decision.
        name: The author of responses that name none.
    """

    def __init__(
        self, inner: SupportsAgentRespond, history: HistoryProvider | None = None, *, name: str | None = None
    ) -> None:
        if not isinstance(history, HistoryProvider | None):
            raise TypeError("history= takes a HistoryProvider, such as SQLiteHistoryProvider(path).")
        self.inner = inner
        self.history = default_history() if history is None else history
        self._is_copy = history is None
        self._name = name

    async def respond(self, ctx: AgentContext) -> AgentResponse:
        """Run the inner agent in its session."""
        if (outer := ctx.run) and self._joins(outer):
            async with outer.turn:
                run = self._new_run(ctx, outer.session)
                run.history, run.is_lent, run.goes_on = outer.history, outer.is_lent, outer.goes_on
                return await self._respond(ctx, run)
        if ctx.session is None:
            if ctx.approvals is not None and not self._is_copy:
                raise SessionError("Only a run with a session can be resumed.")
            return await self._respond(ctx, self._new_run(ctx, HeldSession()))
        async with AsyncExitStack() as stack:
            try:
                session = await stack.enter_async_context(open_session(self.history, ctx.session, ctx.user))
                run = self._new_run(ctx, session)
                run.history = self.history
            except SessionError:  # Such as another user's session of the same name.
                if not self._is_copy:
                    raise
                run = self._new_run(ctx, HeldSession())
            return await self._respond(ctx, run)

    async def pending(self, session: str, user: str | None = None) -> tuple[PendingCall, ...]:
        """The calls that wait for a person. This runs nothing, and does not wait for the session's turn."""
        return tuple(self._pending_in(await read_session(self.history, session, user)))

    async def get_state(self, session: str, user: str | None = None) -> dict[str, Any]:
        """The session's saved values. This does not wait for the session's turn."""
        return deepcopy(await read_state(self.history, session, user))

    def _joins(self, outer: Run) -> bool:
        """An agent that is handed another's context works in that session, unless it was given a store of its own."""
        if outer.is_lent or outer.history is None:
            return outer.is_lent
        is_same = outer.history.lock_scope == self.history.lock_scope
        return bool(is_same or (self.history.is_default and not outer.history.is_default))

    def _new_run(self, ctx: AgentContext, session: HeldSession) -> Run:
        run = Run(session, Meter(ctx.run.meter, shares_calls=True) if ctx.run else None, ctx.approvals)
        run.agent = self.inner
        return run

    async def _respond(self, ctx: AgentContext, run: Run) -> AgentResponse:
        session, input = run.session, conversation_in(ctx.messages)
        before = None
        if ctx.approvals is not None:
            before = await self._take(ctx.approvals, session)
            input = list(session.split()[1])
        elif session.opening or not (run.goes_on and session.messages):
            session.begin(input)
        response = None
        try:
            response = await self.inner.respond(ctx.replace(run=run, messages=input))
            await self._save_outcome(run, response)
        except BaseException as error:
            attach_work(error, self._completed(run, response or work_done(error)))
            with suppress(Exception):  # The error that ended the run matters more.
                if before and isinstance(error, DecisionError):
                    await session.save_pending(*before)
                await session.save_state()
            raise
        return self._completed(run, response)

    async def _take(
        self, decisions: Mapping[str, Decision], session: HeldSession
    ) -> tuple[Sequence[ToolCall], Mapping[str, Decision]]:
        """Check the decisions, spend those that no tool loop will, and return how things stood before."""
        pending, taken = self._pending_in(session), session.saved_decisions()
        if not self._is_copy:
            if not session.messages:
                raise SessionError("This session has nothing to resume. Start it with run().")
            marked = session.marks()  # The tool loop checks these by their tools, which know more than a schema.
            own = [PendingCall(c.id, c.name, {}, is_question=c.is_question) if c.id in marked else c for c in pending]
            check_decisions({key: value for key, value in decisions.items() if key not in session.handed_on}, own)
        session.gate = DecisionGate(decisions.values())
        ids = {call.id for call in pending}
        fitting = {key: value for key, value in decisions.items() if key in ids}
        if fitting:
            await session.save_pending([call for call in pending if call.id not in fitting], taken | fitting)
            session.handed_on |= fitting.keys()
        return pending, taken

    async def _save_outcome(self, run: Run, response: AgentResponse) -> None:
        if not isinstance(response, AgentResponse):
            raise TypeError(f"An agent's respond returned {type(response).__name__}, not an AgentResponse.")
        session, saved = run.session, len(run.messages)
        unsaved = list(response.messages[saved:])
        is_repeat = run.decisions is not None and not saved and session.messages[-len(unsaved) :] == unsaved
        if unsaved and not is_repeat:
            await session.save(unsaved)
        if response.pending and not (session.can_wait or self._is_copy):
            raise cannot_wait(response.pending)
        await session.save_pending(response.pending)
        await session.save_state()

    def _pending_in(self, session: HeldSession) -> list[PendingCall]:
        if (pending := session.pending()) or not hasattr(self.inner, "pending_in"):
            return pending
        return list(map(PendingCall.of, self.inner.pending_in(session)))

    def _completed(self, run: Run, response: Any) -> AgentResponse:
        """The response with all that was used in the run, such as by a provider's model after the answer."""
        if not isinstance(response, AgentResponse):
            response = run.response()
        run.settle_usage(response)
        completed: AgentResponse = response.replace(
            usage=run.meter.usage, charges=tuple(run.meter.charges), author=response.author or self._name
        )
        return completed


def cannot_wait(pending: Sequence[ToolCall]) -> SessionError:
    names = ", ".join(dict.fromkeys(call.name for call in pending))
    return SessionError(f"{names} needs approval or an answer, and a run can only wait in a session. Pass session=.")
