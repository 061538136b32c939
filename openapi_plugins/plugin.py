"""A document as a set of tools."""

from __future__ import annotations

from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Self, Unpack

import httpx

from agent_pipeline.kit import Closing
from agent_pipeline.kit.http import ConnectionPool

from .api import Api
from .document.loading import Source, StrPath, load_document, parse_openapi
from .document.model import OpenAPIDocument, Operation, find_operation
from .document.paths import PLACEHOLDER
from .errors import OpenAPIError, choices
from .exchange.credentials import configured
from .exchange.logins import Logins
from .naming import plugin_name, tool_names
from .options import DEFAULT_TIMEOUT, OpenAPIOptions
from .paging.settings import Paging
from .request.builder import NO_SERVER
from .selection import select, settings_by_index
from .threads import in_thread
from .tool import OpenAPITool
from .urls import parse_http_url


class OpenAPIPlugin(Closing):
    """The operations of an OpenAPI document as tools. Any number of agents and runs can share one.

    Args:
        source: A parsed document, or a path, an open file, bytes or a dict. For a URL, use `load`.
        root: The folder that the document's references to files must stay in.
        **options: See `OpenAPIOptions`.

    Attributes:
        name: The start of each tool's name.
        document: The parsed document. To change the tools, edit it before the plugin is made.
        tools: One for each chosen operation, named `<plugin>-<operation>`.
        warnings: What was skipped or mended, each as `place: message`.

    Raises:
        OpenAPIError: The document cannot be read, or an option does not fit it.
    """

    def __init__(
        self, source: OpenAPIDocument | Source, *, root: StrPath | None = None, **options: Unpack[OpenAPIOptions]
    ) -> None:
        _check_options(options)
        self.document = source if isinstance(source, OpenAPIDocument) else parse_openapi(source, root=root)
        self.name = plugin_name(options.get("name"), self.document.info.title)
        self.warnings = list(self.document.warnings)
        self._api = Api(self.document, options)
        operations = [_snapshot(operation) for operation in self.document.operations]
        include = options.get("include")
        chosen = select("include", True if include is None else include, operations, self.warnings)
        chosen -= select("exclude", options.get("exclude"), operations, self.warnings)
        guarded = select("requires_approval", options.get("requires_approval"), operations, self.warnings)
        keyed = select("idempotency_keys", options.get("idempotency_keys"), operations, self.warnings)
        paging = settings_by_index("paging", options.get("paging"), operations, self.warnings, takes=Paging | bool)
        fields = settings_by_index(
            "fields", options.get("fields"), operations, self.warnings, takes=list | tuple | bool
        )
        every_tool = [
            OpenAPITool(
                name,
                operations[index],
                self._api,
                sends_key=index in keyed,
                requires_approval=index in guarded,
                paging=paging.get(index, False),
                fields=fields.get(index, False),
            )
            for index, name in enumerate(tool_names(self.name, operations))
        ]
        self.tools = [every_tool[index] for index in sorted(chosen)]
        for index in sorted(chosen):
            if isinstance(paging.get(index), Paging):
                _ = every_tool[index]._own_arguments.listing  # So that a misspelt argument is reported at once.
        self._check_credentials()
        self._check_fixed_arguments(every_tool)
        self._check_edits()
        if unserved := [tool.operation.route for tool in self.tools if not tool._builder.server]:
            place = "servers" if len(unserved) == len(self.tools) else ", ".join(unserved)
            self.warnings.append(f"{place}: {NO_SERVER}.")

    @classmethod
    async def load(
        cls,
        source: OpenAPIDocument | Source | httpx.URL,
        *,
        root: StrPath | None = None,
        allow_urls: bool | Sequence[str] = False,
        **options: Unpack[OpenAPIOptions],
    ) -> Self:
        """Like the constructor, but `source` may be a URL. `allow_urls` is that of `load_openapi`."""
        _check_options(options)
        if not isinstance(source, OpenAPIDocument):
            pool, timeout = ConnectionPool(options.get("http_client")), options.get("timeout", DEFAULT_TIMEOUT)
            source = await load_document(source, root, allow_urls, pool, timeout, Logins(options, source))
        return await in_thread(partial(cls, source, **options))

    def tool(self, key: str) -> OpenAPITool:
        """The tool with that `operationId`, `"METHOD /path"` or name."""
        named = next((tool for tool in self.tools if tool.name == key), None)
        return named or self.tools[find_operation([tool.operation for tool in self.tools], key)]

    async def aclose(self) -> None:
        """Close the plugin's own connections. It can be used again."""
        await self._api.pool.aclose()

    def _check_credentials(self) -> None:
        credentials, used = self._api.credentials, set[str]()
        for tool in self.tools:
            for requirement in configured(tool.operation, credentials):
                used |= requirement.keys()
                if not any(callable(credentials[name]) for name in requirement):  # Only a function can give none.
                    break
        needed = {name for operation in self.document.operations for each in operation.security for name in each}
        asked = {name for tool in self.tools for each in tool.operation.security for name in each}
        for name in (name for name in credentials if name not in used):
            if name not in needed and name not in self.document.security_schemes:
                known = choices(name, self.document.security_schemes)
                raise OpenAPIError(f"credentials= has {name!r}, which is no security scheme of the document. {known}")
            if name not in asked:
                self.warnings.append(f"credentials: no operation asks for {name!r}, so it is never sent. Use auth=.")
            elif not credentials[name]:
                self.warnings.append(f"credentials: {name!r} is empty, so it is never sent.")
            else:
                reason = "each operation takes another first, or needs it together with one that is missing"
                self.warnings.append(f"credentials: {name!r} is never sent, since {reason}.")

    def _check_fixed_arguments(self, tools: list[OpenAPITool]) -> None:
        """A misspelt name would leave the argument to the model."""
        for key in self._api.options.get("fixed_arguments") or ():
            if key not in {taken for tool in tools for taken in tool._builder.inputs.fixed_keys}:
                known = choices(key, (name for tool in tools for name in tool._builder.inputs.visible))
                raise OpenAPIError(f"fixed_arguments= has {key!r}, which no operation takes. {known}")

    def _check_edits(self) -> None:
        for tool in self.tools:
            edits = tool.operation.body._edits if tool.operation.body else {}
            if edits or any(parameter.argument_name for parameter in tool.operation.parameters):
                inputs = tool._builder.inputs
                for path in edits.keys() - {each.path for each in (*inputs.visible.values(), *inputs.fixed)}:
                    problem = f"{'.'.join(path)} is no argument with this payload=, so its edit has no effect"
                    self.warnings.append(f"{tool.operation.route}: {problem}.")

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.name!r}, {len(self.tools)} tools)"


