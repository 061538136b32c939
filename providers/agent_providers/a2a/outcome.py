"""What a run has used, what it cites and why it ended, which our server tells our client in a task's metadata."""

from __future__ import annotations

from dataclasses import asdict
from typing import Any, get_args

from pydantic.alias_generators import to_camel

from agent_pipeline import AgentResponse, Charge, Citation, FinishReason, Usage

from ..remote.content import encodable

OUTCOME = "agent_pipeline.outcome"
"""The key in the metadata. The names under it are in camel case, as A2A asks. The first release's are in snake case."""


def write_outcome(response: AgentResponse) -> dict[str, Any]:
    """Each model call is listed, since the price can depend on a call's size. A client's own prices stay private."""
    charges = [
        {"model": charge.model, "provider": charge.provider, "usage": _write_usage(charge.usage)}
        for charge in response.all_charges()
    ]
    outcome = {"usage": _write_usage(response.usage), "charges": charges, "finishReason": response.finish_reason}
    if response.status in ("completed", "needs_approval") and (citations := _write_citations(response)):
        outcome["citations"] = citations
    return {OUTCOME: outcome}


def read_citations(outcome: dict[str, Any]) -> tuple[Citation, ...]:
    return tuple(Citation(cited.get("url"), cited.get("title")) for cited in outcome.get("citations", ()))


def read_charges(outcome: dict[str, Any]) -> list[Charge]:
    listed = outcome.get("charges") or ([{"usage": outcome["usage"]}] if "usage" in outcome else [])
    return [Charge(each.get("model", ""), _read_usage(each["usage"]), each.get("provider", "")) for each in listed]


def read_finish_reason(outcome: dict[str, Any]) -> FinishReason:
    reason: Any = outcome.get("finishReason", outcome.get("finish_reason"))
    known: FinishReason = reason if reason in get_args(FinishReason) else "stop"
    return known


def _write_citations(response: AgentResponse) -> list[dict[str, str]]:
    """A source is named and not quoted, since its text has passed no guard on the agent's answers."""
    sources = {(cited.url, cited.title): None for message in response.messages for cited in message.citations}
    named = [{"url": url, "title": title} for url, title in sources if url or title]
    return [{key: encodable(value) for key, value in source.items() if value} for source in named]


def _write_usage(usage: Usage) -> dict[str, int]:
    return {to_camel(name): count for name, count in asdict(usage).items()}


def _read_usage(counts: dict[str, Any]) -> Usage:
    return Usage(*(int(counts.get(to_camel(name), counts.get(name, 0))) for name in Usage.__dataclass_fields__))
