"""Scores tools by the words that they share with a request. A rare word counts most, and most of all in a title."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from statistics import fmean

from .terms import synonyms
from .tool_profile import ToolProfile

_PARTS = {"subject": 0.8, "title": 0.5, "description": 0.4, "parameters": 0.3, "parameter_notes": 0.15, "result": 0.1}
_LENGTH_EFFECT = 0.6
_SATURATION = 1.0
_SYNONYM = 0.4
_ABBREVIATION = 0.6
_SHORTEST_ABBREVIATION = 4


class WordIndex:
    """BM25 over the parts of a tool, each with a weight and a usual length of its own."""

    def __init__(self, profiles: Sequence[ToolProfile]) -> None:
        counts: defaultdict[str, defaultdict[int, float]] = defaultdict(lambda: defaultdict(float))
        for part, weight in _PARTS.items():
            usual = fmean(len(profile.terms[part]) for profile in profiles) or 1
            for place, profile in enumerate(profiles):
                count = weight / (1 + _LENGTH_EFFECT * (len(profile.terms[part]) / usual - 1))
                for term in profile.terms[part]:
                    counts[term][place] += count
        self._scores: dict[str, dict[int, float]] = {}
        for term, by_place in counts.items():
            strengths = {place: count / (count + _SATURATION) for place, count in by_place.items()}
            rarity = math.log(1 + len(profiles) / (1 + sum(strengths.values())))
            self._scores[term] = {place: rarity * strength for place, strength in strengths.items()}

    def scores(self, terms: Mapping[str, float]) -> dict[int, float]:
        """By place, for the tools that have one of the weighted terms, a synonym, or a start of it such as `repo`."""
        total: defaultdict[int, float] = defaultdict(float)
        for term, weight in terms.items():
            starts = [term[:end] for end in range(_SHORTEST_ABBREVIATION, len(term)) if term.isalpha()]
            forms = dict.fromkeys(starts, _ABBREVIATION) | dict.fromkeys(synonyms(term), _SYNONYM) | {term: 1.0}
            best: dict[int, float] = {}
            for form, likeness in forms.items():
                for place, score in self._scores.get(form, {}).items():
                    best[place] = max(best.get(place, 0), likeness * score)
            for place, score in best.items():
                total[place] += weight * score
        return dict(total)
