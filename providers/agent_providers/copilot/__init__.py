"""GitHub Copilot, through its SDK and command-line runtime."""

from agent_pipeline.kit import needs_extra

with needs_extra("copilot"):
    from .agent import GitHubCopilotAgent

__all__ = ["GitHubCopilotAgent"]
