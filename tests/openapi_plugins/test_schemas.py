"""What the model is shown, and what it is told when it gets that wrong."""

import json

import pytest
from jsonschema import Draft202012Validator

from agent_pipeline import ToolError
from tests.support.openapi import INTEGER, STRING, document, parameter, posting, record, ref, tool_of
from tests.support.openapi_arguments import arguments_for

PETS = {
    "Pet": record(["kind"], kind=STRING)
    | {
        "oneOf": [ref("Cat"), ref("Dog")],
        "discriminator": {"propertyName": "kind", "mapping": {"c": "Cat", "d": "Dog"}},
    },
    "Cat": {"allOf": [ref("Pet"), record(lives=INTEGER)]},
    "Dog": {"allOf": [ref("Pet"), record(tricks=INTEGER)]},
}
BOOK = record(
    ["title"],
    title=STRING | {"maxLength": 5},
    state={"enum": ["new", "old"]},
    price={"type": "number", "multipleOf": 0.01},
    authors={"type": "array", "items": record(["name"], name=STRING, id=STRING | {"readOnly": True})},
    shelf=record(room=STRING) | {"additionalProperties": False},
    pet=ref("Pet"),
    pay={"oneOf": [record(["card"]), record(["iban"])]},
    size={"oneOf": [INTEGER, {"type": "number"}]},
    note={"allOf": [STRING | {"enum": ["a"]}], "nullable": True},
)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"titel": "a"}, "'titel' is not an argument. Did you mean 'title'?"),
        ({"title": 3}, "title must be of type string, not 3"),
        ({"title": None}, "title must be of type string, not null"),
        ({"title": "a" * 10_000}, "breaks maxLength: 5"),
        ({"state": "used"}, 'state must be one of ["new", "old"], not "used"'),
        ({"price": 0.001}, "breaks multipleOf"),
        ({"price": float("nan")}, "cannot be written"),
        ({"title": "\ud800"}, "cannot be written"),
        ({"authors": [{}]}, "authors[0].name is required"),
        ({"authors": [{"name": "a", "id": "1"}]}, "authors[0].id cannot be set"),
        ({"shelf": {"rom": "a"}}, "shelf has the unknown key \"rom\". Did you mean 'room'?"),
        ({"pet": {"kind": "c", "lives": "nine"}}, "pet.lives must be of type integer"),
        ({"pet": {"kind": "x"}}, 'kind must be one of ["c"], not "x", or kind must be one of ["d"]'),
        ({"pay": {"card": 1, "iban": 2}}, "give only one of ['card'] or ['iban']"),
    ],
)
def test_wrong_arguments_are_refused_in_words_that_help(arguments, words):
    with pytest.raises(ToolError) as refusal:
        tool_of(posting(BOOK, schemas=PETS)).check({"title": "a"} | arguments)
    assert words in str(refusal.value)
    assert len(str(refusal.value)) < 400


def test_what_real_documents_mean_is_taken():
    tool = tool_of(posting(BOOK, schemas=PETS))
    arguments = {"title": "a", "pet": {"kind": "d", "tricks": 1}, "size": 3, "note": None, "price": 19.99}
    assert tool.check(arguments) == arguments
    Draft202012Validator(tool.parameters).validate(arguments | {"price": 1})


def test_read_only_is_no_input_and_write_only_no_result():
    schemas = {"Id": STRING | {"readOnly": True}, "User": record(id=ref("Id"), password=STRING | {"writeOnly": True})}
    responses = {"404": {}, "201": {"content": {"application/json": {"schema": ref("User")}}}}
    tool = tool_of(posting({"allOf": [ref("User"), {"required": ["id"]}]}, schemas=schemas, responses=responses))
    assert tool.parameters == record(password=STRING) | {"additionalProperties": False}
    assert tool.returns == record(id=STRING)
    assert tool_of(document()).returns is None


def test_a_recursive_schema_is_defined_once():
    folder = record(name=STRING, children={"type": "array", "items": ref("Folder")})
    schema = tool_of(posting(record(top=ref("Folder")), schemas={"Folder": folder})).parameters
    assert schema["properties"] == {"top": {"$ref": "#/$defs/Folder"}}
    assert schema["$defs"]["Folder"]["properties"]["children"]["items"] == {"$ref": "#/$defs/Folder"}


