"""One request, with the arguments that each payload mode asks of the model."""

import asyncio
from pathlib import Path

from openapi_plugins import OpenAPIPlugin

SHOP = Path(__file__).with_name("openapi_shop.yaml")

for plugin, arguments in [
    (OpenAPIPlugin(SHOP, payload="auto"), {"item": "lamp", "address": {"city": "Eger"}}),
    (OpenAPIPlugin(SHOP, payload="flat"), {"item": "lamp", "city": "Eger"}),
    (OpenAPIPlugin(SHOP, payload="flat", namespacing=True), {"item": "lamp", "address.city": "Eger"}),
    (OpenAPIPlugin(SHOP, payload="single"), {"payload": {"item": "lamp", "address": {"city": "Eger"}}}),
]:
    tool = plugin.tool("createOrder")
    request = asyncio.run(tool.preview({"customer": "7"} | arguments))
    print(list(tool.parameters["properties"]), request.content.decode())
