"""How a step and a branch are recognized in a later run, perhaps in another process.

All that identifies a step is in the key of its thread, so recognizing it costs no write of its own. The keys are
stored: a change to these digests would make waiting workflows repeat their steps.
"""

from __future__ import annotations

import inspect
import json
from collections import Counter
from collections.abc import Awaitable, Iterable, Iterator, Mapping, Set
from dataclasses import fields, is_dataclass
from hashlib import blake2s
from typing import Any, NamedTuple

from pydantic import BaseModel

from agent_pipeline.kit import json_value

_SCALARS = (str, int, float, type(None))


class StepKey(NamedTuple):
    """Joined by `-`, the fields are the key of the step's thread and the id of its pending call.

    Attributes:
        callee: A digest of the kind of step and the name that it calls.
        arguments: A digest of the callee and the arguments together. Equal steps have the same.
        branch: The label of the branch that made the step.
        place: Where that branch stood among those of its `gather`.
        run: The position of the run's input in the conversation, so that no id repeats within a session.
        number: Counts the steps of the run.
    """

    callee: str
    arguments: str
    branch: str
    place: str
    run: str
    number: str

    def __str__(self) -> str:
        return "-".join(self)


def digest(text: str, size: int = 5) -> str:
    return blake2s(text.encode(errors="surrogatepass"), digest_size=size).hexdigest()


def canonical(value: Any) -> str:
    """A text that is the same for equal values, whatever the order of their keys and sets."""
    if isinstance(value, _SCALARS):
        return json.dumps(value)
    if isinstance(value, list | tuple):
        return f"[{','.join(map(canonical, value))}]"
    if isinstance(value, Mapping):
        return f"{{{','.join(sorted([f'{canonical(key)}:{canonical(item)}' for key, item in value.items()]))}}}"
    if isinstance(value, Set):
        return f"[{','.join(sorted(map(canonical, value)))}]"
    if isinstance(value, BaseModel):
        return canonical(value.model_dump())
    if is_dataclass(value):
        return canonical({field.name: getattr(value, field.name) for field in fields(value)})
    return canonical(json_value(value))


def branch_labels(parent: str, work: Iterable[Awaitable[Any]]) -> Iterator[str]:
    """A branch is known by its function and its simple arguments, so it keeps its steps if a gather is reordered."""
    seen: Counter[str] = Counter()
    for item in work:
        call = ""
        if inspect.iscoroutine(item):
            code, values = item.cr_code, inspect.getcoroutinelocals(item)
            given = [values.get(name) for name in code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]]
            call = canonical([code.co_name, *[value for value in given if isinstance(value, _SCALARS)]])
        seen[call] += 1
        yield digest(f"{parent} {call} {seen[call]}")
