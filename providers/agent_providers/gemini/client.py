"""The `generateContent` API."""

from __future__ import annotations

import re
from typing import Unpack
from urllib.parse import quote

from agent_pipeline import ChatContext, Tool
from agent_pipeline.kit.vendor import (
    ClientSettings,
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
_SMALLEST_PRO_BUDGET = 128
_LEVELS = {"none": "minimal", "xhigh": "high", "max": "high"}


class GeminiClient(HttpChatClient):
    """A model behind the Gemini API.

    Args:
        model: Such as `"gemini-4-hydrogen"`.
        **settings: `api_key` (by default `GOOGLE_API_KEY`, or else `GEMINI_API_KEY`), `base_url` (without `/v1beta`,
            by default `GOOGLE_GEMINI_BASE_URL`), `http_client`, `timeout`, `max_retries` and `headers`.
    """

    provider = "gcp.gemini"
    reader_class = ContentReader

    def __init__(self, model: str, **settings: Unpack[ClientSettings]) -> None:
        settings["api_key"] = settings.get("api_key") or environment("GOOGLE_API_KEY")
        settings["base_url"] = settings.get("base_url") or environment("GOOGLE_GEMINI_BASE_URL")
        super().__init__(model, _GEMINI.endpoint(settings), "gemini", RULES)
        collection = "tunedModels" if self.model.startswith("tunedModels/") else "models"
        name = quote(self.model.removeprefix(f"{collection}/"), safe="")
        self._path = f"{environment('GOOGLE_GENAI_API_VERSION') or 'v1beta'}/{collection}/{name}"
        self._is_before_3 = bool(re.search(r"gemini-[12]\.", model))

    def write_request(self, ctx: ChatContext) -> tuple[str, bytes]:
        options = ctx.options
        system, turns = self.message_encoder.encode(ctx)
        config = present(
            temperature=options.temperature,
            maxOutputTokens=options.max_output_tokens,
            thinkingConfig=self._thinking(options.reasoning_effort) if options.reasoning_effort else None,
        )
        if output := ctx.output_format:
            if ctx.tools and self._is_before_3:  # These take either tools or a schema.
                system = asking_for(output.schema, system)
            else:
                config |= {"responseMimeType": "application/json", "responseJsonSchema": answer_schema(output)}
        fields = {
            "systemInstruction": {"parts": [{"text": system}]} if system else None,
            "generationConfig": config or None,
            "toolConfig": self._tool_config(options.tool_choice) if ctx.tools and options.tool_choice else None,
        }
        declarations = b",".join([tool.encoded(self.provider, self._tool) for tool in ctx.tools])
        tools = [b'{"functionDeclarations":[%b]}' % declarations] if declarations else []
        method = "streamGenerateContent?alt=sse" if ctx.emit else "generateContent"
        contents = [by_role(turns, OPENINGS)]
        return f"{self._path}:{method}", json_body(fields, options.extra, tools=tools, contents=contents)

    def _thinking(self, effort: str) -> Json:
        config: Json = {"includeThoughts": effort != "none"}
        is_pro = "-pro" in self.model  # These always think.
        if self._is_before_3:
            budget = _BUDGETS.get(effort, _LARGEST_BUDGET)
            return config | {"thinkingBudget": max(budget, _SMALLEST_PRO_BUDGET) if is_pro else budget}
        level = _LEVELS.get(effort, effort)
        return config | {"thinkingLevel": "LOW" if is_pro and level == "minimal" else level.upper()}

    def _tool_config(self, choice: str) -> Json:
        if choice in _TOOL_MODES:
            return {"functionCallingConfig": {"mode": _TOOL_MODES[choice]}}
        names = [self.message_encoder.tool_name(choice)]
        return {"functionCallingConfig": {"mode": "ANY", "allowedFunctionNames": names}}

    def _tool(self, tool: Tool) -> bytes:
        name, schema = self.message_encoder.tool_name(tool.name), gemini_schema(tool_schema(tool.parameters))
        return to_json({"name": name, "description": tool.description, "parametersJsonSchema": schema})
