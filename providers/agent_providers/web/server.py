"""The routes of the chat server."""

from __future__ import annotations

import json
import warnings
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Iterator
from logging import getLogger
from typing import Any, Unpack

from pydantic import ValidationError
from starlette.convertors import PathConvertor, register_url_convertor
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import PlainTextResponse, Response, StreamingResponse
from starlette.routing import Route
from starlette.types import Scope

from agent_pipeline import AgentMiddlewareLayer, BaseAgent, DecisionError
from agent_pipeline.kit import is_live

from ..remote.server import BaseServer, ServerSettings, caller, public_words
from .ag_ui import RunRequest
from .ai_sdk.messages import ui_messages
from .ai_sdk.request import ChatRequest
from .ai_sdk.stream import stream_again
from .events import Ending
from .page import page_response
from .threads import Threads
from .transcript import Transcript

logger = getLogger("agent_pipeline")
_NOT_CACHED = {"cache-control": "no-store", "x-content-type-options": "nosniff"}


class _ThreadId(PathConvertor):
    regex = r"[\s\S]+"  # Starlette's own `path` stops at a line break.


register_url_convertor("agent_thread", _ThreadId())


class ChatServerSettings(ServerSettings, total=False):
    """The keywords of `ChatServer`.

    Attributes:
        share_state: The keys of the session's state that front ends get to see.
        page_tools: Whether a request may declare tools, which the model is offered and the page runs.
        authenticate: A function from a request's bearer token to the user's name, or to `None` to refuse it.
        allowed_hosts: Host names beside loopback that a local proxy may ask for, and whose pages may call.
        allowed_origins: Other sites whose pages may call, such as `https://app.example.com`. They get CORS headers.
        deps: Handed to every run.
    """

    share_state: Collection[str]
    page_tools: bool


class ChatServer(BaseServer):
    """Serves an agent of any kind to people. It is an ASGI app, with a chat page at `/`, `/ag-ui` and `/ai-sdk`."""

    def __init__(self, agent: BaseAgent, **settings: Unpack[ChatServerSettings]) -> None:
        if not isinstance(agent, BaseAgent):
            raise TypeError(f"ChatServer takes an agent, not {type(agent).__name__}.")
        if isinstance(shared_keys := settings.get("share_state", ()), str):
            raise TypeError("share_state= takes a list, even of one item.")
        self._agent = agent
        self._threads = Threads(agent, settings.get("deps"), list(shared_keys), settings.get("page_tools", False))
        routes = [
            _route("GET", "/", self._show_page),
            _route("POST", "/ag-ui", self._post_ag_ui),
            _route("POST", "/ai-sdk", self._post_ai_sdk),
            _route("GET", "/ai-sdk/{id:agent_thread}", self._get_ai_sdk),
            _route("GET", "/threads", self._list),
            _route("POST", "/threads/{id:agent_thread}/stop", self._stop_run),
            _route("DELETE", "/threads/{id:agent_thread}", self._delete),
        ]
        super().__init__(routes, settings, ChatServerSettings)
        if any(getattr(each, "rewrites_text", False) or not is_live(each) for each in _agent_middleware(agent)):
            warnings.warn(
                f"{agent.name} has agent middleware that can rewrite or withhold an answer. A reload shows what is "
                "stored, which is the answer before that middleware. Move it to chat_middleware=, or mark it @live "
                "if it changes no text.",
                stacklevel=2,
            )

    async def _stop(self) -> None:
        await self._threads.stop_all()

    def _is_public(self, scope: Scope) -> bool:
        """The page holds no data, and is what asks for the token."""
        path = scope["path"].removeprefix(scope.get("root_path", ""))
        return scope["method"] in ("GET", "HEAD") and path in ("", "/")

    def _is_own_origin(self, origin: str, headers: Headers) -> bool:
        """Another port on loopback is another site. The scheme may differ, since a proxy may have ended TLS."""
        return origin.partition("://")[2] == headers.get("host", "").lower()

    async def _show_page(self, request: Request) -> Response:
        return page_response()

    async def _post_ag_ui(self, request: Request) -> Response:
        asked = RunRequest(await _read_json(request))
        try:
            transcript, has_run = await self._threads.submit(caller(request.scope), asked.submission())
        except DecisionError as error:  # AG-UI tells of a faulty payload as the run's error.
            transcript, has_run = Transcript(), True
            transcript.live_from = 0
            transcript.end_run(Ending("failed", error=str(error)))
            transcript.close()
        return _event_stream(asked.stream(transcript, has_run))

    async def _post_ai_sdk(self, request: Request) -> Response:
        asked = ChatRequest.model_validate(await _read_json(request))
        transcript, has_run = await self._threads.submit(caller(request.scope), asked.submission())
        return _ui_message_stream(asked.stream(transcript, has_run))

    async def _get_ai_sdk(self, request: Request) -> Response:
        user, thread = caller(request.scope), request.path_params["id"]
        # An id may itself end in /stream. Its slash is then escaped, which only the raw path shows.
        if not (thread.endswith("/stream") and (request.scope.get("raw_path") or b"/stream").endswith(b"/stream")):
            return _json(ui_messages(await self._threads.read(user, thread)))
        if transcript := await self._threads.live(user, thread.removesuffix("/stream")):
            return _ui_message_stream(stream_again(transcript))
        return Response(status_code=204, headers=_NOT_CACHED)

    async def _list(self, request: Request) -> Response:
        listing = await self._threads.listing(caller(request.scope), request.query_params.get("after", ""))
        return _json({"name": self._agent.name, "description": self._agent.description, **listing})

    async def _stop_run(self, request: Request) -> Response:
        if "content-type" in request.headers:
            _check_is_json(request)
        return _json({"stopped": await self._threads.stop(caller(request.scope), request.path_params["id"])})

    async def _delete(self, request: Request) -> Response:
        await self._threads.delete(caller(request.scope), request.path_params["id"])
        return Response(status_code=204)


