"""HTTP as model clients and OpenAPI plugins both need it."""
