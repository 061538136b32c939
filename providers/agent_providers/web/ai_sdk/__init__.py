"""The AI SDK's protocol."""
