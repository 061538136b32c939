"""GitHub Copilot as one of our agents."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from functools import partial
from typing import Any, Unpack

from copilot import CopilotClient, CopilotSession, PermissionHandler

from agent_pipeline import AgentContext, AgentError, Media, ModelError, SessionError

from ..remote.agent import RemoteAgent, RemoteSettings, Service
from ..remote.content import encodable, flatten
from ..remote.credentials import Credentials
from ..remote.keeper import Keeper
from ..remote.remote_turn import RemoteTurn
from .runtime import environment, provider_in, running
from .session_listener import RuntimeFailure, SessionListener, request, succeeds

_OURS = ("model", "available_tools", "on_permission_request", "session_id", "streaming", "system_message")


class GitHubCopilotAgent(RemoteAgent):
    """GitHub Copilot, run by its CLI in a child process. A session is one of Copilot's sessions.

    Args:
        model: By default `COPILOT_MODEL`, or else Copilot's choice.
        instructions: Appended to Copilot's own.
        available_tools: Those of Copilot's tools that the model may use, such as `view` or `bash`. None by default.
        on_permission_request: The SDK's handler, which decides on each use of those tools. By default all is allowed.
        client_options: More keywords for the SDK's `CopilotClient`, such as `working_directory` or `github_token`.
        session_options: More keywords for its `create_session` and `resume_session`, such as `provider`.
        **settings: `name`, `description`, `middleware`, `history` and `timeout`.
    """

    name = "github_copilot"

    def __init__(
        self,
        model: str | None = None,
        *,
        instructions: str = "",
        available_tools: Collection[str] = (),
        on_permission_request: Callable[..., Any] | None = None,
        client_options: Mapping[str, Any] | None = None,
        session_options: Mapping[str, Any] | None = None,
        **settings: Unpack[RemoteSettings],
    ) -> None:
        if isinstance(available_tools, str) or available_tools is None:
            raise TypeError('available_tools= takes a list of names, such as ["view"], or ["builtin:*"] for all.')
        for name in (session_options or {}).keys() & set(_OURS):
            raise TypeError(f"session_options cannot hold {name!r}, which the agent sets from its own arguments.")
        variables = environment(client_options or {})
        session = {
            "model": model or variables.get("COPILOT_MODEL") or variables.get("COPILOT_PROVIDER_MODEL_ID"),
            "provider": provider_in(variables),
            "available_tools": list(available_tools),
            "on_permission_request": on_permission_request or PermissionHandler.approve_all,
            "streaming": True,
            **(session_options or {}),
        }
        super().__init__(_CopilotService(instructions, client_options or {}, session), **settings)


class _CopilotService(Service):
    provider = "github.copilot"
    address = "github-copilot"
    options = ("reasoning_effort",)

    def __init__(self, instructions: str, client_options: Mapping[str, Any], session: Mapping[str, Any]) -> None:
        self.model = session["model"]
        self._instructions = instructions
        self._session = session
        provider = session["provider"] or {}
        keys = provider.get("api_key"), provider.get("bearer_token"), client_options.get("github_token")
        self.credentials = Credentials(secrets=[key for key in keys if isinstance(key, str)])
        self._runtime = Keeper(partial(running, client_options))

    async def exchange(self, ctx: AgentContext, turn: RemoteTurn) -> None:
        parts = flatten([*ctx.added_messages, *ctx.messages])
        prompt = "\n\n".join(part for part in parts if isinstance(part, str))
        attachments = [_attachment(part) for part in parts if isinstance(part, Media)]
        async with self._runtime.use() as hold:
            try:
                session = await self._open(hold.connection, ctx, turn)
                listener = SessionListener(hold.connection, session, self.credentials.secrets())
                await listener.run(prompt, attachments, turn)
            except RuntimeFailure as failure:
                hold.is_retired |= not await succeeds(hold.connection.ping())
                raise ModelError(f"GitHub Copilot failed: {failure}") from None

    async def forget(self, turn: RemoteTurn) -> None:
        """Delete the session, since Copilot would otherwise keep a folder for every run."""
        if session_id := turn.conversation.get("session_id"):
            await succeeds(self._delete(session_id))

    async def aclose(self) -> None:
        await self._runtime.aclose()

    async def _delete(self, session_id: str) -> None:
        async with self._runtime.use() as hold:
            await hold.connection.delete_session(session_id)

    async def _open(self, client: CopilotClient, ctx: AgentContext, turn: RemoteTurn) -> CopilotSession:
        instructions = "\n\n".join(filter(None, [self._instructions, ctx.added_instructions]))
        settings = {**self._session, "system_message": {"mode": "append", "content": encodable(instructions)}}
        if ctx.options.reasoning_effort:
            settings["reasoning_effort"] = ctx.options.reasoning_effort
        session_id = turn.conversation.get("session_id")
        if session_id is None:
            return await request(client.create_session(**settings))
        if await request(client.get_session_metadata(session_id)):
            return await request(client.resume_session(session_id, **settings))
        raise SessionError(
            f"Copilot no longer has the conversation of session {ctx.session!r}. "
            "Use the COPILOT_HOME in which it began, or start another session."
        )


def _attachment(media: Media) -> dict[str, str]:
    if media.data is None:
        raise AgentError("GitHub Copilot cannot fetch a URL. Pass the file's bytes.")
    name = encodable(media.name or "file")
    return {"type": "blob", "data": media.base64, "mimeType": media.media_type, "displayName": name}
