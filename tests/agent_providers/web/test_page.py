"""The chat page in headless Chromium. With SCREENSHOTS set to a folder, each test leaves pictures there."""

import asyncio
import os
import re
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Literal

import pytest
from playwright.async_api import async_playwright, expect
from pydantic import BaseModel
from starlette.applications import Starlette
from starlette.responses import PlainTextResponse
from starlette.routing import Mount, Route

from agent_pipeline import (
    Agent,
    Citation,
    ContextProvider,
    File,
    Hit,
    RateLimitError,
    SQLiteHistoryProvider,
    ToolCall,
    ToolContext,
    Workflow,
    tool,
)
from agent_pipeline.testing import ScriptedClient
from agent_providers.web import ChatServer
from tests.support.outside import program
from tests.support.peers.hosting import hosted

REFUND = 'refund {"order": 7, "euros": 40}'
MARKDOWN = """## Your orders

Two are **on their way**, one is *late*, and `sku_a_b` is ~~sold out~~ back. See [the list](https://shop.test/a_(b)).

| Order | Item | Euros |
| --- | --- | ---: |
| 7 | Lamp \\| shade | 40.00 |

1. Pack it
   - in **paper**
2. Send it

> 2 * 3 * 4 is snake_case_name

```python
if a < b and c:
    print("**hi**")
```"""
expect.set_options(timeout=20_000)


@pytest.fixture(scope="module")
async def browser():
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=program("chromium"))
        yield browser
        await browser.close()


class Chat:
    def __init__(self, page, name):
        self.page, self._name = page, name
        self.box = page.get_by_role("textbox", name="Message")
        self.answer = page.get_by_role("article", name="Answer").last
        self.threads = page.get_by_role("navigation").get_by_role("link")

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    async def say(self, text):
        await expect(self.button("Send")).to_be_visible()
        await self.box.fill(text)
        await self.box.press("Enter")

    async def sees(self, text):
        """The last answer has this text, and has ended."""
        await expect(self.answer).to_contain_text(text)
        await expect(self.button("Send")).to_be_visible()

    async def picture(self, state=""):
        if folder := os.environ.get("SCREENSHOTS"):
            await self.page.screenshot(path=Path(folder, f"{self._name[5:45]}-{state}.png"))


@pytest.fixture
async def visit(browser, serve, request):
    """Opens the page of an agent or at an address. No test may leave a script's error or a breach of the policy."""
    contexts, problems = [], []

    async def visit(target, *, view=None, **settings):
        contexts.append(await browser.new_context(**{"viewport": {"width": 1100, "height": 760}, **(view or {})}))
        page = await contexts[-1].new_page()
        page.on("pageerror", lambda error: problems.append(error.stack))
        page.on("console", lambda line: "Content Security Policy" in line.text and problems.append(line.text))
        await page.goto(target if isinstance(target, str) else await serve(target, **settings))
        return Chat(page, request.node.name)

    yield visit
    for context in contexts:
        await context.close()
    assert not problems


async def test_markdown_streams_with_code_and_tables(visit, shop):
    shop.reply = MARKDOWN
    shop.may_finish.clear()
    chat = await visit(shop.agent(description="Finds orders and pays them back."))
    await expect(chat.page.get_by_text("Finds orders and pays them back.")).to_be_visible()
    await chat.picture("empty")
    await chat.say("My orders?")
    await expect(chat.answer.locator("pre")).to_have_text('if a < b and c:\n    print("**hi**")')
    await expect(chat.button("Stop")).to_be_visible()
    shop.may_finish.set()
    await chat.sees("120 tokens · $0.002")
    await chat.picture()
    for selector, texts in {
        "h3": ["Your orders"],
        "strong": ["on their way", "paper"],
        "em": ["late"],
        "del": ["sold out"],
        "p code": ["sku_a_b"],
        "td": ["7", "Lamp | shade", "40.00"],
        "ol > li > ul > li": ["in paper"],
        "blockquote": ["2 * 3 * 4 is snake_case_name"],
        "a[href='https://shop.test/a_(b)']": ["the list"],
    }.items():
        assert await chat.answer.locator(selector).all_inner_texts() == texts


