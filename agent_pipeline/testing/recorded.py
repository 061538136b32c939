"""A real model's answers, recorded to a file once and replayed offline from then on."""

from __future__ import annotations

import difflib
import json
import os
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import asdict
from hashlib import sha256
from pathlib import Path
from typing import Any

from agent_pipeline import (
    ChatContext,
    ChatResponse,
    Media,
    Message,
    Part,
    RawChatClient,
    SupportsChatGetResponse,
    ToolCall,
    ToolResult,
    Usage,
)
from agent_pipeline.kit import Secrets, as_client, close, json_value

from .scripted import ScriptedClient

_FORMAT = 1
_RECORD_AGAIN = "AGENT_PIPELINE_RECORD"
_SECRET_VARIABLE = re.compile("API_?KEY|ACCESS_KEY|_TOKEN|SECRET|PASSWORD")
_SHORTEST_SECRET = 8


class RecordedClient(RawChatClient):
    """Records a model's answers if the file does not exist, and otherwise replays them with no network and no key.

    To record anew, delete the file or set the environment variable `AGENT_PIPELINE_RECORD=1`.

    Args:
        path: The JSON file, which is meant to be committed with your tests.
        client: The real client or model string. It is used only while recording.
        secrets: Values to keep out of the file, beside those of environment variables named like a key or a token.
    """

    def __init__(
        self, path: str | os.PathLike[str], client: SupportsChatGetResponse | str, *, secrets: Iterable[str] = ()
    ) -> None:
        self._path = Path(path)
        given = [secrets] if isinstance(secrets, str) else list(secrets)
        found = [value for name, value in os.environ.items() if _SECRET_VARIABLE.search(name.upper())]
        self._secrets = Secrets([*given, *(value for value in found if len(value) >= _SHORTEST_SECRET)])
        self._real = as_client(client) if os.environ.get(_RECORD_AGAIN) == "1" or not self._path.exists() else None
        names = {name: getattr(self._real, name, "") for name in ("model", "provider")}
        self._recording: dict[str, Any] = {"format": _FORMAT, **names, "calls": []} if self._real else self._read()
        self.model, self.provider = self._recording["model"], self._recording["provider"]
        self.prices = getattr(client, "prices", None)
        self._replayed: Counter[str] = Counter()

    async def get_response(self, ctx: ChatContext) -> ChatResponse:
        request = self._without_secrets(_request(ctx))
        if self._real is None:
            return await ScriptedClient(self._answer_to(request)).get_response(ctx.replace(run=None, answers=None))
        response = await self._real.get_response(ctx)
        self._recording["calls"].append({"request": request, "answer": self._without_secrets(_answer(response))})
        self._write()
        return response

    async def aclose(self) -> None:
        """Close the real client, if it was used."""
        await close(self._real)

    def _answer_to(self, request: Any) -> ChatResponse:
        """Requests may come in any order. Equal ones get their answers in order, and then the last one again."""
        answers = [call["answer"] for call in self._recording["calls"] if call["request"] == request]
        if not answers:
            raise AssertionError(self._difference(request))
        key = json.dumps(request, sort_keys=True)
        answer = answers[min(self._replayed[key], len(answers) - 1)]
        self._replayed[key] += 1
        messages = [Message.from_dict(message) for message in json.loads(json.dumps(answer["messages"]))]
        return ChatResponse(
            messages, usage=Usage(**answer["usage"]), finish_reason=answer["finish_reason"], model=answer["model"]
        )

    def _difference(self, request: Any) -> str:
        now, recorded = _lines(request), [_lines(call["request"]) for call in self._recording["calls"]]
        closest = max(recorded, key=lambda lines: difflib.SequenceMatcher(None, lines, now).quick_ratio(), default=[])
        changes = "\n".join(difflib.unified_diff(closest, now, "recorded", "now", lineterm=""))
        return (
            f"{self._path} has no answer to this request. It differs from the closest recorded one as follows.\n"
            f"{changes}\nIf the change is meant, record again with {_RECORD_AGAIN}=1."
        )

    def _without_secrets(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: self._without_secrets(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self._without_secrets(item) for item in value]
        return self._secrets.masked(value) if isinstance(value, str) else value

    def _read(self) -> dict[str, Any]:
        try:
            recording = json.loads(self._path.read_bytes())
        except ValueError as error:
            raise ValueError(f"{self._path} is not valid JSON ({error}). Delete it to record again.") from None
        if not isinstance(recording, dict) or recording.get("format") != _FORMAT:
            raise ValueError(f"{self._path} is not a recording in format {_FORMAT}. Delete it to record again.")
        return recording

    def _write(self) -> None:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        draft = self._path.with_name(f"{self._path.name}.part")
        draft.write_text("\n".join([*_lines(self._recording), ""]), encoding="utf-8", errors="backslashreplace")
        draft.replace(self._path)


def _lines(value: Any) -> list[str]:
    return json.dumps(value, indent=2, ensure_ascii=False).split("\n")


def _answer(response: ChatResponse) -> Any:
    messages = [message.to_dict() for message in response.messages]
    facts = {"usage": asdict(response.usage), "finish_reason": response.finish_reason, "model": response.model}
    return json_value({"messages": messages, **facts})


def _request(ctx: ChatContext) -> Any:
    """What decides the model's answer. Call ids are left out, since they can differ from run to run."""
    options = {name: value for name, value in vars(ctx.options).items() if value not in (None, {})}
    request = {
        "instructions": ctx.instructions.split("\n"),
        "messages": [{message.role: list(map(_content, message.parts))} for message in ctx.messages],
        "tools": {tool.name: {"description": tool.description, "parameters": tool.parameters} for tool in ctx.tools},
        "options": options,
        "output": ctx.output_format.schema if ctx.output_format else None,
    }
    return json_value(request)


def _content(part: Part) -> object:
    if isinstance(part, ToolCall):
        return {"call": part.name, "arguments": part.arguments}
    if isinstance(part, ToolResult):
        return {"error" if part.is_error else "result": list(map(_content, part.parts))}
    if isinstance(part, Media):  # Bytes would swell the file, and a URL may be signed.
        return {"file": part.media_type, "sha256": sha256(part.data or (part.url or "").encode()).hexdigest()}
    return part.text
