"""The rules that vendors enforce beyond their request types, as their documentation and error messages state them.

Each function asserts what one API would answer 400 to.
"""

import json
import re
from itertools import pairwise

from jsonschema import Draft202012Validator

from tests.support import sdk_types

NAME = r"[A-Za-z0-9_-]{1,64}"
# What other services add to Chat Completions.
DIALECT_FIELDS = {"reasoning", "reasoning_content", "reasoning_details"}


def subschemas(schema):
    if isinstance(schema, dict):
        yield schema
        for keyword in ("properties", "$defs"):
            for inner in schema.get(keyword, {}).values():
                yield from subschemas(inner)
        for keyword in ("anyOf", "oneOf", "allOf", "prefixItems"):
            for inner in schema.get(keyword, ()):
                yield from subschemas(inner)
        for keyword in ("items", "additionalProperties"):
            yield from subschemas(schema.get(keyword))


def parameters(schema):
    assert schema["type"] == "object"
    assert "properties" in schema
    assert not schema.keys() & {"anyOf", "oneOf", "allOf", "enum", "not"}
    for inner in subschemas(schema):
        assert inner.get("type") != "array" or "items" in inner
        assert inner.get("$ref", "#") == "#" or inner["$ref"].removeprefix("#/$defs/") in schema["$defs"]
        re.compile(inner.get("pattern", ""))


def strict(answer_format):
    Draft202012Validator.check_schema(answer_format["schema"])
    for inner in subschemas(answer_format["schema"]) if answer_format.get("strict", True) else ():
        assert not inner.keys() & {"oneOf", "default", "minLength", "prefixItems"}
        assert "$ref" not in inner or len(inner) == 1
        if inner.get("type") == "object":
            assert inner["additionalProperties"] is False
            assert "strict" not in answer_format or inner["required"] == list(inner["properties"])


def chat(request):
    messages = [{name: item[name] for name in item.keys() - DIALECT_FIELDS} for item in request["messages"]]
    sdk_types.check_chat(request | {"messages": messages})
    waiting = []
    for message in messages:
        if message["role"] == "tool":
            waiting.remove(message["tool_call_id"])
            continue
        assert not waiting
        assert message["content"] is not None or message["tool_calls"]
        for call in message.get("tool_calls", ()):
            assert 0 < len(call["id"]) <= 40
            assert re.fullmatch(NAME, call["function"]["name"])
            assert isinstance(json.loads(call["function"]["arguments"]), dict)
            waiting.append(call["id"])
    assert not waiting
    assert "tools" in request or "tool_choice" not in request
    for tool in request.get("tools", ()):
        parameters(tool["function"]["parameters"])
    if answer_format := request.get("response_format", {}).get("json_schema"):
        strict(answer_format)


def mistral(request):
    chat(request)
    assert not request.keys() & {"stream_options", "max_completion_tokens"}
    roles = [message["role"] for message in request["messages"]]
    assert roles[-1] in ("user", "tool")
    assert "system" not in roles[1:]
    assert ("tool", "user") not in pairwise(roles)
    assert all(re.fullmatch("[A-Za-z0-9]{9}", m["tool_call_id"]) for m in request["messages"] if m["role"] == "tool")


def deepseek(request):
    chat(request)
    assert "max_completion_tokens" not in request
    assert request.get("response_format", {}).get("type") != "json_schema"
    assert all("reasoning_content" in message for message in request["messages"] if "tool_calls" in message)


def responses(request):
    sdk_types.check_responses(request)
    assert request["store"] is False
    waiting = []
    for item, following in pairwise([*request["input"], {}]):
        if item["type"] == "function_call":
            assert 0 < len(item["call_id"]) <= 64
            assert re.fullmatch(NAME, item["name"])
            waiting.append(item["call_id"])
        elif item["type"] == "function_call_output":
            waiting.remove(item["call_id"])
        else:
            assert not waiting
        if item["type"] == "reasoning":
            assert item["encrypted_content"]
            assert "id" in following
    assert not waiting
    for tool in request.get("tools", ()):
        if tool["type"] == "function":
            parameters(tool["parameters"])
    if "text" in request:
        strict(request["text"]["format"])


def _alternating(roles):
    assert roles[0] == roles[-1] == "user"
    assert all(one != other for one, other in pairwise(roles))