async def test_text_stays_text_and_no_image_loads(visit, shop):
    asked = []
    async with hosted(
        Starlette(routes=[Route("/{name}", lambda request: asked.append(1) or PlainTextResponse(""))])
    ) as site:
        markup = f"<script>document.title='ran'</script><img src={site}/a onerror=alert(1)>"

        def echo(text: str) -> list:
            """Repeat."""
            return [
                text,
                File(markup.encode(), "text/html", name=markup),
                File(url=f"{site}/c", media_type="image/png"),
            ]

        reply = (
            f"{markup} ![chart]({site}/b) [click](javascript:alert(1))\n\n| {markup} |\n|-|\n\n```{markup}\n{markup}"
        )
        chat = await visit(
            Agent(ScriptedClient(ToolCall("1", "echo", {"text": markup}), reply), tools=[echo], name="<b>")
        )
        await chat.say(markup)
        await chat.sees("Image: chart")
        await chat.answer.locator("summary").click()
        for place in (chat.page.get_by_role("article", name="You"), chat.answer.locator(".markdown"), chat.threads):
            await expect(place).to_contain_text("<script>document.title='ran'</script>")
        assert await chat.page.locator("main :is(script, img, b, [href^=javascript])").count() == 0
        assert (await chat.page.title(), asked) == ("<b>", [])


@pytest.mark.parametrize(
    "reply", ["*a " * 3000 + "[" * 9000 + "`" * 9000, ">" * 5000 + " a\n" + "- " * 5000 + "a\n\n|\n-|"]
)
async def test_marks_that_never_close_still_show(visit, reply):
    chat = await visit(Agent(ScriptedClient(f"{reply}\n\nThe end.")))
    await chat.say("Hi")
    await chat.sees("The end.")


async def test_a_call_folds_open_and_sources_stand_under_the_answer(visit, shop):
    class Handbook(ContextProvider):
        async def before_run(self, ctx):
            linked = Citation(url="https://shop.test/delivery", title="Delivery times")
            return ctx.replace(sources=[Hit("returns.pdf", "Text", 1, {"page": 3}), linked])

    chat = await visit(shop.agent(context_providers=[Handbook()]))
    await chat.say('find_order {"order": 9007199254740993} find_order {"order": "x"}')
    await chat.sees("240 tokens · $0.004")
    for _ in ("streamed", "stored"):
        found, failed = await chat.answer.locator(".call").all()
        await expect(found.locator("summary")).to_have_text(re.compile(r"find_order\d[\d.]* m?s"))
        await expect(failed.locator("summary")).to_contain_text("Failed")
        await expect(found.get_by_text("Arguments")).to_be_hidden()
        await found.locator("summary").click()
        arguments, result = await found.locator("pre").all_inner_texts()
        assert ("9007199254740993" in arguments, '"item": "lamp"' in result) == (True, True)
        sources = chat.answer.get_by_role("list", name="Sources").get_by_role("listitem")
        await expect(sources).to_have_text(["returns.pdf, page 3", "Delivery times"])
        await chat.picture()
        await chat.page.reload()
        await chat.sees("240 tokens · $0.004")


async def test_nested_work_and_progress_show_as_they_happen(visit):
    may_end = asyncio.Event()

    async def count_stock(context: ToolContext) -> int:
        """Count."""
        await context.report("12 of 40 shelves")
        await may_end.wait()
        return 3

    replies = ["I will count the lamps.", ToolCall("1", "count_stock", {})], "There are **3**."
    clerk = Agent(ScriptedClient(*replies), name="clerk", tools=[count_stock])
    chat = await visit(
        Agent(ScriptedClient(ToolCall("1", "clerk", {"input": "Count"}), "We have 3."), tools=[clerk.as_tool()])
    )
    await chat.say("How many lamps are left?")
    await expect(chat.answer.get_by_text("I will count the lamps.")).to_be_visible()
    await expect(chat.answer.get_by_text("12 of 40 shelves")).to_be_visible()
    await chat.picture()
    may_end.set()
    await chat.sees("We have 3.")
    await expect(chat.answer.locator(".work strong")).to_have_text("3")


