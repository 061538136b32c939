"""One tool of an MCP server."""

from __future__ import annotations

import json
import re
from functools import cached_property
from itertools import islice
from typing import Any, Unpack

from jsonschema import Draft202012Validator, SchemaError
from jsonschema.protocols import Validator
from jsonschema.validators import validator_for
from mcp import types
from referencing import Registry
from referencing.exceptions import Unresolvable

from agent_pipeline import Tool, ToolContext, ToolError, ToolSettings

from ..remote.content import encodable
from .connection import Connection
from .content import WRAPPERS, read_result
from .outgoing import OutgoingCall

_MOST_ERRORS = 10
_LONGEST_ERROR = 300


class MCPTool(Tool):
    def __init__(
        self, name: str, definition: types.Tool, connection: Connection, **settings: Unpack[ToolSettings]
    ) -> None:
        super().__init__(name, definition.description or definition.title or "", **settings)
        self._definition = definition
        self._connection = connection

    @cached_property
    def parameters(self) -> dict[str, Any]:
        # Some vendors refuse an object without properties.
        return {"properties": {}} | self._definition.input_schema

    @property
    def returns(self) -> dict[str, Any] | None:
        schema = self._definition.output_schema
        # What is only wrapped comes as the content itself, which the schema does not describe.
        return None if schema is None or set(schema.get("properties", ())) in WRAPPERS else schema

    def check(self, arguments: dict[str, Any]) -> dict[str, Any]:
        if (text := json.dumps(arguments, ensure_ascii=False, default=str)) != encodable(text):
            raise ToolError("Invalid arguments: they hold half a surrogate pair, which is not valid text.")
        try:
            errors = list(islice(self._validator.iter_errors(arguments), _MOST_ERRORS))
        except (SchemaError, Unresolvable, re.error):  # A schema that we cannot follow is left to its server.
            return arguments
        if errors:
            problems = [f"{error.json_path}: {error.message[-_LONGEST_ERROR:]}" for error in errors]
            raise ToolError(f"Invalid arguments: {'; '.join(problems)}")
        return arguments

    async def call(self, arguments: dict[str, Any], context: ToolContext) -> Any:
        call = OutgoingCall(self._connection, self._definition.name, self.check(arguments), context)
        with self._connection.credentials.hidden():  # A tool's error may quote the token.
            return read_result(await call.finish(may_repeat=self.idempotent))

    @cached_property
    def _validator(self) -> Validator:
        kind = validator_for(self.parameters, default=Draft202012Validator)
        kind.check_schema(self.parameters)
        # With an empty registry, no address in a $ref is fetched.
        return kind(self.parameters, registry=Registry())
