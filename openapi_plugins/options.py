"""What can be set on a plugin."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from typing import Any, Literal, TypeAlias, TypedDict

import httpx

from agent_pipeline import ToolContext

from .document.model import Operation
from .exchange.oauth import ClientCredentials
from .paging.settings import Paging

Selector: TypeAlias = str | Callable[[Operation], bool]
Selection: TypeAlias = bool | Selector | Iterable[Selector]
Secret: TypeAlias = str | tuple[str, str] | ClientCredentials | None
Credential: TypeAlias = Secret | Callable[[ToolContext], Secret | Awaitable[Secret]]
Auth: TypeAlias = Callable[[httpx.Request, Mapping[str, Any]], httpx.Request | Awaitable[httpx.Request | None] | None]

DEFAULT_TIMEOUT = 60.0


class OpenAPIOptions(TypedDict, total=False):
    """The options of an `OpenAPIPlugin`.

    A selection is `True`, a selector or a list of selectors. A selector is an `operationId`, a tag, a method, a path,
    `"METHOD /path"`, a glob over any of these, or a predicate on the `Operation`.

    Attributes:
        name: The start of each tool's name. By default it is made from the document's title.
        payload: How a body becomes arguments: its top-level properties (`auto`), its leaves (`flat`), or one argument
            `payload` (`single`).
        namespacing: Whether `flat` names a leaf `parent.child`. The plain name is still taken, if it is unambiguous.
        server_url: The base URL, in place of the document's.
        credentials: By the name of the security scheme, a secret or a function from the `ToolContext` to one.
        auth: Called with the request and the tool's metadata before each request. It may change the request, or
            return another.
        response_reader: Called with the request and the unread response. What it returns is the result; `None`
            leaves the response to the default reader.
        include: The selection of operations that become tools. By default, all.
        exclude: The selection of those that do not.
        requires_approval: The selection of those that wait for a person.
        idempotency_keys: The selection of those whose server honours `Idempotency-Key`. They send the call's key, and
            may then be repeated.
        fixed_arguments: By argument name, a value or a function from the `ToolContext` to one. The model can neither
            see nor set these.
        paging: The selection of operations that get the argument `_all_pages`, where they page. A mapping from
            selectors to `Paging` also says how they do.
        fields: The selection of those that get `_fields`. A mapping from selectors to lists of fields fixes these.
        http_client: Sends the requests, and stays the caller's.
        timeout: Seconds for a whole call, retries included. The default is 60.
    """

    name: str | None
    payload: Literal["auto", "flat", "single"]
    namespacing: bool
    server_url: str | None
    credentials: Mapping[str, Credential] | None
    auth: Auth | None
    response_reader: Callable[[httpx.Request, httpx.Response], Any] | None
    include: Selection | None
    exclude: Selection | None
    requires_approval: Selection | None
    idempotency_keys: Selection | None
    fixed_arguments: Mapping[str, Any] | None
    paging: Selection | Mapping[Selector | bool, Paging | bool] | None
    fields: Selection | Mapping[Selector | bool, Sequence[str] | bool] | None
    http_client: httpx.AsyncClient | None
    timeout: float | None
