"""From a run's answer to a task's artifacts."""

from __future__ import annotations

import asyncio
import json
from collections.abc import Sequence
from typing import Any
from uuid import uuid4

from a2a import types
from a2a.server.tasks import TaskUpdater

from agent_pipeline import AgentResponse, Media, Text, ToolCall, Update
from agent_pipeline.kit import json_value

from .parts import IS_INTERIM, IS_RESTART, write_data, write_part

_SECONDS_BETWEEN_CHUNKS = 0.05


def answer_parts(response: AgentResponse, *, with_data: bool) -> list[types.Part]:
    """The structured output if it is wanted or is all that there is, then the text, then the files."""
    answer = next((message for message in reversed(response.messages) if message.role == "assistant"), None)
    media = [part for part in answer.parts if isinstance(part, Media)] if answer else []
    parts = _as_parts(response.text, media) if response.text or media else []
    if response.output is None or (parts and not with_data):
        return parts
    value = json_value(response.output)
    return [*write_data(value), *parts] or [write_part(json.dumps(value, ensure_ascii=False))]


class ArtifactWriter:
    """Sends each assistant message as an artifact, in few chunks: the SDK copies the whole task for every one."""

    def __init__(self, task: TaskUpdater) -> None:
        self._task = task
        self._id: str | None = None
        self._text: list[str] = []
        self._has_text = asyncio.Event()
        self._sending = asyncio.Lock()

    async def __aenter__(self) -> ArtifactWriter:
        self._pacing = asyncio.create_task(self._pace())
        return self

    async def __aexit__(self, kind: type[BaseException] | None, *_: object) -> None:
        async with self._sending:
            if not self._pacing.cancel():
                self._pacing.result()  # Sending a chunk has failed. Raise that, so that the task fails too.
        if kind is None:
            await self._flush(is_last=True)

    async def take(self, update: Update) -> None:
        if update.restarts:
            await self._restart()
        if isinstance(update.part, Text):
            self._text.append(update.part.text)
            self._has_text.set()
        elif isinstance(update.part, Media):
            await self._flush(update.part)
        elif isinstance(update.part, ToolCall):
            await self._flush(is_last=True, metadata={IS_INTERIM: True})

    async def end_with(self, parts: list[types.Part]) -> None:
        """Send the whole answer in place of its chunks."""
        async with self._sending:
            id, self._id, self._text = self._id, None, []
            await self._task.add_artifact(parts, id, "answer", append=False, last_chunk=True)

    async def _restart(self) -> None:
        """Empty the artifact, so that the repaired answer takes the place of the one that was not valid."""
        async with self._sending:
            self._text = []
            if self._id:
                await self._task.add_artifact(_as_parts("", ()), self._id, "answer", {IS_RESTART: True}, append=False)

    async def _pace(self) -> None:
        while await self._has_text.wait():
            await self._flush()
            await asyncio.sleep(_SECONDS_BETWEEN_CHUNKS)

    async def _flush(self, *media: Media, is_last: bool = False, metadata: dict[str, Any] | None = None) -> None:
        async with self._sending:
            text, self._text = "".join(self._text), []
            self._has_text.clear()
            if text or media or (is_last and self._id):
                parts = _as_parts(text, media)
                append, id = self._id is not None, self._id or str(uuid4())
                self._id = None if is_last else id
                await self._task.add_artifact(parts, id, "answer", metadata, append=append, last_chunk=is_last)


def _as_parts(text: str, media: Sequence[Media]) -> list[types.Part]:
    return [*([write_part(text)] if text or not media else ()), *map(write_part, media)]
