"""What a served agent raises to give its task another state than `failed`."""

from agent_pipeline import AgentError


class TaskRejectedError(AgentError):
    """The agent will not do this task. The task becomes `rejected`, and the caller reads the message."""


class AuthorizationRequiredError(AgentError):
    """The caller must sign in or grant access first. The task becomes `auth-required`, and the message says how."""
