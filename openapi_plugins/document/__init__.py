"""From JSON or YAML of any OpenAPI version to one typed model."""