async def test_a_team_hands_over_and_calls_are_approved_edited_and_refused(visit, shop):
    chat = await visit(shop.team())
    nested = 'clerk {"input": "refund {\\"order\\": 9, \\"euros\\": 1}"}'
    await chat.say(f'{REFUND} refund {{"order": 8, "euros": 5}} {nested}')
    await chat.sees("Handed over to billing")
    cards = chat.page.get_by_role("form", name="Your approval is needed")
    await expect(cards.first.get_by_role("definition")).to_have_text(["7", "40"])
    await cards.first.get_by_role("button", name="Edit").click()
    await cards.first.get_by_label("Euros").fill("12.5")
    await cards.nth(1).get_by_role("button", name="Refuse").click()
    await cards.nth(1).get_by_label("Reason").fill("Paid last week")
    await chat.picture()
    await chat.button("Approve with changes").click()
    await expect(cards).to_have_count(2)
    await chat.button("Refuse").click()  # Its reason was typed before the first decision.
    await expect(cards).to_have_count(1)
    await chat.page.reload()
    await chat.button("Approve").click()
    await chat.sees("The reason: Paid last week Done: Paid 1.")
    await expect(chat.answer).to_contain_text("billing · ")
    await chat.picture("done")
    assert shop.effects == ["refunded 12.5 for 7", "refunded 1 for 9"]


async def test_a_workflow_asks_with_a_form(visit, shop):
    chat = await visit(shop.workflow())
    await chat.say("Return my lamp")
    await chat.sees("How shall we collect it?")
    await chat.page.get_by_label("Speed").select_option("express")
    await chat.page.get_by_label("Floor").fill("-1")
    await chat.button("Answer").click()
    await expect(chat.page.locator("input:invalid").first).to_be_focused()
    await chat.page.get_by_label("Floor").fill("2")
    await chat.picture()
    await chat.button("Answer").click()
    await chat.button("Approve").click()
    await chat.sees("Paid 40. express. Hello from the shop.")
    await expect(chat.answer.locator(".step")).to_have_text("writerHello from the shop.")
    await chat.picture("done")
    await chat.page.reload()
    await expect(chat.answer.locator(".call code")).to_have_text(["find_order", "ask", "refund"])


class Address(BaseModel):
    city: str
    lines: list[str] = []


class Order(BaseModel):
    id: int
    to: Address
    bill_to: Address | None = None
    size: Literal["s", "m"] | None = None
    gift: bool = False
    extra: dict[str, int] = {}
    note: str = ""
    parent: "Order | None" = None


async def test_an_edit_changes_only_what_was_edited_and_a_misfit_can_be_corrected(visit):
    sent = []

    @tool(requires_approval=True)
    def place(order: Order) -> str:
        """Place an order."""
        sent.append(order.model_dump(exclude_unset=True))
        return "Placed."

    order = {
        "id": 2**60 + 1,
        "to": {"city": "Oslo", "lines": ["a", "b"]},
        "size": None,
        "extra": {"x": 1},
        "note": "a\r\n\u202eb",
    }
    chat = await visit(Agent(ScriptedClient(ToolCall("1", "place", {"order": order}), "Placed."), tools=[place]))
    await chat.say("Order")
    await chat.sees(str(2**60 + 1))
    await chat.sees("\\u{202e}b")
    await chat.picture("shown")
    await chat.button("Edit…").click()
    await chat.button("Remove Item 1").click()
    await chat.page.get_by_label("Extra").fill("{")
    await chat.button("Approve with changes").click()
    await chat.sees("Extra must be written as JSON")
    await chat.page.get_by_label("Extra").fill('{"x": "many"}')
    await chat.button("Approve with changes").click()
    await chat.sees("Correct it, and send it again")
    await chat.picture()
    await chat.page.get_by_label("Extra").fill('{"x": 2}')
    await chat.button("Approve with changes").click()
    await expect(chat.answer.locator(".markdown")).to_have_text("Placed.")
    assert sent == [order | {"to": {"city": "Oslo", "lines": ["b"]}, "extra": {"x": 2}}]


