"""Workflows in plain Python, whose steps are saved and replayed."""
