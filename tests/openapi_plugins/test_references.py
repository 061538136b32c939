"""What a document may refer to."""

import json
import logging

import httpx
import pytest

from openapi_plugins import OpenAPIError, OpenAPIPlugin, load_openapi, parse_openapi
from tests.support.openapi import STRING, Wire, document, posting, record, ref, tool_of

URL = "https://docs.example.com/specs/api.json"
PET = record(name=STRING)


def write(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(json.dumps(content))
    return root / next(iter(files))


def site(pages):
    def answer(request):
        page = pages.get(str(request.url.copy_with(query=None)))
        if isinstance(page, str):
            return httpx.Response(302, headers={"Location": page})
        return httpx.Response(200 if page else 404, json=page)

    return Wire(answer)


def arguments(source):
    return list(tool_of(source).parameters["properties"])


def test_references_across_files_on_paths_operations_and_schemas(tmp_path):
    operation = posting({"$ref": "../../common/a pet.yml#/Pet"})["paths"]["/things"]["post"]
    files = {
        "spec/api.json": document(top={"paths": {"$ref": "paths/all.yaml"}}),
        "spec/paths/all.yaml": {
            "/pets": {"$ref": "#/x-pets"},
            "x-pets": {"post": {"$ref": "add.json", "summary": "Add"}},
        },
        "spec/paths/add.json": operation,
        "common/a pet.yml": {"Pet": record(name=STRING, mother={"$ref": "a%20pet.yml#/Pet"})},
    }
    path = write(tmp_path, files)
    with path.open() as file:
        for parsed in parse_openapi(path), parse_openapi(file), parse_openapi(path, root=tmp_path):
            assert (arguments(parsed), parsed.operation("op").summary, parsed.warnings) == (
                ["name", "mother"],
                "Add",
                [],
            )


@pytest.mark.parametrize(
    ("reference", "pet"),
    [
        ("#pet", PET | {"$anchor": "pet"}),
        ("https://example.com/pet", PET | {"$id": "https://example.com/pet"}),
        ("#/components/schemas/Pet/allOf/0", {"allOf": [PET]}),
        ("#/components/schemas/Pet", {"$ref": "#/$defs/Inner", "$defs": {"Inner": PET}}),
    ],
)
def test_anchors_ids_and_pasted_definitions(reference, pet):
    assert arguments(posting({"$ref": reference}, schemas={"Pet": pet})) == ["name"]


def test_a_long_chain_of_references():
    schemas = {f"S{n}": record(["next"], next=ref(f"S{n + 1}")) for n in range(3000)} | {"S3000": STRING}
    assert len(json.dumps(tool_of(posting(ref("S0"), schemas=schemas)).parameters)) < 32_000


@pytest.mark.parametrize(
    ("reference", "words"),
    [
        ("../outside.json", "outside root="),
        ("link.json", "outside root="),
        ("pet.txt", "only .json, .yaml and .yml"),
        ("{root}/pet.json", "relative path"),
        ("file://{root}/pet.json", "relative path"),
        ("https://docs.example.com/pet.json", "allow_urls="),
        ("gone.json", "no such file"),
    ],
)
async def test_what_a_document_from_a_path_may_not_read(tmp_path, reference, words):
    root, wire = tmp_path / "spec", Wire()
    source = posting({"$ref": reference.format(root=root)})
    path = write(root, {"api.json": source, "pet.json": PET, "pet.txt": PET, "../outside.json": PET})
    (root / "link.json").symlink_to(tmp_path / "outside.json")
    plugin = await OpenAPIPlugin.load(path, root=root, http_client=wire.client)
    assert "name" not in plugin.tool("op").parameters["properties"]
    assert words in plugin.warnings[0]
    assert wire.requests == []


def test_bytes_and_dicts_refer_to_files_only_with_a_root(tmp_path, monkeypatch):
    monkeypatch.chdir(write(tmp_path, {"pet.json": PET}).parent)
    source = posting({"$ref": "pet.json"})
    assert "name" not in arguments(parse_openapi(source)) + arguments(parse_openapi(source, URL))
    assert arguments(parse_openapi(source, root=tmp_path)) == ["name"]


async def test_a_document_from_a_url_refers_only_to_its_origin(tmp_path):
    local = write(tmp_path, {"pet.json": PET})
    others = [local.as_uri(), "https://other.example.com/pet", "http://docs.example.com/pet", "//other.example.com/pet"]
    body = record(**{f"p{n}": {"$ref": each} for n, each in enumerate(["../pet", "/pet", "/away", *others])})
    pages = {"https://docs.example.com/pet": PET, "https://docs.example.com/away": others[1], others[1]: PET}
    wire = site(pages | {URL: posting(body)})
    plugin = await OpenAPIPlugin.load(URL, http_client=wire.client, root=tmp_path)
    assert [bool(each) for each in plugin.tool("op").parameters["properties"].values()] == [True] * 2 + [False] * 5
    assert [request.url.path for request in wire.requests] == ["/specs/api.json", "/pet", "/away"]
    assert len(plugin.warnings) == 5


@pytest.mark.parametrize(
    ("allowed", "is_read"),
    [
        (True, True),
        (["https://example.com/a/"], True),
        (["https://example.com/b/"], False),
        (["https://example.co"], False),
    ],
)
async def test_the_caller_can_allow_urls(tmp_path, allowed, is_read):
    path = write(tmp_path, {"api.json": posting({"$ref": "https://example.com/a/pet"})})
    wire = site({"https://example.com/a/pet": PET})
    parsed = await load_openapi(path, allow_urls=allowed, http_client=wire.client)
    assert (arguments(parsed) == ["name"], len(wire.requests)) == (is_read, is_read)


async def test_a_moved_document_counts_as_from_where_it_is():
    wire = site({URL: "/v2/api.json", "https://docs.example.com/v2/api.json": document(servers=[{"url": "./"}])})
    plugin = await OpenAPIPlugin.load(URL + "?token=hunter2hunter2", http_client=wire.client)
    assert (await plugin.tool("op").preview({})).url == "https://docs.example.com/v2/things"


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        (httpx.Response(401), "401 Unauthorized. Download it first, or give an http_client"),
        (httpx.Response(200, html="<html>Sign in</html>"), "HTML page"),
        (httpx.Response(200, headers={"Content-Length": str(2**30)}), "too large"),
        (httpx.Response(302, headers={"Location": "https://other.example.com"}), "another origin"),
        (httpx.ConnectError("No route"), "No route"),
    ],
)
async def test_a_failed_fetch_names_the_cause_and_no_secret(answer, words, caplog):
    caplog.set_level(logging.INFO)
    wire = Wire(answer, headers={"X-Key": "k"})
    with pytest.raises(OpenAPIError, match=words) as failure:
        await OpenAPIPlugin.load(URL + "?token=hunter2hunter2", http_client=wire.client)
    assert "hunter2" not in str(failure.value) + caplog.text
    assert len(wire.requests) == 1


