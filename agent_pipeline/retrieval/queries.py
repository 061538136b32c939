"""What is searched for, and how much of it."""

from agent_pipeline import ChatContext

from .words import storable

_LONGEST_QUERY = 2000


def request_of(ctx: ChatContext) -> str:
    """What the user has said in this run. A chat client that is called without an agent has only messages."""
    said = [message.text for message in ctx.input or ctx.messages if message.role == "user"]
    return "\n".join(said if ctx.input else said[-1:]).strip()


def check_sizes(**sizes: int) -> None:
    for name, size in sizes.items():
        if not isinstance(size, int) or size < 1:
            raise ValueError(f"{name}={size!r} must be a whole number from 1 up.")


def checked_query(query: str, limit: int) -> str:
    """Of a long query, the start and the end, since that is where the question stands around a pasted text."""
    if not isinstance(query, str):
        raise TypeError(f"A query is a string, not a {type(query).__name__}.")
    if not isinstance(limit, int) or limit < 0:
        raise ValueError(f"limit={limit!r} must be a whole number from 0 up.")
    query, half = query.strip(), _LONGEST_QUERY // 2
    return storable(query if len(query) <= _LONGEST_QUERY else f"{query[:half]} {query[-half:]}")
