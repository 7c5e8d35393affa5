"""Which kind of backbone suits a user's texts."""

from collections.abc import Sequence

from ppvae_jax import tuning
from ppvae_jax.data.lexicon import is_english
from ppvae_jax.errors import UserError
from ppvae_jax.runtime import console

KINDS = ("lm", "scratch")


def choose(asked: str | None, sentences: Sequence[str], enough: int) -> str:
    """With `enough` sentences, a backbone is trained from nothing in any language."""
    if asked not in (None, *KINDS):
        raise UserError(f"backbone is {asked!r}, but must be lm or scratch.")
    english = is_english(sentences)
    if asked == "lm" and not english:
        console.note("Warning: the texts do not look English, and lm knows no other language.")
    if asked:
        return asked
    kind, reason = "lm", f"the texts are English, and under {enough:,}"
    if not english:
        kind, reason = "scratch", "the texts do not look English, and lm knows no other language"
    elif len(sentences) >= enough:
        kind, reason = "scratch", f"{enough:,} texts or more are enough to learn a language from"
    console.note(f"Backbone: {kind}, since {reason}. --backbone overrides that.")
    return kind


def choose_for_augmenting(asked: str | None, texts: Sequence[str]) -> str:
    """`english` for English text."""
    if asked not in (None, "english", *KINDS):
        raise UserError(f"backbone is {asked!r}, but must be english, lm or scratch.")
    if asked is None and is_english(texts):
        console.note("Backbone: english, since the texts are. --backbone overrides that.")
        return "english"
    return asked if asked == "english" else choose(asked, texts, tuning.LM_UNTIL)
