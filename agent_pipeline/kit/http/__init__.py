"""HTTP as model clients and OpenAPI plugins need it: a pool of connections, retries, and bodies read up to a limit."""

from . import quick_import  # noqa: F401  (It must run before anything imports httpx.)
from .pool import ConnectionPool
from .reading import AnyResponse, BodyTooLargeError, iter_body, read_body
from .retries import back_off, retry_delay

__all__ = ["AnyResponse", "BodyTooLargeError", "ConnectionPool", "back_off", "iter_body", "read_body", "retry_delay"]
