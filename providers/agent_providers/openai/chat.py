"""The Chat Completions API."""

from __future__ import annotations

import re
from typing import Self, Unpack

from agent_pipeline import ChatContext, ChatResponse, ModelError, Text, Tool
from agent_pipeline.kit import HostedTool
from agent_pipeline.kit.vendor import ClientSettings, Endpoint, HttpChatClient, Json, json_body, to_json
from agent_pipeline.kit.vendor.json_schemas import asking_for

from .chat_reader import ChatReader
from .chat_turns import in_turns
from .dialects import ChatAbilities, Dialect, dialect_at
from .platform import TOOL_MODES, answer_format, function, openai_endpoint
from .responses import OpenAIResponsesClient

_USE_RESPONSES = re.compile(r"Function tools.* not supported|use /?(v1/)?responses", re.IGNORECASE)


class ChatCompletionsClient(HttpChatClient):
    reader_class = ChatReader
    abilities: ChatAbilities

    def __init__(self, model: str, endpoint: Endpoint, dialect: Dialect) -> None:
        abilities = ChatAbilities().for_model(str(model), dialect.models)
        super().__init__(model, endpoint, f"{dialect.provider}/chat", dialect.rules, abilities)
        self.provider = dialect.provider
        self._dialect = dialect

    def write_request(self, ctx: ChatContext) -> tuple[str, bytes]:
        options, abilities = ctx.options, self.abilities
        fields: Json = {
            "model": self.model,
            "temperature": options.temperature,
            abilities.token_limit: options.max_output_tokens,
            "reasoning_effort": abilities.effort(options.reasoning_effort),
            "tool_choice": _tool_choice(options.tool_choice) if ctx.tools else None,
        }
        if ctx.emit:
            fields |= {"stream": True, "stream_options": {"include_usage": True} if abilities.stream_options else None}
        if output := ctx.output_format:
            if self.takes_schema(ctx):
                fields["response_format"] = {"type": "json_schema", "json_schema": answer_format(output)}
            else:
                has_json_mode = abilities.output_schema == "never" and not ctx.tools
                fields["response_format"] = {"type": "json_object"} if has_json_mode else None
                ctx = ctx.replace(instructions=asking_for(output.schema, ctx.instructions))
        tools, _ = self.write_tools(ctx, _tool)
        return "chat/completions", json_body(fields, options.extra, tools=tools, messages=self._messages(ctx))

    def new_reader(self, ctx: ChatContext) -> ChatReader:
        return ChatReader(wants_one_answer=ctx.options.extra.get("n") in (None, 1))

    def hosted_tool(self, tool: HostedTool) -> Json:
        raise ModelError(
            f"Chat Completions has no {type(tool).__name__}. At OpenAI or Azure, use the client of the Responses API."
        )

    def _messages(self, ctx: ChatContext) -> list[bytes]:
        system, turns = self.message_encoder.encode(ctx if self.abilities.free_turns else in_turns(ctx))
        messages = [turn.items for turn in turns]
        if not (self._dialect.user_after_results and self.abilities.free_turns):
            bridge = self.message_encoder.turn("assistant", [Text("I have the results.")]).items
            for index in range(1, len(turns)):
                if turns[index].role == "user" and turns[index - 1].role == "tool":
                    messages[index] = bridge + b"," + messages[index]
        return [to_json({"role": "system", "content": system}), *messages] if system else messages


class OpenAIChatClient(ChatCompletionsClient):
    """A model behind the Chat Completions API, at OpenAI or on any server that speaks it.

    Args:
        model: Such as `"gpt-5.4-mini"`.
        **settings: `api_key` (by default `OPENAI_API_KEY`), `base_url` (by default `OPENAI_BASE_URL`, or else
            OpenAI's), `http_client`, `timeout`, `max_retries` and `headers`.
    """

    def __init__(self, model: str, **settings: Unpack[ClientSettings]) -> None:
        endpoint = openai_endpoint(settings)
        super().__init__(model, endpoint, dialect_at(endpoint.base_url))
        self._responses: OpenAIResponsesClient | None = None
        self._was_sent_to_responses = False

    @classmethod
    def _beside(cls, responses: OpenAIResponsesClient) -> Self:
        """For `openai:`, which turns to `responses` for hosted tools, or when the service says that it must."""
        client = cls(responses.model)
        client._responses = responses
        return client

    async def get_response(self, ctx: ChatContext) -> ChatResponse:
        """Make one model call."""
        if self._responses is None:
            return await super().get_response(ctx)
        if not (self._was_sent_to_responses or any(isinstance(tool, HostedTool) for tool in ctx.tools)):
            try:
                return await super().get_response(ctx)
            except ModelError as error:
                if error.status != 400 or not _USE_RESPONSES.search(str(error)):
                    raise
                self._was_sent_to_responses = True
        return await self._responses.get_response(ctx)

    async def aclose(self) -> None:
        """Close the connections once they are idle. The client can be used again."""
        await super().aclose()
        if self._responses:
            await self._responses.aclose()


def _tool_choice(choice: str | None) -> object:
    return choice if choice in TOOL_MODES else {"type": "function", "function": {"name": choice}}


def _tool(tool: Tool) -> bytes:
    return to_json({"type": "function", "function": function(tool)})
