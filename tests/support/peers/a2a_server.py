"""A server on the official SDK, whose work is a function of the test's."""

from contextlib import asynccontextmanager

from a2a import types
from a2a.helpers import new_task_from_user_message
from a2a.server.agent_execution import AgentExecutor
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes, create_rest_routes
from a2a.server.tasks import InMemoryTaskStore, TaskUpdater
from starlette.applications import Starlette

from tests.support.peers.hosting import hosted


class Peer(AgentExecutor):
    """`work(context, task)` updates the task. With `as_task=False`, `work(context)` returns a message."""

    def __init__(self, work, as_task):
        self.work, self.as_task = work, as_task
        self.requests, self.cancelled = [], []

    async def execute(self, context, event_queue):
        self.requests.append(context)
        if not self.as_task:
            return await event_queue.enqueue_event(await self.work(context))
        if not context.current_task:
            await event_queue.enqueue_event(new_task_from_user_message(context.message))
        return await self.work(context, TaskUpdater(event_queue, context.task_id, context.context_id))

    async def cancel(self, context, event_queue):
        self.cancelled.append(context.task_id)
        await TaskUpdater(event_queue, context.task_id, context.context_id).cancel()


@asynccontextmanager
async def a2a_peer(work, *, as_task=True, streaming=True, binding="JSONRPC", version="1.0", wrap=lambda app: app):
    peer, app = Peer(work, as_task), Starlette()
    async with hosted(wrap(app)) as peer.url:
        peer.card = types.AgentCard(
            name="peer",
            description="A peer.",
            version="1",
            supported_interfaces=[
                types.AgentInterface(url=peer.url, protocol_binding=binding, protocol_version=version)
            ],
            capabilities=types.AgentCapabilities(streaming=streaming),
            default_input_modes=["text/plain"],
            default_output_modes=["text/plain"],
            skills=[types.AgentSkill(id="a", name="a", description="a", tags=["a"])],
        )
        peer.store = InMemoryTaskStore()
        handler = DefaultRequestHandler(peer, peer.store, peer.card)
        app.routes.extend(create_agent_card_routes(peer.card))
        app.routes.extend(create_jsonrpc_routes(handler, "/", enable_v0_3_compat=True) + create_rest_routes(handler))
        try:
            yield peer
        finally:
            await handler.aclose()
