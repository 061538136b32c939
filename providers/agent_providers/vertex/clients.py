"""The APIs of Gemini and Claude at Vertex AI's addresses."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import Any, Literal, Unpack, cast
from urllib.parse import quote

from agent_pipeline import ChatContext, ChatResponse, CodeInterpreter, ModelError
from agent_pipeline.kit import HostedTool
from agent_pipeline.kit.vendor import (
    ClientSettings,
    EncodedMessage,
    HttpChatClient,
    Json,
    Vendor,
    environment,
    fixed_key,
    to_json,
)

from ..anthropic.client import MessagesClient
from ..anthropic.writer import RULES
from ..gemini.client import ContentClient
from .account import GoogleAccount

_PROVIDER = "gcp.vertex_ai"
_HOSTS = {
    "global": "aiplatform.googleapis.com",
    "us": "aiplatform.us.rep.googleapis.com",
    "eu": "aiplatform.eu.rep.googleapis.com",
}
_CLAUDE_RULES = replace(RULES, media=replace(RULES.media, by_url=frozenset(), largest_image=5 * 2**20))


class VertexSettings(ClientSettings, total=False):
    project: str | None
    location: str | None
    credentials: Any


class _Place:
    """The project, location and credentials with which models are reached."""

    def __init__(self, settings: VertexSettings) -> None:
        project = settings.pop("project", None) or environment("GOOGLE_CLOUD_PROJECT", "ANTHROPIC_VERTEX_PROJECT_ID")
        location = settings.pop("location", None) or environment("GOOGLE_CLOUD_LOCATION", "CLOUD_ML_REGION") or "global"
        if not re.fullmatch(r"[a-z0-9-]+", location):
            raise ValueError(f"{location!r} is not the name of a location, such as 'global' or 'europe-west1'.")
        credentials, key = settings.pop("credentials", None), settings.get("api_key")
        if key and credentials:
            raise ValueError("Pass either credentials= or api_key=.")
        self._location, self._has_key = location, bool(key)
        self._account = GoogleAccount(credentials, project)
        host = _HOSTS.get(location, f"{location}-aiplatform.googleapis.com")
        vertex = Vendor("Vertex AI", f"https://{host}", "GOOGLE_VERTEX")
        auth = fixed_key(key, "x-goog-api-key") if key else self._account.headers
        self.endpoint = vertex.endpoint(cast(ClientSettings, settings), credentials=auth)

    async def path_of(self, publisher: str, model: str) -> str:
        """`model` is a name, `publisher/name`, or any longer part of a resource name, as of one that was tuned."""
        if not re.match("(projects|publishers|endpoints)/", model):
            named, _, name = model.removeprefix("models/").rpartition("/")
            model = f"publishers/{named or publisher}/models/{name}"
        if not (model.startswith("projects/") or self._account.project or self._has_key):
            await self._account.headers()
            if not self._account.project:
                raise ModelError("Vertex AI needs a project. Set GOOGLE_CLOUD_PROJECT, or pass project=.")
        if self._account.project and not model.startswith("projects/"):
            model = f"projects/{self._account.project}/locations/{self._location}/{model}"
        return quote(model, safe="/@")


class VertexGeminiClient(ContentClient):
    """Gemini on Vertex AI.

    Args:
        model: Such as `"gemini-4-hydrogen"`.
        **settings: `project` (by default `GOOGLE_CLOUD_PROJECT`, or else that of the credentials), `location` (by
            default `GOOGLE_CLOUD_LOCATION`, or else `global`), and `credentials` of `google-auth` (by default the
            application default credentials) or an `api_key`. Also `base_url` (without the version, by default
            `GOOGLE_VERTEX_BASE_URL`), `http_client`, `timeout`, `max_retries` and `headers`.
    """

    provider = _PROVIDER
    _model_path = ""

    def __init__(self, model: str, **settings: Unpack[VertexSettings]) -> None:
        self._place = _Place(settings)
        super().__init__(model, self._place.endpoint, "vertex/gemini")

    async def get_response(self, ctx: ChatContext) -> ChatResponse:
        """Make one model call."""
        # Google's SDK uses v1beta1 too. v1 has refused the ids of tool calls.
        self._model_path = self._model_path or f"v1beta1/{await self._place.path_of('google', self.model)}"
        return await super().get_response(ctx)


class VertexClaudeClient(MessagesClient):
    """Claude on Vertex AI. It takes what `VertexGeminiClient` takes, and `prompt_cache` as `AnthropicClient` does."""

    provider = _PROVIDER
    _model_path = ""

    def __init__(
        self, model: str, *, prompt_cache: bool | Literal["5m", "1h"] = False, **settings: Unpack[VertexSettings]
    ) -> None:
        if url := settings.get("base_url") or environment("ANTHROPIC_VERTEX_BASE_URL"):
            settings["base_url"] = url.rstrip("/").removesuffix("/v1")  # Anthropic's SDK takes it with the version.
        self._place = _Place(settings)
        super().__init__(model, self._place.endpoint, prompt_cache, "vertex/anthropic", _CLAUDE_RULES)

    async def get_response(self, ctx: ChatContext) -> ChatResponse:
        """Make one model call."""
        self._model_path = self._model_path or f"v1/{await self._place.path_of('anthropic', self.model)}"
        return await super().get_response(ctx)

    def _path_for(self, fields: Json, turns: list[EncodedMessage]) -> str:
        fields |= {"model": None, "anthropic_version": "vertex-2023-10-16"}
        if mark := fields.pop("cache_control"):  # Here it must stand in the last block.
            turns[-1] = turns[-1]._replace(items=b'%b,"cache_control":%b}' % (turns[-1].items[:-1], to_json(mark)))
        return f"{self._model_path}:{'streamRawPredict' if fields['stream'] else 'rawPredict'}"

    def hosted_tool(self, tool: HostedTool) -> Json:
        if isinstance(tool, CodeInterpreter):
            raise ModelError("Claude on Vertex AI has no CodeInterpreter.")
        return super().hosted_tool(tool)


def client_for(model: str) -> HttpChatClient:
    """For the model string `vertex:`."""
    return VertexClaudeClient(model) if "claude" in model.lower() else VertexGeminiClient(model)
