import math

import jax
import numpy as np
import pytest
from scipy import stats

from ppvae_jax import config as configs
from ppvae_jax.backbone.protocols import Summary
from ppvae_jax.data.corpus import Row
from ppvae_jax.data.examples import length_class
from ppvae_jax.data.hashes import hash_set
from ppvae_jax.data.words import sentence_key
from ppvae_jax.evaluation import judge, metrics
from ppvae_jax.runtime.loop import RunContext
from ppvae_jax.runtime.mesh import make_mesh


def test_distinct_counts_n_grams_within_sentences():
    sentences = ["a b a .", "a b", "c"]
    assert metrics.distinct(sentences, 1) == 4 / 7
    assert metrics.distinct(sentences, 2) == 3 / 4
    assert metrics.distinct(["a"], 2) == 0


def test_log_variance_is_of_the_population():
    assert metrics.log_variance([0.8, 1.0]) == pytest.approx(math.log(0.01))
    assert metrics.log_variance([0.1, 0.1, 0.1]) is None


def test_the_papers_lengths_count_punctuation():
    limits = configs.defaults().tasks.length.word_limits
    assert [length_class("a " * (n - 1) + ".", limits) for n in (3, 4, 11, 12)] == [0, 1, 1, 2]


def test_the_shares_that_show_copying_and_gibberish():
    corpus = Summary(np.empty(0), sentences=hash_set(["a", "b b", "z"]), words=hash_set("abz"))
    figures = metrics.figures(["a", "a", "b", "b b", "c"], np.array([1, 0, 0, 0, 1]), corpus)
    assert (figures["accuracy"], figures["unique"], figures["novel"]) == (0.4, 0.8, 0.4)
    assert (figures["new_words"], figures["stutter"]) == (1 / 6, 0.2)


def test_a_row_averages_over_conditions_and_seeds():
    runs = [{"x": {"accuracy": x}, "y": {"accuracy": y}} for x, y in ((0.6, 1.0), (0.8, 1.0))]
    row = metrics.summarise(runs)
    assert row["accuracy"] == pytest.approx(0.85)
    assert row["log_variance"] == pytest.approx(math.log(0.15**2))
    assert row["spread"]["accuracy"] == pytest.approx(np.std([0.8, 0.9], ddof=1))
    assert metrics.summarise(runs[:1])["spread"] is None


def test_padding_does_not_change_the_judges_verdict():
    cnn, tokens = judge.KimCNN(10, 4, 6, 2), np.array([[3, 4, 5, 1]])
    params = jax.tree.map(lambda x: x + 0.3, jax.jit(cnn.init)(jax.random.key(0), tokens))
    logits = [jax.jit(cnn.apply)(params, np.pad(tokens, ((0, 0), (0, n)))) for n in (0, 9)]
    np.testing.assert_allclose(*logits, atol=1e-5)


def test_the_judge_learns_and_never_sees_held_out_sentences_or_examples():
    class Corpus:
        labels = ("no", "yes")

        def read(self, split):
            good, bad = Row("so good", "yes"), Row("so bad", "no")
            return {
                "train": [good, bad, Row("stock phrase _num_ !", "no"), Row("an example", "no")],
                "dev": [Row("good", "yes"), Row("bad", "no")],
                "test": [Row("stock phrase 5 .", "no")],
            }[split]

    settings = configs.defaults().judge
    settings.update(width=8, filters=16, steps=50, batch_size=8, learning_rate=0.02)
    unseen = judge.held_out_keys(Corpus()) | {sentence_key("An example.")}
    context = RunContext(make_mesh(devices=jax.devices()[:1]))
    trained = judge.train_judge(Corpus(), unseen, settings, context)
    assert trained.accuracy == 1.0
    every_word = trained.tokenizer.decode([list(range(trained.tokenizer.size))])[0].split()
    assert sorted(every_word) == ["bad", "good", "so"]


def test_confusion_pools_the_seeds_and_keeps_a_verdict_that_nobody_asked_for():
    runs = [{"a": np.array(["a", "a", "b"])}, {"a": np.array(["c"])}]
    assert metrics.confusion(runs) == {"a": {"a": 0.5, "b": 0.25, "c": 0.25}}


def test_the_paired_test_pairs_by_condition_and_seed():
    def row(method, values):
        runs = [{"x": {"distinct_2": x}, "y": {"distinct_2": y}} for x, y in values]
        return {"method": method, "runs": runs}

    rows = [row("with", [(0.11, 0.52), (0.23, 0.62)]), row("without", [(0.1, 0.5), (0.2, 0.6)])]
    p = stats.ttest_rel([0.11, 0.52, 0.23, 0.62], [0.1, 0.5, 0.2, 0.6]).pvalue
    expected = {"difference": 0.02, "p": p, "pairs": 4}
    assert metrics.paired_test(rows, "with", "without") == pytest.approx(expected)
    assert metrics.paired_test(rows, "with", "absent") is None
    assert metrics.paired_test(rows, "with", "with") is None
