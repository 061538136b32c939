"""Offer some operations, keep each user to their own orders, and have a person approve what changes something."""

import asyncio
from pathlib import Path

from agent_pipeline import ToolContext
from openapi_plugins import OpenAPIPlugin

shop = OpenAPIPlugin(
    Path(__file__).with_name("openapi_shop.yaml"),
    include=["orders", "*Invoice"],
    exclude="PUT",
    requires_approval=lambda operation: not operation.is_safe,
    idempotency_keys="createOrder",
    fixed_arguments={"customer": lambda context: context.user},
)
for tool in shop.tools:
    print(tool.name, list(tool.parameters["properties"]), "waits" if tool.requires_approval else "runs")

request = asyncio.run(shop.tool("createOrder").preview({"item": "lamp"}, ToolContext(user="ada")))
print(request.url, request.headers["Idempotency-Key"])
