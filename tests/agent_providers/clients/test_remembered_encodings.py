"""Tools and messages are encoded once. A request must still be what it would be if they were encoded anew."""

import json
import re
from collections import UserDict
from dataclasses import dataclass, field
from types import MappingProxyType, SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agent_pipeline import Agent, ChatContext, Message, Text, Tool, ToolCall, ToolResult
from agent_pipeline.kit.vendor import json_body, to_json
from tests.support.vendors import APIS


class Fixed(Tool):
    has_fixed_parameters = True
    parameters = {"type": "object", "properties": {}}  # noqa: RUF012

    async def call(self, arguments, context):
        return "Done."


class Changeable(Fixed):
    has_fixed_parameters = False


def numbers_offered(vendor):
    return [int(number) for number in re.findall(r'"tool_(\d+)"', vendor.sent)]


async def test_many_tools_are_all_sent_in_order_and_each_change_to_them_is_seen(vendor):
    toolset = SimpleNamespace(tools=[(Changeable if n == 110 else Fixed)(f"tool_{n}", "Old.") for n in range(120)])
    agent = Agent(vendor.script(*["Hi."] * 6).client(), tools=[toolset])
    for _ in range(2):
        await agent.run("Hello")
        assert numbers_offered(vendor) == list(range(120))
    toolset.tools[100].description = "Brand new."
    await agent.run("Hello")
    assert vendor.sent.count("Brand new.") == 1
    toolset.tools[0].name = "tool_999"
    await agent.run("Hello")
    assert numbers_offered(vendor) == [999, *range(1, 120)]
    del toolset.tools[1:]
    await agent.run("Hello")
    assert numbers_offered(vendor) == [999]
    toolset.tools.append(other := Fixed("other"))
    await agent.run("Hello")
    other.name = "tool_999"
    with pytest.raises(ValueError, match="Two tools are named 'tool_999'"):
        await agent.run("Hello")


async def test_a_tool_is_not_mistaken_for_an_equal_one_of_an_earlier_run(vendor):
    @dataclass
    class Lookup(Changeable):
        tenant: str = field(compare=False)

        def __post_init__(self):
            super().__init__("lookup", f"For {self.tenant}.")

    toolset = SimpleNamespace(tools=[])
    agent = Agent(vendor.script("Hi.", "Hi.").client(), tools=[toolset])
    for tenant in ("Ann", "Bob"):
        toolset.tools = [Lookup(tenant)]
        await agent.run("Hello")
        assert f"For {tenant}." in vendor.sent


class Slotted(Fixed):
    __slots__ = ("description", "name")


class Computed(Fixed):
    description = property(lambda self: self.words, lambda self, words: setattr(self, "words", words))


@pytest.mark.parametrize(("kind", "attribute"), [(Slotted, "description"), (Computed, "words")])
async def test_a_description_that_is_a_slot_or_a_property_is_read_anew(vendor, kind, attribute):
    agent = Agent(vendor.script("Hi.", "Hi.").client(), tools=[subject := kind("subject", "Old.")])
    await agent.run("Hello")
    setattr(subject, attribute, "Brand new.")
    await agent.run("Hello")
    assert "Brand new." in vendor.sent


async def test_a_result_gets_the_name_of_a_call_that_was_encoded_for_an_earlier_request(serve):
    vendor = serve("gemini").script("One.", "Two.")
    agent = Agent(vendor.client())
    asked = [Message("user", "Go"), Message("assistant", [ToolCall("1", "first", {}), ToolCall("2", "second", {})])]
    for text in ("a", "b"):
        await agent.run([*asked, Message("tool", ToolResult("1", text)), Message("tool", ToolResult("2", text))])
        results = [part["functionResponse"] for part in vendor.sent_messages[-1]["parts"]]
        assert [result["name"] for result in results] == ["first", "second"]


SMALL = st.none() | st.integers() | st.text(max_size=3)
ITEMS = st.lists(st.dictionaries(st.text(max_size=2), SMALL, max_size=2), max_size=3)


@given(st.dictionaries(st.sampled_from("abc"), SMALL), st.dictionaries(st.sampled_from("xyz"), ITEMS), st.data())
def test_a_body_is_the_json_of_its_fields_and_arrays(fields, arrays, data):
    extra = data.draw(st.fixed_dictionaries({}, optional=dict.fromkeys(arrays, ITEMS)))
    body = json_body(fields, extra, **{name: map(to_json, items) for name, items in arrays.items()})
    joined = {name: whole for name, items in arrays.items() if (whole := items + extra.get(name, []))}
    assert json.loads(body) == {name: value for name, value in fields.items() if value is not None} | joined


@pytest.mark.parametrize("name", APIS)
@settings(max_examples=20)
@given(text=st.text(st.characters(), min_size=1).filter(str.strip))
def test_a_lone_text_is_encoded_as_the_vendors_writer_would(name, text):
    api = APIS[name]
    encoder = api.make("test", **{api.address: "http://127.0.0.1:1", "api_key": "none"}).message_encoder
    roles = ["user", "assistant", "user"]
    _, turns = encoder.encode(ChatContext([Message(role, text) for role in roles]))
    assert turns == [encoder.turn(role, [Text(text)]) for role in roles]


@pytest.mark.parametrize("mapping", [MappingProxyType, UserDict])
async def test_arguments_in_any_mapping_are_sent_as_those_in_a_dict(vendor, mapping):
    agent, sent = Agent(vendor.script("Hi.", "Hi.").client(), tools=[Fixed("weather")]), []
    for arguments in ({"city": "Oslo"}, mapping({"city": "Oslo"})):
        call, result = ToolCall("c1", "weather", arguments), ToolResult("c1", "Rain.")
        await agent.run([Message("user", "Hello"), Message("assistant", [call]), Message("tool", [result])])
        sent.append(vendor.sent)
    assert sent[0] == sent[1]
