"""Texts with some words and without others. The decoder tries for that, and a filter makes sure."""

from ppvae_jax.backbone.protocols import Backbone
from ppvae_jax.backbone.strategy import Strategy
from ppvae_jax.data import keywords
from ppvae_jax.errors import UserError
from ppvae_jax.generation import filters
from ppvae_jax.generation.draft import Filter


def obeys(backbone: Backbone, strategy: Strategy) -> Filter:
    def passes(draft: str) -> bool:
        text = backbone.as_typed(draft)
        has_all = all(keywords.has(text, phrase) for phrase in strategy.with_)
        return has_all and not any(keywords.has(text, phrase) for phrase in strategy.without)

    return filters.each(passes)


def check_writable(backbone: Backbone, strategy: Strategy) -> None:
    if not strategy.wanted:
        return
    texts = [*strategy.wanted, " ".join([strategy.beginning, *strategy.wanted])]
    length_N, unwritable_N, _ = backbone.decoder.coverage(texts)
    for phrase, unwritable in zip(strategy.wanted, unwritable_N, strict=False):
        if unwritable or backbone.summary.made_up_words(phrase):
            raise UserError(
                f"This backbone cannot write {phrase!r}: its corpus lacks that. Use english, or "
                "make one from your own text with ppvae pretrain."
            )
    if length_N[-1] >= 1:
        raise UserError("The words that a text must have are more than this backbone writes.")
