"""A response reader hands code the open stream of a download, which goes on into an upload."""

import asyncio
from pathlib import Path

import httpx

from openapi_plugins import OpenAPIPlugin


def shop(request: httpx.Request) -> httpx.Response:
    if request.method == "GET":
        return httpx.Response(200, content=b"%PDF-1.7 ...", headers={"Content-Type": "application/pdf"})
    return httpx.Response(200, json={"stored": len(request.content)})


def keep_pdf_open(request: httpx.Request, response: httpx.Response) -> httpx.Response | None:
    return response if response.headers.get("Content-Type") == "application/pdf" else None


async def main() -> None:
    async with httpx.AsyncClient(transport=httpx.MockTransport(shop)) as client:
        document = Path(__file__).with_name("openapi_shop.yaml")
        plugin = OpenAPIPlugin(document, http_client=client, response_reader=keep_pdf_open)
        invoice = await plugin.tool("getInvoice").invoke({"id": 1})
        try:
            print(await plugin.tool("putInvoice").invoke({"id": 1, "region": "us", "payload": invoice}))
        finally:
            await invoice.aclose()


asyncio.run(main())
