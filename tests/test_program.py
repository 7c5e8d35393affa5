"""The one program from stacked plugins to token ids, on the shipped Yelp model."""

import jax
import numpy as np
import pytest

import ppvae_jax as ppvae
from ppvae_jax.data import hashes, shipped
from ppvae_jax.data.tokenizer import END
from ppvae_jax.generation.generating import generate
from ppvae_jax.generation.program import GROUP, Flaw
from ppvae_jax.generation.rows import new_rows
from ppvae_jax.generation.scheduler import Request, drafter_for
from ppvae_jax.plugins.stack import Stack
from tests import tiny

NAMES = "short", "negative", "long"


@pytest.fixture
def yelp(one_device):
    return ppvae.load("yelp")


def test_its_verdicts_on_ids_are_those_on_the_texts(yelp):
    backbone, conditions = yelp._backbone, list(map(yelp._conditions.get, NAMES))
    plugins = [condition.plugin for condition in conditions]
    drafter = drafter_for(backbone, Stack.of(plugins), [Request.of(c, 1, 0) for c in conditions])
    k_G = np.arange(3).repeat(3)
    tokens, flaws = drafter(k_G, GROUP * np.tile(range(3), 3))
    texts, expected = drafter.spell(tokens), []
    unseen = backbone.decoder.coverage(texts).new_phrases_N
    for k, text, z, slip in zip(
        k_G.repeat(GROUP), texts, backbone.encode(texts), unseen, strict=True
    ):
        short = plugins[k].sampling.margin - plugins[k].score(z[None])[0]
        excess = max(slip - 2, len(text.split()) - 16)
        flaw, by = (Flaw.OFF_CONDITION, short) if short > 0 else (Flaw.UNIDIOMATIC, excess)
        expected.append((by >= 0) * (flaw + by / (1 + abs(by))))
    ids = [row[: list(row).index(END) + 1].tolist() if END in row else None for row in tokens]
    same = [
        a == b for a, b in zip(ids, yelp.tokenize(texts), strict=True)
    ]  # Not all are spelled so.
    np.testing.assert_allclose(flaws[same], np.array(expected)[same], atol=1e-3)
    assert np.mean(same) > 0.8 and {0, 1, 4} <= set(flaws[same].astype(int))


def test_stacked_plugins_write_what_each_writes_alone_with_its_own_settings(yelp):
    plugins = list(map(yelp._conditions.get, NAMES))
    plugins[0] = plugins[0].with_sampling(temperature=0.0)
    plugins[2] = plugins[2].with_sampling(phrase_bonus=0.0)
    together = sorted(generate(yelp._backbone, plugins, 8, seed=3), key=lambda pair: pair[0])
    alone = [text for p in plugins for _, text in generate(yelp._backbone, [p], 8, seed=3)]
    assert [text for _, text in together] == alone and len(set(alone)) > 16


def test_no_value_word_beginning_or_condition_compiles_anything(yelp):
    yelp.generate("positive", 2)
    with tiny.compilations() as names:
        yelp.generate("negative", 2, temperature=0.7, top_p=0.9, variety=1.3, seed=4)
        yelp.generate("medium", 2, temperature=0)
        texts = yelp.generate("positive", 2, begin="My", with_=["ice cream"], without="good")
    assert names == [] and all(t.startswith("My") and "ice cream" in t for t in texts)


def test_a_plugin_with_a_smaller_latent_stacks_beside_the_others(yelp):
    large = yelp._conditions.get("positive").plugin
    module = large.module.clone(latent_size=3)
    params = jax.tree.map(np.array, large.params)
    first = params["params"]["decoder"]["Dense_0"]
    first["kernel"] = first["kernel"][:3]
    stack = Stack.of([large._replace(module=module, params=params), large])
    own = jax.tree.map(lambda x: x[0], stack.params)
    z = np.random.default_rng(0).normal(size=(4, 20))
    found = stack.module.bind(own).decode(z)
    np.testing.assert_allclose(found, module.bind(params).decode(z[:, :3]), atol=1e-5)


def test_ten_examples_give_all_their_rows_and_none_recites_the_corpus(yelp):
    folder, names = shipped.examples_folder("yelp"), ("negative", "positive")
    examples = {n: (folder / f"{n}.txt").read_text().splitlines()[:10] for n in names}
    yelp.plug(examples)
    plugins, counts = yelp._conditions.gates(names), dict.fromkeys(names, 20)
    rounds = new_rows(yelp._backbone, plugins, counts, examples, 0, promptly=True)
    rows = [row for rows in rounds for row in rows]
    assert sorted(row.label for row in rows) == sorted(names * 20)
    assert [score.label for score in yelp.score([r.text for r in rows], names)] == [
        row.label for row in rows
    ]
    summary = yelp._backbone.summary
    long = [words for row in rows if len((words := summary.words_of(row.text)).split()) > 3]
    assert len(long) > 20 and not hashes.contains(summary.sentences, long).any()
