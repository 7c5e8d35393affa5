"""Drafts and the gate, with a backbone and a plugin that are simple enough to follow by eye."""

import types

import numpy as np
import pytest

from ppvae_jax import generation
from ppvae_jax.backbone.summary import Summary
from ppvae_jax.data import hashes
from ppvae_jax.data.words import stutters
from ppvae_jax.plugins.module import Sampling

SUMMARY = Summary(words=hashes.hash_set(["good", "soup", "café"]))


def generate(drafts_by_round, margin):
    """Each draft is a sentence that begins with its score, and its latent is its number."""
    texts, decoded = [text for drafts in drafts_by_round for text in drafts], []
    rounds = iter(np.arange(len(texts)).reshape(len(drafts_by_round), -1))

    def decode(z):
        decoded.append([texts[i] for i in z])
        return decoded[-1]

    backbone = types.SimpleNamespace(
        mesh=types.SimpleNamespace(size=1),
        summary=SUMMARY,
        decode=decode,
        encode=lambda sentences: np.array([float(s.split()[0]) for s in sentences]),
    )
    plugin = types.SimpleNamespace(
        sampling=Sampling(drafts=len(drafts_by_round), margin=margin),
        sample=lambda key, count: next(rounds),
        score=lambda v: v,
    )
    (sentences,) = generation.generate(backbone, plugin, len(drafts_by_round[0]), seed=0)
    return sentences, decoded


def test_the_first_draft_that_passes_is_kept_or_else_the_best():
    sentences, decoded = generate([["5", "1", "0"], ["9", "2", "1"], ["9", "9", "-1"]], margin=2)
    assert sentences == ["5", "2", "1"]
    assert decoded == [["5", "1", "0"], ["2", "1"], ["-1"]]


def test_a_flawed_draft_loses_to_any_sound_one():
    flawed = ["9 good good soup", "9 good soupish", "9 soup soup"]
    sentences, _ = generate([flawed, ["-9 good soup", "3 café", "8 good good"]], margin=2)
    assert sentences == ["-9 good soup", "3 café", "9 soup soup"]


def test_a_single_draft_is_kept_unseen():
    assert generate([["no score score"]], margin=2)[0] == ["no score score"]


@pytest.mark.parametrize(
    ("sentence", "expected"),
    [
        ("very very very good", True),
        ("it was good , good , and cheap", True),
        ("great food and great food and beer", True),
        ("très très bon", True),
        ("this is island food", False),
        ("good food , good beer ! ! !", False),
        ("_num_ _num_ stars , 5 5", False),
    ],
)
def test_what_counts_as_a_stutter(sentence, expected):
    assert stutters(sentence) == expected


def test_only_words_of_scripts_with_capitals_count_as_made_up():
    assert SUMMARY.made_up_words("good café , 42 很好吃") == 0
    assert SUMMARY.made_up_words("goodish суп soup") == 2


def test_a_hash_set_knows_its_members_at_either_end_and_may_be_empty():
    strings = [str(i) for i in range(200)]
    found = hashes.contains(hashes.hash_set(strings[::2]), strings)
    assert found.tolist() == [True, False] * 100
    assert not hashes.contains(hashes.hash_set([]), strings).any()
