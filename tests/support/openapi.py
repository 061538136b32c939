"""Small OpenAPI documents, and a transport that keeps what it is sent."""

from collections import namedtuple
from email import message_from_bytes, policy

import httpx

from openapi_plugins import OpenAPIPlugin

SERVER = "https://api.example.com/v1"
STRING, INTEGER = {"type": "string"}, {"type": "integer"}
Part = namedtuple("Part", "name filename content_type content")


class Wire:
    """Gives its answers in order, the last for ever. One may be a response, an exception or a function."""

    def __init__(self, *answers, **client_settings):
        self.requests = []
        self._answers = list(answers) or [lambda request: httpx.Response(200, json={"ok": True})]
        self.client = httpx.AsyncClient(transport=httpx.MockTransport(self._answer), **client_settings)

    def _answer(self, request):
        self.requests.append(request)
        answer = self._answers.pop(0) if self._answers[1:] else self._answers[0]
        if isinstance(answer, Exception):
            raise answer
        return answer(request) if callable(answer) else answer


def document(method="get", path="/things", *, top=None, schemas=None, **operation):
    """A document with one operation, `op`."""
    paths = {path: {method: {"operationId": "op", "responses": {"200": {"description": "OK"}}} | operation}}
    start = {"openapi": "3.1.0", "info": {"title": "Example", "version": "1"}, "servers": [{"url": SERVER}]}
    return start | {"paths": paths, "components": {"schemas": schemas or {}}} | (top or {})


def posting(schema, media_type="application/json", *, required=True, encoding=None, **settings):
    content = {media_type: {"schema": schema} | ({"encoding": encoding} if encoding else {})}
    return document("post", requestBody={"required": required, "content": content}, **settings)


def parameter(name, location="query", schema=STRING, **settings):
    return {"name": name, "in": location, "schema": schema, "required": location == "path"} | settings


def record(required=(), **properties):
    return {"type": "object", "properties": properties} | ({"required": list(required)} if required else {})


def ref(name):
    return {"$ref": f"#/components/schemas/{name}"}


def tool_of(source, wire=None, **options):
    return OpenAPIPlugin(source, http_client=(wire or Wire()).client, **options).tool("op")


async def sent(source, arguments=None, **options):
    """The one request that a call of `op` makes."""
    await tool_of(source, wire := Wire(), **options).invoke(arguments or {})
    [request] = wire.requests
    return request


def parts_of(request):
    head = f"Content-Type: {request.headers['content-type']}\r\n\r\n".encode()
    return [
        Part(
            part.get_param("name", header="content-disposition"),
            part.get_filename(),
            part.get("content-type"),
            part.get_payload(decode=True),
        )
        for part in message_from_bytes(head + request.content, policy=policy.HTTP).iter_parts()
    ]
