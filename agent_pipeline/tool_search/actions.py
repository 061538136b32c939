"""Whether a request or a tool reads, creates, changes or deletes, as its verb or its HTTP method tells."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Literal, TypeAlias

from .terms import name_words, singular

Action: TypeAlias = Literal["read", "create", "change", "delete"]

_VERBS: dict[Action, str] = {
    "read": """get list show find search fetch retrieve read view look lookup see check count display download query
        browse describe summarize summarise compare info what which who whose when where why how is are was were do
        does did has have any""",
    "create": """create add new make post send start open insert upload submit schedule register invite book write
        generate attach save log record draft publish issue place buy""",
    "change": """update change edit modify set patch rename move replace fix correct adjust mark assign reassign close
        reopen turn switch enable disable increase raise lower reduce extend reschedule postpone pause resume""",
    "delete": """delete remove destroy drop erase wipe clear purge discard revoke cancel trash kick rid unassign unlink
        detach disconnect leave""",
}
_ACTION_OF = {singular(verb): action for action, verbs in _VERBS.items() for verb in verbs.split()}
_OF_METHOD: dict[str, Action] = {"GET": "read", "HEAD": "read", "PUT": "change", "PATCH": "change", "DELETE": "delete"}
_API_VERBS = "get list search retrieve fetch find query create add update edit modify set delete remove"
_PLAIN_VERBS = set(map(singular, _API_VERBS.split()))
_CLAUSE_END = re.compile(r"[,;:.!?\n](?:\s|$)|\b(?:and|then)\b")
_POLITE = re.compile(
    r"^\s*(?:(?:please|now|also|(?:can|could|would|will) you|i(?:'d| would)? (?:want|need|like) to)\s+)*"
)
_IDIOMS = {
    re.compile(r"\bget rid of\b|\btake (?:\w+ ){,4}?(?:off|down|out)\b"): "delete",
    re.compile(r"\b(?:tell|give|catch) (?:me|us)\b|\bpull up\b|\bi (?:want|need)\b(?! to)"): "show",
    re.compile(r"\bset up\b"): "create",
    re.compile(r"\bmake (?!an?\b|me\b)"): "change ",
}


def asked_actions(request: str) -> set[Action]:
    """What the verbs that begin its clauses ask for. Without a known verb, only a question counts as reading."""
    request = request.lower()
    for idiom, verb in _IDIOMS.items():
        request = idiom.sub(verb, request)
    openings = [name_words(_POLITE.sub("", clause))[:1] for clause in _CLAUSE_END.split(request)]
    actions = {_ACTION_OF[singular(word)] for words in openings for word in words if singular(word) in _ACTION_OF}
    return actions or ({"read"} if "?" in request else set())


def action_of(method: str, words: Iterable[str]) -> Action | None:
    """What a tool does. Many APIs send everything as a `POST`, so there the name counts for more."""
    verbs = _PLAIN_VERBS if method else _ACTION_OF
    named = next((_ACTION_OF[word] for word in map(singular, words) if word in verbs), None)
    if method == "PUT" and named == "create":
        return named
    return _OF_METHOD.get(method) or named or ("create" if method else None)
