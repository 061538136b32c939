"""The flags that describe an agent, and the agent that they make."""

from __future__ import annotations

import pkgutil
import shlex
import shutil
import sys
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, fields
from functools import cache, wraps
from pathlib import Path
from typing import Any

import click

import agent_pipeline
from agent_pipeline import Agent, BaseAgent, Embedder, HistoryProvider, InMemoryHistoryProvider, Tool, ToolError
from agent_pipeline.kit import HostedTool

from . import terminal
from .apis import Apis, Command, api_flags, openapi_flag, report_warnings
from .documents import retrieval_from
from .mcp_login import in_variables, login_for
from .models import complete_model, default_model
from .session_file import DATA_FOLDER, SessionFile, make_data_folder

_MOST_TOOLS = {"hosted": 64, "local": 12}
_FLAGS: list[Callable[[Command], Command]] = [
    click.option(
        "--model",
        "-m",
        metavar="PREFIX:NAME",
        shell_complete=complete_model,
        help="Such as openai:gpt-6.2-sol. The default is in AGENT_PIPELINE_MODEL.",
    ),
    click.option(
        "--instructions", "--system", "-s", metavar="TEXT", help="The system prompt: what the model should know or do."
    ),
    click.option("--mcp", metavar="COMMAND|URL", multiple=True, help="An MCP server. May be repeated."),
    click.option(
        "--documents",
        type=click.Path(exists=True, file_okay=False, path_type=Path),
        help="A folder of text, HTML, PDF, Word, Excel and PowerPoint files to answer from.",
    ),
    click.option("--embeddings", is_flag=True, help="Search documents and tools by meaning too, with a local model."),
    click.option(
        "--max-tools",
        type=click.IntRange(1),
        metavar="N",
        help="With more tools than this, offer only those that a request needs.",
        show_default=f"{_MOST_TOOLS['hosted']}, or {_MOST_TOOLS['local']} for a local model",
    ),
    click.option("--code", is_flag=True, help="Let the model call the tools from Python code, run in a sandbox."),
    click.option(
        "--agent",
        metavar="MODULE:OBJECT",
        help="Your own Agent, Team or Workflow, or a class or function that makes it.",
    ),
    click.option("--store", type=click.Path(dir_okay=False, path_type=Path), help="The SQLite file for sessions."),
    click.option("--yes", "-y", is_flag=True, help="Make requests that change something without asking."),
]


