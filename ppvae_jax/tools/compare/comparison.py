"""A generated table beside real rows, by figures that need no model. None of them shows sense."""

import collections
import contextlib
import itertools
import random
import re
import zlib
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import scipy.stats
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from ppvae_jax import tuning
from ppvae_jax.data.words import sentence_key, sentence_of
from ppvae_jax.errors import UserError
from ppvae_jax.evaluation.metrics import distinct
from ppvae_jax.generation.copies import Originals
from ppvae_jax.tools.compare.usefulness import Groups, classifier, flat

# By label, a verdict on each of the rows that were tried.
Verdicts = dict[str, list[bool]]
_FOLDS = 5
_ENOUGH = 1_000  # Held-out rows, after which no more folds are tried.
_MOST_ROWS, _FEWEST_ROWS = 20_000, 20  # That are tried: of a table, and at least of each label.


def compare(new: Groups, real: Groups) -> dict[str, Any]:
    """The figures of all the new rows, of the real ones, and of each label."""
    ours, theirs = _sample(new), _sample(real)
    on_label, copies = _on_label(theirs, ours, new), _near_copies(real, ours)
    real_on_label, real_copies = _held_out(theirs, real)
    pairs = {n: min(len(ours[n]), len(theirs[n])) for n in ours if n in theirs}
    detected = _detected(ours, theirs, pairs)

    def row(names: Sequence[str], real_names: Sequence[str]) -> dict[str, Any]:
        fewer = [[t for n in names if n in pairs for t in g[n][: pairs[n]]] for g in (ours, theirs)]
        variety, real_variety = map(_distinct, fewer)
        return {
            **_figures(new, on_label, copies, names),
            "variety": variety / real_variety if real_variety else None,
            "detectable": _share(detected, names),
            "real": _figures(real, real_on_label, real_copies, real_names),
        }

    labels = {name: row([name], [name] if name in real else []) for name in new}
    for name, each in labels.items():
        each["look"] = _reasons(each)
        if theirs.get(name):
            each["look"] += _bunches(ours[name], theirs[name])
    return {**row(list(new), list(real)), "labels": labels}


def _figures(groups: Groups, on_label: Verdicts, copies: Verdicts, names: Sequence[str]) -> dict:
    """A text that is under several labels is one row."""
    counts = collections.Counter[str]()
    for name in names:
        counts |= collections.Counter(groups[name])
    return {
        "rows": counts.total(),
        "on_label": _share(on_label, names),
        "distinct_2": _distinct(counts.elements()),
        "near_copies": _share(copies, names),
    }


def _reasons(row: dict[str, Any]) -> list[str]:
    """Why a label needs a look."""
    real, detectable = row["real"], row["detectable"] or 0

    def under(value: float | None, bar: float) -> bool:
        return value is not None and value < bar

    usual = 1.0 if real["on_label"] is None else real["on_label"]
    enough = min(row["rows"], real["rows"]) >= 2 * _FOLDS
    reasons = {
        "no real rows": not real["rows"],
        "often off label": under(row["on_label"], tuning.LOOK_ON_LABEL * usual),
        "little variety": under(row["variety"], tuning.LOOK_VARIETY),
        "many near-copies": row["near_copies"] > (real["near_copies"] or 0) + tuning.LOOK_COPIES,
        "easy to tell from real rows": enough and detectable > tuning.LOOK_DETECTABLE,
    }
    return [reason for reason, holds in reasons.items() if holds]


def words_in(text: str) -> tuple[str, ...]:
    """Whatever their case and punctuation."""
    plain = text.casefold().replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")
    return tuple(re.findall(r"\w+(?:'\w+)?", plain) or [plain])


