"""Drafts and the gate, with a backbone and a plugin that are simple enough to follow by eye."""

import types

import numpy as np
import pytest

from ppvae_jax.backbone.protocols import BatchSizes
from ppvae_jax.backbone.summary import Summary
from ppvae_jax.data import hashes
from ppvae_jax.data.words import loops, stutters
from ppvae_jax.errors import UserError
from ppvae_jax.generation import filters, generating
from ppvae_jax.plugins.protocol import Sampling

SUMMARY = Summary(np.empty(0), hashes.hash_set([]), hashes.hash_set(["good", "soup", "café"]))


def generate(texts, count, is_new=lambda _: True, **sampling):
    """Each draft is a sentence that begins with its score, and its latent is its number."""
    batches = []

    def decode(cues, _):
        batches.append(len(cues.z_NxZ))
        return [texts[int(i) % len(texts)] for i in cues.z_NxZ]

    backbone = types.SimpleNamespace(
        decoder=types.SimpleNamespace(batch_sizes=BatchSizes(64, 512, 8_192)),
        summary=SUMMARY,
        decode=decode,
        encode=lambda sentences: np.array([float(s.split()[0]) for s in sentences]),
    )
    plugin = types.SimpleNamespace(
        sampling=Sampling(**sampling),
        brief=None,
        taste=None,
        sample=lambda _, n, variety: np.arange(n),
        gate=types.SimpleNamespace(margin=1.5, score=lambda v: v),
    )
    rules = [filters.each(is_new)]
    return list(generating.generate(backbone, plugin, count, seed=0, rules=rules)), batches


def test_the_first_draft_that_passes_is_kept_or_else_the_best():
    sentences, _ = generate(["5", "1", "2", "0", "1", "-1", "9"], count=4, drafts=3)
    assert sentences == ["5", "2", "1", "9"]


def test_a_flawed_draft_loses_to_any_sound_one():
    drafts = ["9 good good soup", "-9 good soup", "9 good soupish", "3 café"]
    sentences, _ = generate([*drafts, "9 soup soup", "8 good good"], count=3, drafts=2)
    assert sentences == ["-9 good soup", "3 café", "9 soup soup"]


def test_a_single_draft_is_kept_unseen():
    assert generate(["no score score"], count=320, drafts=1) == (["no score score"] * 320, [320])


@pytest.mark.parametrize(("drafts", "each"), [(["0", "0", "0", "5"], 4), (["0"], 6), (["5"], 1)])
def test_few_drafts_are_written_in_vain_and_in_few_batches(drafts, each):
    _, batches = generate(drafts, count=5_000, drafts=6)
    assert 0 <= sum(batches) - each * 5_000 < 200
    assert len(batches) <= 7 and batches[0] == 512 and max(batches) <= 8_192


def test_it_gives_up_once_new_sentences_have_become_rare():
    def new(sentence):
        return sentence != "old"

    sentences, batches = generate(["old"] * 49 + ["new"], 100, new, drafts=1)
    assert sentences == ["new"] * 100 and len(batches) < 12
    with pytest.raises(UserError, match="Only 5 of 100"):
        generate(["old"] * 199 + ["new"], 100, new, drafts=1)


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
        ("we had had enough", False),
        ("we had had had enough", True),
        ("很好吃" * 6, True),
        ("谢谢 , 很好吃", False),
    ],
)
def test_what_counts_as_a_stutter(sentence, expected):
    assert stutters(sentence) == expected


def test_loops_are_found_with_and_without_spaces():
    assert loops("where is my card , oh where is my card") and loops("很好吃" * 6)
    assert not loops("we had had enough") and not loops("这家店的菜很好吃服务也很好")


def test_only_words_of_scripts_with_capitals_count_as_made_up():
    assert SUMMARY.made_up_words("good café , 42 很好吃") == 0
    assert SUMMARY.made_up_words("goodish суп soup") == 2


def test_a_hash_set_knows_its_members_at_either_end_and_may_be_empty():
    strings = [str(i) for i in range(200)]
    found = hashes.contains(hashes.hash_set(strings[::2]), strings)
    assert found.tolist() == [True, False] * 100
    assert not hashes.contains(hashes.hash_set([]), strings).any()
