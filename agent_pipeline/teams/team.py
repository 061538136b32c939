"""A team: one conversation, in which the members hand over to each other."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from agent_pipeline import AgentContext, AgentResponse, BaseAgent, HistoryProvider, Limits, Message, Middleware, Run
from agent_pipeline.kit import attach_work, close, default_history

from .roster import Roster


class Team(BaseAgent):
    """Agents that share a conversation. Each is offered a tool `transfer_to_<name>` for each of the others.

    Args:
        members: Agents with different names. The first begins, and the active one takes the session's next turn.
        routes: For the members that it names, the only ones to whom they may hand over.
        name: Names the team in telemetry and as a tool.
        description: Tells another agent what the team is for.
        middleware: Runs once per run, around all the members.
        limits: For the whole run. By default, the members may make 50 model calls together. Each member keeps its
            own `result_chars`.
        history: Keeps the team's sessions, in place of the members' own. In memory by default.
    """

    name = "team"

    def __init__(
        self,
        members: Sequence[BaseAgent],
        *,
        routes: Mapping[str, Sequence[str]] | None = None,
        name: str | None = None,
        description: str | None = None,
        middleware: Iterable[Middleware[AgentContext, AgentResponse]] = (),
        limits: Limits | None = None,
        history: HistoryProvider | None = None,
    ) -> None:
        if not isinstance(limits, Limits | None):
            raise TypeError(f"limits= takes a Limits, not a {type(limits).__name__}.")
        roster = Roster(members, routes or {})
        self.members: Sequence[BaseAgent] = tuple(roster.members.values())
        super().__init__(
            _RawTeam(roster, limits or Limits()),
            name=name,
            description=description,
            middleware=middleware,
            history=default_history() if history is None else history,
        )


class _RawTeam:
    def __init__(self, roster: Roster, limits: Limits) -> None:
        self._roster = roster
        self._limits = limits

    async def respond(self, ctx: AgentContext) -> AgentResponse:
        assert ctx.run is not None
        run, session = ctx.run, ctx.run.session
        run.meter.limits = self._limits
        shift = await self._roster.current_shift(session)
        has_begun = shift.since < session.start + len(session.messages) or session.pending()
        if not (has_begun or session.saved_decisions()):  # This member has nothing of its own to resume.
            ctx = ctx.replace(approvals=None)
        messages: list[Message] = []
        while True:
            response = await self._ask(shift.member, ctx, run)
            messages += response.messages
            before, shift = shift, await self._roster.current_shift(session)
            if shift == before:
                author, sources = response.author or shift.member, run.response().sources
                return response.replace(messages=messages, output=response.output, author=author, sources=sources)
            ctx = ctx.replace(approvals=None)
            if ctx.options.tool_choice not in ("auto", "none"):  # A forced choice holds until a tool has been called.
                ctx = ctx.replace(options=replace(ctx.options, tool_choice=None))

    async def _ask(self, name: str, ctx: AgentContext, run: Run) -> AgentResponse:
        lent = run.lend(run.session, goes_on=True, shares_calls=True)
        ctx = ctx.add(tools=self._roster.transfers[name]).replace(run=lent)
        try:
            response = await self._roster.members[name].respond(ctx)
        except BaseException as error:
            attach_work(error, run.response().replace(author=name))  # With the steps of the members before this one.
            raise
        run.cite(response.sources)
        lent.settle_usage(response)
        return response

    @property
    def takes_files(self) -> bool:
        return any(member.takes_files for member in self._roster.members.values())

    async def aclose(self) -> None:
        for member in self._roster.members.values():
            await close(member)
