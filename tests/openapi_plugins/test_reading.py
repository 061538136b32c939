"""Documents from any source, saved in any way, and with flaws."""

import io
import json
from pathlib import Path

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from jsonschema import Draft202012Validator

from agent_pipeline import ToolError
from openapi_plugins import OpenAPIError, OpenAPIPlugin, lint_openapi, parse_openapi
from tests.support.openapi import INTEGER, STRING, document, parameter, posting, record, ref, sent, tool_of

SWAGGER = """\
swagger: 2.0
info: {title: Café, version: 1.10}
host: api.example.com
schemes: [http, https]
paths:
  /lamps/{id}:
    get:
      operationId: op
      description: |
        Één lamp.
        Or two.
      parameters:
        - {name: id, in: path, required: true, type: integer}
        - {name: on, in: query, type: string, enum: [no, 2024-01-31, 007, 1.10, true]}
      responses:
        200: {description: OK}
"""
AS_JSON = json.dumps(yaml.load(SWAGGER, yaml.BaseLoader), indent="\t", ensure_ascii=False)


def shown(source):
    return [(tool.name, tool.description, tool.parameters) for tool in OpenAPIPlugin(source).tools]


def test_yaml_follows_the_1_2_rules():
    parsed = parse_openapi(SWAGGER.encode())
    assert (parsed.version, parsed.info.version) == ("2.0", "1.10")
    assert parsed.operation("op").parameter("on").schema["enum"] == ["no", "2024-01-31", "007", "1.10", "true"]
    assert list(parsed.operation("op").responses) == ["200"]
    assert parsed.operation("op").servers[0].url == "https://api.example.com/"


@pytest.mark.parametrize("text", [SWAGGER, AS_JSON], ids=["yaml", "json"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
@pytest.mark.parametrize(("name", "newline"), [("api", "\r\n"), ("api.json", "\n"), ("api.yaml.txt", "\r")])
def test_a_document_as_people_save_it_gives_the_same_tools(tmp_path, text, encoding, name, newline):
    (tmp_path / name).write_text(text, encoding, newline=newline)
    assert shown(tmp_path / name) == shown(SWAGGER.encode())


def test_every_kind_of_source_gives_the_same_tools(tmp_path):
    (path := tmp_path / "api.yaml").write_text(SWAGGER, "utf-8-sig")
    with path.open("rb") as binary, path.open(encoding="utf-8") as text:
        sources = [str(path), binary, text, io.StringIO(SWAGGER), json.loads(AS_JSON), parse_openapi(path)]
        assert [shown(source) for source in sources] == [shown(path)] * len(sources)


def test_a_dict_from_another_yaml_loader_is_taken_and_left_alone():
    source = yaml.safe_load("{openapi: 3.0.0, info: {version: 2024-01-31}, paths: {/a: {get: {responses: {200: {}}}}}}")
    parsed = parse_openapi(source)
    assert (parsed.info.version, list(parsed.operation("GET /a").responses)) == ("2024-01-31", ["200"])
    assert source["paths"]["/a"]["get"] == {"responses": {200: {}}}


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ('"a\x85b\x07c"', "a b c"),
        (r'"\ud83d\udd25"', "🔥"),
        (">-\n        \t\n        a", "a"),
        ("!!str 12", "12"),
        (">-\n        \t\n        a\n      description: b\tc\t", "a"),
    ],
)
def test_yaml_that_libyaml_alone_would_refuse(written, meant):
    text = f"openapi: 3.0.0\npaths:\n  /a:\n    get:\n      summary: {written}\n"
    assert parse_openapi(text.encode()).operations[0].summary == meant


def test_aliases_merge_keys_and_repeated_keys():
    text = (
        "openapi: 3.0.0\npaths:\n  /a: {get: &a {summary: A, tags: [t]}}\n  /b: {}\n  /b: {get: {<<: *a, summary: B}}"
    )
    parsed = parse_openapi(text.encode())
    assert [(each.summary, each.tags) for each in parsed.operations] == [("A", ["t"]), ("B", ["t"])]
    assert "line 5: the key '/b' is repeated" in parsed.warnings[0]


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12))


