"""The Agent2Agent protocol: a remote agent as one of ours, and any of ours for remote callers."""

from agent_pipeline.kit import needs_extra

with needs_extra("a2a"):
    from .agent import A2AAgent
    from .errors import AuthorizationRequiredError, TaskRejectedError
    from .server import A2AServer, A2AServerSettings

__all__ = ["A2AAgent", "A2AServer", "A2AServerSettings", "AuthorizationRequiredError", "TaskRejectedError"]
