"""The `generateContent` API."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, Unpack
from urllib.parse import quote

from agent_pipeline import ChatContext, CodeInterpreter, ModelError, Tool, WebSearch
from agent_pipeline.kit import HostedTool
from agent_pipeline.kit.vendor import (
    Abilities,
    ClientSettings,
    Endpoint,
    HttpChatClient,
    Json,
    Vendor,
    by_role,
    environment,
    json_body,
    present,
    to_json,
)
from agent_pipeline.kit.vendor.json_schemas import asking_for, tool_schema

from .reader import ContentReader
from .schemas import answer_schema, gemini_schema
from .writer import OPENINGS, RULES

_GEMINI = Vendor("Gemini", "https://generativelanguage.googleapis.com", "GEMINI", key_header="x-goog-api-key")
_TOOL_MODES = {"auto": "AUTO", "none": "NONE", "required": "ANY"}
_BUDGETS = {"none": 0, "minimal": 512, "low": 1024, "medium": 8192}
_LARGEST_BUDGET = 24_576
_SMALLEST_BUDGET = 128  # For the models that cannot stop thinking.
_LEVELS = {"none": "minimal", "xhigh": "high", "max": "high"}


@dataclass(frozen=True, kw_only=True)
class GeminiAbilities(Abilities):
    """The defaults are those of the newest models. `_MODELS` says how others differ.

    Attributes:
        thinking: Whether it is given a budget of tokens or a level.
        mixed_tools: Whether it takes hosted tools beside ordinary ones.
    """

    lowest_effort: Literal["none", "minimal", "low"] = "low"
    thinking: Literal["budget", "level"] = "level"
    mixed_tools: bool = True

    lessons: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        **Abilities.lessons,
        r".*thinking.?level is not supported": {"thinking": "budget"},
        r".*with a response mime type.* unsupported": {"output_schema": "without tools"},
    }


_BEFORE_3 = {"thinking": "budget", "lowest_effort": "none", "output_schema": "without tools", "mixed_tools": False}
_MODELS: list[tuple[str, Mapping[str, Any]]] = [
    (r"gemini-[12]\.", _BEFORE_3),
    (r"gemini-[12]\..*-pro", {"lowest_effort": "minimal"}),
    (r"gemini-3(\.[0-6])?-flash", {"lowest_effort": "minimal"}),
]


class ContentClient(HttpChatClient):
    """A subclass sets `_model_path`, to which the name of the method is added."""

    reader_class = ContentReader
    abilities: GeminiAbilities
    _model_path: str

    def __init__(self, model: str, endpoint: Endpoint, api: str) -> None:
        super().__init__(model, endpoint, api, RULES, GeminiAbilities().for_model(str(model), _MODELS))

    def write_request(self, ctx: ChatContext) -> tuple[str, bytes]:
        options = ctx.options
        system, turns = self.message_encoder.encode(ctx)
        config = present(
            temperature=options.temperature,
            maxOutputTokens=options.max_output_tokens,
            thinkingConfig=self._thinking(options.reasoning_effort) if options.reasoning_effort else None,
        )
        if output := ctx.output_format:
            if not self.takes_schema(ctx):
                system = asking_for(output.schema, system)
            else:
                config |= {"responseMimeType": "application/json", "responseJsonSchema": answer_schema(output)}
        functions, hosted = self.write_tools(ctx, self._tool)
        if functions and hosted and not self.abilities.mixed_tools:
            raise ModelError(f"{self.model} takes either hosted tools or ordinary ones. Gemini 3 and later take both.")
        tool_config = present(
            functionCallingConfig=self._calling(options.tool_choice) if functions and options.tool_choice else None,
            includeServerSideToolInvocations=True if functions and hosted else None,
        )
        fields = {
            "systemInstruction": {"parts": [{"text": system}]} if system else None,
            "generationConfig": config or None,
            "toolConfig": tool_config or None,
        }
        tools = [b'{"functionDeclarations":[%b]}' % b",".join(functions)] if functions else []
        tools += [] if options.tool_choice == "none" else hosted
        method = "streamGenerateContent?alt=sse" if ctx.emit else "generateContent"
        contents = by_role(turns, OPENINGS)
        return f"{self._model_path}:{method}", json_body(fields, options.extra, tools=tools, contents=contents)

    def hosted_tool(self, tool: HostedTool) -> Json:
        if isinstance(tool, WebSearch):
            if tool.allowed_domains:
                raise ModelError("Gemini cannot keep a search to allowed_domains.")
            return {"googleSearch": tool.extra}
        return {"codeExecution": tool.extra} if isinstance(tool, CodeInterpreter) else super().hosted_tool(tool)

    def _thinking(self, effort: str) -> Json:
        config: Json = {"includeThoughts": effort != "none"}
        if self.abilities.thinking == "budget":
            budget = _BUDGETS.get(effort, _LARGEST_BUDGET)
            smallest = 0 if self.abilities.lowest_effort == "none" else _SMALLEST_BUDGET
            return config | {"thinkingBudget": max(budget, smallest)}
        level = self.abilities.effort(effort) or effort
        return config | {"thinkingLevel": _LEVELS.get(level, level).upper()}

    def _calling(self, choice: str) -> Json:
        if choice in _TOOL_MODES:
            return {"mode": _TOOL_MODES[choice]}
        return {"mode": "ANY", "allowedFunctionNames": [self.message_encoder.tool_name(choice)]}

    def _tool(self, tool: Tool) -> bytes:
        name, schema = self.message_encoder.tool_name(tool.name), gemini_schema(tool_schema(tool.parameters))
        return to_json({"name": name, "description": tool.description, "parametersJsonSchema": schema})


class GeminiClient(ContentClient):
    """A model behind the Gemini API.

    Args:
        model: Such as `"gemini-4-hydrogen"`.
        **settings: `api_key` (by default `GOOGLE_API_KEY`, or else `GEMINI_API_KEY`), `base_url` (without `/v1beta`,
            by default `GOOGLE_GEMINI_BASE_URL`), `http_client`, `timeout`, `max_retries` and `headers`.
    """

    provider = "gcp.gemini"

    def __init__(self, model: str, **settings: Unpack[ClientSettings]) -> None:
        settings["api_key"] = settings.get("api_key") or environment("GOOGLE_API_KEY")
        settings["base_url"] = settings.get("base_url") or environment("GOOGLE_GEMINI_BASE_URL")
        super().__init__(model, _GEMINI.endpoint(settings), "gemini")
        collection = "tunedModels" if self.model.startswith("tunedModels/") else "models"
        name = quote(self.model.removeprefix(f"{collection}/"), safe="")
        self._model_path = f"{environment('GOOGLE_GENAI_API_VERSION') or 'v1beta'}/{collection}/{name}"
