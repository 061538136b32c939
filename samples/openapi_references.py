"""A document reads other files and URLs only where it is allowed to."""

import asyncio
from pathlib import Path

from lights import LightService

from openapi_plugins import OpenAPIPlugin


def document(reference: str) -> dict[str, object]:
    body = {"content": {"application/json": {"schema": {"$ref": f"{reference}#/components/schemas/Change"}}}}
    paths = {"/all": {"post": {"operationId": "changeAll", "requestBody": body}}}
    return {"openapi": "3.1.0", "servers": [{"url": "https://home.example"}], "paths": paths}


async def main() -> None:
    with LightService() as service:
        for plugin in (
            await OpenAPIPlugin.load(document("lights/openapi.yaml"), root=Path(__file__).parent),
            await OpenAPIPlugin.load(document("../mkdocs.yml"), root=Path(__file__).parent),
            await OpenAPIPlugin.load(document(service.document_url), allow_urls=[service.document_url]),
            await OpenAPIPlugin.load(document(service.document_url)),
        ):
            print(plugin.warnings or list(plugin.tool("changeAll").parameters["properties"]))


asyncio.run(main())
