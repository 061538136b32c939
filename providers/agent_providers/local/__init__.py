"""Models that run in this process, with no key. They need the extra `local`."""

from .client import LocalClient
from .embedder import LocalEmbedder

__all__ = ["LocalClient", "LocalEmbedder"]