def _bunches(new: Sequence[str], real: Sequence[str]) -> list[str]:
    """Names an opening, and a word, that far more of the new rows have than of the real."""

    def opening(text: str) -> set[str]:
        return {" ".join(words_in(text)[:2])}

    def subjects(text: str) -> set[str]:
        return {w for w in words_in(text) if w.partition("'")[0] not in ENGLISH_STOP_WORDS}

    found, named = [], list[str]()
    for kind, parts in (("openings", opening), ("subjects", subjects)):
        ours, theirs = (collections.Counter(p for t in g for p in parts(t)) for g in (new, real))
        excess = {part: ours[part] / len(new) - theirs[part] / len(real) for part in sorted(ours)}
        part = max(excess, key=excess.__getitem__, default="")
        if excess.get(part, 0) < tuning.LOOK_BUNCHED or part in named:
            continue
        counts = [ours[part], len(new) - ours[part]], [theirs[part], len(real) - theirs[part]]
        if scipy.stats.fisher_exact(counts, "greater").pvalue < tuning.LOOK_CHANCE:
            shares = f"{ours[part] / len(new):.0%}, against {theirs[part] / len(real):.0%}"
            found.append(f'bunched {kind} ("{part}" in {shares} of real rows)')
            named = part.split()  # A bunched opening's words are no subject besides.
    return found


def _on_label(known: Groups, tried: Groups, every: Groups) -> Verdicts:
    """Whether a classifier of the `known` rows gives a text one of the labels it has in `every`."""
    texts, labels = flat({name: own for name, own in tried.items() if known.get(name)})
    members = {name: set(own) for name, own in every.items()}
    verdicts = collections.defaultdict(list)
    for text, label, guess in zip(texts, labels, _guesses(known, texts), strict=False):
        verdicts[label].append(text in members.get(guess, ()))
    return verdicts


def _near_copies(known: Groups, tried: Groups) -> Verdicts:
    originals = Originals(map(sentence_of, itertools.chain(*known.values())))
    return {n: [originals.has_near(sentence_of(text)) for text in own] for n, own in tried.items()}


def _held_out(sample: Groups, real: Groups) -> tuple[Verdicts, Verdicts]:
    """The same two verdicts on real rows, each by the others."""
    on_label: Verdicts = {name: [] for name in sample}
    copies: Verdicts = {name: [] for name in sample}
    for fold in range(_FOLDS):
        tried = {name: own[fold::_FOLDS] for name, own in sample.items()}
        hidden = set(itertools.chain(*tried.values()))
        rest = {name: [text for text in own if text not in hidden] for name, own in sample.items()}
        for name, more in _on_label(rest, tried, real).items():
            on_label[name] += more
        for name, more in _near_copies(rest, tried).items():
            copies[name] += more
        counts = list(map(len, copies.values()))
        if sum(counts) >= _ENOUGH and min(counts) >= 2 * _FOLDS:
            break
    return on_label, copies


def _detected(ours: Groups, theirs: Groups, pairs: dict[str, int]) -> Verdicts:
    """Whether a classifier tells a held-out row's source. Each label has as many rows of both."""
    rows = [
        (place % _FOLDS, name, source, text)
        for source, groups in (("new", ours), ("real", theirs))
        for name, count in pairs.items()
        # By their hashes, so that a table and its copy are held out together.
        for place, text in enumerate(sorted(groups[name], key=_hash)[:count])
    ]
    verdicts = collections.defaultdict(list)
    for fold in range(_FOLDS):
        known: dict[str, list[str]] = {"new": [], "real": []}
        tried, texts = [], []
        for own_fold, name, source, text in rows:
            if own_fold == fold:
                tried.append((name, source))
                texts.append(text)
            else:
                known[source].append(text)
        for (name, source), guess in zip(tried, _guesses(known, texts), strict=False):
            verdicts[name].append(guess == source)
    return verdicts


def _guesses(known: Groups, texts: list[str]) -> list[str]:
    """Each text's group. There are none with nothing to tell apart, or no word to tell it by."""
    if texts and sum(map(bool, known.values())) > 1:
        with contextlib.suppress(UserError):
            return list(classifier(known).predict(texts))
    return []


def _sample(groups: Groups) -> Groups:
    most = max(_FEWEST_ROWS, _MOST_ROWS // len(groups))
    return {n: random.Random(0).sample(own, min(most, len(own))) for n, own in groups.items()}


def _hash(text: str) -> int:
    return zlib.crc32(sentence_key(text).encode())


def _distinct(texts: Iterable[str]) -> float:
    return distinct(map(sentence_of, texts), 2)


def _share(verdicts: Verdicts, names: Sequence[str]) -> float | None:
    found = [verdict for name in names for verdict in verdicts.get(name, ())]
    return float(np.mean(found)) if found else None
