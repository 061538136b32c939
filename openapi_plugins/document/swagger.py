"""What Swagger 2.0 says differently."""

from __future__ import annotations

from typing import ClassVar

from ..media_types import FORM, JSON, MULTIPART, is_well_formed, kind_of
from .model import Content, Encoding, RequestBody, Response, Server
from .nodes import Node
from .reader import STYLES, Reader, header_names, schema_of

_COLLECTION_STYLES = {"ssv": "spaceDelimited", "tsv": "tabDelimited", "pipes": "pipeDelimited"}


class SwaggerReader(Reader):
    ignored_headers: ClassVar[set[str]] = Reader.ignored_headers - {"accept", "authorization"}

    def encoding(self, node: Node, location: str) -> Encoding:
        collection = node["collectionFormat"].text()
        style = _COLLECTION_STYLES.get(collection, STYLES[location][0])
        items = self.encoding(node["items"], location) if node["items"]["type"].value == "array" else None
        return Encoding(style=style, explode=collection == "multi", items=items)

    def body(self, operation: Node, parameters: dict[tuple[str, str], Node]) -> RequestBody | None:
        bodies = [parameters.pop(key) for key in list(parameters) if key[0] == "body"]
        fields = {key[1]: parameters.pop(key) for key in list(parameters) if key[0] == "formdata"}
        media_types = self._media_types(operation, "consumes")
        if len(bodies) + bool(fields) > 1:
            operation.warn(f"there is more than one body, so the {'form' if fields else 'last'} is used")
        if fields:
            return self._form(fields, media_types)
        if not bodies:
            return super().body(operation, parameters)
        node = bodies[-1]
        content = dict.fromkeys(media_types or [JSON], Content(schema=self.schemas.read(schema_of(node))))
        return self.request_body(content, node["required"].flag(), node["description"].text())

    def _form(self, fields: dict[str, Node], media_types: list[str]) -> RequestBody:
        required = [name for name, node in fields.items() if node["required"].flag()]
        content = Content(schema={"type": "object", "properties": {}} | ({"required": required} if required else {}))
        has_file = False
        for name, node in fields.items():
            content.schema["properties"][name] = schema = self.schemas.read(schema_of(node))
            if description := node["description"].text():
                schema["description"] = description
            if "file" in (node["type"].value, node["items"]["type"].value):
                has_file = True
            elif schema.get("type") == "array":
                content.encodings[name] = self.encoding(node, "query")
        usable = [
            each for each in media_types if kind_of(each) == "multipart" or (kind_of(each) == "form" and not has_file)
        ]
        return self.request_body(
            dict.fromkeys(usable or [MULTIPART if has_file else FORM], content), bool(required), ""
        )

    def response(self, node: Node, operation: Node) -> Response:
        node.warn_of_strays(("description", "schema", "headers", "examples"))
        media_types = self._media_types(operation, "produces") or ([JSON] if node["schema"] else [])
        content = dict.fromkeys(media_types, Content(schema=self.schemas.read(node["schema"])))
        return Response(description=node["description"].text(), content=content, headers=header_names(node))

    def _media_types(self, operation: Node, key: str) -> list[str]:
        return [each for each in (operation[key] or self.root[key]).texts() if is_well_formed(each)]

    def servers(self, operation: Node, item: Node) -> list[Server]:
        host, base_path = self.root["host"].text().rstrip("/"), self.root["basePath"].text().strip("/")
        if not host:
            return [Server(f"/{base_path}")] if base_path else super().servers(operation, item)
        if "://" in host:
            return [Server(f"{host}/{base_path}")]
        # They are not listed by preference, and the request may carry credentials.
        listed = [scheme.lower() for scheme in (operation["schemes"] or self.root["schemes"]).texts()]
        schemes = [f"{scheme}:" for scheme in ("https", "http") if scheme in listed]
        return [Server(f"{scheme}//{host}/{base_path}") for scheme in schemes or [""]]

    def scheme_nodes(self) -> list[tuple[str, Node]]:
        return self.root["securityDefinitions"].entries()
