import pytest

from openapi_plugins import OpenAPIPlugin, lint_openapi, parse_openapi
from tests.support.openapi import STRING, document, parameter

GOOD = {
    "operationId": "find_lamps",
    "summary": "Find the lamps of a room.",
    "parameters": [parameter("room_name", description="The room.")],
    "responses": {"200": {"description": "The lamps."}, "404": {"description": "There is no such room."}},
}


def with_operations(*changes):
    return document(top={"paths": {f"/p{n}": {"get": GOOD | change} for n, change in enumerate(changes)}})


def taking(name, schema=STRING, description="Words."):
    return {"parameters": [parameter(name, schema=schema, description=description)]}


def test_a_good_document_has_no_findings():
    other = {"operationId": "search_lamps", "summary": "Full-text search. For one room, use find_lamps."}
    assert lint_openapi(with_operations({}, other)) == []


@pytest.mark.parametrize(
    ("changes", "rule"),
    [
        ([{"operationId": "getData"}], "vague-name"),
        ([{"operationId": None}], "vague-name"),
        ([taking("arg1")], "vague-name"),
        ([{"summary": "Find lamps"}], "missing-description"),
        ([taking("room", description="")], "missing-description"),
        ([taking("since", STRING | {"format": "date"})], "missing-example"),
        ([taking("status")], "free-string"),
        ([taking("glow", description="Either 'warm' or 'cold'.")], "free-string"),
        ([taking("zone", {"enum": [f"zone{n}" for n in range(1500)]})], "huge-schema"),
        ([{"responses": {"default": {"description": "Unexpected error"}}}], "undescribed-errors"),
        ([{}, {"operationId": "search_lamp", "summary": "Full-text search."}], "look-alike"),
    ],
)
def test_each_fault_of_an_operation_is_found_with_its_place(changes, rule):
    [finding] = lint_openapi(with_operations(*changes))
    assert (finding.rule, finding.place) == (rule, "GET /p0")
    assert finding.tokens > (3000 if rule == "huge-schema" else 20)


def test_faults_of_the_whole_document():
    many = with_operations(*({"operationId": f"dim_{'x' * n}y", "summary": f"Dims {'x' * n}."} for n in range(40)))
    many["paths"]["/p0"]["get"]["operationId"] = "dimLamp"
    parsed = parse_openapi(many, "https://example.com/openapi.json")
    findings = [(finding.rule, finding.place) for finding in lint_openapi(parsed)]
    assert findings == [(rule, "document") for rule in ("too-many-operations", "live-url", "inconsistent-names")]
    assert [finding.rule for finding in lint_openapi(OpenAPIPlugin(parsed, include="/p1"))] == ["live-url"]
