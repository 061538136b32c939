"""One operation's way from arguments to a draft of the request."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import httpx

from agent_pipeline import ToolContext, ToolError

from ..api import Api
from ..callbacks import outcome
from ..document.model import Operation, Parameter
from ..exchange.clients import adds_credentials
from ..exchange.credentials import configured
from ..exchange.secrets import CallSecrets, is_secret_name
from ..media_types import kind_of
from ..threads import in_thread
from .arguments import Binder
from .draft import Draft, draft_of
from .files import is_content, is_file
from .inputs import Input, Inputs
from .references import takes_files, with_base64, with_references
from .servers import base_url, server_of
from .tags import with_tags

_KEY_HEADER = "Idempotency-Key"
NO_SERVER = "the document names no server that can be reached; give the plugin a server_url"


class RequestBuilder:
    def __init__(self, operation: Operation, api: Api, *, sends_key: bool) -> None:
        self.operation = operation
        self.server = server_of(operation, api.options.get("server_url"), api.document.url)
        self._api = api
        self._sends_key = sends_key
        self._inputs: list[Inputs] = []

    @property
    def inputs(self) -> Inputs:
        """Made on first use. Threads that make them at once all get the first, since inputs compare by identity."""
        if not self._inputs:
            operation = replace(self.operation, parameters=[p for p in self.operation.parameters if not self._fills(p)])
            self._inputs.append(Inputs(operation, self.server, self._api.request_views, self._api.options))
        return self._inputs[0]

    @cached_property
    def takes_files(self) -> bool:
        return takes_files(self.operation.body, self._api.request_views)

    def _fills(self, parameter: Parameter) -> bool:
        """Many documents list a credential among the parameters too. The model need not see it, if we have it."""
        requirements = configured(self.operation, self._api.credentials)
        filled = {(scheme.location, scheme.parameter.lower()) for each in requirements for scheme in each.values()}
        if self._sends_key:
            filled.add(("header", _KEY_HEADER.lower()))
        return (parameter.location, parameter.name.lower()) in filled

    def check(self, arguments: Mapping[str, Any]) -> None:
        """Build the request, with stand-ins for the fixed values that only a run can give."""
        settings = self._api.options.get("fixed_arguments") or {}
        variables = self.server.variables if self.server else {}
        fixed = {each: _plain(settings[key]) for each, key in self.inputs.fixed.items() if not callable(settings[key])}
        for each in self.inputs.fixed.keys() - fixed.keys():
            if each.location in ("path", "server"):
                fixed[each] = (each.location == "server" and variables[each.own_name].default) or "1"
            elif each.path == ():
                fixed[each] = None
        self._draft(arguments, fixed)

    async def build(
        self, arguments: Mapping[str, Any], context: ToolContext, secrets: CallSecrets
    ) -> tuple[httpx.URL, Draft]:
        """The server's URL, and the draft."""
        settings = self._api.options.get("fixed_arguments") or {}
        keys = self.inputs.fixed if settings else {}  # With fixed arguments, the plugin has made the inputs already.
        values = {key: await outcome(settings[key], context) for key in dict.fromkeys(keys.values())}
        fixed = {each: _plain(values[key]) for each, key in keys.items()}
        if self.operation.body and self.takes_files:
            arguments = await with_references(arguments, context)
        base, draft = await in_thread(self._draft, arguments, fixed)
        given = [(each.own_name, value) for each, value in fixed.items() if isinstance(value, str)]
        for name, value in [*given, *base.params.multi_items(), ("password", base.password)]:
            secrets.add_named(name, value)
        if self._sends_key:
            draft.put("header", _KEY_HEADER, context.idempotency_key)
        return base, draft

    def _draft(self, arguments: Mapping[str, Any], fixed: Mapping[Input, Any]) -> tuple[httpx.URL, Draft]:
        if not self.server:
            raise ToolError(f"Nothing was sent: {NO_SERVER}.")
        api = self._api
        binder = Binder(self.inputs, api.request_views, api.validator)
        values = binder.bind(arguments, fixed)
        if values.content and kind_of(values.media_type) in ("json", "form") and self.takes_files:
            is_one_file = is_file(api.request_views.view(values.content.schema))
            values.body = (
                values.body if is_one_file else with_base64(values.body, values.content.schema, api.request_views)
            )
        if values.content and api.document._has_tags:
            values.body = with_tags(values.body, values.content.schema, api.request_views, api.validator)
        variables = {
            each: str(value)
            for each, value in values.outside.items()
            if each.location == "server" and value is not None
        }
        base = base_url(
            self.server,
            {each.own_name: value for each, value in variables.items() if each in fixed},
            {each.own_name: value for each, value in variables.items() if each not in fixed},
            has_credentials=self._has_credentials,
        )
        try:
            draft = draft_of(self.operation, base, values, api.request_views)
            draft.request()
        except (ValueError, TypeError, LookupError, RecursionError, httpx.InvalidURL) as error:
            reason = error.reason if isinstance(error, UnicodeEncodeError) else error
            raise ToolError(f"Nothing was sent: a value cannot be written into the request ({reason}).") from None
        return base, draft

    @cached_property
    def _has_credentials(self) -> bool:
        api = self._api
        in_fixed = any(each.location == "header" or is_secret_name(each.own_name) for each in self.inputs.fixed)
        in_options = configured(self.operation, api.credentials) or api.options.get("auth")
        return bool(in_fixed or in_options or adds_credentials(api.pool.client))


def _plain(value: Any) -> Any:
    """A program's own ids and times may be objects."""
    from pydantic_core import to_jsonable_python

    return value if is_content(value) else to_jsonable_python(value)
