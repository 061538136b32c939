"""The requests of one call of a tool: one, or one for each page."""

from __future__ import annotations

import traceback
from collections.abc import AsyncIterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import httpx

from agent_pipeline import Tool, ToolContext, ToolError
from agent_pipeline.kit import uninterrupted

from ..api import Api
from ..callbacks import outcome
from ..paging.links import Link
from ..request.builder import RequestBuilder
from ..request.draft import Draft
from .credentials import CallCredentials
from .replies import FailingStatus, Reply, read_failure, read_reply
from .secrets import CallSecrets
from .sending import Sender


class Requests:
    """`gives_streams` is whether the caller can take an open response from the `response_reader`."""

    def __init__(
        self, tool: Tool, builder: RequestBuilder, api: Api, context: ToolContext, *, gives_streams: bool = False
    ) -> None:
        self._tool = tool
        self._builder = builder
        self._api = api
        self._context = context
        self._gives_streams = gives_streams
        self._secrets = CallSecrets()
        self._count = 0

    async def preview(self, arguments: Mapping[str, Any]) -> httpx.Request:
        draft, credentials = await self._prepare(arguments)
        return credentials.masked(draft).request()

    async def send(self, arguments: Mapping[str, Any], link: Link | None = None) -> Reply:
        try:
            with self._without_secrets():
                draft, credentials = await self._prepare(arguments)
                if link:
                    fixed = {each.own_name for each in self._builder.inputs.fixed if each.location == "query"}
                    draft = link.applied(draft, fixed)
                sender = Sender(
                    pool=self._api.pool,
                    credentials=credentials,
                    secrets=self._secrets,
                    auth=self._api.options.get("auth"),
                    metadata={**self._tool.metadata, "context": self._context},
                    idempotent=self._tool.idempotent,
                )
                return await self._read(await sender.send(draft), draft, credentials)
        except httpx.HTTPStatusError as error:  # From a hook of the caller's client, or from the reader.
            raise FailingStatus(await read_failure(error.response, self._secrets), error.response.status_code) from None

    @contextmanager
    def _without_secrets(self) -> Iterator[None]:
        masked = self._secrets.masked
        try:
            yield
        except ToolError as error:
            error.args = (masked(str(error)),)
            raise error from None
        except httpx.HTTPStatusError:
            raise
        except httpx.HTTPError as error:
            raise ToolError(f"The answer broke off: {masked(str(error)) or type(error).__name__}") from None
        except Exception as error:  # It goes to the log and the span.
            if self._secrets.are_in(story := "".join(traceback.format_exception(error))):
                raise RuntimeError(masked(story)) from None
            raise

    async def _prepare(self, arguments: Mapping[str, Any]) -> tuple[Draft, CallCredentials]:
        context = self._context
        if self._count:  # With the same key, a server would give the first page again.
            context = replace(context, idempotency_key=f"{context.idempotency_key}-{self._count}")
        self._count += 1
        base, draft = await self._builder.build(arguments, context, self._secrets)
        credentials = CallCredentials(self._builder.operation, self._api.tokens, self._secrets)
        await credentials.choose(self._api.credentials, context, base)
        return draft, credentials

    async def _read(self, response: httpx.Response, draft: Draft, credentials: CallCredentials) -> Reply:
        stays_open = False
        try:
            result = await outcome(self._api.options.get("response_reader"), response.request, response)
            is_stream = isinstance(result, httpx.Response | AsyncIterable)
            # A stream is for code. A model gets what it would without the reader.
            if (stays_open := is_stream and self._gives_streams) or (result is not None and not is_stream):
                return Reply(result, response, draft, self._secrets, is_from_reader=True)
            if response.is_success or response.status_code == 304:
                return await read_reply(response, draft, self._secrets)
            failure = await read_failure(response, self._secrets)
            if response.status_code == 401:
                failure = f"{failure}\n{credentials.explain_refusal()}"
            raise FailingStatus(failure, response.status_code)
        finally:
            if not (stays_open or response.is_closed):
                await uninterrupted(response.aclose())
