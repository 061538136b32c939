"""Reading a run's steps from its session, while a worker saves them."""

from __future__ import annotations

from agent_pipeline import Message
from agent_pipeline.kit import read_session
from agent_pipeline.stores import SQLHistoryProvider

from .records import RUN_ID, Record


class StepReader:
    def __init__(self, store: SQLHistoryProvider, record: Record) -> None:
        self._store = store
        self._record = record
        self._rows_seen = self._messages_seen = 0
        self._is_past_input = False

    async def read_new(self) -> list[Message]:
        """The messages that the run has saved since the last call, without its input."""
        record = self._record
        if (rows := await self._store.count_saved(record.session)) == self._rows_seen:
            return []
        session = await read_session(self._store, record.session, record.user)
        if session.start > self._messages_seen:  # A summary stands for messages that we have not read.
            await session.load_all()
        new = session.messages[self._messages_seen - session.start :]
        self._rows_seen, self._messages_seen = rows, self._messages_seen + len(new)
        steps = [message for message in new if message.metadata.get(RUN_ID) == record.id]
        if steps and not self._is_past_input:
            # The input is saved as a whole, after the results that close the calls of an earlier run.
            self._is_past_input = True
            closing = next((index for index, message in enumerate(steps) if message.role != "tool"), 0)
            return steps[closing + record.input_length :]
        return steps
