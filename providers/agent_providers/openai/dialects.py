"""Where the services that speak Chat Completions differ."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, Literal

import httpx

from agent_pipeline.kit.vendor import WEB_IMAGES, Abilities, MediaRules, MessageRules, Vendor

from .chat_writer import write
from .platform import OPENAI

_RULES = MessageRules(
    write,
    MediaRules(WEB_IMAGES | {"audio/wav", "audio/mpeg", "application/pdf"}, WEB_IMAGES),
    re.compile(r".{1,40}"),
    text_as_it_is=True,
)
_UNKNOWN_FIELD = r"(?=.*(unrecognized|unknown|unsupported|not permitted|not allowed))"
_IMAGES_ONLY = MediaRules(WEB_IMAGES, WEB_IMAGES)


@dataclass(frozen=True, kw_only=True)
class ChatAbilities(Abilities):
    """What a model behind Chat Completions can do.

    Attributes:
        free_turns: Whether the roles may come in any order. The chat templates of some open models want one system
            message at most, and then the user and the assistant in turn.
        token_limit: The name of the field for `max_output_tokens`.
        stream_options: Whether it may be asked for the usage of a stream. Mistral refuses the question.
    """

    free_turns: bool = True
    token_limit: Literal["max_completion_tokens", "max_tokens"] = "max_completion_tokens"
    stream_options: bool = True

    lessons: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        **Abilities.lessons,
        r".*(roles must alternate|system message must be at the beginning|successive user)": {"free_turns": False},
        _UNKNOWN_FIELD + r"(?!.*use .max_completion_tokens).*max_completion_tokens": {"token_limit": "max_tokens"},
        r".*use .max_completion_tokens. instead": {"token_limit": "max_completion_tokens"},
        _UNKNOWN_FIELD + r".*stream_options": {"stream_options": False},
    }


@dataclass(frozen=True)
class Dialect:
    """One service's way with the API.

    Attributes:
        provider: Its name in telemetry.
        models: Patterns of its models' names, each with the `ChatAbilities` in which they differ from the default.
        user_after_results: Whether a user may speak right after a tool.
    """

    provider: str
    service: Vendor
    rules: MessageRules = _RULES
    models: Sequence[tuple[str, Mapping[str, Any]]] = ()
    user_after_results: bool = True


STANDARD = Dialect("openai", OPENAI)
DEEPSEEK = Dialect(
    "deepseek",
    Vendor("DeepSeek", "https://api.deepseek.com", "DEEPSEEK"),
    # In thinking mode it refuses calls that come without reasoning, as another vendor's do.
    replace(_RULES, write=partial(write, beside_calls={"reasoning_content": ""}), media=_IMAGES_ONLY),
    models=[
        ("", {"token_limit": "max_tokens"}),
        ("", {"output_schema": "never", "forced_tool_choice": False}),  # They think by default, which rules that out.
        ("deepseek-chat", {"forced_tool_choice": True}),
    ],
)
GROQ = Dialect(
    "groq",
    Vendor("Groq", "https://api.groq.com/openai/v1", "GROQ"),
    replace(_RULES, media=_IMAGES_ONLY),
    models=[("", {"output_schema": "without tools"})],
)
MISTRAL = Dialect(
    "mistral_ai",
    Vendor("Mistral", "https://api.mistral.ai/v1", "MISTRAL"),
    replace(_RULES, media=_IMAGES_ONLY, call_id=re.compile(r"[A-Za-z0-9]{9}"), strict_turns=True),
    models=[("", {"token_limit": "max_tokens", "stream_options": False})],
    user_after_results=False,
)
OLLAMA = Dialect(
    "ollama",
    Vendor("Ollama", "http://localhost:11434/v1", "OLLAMA", needs_key=False),
    replace(_RULES, media=MediaRules(WEB_IMAGES - {"image/gif"})),
    # Its grammar for a schema would keep the model from calling tools.
    models=[("", {"token_limit": "max_tokens", "output_schema": "without tools"})],
)
OPENROUTER = Dialect("openrouter", Vendor("OpenRouter", "https://openrouter.ai/api/v1", "OPENROUTER"))
_BY_ADDRESS = {httpx.URL(dialect.service.url).netloc: dialect for dialect in (DEEPSEEK, GROQ, MISTRAL, OPENROUTER)}


def dialect_at(url: httpx.URL) -> Dialect:
    return OLLAMA if url.port == httpx.URL(OLLAMA.service.url).port else _BY_ADDRESS.get(url.netloc, STANDARD)
