"""Path templates, and the ways in which documents bend them."""

from __future__ import annotations

import re

from .model import Encoding, Operation, Parameter
from .nodes import Node, letters

PLACEHOLDER = re.compile(r"\{([^{}]+)\}")


def id_from_route(method: str, path: str) -> str:
    """`GET /pets/{id}` is `get_pets_by_id`."""
    return "_".join(re.findall(r"[A-Za-z0-9]+", f"{method.lower()} {path.replace('{', ' by ')}"))


def split_path(path: str) -> tuple[str, str]:
    """The templates of the path and of a query written into it. A fragment only tells operations apart."""
    path = re.sub(r"\{[?&][^{}]*\}", "", path)  # RFC 6570's list of query parameters.
    path = re.sub(r"\{\+?([^{}]+?)[+*]?\}", r"{\1}", path)  # Marks for a value with slashes, which we never send.
    path, _, query = path.partition("#")[0].partition("?")
    return path if path.startswith("/") else f"/{path}", query


def mend_path(operation: Operation, node: Node) -> None:
    """Make the path's parameters those that its template has."""
    path, query = split_path(operation.path)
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
