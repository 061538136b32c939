"""Tool names that every vendor takes, and that do not depend on the order or the choice of operations."""

from __future__ import annotations

import re
import zlib
from collections import Counter
from collections.abc import Sequence

from .document.model import Operation
from .document.paths import id_from_route

LONGEST_NAME = 64
_LONGEST_PREFIX = 24


def plugin_name(given: str | None, title: str) -> str:
    name = _clean(given) if given else _clean(title.lower())[:_LONGEST_PREFIX].rstrip("_-")
    return name if name[:1].isalpha() else f"api_{name}".rstrip("_")  # Gemini takes no digit first.


def tool_names(plugin: str, operations: Sequence[Operation]) -> list[str]:
    """A name that is too long, or that several would have, ends in a digest of its method and path."""
    stems = [_clean(each.id) or id_from_route(each.method, each.path) for each in operations]
    wanted, by_right = Counter(stems), Counter(operation.id for operation in operations)
    names: dict[str, None] = {}
    for operation, stem in zip(operations, stems, strict=True):
        name, seed = f"{plugin}-{stem}", 0
        is_own = wanted[stem] == 1 or (stem == operation.id and by_right[stem] == 1)
        while not is_own or len(name) > LONGEST_NAME or name in names:
            is_own, seed = True, zlib.crc32(operation.route.encode(errors="replace"), seed)
            name = f"{plugin[:_LONGEST_PREFIX]}-{stem}"[: LONGEST_NAME - 9] + f"_{seed:08x}"
        names[name] = None
    return list(names)


def _clean(text: str) -> str:
    return "_".join(re.findall(r"[A-Za-z0-9_-]+", text))
