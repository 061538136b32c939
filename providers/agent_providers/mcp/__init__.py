"""The Model Context Protocol: a server's tools for our agents, and our tools for any client."""

from agent_pipeline.kit import needs_extra

with needs_extra("mcp"):
    from .server import MCPServerSettings, MCPToolServer
    from .toolset import MCPSettings, MCPTools

__all__ = ["MCPServerSettings", "MCPSettings", "MCPToolServer", "MCPTools"]
