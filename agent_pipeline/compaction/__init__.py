"""Keeps each request within a token budget, by trimming and by summaries."""
