"""From an OpenAPI file to all its tool schemas."""
