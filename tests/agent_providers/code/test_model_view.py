"""What the model is shown of the functions, and what it reads when its code is wrong."""

import re
from typing import Literal

import pytest
from pydantic import BaseModel

from agent_pipeline import Agent, Limits, ToolCall, WebSearch, tool
from agent_pipeline.testing import ScriptedClient
from agent_providers.code import CodeMode
from openapi_plugins import OpenAPIPlugin
from tests.support.code_mode import coder, output_of


class Folder(BaseModel):
    name: str
    size: int | None
    folders: list["Folder"]


def list_folders(path: str, order: Literal["name", "size"] = "name") -> list[Folder]:
    """List the folders.

    Args:
        path: Where to look.
    """


async def echo(value: object) -> object:
    return value


async def first_request(*tools):
    agent = coder(*tools)
    await agent.run("1")
    return agent.client.requests[0]


async def test_a_few_functions_are_listed_with_the_shape_of_their_results():
    request = await first_request(list_folders)
    assert [offered.name for offered in request.tools] == ["run_python"]
    assert request.instructions.splitlines()[1:] == [
        "async def list_folders(*, path: str, order: 'name'|'size' = 'name') "
        "-> list[{name: str, size: int|None, folders: list[dict]}]",
        "  # List the folders.",
        "  # path: Where to look.",
    ]


async def test_of_many_functions_the_best_match_is_shown_whole_and_the_others_in_a_line():
    others = [tool(echo, name=f"move-folder-{n}", description="Move a folder.") for n in range(20)]
    searches = [
        ToolCall("", "find_functions", {"query": query}) for query in ("list folders", "move_folder_7", "zebra")
    ]
    client = ScriptedClient(searches, "Done.")
    await Agent(client, context_providers=[CodeMode([*others, list_folders])]).run("Go.")
    assert "list_folders" not in client.requests[0].instructions
    found, named, nothing = [message.tool_results[0].text for message in client.requests[1].messages[-3:]]
    assert re.fullmatch(r"async def list_folders.*size: int.*(\n  # .*)+(\nmove_folder_\d+\(value\)  # .*){5}", found)
    assert (named.startswith("async def move_folder_7("), nothing.startswith("No function")) == (True, True)


async def test_names_that_python_cannot_take_or_has_taken():
    tools = [tool(echo, name=name) for name in ("a-b", "import", "2fa", "dict", "type")]
    code = "[await f(value={'a': [1]}) for f in (a_b, import_, _2fa, dict, type)]"
    assert await output_of(code, *tools) == str([{"a": [1]}] * 5)
    with pytest.raises(ValueError, match="would both be a_b"):
        await output_of("1", *tools, tool(echo, name="a_b"))
    paths = {"/mail": {"get": {"parameters": [{"name": "from", "in": "query"}]}}}
    api = OpenAPIPlugin({"openapi": "3.1.0", "paths": paths}, server_url="http://127.0.0.1")
    assert "**{'from': ...}" in (await first_request(api)).instructions


@pytest.mark.parametrize(
    ("code", "told", "warned"),
    [
        ("def f():\n  yield 1", "yield", "yield"),
        ("x = [1]\ndel x[0]", "'del'", "del"),
        ("class Mine(Exception): pass", "subclassing 'Exception'", "exception subclasses"),
        ("import asyncio\nasyncio.gather(return_exceptions=True)", "keyword arguments", "return_exceptions"),
        ("async with x: pass", "async with", "async with"),
        ("import asyncio\nasyncio.Semaphore(2)", "Semaphore", "Semaphore"),
        ("import asyncio\nasyncio.wait_for", "wait_for", "wait_for"),
        *[(f"import {name}", f"No module named '{name}'", name) for name in ("operator", "io", "uuid")],
    ],
)
async def test_what_python_is_missing_is_named_beforehand_and_in_the_error(code, told, warned):
    agent = coder()
    text = (await agent.run(code)).text
    assert text.startswith(f"FAILED Line {len(code.splitlines())}: ") and told in text.splitlines()[-1]
    assert warned in agent.client.requests[0].tools[0].description.partition("Missing:")[2]


async def test_each_module_that_the_description_promises_is_there():
    modules = (await first_request()).tools[0].description.partition("other than ")[2].rstrip(".")
    assert await output_of(f"import {modules}\njson.dumps(1)") == "1"


@pytest.mark.parametrize(
    ("code", "told"),
    [
        ("x = (", "SyntaxError"),
        ("print('so far')\n{}['k']", "so far\nLine 2: {}['k']\nKeyError"),
        ("await echo(1)", "keywords only"),
        ("await echo(valeu=1)", "valeu"),
        ("await ecko(value=1)", "'ecko' is not defined"),
        ("await echo(value=float('nan'))", "not JSON"),
        ("echo(value=[1])[0]", "An await is missing."),
        ("echo(value=1)\n2", "A call of echo was never awaited"),
        ("await echo(value={'text': [echo(value=1)]})", "TypeError: An argument is a coroutine."),
        ("await echo(value=1)\n1 / 0", "succeeded and are not undone: echo (1)"),
    ],
)
async def test_a_mistake_is_told_so_that_it_can_be_mended(code, told):
    assert told in await output_of(code, echo)


async def test_a_long_printout_is_cut_and_the_error_after_it_is_not():
    text = await output_of("print('a' * 5000)\n1 / 0", limits=Limits(result_chars=1000))
    assert re.fullmatch(r"FAILED a+\n\[Cut: the code printed 5,001 characters.*\nLine 2.*\nZeroDivisionError.*", text)


@pytest.mark.parametrize("name", ["timeout", "compute_timeout", "max_calls", "max_memory", "max_listed"])
@pytest.mark.parametrize("value", [-1, None, "9", float("nan")])
def test_a_wrong_setting_is_named(name, value):
    with pytest.raises(ValueError, match=name):
        CodeMode([echo], **{name: value})


def test_a_vendors_tool_is_refused():
    with pytest.raises(TypeError, match="Give it to the agent"):
        CodeMode([WebSearch()])
