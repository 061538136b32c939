"""The Converse API."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any, Literal, Unpack
from urllib.parse import quote

from agent_pipeline import ChatContext, Text, Tool
from agent_pipeline.kit.vendor import (
    ClientSettings,
    Endpoint,
    HttpChatClient,
    Json,
    Vendor,
    by_role,
    environment,
    fixed_key,
    json_body,
    json_text,
    present,
    to_json,
)
from agent_pipeline.kit.vendor.json_schemas import asking_for

from ..anthropic.abilities import BINDING_BETA, DEFAULT_MAX_TOKENS
from ..anthropic.client import cache_lifetime
from ..anthropic.schemas import answer_schema, input_schema
from ..anthropic.writer import OPENINGS
from .abilities import MODELS, BedrockAbilities
from .reader import ConverseReader
from .writer import rules_for, with_numbered_documents, without_tool_blocks

_MAKER = re.compile(r"([a-z0-9]+)\.[a-z][^.]*(\.\d[^.]*)*$")  # As in `eu.anthropic.claude-...` and `zai.glm-4.7`.
_NOVA_EFFORTS = {"minimal": "low", "xhigh": "high", "max": "high"}
_DOMAINS = {"cn": "amazonaws.com.cn", "eusc": "amazonaws.eu"}


class BedrockClient(HttpChatClient):
    """A model on Amazon Bedrock.

    Args:
        model: The id of a model or of an inference profile, such as `"global.anthropic.claude-sonnet-5-6"`, or an ARN.
        region: By default that of the ARN, or else `AWS_REGION`, or else as botocore is configured.
        profile: Of the AWS configuration. By default, botocore looks for credentials wherever it usually does.
        session: Of boto3 or botocore, to take the credentials and the region from.
        prompt_cache: Whether Bedrock caches the prompt for the next call: for five minutes, or for `"1h"`.
        **settings: `api_key` (a Bedrock API key, by default `AWS_BEARER_TOKEN_BEDROCK`), `base_url` (by default
            `AWS_ENDPOINT_URL_BEDROCK_RUNTIME`), `http_client`, `timeout`, `max_retries` and `headers`.
    """

    provider = "aws.bedrock"
    reader_class = ConverseReader
    abilities: BedrockAbilities

    def __init__(
        self,
        model: str,
        *,
        region: str | None = None,
        profile: str | None = None,
        session: Any = None,
        prompt_cache: bool | Literal["5m", "1h"] = False,
        **settings: Unpack[ClientSettings],
    ) -> None:
        name = str(model).strip()
        region = region or (name.split(":")[3] if re.match("arn:.*:.*:", name) else None)
        maker = named[1] if (named := _MAKER.search(name)) else name
        endpoint = _endpoint(settings, region, profile, session)
        # One maker's model cannot verify the reasoning that another's has signed.
        super().__init__(
            model, endpoint, f"bedrock/{maker}", rules_for(maker), BedrockAbilities().for_model(name, MODELS)
        )
        self._path = f"model/{quote(self.model, safe='')}/converse"
        ttl = cache_lifetime(prompt_cache)  # Models that have only the default lifetime refuse the field.
        self._cache_point = [{"cachePoint": present(type="default", ttl="1h" if ttl == "1h" else None)}] if ttl else []

    def new_reader(self, ctx: ChatContext) -> ConverseReader:
        reader = ConverseReader()
        reader.model = self.model  # No response names it.
        return reader

    def write_request(self, ctx: ChatContext) -> tuple[str, bytes]:
        options, extra = ctx.options, dict(ctx.options.extra)
        tool_config = self._tool_config(ctx, extra.pop("toolConfig", None) or {})
        output_config: Json = {}
        if (output := ctx.output_format) and (schema := answer_schema(output) if self.takes_schema(ctx) else None):
            structure = {"jsonSchema": {"name": output.name, "schema": json_text(schema)}}
            output_config["textFormat"] = {"type": "json_schema", "structure": structure}
        elif output:
            ctx = ctx.replace(instructions=asking_for(output.schema, ctx.instructions))
        system, messages = self._conversation(ctx, has_tools=bool(tool_config))
        model_fields = self._reasoning(ctx, messages)
        if self.abilities.effort_style == "converse" and options.reasoning_effort not in (None, "none"):
            output_config["effort"] = "low" if options.reasoning_effort == "minimal" else options.reasoning_effort
        thinks = "thinking" in model_fields
        inference = present(
            maxTokens=options.max_output_tokens or (DEFAULT_MAX_TOKENS if thinks else None),
            temperature=None if thinks or options.temperature is None else min(options.temperature, 1),
        )
        fields = {
            "system": [{"text": system}, *self._cache_point] if system else None,
            "inferenceConfig": inference,
            "outputConfig": output_config or None,
            "additionalModelRequestFields": model_fields or None,
        }
        body = json_body(fields, extra, messages=[messages])
        if tool_config:
            body = b'{"toolConfig":%b,%b' % (tool_config, body[1:])
        return f"{self._path}-stream" if ctx.emit else self._path, body

    def _conversation(self, ctx: ChatContext, *, has_tools: bool) -> tuple[str, bytes]:
        encoder = self.message_encoder
        if not has_tools:
            ctx = ctx.replace(messages=[each.encoded("bedrock/no tools", without_tool_blocks) for each in ctx.messages])
        elif not self.abilities.text_beside_calls:
            ctx = ctx.replace(messages=[each.with_text("") if each.tool_calls else each for each in ctx.messages])
        system, turns = encoder.encode(ctx)
        if system and not self.abilities.system_prompt:
            system, turns = "", [encoder.turn("user", [Text(system)]), *turns]
        if not self.abilities.user_after_results:
            for index in range(len(turns) - 1, 0, -1):
                is_result = [turn.items.startswith(b'{"toolResult"') for turn in turns[index - 1 : index + 1]]
                if is_result == [True, False] and turns[index].role == "user":
                    turns.insert(index, encoder.turn("assistant", [Text("I have the results.")]))
        if self._cache_point:
            turns.append(turns[-1]._replace(items=to_json(self._cache_point[0])))
        return system, with_numbered_documents(b",".join(by_role(turns, OPENINGS)))

    def _tool_config(self, ctx: ChatContext, extra: Mapping[str, Any]) -> bytes:
        """The field's JSON, or nothing. The API has no choice `none`, so the tools are left out then."""
        tools, _ = self.write_tools(ctx, self._tool)
        if (choice := ctx.options.tool_choice) == "none" or not (tools or extra.get("tools")):
            return b""
        chosen: Json | None = None
        if choice not in (None, "auto"):
            chosen = {"any": {}} if choice == "required" else {"tool": {"name": self.message_encoder.tool_name(choice)}}
        return json_body({"toolChoice": chosen}, extra, tools=tools)

    def _tool(self, tool: Tool) -> bytes:
        name, schema = self.message_encoder.tool_name(tool.name), input_schema(tool, self.message_encoder.argument_name)
        return to_json(
            {"toolSpec": present(name=name, description=tool.description or None, inputSchema={"json": schema})}
        )

    def _reasoning(self, ctx: ChatContext, messages: bytes) -> Json:
        """The fields of the model's own that ask for reasoning."""
        abilities, effort = self.abilities, self.abilities.effort(ctx.options.reasoning_effort)
        if abilities.effort_style == "claude":
            has_thought = abilities.binds_thinking and b'{"reasoningContent":' in messages
            thinking, effort = abilities.thinking_settings(ctx, self.message_encoder.vendor, has_thought)
            betas = [BINDING_BETA] if has_thought else None
            return present(thinking=thinking, output_config=effort and {"effort": effort}, anthropic_beta=betas)
        if abilities.effort_style == "nova" and effort not in (None, "none"):
            level = _NOVA_EFFORTS.get(effort or "", effort)
            return {"reasoningConfig": {"type": "enabled", "maxReasoningEffort": level}}
        return present(reasoning_effort=effort) if abilities.effort_style == "openai" else {}


