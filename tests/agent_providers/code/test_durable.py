"""Code in a durable run."""

from uuid import uuid4

from temporalio.client import Client

from agent_pipeline import SQLiteHistoryProvider
from agent_providers.temporal import DurableAgent
from tests.agent_providers.code.test_pauses import Post


async def test_another_worker_goes_on_with_code_that_waited(temporal, tmp_path):
    post, client, queue = Post(), await Client.connect(temporal.address), uuid4().hex
    post.history = SQLiteHistoryProvider(tmp_path / "history.db")
    first, second = [DurableAgent(post.agent(), client, task_queue=queue) for _ in range(2)]
    async with post.history:
        async with first.worker():
            run = await first.start("await note(text='first')\nawait send(to='a')", session="s")
            [call] = (await run.wait()).pending
        await run.approve({call.id: True})
        async with second.worker():
            assert ((await run.wait()).text, post.sent) == ("Sent to a.", ["first", "a"])
