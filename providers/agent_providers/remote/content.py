"""Text and files, as the protocols take and give them."""

from __future__ import annotations

from collections.abc import Sequence

from agent_pipeline import AgentContext, Media, Message, Text


def encodable(text: str) -> str:
    """Replace each half of a surrogate pair by `?`, since the SDKs fail or hang on one."""
    return text.encode(errors="replace").decode()


def flatten(messages: Sequence[Message]) -> list[str | Media]:
    """Messages as parts of one from the user, which is all that these protocols take. Other roles are named."""
    parts: list[str | Media] = []
    for message in messages:
        if text := "\n".join(part.text for part in message.parts if isinstance(part, Text)):
            parts.append(encodable(text if message.role == "user" else f"{message.role}: {text}"))
        parts += [part for part in message.parts if isinstance(part, Media)]
    return parts


def added_context(ctx: AgentContext) -> list[str | Media]:
    """The instructions and messages that middleware has added, as parts to send before the input."""
    return [*([encodable(ctx.added_instructions)] if ctx.added_instructions else ()), *flatten(ctx.added_messages)]
