"""LLM agents as a pipeline of small layers."""

from importlib import import_module
from typing import TYPE_CHECKING

from .agents.agent import Agent, AgentSettings
from .agents.base import BaseAgent, RunArguments
from .agents.blocking import sync
from .agents.raw import RawAgent
from .agents.stream import AgentStream
from .chat.client import ChatClient, RawChatClient
from .chat.invoker import ToolInvoker
from .chat.loop import FunctionInvocationLayer
from .contracts.context_provider import ContextProvider
from .contracts.contexts import AgentContext, ChatContext, FunctionContext
from .contracts.middleware import Middleware, Next, buffered, live
from .contracts.protocols import SupportsAgentRespond, SupportsChatGetResponse
from .handles.meter import Meter
from .handles.run import Run, ToolLoop
from .handles.session import HeldSession
from .handles.state import State
from .middleware.layers import AgentMiddlewareLayer, ChatMiddlewareLayer
from .sessions.history import HistoryProvider, StoredSession
from .sessions.in_memory import InMemoryHistoryProvider
from .sessions.layer import SessionLayer
from .telemetry.layers import AgentTelemetryLayer, ChatTelemetryLayer
from .tools.collection import ToolSource
from .tools.function import FunctionTool, tool
from .tools.tool import Tool, ToolContext, ToolSettings
from .values.decisions import Answer, Approve, Decision, PendingCall, Refuse, Suspended
from .values.documents import Document, Hit
from .values.errors import (
    AgentError,
    AuthenticationError,
    ContextWindowError,
    DecisionError,
    IncompleteResponseError,
    LimitError,
    MissingExtraError,
    ModelError,
    NoAnswerError,
    RateLimitError,
    SessionError,
    ToolError,
)
from .values.messages import Input, Message, Role
from .values.options import ChatOptions, Limits
from .values.output import OutputFormat
from .values.parts import Audio, Citation, File, Image, Media, Part, Progress, Reasoning, Text, ToolCall, ToolResult
from .values.responses import AgentResponse, ChatResponse, Emit, FinishReason, Update
from .values.usage import Charge, Prices, Usage

# Imported on first use, so that a program starts without the features that it does not need.
_LAZY = {
    "FolderReport": ".retrieval.folder",
    "FallbackClient": ".add_ons.fallback",
    "text_filter": ".add_ons.text_filter",
    "SQLiteHistoryProvider": ".stores.sqlite_history",
    "CodeInterpreter": ".kit.hosted_tools",
    "WebSearch": ".kit.hosted_tools",
    "Compaction": ".compaction.provider",
    "Embedder": ".retrieval.index",
    "Index": ".retrieval.index",
    "SQLiteIndex": ".retrieval.sqlite_index",
    "RagProvider": ".retrieval.rag",
    "MemoryProvider": ".retrieval.memory",
    "Team": ".teams.team",
    "Flow": ".workflows.flow",
    "Workflow": ".workflows.workflow",
    "ToolSearch": ".tool_search.provider",
}

if TYPE_CHECKING:
    from .add_ons.fallback import FallbackClient
    from .add_ons.text_filter import text_filter
    from .compaction.provider import Compaction
    from .kit.hosted_tools import CodeInterpreter, WebSearch
    from .retrieval.folder import FolderReport
    from .retrieval.index import Embedder, Index
    from .retrieval.memory import MemoryProvider
    from .retrieval.rag import RagProvider
    from .retrieval.sqlite_index import SQLiteIndex
    from .stores.sqlite_history import SQLiteHistoryProvider
    from .teams.team import Team
    from .tool_search.provider import ToolSearch
    from .workflows.flow import Flow
    from .workflows.workflow import Workflow
else:

    def __getattr__(name: str) -> object:
        if name not in _LAZY:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(_LAZY[name], __name__), name)


__all__ = [
    "Agent",
    "AgentContext",
    "AgentError",
    "AgentMiddlewareLayer",
    "AgentResponse",
    "AgentSettings",
    "AgentStream",
    "AgentTelemetryLayer",
    "Answer",
    "Approve",
    "Audio",
    "AuthenticationError",
    "BaseAgent",
    "Charge",
    "ChatClient",
    "ChatContext",
    "ChatMiddlewareLayer",
    "ChatOptions",
    "ChatResponse",
    "ChatTelemetryLayer",
    "Citation",
    "CodeInterpreter",
    "Compaction",
    "ContextProvider",
    "ContextWindowError",
    "Decision",
    "DecisionError",
    "Document",
    "Embedder",
    "Emit",
    "FallbackClient",
    "File",
    "FinishReason",
    "Flow",
    "FolderReport",
    "FunctionContext",
    "FunctionInvocationLayer",
    "FunctionTool",
    "HeldSession",
    "HistoryProvider",
    "Hit",
    "Image",
    "InMemoryHistoryProvider",
    "IncompleteResponseError",
    "Index",
    "Input",
    "LimitError",
    "Limits",
    "Media",
    "MemoryProvider",
    "Message",
    "Meter",
    "Middleware",
    "MissingExtraError",
    "ModelError",
    "Next",
    "NoAnswerError",
    "OutputFormat",
    "Part",
    "PendingCall",
    "Prices",
    "Progress",
    "RagProvider",
    "RateLimitError",
    "RawAgent",
    "RawChatClient",
    "Reasoning",
    "Refuse",
    "Role",
    "Run",
    "RunArguments",
    "SQLiteHistoryProvider",
    "SQLiteIndex",
    "SessionError",
    "SessionLayer",
    "State",
    "StoredSession",
    "SupportsAgentRespond",
    "SupportsChatGetResponse",
    "Suspended",
    "Team",
    "Text",
    "Tool",
    "ToolCall",
    "ToolContext",
    "ToolError",
    "ToolInvoker",
    "ToolLoop",
    "ToolResult",
    "ToolSearch",
    "ToolSettings",
    "ToolSource",
    "Update",
    "Usage",
    "WebSearch",
    "Workflow",
    "buffered",
    "live",
    "sync",
    "text_filter",
    "tool",
]
