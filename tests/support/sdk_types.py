"""Checks a request against the request types of the vendor's own SDK. Unknown fields are faults too."""

import collections.abc
import json
import re
import types
import typing
from functools import cache

import typing_extensions


def check_chat(request):
    from openai.types.chat.completion_create_params import CompletionCreateParams

    _check(request, CompletionCreateParams)


def check_responses(request):
    from openai.types.responses.response_create_params import ResponseCreateParams

    _check(request, ResponseCreateParams)


def check_anthropic(request):
    from anthropic.types import message_create_params as stable
    from anthropic.types.beta import message_create_params as beta

    kind = (beta if "block_binding" in request.get("thinking", ()) else stable).MessageCreateParams
    # The SDK is written for a later version of the API, which has no temperature.
    _check({name: value for name, value in request.items() if name != "temperature"}, kind)


def check_bedrock(request):
    from botocore.validate import validate_parameters

    validate_parameters(request | {"modelId": "test"}, _converse_request())
    _check_constraints(request, _converse_request())


@cache
def _converse_request():
    from botocore.session import Session

    return Session().get_service_model("bedrock-runtime").operation_model("Converse").input_shape


def _check_constraints(value, shape):
    """What botocore's model states, but its validator leaves to the service."""
    limits = shape.metadata
    if shape.type_name == "structure" and not shape.is_document_type:
        for name, item in value.items():
            _check_constraints(item, shape.members[name])
    elif shape.type_name == "list":
        for item in value:
            _check_constraints(item, shape.member)
    elif shape.type_name == "string":
        assert value in limits.get("enum", [value])
        assert len(value) <= limits.get("max", len(value))
        assert re.fullmatch(limits.get("pattern", "(?s).*"), value)
    elif "max" in limits:
        assert value <= limits["max"]


def check_gemini(request):
    _gemini_request().model_validate_json(json.dumps(request))


@cache
def _gemini_request():
    import pydantic
    from google.genai import types

    class Request(pydantic.BaseModel, extra="forbid"):
        contents: list[types.Content]
        systemInstruction: types.Content | None = None
        tools: list[types.Tool] = []
        toolConfig: types.ToolConfig | None = None
        generationConfig: types.GenerationConfig | None = None
        continuationToken: str | None = None

    return Request


def _check(value, kind):
    if fault := _fault(value, kind, "request"):
        raise AssertionError(fault)


@cache
def _fields(kind):
    hints = typing_extensions.get_type_hints(kind, include_extras=True)
    required = {name for name, hint in hints.items() if typing.get_origin(hint) is typing.Required}
    return typing_extensions.get_type_hints(kind), required


def _fault(value, kind, path):
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if kind in (object, typing.Any):
        return None
    if origin in (typing.Union, types.UnionType):
        faults = []
        for option in arguments:
            if not (fault := _fault(value, option, path)):
                return None
            faults.append(fault)
        return max(faults, key=lambda fault: (fault.count("/"), "/type " not in fault and "/role " not in fault))
    if origin in (typing.Literal, typing_extensions.Literal):
        return None if value in arguments else f"{path} is not one of {arguments}"
    if typing_extensions.is_typeddict(kind) and isinstance(value, dict):
        fields, required = _fields(kind)
        if wrong := (value.keys() - fields.keys()) | (required - value.keys()):
            return f"{path} has too many or too few of {wrong}"
        return next(filter(None, (_fault(item, fields[name], f"{path}/{name}") for name, item in value.items())), None)
    if origin in (dict, collections.abc.Mapping) and isinstance(value, dict):
        return next(filter(None, (_fault(item, arguments[1], f"{path}/{name}") for name, item in value.items())), None)
    if origin and len(arguments) == 1 and isinstance(value, list):
        return next(filter(None, (_fault(item, arguments[0], f"{path}/{i}") for i, item in enumerate(value))), None)
    if type(value) is kind or (kind is float and type(value) is int):
        return None
    return f"{path} is not {kind}"
