"""Google Cloud's tokens and project, from `google-auth`."""

from __future__ import annotations

import asyncio
from collections.abc import Mapping
from typing import Any

import google.auth
from google.auth.credentials import Credentials, with_scopes_if_required
from google.auth.exceptions import GoogleAuthError
from google.auth.transport.requests import Request

from agent_pipeline import AuthenticationError
from agent_pipeline.kit import take_turn

_SCOPES = ["https://www.googleapis.com/auth/cloud-platform"]


class GoogleAccount:
    """Without `credentials`, the application default credentials are looked for at the first request.

    Attributes:
        project: The one given, or else that of the credentials once `headers` has been awaited.
    """

    def __init__(self, credentials: Any, project: str | None) -> None:
        if not isinstance(credentials, Credentials | None):
            raise TypeError("credentials= takes credentials of google-auth. A key goes in api_key=.")
        self._credentials: Any = with_scopes_if_required(credentials, _SCOPES)  # type: ignore[no-untyped-call]
        self.project = project or _project_of(credentials)

    async def headers(self) -> Mapping[str, str]:
        if not self._is_valid():
            async with take_turn(self):
                if not self._is_valid():
                    await asyncio.to_thread(self._renew)  # It reads files, runs programs and waits for the network.
        headers: dict[str, str] = {}
        self._credentials.apply(headers)  # The token, and the project that pays for a user's credentials.
        return headers

    def _is_valid(self) -> bool:
        """google-auth counts a token as expired some minutes before it is."""
        return bool(self._credentials and self._credentials.valid)

    def _renew(self) -> None:
        try:
            if self._credentials is None:
                credentials, project = google.auth.default(_SCOPES)
                self.project = self.project or project or _project_of(credentials)
                self._credentials = credentials
            self._credentials.refresh(Request())
        except GoogleAuthError as error:
            raise AuthenticationError(
                f"Google Cloud gave no token: {error} (Run `gcloud auth application-default login`, "
                "set GOOGLE_APPLICATION_CREDENTIALS, or pass credentials=.)"
            ) from error


def _project_of(credentials: object) -> str | None:
    return getattr(credentials, "project_id", None) or getattr(credentials, "quota_project_id", None)
