"""Payload modes, media types and files."""

import json

import pytest

from agent_pipeline import File, ToolError
from tests.support.openapi import INTEGER, STRING, document, parameter, parts_of, posting, record, ref, sent, tool_of

BINARY = {"type": "string", "format": "binary"}
MULTIPART = "multipart/form-data"
MAIL = record(["to"], subject=STRING, to=record(["name"], name=STRING, host=STRING), cc=record(["name"], name=STRING))


async def json_of(source, arguments, **options):
    return json.loads((await sent(source, arguments, **options)).content)


async def test_flat_leaves_are_dotted_only_where_they_clash():
    tool = tool_of(posting(MAIL), payload="flat")
    assert list(tool.parameters["properties"]) == ["subject", "to.name", "host", "cc.name"]
    assert tool.parameters["required"] == ["to.name"]
    with pytest.raises(ToolError, match=r"to\.name is required"):
        tool.check({"subject": "a"})


async def test_namespacing_falls_back_to_a_plain_name_that_is_unambiguous():
    options = {"payload": "flat", "namespacing": True}
    assert await json_of(posting(MAIL), {"to.name": "a", "host": "b"}, **options) == {"to": {"name": "a", "host": "b"}}
    both = {"to.name": "a", "to.host": "b", "host": "c"}
    assert await json_of(posting(MAIL), both, **options) == {"to": {"name": "a", "host": "b"}}
    with pytest.raises(ToolError, match="'name' is not an argument"):
        await sent(posting(MAIL), {"name": "a"}, **options)


async def test_a_flat_body_stops_at_recursion_and_keeps_required_branches():
    source = posting(ref("N"), schemas={"N": record(["meta"], meta=record(tag=STRING), parent=ref("N"))})
    assert await json_of(source, {"parent": {"meta": {}}}, payload="flat") == {"parent": {"meta": {}}, "meta": {}}


async def test_names_that_clash_in_every_way_stay_apart():
    parameters = [parameter(name) for name in ("payload", "content_type", "a[b]", "a_b_", "x" * 70)]
    names = list(tool_of(posting({"type": "array"}, parameters=parameters)).parameters["properties"])
    assert names[:5] == ["query_payload", "query_content_type", "query_a_b_", "query_a_b__2", "x" * 64]
    assert names[5:] == ["body_payload", "body_content_type"]


async def test_only_a_body_that_asks_for_more_properties_takes_unknown_arguments():
    source = posting(record(id=STRING | {"readOnly": True}, a=STRING) | {"additionalProperties": INTEGER})
    assert await json_of(source, {"a": "x", "b": 1}) == {"a": "x", "b": 1}
    for wrong in {"b": "x"}, {"id": 1}:
        with pytest.raises(ToolError):
            await sent(source, wrong)


@pytest.mark.parametrize("payload", ["auto", "flat", "single"])
async def test_without_arguments_a_required_object_is_empty_and_an_optional_one_absent(payload):
    for schema in {"type": "object"}, record(a=STRING):
        assert (await sent(posting(schema), payload=payload)).content == b"{}"
        assert "content-type" not in (await sent(posting(schema, required=False), payload=payload)).headers
    with pytest.raises(ToolError, match="payload is required"):
        await sent(posting({"type": "array"}), payload=payload)


@pytest.mark.parametrize(
    ("declared", "schema", "arguments", "content_type", "content"),
    [
        ("*/*", record(a=STRING), {"a": "é"}, "application/json", '{"a":"é"}'.encode()),
        ("text/plain; charset=iso-8859-1", STRING, {"payload": "é"}, None, b"\xe9"),
        ("text/plain", INTEGER, {"payload": 3}, None, b"3"),
        ("application/xml", record(a=STRING), {"payload": "<a/>"}, None, b"<a/>"),
        ("application/x-ndjson", record(a=INTEGER), {"payload": [{"a": 1}, {}]}, None, b'{"a":1}\n{}\n'),
        ("application/x-www-form-urlencoded", record(a={}), {"a": {"b": 1}}, None, b"a=%7B%22b%22%3A1%7D"),
        ("application/octet-stream", BINARY, {"payload": __file__}, None, __file__.encode()),
        ("application/pdf", {}, {"payload": {"base64": "AP8="}}, None, b"\0\xff"),
        ("image/*", BINARY, {"payload": b"\0", "content_type": "image/png"}, "image/png", b"\0"),
        ("*/*", BINARY, {"payload": File(b"a", "text/csv")}, "text/csv", b"a"),
    ],
)
async def test_media_types(declared, schema, arguments, content_type, content):
    request = await sent(posting(schema, declared), arguments)
    assert (request.headers["content-type"], request.content) == (content_type or declared, content)