@dataclass(frozen=True)
class Assembly:
    apis: Apis
    model: str | None
    instructions: str | None
    mcp: Sequence[str]
    documents: Path | None
    embeddings: bool
    max_tools: int | None
    code: bool
    agent: str | None
    store: Path | None
    yes: bool

    async def build(self, resources: AsyncExitStack, *, stored: bool) -> BaseAgent:
        agent = _import_agent(self.agent) if self.agent else Agent(self.model or default_model())
        await resources.enter_async_context(agent)
        if not isinstance(agent, Agent):
            if any((self.model, self.instructions, self.mcp, self.documents, self.code, self.apis.openapi)):
                raise click.UsageError(
                    f"{self.agent} is not an Agent, so it takes no model, instructions, tools or documents."
                )
            if self.store and not agent.history.is_default:
                raise click.UsageError(f"{self.agent} has a history of its own, so it takes no --store.")
            return (
                await self._stored(agent, resources) if self.store or (stored and agent.history.is_default) else agent
            )
        if self.agent and self.model:
            agent.client = self.model
        if self.instructions:
            agent.instructions = f"{agent.instructions}\n\n{self.instructions}".strip()
        is_local = getattr(agent.client, "provider", "") == "local"
        toolsets = await self._toolsets(resources)
        tools: list[Tool] = [tool for toolset in toolsets for tool in toolset.tools]
        if self.store or (stored and isinstance(agent.history, InMemoryHistoryProvider)):
            await self._stored(agent, resources)
        providers = list(agent.context_providers)
        embedder = self._embedder()
        if self.documents:
            providers.append(await retrieval_from(self.documents, DATA_FOLDER, embedder, resources))
        if self.code:
            from agent_providers.code import CodeMode

            own = [tool for tool in agent.tools if not isinstance(tool, HostedTool)]
            providers.append(CodeMode([*own, *toolsets], embedder))
        elif len(tools) > (self.max_tools or _MOST_TOOLS["local" if is_local else "hosted"]):
            terminal.note(f"There are {len(tools)} tools, so the model is offered those that a request needs.")
            providers.append(agent_pipeline.ToolSearch(tools, embedder=embedder))
        else:
            agent.tools = [*agent.tools, *toolsets]
        agent.context_providers = providers
        if is_local:
            await _load_local_model(agent.client)
        return agent

    async def _stored(self, agent: BaseAgent, resources: AsyncExitStack) -> BaseAgent:
        if not self.store:
            make_data_folder()
        return with_history(agent, await resources.enter_async_context(SessionFile(self.store).history))

    async def _toolsets(self, resources: AsyncExitStack) -> list[Any]:
        toolsets: list[Any] = await self.apis.load(ask_before_changes=not self.yes)
        for plugin in toolsets:
            report_warnings(await resources.enter_async_context(plugin))
        for server in self.mcp:
            try:
                with terminal.working("Connecting to the MCP server"):
                    toolsets.append(await resources.enter_async_context(self._mcp_tools(server)))
            except (ToolError, ValueError) as error:
                raise ToolError(in_variables(str(error))) from error
        return toolsets

    def _mcp_tools(self, server: str) -> Any:
        from agent_providers.mcp import MCPTools

        def may_change(definition: Any) -> bool:
            return not (self.yes or (definition.annotations and definition.annotations.read_only_hint))

        if server.startswith(("http://", "https://")):
            return MCPTools.http(server, **login_for(server, DATA_FOLDER), requires_approval=may_change)
        command, *arguments = shlex.split(server) or [server]
        if not shutil.which(command):
            raise click.ClickException(f"--mcp found no command {command!r}. Begin a URL with http:// or https://.")
        return MCPTools.stdio(command, arguments, requires_approval=may_change)

    def _embedder(self) -> Embedder | None:
        if not self.embeddings:
            return None
        from agent_providers.local import LocalEmbedder

        return LocalEmbedder()


def agent_flags(command: Command) -> Command:
    """Adds the flags, and hands them to the command as `assembly`."""

    @wraps(command)
    def with_assembly(**arguments: Any) -> Any:
        assembly = Assembly(*[arguments.pop(field.name) for field in fields(Assembly)])
        if assembly.agent:
            _import_before_the_loop(assembly.agent)
        return command(assembly=assembly, **arguments)

    decorated: Command = with_assembly
    for flag in reversed([_FLAGS[0], openapi_flag, api_flags, *_FLAGS[1:]]):
        decorated = flag(decorated)
    return decorated


def with_history(agent: BaseAgent, history: HistoryProvider) -> BaseAgent:
    """An `Agent` is changed. Any other kind is wrapped, and works in the session of the agent around it."""
    if not isinstance(agent, Agent):
        return BaseAgent(agent, name=agent.name, description=agent.description, history=history)
    agent.context_providers = [history, *(each for each in agent.context_providers if each is not agent.history)]
    return agent


def _import_before_the_loop(name: str) -> None:
    """The user's code may call `sync(...)`, which no running event loop allows. `build` then finds the agent cached."""
    try:
        _import_agent(name)
    except RuntimeError as error:
        if "no running event loop" not in str(error):  # Code that needs a loop gets one when `build` tries again.
            raise


@cache
def _import_agent(name: str) -> BaseAgent:
    module, colon, attribute = name.rpartition(":")
    if not colon:
        raise click.UsageError("--agent takes MODULE:OBJECT, such as my_app:agent.")
    path = Path(module)
    sys.path.insert(0, str(path.parent.resolve()))
    try:
        found = pkgutil.resolve_name(f"{path.name.removesuffix('.py')}:{attribute}")
    except (ImportError, AttributeError) as error:
        raise click.UsageError(f"--agent {name}: {error}") from error
    agent = found() if callable(found) and not isinstance(found, BaseAgent) else found
    if not isinstance(agent, BaseAgent):
        raise click.UsageError(f"--agent {name} is a {type(agent).__name__}, not an agent.")
    return agent


async def _load_local_model(client: Any) -> None:
    # No spinner: the download draws its own bars.
    try:
        await client.load()
    except ImportError as error:
        raise click.UsageError(f"{error}. Or name a hosted model, as with --model openai:gpt-6.2-sol.") from error
