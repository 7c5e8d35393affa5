"""The benchmarks compare like with like: the twin computes what we do, and the counts are true."""

import dataclasses
import functools
import json
import math
import subprocess
import sys

import jax
import jax.extend
import jax.numpy as jnp
import numpy as np
import pytest
from etils import epath

from benchmarks import child, costs, flops, jobs, sense, sentences, studies, timing
from benchmarks.bench import Bench
from ppvae_jax.backbone.protocols import Batch, Stored
from ppvae_jax.backbone.scratch import loss
from ppvae_jax.backbone.scratch.kind import Autoencoder, pretraining_job
from ppvae_jax.backbone.scratch.modules import Critic, PretrainVAE
from ppvae_jax.config import defaults, load, use_paper_recipe
from ppvae_jax.data.batches import cached_rows
from ppvae_jax.data.hashes import hash_set
from ppvae_jax.data.tokenizer import END, PAD, Tokenizer
from ppvae_jax.errors import UserError
from ppvae_jax.plugins.plugin import Plugin
from ppvae_jax.plugins.train import Cohort, Task, plugin_job
from ppvae_jax.plugins.vae import PluginVAE, VAETrainer
from ppvae_jax.runtime import mesh as meshes
from ppvae_jax.runtime.job import Job
from ppvae_jax.storage.condition import Condition
from ppvae_jax.storage.store import Store
from tests import tiny

RATIOS = ["pretrain_vs_matmul", "pretrain_vs_torch", "plugins_vs_torch", "generate_vs_torch"]
CORPUS = sentences.made_up(300, tiny.VOCAB - 3)
both_styles = pytest.mark.parametrize("vae", [tiny.OURS, tiny.AUTHORS], ids=["ours", "papers"])


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture(scope="module")
def mesh():
    return meshes.make_mesh(devices=jax.devices()[:1])


@pytest.fixture(scope="module")
def tokenizer():
    return Tokenizer.of_words(CORPUS, tiny.VOCAB - 4, start=True)


@pytest.fixture
def same_noise(torch, monkeypatch):
    """Both libraries draw one fixed vector for every row, however they lay their batches out."""

    def normal(shape):
        return np.broadcast_to(np.cos(np.arange(shape[-1], dtype=np.float32)), shape)

    monkeypatch.setattr(jax.random, "normal", lambda _, shape, *a, **k: jnp.asarray(normal(shape)))
    monkeypatch.setattr(torch, "randn_like", lambda x: torch.tensor(normal(x.shape)))


def paper_settings():
    config = defaults()
    use_paper_recipe(config, critic_weight=20.0, words=8_900)
    config.backbone.update(batch_size=12, log_every=1)
    return config.backbone


def random_like(shapes, scale):
    rng = np.random.default_rng(0)
    return jax.tree.map(lambda x: np.float32(rng.normal(0, scale, x.shape)), shapes)


def random_critic():
    z = np.zeros(tiny.OURS.latent_size)
    return random_like(jax.eval_shape(Critic().init, jax.random.key(0), z), 0.1)


def twin_pretrainer(torch, vae, params, critic):
    from benchmarks.twin import backbone, pretrain, weights

    twin = pretrain.Pretrainer(backbone.PretrainVAE(vae), paper_settings(), torch.device("cpu"))
    twin.vae.load_state_dict(weights.of_backbone(params))
    twin.critic.load_state_dict(weights.of_module(critic))
    return twin


def zero_state(job, mesh):
    """Random initialisation takes longer to compile than the step does."""
    return jax.tree.map(lambda x: np.zeros(x.shape, x.dtype), job.abstract_state(mesh))


def advance(job, mesh, state, steps):
    """Returns the new state and the steps' mean loss."""
    step, count = meshes.to_devices((job.step, np.int32(steps)), meshes.replicated(mesh))
    state, metrics = (
        job.trace(mesh).lower().compile()(step, state, job.batches_from(mesh, 0), count)
    )
    return meshes.to_host((state, metrics["loss"]))