def anthropic(request):
    sdk_types.check_anthropic(request)
    *earlier, last = request["messages"]
    is_paused = last["role"] == "assistant" and any(block["type"] == "server_tool_use" for block in last["content"])
    messages = earlier if is_paused else request["messages"]
    _alternating([message["role"] for message in messages])
    waiting, seen = [], set()
    for message in messages:
        blocks = message["content"]
        assert blocks
        assert [block.get("tool_use_id") for block in blocks[: len(waiting)]] == waiting
        assert all(block["type"] != "tool_result" for block in blocks[len(waiting) :])
        assert all(block["text"].strip() for block in blocks if block["type"] == "text")
        assert all(block["content"] for block in blocks if block.get("is_error"))
        assert blocks[-1]["type"] != "thinking"
        waiting = [block["id"] for block in blocks if block["type"] == "tool_use"]
        assert not waiting or blocks[-1]["type"] == "tool_use"
        assert all(re.fullmatch(NAME, call_id) and call_id not in seen for call_id in waiting)
        seen.update(waiting)
        hosted = {block["id"] for block in blocks if block["type"] == "server_tool_use"}
        assert waiting or hosted <= {block.get("tool_use_id") for block in blocks}
    for tool in [tool for tool in request.get("tools", ()) if "type" not in tool]:
        parameters(tool["input_schema"])
        assert all(re.fullmatch(r"[A-Za-z0-9_.-]{1,64}", name) for name in tool["input_schema"]["properties"])
    if request.get("thinking", {}).get("type") == "enabled":
        assert 1024 <= request["thinking"]["budget_tokens"] < request["max_tokens"]
        assert "temperature" not in request
        assert request.get("tool_choice", {}).get("type") not in ("any", "tool")
    if answer_format := request.get("output_config", {}).get("format"):
        strict(answer_format)


def vertex_claude(request):
    assert request["anthropic_version"] == "vertex-2023-10-16"
    assert not request.keys() & {"model", "cache_control"}
    assert '"type": "url"' not in json.dumps(request)
    anthropic({name: value for name, value in request.items() if name != "anthropic_version"} | {"model": "test"})


def bedrock(request):
    sdk_types.check_bedrock(request)
    _alternating([message["role"] for message in request["messages"]])
    waiting, names = [], []
    for message in request["messages"]:
        kinds, blocks = zip(*[item for block in message["content"] for item in block.items()], strict=True)
        assert "toolConfig" in request or not {"toolUse", "toolResult"} & set(kinds)
        assert all(block.strip() for kind, block in zip(kinds, blocks, strict=True) if kind == "text")
        assert "document" not in kinds or "text" in kinds
        names += [block["document"]["name"] for block in message["content"] if "document" in block]
        if message["role"] == "user":
            assert [block["toolUseId"] for block in blocks[: len(waiting)]] == waiting
            assert kinds.count("toolResult") == len(waiting)
        else:
            assert not {"image", "document"} & set(kinds)
        calls = [block["toolUse"] for block in message["content"] if "toolUse" in block]
        waiting = [call["toolUseId"] for call in calls if call.get("type") != "server_tool_use"]
    assert len(set(names)) == len(names)
    for tool in request.get("toolConfig", {}).get("tools", ()):
        if "toolSpec" in tool:
            parameters(tool["toolSpec"]["inputSchema"]["json"])
    if text_format := request.get("outputConfig", {}).get("textFormat"):
        strict({"schema": json.loads(text_format["structure"]["jsonSchema"]["schema"])})


def gemini(request):
    sdk_types.check_gemini(request)
    assert request["contents"][0]["role"] == request["contents"][-1]["role"] == "user"
    waiting = []
    for content in request["contents"]:
        parts = content["parts"]
        assert parts
        assert all(part.get("text") != "" or "thoughtSignature" in part for part in parts)
        assert [part["functionResponse"]["name"] for part in parts if "functionResponse" in part] == waiting
        calls = [part for part in parts if "functionCall" in part]
        assert not calls or calls[0]["thoughtSignature"]
        waiting = [call["functionCall"]["name"] for call in calls]
    declarations = [item for tool in request.get("tools", ()) for item in tool.get("functionDeclarations", ())]
    for declaration in declarations:
        assert re.fullmatch(r"[A-Za-z_][A-Za-z0-9_.:-]{0,63}", declaration["name"])
        parameters(declaration["parametersJsonSchema"])
    schemas = [declaration["parametersJsonSchema"] for declaration in declarations]
    for schema in [*schemas, request.get("generationConfig", {}).get("responseJsonSchema")]:
        for inner in subschemas(schema):
            assert "$ref" not in inner or len(inner) == 1
            assert set(inner.get("required", ())) <= inner.get("properties", {}).keys()
