"""Progress bars and notes. They go to stderr, from one host. Tables of results go to stdout."""

import contextlib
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

    With `foretell`, even a log gets the first updates at once, and the time that is left.
    """
    bar = rich.progress.Progress(
        rich.progress.TextColumn("{task.description:<18}", markup=False),
        rich.progress.BarColumn(bar_width=20),
        rich.progress.MofNCompleteColumn(),
        rich.progress.TimeRemainingColumn(elapsed_when_finished=True),
        rich.progress.TextColumn("{task.fields[remark]}", markup=False),
        console=_stderr,
        refresh_per_second=2,
        redirect_stdout=False,
        disable=not cluster.is_leader(),
    )
    task = bar.add_task(name, total=total, completed=done, remark="")
    logged, marks = time.monotonic(), list[tuple[float, int]]()

    def update(done: int, remark: str) -> None:
        nonlocal logged
        now = time.monotonic()
        if foretell:
            marks.append((now, done))
            since, then = marks[0]  # The time until then went into starting up.
            if then < done < total:
                remark += (
                    f", about {_duration((total - done) * (now - since) / (done - then))} left"
                )
        bar.update(task, completed=done, remark=remark)
        if not _stderr.is_terminal and (now - logged > _LOG_SECONDS or len(marks) in (1, 2)):
            logged = now
            note(f"{name} {done}/{total} {remark}")

    with bar:
        yield update


def _duration(seconds: float) -> str:
    return f"{seconds:.0f} seconds" if seconds < 90 else f"{seconds / 60:.0f} minutes"