@pytest.mark.parametrize("address", ["https://example.com/specs/pets", "pets", "/specs/pets"])
def test_a_document_is_found_by_its_self(tmp_path, address):
    top = {"openapi": "3.2.0", "$self": "https://example.com/specs/pets"}
    schemas = {"Pet": {"allOf": [{"$ref": "part.json"}]}, "Named": PET}
    files = {
        "api.json": posting({"$ref": f"{address}#/components/schemas/Pet"}, top=top, schemas=schemas),
        "part.json": {"$ref": f"{top['$self']}#/components/schemas/Named"},
    }
    parsed = parse_openapi(write(tmp_path, files))
    assert (arguments(parsed), parsed.warnings) == (["name"], [])


@pytest.mark.parametrize(
    ("name", "cause"),
    [("Missing", "nothing is there"), ("Pet/missing", "nothing is there"), ("Loop", "back to itself")],
)
def test_a_warning_tells_a_dangling_reference_from_a_loop(name, cause):
    schemas = {"Pet": PET, "Loop": ref("Loop")}
    [warning] = parse_openapi(document(parameters=[ref(name)], schemas=schemas)).warnings
    assert cause in warning


def test_a_dangling_reference_to_a_schema_says_so():
    [warning] = parse_openapi(posting(ref("Missing"))).warnings
    assert "'#/components/schemas/Missing' cannot be followed: nothing is there" in warning
