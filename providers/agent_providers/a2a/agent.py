"""A remote A2A agent as one of ours."""

from __future__ import annotations

import json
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

from agent_pipeline import AgentContext, Answer, Decision, Message, ModelError, PendingCall, Refuse, SessionError
from agent_pipeline.kit import json_value

from ..remote.agent import RemoteAgent, RemoteSettings, Service
from ..remote.content import added_context, flatten
from ..remote.credentials import Credentials, Token, public_address
from ..remote.remote_turn import RemoteTurn
from .approvals import HAS_DECISIONS, write_decisions
from .parts import write_part
from .task_follower import TaskFollower
from .transport import Transport, as_model_error

_BINDINGS: list[str] = [TransportProtocol.JSONRPC, TransportProtocol.HTTP_JSON]
_WAITING = ("input-required", "auth-required")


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
        known = turn.conversation
        if ctx.approvals is None:
            # Our own server would take a reply in the same task for the answer, but new input refuses a question.
            is_reply = not any(call.get("is_question") for call in known.get("pending", ())) or known["asks_in_words"]
            await self._send(ctx, turn, list(map(write_part, flatten(ctx.messages))), is_reply=is_reply)
        elif known.get("pending") and known.get("asks_in_words"):
            await self._settle_question(ctx, turn, next(iter(ctx.approvals.values()), None))
        elif ctx.approvals or known.get("pending"):
            await self._send(ctx, turn, [write_decisions(ctx.approvals)], metadata={HAS_DECISIONS: True})
        elif known.get("state") == "auth-required" and known.get("needs_reply"):
            raise SessionError(f"The A2A agent at {self.address} waits for a new message. Go on with run().")
        elif known.get("task_id") and known["state"] in ("working", "auth-required"):
            with self._as_our_errors():
                await (await self._follower(turn)).run(None)
        else:
            raise SessionError(f"The A2A agent at {self.address} has no unfinished task to resume. Go on with run().")

    async def aclose(self) -> None:
        await self._transport.pool.aclose()

    async def _settle_question(self, ctx: AgentContext, turn: RemoteTurn, decision: Decision | None) -> None:
        """Answer or refuse a question that the agent asked in words. Without a decision, it goes on waiting."""
        if decision is None:
            turn.pending = list(map(PendingCall.from_dict, turn.conversation["pending"]))
        elif isinstance(decision, Answer):
            value = json_value(decision.value)
            text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
            part = new_data_part(value) if isinstance(value, dict | list) else write_part(text)
            answer = Message("user", text, metadata={"decision": {"by": decision.by, "time": decision.time}})
            await self._send(ctx, turn, [part], answer=answer)
        else:
            reason = decision.reason if isinstance(decision, Refuse) else decision if isinstance(decision, str) else ""
            with self._as_our_errors():
                await (await self._follower(turn)).refuse(reason)

    async def _send(
        self,
        ctx: AgentContext,
        turn: RemoteTurn,
        parts: list[types.Part],
        *,
        is_reply: bool = True,
        metadata: dict[str, bool] | None = None,
        answer: Message | None = None,
    ) -> None:
        """With `is_reply`, the message goes to the session's last task if that waits for one."""
        known = turn.conversation
        message = types.Message(
            message_id=str(uuid4()),
            role=types.Role.ROLE_USER,
            parts=[*map(write_part, added_context(ctx)), *parts] or [write_part("")],
            context_id=known.get("context_id"),
            task_id=known["task_id"] if is_reply and known.get("state") in _WAITING else None,
            metadata=metadata,
        )
        request = types.SendMessageRequest(message=message, metadata=dict(ctx.options.extra) or None)
        with self._as_our_errors():
            await (await self._follower(turn)).run(request, answer)

    async def _follower(self, turn: RemoteTurn) -> TaskFollower:
        card = await self.get_card()
        # Poll and never block where there is no stream, since we can only cancel a task whose id we know.
        config = ClientConfig(
            httpx_client=self._transport.client(),
            polling=not card.capabilities.streaming,
            supported_protocol_bindings=_BINDINGS,
        )
        return TaskFollower(ClientFactory(config).create(card), self.address, self.credentials, turn)

    @contextmanager
    def _as_our_errors(self) -> Iterator[None]:
        try:
            yield
        except (A2AError, httpx.HTTPError, ParseError, ValueError) as error:
            raise as_model_error(self.address, error, self.credentials) from None
