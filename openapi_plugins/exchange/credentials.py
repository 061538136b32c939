"""The credentials of one call, and where they go."""

from __future__ import annotations

import base64
from collections.abc import Mapping
from typing import Any

import httpx

from agent_pipeline import ToolContext, ToolError

from ..callbacks import outcome
from ..document.model import Operation, SecurityScheme
from ..options import Credential
from ..request.draft import CONTROL, Draft
from ..urls import http_url
from .oauth import ClientCredentials, Grant, Tokens
from .secrets import MASK, CallSecrets


def configured(operation: Operation, credentials: Mapping[str, Credential]) -> list[dict[str, SecurityScheme]]:
    """The operation's security requirements for which the plugin has all that is needed."""
    return [each for each in operation.security if each and all(credentials.get(name) for name in each)]


class CallCredentials:
    """What meets the first security requirement that can be met. It may be nothing."""

    def __init__(self, operation: Operation, tokens: Tokens, secrets: CallSecrets) -> None:
        self._operation = operation
        self._tokens = tokens
        self._secrets = secrets
        self._held: list[tuple[SecurityScheme, str | Grant]] = []
        self._sent_tokens: dict[Grant, str] = {}

    async def choose(self, credentials: Mapping[str, Credential], context: ToolContext, base: httpx.URL) -> None:
        values: dict[str, Any] = {}
        for requirement in configured(self._operation, credentials):
            for name in requirement.keys() - values.keys():
                values[name] = await outcome(credentials[name], context)
            if all(values[name] for name in requirement):
                self._held = [
                    (scheme, self._prepare(scheme, values[name], base)) for name, scheme in requirement.items()
                ]
                return

    def _prepare(self, scheme: SecurityScheme, value: Any, base: httpx.URL) -> str | Grant:
        """The text to send, or the grant that gives it."""
        text = ":".join(value) if isinstance(value, tuple) else value
        if isinstance(value, tuple) and scheme.type in ("oauth2", "openIdConnect"):
            value = ClientCredentials(*value)
        elif isinstance(text, str) and ":" in text and scheme.token_url:  # A bearer token has no colon (RFC 6750).
            value = ClientCredentials(*text.strip().split(":", 1))
        if isinstance(value, ClientCredentials):
            return self._grant(scheme, value, base)
        if (
            not isinstance(text, str)
            or CONTROL.search(text := text.strip())
            or (scheme.location == "cookie" and ";" in text)
        ):
            raise ToolError(f"The program's credential for {scheme.name!r} is not text that a request can carry.")
        self._secrets.add(text)
        if scheme.type == "apiKey":
            self._secrets.add(text.rpartition(" ")[2])
            return text
        if scheme.scheme == "basic":
            user, _, password = text.partition(":")
            self._secrets.add(password or user)
            self._secrets.add(user, is_sure=False)  # Some services take the key as the user, and any password.
            text = base64.b64encode(f"{user}:{password}".encode()).decode()
        word = (scheme.scheme or "bearer").title()
        token = text[len(word) + 1 :] if text.lower().startswith(f"{word.lower()} ") else text
        self._secrets.add(token)
        return f"{word} {token}"

    def _grant(self, scheme: SecurityScheme, client: ClientCredentials, base: httpx.URL) -> Grant:
        self._secrets.add(client.client_secret)
        address = client.token_url or scheme.token_url
        if not (url := address and http_url(address, base)):
            raise ToolError(f"{scheme.name!r} has no token URL. The program must give ClientCredentials a token_url.")
        scopes = scheme.scopes if client.scopes is None else client.scopes
        return Grant(
            url, client.client_id, client.client_secret, scopes if isinstance(scopes, str) else " ".join(scopes)
        )

    async def applied(self, draft: Draft) -> Draft:
        draft = draft.copy()
        for scheme, value in self._held:
            if isinstance(value, Grant):
                self._sent_tokens[value] = token = await self._tokens.get(value, self._secrets)
                self._secrets.add(token)
                value = f"Bearer {token}"
            draft.put(scheme.location, scheme.parameter, value)
        return draft

    def masked(self, draft: Draft) -> Draft:
        draft = draft.copy()
        for scheme, _ in self._held:
            word = "" if scheme.type == "apiKey" else f"{(scheme.scheme or 'bearer').title()} "
            draft.put(scheme.location, scheme.parameter, word + MASK)
        draft.url = draft.url.copy_with(userinfo=b"")
        draft.query = [self._secrets.masked_result(pair).replace("%2A%2A%2A", MASK) for pair in draft.query]
        draft.headers = {name: self._secrets.masked_result(value) for name, value in draft.headers.items()}
        return draft

    def forget_tokens(self) -> bool:
        """Drop the tokens that got a 401, and say whether there were any to renew."""
        for grant, token in self._sent_tokens.items():
            self._tokens.forget(grant, token)
        return bool(self._sent_tokens)

    def explain_refusal(self) -> str:
        if self._held:
            return f"The credential for {' and '.join(repr(scheme.name) for scheme, _ in self._held)} was refused."
        needed = " or ".join(" and ".join(map(repr, each)) for each in self._operation.security if each)
        if needed:
            return f"The operation needs {needed}, for which the program gave no credentials."
        return "The document names no security scheme for this operation; the program can authenticate with auth=."
