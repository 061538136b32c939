"""An operation as a tool."""

from __future__ import annotations

import traceback
from collections.abc import AsyncIterable, Mapping
from functools import cached_property
from typing import Any

import httpx

from agent_pipeline import Tool, ToolContext, ToolError
from agent_pipeline.kit import uninterrupted

from .api import Api
from .callbacks import outcome
from .document.model import Operation
from .exchange.credentials import Credentials
from .exchange.results import MOST_CHARACTERS, read_failure, read_result
from .exchange.secrets import CallSecrets
from .exchange.sending import Sender
from .media_types import kind_of
from .options import DEFAULT_TIMEOUT
from .request.builder import RequestBuilder
from .request.draft import Draft
from .schemas.rendering import clipped, render
from .threads import in_thread

_LONGEST_DESCRIPTION = 1024  # Azure OpenAI's limit.


class OpenAPITool(Tool):
    """One operation of an `OpenAPIPlugin`, which makes these.

    Attributes:
        operation: The operation, as it was when the plugin was made. It is also in `metadata`, with `info` and
            `security`.
    """

    has_fixed_parameters = True

    def __init__(self, name: str, operation: Operation, api: Api, *, sends_key: bool, requires_approval: bool) -> None:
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

    @cached_property
    def parameters(self) -> dict[str, Any]:
        """The JSON Schema of the arguments, in at most 32 KB. Calls are checked against the whole."""
        return render(self._builder.inputs.schema(), self._api.request_views)

    @cached_property
    def returns(self) -> dict[str, Any] | None:
        """The JSON Schema of a successful answer, in at most 32 KB, where the document gives one."""
        responses = self.operation.responses
        for status in sorted(status for status in responses if status.startswith("2")) or responses.keys() & {
            "default"
        }:
            for media_type, content in responses[status].content.items():
                if content.schema and (kind_of(media_type) == "json" or "*" in media_type):
                    return render(content.schema, self._api.response_views)
        return None

    @property
    def is_prepared(self) -> bool:
        """Whether `parameters` is built."""
        return "parameters" in vars(self)

    def prepare(self) -> None:
        """Build `parameters`, which can take long where schemas refer to many others."""
        _ = self.parameters

    def check(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """The arguments, or the `ToolError` with which a call would be refused."""
        self._builder.check(arguments)
        return arguments

    async def preview(self, arguments: Mapping[str, Any], context: ToolContext | None = None) -> httpx.Request:
        """The request that a call would make, with `***` for each credential.

        Nothing is sent, not even for a token, and neither `auth` nor the `http_client` adds to it.
        """
        draft, credentials = await self._prepare(arguments, context or ToolContext(), CallSecrets())
        return credentials.masked(draft).request()

    async def call(self, arguments: dict[str, Any], context: ToolContext) -> Any:
        """Send the request and read the answer."""
        secrets = CallSecrets()
        try:
            draft, credentials = await self._prepare(arguments, context, secrets)
            sender = Sender(
                pool=self._api.pool,
                credentials=credentials,
                secrets=secrets,
                auth=self._api.options.get("auth"),
                metadata={**self.metadata, "context": context},
                idempotent=self.idempotent,
            )
            return await self._read(await sender.send(draft), sender, context)
        except ToolError as error:
            error.args = (secrets.masked(str(error)),)
            raise error from None
        except httpx.HTTPStatusError as error:  # From a hook of the caller's client, or from the reader.
            raise ToolError(await read_failure(error.response, secrets)) from None
        except httpx.HTTPError as error:
            raise ToolError(f"The answer broke off: {secrets.masked(str(error)) or type(error).__name__}") from None
        except Exception as error:  # It goes to the log and the span.
            if secrets.are_in(story := "".join(traceback.format_exception(error))):
                raise RuntimeError(secrets.masked(story)) from None
            raise

    async def _prepare(
        self, arguments: Mapping[str, Any], context: ToolContext, secrets: CallSecrets
    ) -> tuple[Draft, Credentials]:
        base, draft = await self._builder.build(arguments, context, secrets)
        credentials = Credentials(self.operation, self._api.tokens, secrets)
        await credentials.choose(self._api.credentials, context, base)
        return draft, credentials

    async def _read(self, response: httpx.Response, sender: Sender, context: ToolContext) -> Any:
        secrets, stays_open = sender.secrets, False
        try:
            result = await outcome(self._api.options.get("response_reader"), response.request, response)
            if isinstance(result, httpx.Response | AsyncIterable):
                # A stream is for code. A model gets what it would without the reader.
                if stays_open := not (context.call and context.call.name == self.name):
                    return result
            elif result is not None:
                return await in_thread(secrets.masked_result, result)
            if response.is_success or response.status_code == 304:
                return await read_result(response, secrets, context.result_chars or MOST_CHARACTERS)
            failure = await read_failure(response, secrets)
            if response.status_code == 401:
                failure = f"{failure}\n{sender.credentials.explain_refusal()}"
            raise ToolError(failure)
        finally:
            if not (stays_open or response.is_closed):
                await uninterrupted(response.aclose())


def describe(operation: Operation) -> str:
    summary = "" if operation.description.startswith(operation.summary.rstrip(".")) else operation.summary
    text = "\n\n".join(filter(None, (summary, operation.description))) or operation.route
    return clipped(f"Deprecated. {text}" if operation.deprecated else text, _LONGEST_DESCRIPTION)
