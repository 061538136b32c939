"""What the tools of one plugin share."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING

from agent_pipeline.kit.http import ConnectionPool

from .document.model import OpenAPIDocument
from .exchange.oauth import Tokens
from .options import OpenAPIOptions
from .schemas.views import SchemaViews

if TYPE_CHECKING:
    from .schemas.validation import Validator


class Api:
    def __init__(self, document: OpenAPIDocument, options: OpenAPIOptions) -> None:
        self.document = document
        self.options = options
        self.credentials = dict(options.get("credentials") or {})
        self.pool = ConnectionPool(options.get("http_client"))
        self.tokens = Tokens(self.pool)
        self.request_views = SchemaViews(document.schemas)
        self.response_views = SchemaViews(document.schemas, "writeOnly")

    @cached_property
    def validator(self) -> Validator:
        from .schemas.validation import Validator  # jsonschema takes longer to import than most documents to read.

        return Validator(self.request_views)