@pytest.mark.parametrize(
    ("source", "words"),
    [
        (b"\n<!DOCTYPE html><html><body>Swagger UI</body></html>", "HTML page"),
        (b"", "empty"),
        (b"[1]", "not an OpenAPI document"),
        (b"name: x", "neither 'openapi' nor 'swagger'"),
        (b"swaggerVersion: '1.2'", "version 1.2"),
        (b'{"openapi": "3.0.0",\n"paths": {', "line 3"),
        (b"openapi: 3.0.0\n\xe9\x00\xff", "UTF-8.*line 2"),
        (b"a:\n\tb: 1", r"line 2, column 1, which has '\\t'"),
        (b"a: 1\n---\nb: 2", "2 YAML documents"),
        (b"a: &a [*a]", "contains itself"),
        (b'{\n  // Ours.\n  "openapi": "3.1.0"\n}', "Line 2 looks like a comment"),
        (BOMB.encode(), "aliases.*limit"),
        (b"[" * 100_000, "nested too deeply"),
        (b"[" * 300 + b"]" * 300, "nested too deeply"),
        (b"a: " + b"[" * 100_000, "nested too deeply"),
        ("https://example.com/openapi.json", "load"),
        ("openapi: 3.0.0\npaths: {}", "taken as a path"),
        (Path("absent.yaml"), "absent.yaml: No such file"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_what_is_no_document_is_refused_with_the_cause(source, words):
    with pytest.raises(OpenAPIError, match=words):
        parse_openapi(source)


def test_a_file_past_the_limit_and_a_dict_in_itself_are_refused(tmp_path):
    with (tmp_path / "big.json").open("wb") as file:
        file.truncate(200 * 2**20)
    with pytest.raises(OpenAPIError, match="128 MB"):
        parse_openapi(tmp_path / "big.json")
    looped = document()
    looped["paths"]["/again"] = looped
    with pytest.raises(OpenAPIError, match="contains itself"):
        parse_openapi(looped)


def test_a_flaw_costs_at_most_its_own_operation():
    source = document(parameters=[{"$ref": "#/gone"}, parameter("q", schema=ref("Gone")), "text"], stray=1)
    source["paths"] |= {"/broken": {"get": "text", "put": {"$ref": "#/paths/~1broken/put"}, "post": {}}, "/null": None}
    plugin = OpenAPIPlugin(source, name="x")
    assert [tool.name for tool in plugin.tools] == ["x-op", "x-post_broken"]
    assert plugin.tool("op").parameters["properties"] == {"q": {}}
    assert {warning.partition(": ")[0] for warning in plugin.warnings} == {
        *(f"paths./things.get{place}" for place in ("", ".parameters.0", ".parameters.1.schema.$ref", ".parameters.2")),
        *("paths./broken.get", "paths./broken.put", "paths./broken.post", "paths./null"),
    }


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ({"type": "integer", "enum": ["1", "2"], "default": "2"}, {"type": "integer", "enum": [1, 2], "default": 2}),
        ({"type": "boolean", "enum": ["True"]}, {"type": "boolean", "enum": [True]}),
        ({"type": "number", "enum": ["a"]}, {"enum": ["a"]}),
        ({"type": "array", "enum": ["a"]}, {"type": "array", "items": {"enum": ["a"]}}),
        ({"type": "Int", "minimum": "1", "exclusiveMinimum": True}, {"type": "integer", "exclusiveMinimum": 1}),
        ({"type": "file"}, {"type": "string", "format": "binary"}),
        ({"type": "string", "pattern": r"\p{L}+", "maxLength": -1}, STRING),
        ({"type": "string", "colour": "red"}, STRING),
        (record(a=STRING | {"required": True}), record(["a"], a=STRING)),
    ],
)
def test_what_has_one_obvious_meaning_is_mended(written, meant):
    plugin = OpenAPIPlugin(posting(record(value=written)))
    assert plugin.tool("op").parameters["properties"]["value"] == meant
    assert plugin.warnings
    assert all("schema.properties.value" in warning for warning in plugin.warnings)


@pytest.mark.parametrize(
    ("path", "parameters", "arguments", "url"),
    [
        ("/a/{id}", [], {"id": "7"}, "/a/7"),
        ("/a/{petId}", [parameter("pet_id", "path")], {"petId": "7"}, "/a/7"),
        ("a", [parameter("id", "path")], {}, "/a"),
        ("/a?beta=true#second", [parameter("q")], {"q": "x"}, "/a?beta=true&q=x"),
        ("/a?q={q}&r={r}", [parameter("q"), parameter("r", "path")], {"r": "x&y"}, "/a?r=x%26y"),
        ("/{+name}{?q}", [parameter("name", "path"), parameter("q")], {"name": "a/b", "q": "x"}, "/a%2Fb?q=x"),
        ("/a", [{"name": "n", "in": "query", "type": "integer"}], {"n": 3.0}, "/a?n=3"),
    ],
)
async def test_bent_paths_and_parameters(path, parameters, arguments, url):
    request = await sent(document(path=path, parameters=parameters), arguments)
    assert request.url == "https://api.example.com/v1" + url


def test_names_are_valid_unique_and_stable():
    ids = ["same", "same", "a.b", "a_b", "x" * 80 + "1", "x" * 80 + "2", "获取", None, "plain"]
    paths = {f"/p{n}": {"get": {"operationId": each}} for n, each in enumerate(ids)}

    def names(paths, **options):
        plugin = OpenAPIPlugin(document(top={"paths": paths}), name="my api", **options)
        return {tool.operation.path: tool.name for tool in plugin.tools}

    every = names(paths)
    assert len(set(every.values())) == len(ids)
    assert [every[f"/p{n}"] for n in (3, 6, 7, 8)] == ["my_api-a_b", "my_api-get_p6", "my_api-get_p7", "my_api-plain"]
    assert names(dict(reversed(paths.items()))) == every
    assert names(paths, include="/p1") == {"/p1": every["/p1"]}


def places(value, path=()):
    yield path
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield from places(value[key], (*path, key))


RICH = posting(
    record(["a"], a=ref("A"), b={"type": "array", "items": INTEGER | {"minimum": 1, "enum": [1]}, "maxItems": 2}),
    "multipart/form-data",
    encoding={"b": {"style": "form", "contentType": "text/plain"}},
    path="/a/{id}",
    parameters=[parameter("id", "path", examples={"a": {"value": "1"}}, style="label")],
    servers=[{"url": "https://{r}.example.com", "variables": {"r": {"default": "a", "enum": ["a"]}}}],
    security=[{"o": ["read"]}],
    tags=["t"],
    schemas={
        "A": {"oneOf": [ref("B")], "discriminator": {"propertyName": "k", "mapping": {"b": "B"}}},
        "B": {"allOf": [ref("A"), record(k=STRING | {"pattern": "b", "default": "b"})], "additionalProperties": False},
    },
)
RICH["components"]["securitySchemes"] = {"o": {"type": "oauth2", "flows": {"clientCredentials": {"tokenUrl": "/t"}}}}
ORIGINALS = [RICH, yaml.load(SWAGGER, yaml.BaseLoader)]
SPOTS = [(number, path) for number, each in enumerate(ORIGINALS) for path in places(each) if path[1:]]
WRONG = [
    None,
    True,
    -1,
    "",
    "{",
    [],
    [None],
    [[]],
    {},
    {"a": None},
    {"$ref": "#"},
    {"$ref": "//["},
    {"$ref": 1},
    ref("A"),
]


@given(st.sampled_from(SPOTS), st.sampled_from(WRONG))
def test_a_wrong_value_anywhere_breaks_nothing_else(spot, wrong):
    source = parent = json.loads(json.dumps(ORIGINALS[spot[0]]))
    for key in spot[1][:-1]:
        parent = parent[key]
    parent[spot[1][-1]] = wrong
    source["paths"]["/sound"] = {"get": {"operationId": "sound"}}
    plugin = OpenAPIPlugin(source)
    assert plugin.tool("sound").operation.path == "/sound"
    assert lint_openapi(plugin)
    for tool in plugin.tools:
        Draft202012Validator.check_schema(tool.parameters)
        with pytest.raises(ToolError):
            tool.check({"id": "1", "a": {"k": "b"}, "b": [1], "payload": 1, "unknown": 1})


async def test_edits_change_what_the_model_sees_and_not_the_request():
    source = posting(
        record(id=STRING, shelf=record(room=STRING)), path="/a/{id}", parameters=[parameter("id", "header")]
    )
    source["paths"]["/old"] = {"get": {"operationId": "old"}}
    parsed = parse_openapi(source)
    before = OpenAPIPlugin(parsed)
    parsed.remove("old")
    operation = parsed.operation("post /a/{id}")
    operation.description = "Files a book."
    operation.parameter("id", "header").argument_name = "session"
    operation.body.property("id").argument_name = "isbn"
    operation.body.property("shelf", "room").argument_name = "where"
    operation.body.property("shelf", "room").description = "A letter."

    [tool] = OpenAPIPlugin(parsed, payload="flat").tools
    assert (tool.description, tool.parameters["properties"]["where"]["description"]) == ("Files a book.", "A letter.")
    request = await sent(parsed, {"id": "1", "session": "2", "isbn": "3", "where": "B"}, payload="flat")
    assert (request.url.path, request.headers["id"]) == ("/v1/a/1", "2")
    assert json.loads(request.content) == {"id": "3", "shelf": {"room": "B"}}
    assert set(before.tool("op").parameters["properties"]) == {"path_id", "header_id", "body_id", "shelf"}
    assert "shelf.room is no argument" in OpenAPIPlugin(parsed).warnings[-1]


def test_wrong_edits_are_refused():
    parsed = parse_openapi(posting(record(title=STRING), parameters=[parameter("id"), parameter("id", "header")]))
    with pytest.raises(OpenAPIError, match="several parameters"):
        parsed.operation("op").parameter("id")
    with pytest.raises(OpenAPIError, match="Did you mean 'title'"):
        parsed.operation("op").body.property("titel")
    for each in parsed.operation("op").parameters:
        each.argument_name = "same"
    with pytest.raises(OpenAPIError, match="given twice"):
        tool_of(parsed)
