"""Offers a model the few tools that it needs, out of very many."""
