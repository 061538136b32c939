"""What users and models write reaches its reader whole, or the reader is told."""

import json
from typing import Annotated

import numpy as np
import pytest
from pydantic import BaseModel, Field

from agent_pipeline import Agent, ChatResponse, Compaction, Message, ModelError, ToolCall, ToolResult, tool
from agent_pipeline.testing import ScriptedClient
from tests.support.open_core import calling

DOCSTRINGS = {
    "google": "Read.\n\nArgs:\n    n: The\n        number.\n\nReturns:\n  Row.\n\nNotes:\n    Only yours.\n\nBe kind.",
    "no gap": "Read.\nArgs:\n    n (int): The number.\nNotes: Only yours.\nBe kind.",
    "numpy": "Read.\n\nParameters\n----------\nn : int\n    The number.\n\nNotes\n-----\nOnly yours.\n\nBe kind.",
    "numpy, then text": "Read.\n\nParameters\n----------\nn : int\n    The number.\n\nOnly yours.\nBe kind.",
    "sphinx": "Read.\n\n:param n: The\n    number.\n:returns: A row.\n\nOnly yours.\n\n.. note:: Be kind.",
}


@pytest.mark.parametrize("style", DOCSTRINGS)
def test_all_guidance_in_a_docstring_reaches_the_model(style):
    def read(n: int): ...

    read.__doc__ = DOCSTRINGS[style]
    made = tool(read)
    assert all(words in made.description for words in ("Read.", "Only yours.", "Be kind."))
    assert "number" not in made.description
    assert made.parameters["properties"]["n"]["description"].split() == ["The", "number."]


def test_the_words_in_annotated_reach_the_model():
    def order(a: Annotated[int, "How many"], b: Annotated[str, "Which", Field(min_length=1)] | None = None): ...

    assert [item["description"] for item in tool(order).parameters["properties"].values()] == ["How many", "Which"]


class Slot(BaseModel):
    hours: list[int]


@pytest.mark.parametrize("slot", ['{"hours": [9]}', {"hours": "[9]"}, json.dumps({"hours": "[9]"})])
async def test_json_in_a_string_is_read_where_no_string_fits(slot):
    def reserve(slot: Slot | None, tags: list[str] | dict, note: str, either: str | list[int]):
        return [slot.hours, tags, note, either]

    arguments = {"slot": slot, "tags": '["a"]', "note": "[1]", "either": "[2]"}
    assert await tool(reserve).invoke(arguments) == [[9], ["a"], "[1]", "[2]"]


def test_numeric_data_is_encoded_and_not_printed():
    value = {"all": np.arange(1200), "sum": np.int64(7), "any": np.False_, "grid": np.eye(2)}
    assert ToolResult("1", value).value == {"all": list(range(1200)), "sum": 7, "any": False, "grid": [[1, 0], [0, 1]]}


@pytest.mark.parametrize("text", ["null", "", " {} "])
def test_null_stands_for_no_arguments(text):
    assert ToolCall.from_json("1", "f", text).arguments == {}


@pytest.mark.parametrize("text", ['{"x": 1e999}', '{"x": NaN}', '{"x": ' + "[" * 600 + "]" * 600 + "}"])
@pytest.mark.parametrize("parsed_by_vendor", [False, True])
async def test_arguments_that_cannot_be_kept_as_json_go_back_to_the_model(text, parsed_by_vendor):
    call = ToolCall("1", "f", json.loads(text)) if parsed_by_vendor else ToolCall.from_json("1", "f", text)
    agent = Agent(calling(call), tools=[tool(lambda x: "ran", name="f")])
    assert "not a valid JSON object" in (await agent.run("go", session="s")).text
    json.dumps(await agent.history.export_session("s"), allow_nan=False)


def cut(text):
    return ChatResponse([Message("assistant", text)], finish_reason="length")


async def test_an_inner_agents_cut_answer_says_so():
    books = Agent(ScriptedClient(cut("1041, 10")), name="books")
    agent = Agent(calling(ToolCall("1", "books", {"input": "Unpaid?"})), tools=[books.as_tool()])
    assert (await agent.run("go")).text == "1041, 10\n[This answer is not complete: it was cut off (length).]"


@pytest.mark.parametrize("second", ["Whole.", cut("Cut again")])
async def test_a_cut_summary_is_never_kept(second):
    compaction = Compaction(300, client=ScriptedClient(cut("Cut"), second, repeat=True))
    agent, errors = Agent(ScriptedClient("ok", repeat=True), context_providers=[compaction]), []
    for _ in range(5):
        try:
            await agent.run("word " * 40, session="s")
        except ModelError as error:
            errors.append(error)
    summary = (await agent.history.get_session("s")).state.get("summary", {}).get("text")
    assert (summary, bool(errors)) == (("Whole.", False) if second == "Whole." else (None, True))
