"""openapi-core, an independent reader of OpenAPI 3, as the judge of a request."""

import json
from http.cookies import SimpleCookie

import yaml
from jsonschema_path import SchemaPath
from openapi_core import V30RequestValidator, V31RequestValidator
from openapi_core.datatypes import RequestParameters
from werkzeug.datastructures import Headers, ImmutableMultiDict


class _Loader(yaml.CSafeLoader):
    """Dates stay text and keys are strings, as in JSON."""


_Loader.add_constructor("tag:yaml.org,2002:timestamp", _Loader.construct_yaml_str)


class _Request:
    host_url = "https://api.test"

    def __init__(self, request):
        cookies = {name: morsel.value for name, morsel in SimpleCookie(request.headers.get("cookie", "")).items()}
        self.path, self.method = request.url.path, request.method.lower()
        self.body, self.content_type = request.content or None, request.headers.get("content-type", "")
        self.parameters = RequestParameters(
            query=ImmutableMultiDict(request.url.params.multi_items()),
            header=Headers(dict(request.headers)),
            cookie=ImmutableMultiDict(cookies),
        )


class Judge:
    """For requests to https://api.test, without credentials.

    It is given `anyOf` for `oneOf`, and no `discriminator`. Real alternatives overlap and real discriminators name no
    schema, so by the letter many operations would take no request at all.
    """

    def __init__(self, path):
        text = path.read_text(encoding="utf-8")
        text = text if path.suffix == ".json" else json.dumps(yaml.load(text, _Loader))
        self._document = json.loads(text.replace('"oneOf":', '"anyOf":').replace('"discriminator":', '"x-unused":'))
        self._class = {"3.0": V30RequestValidator, "3.1": V31RequestValidator}[self._document["openapi"][:3]]

    def complaints(self, request, template):
        """Only the one path is shown to it, so that it need not search for the operation."""
        item = {key: _without_servers(value) for key, value in self._document["paths"][template].items()}
        paths = {template.partition("?")[0].partition("#")[0]: _without_servers(item)}
        document = self._document | {"servers": [{"url": _Request.host_url}], "paths": paths, "security": []}
        try:
            return [
                f"{e}: {e.__cause__}"
                for e in self._class(SchemaPath.from_dict(document)).iter_errors(_Request(request))
            ]
        except TypeError as error:
            return [repr(error)]


def _without_servers(value):
    return (
        {key: value[key] for key in value if key not in ("servers", "security")} if isinstance(value, dict) else value
    )
