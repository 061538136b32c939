"""One run's part in a remote conversation."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from agent_pipeline import (
    AgentContext,
    AgentResponse,
    Charge,
    FinishReason,
    HeldSession,
    Message,
    Part,
    Reasoning,
    Text,
    ToolCall,
    Update,
    Usage,
)
from agent_pipeline.kit import END_OF_TEXT

_NOTE = "remote"
"""The key, in a session's notes, of a mapping from each remote agent's address to its conversation."""


def conversation_with(address: str, session: HeldSession) -> dict[str, Any]:
    return dict(session.notes.get(_NOTE, {}).get(address, {}))


async def forget_pending(session: HeldSession) -> None:
    """Strike the pending calls from the notes on all of a session's remote conversations."""
    if conversations := session.notes.get(_NOTE):
        await session.save_notes(**{_NOTE: {key: known | {"pending": []} for key, known in conversations.items()}})


class RemoteTurn:
    """Collects what a remote agent says, passes it to the listener, and keeps the session up to date.

    Attributes:
        conversation: The JSON values by which the remote agent knows the conversation. Empty in a new one.
        charges: What the remote agent's model calls have used, as far as it tells.
    """

    def __init__(self, ctx: AgentContext, address: str) -> None:
        assert ctx.run is not None
        self._session = ctx.run.session
        self.conversation = conversation_with(address, self._session)
        self.messages: list[Message] = []
        self.pending: Sequence[ToolCall] = ()
        self.charges: list[Charge] = []
        self.finish_reason: FinishReason = "stop"
        self.emit = ctx.emit
        self._address = address
        self._draft: list[str] = []
        self._thoughts: list[str] = []

    @property
    def can_wait(self) -> bool:
        """Whether the run can end with pending calls, to be resumed."""
        return self._session.can_wait

    @property
    def has_session(self) -> bool:
        """Whether the outermost run has a session, without which nobody can answer a question."""
        return self._session.is_stored

    async def remember(self, **changes: Any) -> None:
        """Note how the conversation stands, as soon as it is known, so that a crash does not lose it."""
        before, self.conversation = self.conversation, self.conversation | changes
        if self.conversation != before:
            if self._session.opening:  # The first message names the session's owner.
                await self._session.save(())
            known = {**self._session.notes.get(_NOTE, {}), self._address: self.conversation}
            await self._session.save_notes(**{_NOTE: known})

    async def write(self, text: str) -> None:
        """Pass on the next piece of the message that is being streamed."""
        self._draft.append(text)
        await self._tell(Text(text))

    async def think(self, text: str) -> None:
        """Pass on a piece of reasoning, or a note on progress."""
        self._thoughts.append(text)
        await self._tell(Reasoning(text))

    async def say(self, message: Message) -> None:
        """Save a whole message. Streamed text cannot be taken back, so a draft that differs is saved before it."""
        if not message.text.startswith("".join(self._draft)):
            await self.end_draft()
        heard = sum(map(len, self._draft))
        await self.record(message.with_parts([*self._take_thoughts(), *message.parts]))
        for part in message.parts:
            if isinstance(part, Text):
                part, heard = Text(part.text[heard:]), max(0, heard - len(part.text))
            await self._tell(part)

    async def ask_again(self, request: Message) -> None:
        """Save our request to repair the answer, after which the answer begins anew."""
        await self.record(request)
        await self.restart()

    async def restart(self) -> None:
        """Tell the listener that the answer begins anew, because the one so far was not valid."""
        await self.end_draft()
        if self.emit:
            await self.emit(Update(END_OF_TEXT, restarts=True))

    async def end_draft(self) -> None:
        """Save the text that was streamed so far as a message of its own."""
        await self.record(self._unfinished())

    def response(self) -> AgentResponse:
        unfinished = self._unfinished()
        return AgentResponse(
            [*self.messages, unfinished] if unfinished.text else self.messages,
            usage=sum((charge.usage for charge in self.charges), Usage()),
            charges=tuple(self.charges),
            finish_reason=self.finish_reason,
            status="needs_approval" if self.pending else "completed",
            pending=self.pending,
            sources=tuple({cited: None for message in self.messages for cited in message.citations}),
        )

    def _unfinished(self) -> Message:
        return Message("assistant", [*self._take_thoughts(), "".join(self._draft)] if any(self._draft) else ())

    def _take_thoughts(self) -> list[Reasoning]:
        thoughts, self._thoughts = "".join(self._thoughts), []
        return [Reasoning(thoughts)] if thoughts else []

    async def record(self, message: Message) -> None:
        """Save a message without passing it to the listener."""
        self._draft = []
        # An empty answer is kept for its metadata, unless it would hide an earlier text.
        if message.parts or (message.metadata and not self.messages):
            self.messages.append(message)
            await self._session.save([message])

    async def _tell(self, part: Part) -> None:
        if self.emit and not (isinstance(part, Text | Reasoning) and not part.text):
            await self.emit(Update(part))
