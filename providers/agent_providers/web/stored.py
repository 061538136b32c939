"""A thread in the agent's store: its messages, and a report on each run for what messages do not hold."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from hashlib import blake2s
from itertools import groupby
from typing import Any

from agent_pipeline import HeldSession, Message, PendingCall, ToolCall
from agent_pipeline.kit import last_input

from .events import Decided, Ending, Said
from .transcript import Transcript

MESSAGE_IDS = "web_message_ids"
"""The key, in the metadata of what a run saves, of the id and the digest of each message that the user sent to it."""
_REPORTS = "web.reports"
_TITLE_LENGTH = 80


@dataclass
class RunReport:
    """What is saved beside the conversation when a run ends.

    Attributes:
        at: How many messages the conversation had then.
        seconds: By id, how long each call took.
        shown: What the run streamed and the conversation does not hold, each with its position there: a workflow's
            calls, the results of calls that waited within other calls, and the text of a reply that was stopped.
        unread: The user's messages, if the run was stopped before agent middleware had let them through.
        refused: The ids of the user's messages, if agent middleware raised an error for them.
    """

    ending: Ending = field(default_factory=lambda: Ending("unfinished"))
    at: int = 0
    time: float = field(default_factory=time.time)
    decided: list[Decided] = field(default_factory=list)
    seconds: dict[str, float] = field(default_factory=dict)
    shown: list[tuple[int, Message]] = field(default_factory=list)
    unread: list[Message] = field(default_factory=list)
    refused: list[str] = field(default_factory=list)

    async def save(self, session: HeldSession) -> None:
        """As a note in a thread of the session, which no model reads."""
        self.at = session.start + len(session.messages)
        ending = asdict(replace(self.ending, pending=())) | {"pending": [c.to_dict() for c in self.ending.pending]}
        stored = vars(self) | {"ending": ending, "decided": list(map(asdict, self.decided))}
        stored["shown"] = [[position, message.to_dict()] for position, message in self.shown]
        stored["unread"] = [message.to_dict() for message in self.unread]
        reports = session.thread(_REPORTS, kept=True)
        await reports.save_notes(**{str(len(reports.notes)): stored})

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> RunReport:
        ending = Ending(**stored["ending"] | {"pending": list(map(PendingCall.from_dict, stored["ending"]["pending"]))})
        read = {"ending": ending, "decided": [Decided(**event) for event in stored["decided"]]}
        read["shown"] = [(position, Message.from_dict(message)) for position, message in stored["shown"]]
        read["unread"] = list(map(Message.from_dict, stored["unread"]))
        return cls(**{**stored, **read})


def digest(text: str) -> str:
    return blake2s(text.encode(errors="surrogatepass"), digest_size=6).hexdigest()


async def read_transcript(session: HeldSession) -> Transcript:
    """The events of all that is stored. The session alone says what is pending, whatever the reports say."""
    await session.load_all()
    transcript, every_report = Transcript(), _reports_in(session)
    transcript.refused = {id for report in every_report for id in report.refused}
    reports = deque(report for report in every_report if not report.refused)
    seconds = {call_id: taken for report in reports for call_id, taken in report.seconds.items()}
    position = 0
    for ids, group in groupby(session.messages, lambda m: _is_input(m) and m.metadata.get(MESSAGE_IDS, ())):
        messages = list(group)
        for batch in [[message] for message in messages] if ids is False else [messages]:
            _add_reports(transcript, reports, position)
            if ids is False:
                _add_step(transcript, batch[0], seconds)
            else:
                _add_input(transcript, batch, position)
            position += len(batch)
    _add_reports(transcript, reports, position)
    pending = session.pending()
    has_ended = not transcript.events or isinstance(transcript.events[-1], Ending)
    if not has_ended or {call.id for call in pending} != transcript.pending.keys():
        _end_without_report(transcript, pending)
    is_unread = any(report.unread and report.at == position for report in every_report)
    transcript.is_interrupted = transcript.ending.status != "completed" and not (pending or is_unread)
    return transcript


async def read_summary(session: HeldSession) -> dict[str, Any]:
    """What a list of threads shows of this one. The title is empty if the thread has no message."""
    await session.load_all()
    reports = _reports_in(session)
    messages = [*session.messages, *[message for report in reports for message in report.unread]]
    title = next((message.text or "A file" for message in messages if message.role == "user"), "")
    return {"title": title[:_TITLE_LENGTH], "time": reports[-1].time if reports else time.time()}


def _reports_in(session: HeldSession) -> list[RunReport]:
    return list(map(RunReport.from_dict, session.thread(_REPORTS, kept=True).notes.values()))


def _is_input(message: Message) -> bool:
    """Whether the user sent it. Our request to repair an answer has the user's role too."""
    return last_input([message]) == (0, 1)


def _add_input(transcript: Transcript, messages: Sequence[Message], position: int) -> None:
    if transcript.events and not isinstance(transcript.events[-1], Ending):
        _end_without_report(transcript, ())
    sent = messages[0].metadata.get(MESSAGE_IDS) or [(f"message-{position + i}", "") for i in range(len(messages))]
    transcript.digests |= {id: {sent_digest} for id, sent_digest in sent}
    if len(sent) != len(messages):  # Agent middleware has split or joined them.
        sent, messages = sent[-1:], [Message("user", [part for message in messages for part in message.parts])]
    for (id, _), message in zip(sent, messages, strict=True):
        transcript.digests[id].add(digest(message.text))
        transcript.add_input(id, message)


def _add_step(transcript: Transcript, message: Message, seconds: Mapping[str, float]) -> None:
    if message.role == "assistant":
        for part in sorted(message.parts, key=lambda part: isinstance(part, ToolCall)):  # As in a stream.
            transcript.add_part(part)
    elif message.role == "user":
        transcript.end_step()
    for result in message.tool_results:
        transcript.add_result(result, seconds.get(result.call_id))


def _add_reports(transcript: Transcript, reports: deque[RunReport], position: int) -> None:
    """All that the reports hold up to this position."""
    while reports:
        report = reports[0]
        if report.unread and report.at <= position:
            _add_input(transcript, report.unread, position)
        while report.shown and min(report.shown[0][0], report.at) <= position:
            _add_step(transcript, report.shown.pop(0)[1], report.seconds)
        if report.at > position:
            return
        transcript.end_run(reports.popleft().ending)
        for event in reports[0].decided if reports else ():  # The next run began with these decisions.
            transcript.add_decision(event)


def _end_without_report(transcript: Transcript, pending: Sequence[PendingCall]) -> None:
    is_answered = not transcript.open_calls and isinstance(transcript.events[-1], Said)
    transcript.end_run(Ending("needs_approval" if pending else "completed" if is_answered else "unfinished", pending))
