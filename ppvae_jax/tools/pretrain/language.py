"""Which kind of backbone suits a user's texts, and the published models that they can have."""

import contextlib
import json
import re
from collections.abc import Sequence

from ppvae_jax import tuning
from ppvae_jax.backbone.published import hub
from ppvae_jax.data import shipped
from ppvae_jax.errors import UserError
from ppvae_jax.runtime import console

KINDS = ("lm", "scratch")
_SAMPLE = 2_000
_LONGER_WORD = re.compile(r"[^\W\d_]{4,}")  # Shorter ones are too alike in many languages.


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
    """`english` for English text, unless it cannot be had and a decoder of `lm` is at hand."""
    if asked not in (None, "english", *KINDS):
        raise UserError(f"backbone is {asked!r}, but must be english, lm or scratch.")
    if asked == "english":
        return asked
    if asked is None and is_english(texts):
        if _can_have(hub.SMOLLM2, hub.SMALL_SMOLLM2, hub.DISTILGPT2):
            console.note("Backbone: english, since the texts are. --backbone overrides that.")
            return "english"
        console.note(f"The backbone english writes better rows, but {hub.SMOLLM2} is not here.")
    return choose(asked, texts, tuning.LM_UNTIL)


def choose_decoder(default: str) -> str:
    """The `default` of `lm`, unless it cannot be had and distilgpt2 is at hand."""
    if _can_have(default, hub.DISTILGPT2):
        return default
    console.note(f"Decoder: {hub.DISTILGPT2}, since {default} is not here.")
    return hub.DISTILGPT2


def _can_have(name: str, *spares: str) -> bool:
    """Who has supplied a spare model by hand has no network to try."""
    if hub.available(name) or not any(map(hub.available, spares)):
        return True
    with contextlib.suppress(UserError):
        return not any(map(hub.supplied, spares)) and bool(hub.find(name))
    return False


def is_english(texts: Sequence[str]) -> bool:
    return english_share(texts[:_SAMPLE]) > tuning.ENGLISH_SHARE


def english_share(sentences: Sequence[str]) -> float:
    """By the shipped models' vocabularies, so that it takes no download."""
    files = (folder / "tokenizer.json" for folder in shipped.models().values())
    known = {t[1:] for file in files for t in json.loads(file.read_bytes())["model"]["vocab"]}
    found = _LONGER_WORD.findall(" ".join(sentences).lower())
    return sum(len(word) for word in found if word in known) / max(1, sum(map(len, found)))
