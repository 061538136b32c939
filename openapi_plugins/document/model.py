"""A document of any version, as the plugin reads it. Whatever is changed here reaches the tools."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

from ..errors import OpenAPIError, choices
from ..schemas.views import Schema, SchemaViews

Location: TypeAlias = Literal["path", "query", "querystring", "header", "cookie"]
METHODS = {"GET", "PUT", "POST", "DELETE", "OPTIONS", "HEAD", "PATCH", "TRACE", "QUERY"}


@dataclass(kw_only=True)
class Info:
    """What the document says of the API."""

    title: str = ""
    version: str = ""
    description: str = ""


@dataclass(kw_only=True)
class ServerVariable:
    """A `{name}` in a server's URL."""

    default: str | None = None
    enum: list[str] = field(default_factory=list)
    description: str = ""


@dataclass
class Server:
    """A base URL, which may be relative to the document's."""

    url: str
    variables: dict[str, ServerVariable] = field(default_factory=dict)


@dataclass(kw_only=True)
class SecurityScheme:
    """A way to authenticate.

    Attributes:
        name: The key for it in `credentials`.
        type: `apiKey`, `http`, `oauth2`, `openIdConnect` or `mutualTLS`. It is empty if the scheme is not defined.
        scheme: For `http`, the word in `Authorization`, in lower case.
        location: Where the credential goes: `header`, `query` or `cookie`.
        parameter: The name that it has there.
        token_url: That of the client credentials flow, if there is one.
        scopes: In an operation's `security`, the scopes that the operation needs.
    """

    name: str
    type: str = ""
    description: str = ""
    scheme: str = ""
    location: str = "header"
    parameter: str = "Authorization"
    token_url: str | None = None
    scopes: list[str] = field(default_factory=list)


@dataclass(kw_only=True)
class Encoding:
    """How a value is written: by `style`, or else as `content_type`.

    Attributes:
        style: One of OpenAPI's, or `tabDelimited` for Swagger's `tsv`.
        items: How Swagger writes a list within the list.
        keeps_slashes: Whether the value is several segments of the path, as a resource's name is.
    """

    style: str | None = None
    explode: bool = False
    allow_reserved: bool = False
    content_type: str | None = None
    items: Encoding | None = None
    keeps_slashes: bool = False


@dataclass(kw_only=True)
class Parameter:
    """An input outside the body. The model knows it as `argument_name`, if that is set; the request has `name`."""

    name: str
    location: Location
    required: bool = False
    description: str = ""
    schema: Schema = field(default_factory=dict)
    encoding: Encoding = field(default_factory=Encoding)
    argument_name: str | None = None


@dataclass(kw_only=True)
class BodyProperty:
    """What one operation calls a property of its body, and says of it, in place of the schema's own words."""

    argument_name: str | None = None
    description: str | None = None


@dataclass(kw_only=True)
class Content:
    """A body in one media type. `encodings` are those of a form's fields."""

    schema: Schema = field(default_factory=dict)
    encodings: dict[str, Encoding] = field(default_factory=dict)


@dataclass(kw_only=True)
class RequestBody:
    """An operation's body, by media type."""

    content: dict[str, Content]
    required: bool = False
    description: str = ""
    _schemas: dict[str, Schema] = field(default_factory=dict, repr=False, compare=False)
    _edits: dict[tuple[str, ...], BodyProperty] = field(default_factory=dict, repr=False)

    def property(self, *path: str) -> BodyProperty:
        """The property to edit: `property("title")`, or `property("shelf", "room")` for a nested one."""
        views = SchemaViews(self._schemas)
        schemas = [content.schema for content in self.content.values()]
        for name in path:
            levels = [views.view(schema).get("properties", {}) for schema in schemas]
            if not (schemas := [level[name] for level in levels if level.get(name, False) is not False]):
                known = (known for level in levels for known in level)
                raise OpenAPIError(f"The body has no property {name!r} to write. {choices(name, known)}")
        return self._edits.setdefault(path, BodyProperty())


