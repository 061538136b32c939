"""One file's bytes as JSON values, whatever the file is called."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Callable
from typing import Any

from ..errors import OpenAPIError
from .limits import check_json_values, check_shape, too_deep


def decode(content: bytes, name: str, warn: Callable[[str], None]) -> Any:
    try:
        text = content.decode(json.detect_encoding(content))
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        if b"\0" in content:
            raise OpenAPIError(f"{name} is not text in UTF-8 or UTF-16 (line {line}). Save it as UTF-8.") from None
        warn(f"{name}, line {line}: this is not UTF-8, so the file is read as Windows-1252. Save it as UTF-8.")
        text = content.decode("cp1252", "replace")
    if re.match(r"\s*<(?!<)", text):
        raise OpenAPIError(
            f"{name} is an HTML page (or XML), not an OpenAPI document. If the page shows the API, give the JSON or "
            "YAML that it links to, such as /openapi.json. If it asks you to sign in, download the document first."
        )
    data = _parse(text, name, warn)
    check_shape(data, name)
    return data


def _parse(text: str, name: str, warn: Callable[[str], None]) -> Any:
    def mapping(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(result := dict(pairs)) < len(pairs):
            [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
            warn(f"{name}: the key {key!r} is repeated; the last is used.")
        return result

    if re.match(r"\s*[{\[]", text):
        check_json_values(text, name)
        try:
            return json.loads(text, strict=False, parse_constant=str, object_pairs_hook=mapping)
        except RecursionError:
            raise too_deep(name) from None
        except ValueError:
            pass  # YAML also has braces, and forgives a trailing comma.
    from .yaml12 import load_yaml

    try:
        return load_yaml(text, name, warn)
    except OpenAPIError as error:
        if not (comment := re.search(r"^[ \t]*/[/*]", text, re.MULTILINE)):
            raise
        line = text.count("\n", 0, comment.start()) + 1
        raise OpenAPIError(f"{error} Line {line} looks like a comment, which JSON cannot have.") from None
