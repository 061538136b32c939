"""Turns Gemini's grounding, which comes apart from the text, into citations on the text."""

from __future__ import annotations

from dataclasses import replace

from agent_pipeline import Citation, Part, Text
from agent_pipeline.kit.vendor import PARAGRAPH_BREAK, Json


class Grounding:
    """The sources that were found (chunks), and which sentences rest on which (supports)."""

    def __init__(self) -> None:
        self._chunks: list[Json] = []
        self._supports: list[Json] = []

    def add(self, metadata: Json) -> None:
        """A stream numbers its chunks across its events. An event has the new ones, or all so far."""
        chunks = metadata.get("groundingChunks") or []
        self._chunks = chunks if chunks[: len(self._chunks)] == self._chunks else self._chunks + chunks
        self._supports += metadata.get("groundingSupports") or ()

    def cite_in(self, parts: list[Part]) -> list[Part]:
        """Each citation goes to the text that holds its sentence. No text is split, since it may be signed."""
        if not self._supports:
            return parts
        texts = {n: part for n, part in enumerate(parts) if isinstance(part, Text) and part is not PARAGRAPH_BREAK}
        for support in self._supports if texts else ():
            sentence = (support.get("segment") or {}).get("text") or "\0"
            place = next((n for n, part in texts.items() if sentence in part.text), max(texts))
            cited = [
                _citation(self._chunks[n]) for n in support.get("groundingChunkIndices") or () if n < len(self._chunks)
            ]
            texts[place] = replace(texts[place], citations=tuple(dict.fromkeys([*texts[place].citations, *cited])))
        return [texts.get(n, part) for n, part in enumerate(parts)]


def _citation(chunk: Json) -> Citation:
    """The source stands under `web`, `maps` or the like."""
    source = next((value for value in chunk.values() if isinstance(value, dict)), {})
    return Citation(source.get("uri"), source.get("title"), source.get("text"))