def test_the_schema_says_what_an_optional_body_requires():
    body = record(["a", "b"], a=STRING, b=STRING, c=STRING)
    tool = tool_of(posting(body, required=False, parameters=[parameter("q")]))
    fits = Draft202012Validator(tool.parameters).is_valid
    given = ["", "q", "ab", "abc", "a", "b", "c", "bc"]
    assert [fits(dict.fromkeys(names, "x")) for names in given] == [True] * 4 + [False] * 4


def tree(depth, width):
    if not depth:
        return {"type": "integer", "enum": [1, 2], "description": "Üben. " * 40}
    return record(**{f"field{n}": tree(depth - 1, width) for n in range(width)}) | {"additionalProperties": False}


@pytest.mark.parametrize(("depth", "width"), [(1, 300), (1, 3000), (2, 60), (4, 7), (12, 2)])
def test_a_huge_schema_is_shortened_and_checked_whole(depth, width):
    tool = tool_of(posting(tree(depth, width)))
    assert len(json.dumps(tool.parameters)) <= 32_000
    assert len(tool.parameters["properties"]) >= min(width, 300)
    right, wrong = 1, "one"
    for _ in range(depth):
        right, wrong = {f"field{width - 1}": right}, {f"field{width - 1}": wrong}
    Draft202012Validator(tool.parameters).validate(tool.check(right))
    with pytest.raises(ToolError, match=rf"field{width - 1} must be of type integer"):
        tool.check(wrong)
    if depth > 1:
        assert tool.check(arguments_for(tool.parameters, seed=0, optional=1))


def test_a_huge_enum_is_sampled():
    tool = tool_of(document(parameters=[parameter("zone", schema={"enum": [f"zone{n}" for n in range(9000)]})]))
    assert tool.parameters["properties"]["zone"]["description"].startswith("One of 9,000 values, such as ['zone0'")
    with pytest.raises(ToolError, match="must be one of"):
        tool.check({"zone": "mars"})


@pytest.mark.parametrize("keyword", ["oneOf", "anyOf"])
@pytest.mark.parametrize("tagged", [True, False])
def test_a_deep_tree_of_alternatives_is_checked(keyword, tagged):
    """Trying each alternative anew at each level would take 4**25 steps."""
    operands = {"type": "array", "items": ref("Filter")}
    nodes = [record(op={"const": op} if tagged else STRING, of=operands) for op in ("not", "xor", "or", "and")]
    tool = tool_of(posting(record(filter=ref("Filter")), schemas={"Filter": {keyword: [*nodes, STRING]}}))

    def tree(leaf, levels=25):
        return tree({"op": "and", "of": [leaf]}, levels - 1) if levels else {"filter": leaf}

    assert tool.check(tree("red")) == tree("red")
    with pytest.raises(ToolError, match=r"filter(\.of\[0\]){25} fits none" if tagged else "filter fits none"):
        tool.check(tree(7))


@pytest.mark.parametrize("schema", [ref("Id"), {"allOf": [ref("Id")]}, INTEGER | {"readOnly": True}])
def test_only_a_property_can_be_read_only(schema):
    parameters = [parameter("id", "path", schema, description="Which."), parameter("after", "query", schema)]
    source = posting(schema, path="/things/{id}", parameters=parameters, schemas={"Id": INTEGER | {"readOnly": True}})
    shown = tool_of(source).parameters
    assert [shown["properties"][name]["type"] for name in ("id", "after", "payload")] == ["integer"] * 3
    assert shown["required"] == ["id", "payload"]


@pytest.mark.parametrize(
    ("pattern", "right", "wrong"),
    [
        (r"^(\w+ ?)*$", "two words", "a" * 60 + "!"),  # 2**60 steps for an engine that backtracks.
        ("^[a-z]+$", "abc", "abc\n"),
        ("b", "abc", "a\ud800c"),
        (r"^\<a\\<\>$", r"<a\<>", "a"),
        ("^(?!admin)", "ada", "admin"),
    ],
)
def test_patterns(pattern, right, wrong):
    tool = tool_of(posting(record(name=STRING | {"pattern": pattern})))
    assert tool.check({"name": right}) == {"name": right}
    with pytest.raises(ToolError, match="breaks pattern"):
        tool.check({"name": wrong})
