"""A workflow with every kind of step, for a process that kills itself at one of its writes."""

import asyncio
import os
import signal
from itertools import count

from agent_pipeline import Agent, Answer, Team, ToolCall, ToolContext, ToolError, Workflow, tool
from agent_pipeline.testing import ScriptedClient
from tests.support.stores import open_store


def build(store, log_path):
    """Each model call and each effect is a line in the log: what it was, and a token that no other has."""

    def log(event, token=None):
        token = token or os.urandom(8).hex()
        with open(log_path, "a") as file:
            print(event, token, file=file)
        return token

    def agent(name, call=None, **settings):
        def reply(ctx):
            token = log(f"model:{name}:{len(ctx.messages)}")
            return [token, ToolCall("", call, {})] if call and len(ctx.messages) == 1 else token

        return Agent(ScriptedClient(reply, repeat=True), name=name, **settings)

    @tool(requires_approval=True)
    async def file_case() -> str:
        return log("effect:file_case")

    @tool(idempotent=True)
    async def reserve(context: ToolContext) -> str:
        context.state.update("reserved", lambda times: times + 1, default=0)
        return log("idempotent:reserve", context.idempotency_key)

    @tool(requires_approval=True)
    async def post(text: str) -> str:
        return log("effect:post")

    lawyer = agent("lawyer", "file_case", tools=[file_case])
    desk = Team([agent("front", "transfer_to_analyst"), agent("analyst")], name="desk")

    async def publish(flow, topic):
        law, market, _ = await flow.gather(flow.run(lawyer, topic), flow.run(desk, topic), flow.call(reserve))
        verdict = await flow.ask(f"{law.text} {market.text}")
        try:
            await flow.call(post, text=law.text)
        except ToolError as error:
            return f"{verdict} by {market.author}: {error}"
        return f"{verdict} by {market.author}: posted"

    return Workflow(publish, history=store)


async def finish(workflow, session):
    """Begin or go on, and agree to everything."""
    has_begun = await workflow.history.get_messages(session)
    response = await (workflow.resume(session) if has_begun else workflow.run("Tea", session=session))
    while response.pending:
        decisions = {call.id: Answer("Agreed") if call.is_question else True for call in response.pending}
        response = await workflow.resume(session, decisions)
    return response


def die_at(moment, address, session, log_path):
    """The moments before and after each write are counted from 0."""
    store, moments = open_store(address), count()

    def deadly(write):
        async def guarded(*arguments):
            if next(moments) == moment:
                os.kill(os.getpid(), signal.SIGKILL)
            await write(*arguments)
            if next(moments) == moment:
                os.kill(os.getpid(), signal.SIGKILL)

        return guarded

    async def main():
        async with store:
            await finish(build(store, log_path), session)

    store.save_messages, store.save_state = deadly(store.save_messages), deadly(store.save_state)
    asyncio.run(main())
