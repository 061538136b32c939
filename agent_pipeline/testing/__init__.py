"""Test your own agents, middleware and stores offline."""

from .scripted import ScriptedClient

__all__ = ["ScriptedClient"]