def assert_same_weights(module, ours, learning_rate):
    """Adam moves a weight by about the rate, even where the gradient is only rounding error."""
    for name, weight in module.named_parameters():
        if "bias_hh" not in name:  # Our GRU has no such bias to train.
            close = (weight - ours[name]).abs() < learning_rate / 20
            assert close[weight.grad.abs() > 1e-6].float().mean() > 0.98, name


@both_styles
def test_twin_has_our_pretraining_loss_and_step(torch, same_noise, vae, mesh, tokenizer, tmp_path):
    from benchmarks.twin import weights

    settings, params, critic = paper_settings(), tiny.random_params(vae), random_critic()
    job = pretraining_job(vae, cached_rows(tmp_path / "rows", CORPUS, tokenizer, 15), settings)
    state = dataclasses.replace(zero_state(job, mesh), params=params, critic_params=critic)
    state, value = advance(job, mesh, state, 1)

    twin = twin_pretrainer(torch, vae, params, critic)
    [[batches]] = jobs.sentences_read(job, 1)
    assert len(batches) == 4
    rows = []
    twin.vae.decoder.register_forward_hook(lambda _, __, features: rows.append(len(features)))
    assert twin.step(batches).item() == pytest.approx(value, rel=1e-4)
    assert rows == [sum(map(len, batches[0]))]  # No padding.
    assert_same_weights(twin.vae, weights.of_backbone(state.params), settings.learning_rate)
    assert_same_weights(twin.critic, weights.of_module(state.critic_params), 5e-4)


def test_twin_has_our_critic_loss(torch, same_noise):
    params, z = random_critic(), random_like(np.zeros((5, tiny.OURS.latent_size)), 1.0)
    critic, config = functools.partial(Critic().apply, params), paper_settings().loss
    key = jax.random.key(0)
    ours = jax.jit(lambda z: loss.critic_loss(critic, z, np.ones((1, 5), bool), key, config))
    twin = twin_pretrainer(torch, tiny.OURS, tiny.random_params(tiny.OURS), params)
    assert twin.critic_loss(torch.tensor(z)).item() == pytest.approx(float(ours(z[None])), rel=1e-4)


def test_twin_has_our_plugin_loss_and_steps(torch, same_noise, mesh):
    from benchmarks.twin import plugin, weights

    settings = defaults().plugin
    settings.update(steps=5, batch_size=6, latent_size=3, learning_rate=0.002)
    # One example each leaves nothing to draw. Only the far one, as a negative, reaches the cap.
    near, far = np.float32([[1], [5]])[:, None] * random_like(np.zeros((2, 1, 7)), 1.0)
    cohort = Cohort.of([Task({"near": near, "far": far}, 0.1)], settings.beta, 0)
    job = plugin_job(VAETrainer, cohort, settings)
    before = meshes.to_host(job.initial_state(mesh))
    state, values = advance(job, mesh, before, settings.steps)

    for i, examples in enumerate([(near, far), (far, near)]):
        start, end = jax.tree.map(lambda x, i=i: x[i], (before.params, state.params))
        twin = plugin.PluginTrainer(*examples, 0.1, settings, torch.device("cpu"))
        twin.plugin.load_state_dict(weights.of_module(start))
        losses = [twin.step().item() for _ in range(settings.steps)]
        assert np.mean(losses) == pytest.approx(values[i], rel=1e-4)
        assert_same_weights(twin.plugin, weights.of_module(end), settings.learning_rate)


@both_styles
def test_twin_decodes_our_sentences_and_none_past_its_end(torch, vae, mesh, tokenizer):
    from benchmarks.twin import decoding

    params, z = tiny.random_params(vae), random_like(np.zeros((40, vae.latent_size)), 1.0)
    params["params"]["embedding"][END] *= 2
    ours = Autoencoder(vae, params, tokenizer, 7, mesh).decode(Batch.of(z))
    twin = twin_pretrainer(torch, vae, params, random_critic()).vae
    rows = []
    twin.decoder.register_forward_hook(lambda _, __, features: rows.append(len(features)))
    tokens = decoding.greedy(twin, torch.tensor(z), 7, tokenizer)
    assert tokenizer.decode(tokens.tolist()) == ours
    assert sum(rows) == (tokens != PAD).sum()
    lengths = {len(sentence.split()) for sentence in ours}
    assert 7 in lengths and len(lengths) > 1  # Some are cut off, and others end by themselves.


