"""Eight devices give the results of one, each holds only its shard, and loops compile once."""

import dataclasses
import functools
import itertools
import os
import re
import subprocess
import sys

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from etils import epath
from jax.tree_util import Partial

from ppvae_jax import config as configs
from ppvae_jax.backbone import decoding, token_decoder
from ppvae_jax.backbone.scratch import kind as scratch
from ppvae_jax.backbone.scratch.modules import PretrainVAE
from ppvae_jax.data import batches, packing
from ppvae_jax.errors import UserError
from ppvae_jax.generation import generating
from ppvae_jax.plugins import train
from ppvae_jax.plugins.vae import VAETrainer
from ppvae_jax.runtime import loop
from ppvae_jax.runtime import mesh as meshes
from ppvae_jax.storage.condition import Condition
from ppvae_jax.storage.store import Store
from tests import tiny, toy

ROWS = 11  # In a batch. Eight devices do not divide them.


def traced_once(function):
    chex.clear_trace_counter()
    return chex.assert_max_traces(function, n=1)


def shard_shape(array):
    assert len({shard.device for shard in array.addressable_shards}) == 8
    (shape,) = {shard.data.shape for shard in array.addressable_shards}
    return shape


def test_the_mesh_must_divide_the_devices():
    with pytest.raises(UserError, match="fsdp is 3"):
        meshes.make_mesh(3)


@dataclasses.dataclass(frozen=True)
class Chip:
    """What JAX reads of a device to place it in a mesh."""

    id: int
    platform: str
    device_kind: str
    slice_index: int = 0
    coords: tuple = ()
    core_on_chip: int = 0


