"""Agents published from Microsoft Copilot Studio."""

from agent_pipeline.kit import needs_extra

with needs_extra("copilot-studio"):
    from .agent import CopilotStudioAgent

__all__ = ["CopilotStudioAgent"]
