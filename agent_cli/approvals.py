"""Deciding on the calls that a run waits for."""

from __future__ import annotations

from collections.abc import Sequence

from agent_pipeline import Decision, PendingCall

from . import terminal
from .keyboard import read_answer
from .questions import ask

_ALWAYS_ASKED = "open_url"  # An address must be seen to be opened.


class Approver:
    """Asks the person at the terminal, and remembers the tools that they allow for the rest of the chat.

    Args:
        asks_together: Whether one answer may settle all waiting calls. Code can make hundreds at a time.
    """

    def __init__(self, *, approve_all: bool, asks_together: bool) -> None:
        self._approve_all = approve_all
        self._asks_together = asks_together
        self._allowed_tools: set[str] = set()

    def decide(self, calls: Sequence[PendingCall]) -> dict[str, Decision]:
        together: dict[str, Decision] = {}
        asked = [call for call in calls if not call.is_question and not self._is_allowed(call)]
        if self._asks_together and len(asked) > 1 and terminal.can_ask():
            answer = self._ask(asked, f"Allow all {len(asked)}? [y]es, [N]o, [e]ach in turn")
            if str(answer).lower() not in ("e", "each"):
                together = {call.id: answer for call in asked}
        return together | {call.id: self._decide_one(call) for call in calls if call.id not in together}

    def _decide_one(self, call: PendingCall) -> Decision:
        if call.is_question and terminal.can_ask():
            return ask(call)
        if call.is_question:
            terminal.warn(f"The question {call.name} was declined, since there is no terminal to ask on.")
            return "Nobody was there to answer."
        if self._is_allowed(call):
            return True
        if not terminal.can_ask():
            terminal.warn(f"{call.name} was refused, since there is no terminal to ask on. --yes allows it.")
            return "Nobody was there to approve it."
        return self._ask([call], "Allow it? [y]es, [N]o")

    def _is_allowed(self, call: PendingCall) -> bool:
        return call.name != _ALWAYS_ASKED and (self._approve_all or call.name in self._allowed_tools)

    def _ask(self, calls: Sequence[PendingCall], question: str) -> bool | str:
        for call in calls:  # All of the arguments, however long: this is what the user agrees to.
            terminal.aside.print(f"{terminal.one_line(call.name)} {terminal.as_json(call.arguments)}", style="yellow")
        tools = {call.name for call in calls} - {_ALWAYS_ASKED}
        line = read_answer(f"{question}, {'[a]lways, ' if tools else ''}or say what to do instead:")
        if tools and line.lower() in ("a", "always"):
            self._allowed_tools |= tools
            terminal.note(f"Allowed until you leave this chat: {', '.join(sorted(tools))}.")
            return True
        return True if line.lower() in ("y", "yes") else False if line.lower() in ("", "n", "no") else line
