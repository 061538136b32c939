"""A request to a server, and the ways in which it can end by needing a person."""

from __future__ import annotations

from mcp import Client, types

from agent_pipeline import ToolError

from .transports import Delivery


class OpenRequest(Delivery):
    """A request in progress, and the way for the server's questions to reach whoever made it."""

    client: Client | None = None
    is_waiting = False

    def __init__(self, user: str | None) -> None:
        self.user = user

    async def ask(self, question: types.ElicitRequestParams) -> types.ElicitResult | types.ErrorData:
        return not_asked("Only a tool call in a run with a session can wait for an answer.")


def not_asked(reason: str) -> types.ErrorData:
    return types.ErrorData(code=types.INVALID_REQUEST, message=f"The user could not be asked. {reason}")


class LoginNeededError(ToolError):
    """The user has no tokens, or none with the `scopes` that the server wants. The request did not run."""

    scopes: list[str]


class VisitNeededError(ToolError):
    """The user must first open the addresses in `visits`, for instance to connect an account. Nothing has run."""

    visits: list[types.ElicitRequestURLParams]


class InputRequiredError(Exception):
    """Since protocol 2026-07-28, a call ends with its questions, and is made again with the answers."""

    def __init__(self, result: types.InputRequiredResult) -> None:
        self.result = result
