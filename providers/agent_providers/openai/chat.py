"""The Chat Completions API."""

from __future__ import annotations

from typing import Unpack

from agent_pipeline import ChatContext, Text, Tool
from agent_pipeline.kit.vendor import ClientSettings, Endpoint, HttpChatClient, Json, json_body, to_json
from agent_pipeline.kit.vendor.json_schemas import asking_for

from .chat_reader import ChatReader
from .dialects import Dialect, dialect_at
from .platform import TOOL_MODES, answer_format, function, openai_endpoint


class ChatCompletionsClient(HttpChatClient):
    reader_class = ChatReader

    def __init__(self, model: str, endpoint: Endpoint, dialect: Dialect) -> None:
        super().__init__(model, endpoint, f"{dialect.provider}/chat", dialect.rules)
        self.provider = dialect.provider
        self._dialect = dialect

    def write_request(self, ctx: ChatContext) -> tuple[str, bytes]:
        options, dialect = ctx.options, self._dialect
        fields: Json = {
            "model": self.model,
            "temperature": options.temperature,
            dialect.token_limit: options.max_output_tokens,
            "reasoning_effort": options.reasoning_effort,
            "tool_choice": _tool_choice(options.tool_choice) if ctx.tools else None,
        }
        if ctx.emit:
            fields |= {"stream": True, "stream_options": {"include_usage": True} if dialect.stream_options else None}
        if output := ctx.output_format:
            if dialect.output_schemas == "always" or (dialect.output_schemas == "without tools" and not ctx.tools):
                fields["response_format"] = {"type": "json_schema", "json_schema": answer_format(output)}
            else:
                fields["response_format"] = None if ctx.tools else {"type": "json_object"}
                ctx = ctx.replace(instructions=asking_for(output.schema, ctx.instructions))
        tools = [tool.encoded("openai/chat", _tool) for tool in ctx.tools]
        return "chat/completions", json_body(fields, options.extra, tools=tools, messages=self._messages(ctx))

    def _messages(self, ctx: ChatContext) -> list[bytes]:
        system, turns = self.message_encoder.encode(ctx)
        messages = [turn.items for turn in turns]
        if not self._dialect.user_after_results:
            bridge = self.message_encoder.turn("assistant", [Text("I have the results.")]).items
            for index in range(1, len(turns)):
                if turns[index].role == "user" and turns[index - 1].role == "tool":
                    messages[index] = bridge + b"," + messages[index]
        return [to_json({"role": "system", "content": system}), *messages] if system else messages


class OpenAIChatClient(ChatCompletionsClient):
    """A model behind the Chat Completions API, at OpenAI or on any server that speaks it.

    Args:
        model: Such as `"gpt-5.4-mini"`.
        **settings: `api_key` (by default `OPENAI_API_KEY`), `base_url` (by default `OPENAI_BASE_URL`, or else
            OpenAI's), `http_client`, `timeout`, `max_retries` and `headers`.
    """

    def __init__(self, model: str, **settings: Unpack[ClientSettings]) -> None:
        endpoint = openai_endpoint(settings)
        super().__init__(model, endpoint, dialect_at(endpoint.base_url))


def _tool_choice(choice: str | None) -> object:
    return choice if choice in TOOL_MODES else {"type": "function", "function": {"name": choice}}


def _tool(tool: Tool) -> bytes:
    return to_json({"type": "function", "function": function(tool)})
