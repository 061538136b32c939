"""`agent-pipeline openapi`: a document as the model will see it."""

from __future__ import annotations

import asyncio
import json
import sys
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click
import httpx

from agent_pipeline import Text, ToolResult
from openapi_plugins import OpenAPIPlugin, OpenAPITool, lint_openapi

from . import terminal
from .apis import Apis, api_flags, report_warnings

_source = click.argument("openapi", metavar="SOURCE")


@click.group()
def openapi() -> None:
    """See a document as the model will. SOURCE is its path or URL."""


def _plugin(apis: Apis) -> OpenAPIPlugin:
    [plugin] = asyncio.run(apis.load())
    return plugin


@openapi.command("list")
@_source
@api_flags
@terminal.json_flag
def list_tools(apis: Apis, as_json: bool) -> None:
    """List the tools."""
    plugin = _plugin(apis)
    rows = [
        {"tool": t.name, "id": t.operation.id, "route": t.operation.route, "summary": t.description.partition("\n")[0]}
        for t in plugin.tools
    ]
    if as_json:
        terminal.write_json(rows)
    elif terminal.out.is_terminal:
        terminal.table(("Operation", "Request", "Summary"), [(r["id"], r["route"], r["summary"][:200]) for r in rows])
    else:
        for row in rows:
            terminal.write("\t".join(map(terminal.one_line, row.values())))
    terminal.note(f"{len(rows)} tools, named {plugin.name}-<operation>.")
    if schemes := plugin.document.security_schemes.values():
        terminal.note(f"Schemes for --credential: {', '.join(f'{scheme.name} ({scheme.type})' for scheme in schemes)}")
    report_warnings(plugin)


@openapi.command()
@_source
@click.argument("operation")
@api_flags
def show(apis: Apis, operation: str) -> None:
    """Print a tool's name, description and schema. OPERATION is its id, its name or "METHOD /path"."""
    tool = (plugin := _plugin(apis)).tool(operation)
    definition = {"name": tool.name, "description": tool.description, "parameters": tool.parameters}
    terminal.write_json(definition)
    report_warnings(plugin)


@openapi.command()
@_source
@click.argument("operation")
@click.argument("arguments", nargs=-1)
@api_flags
@click.option("--dry-run", is_flag=True, help="Print the request, without its secrets, and send nothing.")
@click.option("--output", type=click.Path(dir_okay=False, path_type=Path), help="Save a file that the API returns.")
@click.option("--all-pages", is_flag=True, help="Fetch every page, and print one list of all records.")
@click.option("--fields", metavar="NAME,...", multiple=True, help="Keep only these fields, such as id,labels.name.")
def call(
    apis: Apis,
    operation: str,
    arguments: Sequence[str],
    dry_run: bool,
    output: Path | None,
    all_pages: bool,
    fields: Sequence[str],
) -> None:
    """Call a tool as the model would. ARGUMENTS are NAME=VALUE pairs, or one JSON object."""
    tool = _plugin(apis).tool(operation)
    values = _values(arguments, tool)
    if names := [name.strip() for each in fields for name in each.split(",") if name.strip()]:
        values["__fields" if "__fields" in tool.parameters["properties"] else "_fields"] = names
    if dry_run:
        request = asyncio.run(tool.preview(values))
        request.headers.update({header.partition("=")[0]: "***" for header in apis.header})
        terminal.write(_as_text(request))
        return
    with terminal.working(tool.operation.route):
        result = ToolResult("", asyncio.run(_all_records(tool, values) if all_pages else tool.invoke(values)))
    file = next((part for part in result.parts if not isinstance(part, Text)), None)
    if output:
        output.write_bytes(file.data or b"" if file else result.text.encode())
    else:
        terminal.write(f"{file!r}. --output saves it." if file else result.text)


async def _all_records(tool: OpenAPITool, values: dict[str, Any]) -> list[Any]:
    """This avoids `_all_pages`, whose time limit is for all pages together."""
    return [record async for record in tool.items(values)]


@openapi.command()
@_source
@api_flags
@terminal.json_flag
@click.option("--strict", is_flag=True, help="Exit with 1 if anything is found.")
def lint(apis: Apis, as_json: bool, strict: bool) -> None:
    """Report what makes a document hard for a model, and what was skipped or mended."""
    plugin = _plugin(apis)
    with terminal.working("Building the tools"):
        findings = lint_openapi(plugin)
    if as_json:
        terminal.write_json({"findings": list(map(asdict, findings)), "warnings": plugin.warnings})
    else:
        for line in (*plugin.warnings, *findings):
            terminal.write(terminal.one_line(str(line)))
    terminal.note(f"{len(plugin.tools)} tools, {len(findings)} findings, {len(plugin.warnings)} warnings.")
    if strict and (findings or plugin.warnings):
        sys.exit(1)


def _values(arguments: Sequence[str], tool: OpenAPITool) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for argument in arguments:
        name, equals, text = argument.partition("=")
        if argument.lstrip().startswith("{"):
            try:
                values |= json.loads(argument)
            except ValueError as error:
                raise click.UsageError(f"The arguments are not valid JSON: {error}") from error
        elif equals:
            values[name] = _value(text, tool.parameters["properties"].get(name, {}))
        else:
            raise click.UsageError(f"{argument!r} is neither NAME=VALUE nor a JSON object.")
    return values


def _value(text: str, schema: dict[str, Any]) -> Any:
    """JSON where it can be, unless the tool takes a string: a postcode of 1234 is not a number."""
    if any("string" in option.get("type", "") for option in (schema, *schema.get("anyOf", ()))):
        return text
    try:
        return json.loads(text)
    except ValueError:
        return text


def _as_text(request: httpx.Request) -> str:
    headers = "".join(f"\n{name.decode()}: {value.decode()}" for name, value in request.headers.raw)
    return f"{request.method} {request.url}{headers}\n\n{request.read().decode(errors='backslashreplace')}".rstrip()
