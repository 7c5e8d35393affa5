"""New rows for a labelled table. All its labels are drafted together, and their gates compete."""

import collections
import dataclasses
import itertools
import math
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ppvae_jax import tuning
from ppvae_jax.backbone.protocols import Backbone, BatchSizes
from ppvae_jax.data import words
from ppvae_jax.data.slots import Slots, has_slot
from ppvae_jax.generation import filters
from ppvae_jax.generation.draft import Draft, Feed, Filter, draft, sampled, strategy_of
from ppvae_jax.plugins.gated import GatedPlugin
from ppvae_jax.runtime import console
from ppvae_jax.tools.augment.journal import Journal, NewRow

_ROUND, _BLOCK = 2_048, 256  # The most drafts at a time: in all, and for a label.


class Order(NamedTuple):
    """So many new rows of one label."""

    plugin: GatedPlugin
    size: int
    examples: Sequence[str] = ()
    claimed: Sequence[str] = ()  # The unlabelled texts that it has learned from too.


def new_rows(
    backbone: Backbone,
    orders: Mapping[str, Order],
    inputs: Sequence[str],
    seed: int,
    several: bool = False,
    journal: Journal | None = None,
    deadline: float = math.inf,
) -> list[NewRow]:
    """The first of each label's drafts that pass the filters, label by label.

    With `several`, a row has every label whose gate accepts it, and counts for each.
    It goes on from the rows that the `journal` has. `deadline` is by `time.monotonic`.
    """
    journal, names, gates = (
        journal or Journal(None),
        list(orders),
        [o.plugin for o in orders.values()],
    )
    rng, sizes = np.random.default_rng(seed), backbone.decoder.batch_sizes
    feeds = [_feed(backbone, order, rng) for order in orders.values()]
    add_rivals(backbone, feeds)
    tally, bar_K = _Tally(backbone, list(orders.values())), bars(backbone, gates)
    for row in journal.rows:
        tally.add(row)
    for k, number in {row.feed: row.draft for row in journal.rows}.items():
        feeds[k].take(number // sizes.step * sizes.step)

    taken = [*inputs, *(row.text for row in journal.rows)]
    rules: list[Filter] = [
        filters.well_formed(backbone),
        filters.whole(backbone),
        filters.loopless(),
        filters.discreet(inputs),
        lambda drafts: [tally.slots[each.feed].allows(tally.text_of(each)) for each in drafts],
        filters.claimed(backbone, gates, bar_K, several),
        filters.no_near_copy(inputs),
        filters.unique(lambda text: words.sentence_key(text) or text, taken),
    ]
    rounds = _rounds(feeds, tally, sizes, deadline)
    with console.progress("new rows", tally.count_K.sum(), tally.done, foretell=True) as show:
        for drafts in draft(backbone, feeds, rounds, strategy_of(gates[0]), rules):
            kept, before = [each for each in drafts if each.kept], len(tally.rows)
            own_KxN = filters.claims(backbone, gates, [each.text for each in kept], bar_K, several)
            for each, own_K in zip(kept, own_KxN.T, strict=True):
                also = [k for k in np.flatnonzero(own_K).tolist() if k != each.feed]
                row = NewRow(tally.text_of(each), names[each.feed], each.feed, each.number, also)
                if tally.has_room(row):
                    tally.add(row)
            journal.add(tally.rows[before:])
            show(tally.done, f"of {sum(feed.taken for feed in feeds):,} drafts")
    return sorted(tally.rows, key=lambda row: row.feed)


def bars(backbone: Backbone, gates: Sequence[GatedPlugin]) -> np.ndarray:
    """Few drafts of a trained decoder reach a margin that was learned from ten rows."""
    return np.maximum([gate.margin * backbone.decoder.prompted for gate in gates], 0)


class _Tally:
    """The rows so far. About as many of a label's have a slot as of its examples."""

    def __init__(self, backbone: Backbone, orders: Sequence[Order]):
        self._backbone, self.slots = backbone, [Slots.of(order.examples) for order in orders]
        self.count_K = np.array([order.size for order in orders])
        self.rows: list[NewRow] = []
        self.rows_K = np.zeros_like(self.count_K)
        self._kinds = collections.Counter[tuple[int, bool]]()  # By label, and if they have a slot.

    @property
    def done(self) -> int:
        return int(np.minimum(self.rows_K, self.count_K).sum())

    def text_of(self, each: Draft) -> str:
        typed = self._backbone.as_typed(each.text)
        return self.slots[each.feed].mended(typed) if isinstance(each.text, words.Words) else typed

    def has_room(self, row: NewRow) -> bool:
        k, slotted = row.feed, has_slot(row.text)
        share = self.slots[k].share if slotted else 1 - self.slots[k].share
        fits = self._kinds[k, slotted] < (share + tuning.SLOT_LEEWAY) * self.count_K[k]
        return fits and self.rows_K[k] < self.count_K[k]

    def add(self, row: NewRow) -> None:
        self.rows.append(row)
        self.rows_K[[row.feed, *row.also]] += 1
        self._kinds[row.feed, has_slot(row.text)] += 1


def _feed(backbone: Backbone, order: Order, rng: np.random.Generator) -> Feed:
    """The latents of some claimed texts come first: they vary more than a plugin's."""
    plugin, claimed = (
        order.plugin,
        () if backbone.decoder.prompted else order.claimed,
    )  # It shows them.
    some = [
        claimed[i] for i in rng.permutation(len(claimed))[: tuning.CLAIMED_PER_ROW * order.size]
    ]
    retold_NxZ = np.tile(tuning.RETELLING_SCALE * backbone.encode(some), (tuning.RETELLINGS, 1))
    seed = int(rng.integers(2**31))
    return Feed(itertools.chain(retold_NxZ, sampled(plugin, seed, 1.0, _BLOCK)), seed, plugin.brief)


def add_rivals(backbone: Backbone, feeds: Sequence[Feed]) -> None:
    """Gives each brief that has examples the others whose examples lie nearest to its own."""
    briefs = {k: feed.brief for k, feed in enumerate(feeds) if feed.brief and feed.brief.texts}
    centres = {k: backbone.encode(brief.texts).mean(axis=0) for k, brief in briefs.items()}
    centre_KxZ, others = np.array(list(centres.values())), list(briefs.values())
    for k, brief in briefs.items():
        nearest = np.argsort(np.linalg.norm(centre_KxZ - centres[k], axis=1), kind="stable")
        rivals = [others[i] for i in nearest if others[i] is not brief][: tuning.RIVALS]
        feeds[k].brief = dataclasses.replace(brief, rivals=rivals)


def _rounds(
    feeds: Sequence[Feed], tally: _Tally, sizes: BatchSizes, deadline: float
) -> Iterator[list[int]]:
    """How many drafts each label gets next: as many as it seems to need, within all limits.

    They are dealt a step at a time to the label with the fewest rows in sight. So if the time
    runs out, all labels have about as many.
    """
    room, rows_K, count_K = min(sizes.first, _ROUND), tally.rows_K, tally.count_K
    while (start := time.monotonic()) < deadline:
        taken_K = np.array([feed.taken for feed in feeds])
        share_K, size_K = (rows_K + sizes.step) / (taken_K + sizes.step), np.zeros(len(feeds), int)
        allowed_K = np.minimum(
            tuning.DRAFTS_PER_ROW * count_K + tuning.SPARE_DRAFTS - taken_K, _BLOCK
        )
        for _ in range(room // sizes.step):
            in_sight_K = rows_K + share_K * size_K
            if (open_K := (size_K < allowed_K) & (in_sight_K < count_K)).any():
                size_K[np.where(open_K, in_sight_K, np.inf).argmin()] += sizes.step
        if not size_K.any():
            return
        yield size_K.tolist()
        now = time.monotonic()
        affordable = size_K.sum() * (deadline - now) / (now - start)
        room = int(min(4 * room, sizes.most, _ROUND, affordable))
