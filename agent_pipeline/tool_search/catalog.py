"""Ranks a fixed set of tools for a request."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from heapq import nlargest
from typing import Any

from agent_pipeline import Tool

from .actions import Action
from .ids import IdLinks
from .query import ToolQuery
from .tool_profile import ToolProfile
from .word_index import WordIndex

# A tool's score is the logarithm of its odds of being the one that is meant. These are what each sign adds to it.
_WORDS = 1.2
_MEANING = 0.6
_SAME_ACTION = 1.5
_BOTH_WRITE = 0.5
_UNSAID_WRITE = 0.6
_UNASKED_DELETE = -0.5
_EACH_ID = -0.2
_DEPRECATED = -1.0

# How the best tools lend weight to the tools that give their ids. See `Catalog._lend`.
_LENDERS = 15
_LENT = 0.6
_LENT_IF_ID_IS_GIVEN = 0.2
_GIVER_FIT = 0.5
_GIVERS_OF_AN_ID = 2
_LINKS_FOLLOWED = 2


class Catalog:
    """Making one and ranking with it take CPU time, and belong in a thread.

    Attributes:
        texts: One for each tool, to be embedded.
        vectors: Set these to the embedded `texts`, to rank by meaning too.
    """

    def __init__(self, tools: Sequence[Tool]) -> None:
        self.tools = tools
        self._profiles = [ToolProfile(tool) for tool in tools]
        self.texts = [profile.text for profile in self._profiles]
        self.takes_files = any(tool.takes_files for tool in tools)
        self.vectors: Any = None
        self._words = WordIndex(self._profiles)
        self._links = IdLinks(self._profiles)
        self._named: defaultdict[str, dict[int, int]] = defaultdict(dict)
        for place, profile in enumerate(self._profiles):
            for precedence, name in enumerate(profile.names):
                self._named[_comparable(name)].setdefault(place, precedence)

    def rank(self, request: ToolQuery, vector: Any) -> list[Tool]:
        """Best first. Without a vector, only the tools that share a word with the query or serve one that does."""
        matches = self._words.scores(request.terms)
        scores = self._scores(request, matches, vector)
        candidates = sorted(matches) if vector is None else range(len(scores))
        highest = max(scores)
        weights = {place: math.exp(scores[place] - highest) for place in candidates}
        total, lent = defaultdict(float, weights), weights
        for _ in range(_LINKS_FOLLOWED):
            lent = self._lend(lent, scores, _LENT_IF_ID_IS_GIVEN if request.has_id else _LENT)
            for place, weight in lent.items():
                total[place] += weight
        # The tool that is asked for goes before those that serve it.
        first = self._exact_matches(request.text, scores) or nlargest(1, weights, key=scores.__getitem__)
        return [self.tools[place] for place in dict.fromkeys([*first, *sorted(total, key=lambda place: -total[place])])]

    def _exact_matches(self, query: str, scores: Sequence[float]) -> list[int]:
        """Case, spacing and a final full stop matter only where several tools match."""
        named = self._named.get(_comparable(query) or query, {})
        return sorted(named, key=lambda at: (query != self._profiles[at].names[named[at]], named[at], -scores[at]))

    def _scores(self, request: ToolQuery, matches: Mapping[int, float], vector: Any) -> list[float]:
        scores = [
            _WORDS * matches.get(place, 0)
            + _action_fit(request.actions, profile.action)
            + _EACH_ID * sum(self._links.needs[place].values())
            + _DEPRECATED * profile.is_deprecated
            for place, profile in enumerate(self._profiles)
        ]
        if vector is None:
            return scores
        similarities = (self.vectors @ vector).astype(float)
        meanings = ((similarities - similarities.mean()) / (similarities.std() or 1)).tolist()
        return [score + _MEANING * meaning for score, meaning in zip(scores, meanings, strict=True)]

    def _lend(self, weights: Mapping[int, float], scores: Sequence[float], part: float) -> dict[int, float]:
        """The best tools lend weight to those that give their ids, and most to those that suit the request."""
        lent: defaultdict[int, float] = defaultdict(float)
        for lender in nlargest(_LENDERS, weights, key=weights.__getitem__):
            for kind, need in self._links.needs[lender].items():
                givers = self._links.givers(lender, kind)
                top = max(map(scores.__getitem__, givers), default=0)
                shares = {at: ease * math.exp(_GIVER_FIT * (scores[at] - top)) for at, ease in givers.items()}
                best = nlargest(_GIVERS_OF_AN_ID, shares, key=shares.__getitem__)
                for place in best:
                    lent[place] += part * need * weights[lender] * shares[place] / sum(map(shares.__getitem__, best))
        return lent


def _action_fit(asked: set[Action], action: Action | None) -> float:
    if action in asked:
        return _SAME_ACTION
    if action == "delete":
        return _UNASKED_DELETE
    if action == "read" or asked == {"read"}:
        return 0
    return _BOTH_WRITE if asked else _UNSAID_WRITE


def _comparable(name: str) -> str:
    return " ".join(name.casefold().split()).rstrip(".")
