"""Ranks a fixed set of tools for a query."""

from __future__ import annotations

import math
import operator
import sqlite3
import threading
import weakref
from collections import defaultdict
from collections.abc import Mapping, Sequence
from heapq import nlargest
from statistics import fmean
from typing import TYPE_CHECKING

from agent_pipeline import Tool
from agent_pipeline.retrieval.words import any_of, keywords, storable, words

from .ids import fixed_words, name_words, needed_ids, path_of, producers

if TYPE_CHECKING:
    from agent_pipeline.retrieval.vectors import Vectors

_LONGEST_TEXT = 1000
_COST_OF_FURTHER_ID = 0.5  # Of tools that match alike, the one that needs fewer ids is more often meant.
_PRODUCERS_OF_AN_ID = 2
_LINKS_FOLLOWED = 2


class Catalog:
    """`texts` says what each tool is for, and `vectors`, once they are set, what these texts mean."""

    def __init__(self, tools: Sequence[Tool]) -> None:
        self.tools = tools
        self.texts = [_describe(tool) for tool in tools]
        self.vectors: Vectors | None = None
        self._needs = [needed_ids(tool) for tool in tools]
        self._producers = producers(tools, self._needs)
        self._lock = threading.Lock()
        self._words = sqlite3.connect(":memory:", check_same_thread=False)
        weakref.finalize(self, self._words.close)
        self._words.execute("CREATE VIRTUAL TABLE tools USING fts5 (words, tokenize = 'porter ascii')")
        rows = enumerate(" ".join(words(text)) for text in self.texts)
        self._words.executemany("INSERT INTO tools (rowid, words) VALUES (?, ?)", rows)

    def rank(self, query: str, vector: Vectors | None) -> list[Tool]:
        """Best first. Without a vector, only the tools that share a word with the query or serve one that does."""
        matches, places = self._matching(query), range(len(self.tools))
        scores = _standardised([matches.get(place, 0) for place in places])
        if vector is not None and self.vectors is not None:
            scores = _standardised(list(map(operator.add, scores, _standardised((self.vectors @ vector).tolist()))))
        weights = {
            place: math.exp(scores[place] - _COST_OF_FURTHER_ID * max(len(self._needs[place]) - 1, 0))
            for place in (sorted(matches) if vector is None else places)
        }
        total, lent = defaultdict(float, weights), weights
        for _ in range(_LINKS_FOLLOWED):
            lent = self._lend(lent, scores)
            for place, weight in lent.items():
                total[place] += weight
        # The tool that is asked for goes before those that serve it.
        named = [place for place in places if self.tools[place].name == query]
        first = named or nlargest(1, weights, key=scores.__getitem__)
        return [self.tools[place] for place in dict.fromkeys([*first, *sorted(total, key=lambda place: -total[place])])]

    def _matching(self, query: str) -> dict[int, float]:
        if not (terms := keywords(" ".join([query, *name_words(query)]))):
            return {}
        with self._lock:
            return dict(self._words.execute("SELECT rowid, -rank FROM tools(?)", [any_of(terms)]))

    def _lend(self, weights: Mapping[int, float], scores: Sequence[float]) -> dict[int, float]:
        """A tool that needs an id lends its weight to those that give it, and most to those that suit the query."""
        demand: defaultdict[str, float] = defaultdict(float)
        for place, weight in weights.items():
            for kind in self._needs[place]:
                demand[kind] += weight
        lent: defaultdict[int, float] = defaultdict(float)
        for kind, weight in sorted(demand.items()):
            shares = {place: ease * math.exp(scores[place] / 2) for place, ease in self._producers[kind].items()}
            best = nlargest(_PRODUCERS_OF_AN_ID, shares, key=shares.__getitem__)
            for place in best:
                lent[place] += weight * shares[place] / sum(map(shares.__getitem__, best))
        return lent


def _describe(tool: Tool) -> str:
    """The start of a description says what a tool is for. The rest says how to use it."""
    opening = " ".join(tool.description.split("\n\n")[:2])
    return storable(f"{' '.join(fixed_words(path_of(tool)))}. {opening}"[:_LONGEST_TEXT])


def _standardised(scores: Sequence[float]) -> list[float]:
    mean = fmean(scores)
    deviation = math.sqrt(fmean((score - mean) ** 2 for score in scores))
    return [(score - mean) / (deviation or 1) for score in scores]
