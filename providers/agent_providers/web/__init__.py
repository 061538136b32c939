"""Any agent for people in a browser: the protocols of AG-UI and the AI SDK, and a chat page."""

from agent_pipeline.kit import needs_extra

with needs_extra("web"):
    from .server import ChatServer, ChatServerSettings

__all__ = ["ChatServer", "ChatServerSettings"]
