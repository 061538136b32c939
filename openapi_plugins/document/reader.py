"""OpenAPI 3.0, 3.1 and 3.2 as the typed model."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import ClassVar, cast

from ..media_types import JSON, is_well_formed, kind_of
from .files import Flaw
from .model import (
    METHODS,
    Content,
    Encoding,
    Info,
    Location,
    OpenAPIDocument,
    Operation,
    Parameter,
    RequestBody,
    Response,
    SecurityScheme,
    Server,
    ServerVariable,
)
from .nodes import Node
from .paths import PLACEHOLDER, id_from_route, mend_path
from .schema_reader import SchemaReader

TOKEN = re.compile(r"[!#$%&'*+.^_`|~0-9A-Za-z-]+")
_PATH_KEYS = {"summary", "description", "servers", "parameters", "additionalOperations"}
_OPERATION_KEYS = {"tags", "summary", "description", "externalDocs", "operationId", "parameters", "requestBody"} | {
    *("responses", "callbacks", "deprecated", "security", "servers", "consumes", "produces", "schemes")
}
_RESPONSE_KEYS = {"summary", "description", "headers", "content", "links"}
# The first style of each is its default.
STYLES = {
    "path": ("simple", "label", "matrix"),
    "query": ("form", "spaceDelimited", "pipeDelimited", "deepObject"),
    "querystring": ("form",),
    "header": ("simple",),
    "cookie": ("form", "cookie"),
}
_SCHEME_TYPES = {name.lower(): name for name in ("apiKey", "http", "oauth2", "openIdConnect", "mutualTLS")}


class Reader:
    """Reads OpenAPI 3. `SwaggerReader` overrides the parts in which Swagger 2.0 differs."""

    # Headers that route or frame a request, or that the specification reserves, are never parameters.
    ignored_headers: ClassVar[set[str]] = {
        *("host", "content-length", "transfer-encoding", "connection", "content-type", "accept", "authorization")
    }

    def __init__(self, root: Node, version: str) -> None:
        self.root = root
        self.version = version
        self.schemas = SchemaReader(version)
        self.schemes: dict[str, SecurityScheme] = {}

    def read(self) -> OpenAPIDocument:
        about = dict(self.root["info"].entries())
        info = Info(**{key: about[key].text() for key in ("title", "version", "description") if key in about})
        for name, node in self.scheme_nodes():
            with node.or_warn("the scheme is skipped"):
                self.schemes[name] = self._scheme(name, node.mapping())
        document = OpenAPIDocument(version=self.version, info=info, schemas=self.schemas.table)
        document.security_schemes = self.schemes
        routes: dict[str, str] = {}
        for path, method, item, node in self._operation_nodes():
            with node.or_warn("the operation is skipped"):
                operation = self._operation(path, method, item, node.mapping())
                if routes.setdefault(operation.id, operation.route) != operation.route:
                    node.warn(f"the operationId {operation.id!r} is repeated from {routes[operation.id]}")
                document.operations.append(operation)
        document._has_tags = self.schemas.has_tags
        if not document.operations:
            self.root["paths"].warn("there are no operations")
        return document

    def _operation_nodes(self) -> Iterator[tuple[str, str, Node, Node]]:
        for path, reference in self.root["paths"].entries() + self.root["x-ms-paths"].entries():
            if path.startswith("x-"):
                continue
            with reference.or_warn("the path is skipped"):
                item = reference.mapping()
                methods = [(key, item[key]) for key in item.value if key.upper() in METHODS]
                item.warn_of_strays(_PATH_KEYS | dict(methods).keys())
                for method, node in methods + item["additionalOperations"].entries():
                    yield path, method.upper(), item, node

    def _operation(self, path: str, method: str, item: Node, node: Node) -> Operation:
        if not TOKEN.fullmatch(method):
            raise Flaw("this is not an HTTP method")
        node.warn_of_strays(_OPERATION_KEYS)
        if not (identifier := node["operationId"].text()):
            identifier = id_from_route(method, path)
            node.warn(f"there is no operationId, so it is {identifier!r}")
        declared = self._parameter_nodes(item) | self._parameter_nodes(node)
        operation = Operation(
            id=identifier,
            method=method,
            path=path,
            summary=node["summary"].text() or item["summary"].text(),
            description=node["description"].text() or item["description"].text(),
            tags=node["tags"].texts(),
            deprecated=node["deprecated"].flag(),
            body=self.body(node, declared),
            servers=self.servers(node, item),
            security=[self._requirement(each) for each in (node["security"] or self.root["security"]).items()],
            extensions={key: value for key, value in node.value.items() if key.startswith("x-")},
            _declares_id=bool(node["operationId"]),
        )
        for (location, name), parameter in declared.items():
            if location != "header" or name not in self.ignored_headers:
                with parameter.or_warn("the parameter is skipped"):
                    operation.parameters.append(self._parameter(parameter, location))
        mend_path(operation, node)
        for status, response in node["responses"].entries():
            if not status.startswith("x-"):
                with response.or_warn("the response is skipped"):
                    operation.responses[status] = self.response(response.mapping(), node)
        return operation

    def _parameter_nodes(self, owner: Node) -> dict[tuple[str, str], Node]:
        """By location and name."""
        nodes, references = {}, owner["parameters"]
        if references["$ref"]:
            with references.or_warn("the parameters are skipped"):
                references = references.target(references["$ref"].text())
        for reference in references.items():
            with reference.or_warn("the parameter is skipped"):
                node = reference.mapping()
                location, name = node["in"].text().lower(), node["name"].text()
                if not name and location not in ("body", "querystring"):
                    raise Flaw("it has no name")
                nodes[location, name.lower() if location == "header" else name] = node
        return nodes

    def _parameter(self, node: Node, location: str) -> Parameter:
        name = node["name"].text()
        if location not in STYLES:
            raise Flaw(f"'in' is {location!r}, which is not a location")
        if location == "header" and not TOKEN.fullmatch(name):
            raise Flaw(f"{name!r} cannot name a header")
        parameter = Parameter(name=name, location=cast(Location, location), description=node["description"].text())
        parameter.required = location == "path" or node["required"].flag()
        if content := self._content(node["content"]):
            media_type = next(iter(content))
            parameter.schema, parameter.encoding = content[media_type].schema, Encoding(content_type=media_type)
        else:
            parameter.schema, parameter.encoding = self.schemas.read(schema_of(node)), self.encoding(node, location)
        examples = (each["value"] or each["dataValue"] for _, each in node["examples"].entries())
        if example := node["example"] or next(filter(None, examples), None):
            parameter.schema["examples"] = [example.value]
        if node["deprecated"].flag():
            parameter.schema["deprecated"] = True
        return parameter

    def encoding(self, node: Node, location: str) -> Encoding:
        style = node["style"].text() or STYLES[location][0]
        if style not in STYLES[location]:
            node["style"].warn(f"{style!r} is not a style of the {location}, so {STYLES[location][0]!r} is used")
            style = STYLES[location][0]
        explode = node["explode"].flag(style in ("form", "cookie"))
        return Encoding(style=style, explode=explode, allow_reserved=node["allowReserved"].flag())

    def body(self, operation: Node, parameters: dict[tuple[str, str], Node]) -> RequestBody | None:
        """Takes out of `parameters` those that are the body."""
        if not (node := operation["requestBody"]):
            return None
        with node.or_warn("any JSON is taken as the body"):
            node = node.mapping()
            if not (content := self._content(node["content"]) or self._misplaced_content(node)):
                if not node["required"].flag():
                    return None
                raise Flaw("there is no content")
            return self.request_body(content, node["required"].flag(), node["description"].text())
        return self.request_body({JSON: Content()}, False, "")

    def request_body(self, content: dict[str, Content], required: bool, description: str) -> RequestBody:
        return RequestBody(content=content, required=required, description=description, _schemas=self.schemas.table)

    def response(self, node: Node, operation: Node) -> Response:
        content = self._content(node["content"]) or self._misplaced_content(node)
        node.warn_of_strays({*_RESPONSE_KEYS, *content, "schema"})
        return Response(description=node["description"].text(), content=content, headers=header_names(node))

    def _misplaced_content(self, node: Node) -> dict[str, Content]:
        misplaced = {key: node[key] for key in node.value if is_well_formed(key)}
        misplaced = misplaced or ({JSON: node} if node["schema"] else {})
        for key in misplaced:
            node.warn(f"the schema of {key!r} belongs under 'content', and is read as if it were there")
        return {key: self._media(key, member) for key, member in misplaced.items()}

    def _content(self, node: Node) -> dict[str, Content]:
        content = {}
        for media_type, member in node.entries():
            with member.or_warn("it is skipped"):
                if not is_well_formed(media_type):
                    raise Flaw("this is not a media type")
                content[media_type] = self._media(media_type, member.mapping() if member else member)
        return content

    def _media(self, media_type: str, node: Node) -> Content:
        content = Content(schema=self.schemas.read(node["schema"]))
        if node["itemSchema"]:
            content.schema = {"type": "array", "items": self.schemas.read(node["itemSchema"])} | content.schema
        takes_styles = kind_of(media_type) == "form" or self.version >= "3.1"
        for name, field in node["encoding"].entries():
            if takes_styles and (field["style"] or field["explode"] or field["allowReserved"]):
                content.encodings[name] = self.encoding(field, "query")
            elif is_well_formed(first := field["contentType"].text().partition(",")[0].strip()):
                content.encodings[name] = Encoding(content_type=first)
        return content

    def servers(self, operation: Node, item: Node) -> list[Server]:
        for owner in (operation, item, self.root):
            if servers := [server for node in owner["servers"].items() if (server := _server(node)).url]:
                return servers
        return []

    def scheme_nodes(self) -> list[tuple[str, Node]]:
        schemes = dict(self.root["components"].entries()).get("securitySchemes")
        return schemes.entries() if schemes else []

    def _scheme(self, name: str, node: Node) -> SecurityScheme:
        kind, word = node["type"].text().lower(), node["scheme"].text().lower()
        if kind in ("basic", "bearer"):
            kind, word = "http", kind
        if kind not in _SCHEME_TYPES:
            raise Flaw(f"{kind!r} is not a type of security scheme")
        scheme = SecurityScheme(name=name, type=_SCHEME_TYPES[kind], description=node["description"].text())
        if kind == "http":
            scheme.scheme = word if TOKEN.fullmatch(word) else "bearer"
        elif kind == "apikey":
            scheme.location, scheme.parameter = node["in"].text().lower() or "header", node["name"].text()
            if scheme.location not in ("header", "query", "cookie") or not scheme.parameter:
                raise Flaw("an API key needs a name, and a place in the header, query or cookie")
        elif kind == "oauth2":
            flow = node if node["flow"].text() == "application" else node["flows"]["clientCredentials"]
            scheme.token_url = flow["tokenUrl"].text() or None
        return scheme

    def _requirement(self, node: Node) -> dict[str, SecurityScheme]:
        requirement = {}
        for name, scopes in [(node.value, node["scopes"])] if isinstance(node.value, str) else node.entries():
            if name not in self.schemes:
                node.warn(f"the security scheme {name!r} is not defined, so only auth= can meet it")
            requirement[name] = replace(self.schemes.get(name) or SecurityScheme(name=name), scopes=scopes.texts())
        return requirement


def header_names(response: Node) -> list[str]:
    return list(headers) if isinstance(headers := response["headers"].value, dict) else []


def schema_of(parameter: Node) -> Node:
    """Swagger writes a parameter's schema into the parameter itself, and so do many documents that should not."""
    if parameter["schema"]:
        return parameter["schema"]
    return Node(_own_schema(parameter.value), parameter.file, parameter.parent, parameter.key)


def _own_schema(raw: dict[str, object]) -> dict[str, object]:
    others = ("name", "in", "description", "required", "collectionFormat", "allowEmptyValue", "style", "explode")
    schema = {key: value for key, value in raw.items() if key not in others}
    return schema | {"items": _own_schema(items)} if isinstance(items := raw.get("items"), dict) else schema


def _server(node: Node) -> Server:
    server = Server((node if isinstance(node.value, str) else node["url"]).text())
    declared = dict(node["variables"].entries())
    for name in PLACEHOLDER.findall(server.url):
        variable = declared.get(name, node["variables"][name])
        enum = variable["enum"].texts()
        default = variable["default"].text() if variable["default"] else next(iter(enum), None)
        if not variable["default"]:
            variable.warn("the server variable has no default")
        server.variables[name] = ServerVariable(default=default, enum=enum, description=variable["description"].text())
    return server
