"""The flags that describe APIs, and the plugins that they make."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from functools import cache, wraps
from typing import Any

import click
import httpx

from openapi_plugins import OpenAPIError, OpenAPIPlugin

from . import terminal

Command = Callable[..., Any]

_NAMED_SOURCE = re.compile(r"(?:([\w-]+)=)?(.*)", re.DOTALL)
_FLAGS = {
    "--server-url": ("URL", "The API's address, in place of the document's."),
    "--include": ("SELECTOR", "Only these operations: an id, tag, method, path or glob."),
    "--exclude": ("SELECTOR", "Leave these operations out."),
    "--credential": ("SCHEME=VARIABLE", "Take a security scheme's secret from an environment variable."),
    "--header": ("HEADER=VARIABLE", "Send a header from an environment variable."),
}
_HOW_TO_SIGN_IN = "Give a valid secret with --credential SCHEME=VARIABLE, or with --header HEADER=VARIABLE."
# The plugin's messages name its keywords, which are flags here.
_IN_FLAGS = {
    r"Download it first, or give an http_client=.*": f"{_HOW_TO_SIGN_IN} It goes only to the API's own origin.",
    r"give the plugin a server_url": "give its address with --server-url",
    r"^server_url\b": "--server-url",
    r"^credentials=": "--credential",
    r"\bauth=": "--header",
}


@dataclass(frozen=True)
class Apis:
    """With several documents, a flag's value begins with `NAME:` to say which it is for."""

    openapi: Sequence[str]
    server_url: Sequence[str]
    include: Sequence[str]
    exclude: Sequence[str]
    credential: Sequence[str]
    header: Sequence[str]

    async def load(self, *, ask_before_changes: bool = False) -> list[OpenAPIPlugin]:
        sources = [_NAMED_SOURCE.findall(source)[0] for source in self.openapi]
        names = {name for name, _ in sources if name}
        if not sources and any(vars(self).values()):
            raise click.UsageError(f"{', '.join(_FLAGS)} describe an API. Give its document with --openapi.")
        for flag in ("server_url", "credential", "header") if len(sources) > 1 else ():
            if any(value.partition(":")[0] not in names for value in getattr(self, flag)):
                raise click.UsageError(
                    f"With several documents, say which one --{flag.replace('_', '-')} is for: "
                    "name it as --openapi NAME=SOURCE, and begin the value with NAME:"
                )
        try:
            return [await self._load(name, source, names, ask_before_changes) for name, source in sources]
        except OpenAPIError as error:
            raise OpenAPIError(_in_flags(str(error))) from error

    async def _load(self, name: str, source: str, names: set[str], ask_before_changes: bool) -> OpenAPIPlugin:
        def own(values: Sequence[str]) -> list[str]:
            pairs = [value.split(":", 1) if value.partition(":")[0] in names else (name, value) for value in values]
            return [pair[-1] for pair in pairs if pair[0] == name]

        headers = _from_environment("--header", own(self.header))

        def add_headers(request: httpx.Request, metadata: object) -> None:
            request.headers.update(headers)

        @cache  # Once is enough.
        def advise() -> None:
            schemes = ", ".join(plugin.document.security_schemes) or "none"
            terminal.warn(f"The API {plugin.name} answered 401. {_HOW_TO_SIGN_IN} Its schemes: {schemes}.")

        with terminal.working("Reading the document"):
            plugin = await OpenAPIPlugin.load(
                source,
                name=name or None,
                server_url=next(reversed(own(self.server_url)), None),
                include=own(self.include) or None,
                exclude=own(self.exclude) or None,
                credentials=_from_environment("--credential", own(self.credential)),
                auth=add_headers if headers else None,
                response_reader=lambda request, response: advise() if response.status_code == 401 else None,
                paging=True,
                fields=True,
                requires_approval=lambda operation: ask_before_changes and not operation.is_safe,
            )
        return plugin


def api_flags(command: Command) -> Command:
    """Adds the flags, and hands them to the command as `apis`. The command declares `openapi` itself."""

    @wraps(command)
    def with_apis(openapi: str | Sequence[str], **arguments: Any) -> Any:
        flags = [arguments.pop(field.name) for field in fields(Apis)[1:]]
        return command(apis=Apis([openapi] if isinstance(openapi, str) else openapi, *flags), **arguments)

    decorated: Command = with_apis
    for flag, (metavar, text) in reversed(_FLAGS.items()):
        decorated = click.option(flag, metavar=metavar, help=text, multiple=True)(decorated)
    return decorated


openapi_flag = click.option(
    "--openapi", metavar="[NAME=]SOURCE", multiple=True, help="An OpenAPI document, by path or URL. May be repeated."
)


def secret_in(variable: str, flag: str) -> str:
    if secret := os.environ.get(variable, "").strip():
        return secret
    # What does not look like a variable's name may be the secret itself.
    if re.fullmatch(r"[A-Z][A-Z0-9_]*", variable):
        raise click.UsageError(f"The environment variable {variable}, which {flag} names, is not set.")
    raise click.UsageError(f"{flag} takes the name of an environment variable that is set, never the secret itself.")


def _from_environment(flag: str, values: Sequence[str]) -> dict[str, str]:
    if not all("=" in value for value in values):
        raise click.UsageError(f"{flag} takes {_FLAGS[flag][0]}, where VARIABLE is an environment variable's name.")
    return {name: secret_in(variable, flag) for name, variable in (value.split("=", 1) for value in values)}


def _in_flags(message: str) -> str:
    for keyword, flag in _IN_FLAGS.items():
        message = re.sub(keyword, flag, message)
    return message


def report_warnings(plugin: OpenAPIPlugin) -> None:
    if plugin.warnings:
        others = len(plugin.warnings) - 1
        last = _in_flags(plugin.warnings[-1])
        terminal.warn(last + (f" (`agent-pipeline openapi lint` lists {others} more)" if others else ""))
