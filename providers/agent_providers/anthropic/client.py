"""The Messages API."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Literal, TypeAlias, Unpack

from agent_pipeline import ChatContext, CodeInterpreter, Part, Reasoning, Tool, WebSearch
from agent_pipeline.kit import HostedTool
from agent_pipeline.kit.vendor import (
    ClientSettings,
    EncodedMessage,
    Endpoint,
    HttpChatClient,
    Json,
    MessageRules,
    Vendor,
    by_role,
    environment,
    fixed_key,
    json_body,
    present,
    to_json,
)
from agent_pipeline.kit.vendor.json_schemas import asking_for

from .abilities import BINDING_BETA, CLAUDE_MODELS, DEFAULT_MAX_TOKENS, ClaudeAbilities
from .reader import MessagesReader
from .schemas import answer_schema, input_schema
from .writer import OPENINGS, RULES, blocks_of

PromptCache: TypeAlias = bool | Literal["5m", "1h"]
_ANTHROPIC = Vendor("Anthropic", "https://api.anthropic.com", "ANTHROPIC", key_header="x-api-key")
_API_VERSION = "2023-06-01"  # The next version has no temperature.
_THINKING_BLOCK = re.compile(rb'"type":"(?:redacted_)?thinking"')
_TOOL_MODES = {"auto": "auto", "none": "none", "required": "any"}


def cache_lifetime(prompt_cache: PromptCache) -> str | None:
    if prompt_cache not in (False, True, "5m", "1h"):
        raise ValueError(f"prompt_cache= takes True, False, '5m' or '1h', not {prompt_cache!r}.")
    return "5m" if prompt_cache is True else prompt_cache or None


class MessagesClient(HttpChatClient):
    reader_class = MessagesReader
    abilities: ClaudeAbilities

    def __init__(
        self, model: str, endpoint: Endpoint, prompt_cache: PromptCache, api: str, rules: MessageRules
    ) -> None:
        super().__init__(model, endpoint, api, rules, ClaudeAbilities().for_model(str(model), CLAUDE_MODELS))
        self._cache = {"type": "ephemeral", "ttl": ttl} if (ttl := cache_lifetime(prompt_cache)) else None

    def write_request(self, ctx: ChatContext) -> tuple[str, bytes]:
        options = ctx.options
        system, turns = self.message_encoder.encode(ctx)
        tools, hosted = self.write_tools(ctx, self._tool)
        has_thought = self.abilities.binds_thinking and any(map(_holds_thinking, reversed(turns)))
        thinking, effort = self.abilities.thinking_settings(ctx, self.message_encoder.vendor, has_thought)
        schema = None
        if (output := ctx.output_format) and not (schema := answer_schema(output) if self.takes_schema(ctx) else None):
            system = asking_for(output.schema, system)
        output_config = present(effort=effort, format=schema and {"type": "json_schema", "schema": schema})
        fields: Json = {
            "model": self.model,
            "max_tokens": options.max_output_tokens or DEFAULT_MAX_TOKENS,  # The API insists on a limit.
            "stream": True if ctx.emit else None,
            "thinking": thinking,
            "output_config": output_config or None,
            "tool_choice": _tool_choice(options.tool_choice) if ctx.tools else None,
            "container": self._container(ctx) if hosted else None,
            "cache_control": self._cache,
            "system": system or None,
        }
        if system and self._cache:  # A second mark, so that all sessions share the tools and the instructions.
            fields["system"] = [{"type": "text", "text": system, "cache_control": self._cache}]
        if options.temperature is not None and not thinking:
            fields["temperature"] = min(options.temperature, 1)
        path = self._path_for(fields, turns)
        return path, json_body(fields, options.extra, tools=tools + hosted, messages=by_role(turns, OPENINGS))

    def _path_for(self, fields: Json, turns: list[EncodedMessage]) -> str:
        """The path of the request. A platform that wants the fields or the messages otherwise changes them here."""
        return "v1/messages"

    def headers_for(self, body: bytes) -> Mapping[str, str]:
        return {"anthropic-beta": BINDING_BETA} if self.abilities.binds_thinking and b'"block_binding":' in body else {}

    def hosted_tool(self, tool: HostedTool) -> Json:
        # Every model with these tools takes these versions. `extra={"type": ...}` chooses a later one.
        if isinstance(tool, WebSearch):
            domains = tool.allowed_domains or None
            return present(type="web_search_20250305", name="web_search", allowed_domains=domains) | tool.extra
        if isinstance(tool, CodeInterpreter):
            return {"type": "code_execution_20250825", "name": "code_execution"} | tool.extra
        return super().hosted_tool(tool)

    def continue_request(self, ctx: ChatContext, parts: Sequence[Part], continuation: Json) -> ChatContext:
        """The paused answer goes back as it is, as the last message."""
        paused = [{"role": "assistant", "content": blocks}] if (blocks := blocks_of(parts)) else []
        return super().continue_request(ctx, parts, continuation | {"messages": paused})

    def _container(self, ctx: ChatContext) -> str | None:
        """The sandbox that holds the files of the conversation's earlier code, while it lasts."""
        if not any(isinstance(tool, CodeInterpreter) for tool in ctx.tools):
            return None
        for part in (part for message in reversed(ctx.messages) for part in message.parts):
            block = (part.vendor_data or {}).get(self.message_encoder.vendor) if isinstance(part, Reasoning) else None
            if block and (container := block.get("container")):
                return container["id"] if datetime.fromisoformat(container["expires_at"]) > datetime.now(UTC) else None
        return None

    def _tool(self, tool: Tool) -> bytes:
        schema = input_schema(tool, self.message_encoder.argument_name)
        return to_json({"name": tool.name, "description": tool.description, "input_schema": schema})


class AnthropicClient(MessagesClient):
    """A model behind Anthropic's Messages API.

    Args:
        model: Such as `"claude-sonnet-5-6"`.
        prompt_cache: Whether Anthropic caches the prompt for the next call: for five minutes, or for `"1h"`.
        **settings: `api_key` (by default `ANTHROPIC_API_KEY`, or else `ANTHROPIC_AUTH_TOKEN`), `base_url` (without
            `/v1`, by default `ANTHROPIC_BASE_URL`), `http_client`, `timeout`, `max_retries` and `headers`.
    """

    provider = "anthropic"

    def __init__(
        self, model: str, *, prompt_cache: bool | Literal["5m", "1h"] = False, **settings: Unpack[ClientSettings]
    ) -> None:
        cache_lifetime(prompt_cache)  # A wrong argument is reported before a missing key.
        has_key = settings.get("api_key") or environment("ANTHROPIC_API_KEY")
        token = None if has_key else environment("ANTHROPIC_AUTH_TOKEN")
        headers = {"anthropic-version": _API_VERSION}
        endpoint = _ANTHROPIC.endpoint(settings, headers, fixed_key(token) if token else None)
        super().__init__(model, endpoint, prompt_cache, "anthropic", RULES)


def _holds_thinking(turn: EncodedMessage) -> bool:
    return turn.role == "assistant" and bool(_THINKING_BLOCK.search(turn.items))


def _tool_choice(choice: str | None) -> Json | None:
    if choice is None:
        return None
    return {"type": _TOOL_MODES[choice]} if choice in _TOOL_MODES else {"type": "tool", "name": choice}
