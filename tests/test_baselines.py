"""S-VAE, CTRL-GEN and fine-tuning, on a tiny backbone with random weights."""

import dataclasses

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from ml_collections import ConfigDict
from scipy import stats

from ppvae_jax import config as configs
from ppvae_jax import gaussian
from ppvae_jax.backbone.protocols import Batch
from ppvae_jax.backbone.scratch.softmax import Candidates
from ppvae_jax.baselines import ctrl_gen, module, s_vae
from ppvae_jax.baselines.module import ConditionalVAE, Text
from ppvae_jax.baselines.train import conditional_job, example_rows, mixed_batches
from ppvae_jax.data import batches, packing
from ppvae_jax.data.tokenizer import END, PAD
from tests import tiny, toy

KEY = jax.random.key(0)
VAE = dataclasses.replace(tiny.OURS, layers=1)
EXAMPLES = {"a": ["w1 w2", "w3"], "b": ["w4 w5 w6"], "c": ["w7", "w8 w9"]}
MODEL = ConditionalVAE(VAE, len(EXAMPLES), latent_size=3)


@pytest.fixture(scope="module")
def backbone():
    return tiny.backbone_of(VAE, tiny.random_params(VAE))


@pytest.fixture(scope="module")
def rows(tmp_path_factory):
    path, packed = (
        tmp_path_factory.mktemp("rows") / "rows",
        packing.pack(tiny.random_ids(50), 16, 4),
    )
    packed.tofile(path)
    return batches.Rows(path, len(packed), width=16, slots=4, sentences=50, too_long=0)


def settings_of(method, **changes):
    settings = ConfigDict({**configs.defaults()[method.replace("-", "_")], "softmax_samples": 0})
    settings.update(dict(latent_size=3, batch_size=15, steps=4) | changes)
    return settings


@pytest.fixture(scope="module")
def params(backbone, rows):
    """Random ones, for `MODEL`."""
    job = conditional_job("s-vae", backbone, rows, EXAMPLES, settings_of("s-vae"), seed=0)
    rng, shapes = np.random.default_rng(0), job.abstract_state(toy.mesh()).params
    return jax.tree.map(lambda x: jnp.asarray(rng.normal(0, 0.3, x.shape), x.dtype), shapes)


def batch_of(backbone, rows):
    frozen = VAE.bind(jax.tree.map(jnp.asarray, backbone.params))
    unlabelled = jnp.asarray(rows.read(np.arange(4)))
    labelled = jnp.asarray(example_rows(backbone, ["w1 w2", "w3", "w4 w5 w6", "w7"])[:-1])
    return module.Batch(
        Text.of(frozen, unlabelled, rows.slots),
        Text.of(frozen, labelled, slots=1),
        jax.nn.one_hot(jnp.array([[0], [0], [1], [2]]), len(EXAMPLES)),
        Candidates.draw(KEY, VAE.vocab_size, 0),
        frozen,
    )


def test_every_example_comes_with_its_class_and_beside_a_row_of_the_corpus(backbone, rows):
    mixed, seen = mixed_batches(backbone, rows, EXAMPLES, 15, seed=0), set()
    for step in range(3):
        data = mixed.read(mixed.index(step))
        corpus = rows.batches(15, seed=0)
        np.testing.assert_array_equal(data[:, 0, :-1], corpus.read(corpus.index(step))[:, 0])
        texts = backbone.tokenizer.decode(data[:, 1, :-1].tolist())
        seen |= set(zip(texts, data[:, 1, -1].tolist(), strict=True))
    assert seen == {(s, i) for i, each in enumerate(EXAMPLES.values()) for s in each}
    assert not mixed.read(np.full((1, 2), -1)).any()


def test_a_long_example_keeps_as_much_as_the_backbone_writes(backbone):
    long, padding = example_rows(backbone, ["w1 " * 20])
    assert len(long) == 8 and long[-1] == END and (padding == PAD).all()


