"""The programs lower for accelerators that are not here."""

import re
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.tree_util import Partial

from ppvae_jax import compile_tpu
from ppvae_jax import config as configs
from ppvae_jax.backbone import decoding, layers
from ppvae_jax.backbone.english import engine
from ppvae_jax.backbone.lm import kind as lm
from ppvae_jax.backbone.published import bert, gpt2, hub
from ppvae_jax.backbone.strategy import GREEDY, drawing
from ppvae_jax.evaluation import fluency
from ppvae_jax.experiment import run as experiment
from ppvae_jax.runtime import mesh as meshes
from ppvae_jax.tables.corpus import OwnCorpus
from tests import toy

PLATFORMS = ("tpu", "cuda")


def lowered(traced, platform):
    """Fails on a host callback, which JAX can lower only for a platform that is present."""
    return traced.lower(lowering_platforms=(platform,)).as_text()


@pytest.mark.parametrize(
    ("program", "recipe"),
    [*((program, "paper") for program in compile_tpu.PROGRAMS), ("pretraining step", "ours")],
)
def test_it_lowers_with_no_host_callbacks(program, recipe):
    config = configs.defaults()
    if recipe == "paper":
        configs.use_paper_recipe(config, critic_weight=20.0, words=8_900)
    config.precision = "bfloat16"
    traced = compile_tpu.PROGRAMS[program](config, toy.mesh(8, fsdp=2))
    for platform in PLATFORMS:
        module = lowered(traced, platform)
        assert "mhlo.num_partitions = 8" in module
        # Plugins are too small to gain from it, and stay in float32.
        assert bool(re.search(r"dot_general.*bf16", module)) == (program != "plugin step")


@pytest.mark.parametrize(("recipe", "exact"), [("yelp_paper", True), ("yelp_scratch", False)])
def test_only_the_papers_recipe_multiplies_in_float32(recipe, exact, tmp_path, monkeypatch):
    def first_stage(*_):
        raise LookupError(lowered(jax.jit(lambda x: x @ x).trace(np.eye(2)), "tpu"))

    monkeypatch.setattr(experiment, "backbone_stage", first_stage)
    config = configs.load("configs/yelp.py")
    config.precision = configs.load(f"configs/{recipe}.py").precision
    with pytest.raises(LookupError, match="dot_general") as program:
        experiment.run(config, tmp_path)
    assert ("HIGHEST" in str(program.value)) == exact


def assert_lowers(traced, dtype, devices=1):
    for platform in PLATFORMS:
        module = lowered(traced, platform)
        assert f"mhlo.num_partitions = {devices}" in module
        assert re.search(f"dot_general.*{dtype}", module)


@pytest.mark.parametrize("large", [False, True])
def test_english_lowers(large, monkeypatch):
    monkeypatch.setattr(meshes, "is_cpu", lambda mesh: False)
    monkeypatch.setattr(engine, "_LARGE", 0 if large else 1e9)
    completer = engine.Completer(hub.find(hub.SMOLLM2), toy.mesh(8))
    program, base, none_V = completer._program, completer._base, np.zeros(completer.vocab_size, "?")
    tokens, blank = np.zeros((8 * program.page, 3), "i"), np.zeros((8, 4), "i")
    x, lanes = engine.start.eval_shape(program, base, blank, tokens)
    reading = engine.read.trace(program, base["layers_0"], x, tokens)
    caches = [reading.out_info[1]] * program.config.layers
    model, drafts = (base, drawing([GREEDY]), none_V), (tokens[:8], np.float32(blank))
    assert_lowers(reading, "bf16", devices=8)
    assert_lowers(engine.write.trace(program, model, lanes, caches, *drafts), "bf16", devices=8)


def test_bert_lowers():
    (module, base), mesh = bert.load(hub.find(hub.MINILM)), toy.mesh(8)
    rows = meshes.abstract(np.ones((8, 2, 16), "i"), meshes.split(mesh))
    assert_lowers(bert._embed.trace(module, {"base": base}, rows), "f32", devices=8)


