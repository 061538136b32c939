"""Which operations an option such as `include` means."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from types import UnionType
from typing import Any

from .document.model import METHODS, Operation
from .errors import OpenAPIError, choices
from .options import Selection, Selector


def select(option: str, selection: Selection | None, operations: Sequence[Operation], warnings: list[str]) -> set[int]:
    """Indexes into `operations`. A name that fits nothing is an error, since a typo could switch off a guard."""
    if isinstance(selection, bool | None):
        return set(range(len(operations))) if selection else set()
    selected: set[int] = set()
    for selector in [selection] if isinstance(selection, str) or callable(selection) else selection:
        if not (isinstance(selector, str) or callable(selector)):
            raise TypeError(f"{option}= takes strings and predicates, not {type(selector).__name__}.")
        found = {index for index, operation in enumerate(operations) if _fits(selector, operation)}
        if isinstance(selector, str) and (selector.isupper() or not found):  # A tag `post` is not the method.
            found |= {index for index, operation in enumerate(operations) if operation.method == selector.upper()}
        if not found and isinstance(selector, str) and selector.upper() not in METHODS:
            if not _is_glob(selector):
                known = (name for operation in operations for name in (operation.id, *operation.tags))
                raise OpenAPIError(f"{option}= has {selector!r}, which fits no operation. {choices(selector, known)}")
            warnings.append(f"{option}: {selector!r} fits no operation.")
        selected |= found
    return selected


def settings_by_index(
    option: str, given: Any, operations: Sequence[Operation], warnings: list[str], *, takes: type | UnionType
) -> dict[int, Any]:
    """For an option that is a selection, or a mapping from selectors to settings. Of two that fit, the later holds."""
    if not isinstance(given, Mapping):
        return dict.fromkeys(select(option, given, operations, warnings), True)
    settings: dict[int, Any] = {}
    for selector, setting in given.items():
        is_faulty_list = isinstance(setting, list | tuple) and set(map(type, setting)) != {str}
        if is_faulty_list or not isinstance(setting, takes):
            wanted = "a Paging" if option == "paging" else "a list of names"
            raise TypeError(f"{option}= maps each selector to {wanted}, True or False, not to {setting!r}.")
        settings |= dict.fromkeys(select(option, selector, operations, warnings), setting)
    return settings


def _is_glob(selector: str) -> bool:
    return any(mark in selector for mark in "*?[")


def _fits(selector: Selector, operation: Operation) -> bool:
    if callable(selector):
        return bool(selector(operation))
    method, _, path = selector.partition(" ")
    if method.upper() in (operation.method, "*") and (path == operation.path or fnmatchcase(operation.path, path)):
        return True
    names = [operation.id, *operation.tags, operation.path]
    return selector in names or (_is_glob(selector) and any(fnmatchcase(name, selector) for name in names))
