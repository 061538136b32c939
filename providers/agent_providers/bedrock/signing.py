"""Signs requests with the credentials that botocore finds, as any AWS program does."""

from __future__ import annotations

import asyncio
from typing import Any

import httpx
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.exceptions import BotoCoreError, ClientError
from botocore.session import Session

from agent_pipeline import AuthenticationError
from agent_pipeline.kit import take_turn


class AwsAccount:
    """The AWS credentials and region. They come from a `session` of botocore or boto3, or else from `profile`."""

    def __init__(self, session: Any, profile: str | None, region: str | None) -> None:
        if session is not None and (profile or not hasattr(session, "get_credentials")):
            raise TypeError("session= takes a session of boto3 or botocore, and goes without profile=.")
        self._session = session or Session(profile=profile)
        self._credentials: Any = None
        try:
            self.region = region or _region_of(self._session)
        except BotoCoreError as error:
            raise AuthenticationError(f"The AWS configuration cannot be used: {error}") from error

    async def sign(self, request: httpx.Request) -> None:
        # Only the host is signed beside the body, since a proxy or the user's client may change other headers.
        signed = AWSRequest("POST", str(request.url), data=request.content)
        SigV4Auth(await self._keys(), "bedrock", self.region).add_auth(signed)
        request.headers.update(dict(signed.headers.items()))

    async def _keys(self) -> Any:
        """Finding or renewing them may run a program or wait for the network, so that is done in a thread."""
        credentials = self._credentials
        if credentials and not (hasattr(credentials, "refresh_needed") and credentials.refresh_needed()):
            return credentials.get_frozen_credentials()
        async with take_turn(self):
            return await asyncio.to_thread(self._fresh_keys)

    def _fresh_keys(self) -> Any:
        try:
            self._credentials = self._credentials or self._session.get_credentials()
            if self._credentials:
                return self._credentials.get_frozen_credentials()
        except (BotoCoreError, ClientError, RuntimeError) as error:
            raise AuthenticationError(f"AWS gave no credentials: {error}") from error
        raise AuthenticationError(
            "Bedrock needs credentials. Set AWS_BEARER_TOKEN_BEDROCK to an API key, or set up AWS as for its CLI."
        )


def _region_of(session: Any) -> str | None:
    region: str | None = (
        session.region_name if hasattr(session, "region_name") else session.get_config_variable("region")
    )
    return region
