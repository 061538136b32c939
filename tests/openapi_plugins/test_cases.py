"""The request cases of ../shared/openapi-cases, compared by the rules of its README."""

import json
import re
from urllib.parse import parse_qsl

import httpx
import pytest

from agent_pipeline import ToolError
from openapi_plugins import OpenAPIPlugin, parse_openapi
from tests.support.openapi import Wire, parts_of
from tests.support.outside import SHARED, shared

CASES = {
    case["id"]: case for path in sorted(SHARED.glob("openapi-cases/*.json")) for case in json.loads(path.read_bytes())
}


def by_name(pairs):
    return sorted(pairs, key=lambda pair: pair[0])


def comparable(url):
    def spelled(match):
        character = chr(int(match[1], 16))
        return character if re.fullmatch(r"[A-Za-z0-9._~-]", character) else match[0].upper()

    base, _, query = re.sub(r"%([0-9A-Fa-f]{2})", spelled, url).partition("?")
    return base, by_name(pair.partition("=") for pair in query.replace("+", "%20").split("&"))


def same_json(first, second):
    return json.dumps(first, sort_keys=True) == json.dumps(second, sort_keys=True)


def assert_matches(request: httpx.Request, expected):
    assert request.method == expected["method"]
    assert comparable(str(request.url)) in [comparable(url) for url in expected.get("url_any_of", [expected["url"]])]
    for name, value in expected.get("headers", {}).items():
        if name.lower() == "cookie":
            assert sorted(request.headers[name].split("; ")) == sorted(value.split("; "))
        else:
            assert (
                request.headers[name].partition(";")[0] if name == "Content-Type" else request.headers[name]
            ) == value
    assert not [name for name in expected.get("absent_headers", ()) if name in request.headers]
    if "json" in expected:
        assert same_json(json.loads(request.content), expected["json"])
    if "form" in expected:
        assert by_name(parse_qsl(request.content.decode(), True)) == by_name(map(tuple, expected["form"]))
    if "text" in expected:
        assert request.content.decode() == expected["text"]
    if "no_body" in expected:
        assert request.content == b""
    if "multipart" in expected:
        wanted = sorted(expected["multipart"], key=lambda part: part["name"])
        for part, want in zip(by_name(parts_of(request)), wanted, strict=True):
            assert part.name == want["name"]
            assert part.content_type == want.get("content_type", part.content_type)
            assert (
                same_json(json.loads(part.content), want["json"])
                if "json" in want
                else part.content.decode() == want["text"]
            )


@pytest.mark.parametrize("name", CASES or ["absent"])
async def test_case(name):
    shared("openapi-cases")
    case, wire = CASES[name], Wire()
    document = parse_openapi(case.get("document") or case["document_text"].encode(), case.get("document_url"))
    tool = OpenAPIPlugin(document, http_client=wire.client, **case.get("options", {})).tool(case["operation"])
    if case["expect"].get("error"):
        with pytest.raises(ToolError) as refusal:
            await tool.invoke(case["arguments"])
        assert refusal.value.__cause__ is None
        assert wire.requests == []
    else:
        await tool.invoke(case["arguments"])
        [request] = wire.requests
        assert_matches(request, case["expect"])
