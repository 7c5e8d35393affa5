"""Whether new rows help a simple classifier. It only measures: no row is chosen by it."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import scipy.stats
import threadpoolctl
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

Groups = Mapping[str, Sequence[str]]  # Texts by label.
_CLEAR = 0.05  # The p-value under which a difference is no chance.
_HELD_OUT, _MOST_HELD_OUT = 0.2, 1_000
_MOST_WEIGHTS = 5_000_000  # Its optimizer keeps some 25 copies of them.


@dataclasses.dataclass(frozen=True)
class Usefulness:
    """A TF-IDF classifier's accuracy on held-out rows, without the new rows and with them.

    Attributes:
      held_out: The number of those rows.
      before: The share that it gets right without the new rows,
      after: and with them.
      p_value: Of the difference, by a sign test on the rows where the two differ.

    Example:
      print(ppvae.augment(examples, 100).usefulness)  # A sentence that says if they helped.
    """

    held_out: int
    before: float
    after: float
    p_value: float

    def __str__(self) -> str:
        verdict = "helped" if self.after > self.before else "hurt"
        if self.p_value >= _CLEAR:
            verdict = "made no difference that so few rows can show"
        return (
            f"On {self.held_out:,} held-out rows, a TF-IDF classifier goes from {self.before:.1%} "
            f"to {self.after:.1%} right: the new rows {verdict}."
        )


def split(groups: Groups, seed: int) -> tuple[dict[str, list[str]], dict[str, list[str]]]:
    """Each label's texts, which must be distinct: those to learn from, and those held out."""
    share = min(_HELD_OUT, _MOST_HELD_OUT / sum(map(len, groups.values())))
    rng, known, held_out = np.random.default_rng(seed), {}, {}
    for label, texts in groups.items():
        shuffled, cut = [texts[i] for i in rng.permutation(len(texts))], int(share * len(texts))
        held_out[label], known[label] = shuffled[:cut], shuffled[cut:]
    return known, held_out


def measure(known: Groups, new: Groups, held_out: Groups) -> Usefulness | None:
    """None if there is nothing to tell apart, or no row to try it on."""
    texts, labels = flat(held_out)
    if len(known) < 2 or not texts:
        return None
    both = {label: [*known[label], *new[label]] for label in known}
    before_N, after_N = (classifier(rows).predict(texts) == labels for rows in (known, both))
    gained, changed = int(np.sum(after_N > before_N)), int(np.sum(after_N != before_N))
    p_value = scipy.stats.binomtest(gained, changed).pvalue if changed else 1.0
    return Usefulness(len(texts), float(before_N.mean()), float(after_N.mean()), float(p_value))


def classifier(groups: Groups) -> Any:
    """A logistic regression on the TF-IDF of words and word pairs."""
    texts, labels = flat(groups)
    # Where no spaces part the words, characters stand in for them.
    spaced = np.mean([len(text.split()) for text in texts]) * 8 > np.mean(list(map(len, texts)))
    terms = TfidfVectorizer(
        analyzer="word" if spaced else "char",
        ngram_range=(1, 2),
        sublinear_tf=True,
        max_features=_MOST_WEIGHTS // len(groups),
    )
    with threadpoolctl.threadpool_limits(1):  # Its small products are far slower on threads.
        return make_pipeline(terms, LogisticRegression(C=10, max_iter=300)).fit(texts, labels)


def flat(groups: Groups) -> tuple[list[str], np.ndarray]:
    """The texts, and each one's label."""
    labels = [label for label, texts in groups.items() for _ in texts]
    return [text for texts in groups.values() for text in texts], np.array(labels)
