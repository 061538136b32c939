import copy
import dataclasses
import json
import pickle

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent_pipeline import (
    Agent,
    AgentResponse,
    Audio,
    ChatResponse,
    File,
    Image,
    Message,
    Reasoning,
    Text,
    ToolCall,
    ToolResult,
    Usage,
)
from agent_pipeline.testing import ScriptedClient

PNG = b"\x89PNG\r\n\x1a\n" + bytes(20)

values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(), lambda inner: st.lists(inner, max_size=3), max_leaves=4
)
objects = st.dictionaries(st.text(), values, max_size=3)
texts = st.builds(Text, st.text(), st.none() | objects)
media = st.sampled_from([Image, Audio, File]).flatmap(
    lambda kind: (
        st.builds(kind, st.binary(), name=st.none() | st.text()) | st.just(kind.from_url("https://a.test/b.png"))
    )
)
parts = st.one_of(
    texts,
    media,
    st.builds(Reasoning, st.text(), st.none() | objects),
    st.builds(ToolCall, st.text(), st.text(), objects | st.text(), st.none() | objects),
    st.builds(ToolResult, st.text(), st.text() | st.lists(texts | media, min_size=1, max_size=2), st.booleans()),
)


@given(st.sampled_from(["system", "user", "assistant", "tool"]), st.lists(parts, max_size=4), objects)
def test_a_message_survives_json_whole(role, content, metadata):
    message = Message(role, content, metadata=metadata)
    for restored in (
        Message.from_dict(json.loads(json.dumps(message.to_dict()))),
        pickle.loads(pickle.dumps(message)),
        copy.deepcopy(message),
    ):
        assert (restored, restored.metadata) == (message, metadata)


def test_messages_and_parts_are_immutable():
    for item, field in ((Message("user", "hi"), "role"), (Text("hi"), "text"), (Image(PNG), "data")):
        with pytest.raises(dataclasses.FrozenInstanceError):
            setattr(item, field, "x")


@pytest.mark.parametrize(
    ("make", "complaint"),
    [
        (lambda: Message("human", "hi"), "Unknown role 'human'"),
        (lambda: Message("user", {"text": "hi"}), "not of dict"),
        (lambda: Message("user", None), "not of NoneType"),
        (lambda: Message.from_dict({"role": "user", "content": "hi"}), "lacks"),
        (lambda: Message.from_dict({"role": "user", "parts": [{"type": "video"}]}), "unknown type 'video'"),
        (lambda: Image("cat.png"), r"Image.from_path"),
        (lambda: AgentResponse(messages="hi"), "list of messages"),
    ],
)
def test_a_mistake_is_named(make, complaint):
    with pytest.raises((TypeError, ValueError), match=complaint):
        make()


def test_media_types_come_from_the_content_and_then_from_the_name(tmp_path):
    (tmp_path / "misnamed.jpg").write_bytes(PNG)
    (tmp_path / "table.csv").write_text("BMI,age")
    assert Image.from_path(tmp_path / "misnamed.jpg").media_type == "image/png"
    assert File.from_path(tmp_path / "table.csv").media_type == "text/csv"
    assert Image.from_url("https://a.test/b.gif?size=2").media_type == "image/gif"
    assert Image.from_url(f"data:image/png;base64,{Image(PNG).base64}") == Image(PNG)


def test_a_signed_url_is_not_printed():
    assert repr(Image.from_url("https://me:pw@a.test/b.png?sig=secret")) == "Image(image/png, a.test/b.png)"


async def test_loose_parts_of_the_input_form_one_message():
    client = ScriptedClient("ok")
    await Agent(client).run([Message("assistant", "Yes?"), "What is this?", Image(PNG)])
    assert client.requests[0].messages == (Message("assistant", "Yes?"), Message("user", ["What is this?", Image(PNG)]))


def test_with_text_keeps_calls_reasoning_and_usage():
    call = ToolCall("1", "f", {})
    response = ChatResponse([Message("assistant", [Reasoning("hm"), "a", call, "b"])], usage=Usage(1, 2)).with_text("c")
    assert response == ChatResponse([Message("assistant", [Reasoning("hm"), "c", call])], usage=Usage(1, 2))
