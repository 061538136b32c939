"""A Copilot Studio agent as one of ours."""

from __future__ import annotations

import asyncio
import json
from copy import copy
from typing import Any, Unpack

import aiohttp
from microsoft_agents.copilotstudio.client import ConnectionSettings, CopilotClient, PowerPlatformCloud

from agent_pipeline import AgentContext, IncompleteResponseError, ModelError, NoAnswerError, SessionError
from agent_pipeline.kit.http import BodyTooLargeError
from agent_pipeline.kit.vendor import model_error

from ..remote.agent import RemoteAgent, RemoteSettings, Service
from ..remote.content import added_context, flatten
from ..remote.credentials import Credentials, Token, public_address
from ..remote.remote_turn import RemoteTurn
from .activities import ActivityReader, write_activity

# The SDK reads an activity as one line, and aiohttp refuses a line of more than twice its buffer.
_BUFFER = 16 * 1024 * 1024
_LARGEST_BODY = 64 * 2**20
_LARGEST_ERROR = _LARGEST_DISCOVERY = 2**20


class CopilotStudioAgent(RemoteAgent):
    """An agent published from Microsoft Copilot Studio. A session is one of its conversations.

    Args:
        environment_id: The Power Platform environment.
        agent_identifier: The agent's schema name.
        token: An access token for `scope`, or a function that gives the current one.
        direct_connect_url: The agent's connection string, in place of the first two.
        cloud: The SDK's name for a cloud other than the public one.
        **settings: `name`, `description`, `middleware`, `history` and `timeout`.
    """

    name = "copilot_studio"

    def __init__(
        self,
        environment_id: str = "",
        agent_identifier: str = "",
        *,
        token: Token,
        direct_connect_url: str | None = None,
        cloud: PowerPlatformCloud | None = None,
        **settings: Unpack[RemoteSettings],
    ) -> None:
        self._connection = ConnectionSettings(
            environment_id, agent_identifier, cloud=cloud, direct_connect_url=direct_connect_url
        )
        super().__init__(_StudioService(self._connection, token), **settings)

    @property
    def scope(self) -> str:
        """The scope to ask Microsoft Entra for a token with."""
        return CopilotClient.scope_from_settings(self._connection)


class _StudioService(Service):
    provider = "microsoft.copilot_studio"

    def __init__(self, connection: ConnectionSettings, token: Token) -> None:
        url = connection.direct_connect_url
        self.address = public_address(url) if url else f"{connection.environment_id}/{connection.agent_identifier}"
        self._connection = connection
        self.credentials = Credentials(token, url=url or "")

    async def exchange(self, ctx: AgentContext, turn: RemoteTurn) -> None:
        activity = write_activity([*added_context(ctx), *flatten(ctx.messages)])
        requests = _Requests(f"The Copilot Studio agent at {self.address}", self.credentials)
        # A client for each run, since it holds one token and one conversation, and changes its settings.
        connection = copy(self._connection)
        connection.client_session_settings = requests.settings()
        client, reader = CopilotClient(connection, await self.credentials.token()), ActivityReader(turn)
        known = turn.conversation.get("conversation_id")
        try:
            conversation_id = known or await _start(client, requests)
            await turn.remember(conversation_id=conversation_id)
            async for reply in client.execute(conversation_id, activity):
                requests.check_size()
                await reader.read(reply)
        except ModelError as error:
            # A 404 from the discovery of the agent's address, which is a GET, says nothing about the conversation.
            if not (known and error.status == 404 and requests.last and requests.last.method == "POST"):
                raise
            await turn.remember(conversation_id=None)
            raise SessionError(f"The conversation has expired, and the next run starts another. {error}") from None
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
            raise NoAnswerError(
                f"{requests.service} failed with {type(error).__name__}: it cannot be reached."
            ) from None
        except BodyTooLargeError as error:
            raise ModelError(f"{requests.service} sent an answer that was refused: {error}.") from None
        except aiohttp.ClientPayloadError:
            raise IncompleteResponseError(f"{requests.service} broke off its answer.") from None
        except (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError, ValueError) as error:
            # aiohttp's messages repeat the URL and the headers.
            raise ModelError(f"{requests.service} failed with {type(error).__name__}.") from None
        finally:
            requests.hang_up()
        if reader.draft:
            raise IncompleteResponseError(f"{requests.service} ended its stream before its message was whole.")
        await reader.finish()
        if reader.is_over:
            await turn.remember(conversation_id=None)


class _Requests:
    """Keeps the SDK's last response, since the SDK passes on neither its status nor its headers."""

    def __init__(self, service: str, credentials: Credentials) -> None:
        self._credentials = credentials
        self.service = service
        self.last: aiohttp.ClientResponse | None = None

    def settings(self) -> dict[str, object]:
        timeout = aiohttp.ClientTimeout(total=None, sock_connect=10)
        return {
            "raise_for_status": self._check,
            "response_class": _BoundedResponse,
            "timeout": timeout,
            "read_bufsize": _BUFFER,
            "trust_env": True,
        }

    def check_size(self) -> None:
        """Refuse a stream that has grown too large. The SDK reads it, and aiohttp counts its decompressed bytes."""
        if self.last and self.last.content.total_bytes > _LARGEST_BODY:
            raise BodyTooLargeError(_LARGEST_BODY)

    def hang_up(self) -> None:
        """Close the connection, which is the protocol's only way to cancel. The SDK would leave it open."""
        if self.last:
            self.last.close()

    async def _check(self, response: aiohttp.ClientResponse) -> None:
        self.last = response
        if response.status != 200:
            body = await _read_up_to(_LARGEST_ERROR, response)
            response.close()
            detail = body.decode(errors="replace") or response.reason
            raise model_error(self.service, response.status, detail, self._credentials.secrets())


class _BoundedResponse(aiohttp.ClientResponse):
    """The SDK reads the answer to its discovery request with `json`, which would take a body of any size."""

    async def json(self, **options: Any) -> Any:
        body = await _read_up_to(_LARGEST_DISCOVERY + 1, self)
        if len(body) > _LARGEST_DISCOVERY:
            raise BodyTooLargeError(_LARGEST_DISCOVERY)
        return json.loads(body)


async def _read_up_to(size: int, response: aiohttp.ClientResponse) -> bytes:
    try:
        return await response.content.readexactly(size)
    except asyncio.IncompleteReadError as shorter:
        return shorter.partial


async def _start(client: CopilotClient, requests: _Requests) -> str:
    """Start a conversation and drop its greeting. The greeting's topic must run, since agents set variables there."""
    ids = []
    async for activity in client.start_conversation():
        requests.check_size()
        ids += [activity.conversation.id] if activity.conversation else []
    header = requests.last.headers.get("x-ms-conversationid") if requests.last else None
    if conversation_id := header or next(iter(ids), None):
        return conversation_id
    raise ModelError(f"{requests.service} started no conversation. Check the address.")