def test_log_density_against_scipy():
    x, mean, log_var = np.random.default_rng(0).normal(size=(3, 5, 4))
    expected = stats.norm.logpdf(x, mean, np.exp(log_var / 2)).sum(axis=-1)
    np.testing.assert_allclose(gaussian.log_density(x, mean, log_var), expected, rtol=1e-5)


@pytest.mark.parametrize("free_nats", [0.0, 1e3])
def test_s_vae_against_kingmas_equations_6_7_and_9(backbone, rows, params, monkeypatch, free_nats):
    """The autoencoder is a stand-in, whose two terms depend on the class alone."""
    nats_K, kl_K = np.float32([5, 7, 11]), np.float32([1, 3, 2])
    monkeypatch.setattr(
        ConditionalVAE, "autoencode", lambda _, text, q_z, c, *rest: (c @ nats_K, c @ kl_K)
    )
    settings = settings_of("s-vae", free_nats=free_nats, labelled_weight=0.3)

    @jax.jit
    def run():
        model, batch = MODEL.bind(params), batch_of(backbone, rows)
        log_q = model.log_q(batch.unlabelled.features_RxSxZ)
        loss = s_vae.loss(model, batch, KEY, 0.0, settings)
        return loss, log_q, batch.unlabelled.layout.sentence_RxS, batch.c_Rx1xK

    (value, terms), log_q, real, c = jax.device_get(run())
    q_NxK, bound_K = np.exp(log_q[real]), nats_K + (free_nats == 0) * kl_K
    unlabelled = np.mean(q_NxK @ bound_K - stats.entropy(q_NxK, axis=1))
    labelled = np.mean(c @ bound_K) * 0.3
    expected = unlabelled + labelled + settings.alpha * terms["supervised"]
    assert value == pytest.approx(expected, rel=1e-5)


def test_each_of_ctrl_gens_losses_trains_only_its_own_part(backbone, rows, params):
    def losses(params):
        return ctrl_gen.sample_losses(MODEL.bind(params), batch_of(backbone, rows), KEY, 0.5, 0.1)

    slopes = jax.device_get(jax.jit(jax.jacrev(losses))(params))["params"]
    slopes |= slopes.pop("vae")
    moved = [
        {name for name, part in slopes.items() if any(x[i].any() for x in jax.tree.leaves(part))}
        for i in range(3)
    ]
    generator = {"to_v", "decoder", "embedding", "word_bias"}
    assert moved == [generator, generator, {"classifier"}]


@pytest.mark.parametrize("vae", [VAE, tiny.AUTHORS.clone(layers=1)], ids=["ours", "authors"])
def test_cold_soft_sentences_are_the_greedy_ones(vae):
    backbone = tiny.backbone_of(vae, tiny.random_params(vae))
    v = np.random.default_rng(0).normal(size=(6, VAE.latent_size)).astype(np.float32)
    write = jax.jit(lambda params: ctrl_gen.soft_sentences(vae.bind(params), v, 7, 1e-4))
    tokens = np.array(write(backbone.params).argmax(axis=-1))
    greedy = backbone.tokenizer.encode(backbone.decode(Batch.of(v)))
    assert all(row.tolist()[: len(ids)] == ids[:7] for row, ids in zip(tokens, greedy, strict=True))


@tiny.large
def test_a_baseline_is_sharded_and_resumes(backbone, rows, tmp_path):
    job = conditional_job("ctrl-gen", backbone, rows, EXAMPLES, settings_of("ctrl-gen"), seed=0)
    job = dataclasses.replace(job, log_every=2)
    toy.train(dataclasses.replace(job, steps=2), tmp_path, devices=4, fsdp=2)
    resumed = toy.train(job, tmp_path, devices=4, fsdp=2)
    chex.assert_trees_all_equal(resumed, toy.train(job, None, devices=4, fsdp=2))
    embedding = resumed.params["params"]["vae"]["embedding"]
    assert embedding.addressable_shards[0].data.size == embedding.size / 2
    assert not np.array_equal(embedding, backbone.params["params"]["embedding"])
