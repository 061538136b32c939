"""Four ways to authenticate, against a stand-in for the shop that prints what it gets."""

import asyncio
import hmac
from pathlib import Path

import httpx

from agent_pipeline import ToolContext
from openapi_plugins import ClientCredentials, OpenAPIPlugin


def shop(request: httpx.Request) -> httpx.Response:
    if request.url.path == "/token":
        return httpx.Response(200, json={"access_token": "fresh-token", "expires_in": 3600})
    print(*(request.headers.get(name, "-") for name in ("X-Api-Key", "Authorization", "X-Signature")))
    return httpx.Response(200, json=[])


def sign(request: httpx.Request, metadata) -> None:
    message = f"{metadata['operation'].id} {request.url}".encode()
    request.headers["X-Signature"] = hmac.new(b"shared-secret", message, "sha256").hexdigest()


async def main() -> None:
    async with httpx.AsyncClient(transport=httpx.MockTransport(shop)) as client:
        for options in [
            {"credentials": {"apiKey": "the-key"}},
            {"credentials": {"apiKey": lambda context: context.deps[context.user]}},
            {"credentials": {"oauth": ClientCredentials("the-client", "its-secret")}},
            {"auth": sign},
        ]:
            plugin = OpenAPIPlugin(Path(__file__).with_name("openapi_shop.yaml"), http_client=client, **options)
            await plugin.tool("listOrders").invoke({"customer": "7"}, ToolContext(user="ada", deps={"ada": "adas-key"}))


asyncio.run(main())
