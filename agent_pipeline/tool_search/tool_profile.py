"""What a tool says of itself, sorted by how much each part tells of its purpose."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator, Mapping
from typing import Any, TypeVar

from agent_pipeline import Tool
from agent_pipeline.retrieval.text import storable

from .actions import action_of
from .terms import PLACEHOLDER, name_words, stems

T = TypeVar("T")
_LONGEST_TEXT = 1000
_LONGEST_TITLE = 100
_MOST_FIELDS = 100
_DEEPEST_FIELD = 2
_ARGUMENTS_EMBEDDED = 12


class ToolProfile:
    """Reading a tool's schemas may be slow, so this is made in a thread.

    Attributes:
        path: That of an API's operation, and for any other tool its name.
        method: Empty unless the tool is an operation.
        names: What a query may be exactly, the most telling first.
        terms: The stems in each part of the tool.
        text: For an embedder: what the tool is for, and what it takes.
    """

    def __init__(self, tool: Tool) -> None:
        operation = tool.metadata.get("operation")
        self.path = str(getattr(operation, "path", tool.name))
        self.method = str(getattr(operation, "method", ""))
        self.parameters, self.returns = tool.parameters, tool.returns or {}
        self.is_deprecated = bool(getattr(operation, "deprecated", False))
        name, route = str(getattr(operation, "id", tool.name)), f"{self.method} {self.path}"
        # The start of a description says what a tool is for. The rest says how to use it.
        paragraphs = [] if tool.description == route else tool.description.split("\n\n")
        opening = " ".join(paragraphs[:2])[:_LONGEST_TEXT]
        summary = str(getattr(operation, "summary", "")) or "".join(paragraphs[:1])
        title = summary.partition(". ")[0][:_LONGEST_TITLE]
        self.names = [tool.name, name, route, summary, self.path, tool.description, tool.name.partition("-")[2]]
        self.action = action_of(self.method, [*name_words(name), *name_words(title)[:1]])

        taken = list(_fields(self.parameters))
        steps = [step for step in self.path.removesuffix(".json").split("/") if not PLACEHOLDER.fullmatch(step)]
        self.terms = {
            "subject": stems("".join(steps[-1:])),
            "title": stems(f"{name} {self.path} {title}"),
            "description": stems(opening),
            "parameters": stems(" ".join(name for name, _ in taken)),
            "parameter_notes": stems(" ".join(_notes(schema) for _, schema in taken)),
            "result": stems(" ".join(name for name, _ in _fields(self.returns))),
        }
        heading = " ".join(dict.fromkeys([*name_words(name), *name_words(self.path)]))
        arguments = ", ".join(
            " ".join(name_words(name)) for name, _ in taken[:_ARGUMENTS_EMBEDDED] if f"{{{name}}}" not in self.path
        )
        self.text = storable(f"{heading}. {opening} {arguments}".strip())


def part_of(schema: Mapping[str, Any], keyword: str, kind: type[T]) -> T:
    """Servers send schemas that break the standard, such as `required: true`. Such a part counts as empty."""
    return value if isinstance(value := schema.get(keyword), kind) else kind()


def _fields(root: Mapping[str, Any]) -> Iterator[tuple[str, Mapping[str, Any]]]:
    """The names and schemas of the properties, the outer ones first."""
    waiting: deque[tuple[Any, int]] = deque([(root, 1)])
    for _ in range(_MOST_FIELDS):  # A schema may refer to itself.
        if not waiting:
            return
        schema, depth = waiting.popleft()
        if not isinstance(schema, Mapping):
            continue
        waiting.extendleft((same, depth) for same in (*alternatives(schema), referred(schema, root)) if same)
        for name, member in part_of(schema, "properties", dict).items():
            if isinstance(member, Mapping):
                yield str(name), member
                waiting += [(member, depth + 1)] * (depth < _DEEPEST_FIELD)


def alternatives(schema: Mapping[str, Any]) -> list[Any]:
    """The schemas of its items and of its variants."""
    variants = [member for keyword in ("allOf", "anyOf", "oneOf") for member in part_of(schema, keyword, list)]
    return [member for member in (schema.get("items"), *variants) if member]


def referred(schema: Mapping[str, Any], root: Mapping[str, Any]) -> Any:
    return part_of(root, "$defs", dict).get(part_of(schema, "$ref", str).rpartition("/")[2])


def _notes(schema: Mapping[str, Any]) -> str:
    return " ".join([part_of(schema, "description", str)[:200], *map(str, part_of(schema, "enum", list)[:20])])
