"""Which of a user's texts are rewritten, and how they keep their own numbers and capitals."""

import re
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

import numpy as np

from ppvae_jax.api.plugging import MAX_CHARACTERS
from ppvae_jax.backbone.interface import Backbone
from ppvae_jax.data import words
from ppvae_jax.generation import editing
from ppvae_jax.generation.goal import Goal

Outcome = Literal["rewritten", "met", "blank", "unrepresented", "failed"]
_FOREIGN = 0.5  # The share of unknown words, or tokens, from which a text is not represented.
_CAPITALISED = re.compile(r"(?<=[\w,] )\w+|\w+[A-Z]\w*")  # Or capitals could be a sentence's.


class Edit(NamedTuple):
    text: str  # The very text that was given, unless it is "rewritten".
    outcome: Outcome


def rewrite(
    backbone: Backbone, goal: Goal, sentences: Sequence[str], strength: float, seed: int
) -> list[Edit]:
    """Of space-separated words."""
    edits = [Edit(sentence, "unrepresented" if sentence else "blank") for sentence in sentences]
    usable = [i for i, sentence in enumerate(sentences) if _is_represented(backbone, sentence)]
    met_N = goal.score(backbone.encode([sentences[i] for i in usable]), strictness=0) > 0
    todo = [i for i, met in zip(usable, met_N, strict=True) if not met]
    rewrites = editing.rewrite(backbone, goal, [sentences[i] for i in todo], strength, seed)
    for i in usable:
        edits[i] = Edit(sentences[i], "met")
    for i, new in zip(todo, rewrites, strict=True):
        edits[i] = Edit(new, "rewritten") if new else Edit(sentences[i], "failed")
    return edits


def written_like(text: str, sentence: str, new: str, spellings: Mapping[str, str]) -> str:
    """`new` as natural text. `sentence` is what the backbone read of the original `text`."""
    old, result = words.sentence_of(text).split(), new.split()
    for start, new_start, size in editing.matcher(sentence, new).get_matching_blocks():
        result[new_start : new_start + size] = old[start : start + size]
    lost = (o for o, read in zip(old, sentence.split(), strict=True) if read == words.NUMBER)
    spare = iter([number for number in lost if number not in result])
    result = [next(spare, word) if word == words.NUMBER else word for word in result]
    own = {word.lower(): word for word in _CAPITALISED.findall(text) if not word.islower()}
    return words.natural(" ".join(result), {**spellings, **own})


def _is_represented(backbone: Backbone, sentence: str) -> bool:
    if len(sentence) > MAX_CHARACTERS or not words.sentence_key(sentence):
        return False
    ids = np.array(backbone.tokenizer.encode([sentence])[0][:-1])
    made_up = backbone.summary.made_up_words(sentence) / len(sentence.split())
    unwritable = np.mean(ids >= backbone.tokenizer.writable)
    return len(ids) <= backbone.max_tokens and max(made_up, float(unwritable)) < _FOREIGN
