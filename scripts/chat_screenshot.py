"""Makes docs/images/chat.png: the real chat page in Chromium, with a scripted model."""

import asyncio
import shutil
from pathlib import Path

from playwright.async_api import async_playwright

from agent_pipeline import Agent, Prices, ToolCall, tool
from agent_pipeline.testing import ScriptedClient
from agent_providers.web import ChatServer

ORDERS = """Ada has two open orders. The lamp is **six days late**.

| Order | Item | Status | Euros |
| --- | --- | --- | ---: |
| 1042 | Desk lamp | Late, due on 3 May | 49.00 |
| 1057 | Oak shelf | On its way | 129.00 |"""


async def list_orders(customer: str) -> list[int]:
    """List a customer's open orders."""
    await asyncio.sleep(0.08)
    return [1042, 1057]


@tool(requires_approval=True)
def refund(order: int, euros: float, reason: str) -> None:
    """Pay an order back."""


async def main() -> None:
    earlier = ["Stock of oak shelves", "Invoice for order 1038"]
    replies = [ToolCall("1", "list_orders", {"customer": "ada"}), ORDERS]
    replies += [ToolCall("2", "refund", {"order": 1042, "euros": 49, "reason": "Delivery is six days late"})]
    model = ScriptedClient(*["Here it is."] * len(earlier), *replies, prices=Prices(3, 15))
    server = ChatServer(Agent(model, name="Shop", tools=[list_orders, refund]))
    async with server.listen() as url, async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = await browser.new_page(viewport={"width": 1060, "height": 770}, device_scale_factor=1.5)
        await page.goto(url)
        for texts in [*[[text] for text in earlier], ["Which orders does Ada have open?", "Refund the late one."]]:
            await page.get_by_role("button", name="New conversation").click()
            for count, text in enumerate(texts):
                await page.get_by_label("Message", exact=True).fill(text)
                await page.get_by_role("button", name="Send").click()
                await page.locator(".ending").nth(count).wait_for(state="attached")
        await page.screenshot(path=Path(__file__).parents[1] / "docs/images/chat.png")


asyncio.run(main())
