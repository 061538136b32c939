"""Whatever the value, a server that parses the request by its style gets it back, and nothing else changes."""

import re
from urllib.parse import parse_qsl, unquote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent_pipeline import ToolError
from tests.support.openapi import document, parameter, sent

TEXT = st.text(st.sampled_from("a .,;=&?#%/\\+|[]{}:@2Fé🔥\r\n\0"), min_size=1, max_size=6) | st.text(
    min_size=1, max_size=4
)
LISTS, MAPS = st.lists(TEXT, min_size=1, max_size=3), st.dictionaries(TEXT, TEXT, min_size=1, max_size=3)
VALUES = TEXT | LISTS | MAPS


def taking(location, **settings):
    path = "/a/{p}/b" if location == "path" else "/a"
    return document(path=path, parameters=[parameter("p", location, {}, **settings)], top={"openapi": "3.2.0"})


def members(value):
    if isinstance(value, dict):
        return [text for pair in value.items() for text in pair]
    return value if isinstance(value, list) else [value]


def exploded(value):
    return list(value.items()) if isinstance(value, dict) else [("p", member) for member in members(value)]


@given(VALUES, st.sampled_from(["simple", "label", "matrix"]), st.booleans())
async def test_path(value, style, explode):
    try:
        request = await sent(taking("path", style=style, explode=explode), {"p": value})
    except ToolError:
        assert set("".join(members(value))) == {"."}
        return
    _, version, first, segment, last = request.url.raw_path.decode().split("/")
    assert (version, first, last) == ("v1", "a", "b")
    if style == "matrix" and explode:
        assert [tuple(map(unquote, pair.split("="))) for pair in segment.split(";")[1:]] == exploded(value)
    elif style == "label" and explode:  # A dot in a value is not escaped, so this style cannot be parsed in general.
        joined = map("=".join, value.items()) if isinstance(value, dict) else members(value)
        assert unquote(segment) == "".join(f".{each}" for each in joined)
    else:
        rest = segment.removeprefix({"simple": "", "label": ".", "matrix": ";p="}[style])
        assert list(map(unquote, re.split("[,=]", rest))) == members(value)


@given(VALUES, st.sampled_from(["query", "cookie"]), st.booleans())
async def test_form(value, location, explode):
    request = await sent(taking(location, explode=explode), {"p": value})
    written = request.url.query.decode().split("&") if location == "query" else request.headers["cookie"].split("; ")
    pairs = [pair.split("=") for pair in written]
    if explode:
        assert [(unquote(name), unquote(text)) for name, text in pairs] == exploded(value)
    else:
        assert [(name, list(map(unquote, text.split(",")))) for name, text in pairs] == [("p", members(value))]


@given(LISTS | MAPS, st.sampled_from([("spaceDelimited", " "), ("pipeDelimited", "|")]))
async def test_delimited(value, style):
    request = await sent(taking("query", style=style[0]), {"p": value})
    assert parse_qsl(request.url.query.decode()) == [("p", style[1].join(members(value)))]


@given(MAPS)
async def test_deep_object(value):
    request = await sent(taking("query", style="deepObject"), {"p": value})
    assert parse_qsl(request.url.query.decode()) == [(f"p[{key}]", text) for key, text in value.items()]


@given(TEXT)
async def test_reserved_characters_add_no_pair(value):
    request = await sent(taking("query", allowReserved=True), {"p": value})
    assert parse_qsl(request.url.query.decode()) == [("p", unquote(value))]


@given(VALUES)
async def test_header(value):
    text = ",".join(members(value))
    if re.search(r"[\x00-\x08\x0a-\x1f\x7f]", text):
        with pytest.raises(ToolError, match="control character"):
            await sent(taking("header"), {"p": value})
    else:
        assert (b"p", text.strip().encode()) in (await sent(taking("header"), {"p": value})).headers.raw


FORM = {"application/x-www-form-urlencoded": {"schema": {}}}


@pytest.mark.parametrize(
    ("location", "settings", "value", "query"),
    [
        ("query", {"style": "deepObject"}, {"a": {"b": [True]}, "c": None}, "p%5Ba%5D%5Bb%5D%5B0%5D=true"),
        ("query", {}, [{"a": 1}], "p=%7B%22a%22%3A1%7D"),
        ("query", {"required": True}, [], "p="),
        ("query", {"content": {"application/json": {}}}, [], "p=%5B%5D"),
        ("query", {"content": {"application/json": {}}}, "a", "p=%22a%22"),
        ("querystring", {"content": FORM}, {"a": "b c", "d": [1, 2]}, "a=b+c&d=1&d=2"),
        ("querystring", {"content": {"application/json": {}}}, {"a": "&"}, "%7B%22a%22%3A%22%26%22%7D"),
    ],
)
async def test_queries_beyond_the_table_of_styles(location, settings, value, query):
    assert (await sent(taking(location, **settings), {"p": value})).url.query.decode() == query


async def test_the_cookie_style_escapes_nothing_and_refuses_a_second_cookie():
    assert (await sent(taking("cookie", style="cookie"), {"p": "a b=%"})).headers["cookie"] == "p=a b=%"
    with pytest.raises(ToolError, match="cannot hold ';'"):
        await sent(taking("cookie", style="cookie"), {"p": "a; admin=1"})


async def test_collection_formats_in_paths_headers_and_inner_lists():
    lists = {"type": "array", "collectionFormat": "pipes", "items": {"type": "array", "items": {"type": "integer"}}}
    parameters = [{"name": location, "in": location} | lists for location in ("path", "header")]
    source = {
        "swagger": "2.0",
        "host": "example.com",
        "paths": document(path="/{path}", parameters=parameters)["paths"],
    }
    request = await sent(source, {"path": [[1, 2], [3]], "header": [[4], [5]]})
    assert (request.url, request.headers["header"]) == ("https://example.com/1,2%7C3", "4|5")
