"""What each model on Bedrock can do."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

from ..anthropic.abilities import CLAUDE_MODELS, ClaudeAbilities


@dataclass(frozen=True, kw_only=True)
class BedrockAbilities(ClaudeAbilities):
    """`thinking` and `binds_thinking` apply to Claude alone.

    Attributes:
        effort_style: Whose way of asking for reasoning it takes. `converse` is the API's own field.
        user_after_results: Whether the user may speak in the message that holds the results of tools.
        text_beside_calls: Whether an earlier answer may hold text beside its calls. If not, that text is left out.
        system_prompt: Whether it takes one. If not, the instructions open the conversation.
    """

    effort_style: Literal["claude", "nova", "openai", "converse"] = "claude"
    user_after_results: bool = True
    text_beside_calls: bool = True
    system_prompt: bool = True

    lessons: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        **ClaudeAbilities.lessons,
        r".*(tool result blocks cannot be provided in the same turn|role 'user' after role 'tool')": {
            "user_after_results": False
        },
        r".*tool use blocks cannot be provided in the same turn": {"text_beside_calls": False},
        r".*n't support system messages": {"system_prompt": False},
    }


MODELS: list[tuple[str, Mapping[str, Any]]] = [
    *CLAUDE_MODELS,
    ("^(?!.*claude)", {"effort_style": "converse"}),  # Also an ARN that does not name its model.
    (r"claude-3|claude-[a-z]+-4(-1)?-2025", {"output_schema": "never"}),
    (r"amazon\.nova", {"effort_style": "nova", "output_schema": "never"}),
    (r"openai\.", {"effort_style": "openai", "lowest_effort": "low"}),
    (r"meta\.llama", {"output_schema": "never", "forced_tool_choice": False}),
    (r"meta\.llama|mistral\.", {"user_after_results": False}),
]
