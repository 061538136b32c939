"""`-o NAME VALUE`: options for the model."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from typing import Any

import click

from agent_pipeline import ChatOptions

from . import terminal

_TYPES: dict[str, click.ParamType[Any]] = {
    "temperature": click.FloatRange(0, 100),
    "max_output_tokens": click.IntRange(1),
    "reasoning_effort": click.STRING,
    "tool_choice": click.STRING,
}
_ALIASES = {"max_tokens": "max_output_tokens"}


class TakesOptions(click.Command):
    """A command that takes `-o NAME=VALUE` as well as `-o NAME VALUE`."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        pairs = zip(["", *args], args, strict=False)
        words = [arg.split("=", 1) if before in ("-o", "--option") else [arg] for before, arg in pairs]
        return super().parse_args(ctx, [word for group in words for word in group])


def option_values(pairs: Iterable[tuple[str, str]]) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for given, text in pairs:
        name = given.replace("-", "_")
        if (name := _ALIASES.get(name, name)) in _TYPES:
            try:
                values[name] = _TYPES[name].convert(text, None, None)
            except click.BadParameter as error:
                raise click.UsageError(f"-o {given}: {error.message}") from error
            continue
        for meant in get_close_matches(name, [*_TYPES, *_ALIASES], n=1, cutoff=0.85):
            terminal.warn(f"The option {given} goes to the vendor as it is. Did you mean {meant}?")
        try:
            values[given] = json.loads(text)
        except ValueError:
            values[given] = text
    return values


def chat_options(values: Mapping[str, Any]) -> ChatOptions:
    """What `ChatOptions` has no field for is the vendor's own."""
    own = {name: value for name, value in values.items() if name in _TYPES}
    return ChatOptions(**own, extra={name: value for name, value in values.items() if name not in own})
