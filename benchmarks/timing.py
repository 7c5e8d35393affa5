"""Timing two contenders in alternation, with compilation kept apart."""

import statistics
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax

Entry = dict[str, Any]  # One name's part of the results file.
Rounds = Iterator[float]  # Each `next` does a round's work, waits for it, and says how much it was.


class Timing(NamedTuple):
    result: Any
    run_seconds: float
    compile_seconds: float  # JAX's tracing, lowering and compiling.


def timed(function: Callable[..., Any], *arguments: Any) -> Timing:
    spans = []

    def listen(event: str, start_time: float, end_time: float, **_: Any) -> None:
        if event.startswith("/jax/core/compile/"):
            spans.append((start_time, end_time))

    jax.monitoring.register_event_time_span_listener(listen)
    try:
        start = time.perf_counter()
        result = function(*arguments)
        seconds = time.perf_counter() - start
    finally:
        jax.monitoring.unregister_event_time_span_listener(listen)
    compiling = reached = 0.0
    for start, end in sorted(spans):  # Traces nest, so take the union.
        compiling += max(0.0, end - max(start, reached))
        reached = max(reached, end)
    return Timing(result, seconds - compiling, compiling)


def rate(rounds: Rounds) -> float:
    """Work a second in the next round. Should it compile, that counts against it."""
    start = time.perf_counter()
    return next(rounds) / (time.perf_counter() - start)


def race(ours: Rounds, baseline: Rounds, count: int, unit: str) -> Entry:
    """Median rates over `count` rounds, after one to warm up. A ratio above 1 favours ours.

    A shared machine's speed drifts, so the ratio is taken within each round, then the median.
    """
    compile_seconds = timed(next, ours).compile_seconds
    next(baseline)
    pairs = [(rate(ours), rate(baseline)) for _ in range(count)]
    series = {
        "ours": [a for a, _ in pairs],
        "baseline": [b for _, b in pairs],
        "ratio": [a / b for a, b in pairs],
    }
    return {
        **{name: statistics.median(values) for name, values in series.items()},
        "unit": unit,
        "rounds": count,
        "spread": {name: [min(values), max(values)] for name, values in series.items()},
        "compile_seconds": compile_seconds,
    }
