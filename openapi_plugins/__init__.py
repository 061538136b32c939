"""Any OpenAPI document as tools for an agent."""

import agent_pipeline.kit.http  # noqa: F401  (It imports httpx the quick way, and so must come first.)

from .document.loading import load_openapi, parse_openapi
from .document.model import OpenAPIDocument, Operation, Parameter, RequestBody, SecurityScheme
from .errors import OpenAPIError
from .exchange.oauth import ClientCredentials
from .lint import Finding, lint_openapi
from .options import OpenAPIOptions
from .paging.settings import Paging
from .plugin import OpenAPIPlugin
from .tool import OpenAPITool

__all__ = [
    "ClientCredentials",
    "Finding",
    "OpenAPIDocument",
    "OpenAPIError",
    "OpenAPIOptions",
    "OpenAPIPlugin",
    "OpenAPITool",
    "Operation",
    "Paging",
    "Parameter",
    "RequestBody",
    "SecurityScheme",
    "lint_openapi",
    "load_openapi",
    "parse_openapi",
]
