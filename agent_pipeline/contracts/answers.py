"""Records, on each answer of a model, the tools that were on offer and what the call used.

Any layer may withhold tools, call the model several times, or build a response of its own. So each call goes in with
an empty `ctx.answers`, and what comes back is compared with the answers that were recorded further in.
"""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace

from ..values.responses import ChatResponse
from ..values.usage import NO_USAGE, Charge, Prices, excess, total_usage
from .contexts import ChatContext
from .protocols import innermost


async def recorded_answer(
    client: object, call: Callable[[ChatContext], Awaitable[ChatResponse]], ctx: ChatContext
) -> ChatResponse:
    """Make a model call. The response has its `tools` and `charges`, and the run is charged once for each call."""
    answers: list[ChatResponse] = []
    if ctx.sources and ctx.run:
        ctx.run.cite(ctx.sources)
    try:
        response = await call(ctx.replace(answers=answers))
        if not isinstance(response, ChatResponse):
            raise TypeError(f"The client's get_response returned {type(response).__name__}, not a ChatResponse.")
        if not (len(answers) == 1 and answers[0] is response):
            answers = [record(client, response, answers, ctx)]
        return answers[0]
    finally:
        if ctx.answers is not None:
            ctx.answers.extend(answers)


def record(client: object, response: ChatResponse, answers: Sequence[ChatResponse], ctx: ChatContext) -> ChatResponse:
    """Complete a response that was made from `answers`, or that is itself a model's if there are none."""
    charges = [charge for answer in answers for charge in answer.charges]
    added = excess(response.usage, total_usage(charges)) if charges else response.usage
    if not charges and response.charges and total_usage(response.charges) == added:  # From a call made elsewhere.
        charges = [replace(charge) for charge in response.charges]
    elif charges and added != NO_USAGE:
        charges.append(replace(charges[-1], usage=added))
    elif not charges:
        model = response.model or innermost(client, "model", str) or ""
        charges = [Charge(model, added, innermost(client, "provider", str) or "", innermost(client, "prices", Prices))]
    if ctx.run:
        ctx.run.meter.add(charges)
    return response.replace(tools=_origin(response, answers).tools if answers else ctx.tools, charges=charges)


def _origin(response: ChatResponse, answers: Sequence[ChatResponse]) -> ChatResponse:
    """The answer that the response's calls come from. If nothing tells, the last one that has calls."""
    calls = set(map(id, response.tool_calls))

    def likeness(answer: ChatResponse) -> tuple[bool, ...]:
        shares_call = not calls.isdisjoint(map(id, answer.tool_calls))
        return (
            shares_call,
            answer.tools is response.tools,
            answer.messages == response.messages,
            bool(answer.tool_calls),
        )

    return max(reversed(answers), key=likeness)
