"""Which session a chat is, what it takes over from its earlier turns, and where it is saved."""

from __future__ import annotations

import os
import time
from contextlib import AsyncExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from agent_pipeline import BaseAgent, InMemoryHistoryProvider, SessionError

from . import terminal
from .assembly import Assembly, with_history
from .models import default_model
from .session_file import ChatSettings, SessionFile, make_data_folder


class SavedChat:
    """Every chat is saved unless the user objects, so that `--continue` can go on with it.

    Attributes:
        is_on: Whether this one is saved. Known once the agent is built.
    """

    def __init__(self, store: Path | None, session: str | None, *, continues: bool, is_wanted: bool) -> None:
        self.session = session or f"chat-{os.urandom(5).hex()}"
        self.is_on = is_wanted
        self._file = SessionFile(store)
        self._is_named = bool(session)
        self._continues = continues

    async def open(self, resources: AsyncExitStack, assembly: Assembly, options: dict[str, Any]) -> ChatSettings:
        """The settings for this chat: those of the flags, then those of the conversation, then the default."""
        await resources.enter_async_context(self._file.history)
        tool_flags = {"--openapi": assembly.apis.openapi, "--mcp": assembly.mcp, "--documents": assembly.documents}
        given_flags = [flag for flag, value in tool_flags.items() if value]
        settings = ChatSettings(assembly.model, assembly.instructions, options, assembly.agent, given_flags)
        if self._continues:
            self.session = self.session if self._is_named else await self._file.last()
            settings = _continued(await self._file.settings(self.session) or ChatSettings(), settings)
        elif self._is_named and not (settings.model or settings.agent):
            settings = replace(settings, model=(await self._file.settings(self.session) or settings).model)
        return settings if settings.model or settings.agent else replace(settings, model=default_model())

    async def build_agent(self, resources: AsyncExitStack, assembly: Assembly) -> BaseAgent:
        agent = await assembly.build(resources, stored=self._is_named or self._continues)
        self.is_on = self.is_on and await self._can_write(is_own_file=not assembly.store)
        if self.is_on and agent.history.is_default:
            agent = with_history(agent, self._file.history)
        self.is_on = self.is_on and not isinstance(agent.history, InMemoryHistoryProvider)
        return agent

    async def remember(self, settings: ChatSettings, *, was_answered: bool) -> None:
        """A turn that failed, perhaps for a mistyped model, replaces no settings that have worked."""
        if not self.is_on:
            return
        try:
            if was_answered or (
                not await self._file.settings(self.session) and await self._file.history.get_messages(self.session)
            ):
                await self._file.save_settings(self.session, replace(settings, answered=time.time()))
        except SessionError as error:
            terminal.warn(f"The model of this conversation could not be saved: {error}")

    async def _can_write(self, *, is_own_file: bool) -> bool:
        """A chat must also work where the home folder is read-only, as in many containers."""
        try:
            if is_own_file:
                make_data_folder()
            async with self._file.history.hold_lock(f"probe-{os.urandom(8).hex()}"):
                return True
        except (OSError, SessionError) as error:
            if self._is_named or self._continues or not is_own_file:
                return False  # The run fails with the same error, unless the agent has a store of its own.
            terminal.warn(f"This conversation is not saved, so -c cannot go on with it. {error}")
            return False


def _continued(earlier: ChatSettings, given: ChatSettings) -> ChatSettings:
    if earlier.agent and not given.agent:
        raise click.UsageError(f"That conversation was with your own agent. Add --agent {earlier.agent} to go on.")
    if missing := [flag for flag in earlier.tool_flags if flag not in given.tool_flags]:
        terminal.warn(f"That conversation had {' and '.join(missing)}. Give the same again, or the model does without.")
    if given.agent != earlier.agent:
        return given
    model = given.model or earlier.model
    return replace(
        given,
        model=model,
        instructions=earlier.instructions if given.instructions is None else given.instructions,
        options=(earlier.options if model == earlier.model else {}) | given.options,  # Another model may refuse them.
    )
