"""Agents: the calls that users make, and the layers that carry them out."""
