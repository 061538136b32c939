"""The Copilot CLI as a child process, and the model provider that its environment names."""

from __future__ import annotations

import asyncio
import os
import shutil
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import Any

from copilot import CopilotClient, RuntimeConnection

from agent_pipeline import ModelError

_SECONDS_TO_STOP = 10
_PROVIDER_TEXTS = (
    "base_url",
    "type",
    "api_key",
    "api_key_command",
    "bearer_token",
    "wire_api",
    "transport",
    "model_id",
    "wire_model",
)


@asynccontextmanager
async def running(options: Mapping[str, Any]) -> AsyncIterator[CopilotClient]:
    variables = environment(options)
    path = variables.get("COPILOT_CLI_PATH") or shutil.which("copilot", path=variables.get("PATH"))
    settings: dict[str, Any] = {"connection": RuntimeConnection.for_stdio(path=path), **options}
    client = None
    try:
        try:
            # In a thread: without a path, the SDK downloads a runtime here.
            client = await asyncio.to_thread(CopilotClient, **settings)
            await client.start()
        except Exception as error:
            remedy = "Install it with `npm install -g @github/copilot`, or name it in COPILOT_CLI_PATH."
            raise ModelError(f"The Copilot CLI did not start: {error} {remedy}") from None
        yield client
    finally:
        if client:
            try:
                await asyncio.wait_for(client.stop(), _SECONDS_TO_STOP)
            except Exception:
                await client.force_stop()


def environment(client_options: Mapping[str, Any]) -> Mapping[str, str]:
    return client_options.get("env") or os.environ


def provider_in(variables: Mapping[str, str]) -> dict[str, Any] | None:
    """The CLI reads `COPILOT_PROVIDER_*` only when a person runs it. Under the SDK it would turn to GitHub."""

    def read(name: str) -> str:
        return variables.get(f"COPILOT_PROVIDER_{name.upper()}", "").strip()

    if not read("base_url"):
        return None
    provider: dict[str, Any] = {name: read(name) for name in _PROVIDER_TEXTS if read(name)}
    provider |= {name: int(read(name)) for name in ("max_prompt_tokens", "max_output_tokens") if read(name)}
    if read("azure_api_version"):
        provider["azure"] = {"api_version": read("azure_api_version")}
    if headers := [line.partition(":") for line in read("headers").splitlines() if line.strip()]:
        provider["headers"] = {name.strip(): value.strip() for name, _, value in headers}
    return provider
