"""A chat model in this process."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from contextlib import aclosing
from typing import Any

from agent_pipeline import (
    ChatContext,
    ChatResponse,
    IncompleteResponseError,
    Message,
    ModelError,
    RawChatClient,
    Tool,
    ToolCall,
    Update,
    Usage,
)
from agent_pipeline.kit import HostedTool, PerProcess

from .engine import Engine, engine_for
from .grammar import reply_grammar
from .guesses import first_guess, look_ups
from .options import demanded_tools, offered_tools, thinks
from .prompt import CALL_START, Prompt, refuse_media
from .reply import ReplyReader

_DEFAULT_MODEL = "HuggingFaceTB/SmolLM3-3B"
_DEFAULT_MAX_OUTPUT_TOKENS = 2048
# When the default model says "done" without acting, a call is mostly under 2 logits less likely than that text.
# In small talk the gap is far wider, so this bias causes no calls there.
_CALL_BIAS = 3.0


class LocalClient(RawChatClient):
    """A chat model that runs in this process, with no key. It is downloaded and loaded on first use.

    Args:
        model: A Hugging Face id, or a folder with `config.json`, `tokenizer.json` and safetensors weights.
    """

    provider = "local"

    def __init__(self, model: str | os.PathLike[str] = _DEFAULT_MODEL) -> None:
        self.model = os.fspath(model)
        # A forked child needs its own, since an engine's threads stay behind in the parent.
        self._engines: PerProcess[set[Engine]] = PerProcess(set)

    async def load(self) -> None:
        """Download and load the model now, as a server should when it starts, and not in the first run."""
        await self._loaded_engine()

    async def aclose(self) -> None:
        """Let go of the model. Its memory is freed once no other client uses it."""
        self._engines.get().clear()

    async def get_response(self, ctx: ChatContext) -> ChatResponse:
        """Make one model call, and a second if the first reply guesses an id."""
        refuse_media(ctx.messages)
        if hosted := [type(tool).__name__ for tool in ctx.tools if isinstance(tool, HostedTool)]:
            raise ModelError(f"LocalClient has no {hosted[0]}, which runs at the vendor of a hosted model.")
        demanded = demanded_tools(ctx)
        first = await self._complete(ctx, demanded)
        if demanded or not (guess := first_guess(ctx, first.tool_calls)):
            return first
        # Object only once, since the id may be right after all: a new one, or one that the user spelled out.
        # The first reply's text stays, since it may have been streamed.
        second = await self._complete(ctx.replace(messages=[*ctx.messages, *guess.objection()]), look_ups(ctx.tools))
        said = [part for part in first.messages[0].parts if not isinstance(part, ToolCall)]
        message = Message("assistant", [*said, *map(guess.remembered_in, second.messages[0].parts)])
        return second.replace(messages=[message], usage=first.usage + second.usage)

    async def _complete(self, ctx: ChatContext, demanded: Sequence[Tool]) -> ChatResponse:
        engine = await self._loaded_engine()
        reply = ReplyReader(may_call=bool(offered_tools(ctx)))
        async with aclosing(engine.generate(_request(ctx, demanded, engine))) as chunks:
            async for chunk in chunks:
                delta, reason = chunk.choices[0].delta, chunk.choices[0].finish_reason
                for part in reply.read(delta.content or "", delta.reasoning_content or "", last=bool(reason)):
                    if ctx.emit:
                        await ctx.emit(Update(part))
                if reason in ("stop", "length"):
                    message = reply.message()
                    return ChatResponse(
                        [message],
                        usage=Usage(chunk.usage.prompt_tokens, chunk.usage.completion_tokens),
                        finish_reason="tool_calls" if message.tool_calls and reason == "stop" else reason,
                        model=self.model,
                    )
        raise IncompleteResponseError(f"{self.model} stopped before its answer was complete.")

    async def _loaded_engine(self) -> Engine:
        self._engines.get().add(engine := engine_for(self.model))  # This keeps it loaded.
        await engine.load()
        return engine


def _request(ctx: ChatContext, demanded: Sequence[Tool], engine: Engine) -> dict[str, Any]:
    options, control_tokens = ctx.options, engine.control_tokens
    grammar = reply_grammar(ctx, demanded, control_tokens)
    return {
        "messages": Prompt(control_tokens, engine.chat_template).turns(ctx),
        "temperature": options.temperature or 0,
        "max_tokens": options.max_output_tokens or _DEFAULT_MAX_OUTPUT_TOKENS,
        "enable_thinking": thinks(ctx),
        "grammar": grammar,
        "grammar_type": "lark" if grammar else None,
        "logit_bias": _bias_to_call(ctx, control_tokens),
        **options.extra,
    }


def _bias_to_call(ctx: ChatContext, control_tokens: Mapping[str, int]) -> dict[int, float] | None:
    """Tips a close choice towards acting. Not after a tool's result, where it could make the model act twice."""
    asked = offered_tools(ctx) and ctx.messages and ctx.messages[-1].role == "user"
    return {control_tokens[CALL_START]: _CALL_BIAS} if asked and CALL_START in control_tokens else None
