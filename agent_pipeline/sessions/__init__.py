"""Sessions: conversations that are saved step by step."""
