"""Path templates, and the ways in which documents bend them."""

from __future__ import annotations

import re

from .model import Encoding, Operation, Parameter
from .nodes import Node, letters

PLACEHOLDER = re.compile(r"\{([^{}]+)\}")
# As web frameworks and gateways write their routes: {id:[0-9]{4}}, {id?}, {*rest} and {parent=projects/*}.
_DECORATED = re.compile(r"\{\*{0,2}([\w.-]+) *(?:\?|:(?:[^{}]|\{[^{}]*\})*|=([^{}]*))?\}")


def id_from_route(method: str, path: str) -> str:
    """`GET /pets/{id}` is `get_pets_by_id`."""
    return "_".join(re.findall(r"[A-Za-z0-9]+", f"{method.lower()} {path.replace('{', ' by ')}"))


def split_path(operation: Operation) -> tuple[str, str]:
    """The templates of the path and of a query written into it. A fragment only tells operations apart."""
    declared = {parameter.name for parameter in operation.parameters}
    path = _DECORATED.sub(lambda match: match[0] if match[0][1:-1] in declared else f"{{{match[1]}}}", operation.path)
    path = re.sub(r"\{[?&][^{}]*\}", "", path)  # RFC 6570's list of query parameters.
    path = re.sub(r"\{\+?([^{}]+?)[+*]?\}", r"{\1}", path)  # Marks for a value with slashes, which we never send.
    path, _, query = path.partition("#")[0].partition("?")
    return path if path.startswith("/") else f"/{path}", query


def mend_path(operation: Operation, node: Node) -> None:
    """Make the path's parameters those that its template has."""
    for parameter in operation.parameters:
        if parameter.location == "path" and "/" in parameter.name:
            parameter.name = re.split("[=:]", parameter.name)[0]
    path, query = split_path(operation)
    in_query = {parameter.name for parameter in operation.parameters if parameter.location == "query"}
    wanted = dict.fromkeys(PLACEHOLDER.findall(path) + [n for n in PLACEHOLDER.findall(query) if n not in in_query])
    declared = {parameter.name: parameter for parameter in operation.parameters if parameter.location == "path"}
    spare = {letters(name): parameter for name, parameter in declared.items() if name not in wanted}
    for name in (name for name in wanted if name not in declared):
        if alike := spare.pop(letters(name), None):
            node.warn(f"the path parameter {alike.name!r} is read as {name!r}, which the path has")
            alike.name = name
        else:
            node.warn(f"the path parameter {name!r} is not declared, so it is taken to be a string")
            added = Parameter(name=name, location="path", required=True, schema={"type": "string"})
            added.encoding = Encoding(style="simple")
            operation.parameters.append(added)
    for parameter in declared.values():
        if parameter.name not in wanted:
            node.warn(f"the path has no place for the parameter {parameter.name!r}, so it is skipped")
            operation.parameters.remove(parameter)
    shapes = {letters(name): shape for name, shape in _DECORATED.findall(operation.path) if re.search(r"/|\*\*", shape)}
    for parameter in operation.parameters:
        if parameter.location == "path":
            _allow_resource_name(parameter, shapes.get(letters(parameter.name)))


def _allow_resource_name(parameter: Parameter, shape: str | None) -> None:
    """A name such as `projects/garden` keeps its slashes. Its pattern keeps it from reaching another operation."""
    if shape:
        wildcards = {"*": "[^/]+", "**": ".+"}
        pattern = "/".join(wildcards.get(segment, re.escape(segment)) for segment in shape.split("/"))
    elif not re.fullmatch(r"([\w-]+/\[\^/\]\+/?)+[\w-]*", pattern := parameter.schema.get("pattern", "").strip("^$")):
        return
    parameter.schema = {"type": "string"} | parameter.schema | {"pattern": f"^{pattern}$"}
    parameter.encoding.keeps_slashes = True
