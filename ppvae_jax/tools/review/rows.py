"""Rows for a person to read: few drafts at a time, so that they come soon and can be stopped."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from ppvae_jax import tuning
from ppvae_jax.backbone.protocols import Backbone
from ppvae_jax.data import words
from ppvae_jax.data.examples import Examples
from ppvae_jax.generation import filters, scoring
from ppvae_jax.generation.draft import Feed, Filter, draft, sampled, strategy_of
from ppvae_jax.generation.generating import wishes_of
from ppvae_jax.plugins.gated import GatedPlugin
from ppvae_jax.runtime.mesh import round_up
from ppvae_jax.tools.augment.rows import add_rivals
from ppvae_jax.tools.review.review import Row

_BLOCK = 256  # Latents drawn with one key.


def batches(
    backbone: Backbone,
    plugins: Mapping[str, GatedPlugin],
    examples: Examples,
    earlier: Sequence[str],
    count: int,
    seed: int,
) -> Iterator[list[Row]]:
    """Each round's rows, up to `count` for each label of `examples`. None is an `earlier` text.

    Those of the `plugins` that have kept their examples compete, unless they share one.
    """
    seeds = np.random.default_rng(seed).integers(2**31, size=len(plugins)).tolist()
    feeds = {
        name: Feed(sampled(plugin, own, 1.0, _BLOCK), own, plugin.brief)
        for (name, plugin), own in zip(plugins.items(), seeds, strict=True)
    }
    if backbone.decoder.prompted:
        add_rivals(backbone, list(feeds.values()))
    given = [text for texts in examples.values() for text in texts]
    new = [
        filters.whole(backbone),
        filters.loopless(),
        filters.discreet(given),
        filters.unique(lambda text: words.sentence_key(text) or text, [*given, *earlier]),
    ]
    for name, known in examples.items():
        plugin, known_ExZ = plugins[name], backbone.encode(known)
        rules = wishes_of(backbone, plugin, "")
        if own := plugin.brief:
            rivals = [p for p in plugins.values() if p.brief and own.excludes(p.brief)]
            rules.append(filters.well_marked(known))
            rules.append(filters.claimed(backbone, [plugin, *rivals], np.zeros(1 + len(rivals))))
        for texts in _passed(backbone, plugin, feeds[name], [*rules, *new], count):
            z_NxZ, rows = backbone.encode(texts), []
            for text, z_Z, score in zip(texts, z_NxZ, plugin.score(z_NxZ), strict=True):
                nearest = known[np.linalg.norm(known_ExZ - z_Z, axis=1).argmin()] if known else ""
                typed, confidence = backbone.as_typed(text), scoring.confidence(score)
                rows.append(Row(typed, name, confidence, nearest, (typed, name)))
            yield rows


def _passed(
    backbone: Backbone, plugin: GatedPlugin, feed: Feed, rules: Sequence[Filter], count: int
) -> Iterator[list[str]]:
    """The drafts of each round that pass every rule, until there are enough or too many failed."""
    sizes, done = backbone.decoder.batch_sizes, 0

    def rounds() -> Iterator[list[int]]:
        while done < count and feed.taken < tuning.DRAFTS_PER_ROW * done + tuning.SPARE_DRAFTS:
            needed = (count - done) * (feed.taken + 1) // (done + 1)
            yield [min(round_up(needed, sizes.step), sizes.first)]

    for drafts in draft(backbone, [feed], rounds(), strategy_of(plugin), rules):
        texts = [each.text for each in drafts if each.kept][: count - done]
        done += len(texts)
        yield texts