@pytest.mark.parametrize("has_users", [False, True])
async def test_conversations_are_listed_opened_begun_and_deleted(visit, shop, has_users):
    agent = shop.agent()
    chat = await visit(agent, authenticate={"sesame": "ada"}.get if has_users else None)
    if has_users:
        await chat.page.get_by_label("Token", exact=True).fill("wrong")
        await chat.button("Sign in").click()
        await expect(chat.page.get_by_text("did not accept that token")).to_be_visible()
        await chat.picture("token")
        await chat.page.get_by_label("Token", exact=True).fill("sesame")
        await chat.button("Sign in").click()
    for text in ("First", "Second"):
        await chat.button("New conversation").click()
        await chat.say(text)
        await chat.sees("120 tokens")
    await chat.page.reload()  # The token is asked for only once.
    await expect(chat.threads).to_have_text(["Second", "First"])
    await chat.threads.last.click()
    await expect(chat.page.get_by_role("article", name="You")).to_have_text("First")
    chat.page.on("dialog", lambda dialog: dialog.accept())
    await chat.button("Delete First").click()
    await expect(chat.threads).to_have_text(["Second"])
    await expect(chat.page.get_by_role("article")).to_have_count(0)
    assert len(await agent.history.list_sessions()) == 1
    if has_users:
        await chat.button("Sign out").click()
        await expect(chat.button("Sign in")).to_be_visible()


async def test_files_are_attached_and_saved(visit, shop, tmp_path):
    chat = await visit(shop.agent())
    (tmp_path / "prix é.csv").write_bytes(b"\xff\x00a")
    (tmp_path / "huge.bin").write_bytes(bytes(24 * 2**20))
    await chat.page.screenshot(path=tmp_path / "photo.png", clip={"x": 0, "y": 0, "width": 400, "height": 90})
    async with chat.page.expect_file_chooser() as chooser:
        await chat.button("Attach files").click()
    await (await chooser.value).set_files([tmp_path / name for name in ("prix é.csv", "photo.png", "huge.bin")])
    await expect(chat.page.get_by_text("huge.bin is too large.")).to_be_visible()
    await chat.picture("attached")
    await chat.say("invoice {}")
    await chat.sees("Done")
    table, photo, _ = shop.requests[0].messages[0].parts
    assert (table.name, table.data, type(photo).__name__) == ("prix é.csv", b"\xff\x00a", "Image")
    await chat.page.reload()
    async with chat.page.expect_download() as download:
        await chat.button("Save invoice.csv").click()
    saved = await download.value
    assert (saved.suggested_filename, (await saved.path()).read_bytes()) == ("invoice.csv", b"item,euros\nlamp,40\n")
    await chat.picture()


async def test_a_reload_in_mid_answer_loses_nothing_and_stop_works(visit, shop):
    chat = await visit(shop.agent())
    shop.may_finish.clear()
    await chat.say('find_order {"order": 7}')
    await shop.is_held.wait()
    await chat.box.fill("Half a thought")
    await chat.page.reload()
    await expect(chat.answer.locator(".markdown").last).to_have_text('Done: {"order":7,"item":"lamp"}')
    await expect(chat.box).to_have_value("Half a thought")
    shop.may_finish.set()
    await chat.sees("240 tokens")
    assert (shop.effects, await chat.answer.get_by_text("One moment.").count()) == (["found 7"], 1)
    shop.may_finish.clear()
    await chat.say("Hi")
    await expect(chat.answer).to_contain_text("Hello from the shop.")
    await chat.button("Stop").click()
    await chat.sees("Hello from the shop.Stopped.")
    await chat.page.reload()
    await chat.sees("Hello from the shop.Stopped.")
    await chat.picture()


async def test_an_error_says_what_to_do(visit):
    chat = await visit(Agent(ScriptedClient(RateLimitError("sk-secret"), "Hello.")))
    await chat.say("Hi")
    await chat.sees("Wait a moment and try again.")
    await chat.picture()
    await chat.button("Try again").click()
    await chat.sees("Hello.")
    await expect(chat.page.get_by_role("article")).to_have_count(2)


