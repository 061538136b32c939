"""Spans and metrics after the OpenTelemetry GenAI semantic conventions."""
