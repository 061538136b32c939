"""The Messages API."""

from __future__ import annotations

import re
from functools import lru_cache
from itertools import takewhile
from typing import Literal, Unpack

from agent_pipeline import ChatContext, OutputFormat, Reasoning, Tool
from agent_pipeline.kit.vendor import (
    ClientSettings,
    HttpChatClient,
    Json,
    Vendor,
    by_role,
    environment,
    fixed_key,
    json_body,
    present,
    to_json,
)
from agent_pipeline.kit.vendor.json_schemas import asking_for, recursive_references, strict_schema, tool_schema

from .reader import MessagesReader
from .writer import OPENINGS, RULES

_ANTHROPIC = Vendor("Anthropic", "https://api.anthropic.com", "ANTHROPIC", key_header="x-api-key")
_API_VERSION = "2023-06-01"  # The next version has no temperature.
_DEFAULT_MAX_TOKENS = 16_000  # The API insists on a limit.
_SMALLEST_BUDGET = 1024
_BUDGETS = {"minimal": _SMALLEST_BUDGET, "low": 2048, "medium": 6000, "high": 12_000, "xhigh": 24_000, "max": 48_000}
_TOOL_MODES = {"auto": "auto", "none": "none", "required": "any"}
_GENERATION = re.compile(r"claude-(?:[a-z]+-)?(\d+)(?:[-.](\d)(?!\d))?")
_FIRST_ADAPTIVE = (4, 6)
_FIRST_WITHOUT_TEMPERATURE = (4, 7)
_FIRST_THINKING_UNASKED = (5, 0)


class AnthropicClient(HttpChatClient):
    """A model behind Anthropic's Messages API.

    Args:
        model: Such as `"claude-sonnet-5-6"`.
        prompt_cache: Whether Anthropic caches the prompt for the next call: for five minutes, or for `"1h"`.
        **settings: `api_key` (by default `ANTHROPIC_API_KEY`, or else `ANTHROPIC_AUTH_TOKEN`), `base_url` (without
            `/v1`, by default `ANTHROPIC_BASE_URL`), `http_client`, `timeout`, `max_retries` and `headers`.
    """

    provider = "anthropic"
    reader_class = MessagesReader

    def __init__(
        self, model: str, *, prompt_cache: bool | Literal["5m", "1h"] = False, **settings: Unpack[ClientSettings]
    ) -> None:
        if prompt_cache not in (False, True, "5m", "1h"):
            raise ValueError(f"prompt_cache= takes True, False, '5m' or '1h', not {prompt_cache!r}.")
        has_key = settings.get("api_key") or environment("ANTHROPIC_API_KEY")
        token = None if has_key else environment("ANTHROPIC_AUTH_TOKEN")
        headers = {"anthropic-version": _API_VERSION}
        endpoint = _ANTHROPIC.endpoint(settings, headers, fixed_key(token) if token else None)
        super().__init__(model, endpoint, self.provider, RULES)
        self._cache = {"type": "ephemeral", "ttl": "1h" if prompt_cache == "1h" else "5m"} if prompt_cache else None
        named = _GENERATION.search(model)  # Other makers' models take the older settings.
        self._generation = (int(named[1]), int(named[2] or 0)) if named else (0, 0)

    def write_request(self, ctx: ChatContext) -> tuple[str, bytes]:
        options = ctx.options
        system, turns = self.message_encoder.encode(ctx)
        max_tokens = options.max_output_tokens or _DEFAULT_MAX_TOKENS
        thinking, effort = self._thinking(ctx, max_tokens)
        answer_format = None
        if (output := ctx.output_format) and not (answer_format := _answer_format(output)):
            system = asking_for(output.schema, system)
        fields: Json = {
            "model": self.model,
            "max_tokens": max_tokens,
            "stream": True if ctx.emit else None,
            "thinking": thinking,
            "output_config": present(effort=effort, format=answer_format) or None,
            "tool_choice": _tool_choice(options.tool_choice) if ctx.tools else None,
            "cache_control": self._cache,
            "system": system or None,
        }
        if system and self._cache:  # A second mark, so that all sessions share the tools and the instructions.
            fields["system"] = [{"type": "text", "text": system, "cache_control": self._cache}]
        if options.temperature is not None and not thinking and self._generation < _FIRST_WITHOUT_TEMPERATURE:
            fields["temperature"] = min(options.temperature, 1)
        tools = [tool.encoded(self.provider, self._tool) for tool in ctx.tools]
        return "v1/messages", json_body(fields, options.extra, tools=tools, messages=[by_role(turns, OPENINGS)])

    def _thinking(self, ctx: ChatContext, max_tokens: int) -> tuple[Json | None, str | None]:
        """The settings `thinking` and `effort`."""
        effort = ctx.options.reasoning_effort
        if effort is None:
            return None, None
        if effort == "none":  # Most of the models that think unasked cannot be told not to.
            return None, "low" if self._generation >= _FIRST_THINKING_UNASKED else None
        if self._generation >= _FIRST_ADAPTIVE:
            return {"type": "adaptive", "display": "summarized"}, "low" if effort == "minimal" else effort
        if effort not in _BUDGETS:
            raise ValueError(f"reasoning_effort={effort!r} is not one of: none, {', '.join(_BUDGETS)}.")
        is_forced = ctx.tools and ctx.options.tool_choice not in (None, "auto", "none")
        if is_forced or max_tokens <= _SMALLEST_BUDGET or self._began_without_thinking(ctx):
            return None, None
        budget = max(min(_BUDGETS[effort], max_tokens * 3 // 4), _SMALLEST_BUDGET)
        return {"type": "enabled", "budget_tokens": budget}, None

    def _began_without_thinking(self, ctx: ChatContext) -> bool:
        """A budget cannot be switched on in the middle of a tool loop, as after a change of vendor."""
        loop = list(takewhile(lambda message: message.role in ("assistant", "tool"), reversed(ctx.messages)))
        reasoning = (part for message in loop for part in message.parts if isinstance(part, Reasoning))
        return bool(loop) and not any(self.message_encoder.vendor in (part.vendor_data or ()) for part in reasoning)

    def _tool(self, tool: Tool) -> bytes:
        schema, fit = tool_schema(tool.parameters), self.message_encoder.argument_name
        schema["properties"] = {fit(name): value for name, value in schema["properties"].items()}
        if "required" in schema:
            schema["required"] = list(map(fit, schema["required"]))
        return to_json({"name": tool.name, "description": tool.description, "input_schema": schema})


def _tool_choice(choice: str | None) -> Json | None:
    if choice is None:
        return None
    return {"type": _TOOL_MODES[choice]} if choice in _TOOL_MODES else {"type": "tool", "name": choice}


@lru_cache(256)
def _answer_format(output: OutputFormat) -> Json | None:
    schema = strict_schema(output.schema, frozenset(), require_all=False)
    return {"type": "json_schema", "schema": schema} if schema and not recursive_references(schema) else None
