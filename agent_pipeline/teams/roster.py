"""Who may hand over to whom, and whose turn it is.

The conversation itself says who is active: the member whom the last successful transfer named. So a crash cannot
separate a hand-off from its record. Since compaction may leave old messages unloaded, the session's note `team` also
maps each member's name to the position in the conversation at which it last took over.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from agent_pipeline import BaseAgent, HeldSession

from .transfer import Transfer


class Shift(NamedTuple):
    """A member, and the position in the conversation from which it is active."""

    member: str
    since: int


class Roster:
    """The members of a team, and the routes between them.

    Attributes:
        members: By name. The first one begins.
        transfers: For each member's name, the tools that it is offered.
    """

    def __init__(self, members: Sequence[BaseAgent], routes: Mapping[str, Sequence[str]]) -> None:
        self.members = _by_name(members)
        tools = {name: Transfer(name, member.description) for name, member in self.members.items()}
        if len({tool.name for tool in tools.values()}) < len(tools):
            raise ValueError(
                f"The names {list(tools)} must differ within their first 52 characters, in A-Z a-z 0-9 _ or -, "
                "since each becomes the name of a tool."
            )
        for source, targets in routes.items():
            if isinstance(targets, str):
                raise TypeError(f"routes= takes a list for each member, as in {{{source!r}: [{targets!r}]}}.")
            if unknown := {source, *targets} - tools.keys():
                raise ValueError(f"routes= names {min(unknown)!r}, who is no member. The members are: {list(tools)}.")
        without_tools = [name for name, member in self.members.items() if not getattr(member, "takes_tools", True)]
        routes = {**dict.fromkeys(without_tools, ()), **routes}
        self.transfers = {
            name: [tools[target] for target in dict.fromkeys(routes.get(name, tools)) if target != name]
            for name in tools
        }

    async def current_shift(self, session: HeldSession) -> Shift:
        """Find the active member, and note it in the session if it has changed."""
        messages, notes = [*session.messages, *session.opening], session.notes.get("team", {})
        # A note may lie ahead: a new input completed the turn of a hand-off, and the run failed before saving it.
        noted = [Shift(name, at) for name, at in notes.items() if at <= session.start + len(messages)]
        first = Shift(next(iter(self.members)), 0)
        shift = known = max([first, *[s for s in noted if s.member in self.members]], key=lambda s: s.since)
        open_calls: dict[str, str] = {}
        successor = None
        for index in range(max(known.since - session.start, 0), len(messages)):
            if messages[index].role != "tool":
                open_calls, successor = {call.id: call.name for call in messages[index].tool_calls}, None
            for result in messages[index].tool_results:
                name = open_calls.pop(result.call_id, None)
                if not (result.is_error or successor):
                    successor = next((tool.member for tool in self.transfers[shift.member] if tool.name == name), None)
            if successor and not open_calls:
                shift, successor = Shift(successor, session.start + index + 1), None
        if shift != known:
            await session.save_notes(team={**notes, shift.member: shift.since})
        return shift


def _by_name(members: Sequence[BaseAgent]) -> dict[str, BaseAgent]:
    if isinstance(members, BaseAgent):
        raise TypeError("A team takes a list of agents, as in Team([triage, billing]).")
    by_name: dict[str, BaseAgent] = {}
    for member in members:
        if not isinstance(member, BaseAgent):
            raise TypeError(f"A team's members are agents, not {member!r}.")
        if member.name in by_name:
            raise ValueError(f"Two members are named {member.name!r}. Give each a name= of its own.")
        by_name[member.name] = member
    if not by_name:
        raise ValueError("A team needs at least one member.")
    return by_name
