"""Test your own agents, middleware and stores offline."""

from .history import check_history
from .index import check_index
from .recorded import RecordedClient
from .scripted import ScriptedClient

__all__ = ["RecordedClient", "ScriptedClient", "check_history", "check_index"]