def _check_options(options: OpenAPIOptions) -> None:
    for name in options.keys() - OpenAPIOptions.__optional_keys__:
        raise TypeError(f"Unknown option {name!r}. {choices(name, OpenAPIOptions.__annotations__)}")
    if options.get("payload", "auto") not in ("auto", "flat", "single"):
        raise OpenAPIError(f"payload= is 'auto', 'flat' or 'single', not {options['payload']!r}.")
    if server_url := options.get("server_url"):
        options["server_url"] = str(server_url).strip()
        parse_http_url(PLACEHOLDER.sub("1", str(server_url)), "server_url")
    if isinstance(credentials := options.get("credentials"), str) and credentials:
        raise TypeError("credentials= takes a dict, as in {scheme: secret}, with the document's name for the scheme.")
    for name in ("auth", "response_reader"):
        if options.get(name) is not None and not callable(options.get(name)):
            raise TypeError(f"{name}= takes a function, not {type(options.get(name)).__name__}.")


def _snapshot(operation: Operation) -> Operation:
    """Schemas are built on first use, and by then the document may have been edited for another plugin."""
    body = operation.body and replace(operation.body, _edits={k: copy(v) for k, v in operation.body._edits.items()})
    return replace(operation, parameters=[replace(parameter) for parameter in operation.parameters], body=body)
