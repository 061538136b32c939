"""Runs every benchmark, each in a process of its own. Arguments, such as --smallest, are passed on."""

import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).parent

scripts = [path.stem for path in HERE.glob("[!_]*.py")]
packages = [path.parent.name for path in HERE.glob("*/__main__.py")]
failed = []
for name in sorted(scripts + packages):
    print(f"\n## {name}\n", flush=True)
    if subprocess.run([sys.executable, "-m", f"benchmarks.{name}", *sys.argv[1:]], cwd=HERE.parent).returncode:
        failed.append(name)
sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)
