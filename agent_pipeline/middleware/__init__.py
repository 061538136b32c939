"""Middleware: one shape at the agent, chat and function levels."""
