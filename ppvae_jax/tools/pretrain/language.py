"""Which kind of backbone, and which encoder, suit a user's texts."""

from collections.abc import Sequence

from ppvae_jax import tuning
from ppvae_jax.backbone.published import hub
from ppvae_jax.data.lexicon import is_english
from ppvae_jax.errors import NoServerError, UserError
from ppvae_jax.runtime import console

TRAINED = ("lm", "scratch")
_FOREIGN = "the texts do not look English, and lm knows no other language"
_TELLING = 10  # Texts, from which their language can be told for sure.


def choose_for_pretraining(asked: str | None, texts: Sequence[str]) -> str:
    if asked not in (None, *TRAINED):
        raise UserError(f"backbone is {asked!r}, but must be lm or scratch.")
    if asked == "lm" and not is_english(texts):
        console.note(f"Warning: {_FOREIGN}.")
    if asked:
        return asked
    if not is_english(texts):
        return _chosen("scratch", _FOREIGN)
    if len(texts) >= tuning.FEW_TEXTS:
        return _chosen("scratch", "there are enough texts to learn a language from")
    return _chosen("lm", f"the texts are English, and under {tuning.FEW_TEXTS:,}")


def choose_for_augmenting(asked: str | None, texts: Sequence[str], own: bool = False) -> str:
    """`english`, unless it would write broken rows. With models of the user's `own`, it may not."""
    if asked not in (None, "english", *TRAINED):
        raise UserError(f"backbone is {asked!r}, but must be english, lm or scratch.")
    if asked in TRAINED:
        return asked
    if own or (asked and not is_foreign(texts)):
        return "english"
    if is_english(texts):
        return _chosen("english", "the texts are")
    if not asked and len(texts) >= tuning.FEW_TEXTS:
        return _chosen("scratch", _FOREIGN)
    raise NoServerError(
        "The texts do not look English, and the default model writes no other language. "
        "Name a server with a model that does, such as Ollama."
    )


def _chosen(kind: str, reason: str) -> str:
    console.note(f"Backbone: {kind}, since {reason}. --backbone overrides that.")
    return kind


def is_foreign(texts: Sequence[str]) -> bool:
    return len(texts) >= _TELLING and not is_english(texts)


def encoder_for(texts: Sequence[str]) -> str | None:
    """None is the default one."""
    if is_english(texts):
        return None
    console.note("Encoder: multilingual, since the texts do not look English.")
    return hub.MULTILINGUAL_MINILM
