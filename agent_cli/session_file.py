"""The SQLite file in which the command keeps conversations, and the flags that each was last held with."""

from __future__ import annotations

import json
import sqlite3
from contextlib import closing
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any, NamedTuple

import click

from agent_pipeline import Message, SQLiteHistoryProvider

DATA_FOLDER = Path(click.get_app_dir("agent-pipeline"))

# The history has no method that tells when a session was used, so these read the tables of its storage format.
_LISTING = """
SELECT id, updated, (
    SELECT message FROM agent_messages WHERE session = s.id AND json_extract(message, '$.role') = 'user'
    ORDER BY position LIMIT 1
) FROM (SELECT id, updated FROM agent_sessions WHERE length > 0 ORDER BY updated DESC LIMIT :limit) AS s
ORDER BY updated DESC
"""
# A server may share the file, so sessions with the command's record come first. Those of older releases have none.
_LAST = """
SELECT session, 1, json_extract(record, '$.answered') FROM agent_records WHERE id LIKE '["command",%' UNION ALL
SELECT id, 0, updated FROM agent_sessions WHERE owner IS NULL AND length > 0
ORDER BY 2 DESC, 3 DESC LIMIT 1
"""


@dataclass(frozen=True)
class ChatSettings:
    """What `--continue` takes over.

    Attributes:
        tool_flags: The names of the flags that gave tools. Their values are never taken from a file, since they
            say what to run and where to send secrets.
        answered: When the last turn ended, in seconds since 1970.
    """

    model: str | None = None
    instructions: str | None = None
    options: dict[str, Any] = field(default_factory=dict)
    agent: str | None = None
    tool_flags: list[str] = field(default_factory=list)
    answered: float = 0


class ListedSession(NamedTuple):
    name: str
    updated: float
    opening: str


class SessionFile:
    """Nothing here makes the file until there is something to save."""

    def __init__(self, path: Path | None) -> None:
        self.path = (path or DATA_FOLDER / "sessions.db").expanduser()
        self.history = SQLiteHistoryProvider(self.path)

    async def listing(self, limit: int | None = None) -> list[ListedSession]:
        """The newest first."""
        return [
            ListedSession(name, updated, Message.from_dict(json.loads(first)).text if first else "")
            for name, updated, first in await self._rows(_LISTING, limit=limit or -1)
        ]

    async def names(self) -> list[str]:
        return await self.history.list_sessions() if self.path.exists() else []

    async def last(self) -> str:
        for name, *_ in await self._rows(_LAST):
            return str(name)
        raise click.UsageError(f"There is no conversation yet in {self.path}.")

    async def settings(self, session: str) -> ChatSettings | None:
        record = await self.history.get_record(("command", session)) if self.path.exists() else None
        known = {each.name for each in fields(ChatSettings)}
        return ChatSettings(**{name: record[name] for name in known & record.keys()}) if record else None

    async def save_settings(self, session: str, settings: ChatSettings) -> None:
        """As a record beside the session, which is deleted with it."""
        key, record = ("command", session), asdict(settings)
        if await self.history.add_record(session, key, record) != record:
            async with self.history.hold_lock(session):
                await self.history.replace_record(session, key, record)

    async def _rows(self, statement: str, **values: Any) -> list[Any]:
        if not self.path.exists():
            return []
        await self.history.list_sessions(limit=1)  # This refuses a file that is damaged, or of a newer format.
        with closing(sqlite3.connect(self.path)) as connection:
            return connection.execute(statement, values).fetchall()


def make_data_folder() -> None:
    """Other users must not read it, since it holds conversations."""
    DATA_FOLDER.mkdir(mode=0o700, parents=True, exist_ok=True)
    DATA_FOLDER.chmod(0o700)  # An index or an older release may have made it.
