"""A generator makes the same mistake everywhere. That is one warning, with a count."""

import re
from collections import defaultdict
from collections.abc import Iterable

_FEWEST_ALIKE = 4  # Of warnings that differ in the names that they quote.
_MOST_PLACES = 3


def without_repeats(warnings: Iterable[str]) -> list[str]:
    """Each warning is `place: message`."""
    alike: dict[str, list[tuple[str, str]]] = defaultdict(list)
    for warning in warnings:
        place, _, message = warning.partition(": ")
        is_own_flaw = message.startswith("the reference ")  # Each missing target is a flaw of its own.
        alike[message if is_own_flaw else re.sub(r"(?<!\w)'[^']*'", "", message)].append((place, message))
    groups: dict[str, list[tuple[str, str]]] = defaultdict(list)
    for kind, members in alike.items():
        for place, message in members:
            groups[kind if len(members) >= _FEWEST_ALIKE else message].append((place, message))
    return [_counted(group) for group in groups.values()]


def _counted(group: list[tuple[str, str]]) -> str:
    (place, message), others = group[0], [place for place, _ in group[1:]]
    if not others:
        return f"{place}: {message}"
    more = ", ..." if len(others) > _MOST_PLACES else "."
    return f"{place}: {message} This occurs {len(group)} times, also at {', '.join(others[:_MOST_PLACES])}{more}"
