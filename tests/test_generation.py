"""The scheduler and the filters, with drafts that are simple enough to follow by eye."""

import types

import numpy as np
import pytest

from ppvae_jax.backbone.protocols import BatchSizes, Summary
from ppvae_jax.backbone.strategy import GREEDY
from ppvae_jax.data import hashes
from ppvae_jax.data.words import loops, stutters
from ppvae_jax.generation import filters, scheduler
from ppvae_jax.generation.program import GROUP, Flaw
from ppvae_jax.generation.scheduler import Request

SUMMARY = Summary(np.empty(0), hashes.hash_set([]), hashes.hash_set(["good", "soup", "café"]))
BACKBONE = types.SimpleNamespace(
    decoder=types.SimpleNamespace(batch_sizes=BatchSizes(512, 8_192)), summary=SUMMARY
)


@pytest.fixture
def write(monkeypatch):
    """Each draft begins with its gate's verdict. Gives the texts, and each round's drafts."""

    def write(drafts, *requests):
        class Drafter:
            spell = staticmethod(list)

            def __call__(self, k_G, number_G):
                rounds.append((GROUP * np.bincount(k_G)).tolist())
                texts = [drafts[(n + i) % len(drafts)] for n in number_G for i in range(GROUP)]
                verdict_N = np.array([float(text.split()[0]) for text in texts])
                return texts, Flaw.OFF_CONDITION.unless(verdict_N)

        rounds = []
        monkeypatch.setattr(scheduler, "drafter_for", lambda *_: Drafter())
        found = scheduler.schedule(BACKBONE, None, requests)
        return [text for each in found for *_, text in each], rounds

    return write


def request(count, drafts, *rules, strict=False):
    return Request(count, 0, GREEDY, None, drafts, [filters.well_formed(BACKBONE), *rules], strict)


def test_the_first_draft_that_passes_is_kept_or_else_the_best(write):
    drafts = ["5", "-1", "2", "-2", "-1", "-3", "9"]
    assert write(drafts, request(4, 3))[0] == ["5", "2", "-1", "9"]
    assert write(drafts, request(3, 3, strict=True))[0] == ["5", "2", "9"]


def test_a_malformed_draft_loses_to_one_that_is_off_condition(write):
    drafts = ["9 good good soup", "-9 good soup", "9 good soupish", "3 café"]
    found, _ = write([*drafts, "9 soup soup", "8 good good"], request(3, 2))
    assert found == ["-9 good soup", "3 café", "9 soup soup"]


def test_a_single_draft_is_kept_whatever_its_flaws(write):
    assert write(["-1 good good"], request(320, 1)) == (["-1 good good"] * 320, [[320]])


@pytest.mark.parametrize(("drafts", "each"), [(["0", "0", "0", "5"], 4), (["0"], 6), (["5"], 1)])
def test_few_drafts_are_written_in_vain_and_in_few_rounds(write, drafts, each):
    sizes = np.ravel(write(drafts, request(5_000, 6))[1])
    assert 0 <= sum(sizes) - each * 5_000 < 200
    assert len(sizes) <= 8 and sizes[0] == 512 and max(sizes) <= 8_192


def test_requests_share_each_round_and_the_neediest_comes_first(write):
    ahead = request(1_000, 1)
    ahead.done = ahead.taken = 128
    _, rounds = write(["5"], ahead, request(1_000, 1), request(16, 1))
    assert rounds == [[192, 304, 16], [688, 704]]


def test_it_gives_up_once_new_texts_have_become_rare(write):
    new = filters.each(lambda text: text != "1")
    assert write(["1"] * 49 + ["2"], request(100, 1, new))[0] == ["2"] * 100
    assert write(["1"] * 199 + ["2"], request(100, 1, new))[0] == ["2"] * 5
    assert write(["-1"], request(100, 10, strict=True)) == ([], [[112], [192]])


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
    texts = ["good café , 42 很好吃", "goodish суп soup"]
    assert SUMMARY.made_up_words(texts).tolist() == [0, 2]


def test_a_hash_set_knows_its_members_at_either_end_and_may_be_empty():
    strings = [str(i) for i in range(200)]
    found = hashes.contains(hashes.hash_set(strings[::2]), strings)
    assert found.tolist() == [True, False] * 100
    assert not hashes.contains(hashes.hash_set([]), strings).any()
