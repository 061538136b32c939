"""The shared paging cases, played by their own simulator."""

import importlib.util
import json
from functools import cache

import httpx

from openapi_plugins import OpenAPIPlugin, parse_openapi
from tests.support.outside import SHARED, shared


def shared_cases():
    """By id. With none, one stand-in makes the test skip or fail."""
    path = SHARED / "paging-cases" / "cases.json"
    return {case["id"]: case for case in json.loads(path.read_text())} if path.exists() else {"absent": None}


@cache
def simulator():
    spec = importlib.util.spec_from_file_location("simulate", shared("paging-cases") / "simulate.py")
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module


@cache
def corpus_document(name):
    return parse_openapi(shared("openapi-corpus") / name)


def played(case, **options):
    """The tool of a case, and its server. The case's `document` is a name in the corpus, or the document itself."""
    server = simulator().Server(case)
    source = corpus_document(case["document"]) if isinstance(case["document"], str) else case["document"]
    client = httpx.AsyncClient(transport=httpx.MockTransport(server))
    plugin = OpenAPIPlugin(source, server_url=server.url, http_client=client, auth=simulator().auth, **options)
    return plugin.tool(case["operation"]), server