def test_gpus_of_two_nodes_make_a_mesh_that_shards_weights_within_a_node():
    """To JAX each node is a slice."""
    gpus = [Chip(i, "gpu", "NVIDIA H100", slice_index=i // 4) for i in range(8)]
    mesh = meshes.make_mesh(4, gpus)
    assert [{gpu.slice_index for gpu in row} for row in mesh.devices] == [{0}, {1}]


@pytest.mark.parametrize(
    ("kind", "torus"),
    [("TPU v4", (2, 2, 4)), ("TPU v5 lite", (4, 4, 1)), ("TPU v6 lite", (4, 4, 1))],
)
def test_fsdp_may_be_any_divisor_of_a_pod(kind, torus):
    places = itertools.product(*map(range, torus))
    chips = [Chip(i, "tpu", kind, coords=place) for i, place in enumerate(places)]
    for fsdp in (1, 2, 4, 8, 16):
        mesh = meshes.make_mesh(fsdp, chips)
        assert mesh.shape["fsdp"] == fsdp and set(mesh.devices.flat) == set(chips)


@dataclasses.dataclass
class Pretrained:
    job: loop.Job
    state: object
    curve: list


@pytest.fixture(scope="module")
def pretrained(tmp_path_factory):
    """Twelve steps of a recipe, on a mesh."""
    path = tmp_path_factory.mktemp("rows") / "rows"
    packed = packing.pack(tiny.random_ids(200), width=16, slots=4)
    packed.tofile(path)
    rows = batches.Rows(path, len(packed), width=16, slots=4, sentences=200, too_long=0)

    @functools.cache
    def run(recipe, devices, fsdp=1, dtype=jnp.float32):
        config = configs.defaults()
        config.backbone.loss.softmax_samples = 20
        if recipe == "paper":
            configs.use_paper_recipe(config, critic_weight=20.0, words=8_900)
        settings = config.backbone
        settings.model.update(tiny.MODEL, layers=1)
        settings.update(steps=12, log_every=1, batch_size=round(ROWS * 200 / len(packed)))
        job = scratch.pretraining_job(
            PretrainVAE(tiny.VOCAB, **settings.model, dtype=dtype), rows, settings
        )
        job = dataclasses.replace(job, step=Partial(traced_once(job.step.func)))
        curve = []
        job = dataclasses.replace(job, describe=lambda m: curve.append(m) or {"loss": m["loss"]})
        return Pretrained(job, toy.train(job, None, devices, fsdp), curve)

    return run


@pytest.mark.parametrize(("recipe", "fsdp"), [("ours", 4), ("paper", 1)])
def test_eight_devices_give_the_pretraining_losses_of_one(pretrained, recipe, fsdp):
    one, eight = pretrained(recipe, 1), pretrained(recipe, 8, fsdp)
    assert ("divergence" in one.curve[0]) == (recipe == "paper")
    chex.assert_trees_all_close(eight.curve, one.curve, rtol=1e-4, atol=1e-5)


def test_each_device_holds_only_its_share_of_weights_and_optimizer_state(pretrained):
    run = pretrained("ours", 8, 4)
    for state in (run.job.initial_state(toy.mesh(8, 4)), run.state):
        for part in (state.params, state.optimizer):
            matrices = [x for x in jax.tree.leaves(part) if x.ndim == 2]
            assert len(matrices) > 10
            assert all(4 * np.prod(shard_shape(x)) == x.size for x in matrices)


def test_each_device_holds_only_its_rows_of_a_batch(pretrained):
    job = pretrained("ours", 8, 4).job
    one, eight = (job.batches_from(mesh, 3) for mesh in (toy.mesh(), toy.mesh(8, 4)))
    assert one.shape[1] == ROWS and shard_shape(eight)[1] == 2
    np.testing.assert_array_equal(np.asarray(eight)[:, :ROWS], one)
    assert not np.asarray(eight)[:, ROWS:].any()


def test_the_state_is_made_in_shards_and_donated():
    made, states = [], []

    def init():
        state = toy.init()
        jax.debug.inspect_array_sharding(state["weights"], callback=made.append)
        return state

    job = toy.job(init=Partial(init), eval_every=5, evaluate=lambda s: states.append(s) or {})
    toy.train(job, None, devices=8, fsdp=4)
    assert [sharding.shard_shape((8, 4)) for sharding in made] == [(2, 4)]
    assert all(x.is_deleted() for x in jax.tree.leaves(states[:-1]))


def test_bfloat16_keeps_float32_weights_and_learns_as_float32_does(pretrained):
    exact, rough = pretrained("ours", 1), pretrained("ours", 1, dtype=jnp.bfloat16)
    floats = [x for x in jax.tree.leaves(rough.state) if jnp.issubdtype(x.dtype, jnp.floating)]
    assert {x.dtype for x in floats} == {np.dtype("float32")}
    exact, rough = (np.array([point["loss"] for point in run.curve]) for run in (exact, rough))
    assert 1e-5 < abs(rough - exact).max() < 0.1 * (rough[0] - rough[-1])


def cohort():
    rng = np.random.default_rng(0)
    latents = {f"c{i}": np.float32(rng.normal(i / 5, 1, (5 + i, 8))) for i in range(11)}
    return train.Cohort.of([train.Task(latents, gamma=0.1)], beta=2.0, seed=0)


def plugin_settings(per_device=32):
    settings = configs.defaults().plugin
    settings.update(steps=30, batch_size=8, latent_size=4, per_device=per_device)
    return settings


def plugin_weights(devices, fsdp=1, per_device=32, folder=None):
    context = loop.RunContext(toy.mesh(devices, fsdp), folder)
    plugins = train.train_cohort(VAETrainer, cohort(), plugin_settings(per_device), context)
    return {name: plugin.params for name, plugin in plugins.items()}


@pytest.fixture(scope="module")
def plugins_of_one_device():
    return plugin_weights(1)


def test_eight_devices_give_the_eleven_plugins_of_one(plugins_of_one_device):
    assert list(plugins_of_one_device) == list(cohort().names)
    chex.assert_trees_all_close(plugin_weights(8, fsdp=2), plugins_of_one_device, atol=1e-5)


def test_turns_give_the_same_plugins_and_compile_once(plugins_of_one_device, monkeypatch, tmp_path):
    monkeypatch.setattr(VAETrainer, "step", traced_once(VAETrainer.step))
    with tiny.compilations() as names:
        in_turns = plugin_weights(2, per_device=2, folder=epath.Path(tmp_path))
    assert sorted(path.name for path in tmp_path.iterdir()) == ["0-4", "4-8", "8-12"]
    chex.assert_trees_all_close(in_turns, plugins_of_one_device, atol=1e-5)
    assert names.count("jit(advance)") == 1 and len(names) == len(set(names))


def test_fewer_examples_reuse_the_compiled_plugin_step():
    def program(count):
        cohort = train.Cohort.of([train.Task({"a": np.ones((count, 8), "f")}, 0.0)], 2.0, 0)
        return train.plugin_job(VAETrainer, cohort, plugin_settings()).trace(toy.mesh()).jaxpr

    assert program(5).in_avals == program(300).in_avals


def test_each_device_trains_its_own_plugins_and_shares_only_their_metrics():
    job, mesh = (
        train.plugin_job(VAETrainer, cohort().part(0, 16), plugin_settings()),
        toy.mesh(8, 2),
    )
    assert {shard_shape(x)[0] for x in jax.tree.leaves(job.initial_state(mesh))} == {2}
    collectives = re.findall(
        r"= (.+?) (all-\w+|all-to-all|reduce-scatter|collective-[\w-]+)(?:-start)?\(",
        job.trace(mesh).lower().compile().as_text(),
    )
    assert {name for _, name in collectives} == {"all-gather"}
    assert {shape for shapes, _ in collectives for shape in re.findall(r"\[.*?]", shapes)} == {
        "[16]"
    }


def load(finished, devices):
    store = Store.open(finished.workdir / "model")
    return store.load_backbone(toy.mesh(devices)), [Condition.load(store, "positive")]


def test_eight_devices_write_the_sentences_of_one_each_its_own_rows(finished, monkeypatch):
    def watched(*arguments):
        results.append(decode(*arguments))
        return results[-1]

    results, decode = [], meshes.on_each_device
    monkeypatch.setattr(meshes, "on_each_device", watched)
    sentences = [text for _, text in generating.generate(*load(finished, 8), count=60, seed=0)]
    assert sentences == (finished.workdir / "samples/ours/positive.txt").read_text().splitlines()
    assert len(set(sentences)) > 10
    assert {len(tokens) // shard_shape(tokens)[0] for tokens, _ in results} == {8}


def test_generation_compiles_for_its_first_batch_only(finished, monkeypatch):
    monkeypatch.setattr(decoding, "decode", traced_once(decoding.decode))
    monkeypatch.setattr(token_decoder, "DECODE_BATCH", 256)
    stream = generating.generate(*load(finished, 2), count=1_375, seed=0)
    with tiny.compilations() as first:
        next(stream)
    with tiny.compilations() as later:
        assert len(list(stream)) == 1_374
    assert "jit(on_each_device)" in first and later == []


def test_training_compiles_nothing_after_its_first_evaluation(finished, tmp_path):
    backbone = load(finished, 1)[0].decoder
    sentences, compiled_by_then = ["great soup !", "the tea was cold ."], []

    def evaluate(state):
        params = jax.tree.map(lambda x: x + np.float32(state["step"]) / 1e3, backbone.params)
        changed = dataclasses.replace(backbone, params=params)
        figures = scratch.dev_figures(changed, changed, sentences, configs.defaults().backbone.loss)
        compiled_by_then.append(len(names))
        return figures

    job = toy.job(step=Partial(traced_once(toy.step)), evaluate=evaluate, eval_every=5)
    with tiny.compilations() as names:
        toy.train(job, tmp_path)
    assert "jit(advance)" in names
    assert names[compiled_by_then[0] :] == []


@pytest.mark.skipif(not hasattr(os, "sched_getaffinity"), reason="It counts the usable cores.")
@pytest.mark.parametrize("told", [{}, {"JAX_NUM_CPU_DEVICES": "3"}])
def test_cores_become_devices_but_for_pretraining_unless_jax_is_told(told):
    code = "from ppvae_jax.runtime.mesh import *; print(training_mesh().size, make_mesh().size)"
    env = {"JAX_PLATFORMS": "cpu", **told}
    out = subprocess.check_output([sys.executable, "-c", code], cwd=tiny.ROOT, env=env, text=True)
    assert out.split() == (["3", "3"] if told else ["1", str(min(len(os.sched_getaffinity(0)), 8))])
