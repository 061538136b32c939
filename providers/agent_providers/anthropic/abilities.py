"""What each Claude model can do, and how it is asked to think. This holds at Anthropic, on Bedrock and on Vertex AI."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import takewhile
from typing import Any, ClassVar, Literal

from agent_pipeline import ChatContext, Reasoning
from agent_pipeline.kit.vendor import Abilities, Json

BINDING_BETA = "thinking-binding-controls-2026-08-01"
DEFAULT_MAX_TOKENS = 16_000
_SMALLEST_BUDGET = 1024
_BUDGETS = {"minimal": _SMALLEST_BUDGET, "low": 2048, "medium": 6000, "high": 12_000, "xhigh": 24_000, "max": 48_000}


def _claude(versions: str) -> str:
    """The pattern for names such as `claude-3-7-sonnet` and `claude-opus-4-5-20251101`. A date is no minor version."""
    return rf"claude-([a-z]+-)?({versions})(?![-.]?\d\b|\d)"


_BEFORE_5_1 = {"forced_tool_choice": True, "binds_thinking": False}
_BEFORE_5 = _BEFORE_5_1 | {"lowest_effort": "none"}
_BEFORE_4_7 = _BEFORE_5 | {"temperature": True}
_BEFORE_4_6 = _BEFORE_4_7 | {"thinking": "budget"}
CLAUDE_MODELS: list[tuple[str, Mapping[str, Any]]] = [
    ("^(?!.*claude)", _BEFORE_4_6),  # Other makers' servers speak the API as it used to be.
    (_claude(r"[23]([-.]\d)?|4([-.][0-5])?"), _BEFORE_4_6),
    (_claude(r"4[-.]6"), _BEFORE_4_7),
    (_claude(r"4[-.][7-9]"), _BEFORE_5),
    (_claude(r"5([-.]0)?"), _BEFORE_5_1),
    (r"claude-haiku-5[-.]5", {"forced_tool_choice": True}),
]


@dataclass(frozen=True, kw_only=True)
class ClaudeAbilities(Abilities):
    """The defaults are those of the newest models. `CLAUDE_MODELS` says how others differ.

    Attributes:
        thinking: Whether it is given a budget of tokens, or adapts its thinking to an effort.
        binds_thinking: Whether its thinking holds only while the instructions, tools and messages before it stay.
    """

    forced_tool_choice: bool = False
    temperature: bool = False
    lowest_effort: Literal["none", "minimal", "low"] = "low"
    thinking: Literal["budget", "adaptive"] = "adaptive"
    binds_thinking: bool = True

    lessons: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        **Abilities.lessons,
        r".*thinking.type.enabled.* not supported": {"thinking": "adaptive"},
        r".*adaptive thinking is not supported": {"thinking": "budget"},
        r".*bound to a different conversation": {"binds_thinking": True},
        r"(?!.*bound to a).*(block_binding|thinking-binding-controls|invalid beta flag)": {"binds_thinking": False},
    }

    def thinking_settings(self, ctx: ChatContext, vendor: str, has_thought: bool) -> tuple[Json | None, str | None]:
        """The fields `thinking` and `effort`. `has_thought` says whether the request holds earlier thinking."""
        thinking, effort = self._asked_for(ctx, vendor)
        if self.binds_thinking and has_thought:
            # Retrieval, memory, compaction and tool search all change what came before. Without this, that is a 400.
            binding = {"block_binding": {"prefix_mismatch_behavior": "drop_block"}}
            thinking = (thinking or {"type": "adaptive"}) | binding
        return thinking, effort

    def _asked_for(self, ctx: ChatContext, vendor: str) -> tuple[Json | None, str | None]:
        effort = ctx.options.reasoning_effort
        if effort is None:
            return None, None
        if effort == "none":  # Most of the models that think unasked cannot be told not to.
            return None, None if self.lowest_effort == "none" else "low"
        if self.thinking == "adaptive":
            return {"type": "adaptive", "display": "summarized"}, "low" if effort == "minimal" else effort
        if effort not in _BUDGETS:
            raise ValueError(f"reasoning_effort={effort!r} is not one of: none, {', '.join(_BUDGETS)}.")
        max_tokens = ctx.options.max_output_tokens or DEFAULT_MAX_TOKENS
        is_forced = ctx.tools and ctx.options.tool_choice not in (None, "auto", "none")
        if is_forced or max_tokens <= _SMALLEST_BUDGET or _began_without_thinking(ctx, vendor):
            return None, None
        budget = max(min(_BUDGETS[effort], max_tokens * 3 // 4), _SMALLEST_BUDGET)
        return {"type": "enabled", "budget_tokens": budget}, None


def _began_without_thinking(ctx: ChatContext, vendor: str) -> bool:
    """A budget cannot be switched on in the middle of a tool loop, as after a change of vendor."""
    loop = list(takewhile(lambda message: message.role in ("assistant", "tool"), reversed(ctx.messages)))
    reasoning = (part for message in loop for part in message.parts if isinstance(part, Reasoning))
    return bool(loop) and not any(vendor in (part.vendor_data or ()) for part in reasoning)
