"""Which kind of backbone suits a user's texts."""

from collections.abc import Sequence

from ppvae_jax import tuning
from ppvae_jax.backbone.published import hub
from ppvae_jax.data.lexicon import is_english
from ppvae_jax.errors import NoServerError, UserError
from ppvae_jax.runtime import console

KINDS = ("lm", "scratch")
_TELLING = 10  # Texts, from which their language can be told for sure.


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


def choose_for_augmenting(asked: str | None, texts: Sequence[str], own: bool = False) -> str:
    """`english`, unless it would write broken rows. With models of the user's `own`, it may not."""
    if asked not in (None, "english", *KINDS):
        raise UserError(f"backbone is {asked!r}, but must be english, lm or scratch.")
    if asked in KINDS:
        return choose(asked, texts, tuning.LM_UNTIL)
    if own or (asked and not is_foreign(texts)):
        return "english"
    if is_english(texts):
        console.note("Backbone: english, since the texts are. --backbone overrides that.")
        return "english"
    if not asked and len(texts) >= tuning.FEW_TEXTS:
        return choose(asked, texts, tuning.LM_UNTIL)
    raise NoServerError(
        "The texts do not look English, and the default model writes no other language. "
        "Name a server with a model that does, such as Ollama."
    )


def is_foreign(texts: Sequence[str]) -> bool:
    return len(texts) >= _TELLING and not is_english(texts)


def encoder_for(texts: Sequence[str]) -> str | None:
    """To go with a server, which writes any language. None is the default."""
    if is_english(texts):
        return None
    console.note("Encoder: multilingual, since the texts do not look English.")
    return hub.MULTILINGUAL_MINILM
