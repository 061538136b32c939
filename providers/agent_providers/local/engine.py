"""mistral.rs behind an async interface. This file alone talks to a loaded model."""

from __future__ import annotations

import asyncio
import json
import os
import threading
from collections.abc import AsyncGenerator, Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

from agent_pipeline import ContextWindowError, ModelError
from agent_pipeline.kit import PerProcess, needs_extra, this_process

from .weights import prepare

_engines: PerProcess[WeakValueDictionary[str, Engine]] = PerProcess(WeakValueDictionary)
# The processes in which mistral.rs has started its threads. It cannot start them again in a forked child.
_loaded_in: set[object] = set()


def engine_for(model: str) -> Engine:
    """The one engine of a model, so that two agents do not hold its gigabytes twice."""
    return _engines.get().setdefault(model, Engine(model))


class Engine:
    """A model, loaded on demand. It serves any event loop, and answers one request at a time.

    Attributes:
        control_tokens: The texts that the model reads as markup, with their token ids. Known once it is loaded.
        chat_template: The template's source, if it has a file of its own. Known once it is loaded.
    """

    def __init__(self, model: str) -> None:
        self.control_tokens: dict[str, int] = {}
        self.chat_template = ""
        self._model = model
        self._runner: Any = None
        self._loading = threading.Lock()
        self._thread = ThreadPoolExecutor(1, "local-model")

    async def load(self) -> None:
        if _loaded_in - {this_process()}:
            raise ModelError(
                "A local model cannot run in a process that was forked after one was loaded. "
                "Load it after the fork, or start workers with 'spawn'."
            )
        while not self._loading.acquire(blocking=False):  # An asyncio.Lock would belong to one loop.
            await asyncio.sleep(0.05)
        try:
            if self._runner is None:
                await self._in_thread(_import_libraries)
                await self._in_thread(self._load, await prepare(self._model))
        finally:
            self._loading.release()

    async def generate(self, request: Mapping[str, Any]) -> AsyncGenerator[Any]:
        """The engine's chunks for a `ChatCompletionRequest`'s fields. Closing the generator stops the model."""
        loop = asyncio.get_running_loop()
        chunks: asyncio.Queue[Any] = asyncio.Queue()
        abandoned = threading.Event()

        def produce() -> None:
            from mistralrs import ChatCompletionRequest

            fields = ChatCompletionRequest(**request, model="default", stream=True)
            for chunk in self._runner.send_chat_completion_request(fields):
                if abandoned.is_set():
                    return  # The engine stops when its stream is dropped.
                loop.call_soon_threadsafe(chunks.put_nowait, chunk)

        producer = self._in_thread(produce)
        producer.add_done_callback(lambda _: chunks.put_nowait(None))
        try:
            while (chunk := await chunks.get()) is not None:
                yield chunk
            await producer
        except (ValueError, TypeError) as error:
            raise self._explained(error) from error
        finally:
            abandoned.set()
            producer.cancel()

    def _in_thread(self, work: Callable[..., None], *arguments: object) -> asyncio.Future[None]:
        return asyncio.wrap_future(self._thread.submit(work, *arguments))

    def _load(self, folder: Path) -> None:
        from mistralrs import Runner, Which

        if self._runner is not None:  # A load goes on in the thread when its caller is cancelled.
            return
        _loaded_in.add(this_process())
        try:
            added = json.loads((folder / "tokenizer.json").read_bytes()).get("added_tokens", [])
            self.control_tokens = {
                token["content"]: token["id"] for token in added if token["special"] or token["content"][0] == "<"
            }
            self.chat_template = "".join(file.read_text("utf-8") for file in folder.glob("chat_template.jinja"))
            which = Which.Plain(str(folder), from_uqff=sorted(map(str, folder.glob("*.uqff"))) or None)
            self._runner = Runner(which, token_source="none")  # type: ignore[arg-type]
        except ValueError as error:
            raise ModelError(f"The model {self._model!r} cannot be loaded. {_first_line(error)}") from error

    def _explained(self, error: Exception) -> ModelError:
        if "Prompt sequence length is greater" in str(error):
            return ContextWindowError(
                f"The request is longer than the {self._runner.max_sequence_length()} tokens that {self._model} "
                "can read. Shorten the input or the history, or offer fewer tools."
            )
        return ModelError(f"{self._model} could not answer: {_first_line(error)}")


def _import_libraries() -> None:
    os.environ.setdefault("RUST_LOG", "error")  # Or the engine logs to standard output.
    with needs_extra("local"):
        import huggingface_hub  # noqa: F401
        import mistralrs  # noqa: F401


def _first_line(error: Exception) -> str:
    """The rest is a Rust backtrace or a dump of the parser's state."""
    return str(error).partition("\n")[0]
