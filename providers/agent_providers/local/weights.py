"""From a model's name to a folder that the engine can load.

Downloading and quantizing take minutes, cannot be interrupted in a thread, and the second holds the GIL throughout.
So they are done in a child process, which runs this file, and their results are kept on disk.
"""

import asyncio
import hashlib
import os
import shutil
import sys
from importlib.metadata import version
from pathlib import Path

from agent_pipeline import ModelError

_FILES = ["*.json", "*.safetensors", "*.jinja", "*.txt"]
# Smaller models fit as they are, and in 4 bits they lose much and may run ten times slower.
_QUANTIZE_FROM_BYTES = 2 * 10**9


async def prepare(model: str) -> Path:
    """Do what is still to do, with progress on standard error. Cancelling stops it."""
    child = await asyncio.create_subprocess_exec(
        *(sys.executable, "-P", __file__, model), stdin=asyncio.subprocess.DEVNULL, stdout=asyncio.subprocess.PIPE
    )
    try:
        output, _ = await child.communicate()
    finally:
        if child.returncode is None:
            child.kill()
            await child.wait()
    last_line = os.fsdecode(output).strip().rpartition("\n")[2]
    if child.returncode:
        reason = last_line or f"Preparing it ended with the code {child.returncode}. Is there enough memory?"
        raise ModelError(f"The model {model!r} cannot be loaded. {reason}")
    return Path(last_line)


def _download(model: str) -> Path:
    from huggingface_hub import snapshot_download

    try:
        return Path(snapshot_download(model, allow_patterns=_FILES))
    except Exception as error:
        raise ValueError(f"It is not a folder, and could not be fetched from Hugging Face: {error}") from error


def _loadable(folder: Path) -> Path:
    weights = sorted(folder.glob("*.safetensors"))
    if not weights or not all((folder / name).exists() for name in ("config.json", "tokenizer.json")):
        raise ValueError(f"{folder} must hold config.json, tokenizer.json and weights in *.safetensors files.")
    if sum(file.stat().st_size for file in weights) < _QUANTIZE_FROM_BYTES:
        return folder
    from filelock import FileLock
    from huggingface_hub import cached_assets_path

    files = sorted(file for pattern in _FILES for file in folder.glob(pattern))
    identity = [version("mistralrs"), *((str(file), file.stat().st_size, file.stat().st_mtime) for file in files)]
    place = cached_assets_path("agent-pipeline", "4-bit", hashlib.sha256(repr(identity).encode()).hexdigest()[:16])
    with FileLock(place / "lock"):
        if not (place / "model").exists():
            print("Quantizing the model to 4 bits. This takes a few minutes, and is done once.", file=sys.stderr)
            _quantize(folder, place / "unfinished")
            (place / "unfinished").rename(place / "model")
    return place / "model"


def _quantize(folder: Path, target: Path) -> None:
    from mistralrs import ModelDType, Runner, Which

    shutil.rmtree(target, ignore_errors=True)
    target.mkdir()
    # Left alone, the engine first widens every weight to 32 bits, which doubles the peak of memory.
    which = Which.Plain(str(folder), write_uqff=str(target / "model.uqff"), dtype=ModelDType.BF16)
    Runner(which, in_situ_quant="4", token_source="none")  # type: ignore[arg-type]
    for template in folder.glob("*.jinja"):
        shutil.copyfile(template, target / template.name)


if __name__ == "__main__":
    try:
        given = Path(sys.argv[1]).expanduser()
        print(_loadable(given.resolve() if given.is_dir() else _download(sys.argv[1])))
    except (Exception, KeyboardInterrupt) as failure:
        print(*str(failure).split())
        sys.exit(1)
