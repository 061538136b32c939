"""A Copilot Studio agent as one of ours."""

from __future__ import annotations

from copy import copy
from typing import Unpack

import aiohttp
from microsoft_agents.copilotstudio.client import ConnectionSettings, CopilotClient, PowerPlatformCloud

from agent_pipeline import AgentContext, IncompleteResponseError, ModelError, NoAnswerError, SessionError
from agent_pipeline.kit.http import BodyTooLargeError

from ..remote.agent import RemoteAgent, RemoteSettings, Service
from ..remote.content import added_context, flatten
from ..remote.credentials import Credentials, Token, public_address
from ..remote.remote_turn import RemoteTurn
from .activities import ActivityReader, write_activity
from .responses import ResponseWatch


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
        watch = ResponseWatch(f"The Copilot Studio agent at {self.address}", self.credentials)
        # A client for each run, since it holds one token and one conversation, and changes its settings.
        connection = copy(self._connection)
        connection.client_session_settings = watch.settings()
        client, reader = CopilotClient(connection, await self.credentials.token()), ActivityReader(turn)
        known = turn.conversation.get("conversation_id")
        try:
            conversation_id = known or await _start(client, watch)
            await turn.remember(conversation_id=conversation_id)
            async for reply in client.execute(conversation_id, activity):
                watch.check_size()
                await reader.read(reply)
        except ModelError as error:
            # A 404 from the discovery of the agent's address, which is a GET, says nothing about the conversation.
            if not (known and error.status == 404 and watch.last and watch.last.method == "POST"):
                raise
            await turn.remember(conversation_id=None)
            raise SessionError(f"The conversation has expired, and the next run starts another. {error}") from None
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
            raise NoAnswerError(f"{watch.service} failed with {type(error).__name__}: it cannot be reached.") from None
        except BodyTooLargeError as error:
            raise ModelError(f"{watch.service} sent an answer that was refused: {error}.") from None
        except aiohttp.ClientPayloadError:
            raise IncompleteResponseError(f"{watch.service} broke off its answer.") from None
        except (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError, ValueError) as error:
            # aiohttp's messages repeat the URL and the headers.
            raise ModelError(f"{watch.service} failed with {type(error).__name__}.") from None
        finally:
            watch.hang_up()
        if reader.draft:
            raise IncompleteResponseError(f"{watch.service} ended its stream before its message was whole.")
        await reader.finish()
        if reader.is_over:
            await turn.remember(conversation_id=None)


async def _start(client: CopilotClient, watch: ResponseWatch) -> str:
    """Start a conversation and drop its greeting. The greeting's topic must run, since agents set variables there."""
    ids = []
    async for activity in client.start_conversation():
        watch.check_size()
        ids += [activity.conversation.id] if activity.conversation else []
    header = watch.last.headers.get("x-ms-conversationid") if watch.last else None
    if conversation_id := header or next(iter(ids), None):
        return conversation_id
    raise ModelError(f"{watch.service} started no conversation. Check the address.")
