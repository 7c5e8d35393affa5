"""The one list of filters that need a draft's characters. Every command that writes text uses it.

Those that need only ids are part of the program: the gate, the length limit and the phrases.
"""

import hashlib
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ppvae_jax import tuning
from ppvae_jax.backbone.protocols import Backbone
from ppvae_jax.backbone.strategy import Strategy
from ppvae_jax.data import hashes, keywords, words
from ppvae_jax.data.marks import Slots
from ppvae_jax.data.privacy import Details
from ppvae_jax.errors import UserError
from ppvae_jax.generation import preference
from ppvae_jax.generation.copies import Originals
from ppvae_jax.generation.program import Flaw
from ppvae_jax.storage.condition import Condition


class Filter(NamedTuple):
    verdicts: Callable[[list[str]], ArrayLike]  # For each text. One above 0, such as True, passes.
    flaw: Flaw | None = None  # Of a draft that fails, and may yet be the best. With None, never.


def each(passes: Callable[[str], bool], flaw: Flaw | None = None) -> Filter:
    return Filter(lambda texts: list(map(passes, texts)), flaw)


def screen(texts: Sequence[str], filters: Sequence[Filter]) -> np.ndarray:
    """Each text's flaw [N], or 0. A filter sees only the texts that passed those before it."""
    flaw_N = np.zeros(len(texts))
    for verdicts, flaw in filters:
        if len(index := np.flatnonzero(flaw_N == 0)):
            verdict_N = np.asarray(verdicts([texts[n] for n in index.tolist()]), float)
            flaw_N[index] = (flaw or Flaw.MALFORMED).unless(verdict_N)
    return flaw_N


def standard(
    backbone: Backbone,
    condition: Condition,
    strategy: Strategy,
    examples: Sequence[str],
    unlike_inputs: Sequence[Filter],
    typed: Callable[[str], str],
) -> list[Filter]:
    """The filters of one condition with these `examples`. `typed` gives a text as printed."""
    found = [each(bool), well_formed(backbone, strategy.beginning), *unlike_inputs]
    if (weights := condition.preference) is not None:
        found += [Filter(lambda texts: preference.liking(backbone, weights, texts), Flaw.UNWANTED)]
    lengths = list(map(words.length_of, examples)) if len(examples) >= tuning.RANGE_FROM else None
    if known := lengths or condition.lengths:
        least, most = min(known), max(known)
        found += [counted(lambda length: least <= length <= most)]
    if examples or condition.prompt:
        slots = Slots.of([*examples, " ".join([strategy.beginning, *strategy.with_])])
        found += [each(lambda text: slots.allows(typed(text)))]
    if strategy.with_ or strategy.without:
        found += [obeys(backbone, strategy)]
    if strategy.wanted:  # Few texts have the words, and fit.
        found += [unique(str.casefold)._replace(flaw=Flaw.REPEATED)]
    return [*found, unrecited(backbone)]


def counted(fits: Callable[[int], bool]) -> Filter:
    """Its number of words fits. A gate only guesses at that, and an embedding hardly shows it."""
    return each(lambda text: fits(words.length_of(text)), Flaw.UNWANTED)


def well_formed(backbone: Backbone, beginning: str = "") -> Filter:
    """It has words, repeats no run of them, and adds to `beginning` only words of the corpus."""
    summary = backbone.summary
    (given,) = summary.made_up_words([beginning])

    def verdicts(texts: list[str]) -> np.ndarray:
        sentences = list(map(summary.words_of, texts))
        flawed_N = np.array([not s or words.stutters(s) or words.loops(s) for s in sentences])
        return ~flawed_N & (summary.made_up_words(sentences) <= given)

    return Filter(verdicts, Flaw.MALFORMED)


def unrecited(backbone: Backbone) -> Filter:
    """It is no text of the corpus, unless it is so short that anyone might say the same."""

    def verdicts(texts: list[str]) -> np.ndarray:
        known_N = hashes.contains(backbone.summary.sentences, map(backbone.summary.words_of, texts))
        return ~known_N | (np.array(list(map(words.length_of, texts))) <= tuning.STOCK_WORDS)

    return Filter(verdicts, Flaw.RECITED)


def unlike(inputs: Sequence[str], given: Sequence[str] = ()) -> list[Filter]:
    """It is no near-copy of an input, and has no personal detail of one, unless that is `given`."""
    if not inputs:
        return []
    originals = Originals(map(words.sentence_of, inputs))
    details = Details(inputs, " ".join(given))
    return [
        each(lambda text: not originals.has_near(words.sentence_of(text)), Flaw.UNWANTED),
        each(lambda text: not details.are_in(text)),
    ]


def obeys(backbone: Backbone, strategy: Strategy) -> Filter:
    """It has the wanted phrases, and lacks the unwanted. The decoder only tries for that."""
    texts = [*strategy.wanted, " ".join([strategy.beginning, *strategy.wanted])]
    length_N, unwritable_N, _ = backbone.decoder.coverage(texts)
    unwritable_N = unwritable_N + backbone.summary.made_up_words(texts)
    if unknown := [p for p, bad in zip(strategy.wanted, unwritable_N, strict=False) if bad]:
        raise UserError(
            f"This backbone cannot write {unknown[0]!r}: its corpus lacks that. Use english, or "
            "make one from your own text with ppvae pretrain."
        )
    if strategy.wanted and length_N[-1] >= 1:
        raise UserError("The words that a text must have are more than this backbone writes.")

    def passes(draft: str) -> bool:
        text = backbone.as_typed(draft)
        has_all = all(keywords.has(text, phrase) for phrase in strategy.with_)
        return has_all and not any(keywords.has(text, phrase) for phrase in strategy.without)

    return each(passes)


def users(backbone: Backbone, rule: Callable[[list[str]], Sequence[object]]) -> Filter:
    """A function of a user's own, which is given the texts as they would be printed."""

    def verdicts(texts: list[str]) -> list[bool]:
        found = rule(list(map(backbone.as_typed, texts)))
        if np.shape(found) != (len(texts),):  # type: ignore[arg-type]
            raise UserError("Each of filters must return a list, with a verdict for each text.")
        return list(map(bool, found))

    return Filter(verdicts)


def novel(backbone: Backbone, conditions: Iterable[Condition]) -> Filter:
    """Neither the backbone nor a plugin learned from it, as it was decoded or as it is printed."""
    known = np.sort(np.concat([backbone.summary.sentences, *(c.examples for c in conditions)]))

    def passes(text: str) -> bool:
        forms = [backbone.summary.words_of(form) for form in (text, backbone.as_typed(text))]
        return not hashes.contains(known, forms).any()

    return each(passes)


def unique(key: Callable[[str], str], taken: Iterable[str] = ()) -> Filter:
    """Its key is not that of a `taken` text, nor of one that passed before. So put it last."""

    def digest(text: str) -> bytes:
        return hashlib.blake2s(key(text).encode(), digest_size=8).digest()

    seen = set(map(digest, taken))

    def passes(text: str) -> bool:
        before = len(seen)
        seen.add(digest(text))
        return len(seen) > before

    return each(passes)
