"""Runs that go on when their worker dies, on Temporal."""

from agent_pipeline.kit import needs_extra

with needs_extra("temporal"):
    from .durable import DurableAgent, DurableRun

__all__ = ["DurableAgent", "DurableRun"]
