"""What the command prints when a turn has ended."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from agent_pipeline import AgentResponse, Usage

from . import terminal
from .documents import source_name


def print_response(response: AgentResponse, session: str | None, *, as_json: bool, was_shown: bool) -> None:
    if as_json:
        terminal.write_json(_as_dict(response, session))
    elif not was_shown:
        terminal.write(response.text)
    if sources := dict.fromkeys(map(source_name, response.sources)):
        terminal.note(f"Sources: {', '.join(sources)}")
    if response.finish_reason not in ("stop", "tool_calls"):
        terminal.warn(f"The answer ended early: {response.finish_reason}.")


def usage_line(responses: Sequence[AgentResponse]) -> str:
    usage = sum((response.usage for response in responses), Usage())
    if not usage.total_tokens:
        return "Tokens: none reported."
    cached = f" ({usage.cached_tokens:,} cached)" if usage.cached_tokens else ""
    reasoning = f" ({usage.reasoning_tokens:,} reasoning)" if usage.reasoning_tokens else ""
    charges = [charge for response in responses for charge in response.all_charges()]
    if unpriced := dict.fromkeys(charge.model or "the model" for charge in charges if charge.cost is None):
        cost = f"unknown, with no price for {', '.join(unpriced)}"
    else:
        dollars = sum(charge.cost or 0 for charge in charges)
        cost = f"${dollars:,.{6 if dollars < 0.01 else 4}f}"
    return f"Tokens: {usage.input_tokens:,} in{cached}, {usage.output_tokens:,} out{reasoning}. Cost: {cost}."


def _as_dict(response: AgentResponse, session: str | None) -> dict[str, Any]:
    return {
        "text": response.text,
        "status": response.status,
        "finish_reason": response.finish_reason,
        "session": session,
        "usage": asdict(response.usage),
        "cost": None if response.cost is None else float(response.cost),
        "messages": [message.to_dict() for message in response.messages],
        "sources": [asdict(hit) for hit in response.sources],
    }
