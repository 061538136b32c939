"""Documents as generators and editors write them."""

import json

import pytest

from agent_pipeline import ToolError
from openapi_plugins import OpenAPIError, OpenAPIPlugin, parse_openapi
from tests.support.openapi import INTEGER, STRING, document, parameter, posting, record, ref, sent, tool_of


def routed(path, *names, schema=STRING):
    return document(path=path, parameters=[parameter(name, "path", schema) for name in names])


@pytest.mark.parametrize(
    ("source", "arguments", "path"),
    [
        (routed("/{parent=projects/*}/notes", "parent"), {"parent": "projects/a b"}, "/projects/a%20b/notes"),
        (routed("/{a.name=files/**}:copy", "a.name"), {"a.name": "files/a/b?"}, "/files/a/b%3F:copy"),
        (routed("/{name=shelves/*}", "name=shelves/*"), {"name": "shelves/1"}, "/shelves/1"),
        (routed("/{name}", "name", schema=STRING | {"pattern": "shelves/[^/]+"}), {"name": "shelves/1"}, "/shelves/1"),
        (routed("/{name=*}", "name"), {"name": "a/b"}, "/a%2Fb"),
        (routed("/{y:[0-9]{4}}-{m: \\d{1,2}}", "y", "m"), {"y": "2031", "m": "05"}, "/2031-05"),
        (routed("/{id:[^/]+}/{kind:(?:a|b)}", "id", "kind"), {"id": "1/2", "kind": "a"}, "/1%2F2/a"),
        (
            routed("/{id:int:min(1)}/{tab?}/{*rest}", "id", "tab", "rest"),
            {"id": "1", "tab": "a", "rest": "b"},
            "/1/a/b",
        ),
        (routed("/{dc:title}", "dc:title"), {"dc_title": "a"}, "/a"),
        (routed("/f(a='{a}',b={b})", "a", "b"), {"a": "O'Neil", "b": "'"}, "/f(a='O%27%27Neil',b=%27)"),
        (routed("/f?$filter=name eq '{a}'".replace(" ", "%20"), "a"), {"a": "'"}, "/f?$filter=name%20eq%20'%27%27'"),
    ],
)
async def test_paths(source, arguments, path):
    assert (await sent(source, arguments)).url.raw_path.decode() == f"/v1{path}"
    assert not parse_openapi(source).warnings


@pytest.mark.parametrize("name", ["files/../admin", "files/a//b", "admin/keys", "files/%2e%2e/.."])
async def test_a_resource_name_cannot_leave_its_shape(name):
    with pytest.raises(ToolError):
        await sent(routed("/{name=files/**}", "name"), {"name": name})


@pytest.mark.parametrize(("payload", "kind"), [({"a": 1}, "merge"), ([{"op": "remove", "path": "/a"}], "json")])
@pytest.mark.parametrize("kinds", [("json", "merge"), ("merge", "json")])
async def test_a_patch_goes_as_the_type_that_it_is(kinds, payload, kind):
    content = {f"application/{each}-patch+json": {"schema": {"type": "object"}} for each in kinds}
    request = await sent(document("patch", requestBody={"content": content}), {"payload": payload})
    assert (request.headers["content-type"], json.loads(request.content)) == (f"application/{kind}-patch+json", payload)


def test_a_respelled_name_keeps_its_meaning():
    names = ["Sent<", "Sent>", "price!", "größe", "filter[name]"]
    properties = tool_of(document(parameters=list(map(parameter, names)))).parameters["properties"]
    told = [schema.get("description") for schema in properties.values()]
    assert told == [*(f"The API calls this `{name}`." for name in names[:-1]), None]


def pets(discriminator):
    return {
        "Pet": record(["kind"], kind=STRING) | {"discriminator": discriminator},
        "Cat": {"allOf": [ref("Pet"), record(["lives"], lives=INTEGER, friend=ref("Pet"))]},
        "Dog": {"allOf": [ref("Pet"), record(bark=STRING)]},
        "Pug": {"allOf": [ref("Dog"), record(folds=INTEGER)]},
    }


@pytest.mark.parametrize("discriminator", ["kind", {"propertyName": "kind", "mapping": {"Cat": "Cat"}}])
async def test_a_parent_takes_its_childrens_properties(discriminator):
    source = posting(ref("Pet"), schemas=pets(discriminator))
    properties = tool_of(source).parameters["properties"]
    assert properties["lives"]["description"] == 'Required if kind is "Cat".'
    assert properties["bark"]["description"] == 'Only if kind is "Dog" or "Pug".'
    for value in {"kind": "Pug", "folds": 3}, {"kind": "Cat", "lives": 9, "friend": {"kind": "Dog", "bark": "Wuff"}}:
        assert json.loads((await sent(source, value)).content) == value
    within = posting(record(pets={"type": "array", "items": ref("Pet")}), schemas=pets(discriminator))
    assert "folds" in json.dumps(tool_of(within).parameters)
    child = tool_of(posting(ref("Dog"), schemas=pets(discriminator)))
    assert list(child.parameters["properties"]) == ["kind", "bark"]


async def test_a_value_gets_the_tag_that_it_left_out():
    schemas = {
        "Mail": record(via={"const": "mail", "default": "mail"}, address=STRING, text=STRING),
        "Sms": record(via={"enum": ["sms"]}, number=STRING, text=STRING),
    }
    union = {"oneOf": [ref("Mail"), ref("Sms")], "discriminator": {"propertyName": "via"}}
    source = posting(record(to={"type": "array", "items": {"anyOf": [union, {"type": "null"}]}}), schemas=schemas)
    request = await sent(source, {"to": [{"number": "5"}, {"address": "a"}, {"via": "sms"}, None]})
    assert [each and each["via"] for each in json.loads(request.content)["to"]] == ["sms", "mail", "sms", None]
    with pytest.raises(ToolError, match="needs its 'via', such as 'mail' or 'sms'"):
        await sent(source, {"to": [{"text": "Hi"}]})
    assert "discriminator" not in json.dumps(tool_of(source).parameters)


YAML = """openapi: 3.0.3
info:
  title: Café €
paths:
  /a:
    get:
      operationId: op
      parameters:
        - name: gift
          in: query
          schema: {type: boolean, default: no}
"""


def test_a_file_saved_on_windows_is_read_with_a_warning():
    parsed = parse_openapi(YAML.encode("cp1252"))
    assert parsed.info.title == "Café €"
    assert "Windows-1252" in parsed.warnings[0]


def test_a_default_is_read_as_meant_or_warned_of():
    assert OpenAPIPlugin(YAML.encode()).tool("op").parameters["properties"]["gift"]["default"] is False
    assert "default is not of type boolean" in parse_openapi(YAML.replace("no}", "maybe}").encode()).warnings[0]


@pytest.mark.parametrize(("text", "line"), [("openapi: ", 1), ("operationId: ", 7), ("- ", 9)])
def test_a_no_break_space_is_named_with_its_line(text, line):
    with pytest.raises(OpenAPIError, match=f"line {line} has a no-break space"):
        parse_openapi(YAML.replace(text, text.replace(" ", "\xa0")).encode())


def test_a_flaw_that_recurs_is_one_warning():
    paths = {f"/a{n}": {"get": {"parameters": [parameter("q", schema={"type": "int"})]}} for n in range(281)}
    warnings = parse_openapi(document() | {"paths": paths}).warnings
    assert ["281 times" in warning for warning in warnings] == [True, True]
