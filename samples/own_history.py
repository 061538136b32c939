"""A history store of your own, with a file for each session. Two methods give you approvals, state and resume."""

import asyncio
import json
import os
from collections.abc import Sequence
from hashlib import sha256
from pathlib import Path

from agent_pipeline import Agent, HistoryProvider, Message, tool
from agent_pipeline.testing import check_history


class FolderHistory(HistoryProvider):
    """For one process. To share the folder between several, also write `lock`."""

    def __init__(self, folder: str) -> None:
        self.folder = Path(folder)
        self.folder.mkdir(exist_ok=True)

    async def get_messages(self, session: str) -> Sequence[Message]:
        path = self._path(session)
        lines = await asyncio.to_thread(lambda: path.read_bytes().splitlines() if path.exists() else [])
        # A line without its closing mark was cut off by a crash, so that step was never saved.
        return [Message.from_dict(row) for line in lines if line.endswith(b"\t") for row in json.loads(line)]

    async def save_messages(self, session: str, messages: Sequence[Message]) -> None:
        def append() -> None:
            with self._path(session).open("a") as file:
                file.write("\n" + json.dumps([message.to_dict() for message in messages]) + "\t")
                file.flush()
                os.fsync(file.fileno())

        await asyncio.to_thread(append)

    def _path(self, session: str) -> Path:
        return self.folder / sha256(session.encode()).hexdigest()  # A session's id may hold any character.


@tool(requires_approval=True)
def refund(order: int) -> str:
    """Refund an order."""
    return f"Order {order} was refunded."


def new_agent() -> Agent:
    return Agent("openai:gpt-6.2-sol", tools=[refund], context_providers=[FolderHistory("sessions")])


async def main() -> None:
    await check_history(FolderHistory("checks"))
    response = await new_agent().run("Refund order 7", session="ada-1")
    decisions = {call.id: input(f"Run {call.name} {call.arguments}? ") == "yes" for call in response.pending}
    async with new_agent().stream_resume("ada-1", decisions) as stream:
        async for update in stream:
            print(update.text, end="", flush=True)


asyncio.run(main())