async def test_json_is_preferred_and_the_model_may_choose():
    content = {"application/xml": {"schema": record(a=STRING)}, "application/json": {"schema": record(a=STRING)}}
    source = document("post", requestBody={"content": content}, responses={"200": {"content": content}})
    request = await sent(source, {"a": "x"})
    assert request.headers["content-type"] == request.headers["accept"] == "application/json"
    request = await sent(source, {"payload": "<a/>", "content_type": "application/xml"}, payload="single")
    assert request.content == b"<a/>"
    for wrong in {"payload": "{}"}, {"payload": {}, "content_type": "text/html"}:
        with pytest.raises(ToolError, match="must be"):
            await sent(source, wrong, payload="single")


async def test_files_in_a_multipart_body():
    body = record(one=BINARY, many={"type": "array", "items": BINARY}, png={}, link={"oneOf": [BINARY, STRING]})
    source = posting(body, MULTIPART, encoding={"png": {"contentType": "image/png, image/jpeg"}})
    many = [{"filename": 'a"\r\nX: 1.csv', "text": "a,b"}, File(b"\0", name="b.pdf")]
    request = await sent(source, {"one": __file__, "many": many, "png": {"base64": "AP8="}, "link": "https://a"})
    assert parts_of(request) == [
        ("one", "one", "application/octet-stream", __file__.encode()),
        ("many", "a%22%0D%0AX: 1.csv", "text/csv", b"a,b"),
        ("many", "b.pdf", "application/pdf", b"\0"),
        ("png", "png", "image/png", b"\0\xff"),
        ("link", None, None, b"https://a"),
    ]
    for wrong, words in ({"path": __file__}, "alternatives"), ({"base64": "!"}, "not Base64"):
        with pytest.raises(ToolError, match=words):
            await sent(source, {"one": wrong})


async def test_a_swagger_file_makes_the_form_multipart():
    fields = [{"name": "f", "in": "formData", "type": "file"}, {"name": "n", "in": "formData", "type": "array"}]
    source = {"swagger": "2.0", "host": "example.com", "paths": document("post", parameters=fields)["paths"]}
    parts = parts_of(await sent(source, {"f": "a", "n": [1, 2]}))
    assert parts == [("f", "f", "application/octet-stream", b"a"), ("n", None, None, b"1,2")]


@pytest.mark.parametrize("file", [STRING | {"format": "binary"}, {"type": "object", "format": "file"}])
@pytest.mark.parametrize("is_named", [True, False])
async def test_a_form_with_one_file_is_a_form(file, is_named):
    source = posting(record(file=file) if is_named else file, "multipart/form-data")
    request = await sent(source, {"file" if is_named else "payload": {"filename": "a.txt", "text": "Hello"}})
    assert parts_of(request) == [("file", "a.txt", "text/plain", b"Hello")]


async def test_a_form_that_is_declared_as_a_string_takes_any_fields():
    request = await sent(posting(STRING, "multipart/form-data"), {"payload": {"to": "fi"}})
    assert parts_of(request) == [("to", None, None, b"fi")]


@pytest.mark.parametrize("mode", ["auto", "flat"])
@pytest.mark.parametrize(
    ("schema", "arguments"),
    [
        (record(["state"], state=record(id=STRING | {"readOnly": True})), {"state": {}}),
        (record(["unlisted"], name=STRING) | {"additionalProperties": False}, {"unlisted": 1}),
    ],
)
async def test_what_a_body_requires_can_be_given(schema, arguments, mode):
    assert tool_of(posting(schema), payload=mode).parameters["required"] == list(arguments)
    assert json.loads((await sent(posting(schema), arguments, payload=mode)).content) == arguments