def _endpoint(settings: ClientSettings, region: str | None, profile: str | None, session: Any) -> Endpoint:
    has_account = profile or session is not None
    key = settings.get("api_key") or (None if has_account else environment("AWS_BEARER_TOKEN_BEDROCK"))
    url = settings.get("base_url") or environment(
        "AWS_ENDPOINT_URL_BEDROCK_RUNTIME", "BEDROCK_BASE_URL", "AWS_ENDPOINT_URL"
    )
    region, account = region or (None if has_account else environment("AWS_REGION")), None
    if not (key and (url or region)):
        from .signing import AwsAccount  # botocore takes a quarter of a second to load, and a key may not need it.

        account = AwsAccount(session, profile, region)
        region = account.region = account.region or environment("AWS_REGION")
        if not region:
            raise ValueError("Bedrock needs a region. Set AWS_REGION, or pass region=.")
    if region and not re.fullmatch(r"[a-z0-9-]+", region):
        raise ValueError(f"{region!r} is not the name of a region, such as 'eu-central-1'.")
    domain = _DOMAINS.get((region or "").partition("-")[0], "amazonaws.com")
    bedrock = Vendor("Bedrock", url or f"https://bedrock-runtime.{region}.{domain}", "BEDROCK")
    if account and not key:
        return bedrock.endpoint(settings, sign=account.sign)
    return bedrock.endpoint(settings, credentials=fixed_key(key or ""))
