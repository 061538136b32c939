"""CPU time and peak memory from file to all tool schemas, beside fastmcp, and as the operations grow tenfold.

python -m benchmarks.openapi --fastmcp PYTHON    PYTHON has fastmcp and pyyaml; the files are ../shared/openapi-corpus
python -m benchmarks.openapi --smallest          only the growth, on small generated documents
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

WORKER = Path(__file__).with_name("worker.py")
CORPUS = Path(__file__).resolve().parents[3] / "shared/openapi-corpus"
OPERATIONS = {"openai.yaml": 288, "twilio-api-2010.json": 197, "discord.json": 242}


def measure(python, loader, path):
    """The fastest of three runs, or `None` if the loader fails."""
    runs = []
    for _ in range(3):
        done = subprocess.run([python, WORKER, loader, path], capture_output=True, text=True)
        if done.returncode:
            print(f"{loader} fails on {path.name}: {done.stderr.strip().splitlines()[-1][:100]}")
            return None
        runs.append(json.loads(done.stdout.splitlines()[-1]))
    return min(runs, key=lambda run: run["seconds"])


def measure_ours(path, operations):
    run = measure(sys.executable, "ours", path)
    if not run or run["tools"] != operations:
        sys.exit(f"{path.name} should give {operations} tools: {run}")
    return run


def web(operations):
    """A document in which every schema leads to every other, so that expanding them all would be quadratic."""

    def link(number):
        return {"$ref": f"#/components/schemas/Thing{number % operations}"}

    def thing(number):
        fields = {f"field{n}": {"type": "string", "description": f"Field {n} of thing {number}."} for n in range(8)}
        return {"type": "object", "properties": fields | {"next": link(number + 1), "other": link(number * 7 + 3)}}

    def path(number):
        body = {"required": True, "content": {"application/json": {"schema": link(number)}}}
        return {"post": {"operationId": f"addThing{number}", "requestBody": body, "responses": {}}}

    return {
        "openapi": "3.1.0",
        "paths": {f"/things{number}": path(number) for number in range(operations)},
        "components": {"schemas": {f"Thing{number}": thing(number) for number in range(operations)}},
    }


def repeated(document, times):
    """Each path and each schema that many times, under new names."""
    text, paths, schemas = json.dumps(document), {}, {}
    for n in range(times):
        copy = json.loads(text.replace("#/components/schemas/", f"#/components/schemas/c{n}"))
        paths |= {f"/c{n}{path}": item for path, item in copy["paths"].items()}
        schemas |= {f"c{n}{name}": schema for name, schema in copy["components"]["schemas"].items()}
    return copy | {"paths": paths, "components": copy["components"] | {"schemas": schemas}}


def growth(name, make, operations):
    runs = []
    with tempfile.TemporaryDirectory() as folder:
        for times in (1, 10):
            (path := Path(folder, "document.json")).write_text(json.dumps(make(times)))
            runs.append(measure_ours(path, operations * times))
    small, large = runs
    own = (large["seconds"] - large["collecting"]) / (small["seconds"] - small["collecting"])
    print(
        f"{name}, {operations} to {operations * 10} operations: "
        f"{small['seconds']:.2f} to {large['seconds']:.2f} s ({large['seconds'] / small['seconds']:.1f}x, "
        f"{own:.1f}x without garbage collection), {large['written'] / small['written']:.1f}x the schemas' size, "
        f"{small['added']:.0f} to {large['added']:.0f} MB added ({large['added'] / max(small['added'], 1):.1f}x)"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--smallest", action="store_true")
    parser.add_argument("--fastmcp", metavar="PYTHON")
    arguments = parser.parse_args()
    if arguments.smallest:
        growth("Separate webs", lambda times: repeated(web(10), times), 10)
        return
    for name, operations in OPERATIONS.items():
        run = measure_ours(CORPUS / name, operations)
        line = f"{name}: {run['seconds']:.2f} s, {run['megabytes']:.0f} MB"
        if peer := arguments.fastmcp and measure(arguments.fastmcp, "fastmcp", CORPUS / name):
            line += f"; fastmcp {peer['seconds']:.2f} s, {peer['megabytes']:.0f} MB, {peer['tools']} tools"
            line += f"; {run['seconds'] / peer['seconds']:.2f} of its time"
        print(line, flush=True)
    twilio = json.loads((CORPUS / "twilio-api-2010.json").read_bytes())
    growth("twilio-api-2010.json", lambda times: repeated(twilio, times), 197)
    growth("One web", lambda times: web(100 * times), 100)


if __name__ == "__main__":
    main()
