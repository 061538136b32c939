"""The error of this package."""

from collections.abc import Iterable

from agent_pipeline import AgentError

MOST_PROBLEMS = 10  # In the message that refuses a call.
_MOST_CHOICES = 30


class OpenAPIError(AgentError, ValueError):
    """A document cannot be read, or an option does not fit it."""


def choices(wrong: str, known: Iterable[str]) -> str:
    """A sentence that leads from a wrong name to the right one."""
    from difflib import get_close_matches

    names = list(dict.fromkeys(known))
    if close := get_close_matches(wrong[:100], names, 1, 0.75):
        return f"Did you mean {close[0]!r}?"
    more = ", ..." if len(names) > _MOST_CHOICES else ""
    return f"Known: {', '.join(names[:_MOST_CHOICES])}{more}." if names else "There are none."