@dataclass(kw_only=True)
class Response:
    """One answer of an operation, by media type. `headers` are the names of those that it declares."""

    description: str = ""
    content: dict[str, Content] = field(default_factory=dict)
    headers: list[str] = field(default_factory=list)


@dataclass(kw_only=True)
class Operation:
    """One method on one path, with all that it inherits from the path and the document.

    Attributes:
        id: The `operationId`, or one made of the method and the path.
        method: In upper case.
        responses: By status, such as `"200"`, `"4XX"` or `"default"`.
        security: Alternatives, each with the schemes that it needs together, by name.
        extensions: The `x-` keys.
    """

    id: str
    method: str
    path: str
    summary: str = ""
    description: str = ""
    tags: list[str] = field(default_factory=list)
    deprecated: bool = False
    parameters: list[Parameter] = field(default_factory=list, repr=False)
    body: RequestBody | None = field(default=None, repr=False)
    responses: dict[str, Response] = field(default_factory=dict, repr=False)
    servers: list[Server] = field(default_factory=list, repr=False)
    security: list[dict[str, SecurityScheme]] = field(default_factory=list, repr=False)
    extensions: dict[str, Any] = field(default_factory=dict, repr=False)
    _declares_id: bool = field(default=True, repr=False)

    @property
    def route(self) -> str:
        """`"METHOD /path"`, which no other operation has."""
        return f"{self.method} {self.path}"

    @property
    def is_safe(self) -> bool:
        """Whether the method only reads."""
        return self.method in ("GET", "HEAD", "OPTIONS", "TRACE", "QUERY")

    def parameter(self, name: str, location: Location | None = None) -> Parameter:
        """The parameter of that name. `location` is needed where several have it."""
        found = [p for p in self.parameters if p.name == name and location in (None, p.location)]
        if len(found) == 1:
            return found[0]
        known = ", ".join(f"{p.name!r} in {p.location}" for p in found or self.parameters) or "none"
        problem = "several parameters" if found else "no parameter"
        raise OpenAPIError(f"{self.id} has {problem} {name!r}{f' in {location}' if location else ''}. It has: {known}.")


@dataclass(kw_only=True)
class OpenAPIDocument:
    """A parsed document.

    Attributes:
        version: That of OpenAPI or Swagger, such as `"3.1.0"` or `"2.0"`.
        url: Where it counts as loaded from, without user and query.
        schemas: What `{"$ref": "#/$defs/NAME"}` means in any schema of the document. All schemas are JSON Schema
            2020-12, but that they may have `nullable`, and a union its tag's name as `discriminator`.
        warnings: What was skipped or mended, each as `place: message`.
    """

    version: str
    info: Info
    url: str | None = None
    operations: list[Operation] = field(default_factory=list, repr=False)
    security_schemes: dict[str, SecurityScheme] = field(default_factory=dict, repr=False)
    schemas: dict[str, Schema] = field(default_factory=dict, repr=False)
    warnings: list[str] = field(default_factory=list, repr=False)
    _has_tags: bool = field(default=False, repr=False)

    def operation(self, key: str) -> Operation:
        """The operation with that `operationId` or `"METHOD /path"`."""
        return self.operations[find_operation(self.operations, key)]

    def remove(self, *keys: str) -> None:
        """Drop operations, each given as to `operation`."""
        for key in keys:
            del self.operations[find_operation(self.operations, key)]


def answer_types(operation: Operation) -> list[str]:
    """The media types that a successful answer may have."""
    successes = [response for status, response in operation.responses.items() if status.startswith("2")]
    return list(dict.fromkeys(media_type for response in successes for media_type in response.content))


def find_operation(operations: list[Operation], key: str) -> int:
    method, _, path = key.partition(" ")
    for index, operation in enumerate(operations):
        if operation.id == key or (operation.path == path and operation.method == method.upper()):
            return index
    known = (operation.route if path else operation.id for operation in operations)
    raise OpenAPIError(f"There is no operation {key!r}. {choices(key, known)}")
