"""The words of names and requests, in a form in which they can be compared."""

from __future__ import annotations

import re
from functools import lru_cache

from agent_pipeline.retrieval.text import words

PLACEHOLDER = re.compile(r"\{[^{}]*\}")
_CAMEL_HUMP = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
_PLURAL = re.compile(r"(?<=..)(?:ies?|ys?|es?|(?<![su])s)$")
_SUFFIX = re.compile(r"(?<=....)(?:at(?:ion|ing|ed)?|ion|i?ed)$|(?<=...)(?<!sett)(?:ing|i?ed)$")
_DOUBLED = re.compile(r"(?<=..)([^aeiou\d])\1$")

# Words that people use for the same thing, whatever the API.
_SYNONYMS = """
    image picture photo avatar icon logo poster thumbnail
    user person member people employee staff
    customer client buyer
    message post dm text sms chat
    comment reply note feedback remark
    email mail inbox
    issue ticket bug task
    file document attachment asset
    attach upload import
    download export content raw
    folder directory
    channel conversation room
    organization org company workspace
    team group
    invoice bill
    payment charge transaction pay
    price cost spend usage billing
    balance credit money
    refund reimburse
    buy purchase order
    inventory stock
    product item
    event meeting appointment
    schedule queue
    history log audit activity version
    statistics stats metrics analytics report usage
    settings preferences configuration options
    permission access role
    key token secret credential
    webhook hook callback
    label tag
    copy duplicate clone fork
    cancel stop abort end void
    restore recover undo
    subscribe follow watch
    verify validate check confirm
    approve accept
    reject deny decline
    block ban suspend
    mute snooze silence
    disable deactivate pause
    enable activate resume
    participant attendee
    location address
    status state
    run execute trigger start
    search find lookup
"""


def name_words(name: str) -> list[str]:
    """The words of a name or a path, without its placeholders."""
    return words(_CAMEL_HUMP.sub(" ", PLACEHOLDER.sub(" ", name)))


def singular(word: str) -> str:
    """The word without the ending in which its singular and its plural differ."""
    return _PLURAL.sub("", "person" if word == "people" else word)


@lru_cache(20_000)
def stem(word: str) -> str:
    """The same for `schedule`, `schedules` and `scheduled`."""
    return _DOUBLED.sub(r"\1", _SUFFIX.sub("", singular(word)))


def stems(text: str) -> set[str]:
    return set(map(stem, name_words(text)))


_GROUPS = [stems(line) for line in _SYNONYMS.splitlines()]


def synonyms(term: str) -> set[str]:
    return {other for group in _GROUPS if term in group for other in group} - {term}
