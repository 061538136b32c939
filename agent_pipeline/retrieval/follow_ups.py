"""Finds the passages for a follow-up such as "And part-timers?", whose subject stands in an earlier question."""

import re
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from itertools import pairwise

from agent_pipeline import ChatContext, Hit

from .queries import request_messages
from .words import keywords, words

_CANDIDATES = 50
_MOST_KEYWORDS = 6  # A longer request names its own subject.
_WEIGHTS = (0.6, 0.3, 0.15)  # Of the earlier questions, from the latest back. The request itself weighs 1.
_POINTS_BACK = re.compile(r"(?i)^\W*(and|also|but|(what|how) about)\b|\b(it|its|that|this|they|them|those|more|too)\b")


def earlier_questions(ctx: ChatContext) -> list[str]:
    """The latest first. Only what was answered counts, which leaves out what other providers have added."""
    own = request_messages(ctx)
    answered = [said for said, reply in pairwise(ctx.messages) if (said.role, reply.role) == ("user", "assistant")]
    return [said.text for said in reversed(answered) if said not in own and said.text.strip()][: len(_WEIGHTS)]


async def search_in_context(
    search: Callable[[str, int], Awaitable[list[Hit]]], request: str, earlier: Sequence[str], limit: int
) -> list[Hit]:
    """Each question is searched alone, since a long earlier one would drown a short request in a joint query."""
    if not earlier or len(keywords(request)) > _MOST_KEYWORDS:
        return await search(request, limit)
    count = max(limit, _CANDIDATES)
    own = await search(request, count)
    # Otherwise the request may open a new subject, and the old one only orders what the request itself has found.
    takes_old_subject = not own or bool(_POINTS_BACK.search(request))
    hits = _weighted(own, 1)
    for question, weight in zip(earlier, _WEIGHTS, strict=False):
        for key, hit in _weighted(await search(question, count), weight).items():
            if key in hits:
                hits[key] = replace(hit, score=hits[key].score + hit.score)
            elif takes_old_subject:
                hits[key] = hit
    best = sorted(hits.values(), key=lambda hit: -hit.score)[:limit]
    if len(own) == count and limit > 1:
        # In a large index, the passage about both may be among the candidates of neither.
        for hit in await search(f"{earlier[0]} {request}", 1):
            if all(each.text != hit.text for each in best) and set(keywords(request)) & set(words(hit.text)):
                best[-1] = replace(hit, score=best[-1].score)
    return best


def _weighted(hits: Sequence[Hit], weight: float) -> dict[tuple[str, str], Hit]:
    """The best gets `weight` as its score, whatever the scale of the index."""
    lowest = min([0.0, *(hit.score for hit in hits)])
    spread = max((hit.score - lowest for hit in hits), default=0) or 1
    return {(hit.document_id, hit.text): replace(hit, score=weight * (hit.score - lowest) / spread) for hit in hits}
