"""Reading a run's steps from its session, while a worker saves them."""

from __future__ import annotations

from agent_pipeline import Message
from agent_pipeline.kit import conversation_in, record_in
from agent_pipeline.stores import SQLHistoryProvider

from .records import RUN_ID, Record


class StepReader:
    """With `nested`, it also reads the session's threads: a workflow's steps, and agents that are used as tools."""

    def __init__(self, store: SQLHistoryProvider, record: Record, *, nested: bool) -> None:
        self._store = store
        self._record = record
        self._nested = nested
        self._rows_seen = self._messages_seen = self._inputs_seen = 0

    async def read_new(self) -> list[Message]:
        """The messages that the run has saved since the last call, without its input."""
        rows = await self._store.rows_from(self._record.session, self._rows_seen)
        self._rows_seen += len(rows)
        readable = iter(await self._decoded(conversation_in(rows)))
        steps: list[Message] = []
        for row in rows:
            is_ours = row.metadata.get(RUN_ID) == self._record.id
            if (record := record_in(row)) is None:
                message = next(readable)
                steps += [message] if is_ours and self._is_past_input(message) else []
            elif is_ours and self._nested:
                inner = map(Message.from_dict, record.get("messages", ()))
                steps += [message.with_metadata(thread=record["thread"]) for message in inner]
        return steps

    async def _decoded(self, messages: list[Message]) -> list[Message]:
        """A store that rewrites what it saves, as by encrypting it, undoes that only in its `get_messages`."""
        start, self._messages_seen = self._messages_seen, self._messages_seen + len(messages)
        if not (messages and self._store.encodes_messages):
            return messages
        view = (await self._store.overridden_view(self._record.session) or [])[start : self._messages_seen]
        return view if len(view) == len(messages) else messages

    def _is_past_input(self, message: Message) -> bool:
        """A run's first messages are the results that close the calls of an earlier run, and then its input."""
        if self._inputs_seen == self._record.input_length:
            return True
        if self._inputs_seen or message.role != "tool":
            self._inputs_seen += 1
        return False
