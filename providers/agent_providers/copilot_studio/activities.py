"""From our messages to an activity, and from a turn's activities to an answer."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import Any

from microsoft_agents.activity import Activity

from agent_pipeline import File, Media, Message
from agent_pipeline.kit import as_media
from agent_pipeline.kit.vendor import as_url

from ..remote.remote_turn import RemoteTurn


def write_activity(parts: Sequence[str | Media]) -> Activity:
    activity: dict[str, Any] = {"type": "message", "text": "\n\n".join(p for p in parts if isinstance(p, str))}
    if attachments := [_write_attachment(part) for part in parts if isinstance(part, Media)]:
        activity["attachments"] = attachments
    return Activity.model_validate(activity)


class ActivityReader:
    """An agent often answers in several messages. They become one, so that `response.text` holds them all."""

    def __init__(self, turn: RemoteTurn) -> None:
        self.is_over = False
        self.draft = ""
        self._turn = turn
        self._texts: list[str] = []
        self._media: list[Media] = []
        self._suggestions: list[Any] = []
        self._written = ""

    async def read(self, activity: Activity) -> None:
        fields = activity.model_dump(mode="json", by_alias=True, exclude_none=True)
        text = fields.get("text", "")
        match activity.type, (stream := _stream_info(fields)).get("streamType"):
            case "message", _:
                self._texts += [text] if text else []
                self._media += map(_read_attachment, fields.get("attachments", ()))
                self._suggestions += fields.get("suggestedActions", {}).get("actions", ())
                self.draft = ""
            case "typing", "streaming":  # Either the next piece, or all of the text so far.
                self.draft = self.draft + text if stream.get("chunkType") == "delta" else text or self.draft
            case "typing", "final":
                self.draft = ""
            case "typing", "informative" if text:
                await self._turn.think(f"{text}\n")
            case "endOfConversation", _:
                self.is_over = True
        so_far = "\n\n".join(filter(None, [*self._texts, self.draft]))
        if so_far.startswith(self._written):
            news, self._written = so_far[len(self._written) :], so_far
            await self._turn.write(news)

    async def finish(self) -> None:
        metadata = {"copilot_studio": {"suggested_actions": self._suggestions}} if self._suggestions else None
        await self._turn.say(Message("assistant", self._media, metadata=metadata).with_text("\n\n".join(self._texts)))


def _stream_info(activity: dict[str, Any]) -> dict[str, Any]:
    """What an activity says about its stream, which may be in an entity, in the channel's data, or in both."""
    entity: dict[str, Any] = next((e for e in activity.get("entities", ()) if e["type"].lower() == "streaminfo"), {})
    channel = activity.get("channelData")
    return entity | (channel if isinstance(channel, dict) else {})


def _write_attachment(media: Media) -> dict[str, str]:
    return {"contentType": media.media_type, "contentUrl": as_url(media), "name": media.name or "file"}


def _read_attachment(attachment: dict[str, Any]) -> Media:
    media_type, name = attachment["contentType"], attachment.get("name")
    if url := attachment.get("contentUrl"):
        return as_media(None, media_type, url=url, name=name)
    return File(json.dumps(attachment.get("content")).encode(), media_type, name=name)  # A card.
