"""What is taken of a request, whichever protocol it speaks: the new input, the decisions and the page's tools."""

from __future__ import annotations

import base64
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

from starlette.exceptions import HTTPException

from agent_pipeline import Answer, Approve, Media, Message, PendingCall, Refuse
from agent_pipeline.kit import as_media

from .page_tools import is_for_page
from .stored import digest
from .transcript import Transcript

LONGEST_ID = 256
_MOST_NEW_MESSAGES = 100

TypedDecision: TypeAlias = Approve | Refuse | Answer


class MessageDraft(NamedTuple):
    """A user's message in a request. Its parts are read only if it proves new, since clients send old ones again."""

    id: str
    text: str
    read_parts: Callable[[], Sequence[str | Media]]


@dataclass(frozen=True)
class News:
    """The part of a request that the thread has not seen: by id, messages and decisions.

    With `resumes`, it asks for an interrupted run to go on, and there is one.
    """

    messages: Mapping[str, Message]
    decisions: Mapping[str, TypedDecision]
    resumes: bool

    def __bool__(self) -> bool:
        return bool(self.messages or self.decisions or self.resumes)


@dataclass(frozen=True)
class Submission:
    """A request, before it is compared with the thread.

    Attributes:
        drafts: The user's messages after the last one of the assistant.
        decide: Gives the request's decision on a call that is pending, if it has one.
        is_rewrite: Whether the client says that it edits the last of the drafts, or wants it answered anew.
        waits_for_decisions: Whether new input is turned away while a person is asked. If not, it refuses the calls.
        resumes: Whether the client wants a run that failed or was cut off to go on from its saved steps.
        result_ids: For calls that the page has answered, the ids that it gave the results.
    """

    thread: str
    drafts: Sequence[MessageDraft]
    decide: Callable[[PendingCall], TypedDecision | None]
    tools: Sequence[Mapping[str, Any]] = ()
    is_rewrite: bool = False
    waits_for_decisions: bool = False
    resumes: bool = False
    result_ids: Mapping[str, str] = field(default_factory=dict)

    def news_for(self, transcript: Transcript) -> News:
        decided = {call.id: self.decide(call) for call in transcript.pending.values()}
        decisions = {call_id: decision for call_id, decision in decided.items() if decision}
        drafts = self._new_drafts(transcript)
        if self.is_blocked_by([call for call in transcript.pending.values() if call.id not in decisions]):
            drafts = []
        resumes = self.resumes and not drafts and transcript.is_interrupted
        return News({draft.id: _message(draft) for draft in drafts}, decisions, resumes)

    def is_blocked_by(self, pending: Sequence[PendingCall]) -> bool:
        return self.waits_for_decisions and not all(map(is_for_page, pending))

    def _new_drafts(self, transcript: Transcript) -> list[MessageDraft]:
        new: list[MessageDraft] = []
        for draft in reversed(self.drafts):
            if draft.id in transcript.digests:
                if not new and (self.is_rewrite or digest(draft.text) not in transcript.digests[draft.id]):
                    raise HTTPException(409, "A saved message cannot be edited or answered anew. Send a new message.")
                break
            # A refused message stays in the client's list, and must not get every later one refused with it.
            if not (new and draft.id in transcript.refused):
                new.append(draft)
        if len(new) > _MOST_NEW_MESSAGES:
            raise HTTPException(400, f"A request may hold at most {_MOST_NEW_MESSAGES} new messages.")
        return new[::-1]


def _message(draft: MessageDraft) -> Message:
    if not 0 < len(draft.id) <= LONGEST_ID:
        raise HTTPException(400, f"A message's id must have 1 to {LONGEST_ID} characters.")
    if not (parts := [part for part in draft.read_parts() if not isinstance(part, str) or part.strip()]):
        raise HTTPException(400, "The message is empty. Send text or a file.")
    return Message("user", parts)


def inline_file(url: str, media_type: str | None, name: str | None) -> Media:
    """The file in a `data:` URL. Any other address is refused, so that neither we nor a model's server fetch it."""
    head, separator, encoded = url.partition(";base64,")
    if not (head.startswith("data:") and separator):
        raise HTTPException(400, "Send a file inline, in base64. This server fetches nothing.")
    try:
        data = base64.b64decode("".join(encoded.split()), validate=True)
    except ValueError:
        raise HTTPException(400, f"The file {name or 'in the message'} is not valid base64.") from None
    media_type = media_type or head.removeprefix("data:")
    return as_media(data, "" if media_type == "application/octet-stream" else media_type, name=name)
