"""OpenAI's APIs at Azure's addresses."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import Unpack, cast

import httpx

from agent_pipeline import AuthenticationError
from agent_pipeline.kit.vendor import AuthHeaders, ClientSettings, Endpoint, Vendor, environment, fixed_key

from ..openai.chat import ChatCompletionsClient
from ..openai.dialects import STANDARD
from ..openai.responses import ResponsesClient
from .tokens import EntraToken

_PROVIDER = "azure.ai.openai"
_AZURE = Vendor("Azure OpenAI", "", "AZURE_OPENAI")
_PROJECT_SCOPE = "https://ai.azure.com/.default"
_RESOURCE_SCOPE = "https://cognitiveservices.azure.com/.default"


class AzureSettings(ClientSettings, total=False):
    endpoint: str | None
    project_endpoint: str | None
    credential: object


class AzureOpenAIResponsesClient(ResponsesClient):
    """A deployment in Azure, through the Responses API.

    Args:
        deployment_name: The name that the model was deployed under.
        **settings: Where it is: a Foundry `project_endpoint`, or a resource's `endpoint` (by default
            `AZURE_OPENAI_ENDPOINT`, or else `FOUNDRY_PROJECT_ENDPOINT`). Who asks: a `credential` of
            `azure-identity`, sync or async, or an `api_key` (by default `AZURE_OPENAI_AD_TOKEN`, or else
            `AZURE_OPENAI_API_KEY`). Also `http_client`, `timeout`, `max_retries` and `headers`.
    """

    provider = _PROVIDER

    def __init__(self, deployment_name: str, **settings: Unpack[AzureSettings]) -> None:
        super().__init__(deployment_name, _endpoint(settings))


class AzureOpenAIChatClient(ChatCompletionsClient):
    """A deployment in Azure, through Chat Completions. It takes what `AzureOpenAIResponsesClient` takes."""

    def __init__(self, deployment_name: str, **settings: Unpack[AzureSettings]) -> None:
        super().__init__(deployment_name, _endpoint(settings), replace(STANDARD, provider=_PROVIDER))


def _endpoint(settings: AzureSettings) -> Endpoint:
    resource, project = settings.pop("endpoint", None), settings.pop("project_endpoint", None)
    base_url = settings.get("base_url")
    if sum(map(bool, (resource, project, base_url))) > 1:
        raise ValueError("Pass only one of endpoint=, project_endpoint= and base_url=.")
    address = resource or project or base_url or environment("AZURE_OPENAI_ENDPOINT", "FOUNDRY_PROJECT_ENDPOINT")
    scope = _PROJECT_SCOPE if project or "/api/projects/" in (address or "") else _RESOURCE_SCOPE
    credential = settings.pop("credential", None)
    if not address:
        raise ValueError(
            "Azure needs an address and a key. Set AZURE_OPENAI_ENDPOINT and AZURE_OPENAI_API_KEY, "
            "or pass endpoint= or project_endpoint=, and api_key= or credential=."
        )
    settings["base_url"] = base_url or _v1_url(address)
    credentials = _credentials(credential, settings.get("api_key"), scope)
    return _AZURE.endpoint(cast(ClientSettings, settings), credentials=credentials)


def _v1_url(address: str) -> str:
    """The resource's v1 address. The portal also shows longer ones, with a deployment and a dated API version."""
    url = httpx.URL(address.strip())
    root = re.sub(r"(?<!/projects)/openai(/.*)?$", "", url.path.rstrip("/"))
    return str(url.copy_remove_param("api-version").copy_with(path=f"{root}/openai/v1"))


def _credentials(credential: object, key: str | None, scope: str) -> AuthHeaders:
    if credential is not None:
        if key:
            raise ValueError("Pass either credential= or api_key=.")
        return EntraToken(credential, scope)
    if not key and (token := environment("AZURE_OPENAI_AD_TOKEN")):
        return fixed_key(token)
    if key := key or environment("AZURE_OPENAI_API_KEY"):
        return fixed_key(key, "api-key")
    raise AuthenticationError("Azure needs a key. Set AZURE_OPENAI_API_KEY, or pass api_key= or credential=.")
