"""One turn of a chat: the run, the questions that it stops for, and the runs that go on from there."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from typing import Any

from agent_pipeline import AgentResponse, AgentStream, BaseAgent, Decision, PendingCall

from . import terminal
from .display import TurnDisplay
from .questions import ask, read_line


class Conversation:
    """The loop runs only while the agent does, so Ctrl-C either cancels a run or interrupts a question."""

    def __init__(
        self,
        runner: asyncio.Runner,
        session: str,
        *,
        approve_all: bool,
        shows_text: bool,
        shows_inner_calls: bool,
        trace: bool,
    ) -> None:
        self.shows_text = shows_text
        self._runner = runner
        self._session = session
        self._approve_all = approve_all
        # Left out unless it is needed, since a user's agent may override `stream` without it.
        self._nested: dict[str, Any] = {"nested": True} if shows_inner_calls else {}
        self._trace = None
        if trace:
            from .trace import Trace

            self._trace = Trace.start()

    def turn(self, agent: BaseAgent, text: str) -> AgentResponse:
        try:
            response = self._runner.run(self._show(agent.stream(text, session=self._session, **self._nested)))
            while response.pending:
                approvals = self._decide_all(list(map(PendingCall.of, response.pending)))
                rest = self._runner.run(self._show(agent.stream_resume(self._session, approvals, **self._nested)))
                response = rest.replace(
                    messages=(*response.messages, *rest.messages),
                    usage=response.usage + rest.usage,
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

    def _decide_all(self, calls: Sequence[PendingCall]) -> dict[str, Decision]:
        """Code can ask for hundreds of approvals at a time, so one answer may settle them all."""
        together: dict[str, Decision] = {}
        asked = [call for call in calls if not call.is_question]
        if self._nested and len(asked) > 1 and not self._approve_all and terminal.can_ask():
            answer = _allow(asked, f"Allow all {len(asked)}? [y]es, [N]o, [e]ach in turn, or say what to do instead:")
            if str(answer).lower() not in ("e", "each"):
                together = {call.id: answer for call in asked}
        return together | {call.id: self._decide(call) for call in calls if call.id not in together}

    def _decide(self, call: PendingCall) -> Decision:
        if call.is_question and terminal.can_ask():
            return ask(call)
        if call.is_question:
            terminal.warn(f"The question {call.name} was declined, since there is no terminal to ask on.")
            return "Nobody was there to answer."
        if self._approve_all and call.name != "open_url":  # An address must be seen to be opened.
            return True
        if not terminal.can_ask():
            terminal.warn(f"{call.name} was refused, since there is no terminal to ask on. --yes allows it.")
            return "Nobody was there to approve it."
        return _allow([call], "Allow it? [y]es, [N]o, or say what to do instead:")


def _allow(calls: Sequence[PendingCall], question: str) -> bool | str:
    for call in calls:  # All of the arguments, however long: this is what the user agrees to.
        terminal.aside.print(f"{terminal.one_line(call.name)} {terminal.as_json(call.arguments)}", style="yellow")
    line = read_line(question)
    return True if line.lower() in ("y", "yes") else False if line.lower() in ("", "n", "no") else line
