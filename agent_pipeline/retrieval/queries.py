"""What is searched for, and how much of it."""

from agent_pipeline import ChatContext, Message
from agent_pipeline.kit import FROM_AGENT

from .words import storable

_LONGEST_QUERY = 2000
_RETRIEVED = "retrieved"


def retrieved(text: str) -> Message:
    """A message of retrieved text. It has the user's role, so its metadata keeps it from passing for the request."""
    return Message("user", text, metadata={_RETRIEVED: True})


def request_messages(ctx: ChatContext) -> list[Message]:
    """What this run was asked. A chat client that is called without an agent has only messages."""
    said = [message for message in ctx.input or ctx.messages if message.role == "user"]
    said = [message for message in said if _RETRIEVED not in message.metadata]
    return said if ctx.input else said[-1:]


def request_of(ctx: ChatContext) -> str:
    return "\n".join(message.text for message in request_messages(ctx)).strip()


def is_from_agent(ctx: ChatContext) -> bool:
    """Whether a calling model wrote the request, for an agent that is used as a tool."""
    return any(message.metadata.get(FROM_AGENT) for message in request_messages(ctx))


def check_sizes(**sizes: int) -> None:
    """Raise a `ValueError` that names a setting which is not a whole number from 1 up."""
    for name, size in sizes.items():
        if not isinstance(size, int) or size < 1:
            raise ValueError(f"{name}={size!r} must be a whole number from 1 up.")


def checked_query(query: str, limit: int) -> str:
    """Check the arguments. A long query keeps its start and end, where the question stands around a pasted text."""
    if not isinstance(query, str):
        raise TypeError(f"A query is a string, not a {type(query).__name__}.")
    if not isinstance(limit, int) or limit < 0:
        raise ValueError(f"limit={limit!r} must be a whole number from 0 up.")
    query, half = query.strip(), _LONGEST_QUERY // 2
    return storable(query if len(query) <= _LONGEST_QUERY else f"{query[:half]} {query[-half:]}")
