"""Each world starts anew for each request, and gives its tools and its state by id."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any, Literal

from agent_pipeline import ToolError
from openapi_plugins import OpenAPIPlugin
from samples.lights import LightService

World = tuple[list[Any], dict[Any, dict[str, Any]]]
Priority = Literal["low", "normal", "high"]


@asynccontextmanager
async def lights() -> AsyncIterator[World]:
    """The Light API over HTTP, through its OpenAPI document."""
    with LightService() as service:
        yield [await OpenAPIPlugin.load(service.document_url, name="lights")], service.lights


@asynccontextmanager
async def tasks() -> AsyncIterator[World]:
    """A task list, as plain functions."""
    state: dict[str, dict[str, Any]] = {
        "t-17": {"title": "Renew the passport", "done": False, "priority": "normal"},
        "t-23": {"title": "Buy milk", "done": True, "priority": "low"},
        "t-42": {"title": "File the tax return", "done": False, "priority": "normal"},
    }

    def find(task_id: str) -> dict[str, Any]:
        if task_id not in state:
            raise ToolError(f"There is no task {task_id}.")
        return state[task_id]

    def list_tasks() -> list[dict[str, Any]]:
        """List all tasks."""
        return [{"task_id": task_id} | task for task_id, task in state.items()]

    def add_task(title: str, priority: Priority = "normal") -> str:
        """Add a task."""
        task_id = f"t-{47 + len(state)}"
        state[task_id] = {"title": title, "done": False, "priority": priority}
        return f"Added as {task_id}."

    def update_task(task_id: str, done: bool | None = None, priority: Priority | None = None) -> dict[str, Any]:
        """Change a task."""
        changes = {"done": done, "priority": priority}
        find(task_id).update({name: value for name, value in changes.items() if value is not None})
        return state[task_id]

    def delete_task(task_id: str) -> str:
        """Delete a task."""
        title = find(task_id)["title"]
        del state[task_id]
        return f"Deleted: {title}"

    yield [list_tasks, add_task, update_task, delete_task], state
