"""Tools whose names and schemas vendors would refuse as they are."""

import json
from functools import cache

import pytest
import yaml
from botocore.exceptions import ParamValidationError
from jsonschema import Draft202012Validator

from agent_pipeline import Agent, ChatContext, ChatOptions, File, Image, Tool
from openapi_plugins import OpenAPIPlugin
from tests.support import sdk_types
from tests.support.outside import shared
from tests.support.vendor_answers import Answer

APIS = ["openai-chat", "openai-responses", "anthropic", "gemini", "bedrock"]
TEXT = {"type": "string"}


class Echo(Tool):
    parameters = None

    def __init__(self, name, parameters):
        super().__init__(name)
        self.parameters, self.calls = parameters, []

    async def call(self, arguments, context):
        self.calls.append(arguments)
        return "done"


def offered(request):
    """The name and the schema of each tool."""
    if specs := request.get("toolConfig", {}).get("tools"):
        return [(tool["toolSpec"]["name"], tool["toolSpec"]["inputSchema"]["json"]) for tool in specs]
    tools = request["tools"][0].get("functionDeclarations") or [tool.get("function", tool) for tool in request["tools"]]
    return [(t["name"], t.get("parameters") or t.get("input_schema") or t["parametersJsonSchema"]) for t in tools]


async def test_a_call_comes_back_under_our_own_names(vendor):
    names = ["filter[id]", "filter{id}", "$top", "größe", "x" * 70, "plain"]
    tool = Echo("1password-list", {"type": "object", "properties": dict.fromkeys(names, TEXT), "required": names})
    original = json.dumps(tool.parameters)

    def call_it(request):
        ((name, schema),) = offered(request)
        answer = Answer(calls=[("a", name, dict(zip(schema["required"], names, strict=True)))])
        return vendor.reply(answer)(request)

    agent = Agent(vendor.script(call_it, "ok").client(), tools=[tool], options=ChatOptions(tool_choice=tool.name))
    response = await agent.run("hi")
    assert tool.calls == [{name: name for name in names}]
    assert response.tool_calls[0].name == tool.name
    assert json.dumps(tool.parameters) == original
    ((name, schema),) = offered(vendor.requests[0])
    assert json.dumps(vendor.requests[0]).count(f'"{name}"') == 2  # Offered, and chosen.
    assert all(word in json.dumps(vendor.sent_messages[1], ensure_ascii=False) for word in [name, *schema["required"]])


NODE = {"type": "object", "properties": {"next": {"$ref": "#/$defs/node", "description": "On."}}, "required": ["next"]}
SCHEMAS = [
    ({}, {}),
    ({"oneOf": [{"properties": {"a": {"const": n}}, "required": ["a"]} for n in (1, 2)]}, {"a": 2}),
    ({"allOf": [{"$ref": "#/$defs/a"}, {"required": ["a"]}], "$defs": {"a": {"properties": {"a": TEXT}}}}, {"a": "x"}),
    ({"properties": {"a": {"type": "array"}, "b": {"type": "array", "items": [TEXT]}}}, {"a": [1], "b": ["x"]}),
    ({"properties": {"pattern": TEXT | {"pattern": r"^\p{L}+$"}}, "required": ["undefined"]}, {"pattern": "x"}),
    ({"properties": {"a": {"enum": [True, None]}}, "$schema": "http://json-schema.org/draft-07/schema#"}, {"a": None}),
    ({"properties": {"a": {"anyOf": [{"$ref": "#/$defs/node"}, TEXT]}}, "$defs": {"node": NODE}}, {"a": "x"}),
]


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize(("schema", "arguments"), SCHEMAS)
async def test_a_fitted_schema_is_valid_and_still_allows_the_arguments(serve, api, schema, arguments):
    vendor = serve(api).script("ok")
    await Agent(vendor.client(), tools=[Echo("echo", schema)]).run("hi")
    ((_, fitted),) = offered(vendor.requests[0])
    Draft202012Validator.check_schema(fitted)
    assert fitted["properties"].keys() == arguments.keys()
    Draft202012Validator(fitted).validate(arguments | {"undefined": 1})


async def test_gemini_gets_no_loop_through_a_required_property(serve):
    vendor = serve("gemini").script("ok")
    await Agent(vendor.client(), tools=[Echo("echo", SCHEMAS[-1][0])]).run("hi")
    assert offered(vendor.requests[0])[0][1]["$defs"]["node"]["required"] == []


@cache
def corpus():
    folder = shared("openapi-corpus")
    files = [line.split("\t")[0] for line in (folder / "MANIFEST.tsv").read_text().splitlines()[1:]]
    return [
        OpenAPIPlugin(folder / file, name=f"{number}api", server_url="http://127.0.0.1")
        for number, file in enumerate(files)
    ]


@pytest.mark.parametrize("api", APIS)
async def test_every_tool_of_the_corpus_can_be_offered(serve, api):
    tools = [tool for plugin in corpus() for tool in plugin.tools]
    vendor = serve(api).script("ok")
    await vendor.client().get_response(ChatContext("hi", tools=tools))
    assert len(dict(offered(vendor.requests[0]))) == len(tools) > 2000


@cache
def openai_document():
    text = shared("openapi-corpus/openai.yaml").read_bytes()
    # It is stricter than the service in two places, where it refuses recorded requests that were accepted.
    document = yaml.load(text.replace(b"oneOf:", b"anyOf:"), yaml.CSafeLoader)
    document["components"]["schemas"]["OutputTextContent"]["required"].remove("logprobs")
    return document


@pytest.mark.parametrize(
    ("api", "name"), [("openai-chat", "CreateChatCompletionRequest"), ("openai-responses", "CreateResponse")]
)
async def test_requests_fit_openais_own_document(serve, api, name, ask):
    def draw() -> Image:
        return Image(b"png", "image/png")

    vendor = serve(api).script(Answer("Drawing.", [("a", "draw", {})], "Hmm." * (api != "openai-chat")), '{"value": 1}')
    options = ChatOptions(temperature=1, max_output_tokens=99, reasoning_effort="low", tool_choice="draw")
    agent = Agent(vendor.client("gpt-5"), instructions="Be brief.", tools=[draw], options=options)
    await ask(agent, ["Draw this.", File(b"%PDF-1.4")], output_type=int)
    validator = Draft202012Validator(openai_document() | {"$ref": f"#/components/schemas/{name}"})
    for request in vendor.requests:
        validator.validate(request)
    assert not validator.is_valid(request | {"tools": [{"type": "function"}]})


@pytest.mark.parametrize("api", ["chat", "responses", "anthropic", "gemini", "bedrock"])
async def test_the_check_against_an_sdk_notices_a_stray_field(serve, api):
    vendor = serve(api if api in APIS else f"openai-{api}").script("ok")
    await Agent(vendor.client()).run("hi")
    vendor.sent_messages[0]["stray"] = 1
    with pytest.raises((AssertionError, ValueError, ParamValidationError), match="stray"):
        getattr(sdk_types, f"check_{api}")(vendor.requests[0])
