"""Code mode: the model writes Python that calls the tools, and reads only the answer."""

from agent_pipeline.kit import needs_extra

with needs_extra("code"):
    from .provider import CodeMode

__all__ = ["CodeMode"]
