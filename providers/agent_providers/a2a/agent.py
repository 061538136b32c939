"""A remote A2A agent as one of ours."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Unpack
from uuid import uuid4

import httpx
from a2a import types
from a2a.client import ClientConfig, ClientFactory
from a2a.client.card_resolver import parse_agent_card
from a2a.helpers import new_data_part
from a2a.utils.constants import AGENT_CARD_WELL_KNOWN_PATH, TransportProtocol
from a2a.utils.errors import A2AError
from google.protobuf.json_format import ParseError

from agent_pipeline import AgentContext, DecisionError, ModelError, SessionError
from agent_pipeline.kit import shortest_form

from ..remote.agent import RemoteAgent, RemoteSettings, Service
from ..remote.content import added_context, flatten
from ..remote.credentials import Credentials, Token, public_address
from ..remote.remote_turn import RemoteTurn
from .parts import APPROVALS, write_part
from .task_follower import TaskFollower
from .transport import Transport, as_model_error

_BINDINGS: list[str] = [TransportProtocol.JSONRPC, TransportProtocol.HTTP_JSON]


class A2AAgent(RemoteAgent):
    """An agent that speaks A2A 1.0 or 0.3, over JSON-RPC or HTTP+JSON. A session is one of its contexts.

    Args:
        url: The agent's address, the address of its card, or the `AgentCard` itself.
        token: A bearer token, or a function that gives the current one.
        headers: Sent with every request, such as an API key.
        http_client: For other kinds of authentication. It stays the caller's.
        **settings: `name`, `description`, `middleware`, `history` and `timeout`.
    """

    name = "a2a"

    def __init__(
        self,
        url: str | types.AgentCard,
        *,
        token: Token | None = None,
        headers: Mapping[str, str] | None = None,
        http_client: httpx.AsyncClient | None = None,
        **settings: Unpack[RemoteSettings],
    ) -> None:
        card = url if isinstance(url, types.AgentCard) else None
        urls = [i.url for i in card.supported_interfaces if i.protocol_binding in _BINDINGS] if card else [str(url)]
        if not urls:
            raise ValueError("The card offers neither JSON-RPC nor HTTP+JSON.")
        if card:
            self.name, self.description = card.name or self.name, card.description
        transport = Transport(urls, Credentials(token, headers, url=urls[0]), http_client)
        self._service = _A2AService(urls[0], card, transport)
        super().__init__(self._service, **settings)

    async def get_card(self) -> types.AgentCard:
        """What the agent says of itself. It is fetched once."""
        with self._service.credentials.hidden():
            return await self._service.get_card()


class _A2AService(Service):
    provider = "a2a"
    options = ("extra",)
    can_resume = True

    def __init__(self, url: str, card: types.AgentCard | None, transport: Transport) -> None:
        self.address = public_address(url).removesuffix(AGENT_CARD_WELL_KNOWN_PATH)
        self.credentials = transport.credentials
        self._url = httpx.URL(url)
        self._card = card
        self._transport = transport

    async def get_card(self) -> types.AgentCard:
        if self._card is None:
            url = self._url
            if not url.path.endswith(".json"):
                url = url.copy_with(path=url.path.rstrip("/") + AGENT_CARD_WELL_KNOWN_PATH)
            with self._as_our_errors():
                document = (await self._transport.client().get(url, timeout=30)).raise_for_status().json()
                card = parse_agent_card(document) if isinstance(document, dict) else types.AgentCard()
            if not any(interface.protocol_binding in _BINDINGS for interface in card.supported_interfaces):
                raise ModelError(f"{self.address} has no agent card that offers JSON-RPC or HTTP+JSON.")
            self._card = card
        return self._card

    async def exchange(self, ctx: AgentContext, turn: RemoteTurn) -> None:
        request = self._request(ctx, turn)
        card = await self.get_card()
        # Never a blocking request: only a task whose id is known can be cancelled.
        config = ClientConfig(
            httpx_client=self._transport.client(),
            polling=not card.capabilities.streaming,
            supported_protocol_bindings=_BINDINGS,
        )
        with self._as_our_errors():
            await TaskFollower(ClientFactory(config).create(card), self.address, self.credentials, turn).run(request)

    async def aclose(self) -> None:
        await self._transport.pool.aclose()

    def _request(self, ctx: AgentContext, turn: RemoteTurn) -> types.SendMessageRequest | None:
        known = turn.conversation
        parts = list(map(write_part, added_context(ctx)))
        if ctx.approvals is None:
            parts += map(write_part, flatten(ctx.messages))
        elif ctx.approvals or known.get("pending"):
            approvals = {call_id: shortest_form(decision) for call_id, decision in ctx.approvals.items()}
            if not all(isinstance(decision, bool | str) for decision in approvals.values()):
                raise DecisionError(f"The A2A agent at {self.address} takes only True, False or a reason.")
            parts.append(new_data_part({APPROVALS: approvals}))
        elif known.get("task_id") and known["state"] in ("working", "auth-required"):
            return None
        else:
            raise SessionError(f"The A2A agent at {self.address} has no unfinished task to resume. Go on with run().")
        message = types.Message(
            message_id=str(uuid4()),
            role=types.Role.ROLE_USER,
            parts=parts or [write_part("")],
            context_id=known.get("context_id"),
            task_id=known["task_id"] if known.get("state") in ("input-required", "auth-required") else None,
        )
        return types.SendMessageRequest(message=message, metadata=dict(ctx.options.extra) or None)

    @contextmanager
    def _as_our_errors(self) -> Iterator[None]:
        try:
            yield
        except (A2AError, httpx.HTTPError, ParseError, ValueError) as error:
            raise as_model_error(self.address, error, self.credentials) from None