def traced_flops(jaxpr):
    """Of all the matmuls in a program, with a scan's counted once for each turn."""
    total = 0
    for equation in jaxpr.eqns:
        if equation.primitive.name == "dot_general":
            (contracted, _), _ = equation.params["dimension_numbers"]
            depth = math.prod(equation.invars[0].aval.shape[axis] for axis in contracted)
            total += 2 * depth * equation.outvars[0].aval.size
        for inner in jax.extend.core.jaxprs_in_params(equation.params):
            total += equation.params.get("length", 1) * traced_flops(inner)
    return total


@pytest.mark.parametrize("paper", [False, True])
def test_flop_count_is_that_of_the_traced_step(paper, mesh, tokenizer, tmp_path):
    settings = paper_settings() if paper else defaults().backbone
    settings.loss.critic_weight, settings.optimizer, settings.batch_size = 0.0, "adam", 1
    vae = PretrainVAE(settings.vocab_size, **settings.model)
    rows = cached_rows(tmp_path / "rows", CORPUS, tokenizer, 15)
    rows = dataclasses.replace(rows, width=6, slots=1)  # As if one sentence filled each row.
    traced = traced_flops(pretraining_job(vae, rows, settings).trace(mesh).jaxpr.jaxpr)
    # The step also multiplies in the masked half of attention, and to select.
    assert 0.997 * traced < flops.pretraining(vae, settings.loss, [6]) <= traced


def test_made_up_sentences_are_as_long_as_yelps():
    made_up = sentences.made_up(20_000, 8_900)
    lengths = [len(sentence.split()) for sentence in made_up]
    assert np.mean(lengths) == pytest.approx(9.14, abs=0.06) and max(lengths) == 15
    assert sentences.made_up(5, 100) == sentences.made_up(5, 100)


def test_race_alternates_and_takes_the_ratio_within_each_round(monkeypatch):
    clock, order = [0.0], []

    def side(name, seconds):
        for duration in seconds:
            clock[0] += duration
            order.append(name)
            yield 12

    monkeypatch.setattr(timing.time, "perf_counter", lambda: clock[0])
    entry = timing.race(side("a", [99, 1, 2, 3]), side("b", [99, 6, 4, 12]), 3, "things/s")
    assert "".join(order) == "abababab"
    assert (entry["ours"], entry["baseline"], entry["ratio"]) == (6, 2, 4)
    assert entry["spread"]["ratio"] == [2, 6]


@pytest.mark.skipif(sys.platform == "win32", reason="There is no getrusage.")
def test_a_childs_peak_memory_is_its_own():
    small, large = (child.run("-c", f"print(len(b'x' * {n} * 2**20))") for n in (0, 200))
    assert small.peak_mib < 100 < 200 < large.peak_mib  # This process, with JAX, is above 100.
    assert small.stdout == "0\n"
    with pytest.raises(subprocess.CalledProcessError):
        child.run("-c", "raise SystemExit(3)")


@tiny.large
def test_the_studies_vary_what_they_name(finished, config_file, one_device, monkeypatch):
    monkeypatch.setattr(studies, "keep", lambda *_: None)
    monkeypatch.setattr(studies, "_SEEDS", (0,))
    monkeypatch.setattr(studies, "_SAMPLES", 60)
    monkeypatch.setattr(studies, "_ABLATION_SAMPLES", 60)
    monkeypatch.setattr(studies, "_EXAMPLE_COUNTS", (1, 30))
    monkeypatch.setattr(studies, "_OWN_CONDITIONS", {"yelp": {"drink": "tea"}})
    monkeypatch.setattr(studies, "_ABLATIONS", {"all": {}, "still": {"sampling.noise": 0.0}})
    config = load(config_file)
    config.backbone.restore = str(finished.workdir / "model")
    lab = studies.Lab.of(config)
    _, whole, _, still, *_ = studies.ablations(lab)  # Of length, then of sentiment.
    assert whole["accuracy"] > 0.9 and whole["unique"] != still["unique"]
    one, _, thirty, *_ = studies.example_counts(lab)
    assert (one["examples"], thirty["examples"]) == (1, 30) and one["unique"] < thirty["unique"]
    *drawn, real = studies.own_conditions(lab)
    assert len(drawn) == 4 and real["accuracy"] == 1


