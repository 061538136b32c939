"""Things that hold connections."""

from typing import Self


class Closing:
    """Usable with `async with`, which ends in `aclose`."""

    async def aclose(self) -> None:
        """Release what is held."""

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        await self.aclose()


async def close(resource: object) -> None:
    """Close a client or agent if it can be closed. Layers hold nothing but what they wrap."""
    if aclose := getattr(resource, "aclose", None):
        await aclose()
    elif inner := getattr(resource, "inner", None):
        await close(inner)
