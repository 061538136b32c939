"""Amazon Bedrock, through its Converse API. It needs the extra `bedrock`."""

from agent_pipeline.kit import needs_extra

with needs_extra("bedrock"):
    from .client import BedrockClient

__all__ = ["BedrockClient"]
