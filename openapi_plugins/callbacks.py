"""Options that may be a value, a function or an async function."""

import inspect
from typing import Any


async def outcome(setting: Any, *arguments: Any) -> Any:
    value = setting(*arguments) if callable(setting) else setting
    return await value if inspect.isawaitable(value) else value