async def test_a_workflow_that_failed_goes_on_without_repeating_a_step(visit, shop):
    writer = Agent(ScriptedClient(RateLimitError("Busy"), "It is a lamp."), name="writer")

    async def describe(flow, text):
        return await flow.run(writer, str(await flow.call(shop.tools[0], order=7)))

    chat = await visit(Workflow(describe))
    await chat.say("Hi")
    await chat.sees("What was done so far is saved.")
    await chat.page.reload()
    await chat.sees("What was done so far is saved.")
    await chat.picture()
    await chat.button("Continue").click()
    await chat.sees("It is a lamp.")
    await expect(chat.button("Continue")).to_have_count(0)
    assert shop.effects == ["found 7"]


async def test_a_server_that_goes_away_and_comes_back(visit, shop, tmp_path):
    @asynccontextmanager
    async def server(port=0):
        history = SQLiteHistoryProvider(tmp_path / "chat.db")
        async with history, ChatServer(shop.agent(history=history)).listen(port=port) as url:
            yield url

    async with server() as url:
        chat = await visit(url)
        await chat.say("First")
        await chat.sees("120 tokens")
    await chat.say("Second")
    await expect(chat.page.get_by_text("The server cannot be reached.")).to_be_visible()
    await expect(chat.box).to_have_value("Second")
    await chat.picture()
    async with server(int(url.rpartition(":")[2])):
        await chat.box.press("Enter")
        await expect(chat.page.get_by_text("120 tokens")).to_have_count(2)


async def test_a_lost_connection_is_taken_up_again_under_a_path_prefix(visit, shop):
    server, is_cut = ChatServer(shop.agent()), asyncio.Event()

    async def cutting(scope, receive, send):
        async def send_some(message):
            if scope["method"] == "POST" and b"text-delta" in message.get("body", b""):
                is_cut.set()
                raise OSError("The line is down.")
            await send(message)

        await server(scope, receive, send_some)

    async with hosted(Starlette(routes=[Mount("/help/chat", cutting)])) as url:
        chat = await visit(f"{url}/help/chat")
        await chat.say('find_order {"order": 7}')
        await chat.sees("240 tokens")
    assert (is_cut.is_set(), shop.effects) == (True, ["found 7"])


async def test_keyboard_alone_on_a_phone_in_the_dark(visit, shop):
    shop.reply = f"{MARKDOWN}\n\n| {' | '.join(['A long heading'] * 9)} |\n{'|-' * 9}|\n\n{'x' * 200}"
    chat = await visit(shop.agent(), view={"viewport": {"width": 360, "height": 720}, "color_scheme": "dark"})
    keys = chat.page.keyboard

    async def press(name):
        for _ in range(25):
            await keys.press("Shift+Tab")
            if await chat.button(name).and_(chat.page.locator(":focus")).count():
                return await keys.press("Enter")
        pytest.fail(f"Tab does not reach {name}.")

    await expect(chat.page.get_by_text("How can I help?")).to_be_visible()
    await keys.type(f"{REFUND}\n")
    await chat.sees("Your approval is needed")
    await chat.picture("approval")
    await press("Approve")
    await chat.sees("Paid 40.")
    shop.may_finish.clear()
    await keys.type("Hi\n")
    await expect(chat.answer).to_contain_text("xxx")
    await keys.press("Escape")
    await chat.sees("Stopped.")
    await chat.picture()
    assert await chat.page.evaluate("[document.body, scroller].map((box) => box.scrollWidth)") == [360, 360]
    await expect(chat.page.locator("body")).to_have_css("background-color", "rgb(23, 24, 28)")
    await chat.page.emulate_media(color_scheme="light")
    await expect(chat.page.locator("body")).to_have_css("background-color", "rgb(255, 255, 255)")
    await press("Conversations")
    await expect(chat.threads).to_have_count(1)
    await chat.picture("menu")
    await keys.press("Enter")
    await expect(chat.page.get_by_role("article")).to_have_count(0)
