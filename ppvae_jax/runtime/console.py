"""Progress bars and notes. They go to stderr, from one host. Tables of results go to stdout."""

import contextlib
import datetime
import itertools
import math
import time
from collections.abc import Callable, Iterator, Sequence

import rich.box
import rich.console
import rich.progress
import rich.table

from ppvae_jax.runtime import cluster

_LOG_SECONDS = 30.0  # Between lines, where stderr is a file and a bar cannot be redrawn.
_stderr = rich.console.Console(stderr=True, markup=False, highlight=False, emoji=False)


def note(text: str) -> None:
    if cluster.is_leader():
        _stderr.print(text, soft_wrap=True)


def print_table(headings: Sequence[str], cells: Sequence[Sequence[str]], names: int = 2) -> None:
    """On stdout: so many columns of names, then figures."""
    console = rich.console.Console(markup=False, highlight=False, emoji=False)
    shown = rich.table.Table(*headings, box=rich.box.SIMPLE_HEAD, padding=(0, 0, 0, 1))
    for column in shown.columns[names:]:
        column.justify = "right"
    for row in cells:
        shown.add_row(*row)
    console.width = max(console.width, 100)  # Rather wrap in a narrow terminal than cut a figure.
    console.print(shown)


@contextlib.contextmanager
def progress(
    name: str, total: int, done: int = 0, foretell: bool = False
) -> Iterator[Callable[[int, str], None]]:
    """Yields a function that takes how much is done by now, and a remark.

    With `foretell`, even a log gets the first two updates at once, which tell the time left.
    """
    bar = rich.progress.Progress(
        rich.progress.TextColumn("{task.description:<18}", markup=False),
        rich.progress.BarColumn(bar_width=20),
        rich.progress.MofNCompleteColumn(),
        rich.progress.TimeRemainingColumn(elapsed_when_finished=True),
        rich.progress.TextColumn("{task.fields[remark]}", markup=False),
        console=_stderr,
        refresh_per_second=2,
        speed_estimate_period=math.inf,
        redirect_stdout=False,
        disable=not cluster.is_leader(),
    )
    task = bar.add_task(name, total=total, completed=done, remark="")
    logged, updates = time.monotonic(), itertools.count()

    def update(done: int, remark: str) -> None:
        nonlocal logged
        bar.update(task, completed=done, remark=remark)
        due = (foretell and next(updates) < 2) or time.monotonic() - logged > _LOG_SECONDS
        if due and not _stderr.is_terminal:
            logged = time.monotonic()
            if left := bar.tasks[0].time_remaining:
                remark += f", about {datetime.timedelta(seconds=left)} left"
            note(f"{name} {done}/{total} {remark}")

    with bar:
        yield update
