"""`agent-pipeline models`, and the model that is used when none is named."""

from __future__ import annotations

import json
import os
from importlib.metadata import entry_points
from pathlib import Path

import click

from . import terminal

_VARIABLE = "AGENT_PIPELINE_MODEL"
_KEYS = {
    "anthropic": ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"),
    "azure": ("AZURE_OPENAI_API_KEY", "AZURE_OPENAI_AD_TOKEN"),
    "bedrock": ("AWS_BEARER_TOKEN_BEDROCK", "AWS_ACCESS_KEY_ID", "AWS_PROFILE"),
    "deepseek": ("DEEPSEEK_API_KEY",),
    "gemini": ("GEMINI_API_KEY", "GOOGLE_API_KEY"),
    "groq": ("GROQ_API_KEY",),
    "local": (),
    "mistral": ("MISTRAL_API_KEY",),
    "ollama": (),
    "openai": ("OPENAI_API_KEY",),
    "openai-responses": ("OPENAI_API_KEY",),
    "openrouter": ("OPENROUTER_API_KEY",),
    "vertex": ("GOOGLE_APPLICATION_CREDENTIALS",),
}
# With no model named, the first of these whose key is set is used.
_USUAL_MODELS = {"openai": "gpt-6.2-sol", "anthropic": "claude-sonnet-5-6", "gemini": "gemini-4-hydrogen"}
_CHOICES = (
    "Choose a model: set a key such as OPENAI_API_KEY (see `agent-pipeline models`),",
    "or name one on your own server, as with -m ollama:NAME,",
    "or run one here with -m local: (needs the 'local' extra, downloads 6 GB once).",
)


@click.command()
@terminal.json_flag
def models(as_json: bool) -> None:
    """List the vendors of models, and which of their keys are set.

    A model is named as PREFIX:NAME, where NAME is the vendor's own name for it. No key is shown or sent anywhere.
    """
    vendors = [
        {
            "prefix": prefix,
            "example": _example(prefix),
            "variables": _KEYS.get(prefix),
            "key_set": bool(_set_key(prefix)),
        }
        for prefix in _prefixes()
    ]
    default, reason = _default() or (None, "")
    if as_json:
        terminal.write_json({"default": default, "vendors": vendors})
        return
    terminal.table(("Model", "Key", "Variable"), [(_example(prefix), *_key_status(prefix)) for prefix in _prefixes()])
    terminal.note(f"The default is {default}, since {reason}." if default else f"No default. {_VARIABLE} sets one.")


def default_model() -> str:
    """The model for a command that names none. If there is none, this prints the choices and ends the command."""
    if found := _default():
        model, reason = found
        if not _value(_VARIABLE):
            terminal.note(f"Using {model}, since {reason}. -m or {_VARIABLE} chooses another.")
        return model
    for line in _CHOICES:
        terminal.note(line, style="none")
    raise click.exceptions.Exit(2)


def complete_model(ctx: click.Context, parameter: click.Parameter, begun: str) -> list[str]:
    names = (f"{prefix}:{_USUAL_MODELS.get(prefix, '')}" for prefix in _prefixes())
    return [name for name in names if name.startswith(begun)]


def _default() -> tuple[str, str] | None:
    """The model, and the reason for it."""
    if model := _value(_VARIABLE):
        return model, f"{_VARIABLE} names it"
    # A local model comes before any key, so that someone who uses one is not switched to a vendor unasked.
    if _is_local_model_downloaded():
        return "local:", "it is downloaded"
    for prefix in _USUAL_MODELS:
        if variable := _set_key(prefix):
            return _example(prefix), f"{variable} is set"
    return None


def _is_local_model_downloaded() -> bool:
    try:
        from huggingface_hub import try_to_load_from_cache
    except ImportError:
        return False
    from agent_providers.local import LocalClient

    index = try_to_load_from_cache(LocalClient().model, "model.safetensors.index.json")
    if not isinstance(index, str):
        return False
    weights = json.loads(Path(index).read_bytes())["weight_map"].values()
    return all(Path(index).with_name(name).exists() for name in set(weights))


def _prefixes() -> list[str]:
    return sorted(entry_points(group="agent_pipeline.clients").names)


def _example(prefix: str) -> str:
    return "local:" if prefix == "local" else f"{prefix}:{_USUAL_MODELS.get(prefix, 'NAME')}"


def _key_status(prefix: str) -> tuple[str, str]:
    if variable := _set_key(prefix):
        return "set", variable
    if variables := _KEYS.get(prefix):
        has_other_logins = prefix in ("bedrock", "vertex")
        return "not set", f"{variables[0]}, or the cloud's own login" if has_other_logins else variables[0]
    return "none needed" if prefix in _KEYS else "unknown", ""


def _set_key(prefix: str) -> str | None:
    return next(filter(_value, _KEYS.get(prefix, ())), None)


def _value(variable: str) -> str:
    return os.environ.get(variable, "").strip()
