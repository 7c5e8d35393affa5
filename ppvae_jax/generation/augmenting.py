"""New rows for a labelled table. All its labels are drafted together, and their gates compete."""

import dataclasses
import itertools
import math
import time
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from ppvae_jax import tuning
from ppvae_jax.backbone.protocols import Backbone, BatchSizes
from ppvae_jax.data import words
from ppvae_jax.generation import filters
from ppvae_jax.generation.draft import Feed, Filter, draft, sampled, strategy_of
from ppvae_jax.plugins.gated import GatedPlugin
from ppvae_jax.runtime import console
from ppvae_jax.storage.journal import Journal, NewRow

_ROUND, _BLOCK = 2_048, 256  # The most drafts at a time: in all, and for a label.


def new_rows(
    backbone: Backbone,
    plugins: Mapping[str, GatedPlugin],
    claimed: Mapping[str, list[str]],
    inputs: Sequence[str],
    count: int,
    seed: int,
    journal: Journal | None = None,
    deadline: float = math.inf,
) -> dict[str, list[NewRow]]:
    """Up to `count` rows for each label: the first of its drafts that pass the filters.

    It goes on from the rows that the `journal` has. `deadline` is by `time.monotonic`.
    """
    journal, names, gates = journal or Journal(None), list(plugins), list(plugins.values())
    rng, sizes = np.random.default_rng(seed), backbone.decoder.batch_sizes
    retold = {} if backbone.decoder.prompted else claimed  # A prompt shows those texts themselves.
    feeds = [_feed(backbone, plugins[name], retold.get(name, []), count, rng) for name in names]
    _add_rivals(backbone, feeds)
    kept: list[list[NewRow]] = [[] for _ in names]
    for row in journal.rows:
        kept[row.feed].append(row)
    for feed, rows in zip(feeds, kept, strict=True):
        feed.take(rows[-1].draft // sizes.step * sizes.step if rows else 0)

    rules = _filters(backbone, gates, inputs, [row.text for row in journal.rows])
    strategy = strategy_of(gates[0])
    rounds = _rounds(feeds, kept, count, sizes, deadline)
    with console.progress("new rows", count * len(names), len(journal.rows), foretell=True) as show:
        for drafts in draft(backbone, feeds, rounds, strategy, rules):
            new = []
            for each in drafts:
                if each.kept and len(kept[each.feed]) < count:
                    text, label = backbone.as_typed(each.text), str(names[each.feed])
                    new.append(NewRow(text, label, each.feed, each.number))
                    kept[each.feed].append(new[-1])
            journal.add(new)
            show(sum(map(len, kept)), f"of {sum(feed.taken for feed in feeds):,} drafts")
    return dict(zip(names, kept, strict=True))


def _filters(
    backbone: Backbone, gates: Sequence[GatedPlugin], inputs: Sequence[str], written: Sequence[str]
) -> list[Filter]:
    # Few drafts of a trained decoder reach a margin that was learned from ten rows.
    bar_K = np.maximum([gate.margin * backbone.decoder.prompted for gate in gates], 0)
    return [
        filters.well_formed(backbone),
        filters.whole(backbone),
        filters.loopless(),
        filters.discreet(inputs),
        filters.claimed(backbone, gates, bar_K),
        filters.no_near_copy(inputs),
        filters.unique(lambda text: words.sentence_key(text) or text, [*inputs, *written]),
    ]


def _feed(
    backbone: Backbone,
    plugin: GatedPlugin,
    claimed: list[str],
    count: int,
    rng: np.random.Generator,
) -> Feed:
    """The latents of some claimed texts come first: they vary more than a plugin's."""
    some = [claimed[i] for i in rng.permutation(len(claimed))[: tuning.CLAIMED_PER_ROW * count]]
    retold_NxZ = np.tile(tuning.RETELLING_SCALE * backbone.encode(some), (tuning.RETELLINGS, 1))
    seed = int(rng.integers(2**31))
    return Feed(itertools.chain(retold_NxZ, sampled(plugin, seed, 1.0, _BLOCK)), seed, plugin.brief)


def _add_rivals(backbone: Backbone, feeds: Sequence[Feed]) -> None:
    """Gives each brief that has examples the others whose examples lie nearest to its own."""
    briefs = {k: feed.brief for k, feed in enumerate(feeds) if feed.brief and feed.brief.texts}
    centres = {k: backbone.encode(brief.texts).mean(axis=0) for k, brief in briefs.items()}
    centre_KxZ, others = np.array(list(centres.values())), list(briefs.values())
    for k, brief in briefs.items():
        nearest = np.argsort(np.linalg.norm(centre_KxZ - centres[k], axis=1), kind="stable")
        rivals = [others[i] for i in nearest if others[i] is not brief][: tuning.RIVALS]
        feeds[k].brief = dataclasses.replace(brief, rivals=rivals)


def _rounds(
    feeds: Sequence[Feed], kept: list[list[NewRow]], count: int, sizes: BatchSizes, deadline: float
) -> Iterator[list[int]]:
    """How many drafts each label gets next: as many as it seems to need, within all limits.

    They are dealt a step at a time to the label with the fewest rows in sight. So if the time
    runs out, all labels have about as many.
    """
    room = min(sizes.first, _ROUND)
    while (start := time.monotonic()) < deadline:
        rows_K, taken_K = np.array([list(map(len, kept)), [feed.taken for feed in feeds]], float)
        share_K, size_K = (rows_K + sizes.step) / (taken_K + sizes.step), np.zeros(len(feeds), int)
        allowed_K = np.minimum(
            tuning.DRAFTS_PER_ROW * count + tuning.SPARE_DRAFTS - taken_K, _BLOCK
        )
        for _ in range(room // sizes.step):
            in_sight_K = np.where(size_K < allowed_K, rows_K + share_K * size_K, count)
            if in_sight_K.min() < count:
                size_K[in_sight_K.argmin()] += sizes.step
        if not size_K.any():
            return
        yield size_K.tolist()
        now = time.monotonic()
        affordable = size_K.sum() * (deadline - now) / (now - start)
        room = int(min(4 * room, sizes.most, _ROUND, affordable))
