"""LLM agents as a pipeline of small layers."""

from importlib import import_module
from typing import TYPE_CHECKING

from .agents.agent import Agent, AgentSettings
from .agents.base import BaseAgent, RunArguments
from .agents.raw import RawAgent
from .agents.stream import AgentStream
from .chat.client import ChatClient, RawChatClient
from .chat.loop import FunctionInvocationLayer
from .context_provider import ContextProvider
from .contexts import AgentContext, ChatContext, FunctionContext
from .errors import (
    AgentError,
    AuthenticationError,
    ContextWindowError,
    IncompleteResponseError,
    LimitError,
    ModelError,
    RateLimitError,
    SessionError,
    ToolError,
)
from .messages import Input, Message
from .middleware.layers import AgentMiddlewareLayer, ChatMiddlewareLayer
from .middleware.marks import Middleware, Next, buffered, live
from .middleware.text_filter import text_filter
from .options import ChatOptions, Limits
from .parts import Audio, File, Image, Part, Reasoning, Text, ToolCall, ToolResult
from .protocols import SupportsAgentRespond, SupportsChatGetResponse
from .responses import AgentResponse, ChatResponse, Update, Usage
from .sessions.history import HistoryProvider, StoredSession
from .sessions.in_memory import InMemoryHistoryProvider
from .telemetry.layers import AgentTelemetryLayer, ChatTelemetryLayer
from .tools.function import tool
from .tools.tool import Tool, ToolContext, ToolSettings

# Imported on first use, so that a program starts without the stores that it does not need.
_LAZY = {
    "FolderReport": ".retrieval.folder",
    "FallbackClient": ".chat.fallback",
    "SQLiteHistoryProvider": ".sessions.sqlite",
    "Compaction": ".sessions.compaction",
    "Embedder": ".retrieval.index",
    "Index": ".retrieval.index",
    "SQLiteIndex": ".retrieval.sqlite",
    "RagProvider": ".retrieval.rag",
    "MemoryProvider": ".retrieval.memory",
    "ToolSearch": ".retrieval.tool_search",
    "Document": ".retrieval.documents",
    "Hit": ".retrieval.documents",
}

if TYPE_CHECKING:
    from .chat.fallback import FallbackClient
    from .retrieval.documents import Document, Hit
    from .retrieval.folder import FolderReport
    from .retrieval.index import Embedder, Index
    from .retrieval.memory import MemoryProvider
    from .retrieval.rag import RagProvider
    from .retrieval.sqlite import SQLiteIndex
    from .retrieval.tool_search import ToolSearch
    from .sessions.compaction import Compaction
    from .sessions.sqlite import SQLiteHistoryProvider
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
    "Audio",
    "AuthenticationError",
    "BaseAgent",
    "ChatClient",
    "ChatContext",
    "ChatMiddlewareLayer",
    "ChatOptions",
    "ChatResponse",
    "ChatTelemetryLayer",
    "Compaction",
    "ContextProvider",
    "ContextWindowError",
    "Document",
    "Embedder",
    "FallbackClient",
    "File",
    "FolderReport",
    "FunctionContext",
    "FunctionInvocationLayer",
    "HistoryProvider",
    "Hit",
    "Image",
    "InMemoryHistoryProvider",
    "IncompleteResponseError",
    "Index",
    "Input",
    "LimitError",
    "Limits",
    "MemoryProvider",
    "Message",
    "Middleware",
    "ModelError",
    "Next",
    "Part",
    "RagProvider",
    "RateLimitError",
    "RawAgent",
    "RawChatClient",
    "Reasoning",
    "RunArguments",
    "SQLiteHistoryProvider",
    "SQLiteIndex",
    "SessionError",
    "StoredSession",
    "SupportsAgentRespond",
    "SupportsChatGetResponse",
    "Text",
    "Tool",
    "ToolCall",
    "ToolContext",
    "ToolError",
    "ToolResult",
    "ToolSearch",
    "ToolSettings",
    "Update",
    "Usage",
    "buffered",
    "live",
    "text_filter",
    "tool",
]
