"""One turn of a chat: the run, the questions that it stops for, and the runs that go on from there."""

from __future__ import annotations

import asyncio
from typing import Any

from agent_pipeline import AgentResponse, AgentStream, BaseAgent, ChatOptions, Input, PendingCall

from .approvals import Approver
from .display import TurnDisplay


class Conversation:
    """The loop runs only while the agent does, so Ctrl-C either cancels a run or interrupts a question."""

    def __init__(
        self,
        runner: asyncio.Runner,
        session: str,
        *,
        options: ChatOptions | None,
        approve_all: bool,
        shows_text: bool,
        shows_inner_calls: bool,
        trace: bool,
    ) -> None:
        self.shows_text = shows_text
        self._runner = runner
        self._session = session
        self._approver = Approver(approve_all=approve_all, asks_together=shows_inner_calls)
        # Left out unless they are needed, since a user's agent may override `stream` without them.
        keywords = {"nested": shows_inner_calls, "options": options}
        self._keywords: dict[str, Any] = {name: value for name, value in keywords.items() if value}
        self._trace = None
        if trace:
            from .trace import Trace

            self._trace = Trace.start()

    def turn(self, agent: BaseAgent, input: Input) -> AgentResponse:
        try:
            response = self._runner.run(self._show(agent.stream(input, session=self._session, **self._keywords)))
            while response.pending:
                approvals = self._approver.decide(list(map(PendingCall.of, response.pending)))
                rest = self._runner.run(self._show(agent.stream_resume(self._session, approvals, **self._keywords)))
                response = rest.replace(
                    messages=(*response.messages, *rest.messages),
                    usage=response.usage + rest.usage,
                    charges=(*response.all_charges(), *rest.all_charges()),
                    sources=[*response.sources, *(hit for hit in rest.sources if hit not in response.sources)],
                )
            return response
        finally:
            if self._trace:
                self._trace.print()

    async def _show(self, stream: AgentStream) -> AgentResponse:
        with TurnDisplay(shows_text=self.shows_text) as display:
            async with stream:
                async for update in stream:
                    (display.add_inner if update.call_ids else display.add)(update.part)
        return stream.response
