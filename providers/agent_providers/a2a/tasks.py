"""Where a server keeps its tasks, unless it is given a store."""

from __future__ import annotations

from collections import OrderedDict

from a2a import types
from a2a.server.context import ServerCallContext
from a2a.server.tasks import InMemoryTaskStore

from .reader import ENDED, WAITING

_MOST_BYTES = 64 * 1024 * 1024
_BYTES_PER_TASK = 4096


class RecentTasks(InMemoryTaskStore):
    """Forgets the oldest tasks that are not at work, since the SDK's own store grows for ever."""

    def __init__(self) -> None:
        super().__init__()
        self._idle: OrderedDict[str, tuple[ServerCallContext, int]] = OrderedDict()
        self._size = 0

    async def save(self, task: types.Task, context: ServerCallContext) -> None:
        await super().save(task, context)
        if task.id in self._idle:
            self._size -= self._idle.pop(task.id)[1]
        if task.status.state in (*ENDED, *WAITING):
            self._idle[task.id] = ServerCallContext(user=context.user), task.ByteSize() + _BYTES_PER_TASK
            self._size += self._idle[task.id][1]
        while self._size > _MOST_BYTES and len(self._idle) > 1:
            task_id, (owner, size) = self._idle.popitem(last=False)
            self._size -= size
            await self.delete(task_id, owner)
