"""The SDK's requests on our connections, with credentials and the trace added."""

from __future__ import annotations

from collections.abc import AsyncIterator

import httpx

from agent_pipeline import AuthenticationError, ModelError, NoAnswerError
from agent_pipeline.kit import is_telemetry_enabled
from agent_pipeline.kit.http import BodyTooLargeError, ConnectionPool, iter_body
from agent_pipeline.kit.vendor import model_error

from ..remote.credentials import Credentials, is_loopback, public_address

_LARGEST_BODY = 64 * 2**20


class Transport(httpx.AsyncBaseTransport):
    """Credentials go only to the origins in `trusted`, whatever a card or a redirect says."""

    def __init__(self, trusted: list[str], credentials: Credentials, http_client: httpx.AsyncClient | None) -> None:
        self.pool = ConnectionPool(http_client)
        self.credentials = credentials
        self._trusted = {_origin(httpx.URL(url)) for url in trusted}

    def client(self) -> httpx.AsyncClient:
        """A client for one run, so that no cookie passes from one user to the next. It holds nothing to close."""
        own = self.pool.client
        # The SDK's five seconds are too few for a model. The run's own time-out bounds the wait.
        timeout = httpx.Timeout(None, connect=own.timeout.connect if own else 10)
        return httpx.AsyncClient(transport=self, timeout=timeout, follow_redirects=True)

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        if (self.credentials or self.pool.client) and _origin(request.url) not in self._trusted:
            raise AuthenticationError(
                f"The A2A agent sends callers on to {public_address(str(request.url))}, which the credentials were "
                "not given for. If you trust that address, use it, or pass the AgentCard in place of the URL."
            )
        request.headers.update(await self.credentials.headers())
        if is_telemetry_enabled():
            from opentelemetry import propagate

            propagate.inject(request.headers)
        request.headers["accept-encoding"] = "gzip, deflate"
        response = await self.pool.send(request)
        headers = [(name, value) for name, value in response.headers.raw if name.lower() != b"content-encoding"]
        return httpx.Response(response.status_code, headers=headers, stream=_LimitedBody(response))


class _LimitedBody(httpx.AsyncByteStream):
    """A body that is decompressed here and not by the SDK's client, which would read any amount."""

    def __init__(self, response: httpx.Response) -> None:
        self._response = response

    def __aiter__(self) -> AsyncIterator[bytes]:
        return iter_body(self._response, _LARGEST_BODY)

    async def aclose(self) -> None:
        await self._response.aclose()


def as_model_error(address: str, error: Exception, credentials: Credentials) -> ModelError:
    """Word the error ourselves, since the SDK's messages repeat the URL, which may hold a key."""
    service = f"The A2A agent at {address}"
    cause = error.__cause__ if isinstance(error.__cause__, httpx.HTTPError) else error
    if isinstance(cause, httpx.HTTPStatusError):
        try:
            body = cause.response.json()
        except ValueError:
            body = cause.response.text or cause.response.reason_phrase
        return model_error(service, cause.response.status_code, body, credentials.secrets())
    if isinstance(cause, BodyTooLargeError):
        return ModelError(f"{service} sent an answer that was refused: {cause}.")
    if isinstance(cause, httpx.RequestError):
        # A NoAnswerError may be tried again, so it is only for a message that the agent cannot have acted on.
        is_unsent = isinstance(cause, httpx.ConnectError | httpx.ConnectTimeout | httpx.PoolTimeout)
        kind = NoAnswerError if is_unsent or cause.request.method == "GET" else ModelError
        return kind(f"{service} cannot be reached ({type(cause).__name__}). Check that it is running there.")
    return ModelError(f"{service} failed with {type(cause).__name__}: {credentials.secrets().masked(str(cause), 1000)}")


def _origin(url: httpx.URL) -> tuple[str, str, int | None]:
    return url.scheme, "localhost" if is_loopback(url.host) else url.host, url.port
