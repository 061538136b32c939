"""Tools that a request declares, and that the browser runs."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from starlette.exceptions import HTTPException

from agent_pipeline import PendingCall, Tool, ToolContext

_ANSWERED_BY_PAGE = {"$comment": "A tool of the page gives this answer."}


class PageTool(Tool):
    """A tool that runs in the browser. To the agent it is a question."""

    def __init__(self, name: str, description: str = "", parameters: dict[str, Any] | None = None) -> None:
        super().__init__(name, description, external=True)
        self._parameters = parameters or {"type": "object", "properties": {}}

    @classmethod
    def declared(cls, declaration: Mapping[str, Any]) -> PageTool:
        description, parameters = declaration.get("description") or "", declaration.get("parameters")
        if not (isinstance(description, str) and isinstance(parameters, dict | None)):
            raise HTTPException(400, "A tool takes a string as its description, and a JSON Schema as its parameters.")
        try:
            return cls(declaration["name"], description, parameters)
        except ValueError:
            raise HTTPException(400, "A tool's name takes 1 to 64 of A-Z a-z 0-9 _ -.") from None

    @property
    def parameters(self) -> dict[str, Any]:
        return self._parameters

    @property
    def returns(self) -> dict[str, Any]:
        """Any value fits. The schema is stored with a pending call, and so tells it from the agent's own questions."""
        return _ANSWERED_BY_PAGE

    async def call(self, arguments: dict[str, Any], context: ToolContext) -> Any:
        raise NotImplementedError("An external tool never runs here.")


def is_for_page(call: PendingCall) -> bool:
    return call.schema == _ANSWERED_BY_PAGE
