"""Lint a document, and improve it for the model without changing the requests."""

import asyncio
from pathlib import Path

from openapi_plugins import OpenAPIPlugin, lint_openapi, parse_openapi

document = parse_openapi(Path(__file__).with_name("openapi_shop.yaml"))
print(*(finding for finding in lint_openapi(document) if finding.rule == "free-string"), sep="\n")

document.remove("deleteCustomers")
orders = document.operation("listOrders")
orders.description = "To see what was paid, use getInvoice."
orders.parameter("status").schema["enum"] = ["open", "sent"]
orders.parameter("customer").argument_name = "customer_number"

tool = OpenAPIPlugin(document, server_url="https://staging.shop.example").tool("listOrders")
print(asyncio.run(tool.preview({"customer_number": "7", "status": "open"})).url)
