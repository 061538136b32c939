"""One module for each contender, written as its own documentation advises. Each has a class `Adapter`."""

from collections.abc import AsyncIterator, Sequence
from typing import Any, Protocol


class Contender(Protocol):
    def history(self, pairs: Sequence[tuple[str, str]]) -> list[Any]:
        """The contender's own messages for these (role, text) pairs. This is not timed."""

    async def run(self, prompt: str, history: Sequence[Any] = ()) -> str: ...

    def stream(self, prompt: str) -> AsyncIterator[str]: ...

    def keep_conversations_in(self, folder: str) -> None:
        """Set up the contender's own store on disk, for `chat`."""

    async def chat(self, prompt: str, session: str) -> str: ...