def _route(method: str, path: str, answer: Callable[[Request], Awaitable[Response]]) -> Route:
    async def endpoint(request: Request) -> Response:
        try:
            return await answer(request)
        except HTTPException:
            raise
        except ClientDisconnect:
            return Response(status_code=400)
        except ValidationError as error:
            first = error.errors()[0]
            return PlainTextResponse(f"The request is not valid at {first['loc']!a}: {first['msg']}.", 400)
        except Exception as error:
            logger.exception("The chat server could not answer %s %s", method, path)
            return PlainTextResponse(public_words(error), 500)

    return Route(path, endpoint, methods=[method])


def _check_is_json(request: Request) -> None:
    """Another site can make a browser send a form or plain text without asking first, but not JSON."""
    if request.headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json":
        raise HTTPException(415, "Send JSON, with the header Content-Type: application/json.")


async def _read_json(request: Request) -> dict[str, Any]:
    _check_is_json(request)
    try:
        body = json.loads(await request.body())
    except (ValueError, RecursionError) as error:
        raise HTTPException(400, f"The request is not valid JSON: {error}.") from None
    if not isinstance(body, dict):
        raise HTTPException(400, "The request must be a JSON object.")
    return body


def _json(value: object) -> Response:
    """Escaped as ASCII, since half a character from a model or a file name has no UTF-8 form."""
    return Response(json.dumps(value), media_type="application/json", headers=_NOT_CACHED)


def _event_stream(
    batches: AsyncIterator[list[dict[str, Any]]], end: str = "", headers: dict[str, str] | None = None
) -> Response:
    async def lines() -> AsyncIterator[str]:
        async for batch in batches:
            # The comment keeps proxies from closing a silent connection.
            yield "".join([f"data: {json.dumps(item, separators=(',', ':'))}\n\n" for item in batch]) or ":\n\n"
        yield end

    unbuffered = {**_NOT_CACHED, "x-accel-buffering": "no", **(headers or {})}
    return StreamingResponse(lines(), media_type="text/event-stream", headers=unbuffered)


def _ui_message_stream(batches: AsyncIterator[list[dict[str, Any]]]) -> Response:
    return _event_stream(batches, "data: [DONE]\n\n", {"x-vercel-ai-ui-message-stream": "v1"})


def _agent_middleware(layer: object) -> Iterator[Any]:
    """The agent middleware of an agent, and of the agents that it wraps or has as members."""
    if isinstance(layer, BaseAgent):
        stacks = [value for value in vars(layer).values() if isinstance(value, AgentMiddlewareLayer)]
        for inner in [*stacks, *getattr(layer, "members", ())]:
            yield from _agent_middleware(inner)
    elif isinstance(layer, AgentMiddlewareLayer):
        yield from layer.middleware
        yield from _agent_middleware(layer.inner)
