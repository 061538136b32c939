"""The Chat Completions API."""

from __future__ import annotations

import json
import os
from typing import Any

import httpx

from agent_pipeline import AuthenticationError, ChatContext, Message, Tool, ToolCall

from ..wire.client import HttpChatClient, json_body, to_json
from ..wire.endpoint import DEFAULT_MAX_RETRIES, Endpoint, api_key_from, fixed
from .chat_reader import ChatReader

_OPENAI_URL = "https://api.openai.com/v1"


class OpenAIChatClient(HttpChatClient):
    """A model behind the Chat Completions API.

    Args:
        model: Such as `"gpt-4o"`.
        api_key: By default `OPENAI_API_KEY`. A server other than OpenAI's may need none.
        base_url: By default `OPENAI_BASE_URL`, or else OpenAI's.
        http_client: Sends the requests in place of our own pool, and stays yours to close.
        timeout: The longest silence, in seconds. The default is ten minutes.
        max_retries: How often a request is repeated after a passing failure.
    """

    provider = "openai"

    def __init__(
        self,
        model: str,
        *,
        api_key: str | None = None,
        base_url: str | None = None,
        http_client: httpx.AsyncClient | None = None,
        timeout: float | httpx.Timeout | None = None,
        max_retries: int = DEFAULT_MAX_RETRIES,
    ) -> None:
        self.model = model
        base_url = base_url or os.environ.get("OPENAI_BASE_URL") or _OPENAI_URL
        key = api_key_from(api_key, "OPENAI_API_KEY")
        if key is None and base_url == _OPENAI_URL:
            raise AuthenticationError("OpenAI needs a key. Set OPENAI_API_KEY, or pass api_key=.")
        credentials = fixed({"authorization": f"Bearer {key}"} if key else {})
        self._endpoint = Endpoint(
            base_url, credentials, http_client=http_client, timeout=timeout, max_retries=max_retries
        )

    def _reader(self) -> ChatReader:
        return ChatReader()

    def _request(self, ctx: ChatContext) -> tuple[str, bytes]:
        options = ctx.options
        fields: dict[str, Any] = {
            "model": self.model,
            "temperature": options.temperature,
            "max_completion_tokens": options.max_output_tokens,
            "reasoning_effort": options.reasoning_effort,
            "tool_choice": _tool_choice(options.tool_choice) if ctx.tools else None,
        }
        if ctx.emit:
            fields |= {"stream": True, "stream_options": {"include_usage": True}}
        if output := ctx.output_format:
            schema = {"name": output.name, "schema": output.schema}
            fields["response_format"] = {"type": "json_schema", "json_schema": schema}
        system = [to_json({"role": "system", "content": ctx.instructions})] if ctx.instructions else []
        return "chat/completions", json_body(
            fields | dict(options.extra),
            tools=[tool.encoded("openai-chat", _encode_tool) for tool in ctx.tools],
            messages=system + [message.encoded("openai-chat", _encode_message) for message in ctx.messages],
        )


def _tool_choice(choice: str | None) -> object:
    return (
        choice if choice in (None, "auto", "none", "required") else {"type": "function", "function": {"name": choice}}
    )


def _encode_tool(tool: Tool) -> bytes:
    function = {"name": tool.name, "description": tool.description, "parameters": tool.parameters}
    return to_json({"type": "function", "function": function})


def _encode_message(message: Message) -> bytes:
    if message.role == "tool":
        results = ({"role": "tool", "tool_call_id": r.call_id, "content": r.text} for r in message.tool_results)
        return b",".join(map(to_json, results))
    if calls := message.tool_calls:
        return to_json({"role": "assistant", "content": message.text or None, "tool_calls": list(map(_call, calls))})
    return to_json({"role": message.role, "content": message.text})


def _call(call: ToolCall) -> dict[str, Any]:
    # Some servers refuse a conversation in which an earlier call's arguments are not JSON.
    arguments = json.dumps({} if isinstance(call.arguments, str) else call.arguments, ensure_ascii=False)
    return {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": arguments}}
