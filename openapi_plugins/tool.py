"""An operation as a tool."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import httpx

from agent_pipeline import Tool, ToolContext, ToolError

from .answers.for_code import all_records, check_whole, every_page, one_answer
from .answers.for_model import ModelResult
from .answers.own_arguments import OwnArguments, Wishes
from .api import Api
from .document.model import Operation
from .exchange.calling import Requests
from .exchange.replies import Reply
from .options import DEFAULT_TIMEOUT
from .paging.page import Position
from .paging.settings import Paging
from .paging.walk import Fetch, Walk
from .request.builder import RequestBuilder
from .schemas.rendering import clipped, render
from .threads import in_thread

_LONGEST_DESCRIPTION = 1024  # Azure OpenAI's limit.
_SHARE_OF_TIME_FOR_PAGES = 0.8


class OpenAPITool(Tool):
    """One operation of an `OpenAPIPlugin`, which makes these.

    Attributes:
        operation: The operation, as it was when the plugin was made. It is also in `metadata`, with `info` and
            `security`.
    """

    has_fixed_parameters = True
    is_prepared = False  # A plain attribute, since each run reads it of every tool.

    def __init__(
        self,
        name: str,
        operation: Operation,
        api: Api,
        *,
        sends_key: bool,
        requires_approval: bool,
        paging: Paging | bool = False,
        fields: Sequence[str] | bool = False,
    ) -> None:
        super().__init__(
            name,
            describe(operation),
            requires_approval=requires_approval,
            idempotent=operation.is_safe or operation.method in ("PUT", "DELETE") or sends_key,
            timeout=api.options.get("timeout", DEFAULT_TIMEOUT),
            metadata={"info": api.document.info, "operation": operation, "security": operation.security},
        )
        self.operation = operation
        self._api = api
        self._builder = RequestBuilder(operation, api, sends_key=sends_key and not operation.is_safe)
        self._own_arguments = OwnArguments(self._builder, api.response_views, paging, fields)

    @cached_property
    def parameters(self) -> dict[str, Any]:
        """The JSON Schema of the arguments, in at most 32 KB. Calls are checked against the whole."""
        own = self._own_arguments.schemas
        schema = render(self._builder.inputs.schema(), self._api.request_views, reserved=own)
        return schema | {"properties": schema.get("properties", {}) | own} if own else schema

    @cached_property
    def returns(self) -> dict[str, Any] | None:
        """The JSON Schema of a successful answer, in at most 32 KB, where the document gives one.

        With `_all_pages`, the result is instead the list of the records that such answers hold.
        """
        schema = self._own_arguments.returns()
        return schema and render(schema, self._api.response_views)

    @cached_property
    def takes_files(self) -> bool:
        """Whether its body is a file or holds one, for which a reference may then be given."""
        return self._builder.takes_files

    def prepare(self) -> None:
        """Build `parameters`, which can take long where schemas refer to many others."""
        _ = self.takes_files, self.parameters
        self.is_prepared = True

    def check(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """The arguments, or the `ToolError` with which a call would be refused."""
        self._builder.check(self._own_arguments.split(arguments)[0])
        return arguments

    async def preview(self, arguments: Mapping[str, Any], context: ToolContext | None = None) -> httpx.Request:
        """The request that a call would make, with `***` for each credential.

        Nothing is sent, not even for a token, and neither `auth` nor the `http_client` adds to it.
        """
        arguments, _ = await in_thread(self._own_arguments.split, arguments)
        return await Requests(self, self._builder, self._api, context or ToolContext()).preview(arguments)

    async def call(self, arguments: dict[str, Any], context: ToolContext) -> Any:
        """Send the request and read the answer. Code gets it whole, and a model with a note if there is more."""
        is_for_model = self._is_called_by_model(context)
        if not (is_for_model or self._own_arguments.affect(arguments)):
            reply = await Requests(self, self._builder, self._api, context, gives_streams=True).send(arguments)
            check_whole(reply)
            return await in_thread(reply.masked, reply.value)
        arguments, wishes = await in_thread(self._split, arguments)
        fetch = self._fetcher(context, is_for_model=is_for_model and not wishes.given)
        walk = (Walk.through_all if wishes.all_pages else Walk)(self._own_arguments.listing, fetch, arguments)
        if not is_for_model:
            return await (all_records if wishes.all_pages else one_answer)(walk, wishes)
        result = ModelResult(self._own_arguments, arguments, wishes, context)
        if wishes.all_pages:
            return await result.of_all_pages(walk, self.timeout and self.timeout * _SHARE_OF_TIME_FOR_PAGES)
        return await result.of_one_page(walk)

    async def items(self, arguments: Mapping[str, Any], context: ToolContext | None = None) -> AsyncIterator[Any]:
        """Every record of every page, whole and once, from where `arguments` start. `timeout` holds for each page.

        Raises:
            ToolError: A request fails, or it is not clear that the records so far are all there are.
        """
        arguments, wishes = await in_thread(self._split, arguments)
        pages = every_page(
            Walk.through_all(self._own_arguments.listing, self._fetcher(context or ToolContext()), arguments), wishes
        )
        while True:
            try:
                async with asyncio.timeout(self.timeout):
                    page = await anext(pages, None)
            except TimeoutError:
                raise ToolError(f"A page of {self.name} timed out after {self.timeout} s.") from None
            if page is None:
                return
            for record in page[-1]:
                yield record

    def _split(self, arguments: Mapping[str, Any]) -> tuple[dict[str, Any], Wishes]:
        """This runs in a thread, so it also does the slow reading of the document that paging needs later."""
        _ = self._own_arguments.listing, self._own_arguments.schemas
        return self._own_arguments.split(arguments)

    def _fetcher(self, context: ToolContext, *, is_for_model: bool = False) -> Fetch:
        requests = Requests(self, self._builder, self._api, context)
        # JSON that is sent as text stays text for a model, unless it is too long and must be shortened with care.
        longest_text = (context.result_chars or float("inf")) if is_for_model else 0

        async def fetch(position: Position) -> Reply:
            reply = await requests.send(position.arguments, position.link)
            is_long_text = isinstance(reply.value, str) and len(reply.value) > longest_text
            return await in_thread(reply.as_json) if is_long_text else reply

        return fetch

    def _is_called_by_model(self, context: ToolContext) -> bool:
        """A function that hands its own context on is code, and so is code that a run makes its calls for."""
        if (call := context.call) is None:
            return context.result_chars is not None
        if context.result_chars is not None or context.run is None:
            return call.name == self.name
        # Without a limit, only the conversation tells a model's call from one that code has made.
        turn = next((message for message in reversed(context.run.session.messages) if message.tool_calls), None)
        return call.name == self.name and turn is not None and any(each.id == call.id for each in turn.tool_calls)


def describe(operation: Operation) -> str:
    summary = "" if operation.description.startswith(operation.summary.rstrip(".")) else operation.summary
    text = "\n\n".join(filter(None, (summary, operation.description))) or operation.route
    return clipped(f"Deprecated. {text}" if operation.deprecated else text, _LONGEST_DESCRIPTION)
