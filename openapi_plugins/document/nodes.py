"""A value of a document that knows its place, reads itself forgivingly, and follows references."""

from __future__ import annotations

import json
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import unquote, urljoin

from .files import DocumentFile, Flaw

_MOST_HOPS = 64


class Node:
    """`node[key]` never fails: what is missing has the value `None`."""

    __slots__ = ("file", "key", "parent", "value")

    def __init__(self, value: Any, file: DocumentFile, parent: Node | None = None, key: str | int = "") -> None:
        self.value, self.file, self.parent, self.key = value, file, parent, key

    def __getitem__(self, key: str) -> Node:
        return Node(self.value.get(key) if isinstance(self.value, dict) else None, self.file, self, key)

    def __bool__(self) -> bool:
        return self.value is not None

    def lineage(self) -> Iterator[Node]:
        node: Node | None = self
        while node is not None:
            yield node
            node = node.parent

    def warn(self, message: str) -> None:
        keys = ".".join(reversed([str(node.key) for node in self.lineage()][:-1]))
        place = "#".join(filter(None, (self.file.name, keys))) or "document"
        self.file.files.warn(f"{place}: {message}.")

    @contextmanager
    def or_warn(self, consequence: str) -> Iterator[None]:
        """A flaw ends the block, and nothing else."""
        try:
            yield
        except Flaw as flaw:
            self.warn(f"{flaw}; {consequence}")

    def warn_of_strays(self, known: Collection[str]) -> None:
        for key in self.value:
            if key not in known and not key.startswith("x-"):
                self.warn(f"the key {key!r} does not belong here, and is ignored")

    def text(self) -> str:
        if isinstance(self.value, dict | list):
            self.warn("text was expected; it is ignored")
            return ""
        return "" if self.value is None else as_text(self.value).strip()

    def flag(self, default: bool = False) -> bool:
        return default if self.value is None else self.value is True or self.text().lower() in ("true", "yes", "on")

    def entries(self) -> list[tuple[str, Node]]:
        """The members of a mapping, which may be kept elsewhere by reference."""
        if self.value is not None and self.value != []:
            with self.or_warn("it is ignored"):
                node = self.mapping()
                return [(key, node[key]) for key in node.value]
        return []

    def items(self) -> list[Node]:
        """The members of a list. A lone value counts as a list of one."""
        if isinstance(self.value, list):
            return [Node(item, self.file, self, index) for index, item in enumerate(self.value)]
        return [] if self.value in (None, {}) else [self]

    def texts(self) -> list[str]:
        return [item.text() for item in self.items()]

    def mapping(self) -> Node:
        """The mapping that this is or refers to. Keys beside a reference win over those behind it."""
        node = self._followed(0)
        if not isinstance(node.value, dict):
            raise Flaw("a mapping was expected")
        return node

    def _followed(self, hops: int) -> Node:
        if not (isinstance(self.value, dict) and isinstance(self.value.get("$ref"), str)):
            return self
        target = self.target(self.value["$ref"], hops + 1)._followed(hops + 1)
        return _Overlay(self, target) if len(self.value) > 1 and isinstance(target.value, dict) else target

    def target(self, reference: str, hops: int = 0) -> Node:
        """What `reference` means here."""
        if hops > _MOST_HOPS:
            raise Flaw(f"the reference {reference!r} leads back to itself")
        address, _, fragment = reference.strip().partition("#")
        try:
            for start in self._starts(address):
                if found := start._find(unquote(fragment), hops):
                    return found
            raise Flaw("nothing is there")
        except Flaw as flaw:
            if hops > 1:
                raise
            raise Flaw(f"the reference {reference.partition('?')[0]!r} cannot be followed: {flaw}") from None

    def _starts(self, address: str) -> Iterator[Node]:
        """Where a fragment may start from, the likeliest first."""
        root, files = Node(self.file.data, self.file), self.file.files
        if not address:
            yield from (node for node in self.lineage() if isinstance(node.value, dict) and "$id" in node.value)
            yield root
            yield from self.lineage()  # A schema that was pasted in with its own $defs.
            yield Node(files.first.data, files.first)  # A part that was cut out of the main file.
        elif named := self._identified(address) or self._named(address):
            yield named
        else:
            file = files.open(address, self.file)
            yield Node(file.data, file)

    def _identified(self, address: str) -> Node | None:
        """This file or the first one, if the address is its `$self`, which may be far from where it is kept."""
        roots = [Node(file.data, file) for file in (self.file, self.file.files.first)]
        absolute = _joined(roots[0]["$self"].text(), address)
        return next((root for root in roots if root["$self"].text() == absolute), None)

    def _named(self, name: str) -> Node | None:
        """The schema of this file that has the `$id` or the `#anchor`."""
        if self.file.names is None:
            self.file.names = dict(_names(Node(self.file.data, self.file)))
        base = next((node["$id"].text() for node in self.lineage() if node["$id"]), "")
        return self.file.names.get(name) or self.file.names.get(_joined(base, name))

    def _find(self, fragment: str, hops: int) -> Node | None:
        if fragment and "/" not in fragment:
            return self._named(f"#{fragment}")
        node = self
        for token in fragment.removeprefix("/").split("/") if fragment else ():
            key = token.replace("~1", "/").replace("~0", "~")
            if not node[key] and (node is not self or self.parent is None):  # A start may be the reference itself.
                node = node._followed(hops + 1)
            if isinstance(node.value, list) and key.isdecimal() and int(key) < len(node.value):
                node = Node(node.value[int(key)], node.file, node, key)
            else:
                node = node[key]
        return node


class _Overlay(Node):
    """A reference with keys beside it. Each key stays in its own file, where its references start."""

    __slots__ = ("_behind", "_beside")

    def __init__(self, beside: Node, behind: Node) -> None:
        super().__init__(behind.value | beside.value, behind.file, behind.parent, behind.key)
        del self.value["$ref"]
        self._beside, self._behind = beside, behind

    def __getitem__(self, key: str) -> Node:
        return (self._beside if key in self._beside.value and key != "$ref" else self._behind)[key]


def _names(root: Node) -> Iterator[tuple[str, Node]]:
    waiting = [(root, "")]
    while waiting:
        node, base = waiting.pop()
        if isinstance(node.value, dict):
            if isinstance(node.value.get("$id"), str):
                yield (base := _joined(base, node.value["$id"])), node
            for keyword in ("$anchor", "$dynamicAnchor"):
                if isinstance(node.value.get(keyword), str):
                    yield f"#{node.value[keyword]}", node
            waiting += [(node[key], base) for key, value in node.value.items() if isinstance(value, (dict, list))]
        elif isinstance(node.value, list):
            waiting += [(item, base) for item in node.items()]


def _joined(base: str, name: str) -> str:
    try:
        return urljoin(base, name)
    except ValueError:
        return name


def as_text(value: Any) -> str:
    """A scalar as it was written."""
    if isinstance(value, str):  # An escape may have left half a surrogate pair, which no vendor can be sent.
        return value if value.isascii() else value.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return json.dumps(value) if isinstance(value, bool | dict | list | None) else str(value)


def letters(name: str) -> str:
    """The same for `petId`, `pet_id` and `Pet Id`."""
    return re.sub(r"[\W_]", "", name).lower()
