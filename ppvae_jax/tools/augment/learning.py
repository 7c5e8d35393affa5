"""From a labelled table to new rows: plug, and draft."""

import contextlib
import itertools
import json
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from etils import epath

from ppvae_jax.backbone.english.served import metered
from ppvae_jax.backbone.protocols import Backbone
from ppvae_jax.data.examples import Examples
from ppvae_jax.generation import scoring
from ppvae_jax.generation.rows import NewRow, new_rows
from ppvae_jax.runtime import atomic, console, files
from ppvae_jax.storage.condition import Condition
from ppvae_jax.tables.joining import Entry
from ppvae_jax.training import checks, plugging

_MOST_UNLABELLED = 10_000  # Unlabelled texts that the gates read.


class TrainingData(NamedTuple):
    """All that new rows are learned from."""

    examples: Examples  # Distinct.
    descriptions: Mapping[str, str]
    unlabelled: list[str]
    neither: Sequence[str] = ()  # Texts that are known to have none of the labels.
    several: bool = False  # Whether a text may have several.

    @property
    def texts(self) -> list[str]:
        return list(itertools.chain(*self.examples.values(), self.unlabelled, self.neither))


def learn(backbone: Backbone, training: TrainingData, seed: int) -> dict[str, Condition]:
    """Given unlabelled texts, each plugin learns a second time, with those that it accepts."""
    examples, descriptions, unlabelled, neither, several = training
    conditions, reports = plugging.plug(backbone, examples, descriptions, seed, neither=neither)
    checks.warn(reports)
    spare = list(filter(plugging.is_usable, unlabelled))
    if spare := spare[:: 1 + len(spare) // _MOST_UNLABELLED]:
        bar_K = np.zeros(len(conditions))
        own_KxN = scoring.accepted(backbone, [*conditions.values()], spare, bar_K, several)
        accepted = zip(conditions, own_KxN, strict=True)
        both = {n: [*examples[n], *itertools.compress(spare, own_N)] for n, own_N in accepted}
        conditions, _ = plugging.plug(backbone, both, descriptions, seed, neither=neither)
    return conditions


def write(
    backbone: Backbone,
    conditions: Mapping[str, Condition],
    counts: Mapping[str, int],
    training: TrainingData,
    taken: Sequence[str],
    seed: int,
    deadline: float,
    workdir: epath.Path | None,
) -> list[Entry]:
    """So many rows, none of them `taken`. They gather in `workdir`, so that a kill loses none."""
    with metered(backbone, workdir) as writer:
        asked = list(counts.items())
        stamp = files.fingerprint(backbone.stored.manifest, writer, asked, training, seed)
        path = workdir and workdir / f"rows-{stamp}.jsonl"
        rows = _resumed(path) if path else []
        rounds = new_rows(
            backbone,
            conditions,
            counts,
            training.examples,
            seed,
            inputs=training.texts,
            taken=taken,
            earlier=tuple(rows),
            several=training.several,
            deadline=deadline,
        )
        with console.progress("new rows", sum(counts.values()), len(rows), foretell=True) as show:
            for new in rounds:
                if path:
                    with files.writing(path), path.open("ab") as file:
                        file.write(_lines(new))
                rows += new
                show(len(rows), "")
    rows.sort(key=lambda row: row.place)
    names = list(conditions)
    return [Entry(row.text, tuple(names[k] for k in (row.place, *row.also))) for row in rows]


def _resumed(path: epath.Path) -> list[NewRow]:
    """The rows before the file's first broken line. It is left with just those."""
    rows = []
    with contextlib.suppress(FileNotFoundError, ValueError, TypeError, AttributeError):
        for line in path.read_bytes().splitlines():
            rows.append(NewRow(*json.loads(line).values()))
    atomic.write(path, _lines(rows))
    files.make_private(path)
    so_far = f"{len(rows):,} are there already" if rows else "as they come"
    console.note(f"The new rows gather in {path}, {so_far}.")
    return rows


def _lines(rows: Sequence[NewRow]) -> bytes:
    return "".join(json.dumps(row._asdict(), ensure_ascii=False) + "\n" for row in rows).encode()
