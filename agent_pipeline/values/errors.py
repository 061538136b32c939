"""The errors that a run can end with."""

from __future__ import annotations

from typing import Any

from .responses import AgentResponse


class AgentError(Exception):
    """The base of all our errors. One that ends a run carries the work done so far as `response`."""

    response: AgentResponse[Any] | None = None


class ModelError(AgentError):
    """A model's service failed or refused. `status` is the HTTP status, where there was one."""

    def __init__(self, message: str, *, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


class RateLimitError(ModelError):
    """The service asks for fewer requests, or the quota is used up."""


class AuthenticationError(ModelError):
    """The key or token is missing, wrong, or not allowed to do this."""


class ContextWindowError(ModelError):
    """The request is longer than the model can read."""


class IncompleteResponseError(ModelError):
    """The answer broke off before the service said that it was complete."""


class NoAnswerError(ModelError):
    """The service could not be reached, or did not answer in time."""


class ToolError(AgentError):
    """A tool refused a call or failed. The model reads the message, so keep secrets out of it."""


class LimitError(AgentError):
    """A run reached one of its `Limits`."""


class SessionError(AgentError):
    """A session cannot be used as asked: another user's, a spent approval, a store that failed."""


class DecisionError(SessionError):
    """A tool cannot take the decision on its call. The decision is not spent, and the call stays pending."""


class MissingExtraError(AgentError, ImportError):
    """A feature needs a library that comes with one of the package's extras."""
