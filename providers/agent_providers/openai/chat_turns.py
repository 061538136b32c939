"""Fits a conversation to the chat templates in which the user and the assistant must speak in turn."""

from __future__ import annotations

from itertools import takewhile

from agent_pipeline import ChatContext, Message, Text


def in_turns(ctx: ChatContext) -> ChatContext:
    """With system messages moved into the instructions or given to the user, and neighbours of one role joined."""
    leading = list(takewhile(_is_instruction, ctx.messages))
    turns: list[Message] = []
    for message in ctx.messages[len(leading) :]:
        if message.role == "system":
            message = Message("user", ["<system>", *message.parts, "</system>"])
        elif message.role == "assistant" and not (message.text or message.tool_calls):
            continue
        if turns and turns[-1].role == message.role != "tool":
            gap = ["\n\n"] if message.role == "assistant" else []  # A user's texts are sent line by line anyway.
            turns[-1] = turns[-1].with_parts([*turns[-1].parts, *gap, *message.parts])
        else:
            turns.append(message)
    if turns and turns[0].role == "assistant":
        turns.insert(0, Message("user", "(no message)"))
    return ctx.add(instructions="\n\n".join(message.text for message in leading)).replace(messages=turns)


def _is_instruction(message: Message) -> bool:
    return message.role == "system" and all(isinstance(part, Text) for part in message.parts)
