"""Rows for a person to read: few drafts at a time, so that they come soon and can be stopped."""

import itertools
from collections.abc import Iterator, Mapping

import numpy as np

from ppvae_jax.backbone.english.served import metered
from ppvae_jax.backbone.protocols import Backbone
from ppvae_jax.data import hashes, shipped
from ppvae_jax.generation import scoring
from ppvae_jax.generation.rows import new_rows
from ppvae_jax.storage.condition import Condition
from ppvae_jax.storage.reviews import Review, Row


def batches(
    backbone: Backbone,
    conditions: Mapping[str, Condition],
    review: Review,
    counts: Mapping[str, int],
    seed: int,
) -> Iterator[list[Row]]:
    """Each round's rows, until some labels have their `counts`. None is in the `review` already.

    All the `conditions` that have kept their examples compete, unless they share one.
    """
    gated = {name: each for name, each in conditions.items() if each.plugin.gated}
    examples = {name: list(each.prompt.texts) for name, each in gated.items() if each.prompt}
    for name in counts:
        if name not in examples:
            examples[name] = _shipped_examples(backbone, gated[name]) + review.kept(name)
    latents = {name: backbone.encode(examples[name]) for name in counts}
    taken = [text for row in review.rows() for text in (row.text, row.written[0])]
    with metered(backbone):
        for new in new_rows(backbone, gated, counts, examples, seed, taken=taken, promptly=True):
            texts = [row.text for row in new]
            sure = scoring.confidences(backbone, gated, texts, [[row.label] for row in new])
            rows = []
            for (text, name, *_), z_Z, share in zip(new, backbone.encode(texts), sure, strict=True):
                distance_E = np.linalg.norm(latents[name] - z_Z, axis=1)
                nearest = examples[name][distance_E.argmin()] if examples[name] else ""
                rows.append(Row(text, name, share, nearest, (text, name)))
            yield rows


def _shipped_examples(backbone: Backbone, condition: Condition) -> list[str]:
    """A condition without a prompt has only their hashes, by which shipped ones are found."""
    texts = list(map(backbone.summary.words_of, shipped.example_texts()))
    known_N = hashes.contains(condition.examples, texts)
    return list(map(backbone.as_typed, itertools.compress(texts, known_N)))
