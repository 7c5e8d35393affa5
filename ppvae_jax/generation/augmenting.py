"""New rows for a labelled table. All its labels are drafted together, and their gates compete."""

import itertools
import math
import time
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from ppvae_jax import tuning
from ppvae_jax.backbone.protocols import Backbone
from ppvae_jax.backbone.strategy import Strategy
from ppvae_jax.data import words
from ppvae_jax.generation import filters
from ppvae_jax.generation.draft import Feed, draft, sampled
from ppvae_jax.plugins.gated import GatedPlugin
from ppvae_jax.runtime import console

_ROUND, _BLOCK = 2_048, 256  # The most drafts at a time: in all, and for a label.
_FEWEST = 8


def new_rows(
    backbone: Backbone,
    plugins: Mapping[str, GatedPlugin],
    claimed: Mapping[str, list[str]],
    inputs: Sequence[str],
    count: int,
    seed: int,
    deadline: float = math.inf,
) -> dict[str, list[str]]:
    """Up to `count` texts for each label. `deadline` is by `time.monotonic`."""
    gates, rng = list(plugins.values()), np.random.default_rng(seed)
    feeds = [_feed(backbone, plugins[n], claimed.get(n, []), count, rng) for n in plugins]
    rules = [
        filters.well_formed(backbone),
        filters.whole(backbone),
        filters.loopless(),
        filters.claimed(backbone, gates),
        filters.no_near_copy(inputs),
        filters.unique(lambda text: words.sentence_key(text) or text, taken=inputs),
    ]
    strategy = Strategy(gates[0].sampling.temperature, min_p=gates[0].sampling.min_p)
    kept: list[list[str]] = [[] for _ in plugins]
    with console.progress("new rows", count * len(plugins)) as show:
        for drafts in draft(backbone, feeds, _rounds(feeds, kept, count), strategy, rules):
            for each in drafts:
                if each.kept and len(kept[each.feed]) < count:
                    kept[each.feed].append(backbone.as_typed(each.text))
            show(sum(map(len, kept)), f"of {sum(feed.taken for feed in feeds):,} drafts")
            if time.monotonic() > deadline:
                break
    return dict(zip(plugins, kept, strict=True))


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
    return Feed(itertools.chain(retold_NxZ, sampled(plugin, seed, 1.0, _BLOCK)), seed)


def _rounds(feeds: Sequence[Feed], kept: list[list[str]], count: int) -> Iterator[list[int]]:
    """How many drafts each label gets next: as many as it seems to need, within all limits."""
    while True:
        kept_K, taken_K = np.array([list(map(len, kept)), [feed.taken for feed in feeds]])
        needed_K = np.maximum(1.1 * (count - kept_K) * (taken_K + 1) / (kept_K + 1), _FEWEST)
        allowed_K = tuning.DRAFTS_PER_ROW * count + tuning.SPARE_DRAFTS - taken_K
        size_K = np.minimum(needed_K, np.minimum(_BLOCK, allowed_K)) * (kept_K < count)
        if not size_K.any():
            return
        yield np.ceil(size_K * min(1, _ROUND / size_K.sum())).astype(int).tolist()
