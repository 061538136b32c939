"""How passages are ranked, which is the same in every database."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from heapq import nlargest
from itertools import groupby
from statistics import fmean
from typing import TYPE_CHECKING, TypeAlias

from .tables import Filter, SpokenTurn, Tables

if TYPE_CHECKING:
    from .vectors import Vectors

Scores: TypeAlias = dict[int, float]  # By the passage's number.

# Scores are standardised among this many of the best of each kind, so that their balance holds at any size.
_CANDIDATES = 300
_LENDING_TURNS = 30
_SHARES = {-2: 0.15, -1: 0.25, 1: 0.45, 2: 0.15}  # By distance. Most goes to the next turn, which is the reply.
_SESSION_SHARE = 0.2
_LENGTH_WEIGHT = 0.8
_SPEAKER_BONUS = 1.0


@dataclass(frozen=True)
class Query:
    keywords: Sequence[str]
    vector: Vectors | None
    filter: Filter
    limit: int


def rank(tables: Tables, query: Query) -> Scores:
    """The best passages, in order."""
    count = max(_CANDIDATES, query.limit)
    matches = tables.matching(query.keywords, query.filter, count) if query.keywords else {}
    if query.vector is None:
        # As if among as many passages as a search with vectors weighs, the rest of which score nothing.
        deviation = math.hypot(*matches.values()) / math.sqrt(2 * _CANDIDATES)
        scores = {number: score / deviation for number, score in matches.items()}
    else:
        scores = _with_meaning(tables, query.vector, matches, tables.nearest(query.vector, query.filter, count))
    lenders = _best(scores, _LENDING_TURNS)
    if turns := tables.conversations(list(lenders), query.filter):
        scores |= _in_conversation(turns, scores, lenders, query.keywords)
    return _best(scores, query.limit)


def _best(scores: Scores, count: int) -> Scores:
    """The `count` best, in order. Of equal scores, the passage that was added first wins."""
    return {number: scores[number] for number in nlargest(count, sorted(scores), key=scores.__getitem__)}


def _with_meaning(tables: Tables, query: Vectors, matches: Scores, nearest: Iterable[int]) -> Scores:
    from .vectors import distinctive_similarities, summed, with_feedback

    if not (numbers := sorted({*matches, *nearest})):
        return {}
    passages = tables.vectors(numbers)
    keyword_scores = [matches.get(number, 0.0) for number in numbers]
    scores = summed(keyword_scores, passages @ query)
    if tables.is_turn(numbers[scores.argmax()]):  # Feedback would bring only more small talk.
        scores = summed(keyword_scores, distinctive_similarities(query, passages))
    else:
        scores = with_feedback(scores, passages)
    return dict(zip(numbers, scores.tolist(), strict=True))


def _in_conversation(turns: Sequence[SpokenTurn], scores: Scores, lenders: Scores, keywords: Sequence[str]) -> Scores:
    """A turn seldom names its subject, but those around it do. One that says more is more often the answer."""
    lowest = min(0.0, *scores.values())
    usual_length = fmean(math.log1p(turn.length) for turn in turns)
    result = {}
    for _, group in groupby(turns, lambda turn: turn.session):
        session = list(group)
        lent = {place: max(lenders[turn.number], 0) for place, turn in enumerate(session) if turn.number in lenders}
        from_session = _SESSION_SHARE * max(lent.values())
        near = {place + distance for place in lent for distance in _SHARES}
        for place, turn in enumerate(session):
            if turn.number in scores or place in near:
                result[turn.number] = (
                    scores.get(turn.number, lowest)
                    + sum(share * lent.get(place - distance, 0) for distance, share in _SHARES.items())
                    + from_session
                    + _LENGTH_WEIGHT * min(math.log1p(turn.length) - usual_length, 1)
                    + _SPEAKER_BONUS * (turn.speaker in keywords)
                )
    return result
