"""What a request asks for, apart from the values that it mentions."""

from __future__ import annotations

import re

from agent_pipeline.retrieval.text import keywords

from .actions import asked_actions
from .terms import name_words, stem

_VALUE_WORD = 0.3
_KIND_WORD = 0.5
# A value says little of the tool, but its kind does. Each pattern begins where a word does, to stay linear.
_KINDS = {
    re.compile(r"\bhttps?://\S+"): "url",
    re.compile(r"(?<![\w.+-])[\w.+-]+@[\w-]+\.[\w.-]+"): "email",
    re.compile(r"(?<!\S)\+\d[\d ()-]{6,}\d"): "phone number",
    re.compile(r"(?<![\w.-])[\w.-]+\.(?:pdf|csv|jsonl?|txt|md|docx?|xlsx?|zip|gz)\b"): "file",
    re.compile(r"(?<![\w.-])[\w.-]+\.(?:png|jpe?g|gif|webp)\b"): "image file",
    re.compile(r"(?<![\w.-])[\w.-]+\.(?:mp3|wav|m4a|ogg)\b"): "audio file",
    re.compile(r'"[^"]*"|“[^”]*”'): "",
    re.compile(r"(?<![\w/-])[\w-]+/[\w/-]+"): "",
}
# No tool has these words, or the name of a person, but they hint at words that one would have.
_HINTS = {
    re.compile(r"\b(?:my|mine|am i)\b", re.IGNORECASE): "current authenticated",
    re.compile(r"\bwho\b", re.IGNORECASE): "member",
    re.compile(r"(?<=[a-z] )(?!The )[A-Z][a-z]+ [A-Z][a-z]"): "person",
}
_ID = re.compile(r"(?<![\w-])(?=[\w-]*\d)[\w-]{5,}|#\d+")


class ToolQuery:
    """A request, or a model's query.

    Attributes:
        terms: Its stems, each with a weight.
        without_ids: The text for an embedder.
        has_id: Whether it seems to give an id, so that none need be looked up.
    """

    def __init__(self, query: str) -> None:
        plain, kinds = query, []
        for pattern, kind in _KINDS.items():
            plain, count = pattern.subn(" ", plain)
            kinds += kind.split() if count else []
        kinds += [hint for pattern, hint in _HINTS.items() if pattern.search(plain)]
        self.has_id = bool(_ID.search(plain))
        self.text = query
        self.without_ids = " ".join(_ID.sub(" ", query).split()) or query
        self.actions = asked_actions(plain)
        self.terms = _terms(query, _VALUE_WORD) | _terms(" ".join(kinds), _KIND_WORD) | _terms(plain, 1.0)


def _terms(text: str, weight: float) -> dict[str, float]:
    return dict.fromkeys(map(stem, keywords(" ".join([text, *name_words(text)]))), weight)
