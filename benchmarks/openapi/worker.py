"""One measurement, in a process of its own: `worker.py ours|fastmcp FILE`. Imports are not timed."""

import asyncio
import gc
import json
import re
import sys
import time
from pathlib import Path


def ours():
    import yaml  # noqa: F401

    from openapi_plugins import OpenAPIPlugin

    return lambda path: [tool.parameters for tool in OpenAPIPlugin(path).tools]


def fastmcp():
    import httpx2
    import yaml
    from fastmcp import FastMCP

    def load(path):
        """fastmcp takes a dict, so it gets one by the fastest usual means."""
        content = path.read_bytes()
        document = json.loads(content) if path.suffix == ".json" else yaml.load(content, yaml.CSafeLoader)
        server = FastMCP.from_openapi(document, httpx2.AsyncClient(base_url="https://api.test", verify=False))
        return [tool.parameters for tool in asyncio.run(server.list_tools())]

    return load


def peak_megabytes():
    """Not from getrusage, which on Linux starts at the peak of the parent."""
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


if __name__ == "__main__":
    load = {"ours": ours, "fastmcp": fastmcp}[sys.argv[1]]()
    pauses = []  # The collector's starts and stops, in turn.
    gc.callbacks.append(lambda phase, info: pauses.append(time.process_time()))
    before, started = peak_megabytes(), time.process_time()
    schemas = load(Path(sys.argv[2]))
    seconds, peak = time.process_time() - started, peak_megabytes()
    run = {"tools": len(schemas), "seconds": seconds, "collecting": sum(pauses[1::2]) - sum(pauses[::2])}
    print(json.dumps(run | {"megabytes": peak, "added": peak - before, "written": len(json.dumps(schemas))}))
