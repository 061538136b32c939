"""How much A2A callers may put into a history that is kept in memory."""

from agent_pipeline import BaseAgent

from ..remote.history_bound import HistoryBound

_MOST_BYTES = 128 * 2**20


def bound_for(agent: BaseAgent) -> HistoryBound:
    return HistoryBound(agent, _MOST_BYTES)
