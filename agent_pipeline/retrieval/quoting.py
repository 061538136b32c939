"""Retrieved text as a model gets it: as quoted data, within a budget."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from html import escape

from agent_pipeline import Hit
from agent_pipeline.kit import estimate_tokens

_LONGEST_ATTRIBUTE = 300
_SHORTEST_CUT = 20


class Quoter:
    """Puts each hit in an element, which its text can neither close nor forge."""

    def __init__(self, tag: str, attributes: Callable[[Hit], Mapping[str, object]], max_tokens: int) -> None:
        self._tag = tag
        self._attributes = attributes
        self._max_tokens = max_tokens

    def fitting(self, hits: Iterable[Hit]) -> list[Hit]:
        """Those that fit the budget, without repeats. The best is cut rather than left out."""
        chosen: dict[str, Hit] = {}
        room = self._max_tokens
        for hit in hits:
            while not chosen and self._size(hit) > room and len(hit.text) > _SHORTEST_CUT:
                hit = replace(hit, text=hit.text[: len(hit.text) * 9 // 10])
            if hit.text not in chosen and self._size(hit) <= room:
                chosen[hit.text] = hit
                room -= self._size(hit)
        return list(chosen.values())

    def quote(self, hits: Sequence[Hit]) -> str:
        return "\n".join(map(self._element, hits))

    def _size(self, hit: Hit) -> int:
        return estimate_tokens(self._element(hit) + "\n")

    def _element(self, hit: Hit) -> str:
        given = {name: str(value) for name, value in self._attributes(hit).items() if value is not None}
        attributes = "".join(f' {name}="{escape(value[:_LONGEST_ATTRIBUTE])}"' for name, value in given.items())
        return f"<{self._tag}{attributes}>\n{escape(hit.text, quote=False)}\n</{self._tag}>"
