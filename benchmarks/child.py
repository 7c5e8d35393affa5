"""A Python command's wall time and peak memory.

Linux starts a process's peak at its parent's, so the command is started by a small go-between:
this module, run as a program. It must import nothing heavy.
"""

import json
import os
import pathlib
import resource
import subprocess
import sys
import time
from typing import NamedTuple


class Usage(NamedTuple):
    seconds: float
    peak_mib: float  # Resident in the host's memory. An accelerator's is not counted.
    stdout: str


def run(*arguments: object, **environment: str) -> Usage:
    """Runs `python ARGUMENTS` with these variables added to the environment."""
    root = str(pathlib.Path(__file__).parent.parent)
    path = os.pathsep.join(filter(None, [root, os.environ.get("PYTHONPATH")]))
    command = [sys.executable, "-P", __file__, *map(str, arguments)]
    output = subprocess.check_output(command, env={**os.environ, "PYTHONPATH": path, **environment})
    return Usage(*json.loads(output))


def _watch(arguments: list[str]) -> Usage:
    start = time.perf_counter()
    done = subprocess.run([sys.executable, *arguments], stdout=subprocess.PIPE, encoding="utf-8")
    seconds = time.perf_counter() - start
    if done.returncode:
        sys.exit(done.returncode)
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
    return Usage(seconds, peak / (2**20 if sys.platform == "darwin" else 2**10), done.stdout)


if __name__ == "__main__":
    print(json.dumps(_watch(sys.argv[1:])))
