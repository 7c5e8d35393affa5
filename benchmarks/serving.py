"""A warm `ppvae serve yelp`: its speed, its answers to many clients at once, and its memory.

python -m benchmarks.serving --out docs/results/serving.json
"""

import argparse
import concurrent.futures
import json
import pathlib
import subprocess
import sys
import tempfile
import time
import urllib.request
from typing import Any

import numpy as np
import psutil

from ppvae_jax.runtime import atomic
from ppvae_jax.runtime.environment import environment

_PPVAE = sys.executable, "-c", "from ppvae_jax.tools.cli import main; main()"
_CONDITIONS = "positive", "negative", "short", "medium", "long"
_WARM_UP, _TIMED, _CLIENTS, _READINGS = 50, 200, 16, 4
_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def measure(address: str, server: psutil.Process, requests: int) -> dict[str, Any]:
    """Request i asks for ten texts, with the seed i and each condition in turn."""

    def ask(i: int) -> list[str]:
        body = json.dumps({"condition": _CONDITIONS[i % len(_CONDITIONS)], "n": 10, "seed": i})
        kind = {"Content-Type": "application/json"}
        request = urllib.request.Request(f"{address}/api/generate", body.encode(), kind)
        with _DIRECT.open(request) as answer:
            return json.load(answer)["texts"]

    for i in range(_WARM_UP):
        ask(requests + i)
    alone, seconds, busy = [], [], sum(server.cpu_times()[:2])
    for i in range(min(_TIMED, requests)):
        start = time.perf_counter()
        alone.append(ask(i))
        seconds.append(time.perf_counter() - start)
    busy = sum(server.cpu_times()[:2]) - busy

    together, megabytes = list[list[str]](), [server.memory_info().rss / 1e6]
    with concurrent.futures.ThreadPoolExecutor(_CLIENTS) as clients:
        for part in np.array_split(range(requests), _READINGS):
            together += clients.map(ask, part.tolist())
            megabytes.append(server.memory_info().rss / 1e6)
    flags = f"generate yelp -c {_CONDITIONS[0]} -n 10 --seed 0".split()
    return {
        "median_seconds": np.median(seconds),
        "seconds_of_95_percent": np.quantile(seconds, 0.95),
        "mean_cpu_seconds": busy / len(alone),
        "requests": requests,
        "compared": len(alone),
        "same_as_alone": sum(a == b for a, b in zip(alone, together, strict=False)),
        "same_as_command": alone[0]
        == subprocess.check_output([*_PPVAE, *flags], text=True).splitlines(),
        "resident_megabytes": megabytes,
        "environment": environment(),
    }


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.serving")
    parser.add_argument("--requests", type=int, default=2_000, help="by 16 clients at once")
    parser.add_argument("--out", required=True, type=pathlib.Path, help="a JSON file")
    arguments = parser.parse_args()
    serve = *_PPVAE, "serve", "yelp", "--port", "0"
    with (
        tempfile.TemporaryDirectory() as folder,
        psutil.Popen(serve, cwd=folder, stdout=subprocess.PIPE, text=True) as server,
    ):
        try:
            address = server.stdout.readline().partition("/?")[0]  # yelp needs no token.
            result = measure(address, server, arguments.requests)
        finally:
            server.terminate()
    atomic.write_json(arguments.out, result)


if __name__ == "__main__":
    main()
