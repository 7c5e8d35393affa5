"""Rows for a person to read: few drafts at a time, so that they come soon and can be stopped."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from ppvae_jax.backbone.english.served import metered
from ppvae_jax.backbone.protocols import Backbone
from ppvae_jax.data.examples import Examples
from ppvae_jax.generation import scoring
from ppvae_jax.generation.rows import new_rows
from ppvae_jax.storage.condition import Condition
from ppvae_jax.storage.reviews import Row


def batches(
    backbone: Backbone,
    conditions: Mapping[str, Condition],
    examples: Examples,
    earlier: Sequence[str],
    count: int,
    seed: int,
) -> Iterator[list[Row]]:
    """Each round's rows, up to `count` for each label of `examples`. None is an `earlier` text.

    Those of the `conditions` that have kept their examples compete, unless they share one.
    """
    counts = dict.fromkeys(examples, count)
    known = {name: list(c.prompt.texts) for name, c in conditions.items() if c.prompt} | examples
    latents = {name: backbone.encode(texts) for name, texts in examples.items()}
    with metered(backbone):
        for new in new_rows(
            backbone, conditions, counts, known, seed, taken=earlier, promptly=True
        ):
            rows, texts = [], [row.text for row in new]
            sure = scoring.confidences(backbone, conditions, texts, [[row.label] for row in new])
            for (text, name, *_), z_Z, share in zip(new, backbone.encode(texts), sure, strict=True):
                distance_E = np.linalg.norm(latents[name] - z_Z, axis=1)
                nearest = known[name][distance_E.argmin()] if known[name] else ""
                rows.append(Row(text, name, share, nearest, (text, name)))
            yield rows
