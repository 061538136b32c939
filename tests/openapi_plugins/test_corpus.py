"""Every operation of the real documents in ../shared/openapi-corpus."""

import csv
import json
import re

import pytest
from jsonschema import Draft7Validator

from openapi_plugins import OpenAPIPlugin, lint_openapi
from tests.support.openapi import Wire
from tests.support.openapi_arguments import arguments_for
from tests.support.openapi_judge import Judge
from tests.support.outside import SHARED, shared

MANIFEST = SHARED / "openapi-corpus/MANIFEST.tsv"
ROWS = (
    {row["file"]: row for row in csv.DictReader(MANIFEST.read_text().splitlines(), delimiter="\t")}
    if MANIFEST.exists()
    else {}
)
# Where openapi-core objects, and why that is no fault of the request. Each is a pattern for `document operationId`.
EXCUSED = [
    # The enum of an array lists its items.
    r"bbci.co.uk.yaml Get_((Highlights|Broadcasts) by .*|Programme( by PID| highlights|s popular)|Episodes by group)_",
    r"discord.json (get|action)_guild_join_requests?",  # The enum is empty.
    r"readme-3.1-schema-types.json quirks_.*IncompatibleAllOf|.* quirks_incompatibleNestedAllOf",  # No value fits.
    r"discord.json (create_thread|create_interaction_response)",  # It reads no field of a form that has alternatives.
    r"discord.json update_.*_external_moderation_metadata",  # It takes an empty form for no body.
    r"readme-3.0-circular-paths.json put_anything",  # It cannot read an empty object from a header.
    r"readme-3.1-parameters-style.json paths_(matrix|label)_.*",  # It does not find these in a path.
]
# Draft 7's is several times as fast as 2020-12's, and says the same of these keywords.
METASCHEMA = Draft7Validator(
    Draft7Validator.META_SCHEMA
    | {"properties": Draft7Validator.META_SCHEMA["properties"] | {"$defs": {"additionalProperties": {"$ref": "#"}}}}
)


def assert_stands_alone(schema):
    text = json.dumps(schema)
    assert len(text) <= 32_000
    assert set(re.findall(r'(?<!\\)"\$ref": "([^"]*)"', text)) <= {
        f"#/$defs/{name}" for name in schema.get("$defs", ())
    }


@pytest.mark.filterwarnings("ignore::DeprecationWarning:openapi_core")
@pytest.mark.parametrize("name", ROWS or ["MANIFEST.tsv"])
async def test_every_operation_is_a_tool_that_sends_a_valid_request(name):
    path, wire = shared(f"openapi-corpus/{name}"), Wire()
    plugin = OpenAPIPlugin(path, server_url="https://api.test", http_client=wire.client)
    assert len({tool.name for tool in plugin.tools}) == int(ROWS[name]["operations"])
    # It reads neither 2.0 nor 3.2, nor a document whose `paths` is a reference.
    judge = ROWS[name]["openapi"].startswith(("3.0", "3.1")) and "woosmap" not in name and Judge(path)
    complaints = {}
    for tool in plugin.tools:
        METASCHEMA.validate(tool.parameters)
        assert_stands_alone(tool.parameters)
        assert_stands_alone(tool.returns or {})
        for optional in 0, 1:
            await tool.invoke(arguments_for(tool.parameters, seed=optional, optional=optional))
            request = wire.requests.pop()
            assert request.method == tool.operation.method
        # It takes every part of a multipart body for bytes. test_fastapi.py has a reader that does not.
        is_judged = judge and "multipart" not in request.headers.get("content-type", "")
        if is_judged and not any(re.fullmatch(pattern, f"{name} {tool.operation.id}") for pattern in EXCUSED):
            complaints[tool.operation.id] = judge.complaints(request, tool.operation.path)
    assert {operation: found for operation, found in complaints.items() if found} == {}
    assert all(finding.tokens > 0 for finding in lint_openapi(plugin))
