"""Follows the tutorial as a reader would: saves its files, types its commands, and compares what they print."""

import asyncio
import os
import re
import shlex
import subprocess

from tests.support.model_server import call
from tests.support.outside import ROOT
from tests.support.peers.hosting import hosted

ADDRESS = "http://127.0.0.1:8000"
FILE = re.compile(r'^```python title="(.+?)"\n(.*?)^```', re.MULTILINE | re.DOTALL)
COMMAND = re.compile(r"^\$ ([^\n]+)\n(.*?)(?=^\$ |^```)", re.MULTILINE | re.DOTALL)
REPLIES = [
    "The capital of Norway is Oslo.",
    call("get_weather", city="Bergen"),
    "Yes, it is raining in Bergen.",
    "Nice to meet you, Ada!",
    lambda request: "Your name is Ada." if "My name is Ada." in str(request) else "I do not know.",
    call("lights-list_lights"),
    lambda request: "Only the kitchen light is on." if "kitchen" in str(request["messages"]) else "I cannot tell.",
    call("lights-switch_light", room="porch", on=True),
    "The porch light is on.",
    call("unlock", door="front"),
    lambda request: request["messages"][-1]["content"],
    call("unlock", door="front"),
    lambda request: "Sorry, only residents may unlock the door." if "Only residents" in str(request) else "Done.",
    call("transfer_to_billing"),
    "I am sorry about that. What is your order number?",
]


async def follow_tutorial(programs, folder, model):
    """`programs` is the folder with the install's `python` and `agent-pipeline`."""
    model.script(*REPLIES)
    own = {"OPENAI_BASE_URL": model.url, "OPENAI_API_KEY": "sk-test-key", "XDG_CONFIG_HOME": str(folder / "config")}
    settings = {"cwd": folder, "env": os.environ | own, "capture_output": True, "text": True}
    page = (ROOT / "docs/index.md").read_text(encoding="utf-8")
    files, lights = dict(FILE.findall(page)), {}
    exec(files["lights.py"], lights)
    async with hosted(lights["app"]) as url:
        for name, code in files.items():
            (folder / name).write_text(code.replace(ADDRESS, url), encoding="utf-8")
        for command, shown in COMMAND.findall(page):
            program, *arguments = shlex.split(command.replace(ADDRESS, url))
            typed = "y\n" if "? y\n" in shown else ""
            done = await asyncio.to_thread(subprocess.run, [programs / program, *arguments], input=typed, **settings)
            assert (done.returncode, done.stdout) == (0, shown.replace("? y\n", "? ")), done.stderr
    assert not model.replies
    assert lights["is_on"]["porch"]