def test_costs_scale_a_slice_up_and_count_what_one_more_condition_trains(
    finished, tmp_path, monkeypatch
):
    def a_second_a_step(job, context):
        clock.append(clock[-1] + job.steps)
        return job.abstract_state(context.mesh)

    clock = [0.0]
    monkeypatch.setattr(costs.loop, "train", a_second_a_step)
    monkeypatch.setattr(costs, "timed", lambda f: (f(), clock[-1] - clock[-2], 0.0))
    bench = Bench(tmp_path, str(finished.workdir / "model"), quick=True)
    monkeypatch.setitem(vars(bench), "corpus", ["the soup was cold ."] * 9)
    rows = {row.pop("method"): list(row.values()) for row in costs.measure(bench)["rows"]}
    size, config = rows["backbone"][0], defaults()
    assert rows["backbone"] == [size, 200, 0, 0]
    assert rows["fine-tune"] == [3 * size, 3 * config.fine_tune.steps, size, config.fine_tune.steps]
    assert rows["s-vae"][:2] == rows["s-vae"][2:] and rows["s-vae"][0] > size
    assert rows["ppvae"][:2] == [3 * rows["ppvae"][2], 20_000]


@tiny.large
def test_results_file_of_a_tiny_run(torch, tokenizer, tmp_path, capsys, monkeypatch):
    from benchmarks import suite

    monkeypatch.setattr(Job, "initial_state", zero_state)
    monkeypatch.setattr(jax, "clear_caches", lambda: None)  # Later tests would compile again.
    summary = dict(pool_PxZ=np.ones((1, 8)), sentences=hash_set(CORPUS), words=hash_set("a"))
    arrays = {**tiny.random_params(tiny.OURS), "summary": summary}
    style = {"sphere": True, "concat_latent": False, "post_norm": False}
    recipe = {"backbone": {"max_tokens": 7, "model": tiny.MODEL | style, "loss": {"blur_share": 0}}}
    stored = Stored({"kind": "scratch", "recipe": recipe}, tokenizer.json, arrays)
    store = Store.create(epath.Path(tmp_path / "model"), stored)
    module = PluginVAE(tiny.OURS.latent_size, 3)
    shapes = jax.eval_shape(module.init, jax.random.key(0), np.zeros(module.global_size))
    Condition(Plugin(module, random_like(shapes, 0.3))).save(store, "any")

    bench, out = Bench(tmp_path, str(store.path), quick=True), tmp_path / "results.json"
    out.write_text(json.dumps({"startup": {"kept": True}, RATIOS[0]: {"stale": True}}))
    suite.run(bench, out, RATIOS)
    results, table = json.loads(out.read_text()), capsys.readouterr().out
    assert results.pop("startup") == {"kept": True} and list(results) == RATIOS
    for name, entry in results.items():
        assert {"unit", "compile_seconds", "method", "environment"} < entry.keys()
        assert "stale" not in entry and name in table
        for key in ("ours", "baseline", "ratio"):
            assert 0 < entry["spread"][key][0] <= entry[key] <= entry["spread"][key][1]
    assert results["generate_vs_torch"]["agreement"] == 1.0

    out.write_text("notes")
    with pytest.raises(UserError, match="holds no results"):
        suite.run(bench, out, RATIOS)
    assert out.read_text() == "notes"


def test_a_new_reading_replaces_only_its_own_sources():
    def row(task, sound):
        return dict(task=task, backbone="english", method="ours", variety=1.0, sound=sound)

    old = sense.updated({}, [row("topic", 0.1), row("long", 0.2)], {"a": 1, "b": 2})
    assert sense.updated(old, [row("topic", 0.3)], {"b": 3}) == {
        "runs": [row("long", 0.2), row("topic", 0.3)],
        "others": {"a": 1, "b": 3},
    }
