"""Retrieval: indexes, and the context providers that use them."""
