"""Gemini and Claude on Google Cloud's Vertex AI. It needs the extra `vertex`."""

from agent_pipeline.kit import needs_extra

with needs_extra("vertex"):
    from .clients import VertexClaudeClient, VertexGeminiClient

__all__ = ["VertexClaudeClient", "VertexGeminiClient"]
