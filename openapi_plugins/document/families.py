"""A parent schema with a `discriminator`, whose children extend it with `allOf`.

Where a value is of the parent's schema, it is in truth of one of the children's. So it may have their properties.
"""

from __future__ import annotations

import json
from collections import defaultdict
from dataclasses import dataclass

from ..schemas.views import ALTERNATIVES, Schema, SchemaViews
from .nodes import Node


def tag_of(schema: Node) -> str:
    """The name of the property that tells the kinds apart. Swagger gives only the name."""
    node = schema["discriminator"]
    return (node if isinstance(node.value, str) else node["propertyName"]).text()


def mapping_of(discriminator: Node) -> list[tuple[str, Node]]:
    """Each value of the tag, with the schema that it stands for."""
    found = []
    for value, target in discriminator["mapping"].entries():
        is_reference = any(mark in target.text() for mark in "/#.")
        with target.or_warn("it is ignored"):
            found.append(
                (value, target.target(target.text() if is_reference else f"#/components/schemas/{target.text()}"))
            )
    return found


class Children:
    """Finds the children of parents. Each group of schemas is searched once."""

    def __init__(self) -> None:
        self._heirs: dict[int, dict[str, list[Node]]] = {}  # For each group, by the name of what they extend.
        self._found: dict[int, list[tuple[str, Node]]] = {}

    def of(self, parent: Node) -> list[tuple[str, Node]]:
        """Each with its value of the tag."""
        raw = parent.value
        if not (isinstance(raw, dict) and "discriminator" in raw and raw.keys().isdisjoint(ALTERNATIVES)):
            return []
        if id(raw) not in self._found:
            family, seen = [parent], {id(raw)}
            for member in family:
                heirs = [heir for heir in self._heirs_of(member) if id(heir.value) not in seen]
                seen |= {id(heir.value) for heir in heirs}
                family += heirs
            mapped = mapping_of(parent["discriminator"])
            named = {id(node.value) for _, node in mapped}
            others = [(node["x-discriminator-value"] or node["x-ms-discriminator-value"], node) for node in family[1:]]
            mapped += [(own.text() or str(node.key), node) for own, node in others if id(node.value) not in named]
            self._found[id(raw)] = mapped if tag_of(parent) else []
        return self._found[id(raw)]

    def _heirs_of(self, schema: Node) -> list[Node]:
        if (group := schema.parent) is None or not isinstance(group.value, dict):
            return []
        if id(group.value) not in self._heirs:
            self._heirs[id(group.value)] = heirs = defaultdict[str, list[Node]](list)
            for name in group.value:
                for base in group[name]["allOf"].items():
                    if isinstance(reference := base["$ref"].value, str):
                        heirs[reference.rpartition("/")[2]].append(group[name])
        return self._heirs[id(group.value)].get(str(schema.key), [])


@dataclass
class Family:
    """`parent` and `children` are references, the latter by their values of the tag."""

    tag: str
    parent: Schema
    children: dict[str, Schema]

    def schema(self, views: SchemaViews) -> Schema:
        """The parent, with each child's own properties as optional ones that say whose they are."""
        inherited = views.view(self.parent).get("properties", {})
        owners: dict[str, list[tuple[str, Schema, bool]]] = defaultdict(list)
        for value, child in self.children.items():
            view = views.view(child)
            for name, member in view.get("properties", {}).items():
                if name not in inherited and name != self.tag and member is not False:
                    owners[name].append((value, member, name in view.get("required", ())))
        values = f"Such as {', '.join(map(json.dumps, self.children))}."
        tag = views.view(inherited.get(self.tag) or {})
        properties: Schema = {self.tag: {"description": f"{tag.get('description', '')} {values}".strip()}}
        for name, forms in owners.items():
            schemas = list({repr(member): member for _, member, _ in forms}.values())
            need = "Required" if all(is_required for _, _, is_required in forms) else "Only"
            where = f"{need} if {self.tag} is {' or '.join(json.dumps(value) for value, _, _ in forms)}."
            words = f"{where} {views.view(schemas[0]).get('description', '')}".strip()
            properties[name] = {"allOf" if len(schemas) == 1 else "anyOf": schemas, "description": words}
        return {"allOf": [self.parent], "properties": properties}
