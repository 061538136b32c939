"""History stores by address, so that another process can open the same one."""

import json

from agent_pipeline import HistoryProvider, Message, SQLiteHistoryProvider


def open_store(address, **settings):
    if address.startswith("postgresql://"):
        from agent_providers.postgres import PostgresHistoryProvider

        return PostgresHistoryProvider(address, **settings)
    return SQLiteHistoryProvider(address, **settings)


class TwoMethodStore(HistoryProvider):
    """The least that a user can write."""

    def __init__(self):
        self.lines = {}

    async def get_messages(self, session):
        return [Message.from_dict(json.loads(line)) for line in self.lines.get(session, ())]

    async def save_messages(self, session, messages):
        self.lines.setdefault(session, []).extend([json.dumps(message.to_dict()) for message in messages])
