"""Hide email addresses from the model, and put them back for the tools and the user."""

import json
import re
from dataclasses import replace

from agent_pipeline import (
    Agent,
    AgentContext,
    AgentResponse,
    ChatContext,
    ChatResponse,
    FunctionContext,
    Next,
    Part,
    Text,
    ToolResult,
    buffered,
    live,
)

EMAIL = re.compile(r"[\w.+-]+@[\w-]+(?:\.[\w-]+)+")
PLACEHOLDER = re.compile(r"<email-\d+>")


class Vault:
    """One conversation's addresses. It travels as `deps`, so that one user cannot ask for another's."""

    def __init__(self) -> None:
        self.placeholders: dict[str, str] = {}

    def hide(self, text: str) -> str:
        return EMAIL.sub(lambda m: self.placeholders.setdefault(m[0], f"<email-{len(self.placeholders) + 1}>"), text)

    def restore(self, text: str) -> str:
        addresses = {placeholder: address for address, placeholder in self.placeholders.items()}
        return PLACEHOLDER.sub(lambda match: addresses.get(match[0], match[0]), text)


def hidden(part: Part, vault: Vault) -> Part:
    if isinstance(part, ToolResult):
        return replace(part, content=vault.hide(part.text))
    return replace(part, text=vault.hide(part.text)) if isinstance(part, Text) else part


@live
async def hide_from_model(ctx: ChatContext, call_next: Next) -> ChatResponse:
    messages = [message.with_parts(hidden(part, ctx.deps) for part in message.parts) for message in ctx.messages]
    return await call_next(ctx.replace(messages=messages))


async def restore_for_tools(ctx: FunctionContext, call_next: Next) -> ToolResult:
    return await call_next(ctx.replace(arguments=json.loads(ctx.deps.restore(json.dumps(ctx.arguments)))))


@buffered
async def restore_for_user(ctx: AgentContext, call_next: Next) -> AgentResponse:
    response = await call_next(ctx)
    return response.with_text(ctx.deps.restore(response.text))


def send_invitation(to: str) -> str:
    """Invite someone by email. A placeholder such as <email-1> stands for the address."""
    print(f"Inviting {to}")
    return f"Sent to {to}."


agent = Agent(
    "openai:gpt-6.2-sol",
    tools=[send_invitation],
    middleware=[restore_for_user],
    chat_middleware=[hide_from_model],
    function_middleware=[restore_for_tools],
)
print(agent.run_sync("Invite sales@example.org.", deps=Vault()).text)
