"""Values that tools and middleware keep with a session."""

from __future__ import annotations

import json
from collections.abc import Callable
from copy import deepcopy
from typing import Any, NamedTuple

_ABSENT: Any = object()


class _Change(NamedTuple):
    key: str
    apply: Callable[[Any], Any]
    author: State


class State:
    """JSON values by key, which last as long as the session. Without a session, they last for the run.

    A change is kept as a function until it is saved. If another call saves the same key first, the function is
    applied again to that newer value, so parallel updates lose nothing.
    """

    def __init__(self, base: State | dict[str, Any] | None = None) -> None:
        self._base = {} if base is None else base
        self._changes: list[_Change] = []
        self._worked_out: dict[str, tuple[Any, Any]] = {}  # By key: the base's value, and that after the changes.

    def get(self, key: str, default: Any = None) -> Any:
        """A copy of the value, or `default` if there is none."""
        value = self._current(key)
        return default if value is _ABSENT else deepcopy(value)

    def set(self, key: str, value: Any) -> None:
        """Replace the value."""
        value = _as_json(key, value)
        self._change(key, lambda _: value)

    def update(self, key: str, function: Callable[[Any], Any], default: Any = None) -> None:
        """Replace the value by `function(value)`. The function must be pure, since it may be applied again."""
        default = deepcopy(default)
        self._change(key, lambda value: _as_json(key, function(deepcopy(default if value is _ABSENT else value))))

    def _change(self, key: str, apply: Callable[[Any], Any]) -> None:
        if not isinstance(key, str):
            raise TypeError(f"A key of the state is a string, not {key!r}.")
        before = self._base_value(key)
        after = apply(self._current(key))  # At once, so that an error is raised where the change is made.
        self._changes.append(_Change(key, apply, self))
        self._worked_out[key] = before, after

    def _base_value(self, key: str) -> Any:
        return self._base._current(key) if isinstance(self._base, State) else self._base.get(key, _ABSENT)

    def _current(self, key: str) -> Any:
        before = value = self._base_value(key)
        if not self._changes:  # A tool's thread may be reading the session's state, and must not write to it.
            return value
        if (known := self._worked_out.get(key)) and known[0] is before:
            return known[1]
        for change in self._changes:
            if change.key == key:
                value = change.apply(value)
        self._worked_out[key] = before, value
        return value


def _as_json(key: str, value: Any) -> Any:
    """The value as it will come back from any store."""
    try:
        return json.loads(json.dumps(value, allow_nan=False))
    except (TypeError, ValueError, RecursionError) as error:
        raise TypeError(f"The state takes only JSON values, and that for {key!r} is none: {error}") from None


def keep_changes(state: State) -> None:
    """Hand a state's changes over to the state that it is based on."""
    if state._changes and isinstance(base := state._base, State):
        keys = {change.key for change in state._changes}
        base._worked_out |= {key: (base._base_value(key), state._current(key)) for key in keys}
        base._changes += state._changes
        state._changes = []


def drop_kept_changes(state: State) -> None:
    """Take out the changes that other states have handed over, and leave those made on this one."""
    state._changes = [change for change in state._changes if change.author is state]
    state._worked_out.clear()


def commit(state: State) -> dict[str, Any]:
    """Make the changes of a state, and of those that it is based on, the saved values. Returns the new values."""
    if isinstance(state._base, State):
        keep_changes(state)
        return commit(state._base)
    if not state._changes:
        return {}
    changed = {change.key: state._current(change.key) for change in state._changes}
    state._base.update(changed)
    state._changes, state._worked_out = [], {}
    return changed


def has_changes(state: State) -> bool:
    return bool(state._changes)