@pytest.mark.parametrize("name", [hub.SMOLLM2, "distilgpt2"])
def test_lm_lowers_for_training_and_decoding(name):
    config, mesh = configs.load("configs/custom_lm.py"), toy.mesh(1)
    config.precision, config.backbone.steps, config.backbone.base.decoder = "bfloat16", 100, name
    config.backbone.model.latent_size, texts = 4, ["Where is the card?", "Why a fee?"]
    tokenizer = lm.learn_tokenizer(texts, config.backbone)
    job, trained = lm.training_job(OwnCorpus.unlabelled(texts * 9), tokenizer, config, mesh)
    _, decoder = trained(job.abstract_state(mesh).params)

    def decode(variables, z_NxZ):
        def step(previous_B, position_B, text_B, caches):
            return model.decode_step(previous_B, position_B, z_NxZ[text_B], caches)

        model = decoder.module.bind(variables)
        return decoding.decode(step, model.empty_caches(2, 5), [], jnp.zeros((3, 5)), 3, False)

    assert_lowers(job.trace(mesh), "bf16")
    assert_lowers(jax.jit(decode).trace(decoder.params, np.zeros((3, 4), "f")), "bf16")


def test_the_cache_is_written_with_no_scatter_on_a_tpu_and_in_place_elsewhere():
    x, cache = np.zeros((3, 1, 8)), layers.Cache(*np.zeros((2, 3, 2, 5, 4)))
    arguments = [x, x, x], 2, np.zeros((3, 1), int), np.ones((3, 1, 5), bool), cache
    traced = jax.jit(layers.attend, static_argnums=1).trace(*arguments)
    scatters = {name: "stablehlo.scatter" in lowered(traced, name) for name in ("cpu", *PLATFORMS)}
    assert scatters == {"cpu": True, "cuda": True, "tpu": False}


def test_a_tpu_writes_the_same_cache(monkeypatch):
    rng, position = np.random.default_rng(0), np.array([[4], [0], [2]])
    qkv, old = np.float32(rng.normal(size=(3, 3, 1, 8))), np.float32(rng.normal(size=(3, 2, 5, 4)))
    monkeypatch.setattr(jax.lax, "platform_dependent", lambda *arrays, tpu, default: tpu(*arrays))
    attend = jax.jit(lambda *arguments: layers.attend(qkv, 2, *arguments))
    _, new = attend(position, np.ones((3, 1, 5), bool), layers.Cache(old, old))
    for found, written in zip(new, qkv[1:], strict=True):
        expected = old.copy()
        expected[np.arange(3), :, position[:, 0]] = written.reshape(3, 2, 4)
        np.testing.assert_array_equal(found, expected)


def test_perplexity_is_measured_with_float32_products_on_a_tpu_too(weights):
    module, base = gpt2.load(weights / "distilgpt2")
    traced = fluency._total_nll.trace(module, {"base": base}, np.ones((2, 4), int), np.ones(2))
    products = re.findall(r"stablehlo\.dot_general.*", lowered(traced, "tpu"))
    assert products and all("HIGHEST" in product for product in products)


@pytest.mark.parametrize("platform", PLATFORMS)
def test_a_host_callback_would_be_noticed(platform):
    def step(state, batch):
        return toy.step(state, jax.pure_callback(lambda x: x, batch, batch))

    with pytest.raises(ValueError, match="lowering platform"):
        lowered(toy.job(step=Partial(step)).trace(toy.mesh(8, fsdp=2)), platform)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([], "needs libtpu.*pip install"),
        (["--config=no.py"], "no.py"),
        (["--config=configs/yelp_lm.py"], "language model"),
        (["--fsdp=0"], "fsdp"),
    ],
)
def test_compile_tpu_says_what_it_lacks(flags, message, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "libtpu", None)  # As if it were not installed.
    monkeypatch.setattr(sys, "argv", ["compile_tpu", *flags])
    with pytest.raises(SystemExit) as stopped:
        compile_tpu.main()
    assert stopped.value.code == 2
    assert re.search(message, capsys.readouterr().err)
