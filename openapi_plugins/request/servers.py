"""The base URL of a call."""

from __future__ import annotations

import re
from collections.abc import Mapping

import httpx

from agent_pipeline import ToolError

from ..document.model import Operation, Server, ServerVariable
from ..document.paths import PLACEHOLDER
from ..schemas.views import Schema
from ..urls import http_url, origin

_BARE_HOST = re.compile(r"(localhost|([\w{}-]+\.)+[A-Za-z]{2,}|\d+(\.\d+){3})(:[\w{}]+)?(/|$)")
_ORIGIN = re.compile(r"[^/]*//[^/]*")


def server_of(operation: Operation, override: str | None, document_url: str | None) -> Server | None:
    """The server with an absolute URL, if there is one."""
    declared = operation.servers[0] if operation.servers else Server("/")
    url = override or declared.url
    if _BARE_HOST.match(url):
        url = f"//{url}"
    variables = {name: declared.variables.get(name, ServerVariable()) for name in PLACEHOLDER.findall(url)}
    example = _filled(url, {name: "1" if each.default is None else each.default for name, each in variables.items()})
    if "://" in example:
        return Server(url, variables) if http_url(example) else None
    if example.startswith("//"):
        return Server(f"{httpx.URL(document_url).scheme if document_url else 'https'}:{url}", variables)
    if not document_url or (url.startswith("{") and any(each.default is None for each in variables.values())):
        return None
    # Not by joining URLs, which would escape the braces.
    start = _ORIGIN.findall(document_url)[0] if example.startswith("/") else document_url.rpartition("/")[0] + "/"
    return Server(start + url, variables)


def variable_schema(server: Server, name: str) -> Schema:
    """Without `enum`, a value may have only the delimiters that the default has."""
    variable = server.variables[name]
    schema: Schema = {"type": "string", "description": variable.description or "A part of the server's address."}
    if variable.default is not None:
        schema["default"] = variable.default
    if variable.enum:
        return schema | {"enum": variable.enum}
    if f":{{{name}}}" in server.url:
        return schema | {"pattern": "^[1-9][0-9]{0,4}$"}
    delimiters = "".join(mark for mark in "/:" if mark in (variable.default or ""))
    return schema | {"pattern": f"^[A-Za-z0-9._~{delimiters}-]{'*' if variable.default == '' else '+'}$"}


def base_url(server: Server, fixed: Mapping[str, str], given: Mapping[str, str], *, has_credentials: bool) -> httpx.URL:
    """`fixed` values come from the program, and `given` ones, which fit their schemas, from the model."""
    trusted = {name: variable.default or "" for name, variable in server.variables.items()} | dict(fixed)
    trusted |= {name: value for name, value in given.items() if server.variables[name].enum}
    free = {name: value for name, value in given.items() if value != trusted[name]}
    text = _filled(server.url, trusted | free)
    if not (url := http_url(text)) or (free and (".." in url.host or {".", ".."} & {*text.split("/")})):
        names = ", ".join(free or server.variables)
        raise ToolError(
            f"With this value of {names}, the server's address is not valid. The program can set server_url."
        )
    usual = _filled(server.url, trusted)
    if _origin_of(text) != _origin_of(usual):
        moving = [
            name for name in free if _origin_of(_filled(server.url, trusted | {name: free[name]})) != _origin_of(usual)
        ]
        for name in moving:
            if _is_in_path(name, server.url, trusted):
                raise ToolError(f"{name} is a part of the server's path, and cannot change its host.")
        if has_credentials:
            raise ToolError(
                f"{', '.join(moving)} cannot be set, since credentials would go to a host that the document does not "
                "list. Leave it out. The program can set it, with fixed_arguments or server_url."
            )
    return url


def _origin_of(text: str) -> object:
    return origin(url) if (url := http_url(text)) else text


def _is_in_path(name: str, template: str, values: Mapping[str, str]) -> bool:
    """As in `https://example.com{basePath}`, where `.evil.test` would be a longer host."""
    before = _filled(template.partition(f"{{{name}}}")[0], values)
    host = _ORIGIN.match(_filled(template, values))
    return bool(host and before.partition("//")[2] and len(before) >= host.end())


def _filled(template: str, values: Mapping[str, str]) -> str:
    return PLACEHOLDER.sub(lambda match: values[match[1]], template)
