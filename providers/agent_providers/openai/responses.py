"""The Responses API, used without the state that it can keep."""

from __future__ import annotations

import re
from typing import Unpack

from agent_pipeline import ChatContext, CodeInterpreter, Tool, WebSearch
from agent_pipeline.kit import HostedTool
from agent_pipeline.kit.vendor import (
    WEB_IMAGES,
    ClientSettings,
    Endpoint,
    HttpChatClient,
    Json,
    MediaRules,
    MessageRules,
    json_body,
    present,
    to_json,
)
from agent_pipeline.kit.vendor.json_schemas import asking_for

from .platform import TOOL_MODES, answer_format, function, openai_endpoint
from .responses_reader import ResponsesReader
from .responses_writer import OFFICE_FILES, write

_MEDIA = WEB_IMAGES | {"application/pdf", *OFFICE_FILES}
_RULES = MessageRules(
    write, MediaRules(_MEDIA, _MEDIA), re.compile(r".{1,64}"), media_in_results=True, text_as_it_is=True
)
# What we ask for by default, and the words in which the service refuses it for some models and accounts.
_WISHES = {"include": "Encrypted content is not supported", "summary": "verified to generate reasoning summaries"}


class ResponsesClient(HttpChatClient):
    reader_class = ResponsesReader

    def __init__(self, model: str, endpoint: Endpoint) -> None:
        super().__init__(model, endpoint, f"{self.provider}/responses", _RULES)
        self._denied: set[str] = set()

    def write_request(self, ctx: ChatContext) -> tuple[str, bytes]:
        options = ctx.options
        instructions, turns = self.message_encoder.encode(ctx)
        tools, hosted = self.write_tools(ctx, _tool)
        include = [] if "include" in self._denied else ["reasoning.encrypted_content"]
        if hosted and any(isinstance(tool, CodeInterpreter) for tool in ctx.tools):
            include.append("code_interpreter_call.outputs")
        fields: Json = {
            "model": self.model,
            "instructions": instructions or None,
            "store": False,
            "include": include or None,
            "stream": True if ctx.emit else None,
            "temperature": options.temperature,
            "max_output_tokens": options.max_output_tokens,
            "tool_choice": _tool_choice(options.tool_choice) if ctx.tools else None,
        }
        if effort := self.abilities.effort(options.reasoning_effort):
            summary = None if effort == "none" or "summary" in self._denied else "auto"
            fields["reasoning"] = present(effort=effort, summary=summary)
        if (output := ctx.output_format) and self.takes_schema(ctx):
            fields["text"] = {"format": {"type": "json_schema"} | answer_format(output)}
        elif output:
            fields["instructions"] = asking_for(output.schema, instructions)
        return "responses", json_body(fields, options.extra, tools=tools + hosted, input=[turn.items for turn in turns])

    def hosted_tool(self, tool: HostedTool) -> Json:
        if isinstance(tool, WebSearch):
            filters = {"allowed_domains": tool.allowed_domains} if tool.allowed_domains else None
            return present(type="web_search", filters=filters) | tool.extra
        if isinstance(tool, CodeInterpreter):
            return {"type": "code_interpreter", "container": {"type": "auto"}} | tool.extra
        return super().hosted_tool(tool)

    def mend_request(self, ctx: ChatContext, complaint: str) -> ChatContext:
        self._denied |= {wish for wish, words in _WISHES.items() if words in complaint}
        return super().mend_request(ctx, complaint)


class OpenAIResponsesClient(ResponsesClient):
    """A model behind the Responses API. Nothing is stored there: reasoning travels with the messages, encrypted.

    Args:
        model: Such as `"gpt-6.2-sol"`.
        **settings: `api_key` (by default `OPENAI_API_KEY`), `base_url` (by default `OPENAI_BASE_URL`, or else
            OpenAI's), `http_client`, `timeout`, `max_retries` and `headers`.
    """

    provider = "openai"

    def __init__(self, model: str, **settings: Unpack[ClientSettings]) -> None:
        super().__init__(model, openai_endpoint(settings))


def _tool_choice(choice: str | None) -> object:
    return choice if choice in TOOL_MODES else {"type": "function", "name": choice}


def _tool(tool: Tool) -> bytes:
    # Unless told otherwise, this API makes every parameter required.
    return to_json({"type": "function", **function(tool), "strict": False})
