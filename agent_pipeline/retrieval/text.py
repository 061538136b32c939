"""How a request becomes words and vectors. Indexes and `ToolSearch` share these, and a search of your own can too."""

from .index import checked_embedder, embedded
from .queries import check_sizes, checked_query, request_of
from .words import keywords, storable, words

__all__ = [
    "check_sizes",
    "checked_embedder",
    "checked_query",
    "embedded",
    "keywords",
    "request_of",
    "storable",
    "words",
]
