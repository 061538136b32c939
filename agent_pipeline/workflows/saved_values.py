"""A step's arguments and result as JSON. The first run reads a result back as a replay does, so both are equal."""

from __future__ import annotations

import inspect
import json
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import suppress
from copy import copy
from functools import lru_cache, partial
from typing import Any, get_origin, get_type_hints

from pydantic import ConfigDict, PydanticUserError, TypeAdapter, ValidationError
from pydantic_core import to_jsonable_python

from agent_pipeline import (
    AgentResponse,
    Charge,
    Citation,
    File,
    FunctionTool,
    Hit,
    Message,
    Prices,
    Text,
    Tool,
    ToolContext,
    ToolResult,
    Usage,
)
from agent_pipeline.kit import json_value, output_format

_CHARGES = list[tuple[str, Usage, str, Prices | None]]


@lru_cache(256)
def _adapter(annotation: Any) -> TypeAdapter[tuple[Any]]:
    """Bytes are saved as base64. The type stands in a tuple, since a dataclass would refuse a config from outside."""
    return TypeAdapter(tuple[annotation], config=ConfigDict(val_json_bytes="base64"))


def typed(value: Any, annotation: Any) -> Any:
    """JSON values as the annotated type, or a `ValidationError`."""
    return _adapter(annotation).validate_json(json.dumps([value]))[0]


def problems_in(error: ValidationError) -> str:
    """Without the values, which may be secret."""
    return "; ".join(f"{'.'.join(map(str, item['loc'][1:])) or 'value'}: {item['msg']}" for item in error.errors())


def with_json_arguments(tool: Tool, arguments: dict[str, Any]) -> tuple[Tool, dict[str, Any]]:
    """The arguments as they are saved and shown for approval, and the tool to call with them.

    Binary data is saved as base64, which a tool would take for the data itself. So its tool is given the originals,
    which a replay has at hand too.
    """
    with suppress(ValueError):
        return tool, to_jsonable_python(arguments)
    try:
        plain = to_jsonable_python(arguments, bytes_mode="base64")
    except ValueError as error:
        raise TypeError(
            f"The arguments of {tool.name} cannot be saved as JSON: {error}. Pass such objects through deps=."
        ) from None

    async def invoke(given: Mapping[str, Any], context: ToolContext | None = None) -> Any:
        unedited = {name: arguments[name] for name in plain if name in given and given[name] == plain[name]}
        return await tool.invoke({**given, **unedited}, context)

    stand_in = copy(tool)
    vars(stand_in)["invoke"] = invoke
    return stand_in, plain


@lru_cache(256)
def _return_type(function: Callable[..., Any]) -> Any:
    """`Any` if the annotation is absent, or is nothing that JSON can be read as."""
    while isinstance(function, partial):
        function = function.func
    try:
        annotation = get_type_hints(
            function if inspect.isroutine(function) else type(function).__call__, include_extras=True
        )
        _adapter(returned := annotation.get("return", Any))
    except (NameError, TypeError, PydanticUserError):
        return Any
    return Any if returned is ToolResult else returned


def tool_value(tool: Tool, result: ToolResult) -> Any:
    """What the tool returned."""
    annotation = getattr(tool, "output_type", None) or Any  # An agent used as a tool has one.
    if isinstance(tool, FunctionTool):
        annotation = (_return_type if isinstance(tool.function, Hashable) else _return_type.__wrapped__)(tool.function)
    if not isinstance(result.content, str):
        return _media_value(result, annotation)
    if annotation is Any:
        return result.value
    try:
        return typed(result.value, annotation)
    except ValidationError as error:
        problems = problems_in(error)
        raise TypeError(f"{tool.name} has run, but its result does not fit its return annotation: {problems}") from None


def _media_value(result: ToolResult, annotation: Any) -> Any:
    """Bytes were saved as a file, and one part just as a list of one."""
    items = [part.text if isinstance(part, Text) else part for part in result.parts]
    if annotation in (bytes, bytes | None) and isinstance(items[0], File):
        return items[0].data
    is_list = (get_origin(annotation) or annotation) in (list, tuple, Sequence)
    return items if is_list or len(items) != 1 else items[0]


def response_to_dict(response: AgentResponse, steps: Sequence[Message], output_type: Any) -> dict[str, Any]:
    """`steps` are the messages of the agent's thread. What can be had from them is not saved again."""
    saved: dict[str, Any] = json_value(
        {name: getattr(response, name) for name in ("usage", "finish_reason", "sources", "author")}
    )
    saved["charges"] = json_value([(c.model, c.usage, c.provider, c.prices) for c in response.charges])
    first = len(steps) - len(response.messages)
    if first >= 0 and tuple(steps[first:]) == response.messages:
        saved["first_message"] = first
    else:  # Middleware has rewritten them, or parallel calls ended out of order.
        saved["messages"] = [message.to_dict() for message in response.messages]
    with suppress(ValueError):
        if output_type is not None and output_format(output_type).parse(response.text) == response.output:
            return saved
    return saved | {"output": json_value(response.output)}


def response_from_dict(saved: Mapping[str, Any], steps: Sequence[Message], output_type: Any) -> AgentResponse:
    """The reverse of `response_to_dict`."""
    is_rewritten = "messages" in saved
    response: AgentResponse = AgentResponse(
        [Message.from_dict(data) for data in saved["messages"]] if is_rewritten else steps[saved["first_message"] :],
        usage=Usage(**saved["usage"]),
        charges=tuple(Charge(*charge) for charge in typed(saved["charges"], _CHARGES)),
        finish_reason=saved["finish_reason"],
        sources=tuple((Hit if "document_id" in each else Citation)(**each) for each in json_value(saved["sources"])),
        author=saved["author"],
    )
    if "output" in saved:
        return response.replace(output=typed(saved["output"], output_type or Any))
    return response.replace(output=output_format(output_type).parse(response.text))
