"""Whether new rows help a simple classifier. It only measures: no row is chosen by it."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import scipy.stats
import threadpoolctl
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, Normalizer

Groups = Mapping[str, Sequence[str]]  # Texts by label.
Embed = Callable[[Sequence[str]], np.ndarray]
_CLEAR = 0.05  # The p-value under which a difference is no chance.
_MOST_WEIGHTS = 5_000_000  # Its optimizer keeps some 25 copies of them.


@dataclasses.dataclass(frozen=True)
class Usefulness:
    """A TF-IDF classifier's accuracy on held-out rows, without the new rows and with them.

    Attributes:
      held_out: The number of those rows.
      before: The share that it gets right without the new rows,
      after: and with them.
      p_value: Of the difference, by a sign test on the rows where the two differ.
      embedded: On the backbone "english", the same figures for a stronger classifier: a logistic
        regression on its encoder's embeddings. Otherwise None.

    Example:
      print(ppvae.augment(examples, 100).usefulness)  # A sentence that says if they helped.
    """

    held_out: int
    before: float
    after: float
    p_value: float
    embedded: "Usefulness | None" = None

    def __str__(self) -> str:
        line = f"On {self.held_out:,} held-out rows, a TF-IDF classifier {self._change}"
        return f"{line} One on embeddings {self.embedded._change}" if self.embedded else line

    @property
    def _change(self) -> str:
        verdict = "helped" if self.after > self.before else "hurt"
        if self.p_value >= _CLEAR:
            verdict = "made no difference that so few rows can show"
        return f"goes from {self.before:.1%} to {self.after:.1%} right: the new rows {verdict}."


def measure(
    known: Groups, new: Groups, held_out: Groups, embed: Embed | None = None
) -> Usefulness | None:
    """None if there is nothing to tell apart, or no row to try it on."""
    texts, labels = flat(held_out)
    if sum(map(bool, known.values())) < 2 or not texts:
        return None
    tables = known, {label: [*known[label], *new[label]] for label in known}

    def compare(train: Callable[[Groups], Any], embedded: Usefulness | None = None) -> Usefulness:
        before_N, after_N = (train(table).predict(texts) == labels for table in tables)
        gained, changed = int(np.sum(after_N > before_N)), int(np.sum(after_N != before_N))
        p = scipy.stats.binomtest(gained, changed).pvalue if changed else 1.0
        return Usefulness(
            len(texts), float(before_N.mean()), float(after_N.mean()), float(p), embedded
        )

    return compare(classifier, compare(lambda t: embedding_classifier(t, embed)) if embed else None)


def embedding_classifier(groups: Groups, embed: Embed) -> Any:
    """A logistic regression on embeddings of length 1."""
    return _fitted(groups, FunctionTransformer(embed), Normalizer())


def classifier(groups: Groups) -> Any:
    """A logistic regression on the TF-IDF of words and word pairs."""
    texts, _ = flat(groups)
    # Where no spaces part the words, characters stand in for them.
    spaced = np.mean([len(text.split()) for text in texts]) * 8 > np.mean(list(map(len, texts)))
    terms = TfidfVectorizer(
        analyzer="word" if spaced else "char",
        ngram_range=(1, 2),
        sublinear_tf=True,
        max_features=_MOST_WEIGHTS // len(groups),
    )
    return _fitted(groups, terms)


def _fitted(groups: Groups, *features: Any) -> Any:
    with threadpoolctl.threadpool_limits(1):  # Its small products are far slower on threads.
        return make_pipeline(*features, LogisticRegression(C=10, max_iter=300)).fit(*flat(groups))


def flat(groups: Groups) -> tuple[list[str], np.ndarray]:
    """The texts, and each one's label."""
    labels = [label for label, texts in groups.items() for _ in texts]
    return [text for texts in groups.values() for text in texts], np.array(labels)
