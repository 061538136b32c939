"""The other ends of MCP, A2A, GitHub Copilot and Copilot Studio, on loopback."""
