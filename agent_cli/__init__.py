"""The `agent-pipeline` command."""
