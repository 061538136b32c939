"""What the MCP conformance suite expects of each side, written with our public API."""

import asyncio
import time
from typing import Literal

import httpx
import jwt
from mcp.client import oauth
from pydantic import BaseModel

from agent_pipeline import Agent, Answer, Audio, File, FunctionTool, Image, Tool, ToolCall, ToolContext, ToolError, tool
from agent_pipeline.testing import ScriptedClient
from agent_providers.mcp import MCPTools

PICTURE = Image(b"\x89PNG\r\n\x1a\n", "image/png")
NOTE = File(b"A note.", "text/plain", name="note.txt")


class Contact(BaseModel):
    username: str
    email: str


class Profile(BaseModel):
    name: str = "John Doe"
    age: int = 30
    score: float = 95.5
    status: Literal["active", "inactive", "pending"] = "active"
    verified: bool = True


class Described(Tool):
    """A tool whose schemas are written by hand."""

    parameters = returns = None

    def __init__(self, name, parameters, returns=None):
        super().__init__(name, "Has schemas of its own.", external=bool(returns))
        self.parameters, self.returns = parameters, returns

    async def call(self, arguments, context):
        return "Done."


def served_tools():
    @tool(external=True)
    def test_elicitation(message: str) -> Contact:
        """Ask who the user is."""

    @tool(external=True)
    def test_elicitation_sep1034_defaults() -> Profile:
        """Ask for a profile."""

    async def test_tool_with_progress(context: ToolContext):
        """Report three steps."""
        for step in range(3):
            await context.report(f"Step {step}")
            await asyncio.sleep(0.05)

    def test_error_handling():
        """Fail."""
        raise ToolError("It failed.")

    def giving(name, value):
        return FunctionTool(lambda: value, name=name, description="Gives a fixed result.")

    plain = {"type": "string", "enum": ["option1", "option2", "option3"]}
    titled = [{"const": f"value{n}", "title": f"Choice {n}"} for n in (1, 2, 3)]
    choices = {
        "untitledSingle": plain,
        "titledSingle": {"type": "string", "oneOf": titled},
        "legacyEnum": {"type": "string", "enum": ["opt1", "opt2"], "enumNames": ["One", "Two"]},
        "untitledMulti": {"type": "array", "items": plain},
        "titledMulti": {"type": "array", "items": {"anyOf": titled}},
    }
    with_references = {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "type": "object",
        "$defs": {"address": {"type": "object", "properties": {"city": {"type": "string"}}}},
        "properties": {"name": {"type": "string"}, "address": {"$ref": "#/$defs/address"}},
        "additionalProperties": False,
    }
    return [
        test_elicitation,
        test_elicitation_sep1034_defaults,
        test_tool_with_progress,
        test_error_handling,
        giving("test_simple_text", "Some text."),
        giving("test_image_content", PICTURE),
        giving("test_audio_content", Audio(b"RIFF", "audio/wav")),
        giving("test_embedded_resource", NOTE),
        giving("test_multiple_content_types", ["Some text.", PICTURE, NOTE]),
        Described("test_elicitation_sep1330_enums", {"type": "object"}, {"type": "object", "properties": choices}),
        Described("json_schema_2020_12_tool", with_references),
    ]


async def act_as_client(url, scenario, given):
    """An agent calls each of the server's tools, and leaves each question at its defaults."""
    async with MCPTools.http(url, **await _login(url, scenario, given)) as server:
        for offered in server.tools:
            arguments = dict.fromkeys(offered.parameters.get("required", ()), 1)
            agent = Agent(ScriptedClient(ToolCall("1", offered.name, arguments), "Done."), tools=[server])
            response = await agent.run("Go", session="s")
            while response.pending:
                response = await agent.resume("s", {call.id: Answer({}) for call in response.pending})


async def visit(url):
    """A browser whose user agrees to everything."""
    async with httpx.AsyncClient(follow_redirects=True) as browser:
        await browser.get(url)


async def _login(url, scenario, given):
    if not scenario.startswith("auth/"):
        return {}
    # Two of the suite's servers lack what the SDK asks for by default. The manual names both.
    settings = oauth.ServerSettings(
        allow_fixed_redirect_uri=scenario == "auth/basic-cimd",
        skip_issuer_metadata_validation=scenario == "auth/2025-03-26-oauth-metadata-backcompat",
    )
    if "client_id" in given:
        # An operator knows the issuer beforehand. The suite does not say, so it is looked up.
        issuer = (await oauth.BrowserAuth("tests").for_server(url).discover()).authorization_server.issuer
        known = {"issuer": issuer, "client_id": given["client_id"], "client_secret": given.get("client_secret")}
        if "client-credentials" in scenario:
            signer = _signer(given) if "private_key_pem" in given else None
            return {"auth": oauth.ClientCredentialsAuth(url, **known, assertion_provider=signer, scopes=[])}
        grant = {"grant": oauth.jwt_bearer(_exchanger(given)), "scopes": []} if "idp_id_token" in given else {}
        settings = oauth.ServerSettings(client=oauth.RegisteredClient(**known), **grant)
    document = "https://conformance-test.local/client-metadata.json"  # Only a name: nobody fetches it.
    auth = oauth.BrowserAuth("tests", open_url=visit, client_metadata_url=document, server_settings={url: settings})
    return {"auth": auth}


def _signer(given):
    async def sign(audience):
        claims = {"iss": given["client_id"], "sub": given["client_id"], "aud": audience, "exp": time.time() + 60}
        return jwt.encode(claims, given["private_key_pem"], given["signing_algorithm"])

    return sign


def _exchanger(given):
    async def exchange(context):
        form = {
            "grant_type": "urn:ietf:params:oauth:grant-type:token-exchange",
            "requested_token_type": "urn:ietf:params:oauth:token-type:id-jag",
            "subject_token_type": "urn:ietf:params:oauth:token-type:id_token",
            "subject_token": given["idp_id_token"],
            "client_id": given["idp_client_id"],
            "audience": context.issuer,
            "resource": context.resource,
        }
        async with httpx.AsyncClient() as http:
            return (await http.post(given["idp_token_endpoint"], data=form)).json()["access_token"]

    return exchange
