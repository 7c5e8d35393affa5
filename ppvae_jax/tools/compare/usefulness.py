"""Whether new rows help a simple classifier. It only measures: no row is chosen by it."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import threadpoolctl
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, Normalizer

from ppvae_jax.errors import UserError
from ppvae_jax.tables.joining import Entry

Groups = Mapping[str, Sequence[str]]  # Texts by label.
Embed = Callable[[Sequence[str]], np.ndarray]
_MOST_WEIGHTS = 5_000_000  # Its optimizer keeps some 25 copies of them.


def measure(real: Groups, new: Groups, test: Sequence[Entry], embed: Embed) -> dict[str, Any]:
    """Each classifier's accuracy on the `test` rows, before it is given the new rows and after.

    A test row with several labels is right with any of them.
    """
    both = {label: [*real.get(label, ()), *new.get(label, ())] for label in {**real, **new}}
    texts = [entry.text for entry in test]
    distinct = list(dict.fromkeys([*flat(both)[0], *texts]))
    embeddings = dict(zip(distinct, embed(distinct), strict=True))

    def embedded(groups: Groups) -> Any:
        return embedding_classifier(groups, lambda some: np.stack([embeddings[t] for t in some]))

    def right(model: Any) -> np.ndarray:
        guesses = zip(model.predict(texts), test, strict=True)
        return np.array([guess in entry.labels for guess, entry in guesses])

    kinds = {"tfidf": classifier, "embeddings": embedded}
    return {name: change(right(fit(real)), right(fit(both))) for name, fit in kinds.items()}


def change(before_N: np.ndarray, after_N: np.ndarray) -> dict[str, Any]:
    """Two accuracies on the same rows, and a 95% interval of their difference.

    That is Bonett and Price's (2012), which adds one gained row and one lost, for small tests.
    """
    rows = len(before_N) + 2
    gained, lost = (np.sum(after_N > before_N) + 1) / rows, (np.sum(after_N < before_N) + 1) / rows
    margin = 1.96 * np.sqrt((gained + lost - (gained - lost) ** 2) / rows)
    interval = np.clip([gained - lost - margin, gained - lost + margin], -1, 1).tolist()
    return {"before": float(before_N.mean()), "after": float(after_N.mean()), "interval": interval}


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
    try:
        return _fitted(groups, terms)
    except ValueError as error:
        raise UserError(f"No classifier can be trained on these rows: {error}") from error


def _fitted(groups: Groups, *features: Any) -> Any:
    with threadpoolctl.threadpool_limits(1):  # Its small products are far slower on threads.
        return make_pipeline(*features, LogisticRegression(C=10, max_iter=300)).fit(*flat(groups))


def flat(groups: Groups) -> tuple[list[str], np.ndarray]:
    """The texts, and each one's label."""
    labels = [label for label, texts in groups.items() for _ in texts]
    return [text for texts in groups.values() for text in texts], np.array(labels)
