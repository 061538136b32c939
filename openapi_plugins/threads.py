"""Work that grows with a document or an answer runs in a thread, so that it holds up no other run."""

from collections.abc import Callable
from typing import TypeVar, TypeVarTuple

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")


async def in_thread(work: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
    """A caller that is cancelled does not wait for the work, which must therefore have no effect."""
    import anyio  # Only here, since a program that only reads documents does not need it.

    return await anyio.to_thread.run_sync(work, *arguments, abandon_on_cancel=True)
