"""Agents that hand one conversation over to each other."""
