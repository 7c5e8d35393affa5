"""The Llama family beside `transformers`, and prompted decoding beside a loop with no cache."""

import functools
import json

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import safetensors.numpy
from jax.tree_util import Partial

from ppvae_jax.backbone.english import engine
from ppvae_jax.backbone.english.engine import Completer
from ppvae_jax.backbone.lm import adapted_llama
from ppvae_jax.backbone.processors import Bias
from ppvae_jax.backbone.published import hub, llama
from ppvae_jax.errors import UserError
from ppvae_jax.runtime import mesh as meshes
from tests import tiny_llama

TEXT = "Messages about a card:\n- Where is my card today?\n- Why did a fee come at the ATM?\n-"
SINK = 5  # The token that `causal_logits` reads first.
LLAMA3 = dict(rope_type="llama3", factor=8.0, low_freq_factor=1.0, high_freq_factor=4.0)
LLAMA3 |= dict(original_max_position_embeddings=64)  # A pair of features falls in each range.
VARIANTS = {
    "smollm2": dict(rope_theta=100_000, rope_scaling=None, tie_word_embeddings=True),
    "llama3": dict(rope_theta=500.0, rope_scaling=LLAMA3, attention_bias=True),
    "qwen2": dict(model_type="qwen2", rope_parameters=dict(rope_type="default", rope_theta=50.0)),
    "qwen3": dict(model_type="qwen3", head_dim=16, rope_parameters=LLAMA3 | dict(rope_theta=90.0)),
}


def whole(folder, dtype=jnp.float32, transposed=False):
    """The model with all its vocabulary, and its `base`."""
    rows = np.arange(llama.read_config(folder).vocab_size)
    return adapted_llama.load(folder, rows, SINK, 2, dtype, transposed)


@jax.jit(static_argnums=0)
def causal_logits(module, base, tokens_RxW, latent=0.0):
    """With untrained adapters, and a map of the latent whose every entry is `latent`."""
    rows, width = tokens_RxW.shape
    position_RxW = jnp.tile(jnp.arange(width), (rows, 1))
    mask_RxWxW = jnp.tile(jnp.tri(width, dtype=bool), (rows, 1, 1))
    inputs = tokens_RxW, position_RxW, mask_RxWxW, jnp.ones((rows, width, 1))
    _, new = module.apply({"base": base}, *inputs, rngs=jax.random.key(0), mutable="params")
    new["params"]["latent"] += latent
    model = module.bind({"base": base, **new})
    return model.logits(model(*inputs)[0])


def assert_equals_transformers(folder, tolerance):
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    ids = np.array([hub.tokenizer(folder).encode(TEXT).ids])
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    theirs = model(torch.tensor([[SINK, *ids[0]]])).logits.detach()[:, 1:]
    np.testing.assert_allclose(causal_logits(*whole(folder), ids), theirs, atol=tolerance)


@pytest.mark.parametrize("variant", VARIANTS)
def test_logits_equal_transformers(variant, tmp_path):
    assert_equals_transformers(tiny_llama.write_model(tmp_path / "m", **VARIANTS[variant]), 1e-4)


def test_real_logits_equal_transformers(monkeypatch):
    monkeypatch.delenv("PPVAE_WEIGHTS")
    if not hub.available(name := hub.SMALL_SMOLLM2):
        pytest.skip(f"{name} is not in the cache")
    assert_equals_transformers(hub.find(name), 1e-3)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (dict(model_type="gemma"), 'model_type is "gemma". It must be "llama" or "qwen2" or'),
        (dict(rope_scaling=dict(type="yarn", factor=4.0)), 'rope_type is "yarn"'),
        (dict(use_sliding_window=True), "use_sliding_window is true"),
        (dict(hidden_act="gelu"), 'hidden_act is "gelu"'),
        (dict(quantization_config=dict(bits=4)), "quantization_config is"),
        (dict(tie_word_embeddings=False), "lack lm_head.weight"),
        (dict(num_hidden_layers=3), "lack layers_2.down_proj.weight"),
        (dict(hidden_size="wide"), "config.json is damaged"),
        (dict(rope_scaling=dict(rope_type="llama3")), "lacks original_max_position_embeddings"),
    ],
)
def test_another_architecture_is_refused_by_name(settings, message, tmp_path):
    config = tiny_llama.write(tmp_path) / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | settings))
    with pytest.raises(UserError, match=message):
        llama.load(config.parent)


def test_a_block_without_the_norms_of_the_others_is_refused(tmp_path):
    path = tiny_llama.write_model(tmp_path / "m", **VARIANTS["qwen3"]) / "model.safetensors"
    arrays = safetensors.numpy.load_file(path)
    del arrays["model.layers.1.self_attn.k_norm.weight"]
    safetensors.numpy.save_file(arrays, path)
    with pytest.raises(UserError, match=r"lack layers_1\.k_norm\.weight"):
        llama.load(path.parent)


@Partial
def cooling(logits_BxV, written_BxT, position_B, text_B):
    """No token comes twice running, and later ones are surer."""
    last_Bx1 = jnp.take_along_axis(written_BxT, position_B[:, None] - 1, axis=1)
    repeated_BxV = jnp.arange(logits_BxV.shape[1]) == last_Bx1
    return jnp.where(repeated_BxV, -jnp.inf, logits_BxV) * sureness(position_B)[:, None]


def sureness(position):
    return 1 + position / 10


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tiny_llama.write(tmp_path_factory.mktemp("llama"))


def test_the_gradient_in_bfloat16_is_the_slope_in_float32(folder):
    tokens, step = np.arange(10, 22)[None], 1e-3
    low, high = (causal_logits(*whole(folder), tokens, latent) for latent in (-step, step))
    slopes, (module, base) = (high - low) / (2 * step), whole(folder, jnp.bfloat16, True)

    def loss(latent, base):
        return jnp.mean(causal_logits(module, base, tokens, latent) * np.sign(slopes))

    assert np.abs(slopes).mean() > 1
    np.testing.assert_allclose(jax.jit(jax.grad(loss))(0.0, base), np.abs(slopes).mean(), rtol=0.02)


@pytest.fixture(scope="module")
def job(folder):
    """More drafts than two devices have lanes, of prompts shorter and longer than a page."""
    rng, size = np.random.default_rng(0), llama.read_config(folder).vocab_size
    prompts = [[SINK, *rng.integers(size, size=length).tolist()] for length in (1, 70, 9, 5, 30)]
    prompt_N = np.repeat(np.arange(5), (3, 90, 0, 1, 61))
    uniform_NxT = rng.random((len(prompt_N), 12), np.float32)
    stop_V, banned_V = rng.random((2, size)) < [[0.1], [0.3]]
    bias = Bias(np.float32(np.where(banned_V, -np.inf, 0)))
    return prompts, prompt_N, uniform_NxT, (bias, cooling), stop_V


def misses(folder, job, drafts):
    """For each token, how far its uniform number lies outside its share of the probability."""
    prompts, prompt_N, uniform_NxT, (bias, _), stop_V = job
    prompts, banned_V = [prompt[1:] for prompt in prompts], bias.bias_V < 0
    length, tokens_NxW = uniform_NxT.shape[1], np.zeros((len(drafts), 82), np.int32)
    for row, n, draft in zip(tokens_NxW, prompt_N, drafts, strict=True):
        assert not stop_V[draft[:-1]].any() and (stop_V[draft[-1]] or len(draft) == length)
        assert not banned_V[draft].any()
        row[: len(prompts[n]) + len(draft)] = prompts[n] + draft
    logits_NxWxV, found = np.float64(causal_logits(*whole(folder), tokens_NxW)), []
    for n, draft in enumerate(drafts):
        for t, token in enumerate(draft):
            p_V = np.exp(logits_NxWxV[n, len(prompts[prompt_N[n]]) - 1 + t] * sureness(t))
            p_V[banned_V] = p_V[draft[:t][-1:]] = 0
            least, most = p_V[:token].sum() / p_V.sum(), p_V[: token + 1].sum() / p_V.sum()
            found.append(max(least - uniform_NxT[n, t], uniform_NxT[n, t] - most, 0))
    return np.array(found)


def test_drafts_are_those_of_a_loop_with_no_cache_whatever_their_neighbours(folder, job):
    mesh = meshes.make_mesh(devices=jax.devices()[:3])  # One is idle.
    completer = Completer(folder, mesh, "float32")
    drafts = completer.complete(*job)
    assert misses(folder, job, drafts).max() < 1e-4
    assert {1, 12} <= set(map(len, drafts))
    prompts, prompt_N, uniform_NxT, *rules = job
    assert completer.complete(prompts, prompt_N[-5:], uniform_NxT[-5:], *rules) == drafts[-5:]
    assert completer.complete(prompts, prompt_N[:0], uniform_NxT[:0], *rules) == []


def test_bfloat16_draws_from_nearly_the_same_distribution(folder, job):
    completer = Completer(folder, meshes.make_mesh(devices=jax.devices()[:1]), "bfloat16")
    found = misses(folder, job, completer.complete(*job))
    assert 0 < found.max() < 0.1 and found.mean() < 0.002


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_a_cpu_holds_the_weights_once(folder, precision):
    for array in jax.tree.leaves(Completer(folder, meshes.make_mesh(), precision)._base):
        places = [shard.data.unsafe_buffer_pointer() for shard in array.addressable_shards]
        assert len(places) > 1 and len(set(places)) == 1


@pytest.mark.parametrize("large", [False, True])
def test_accelerators_share_out_the_drafts_or_a_large_model(folder, job, large, monkeypatch):
    monkeypatch.setattr(meshes, "is_cpu", lambda mesh: False)
    monkeypatch.setattr(engine, "_LARGE", 0 if large else 1e9)
    monkeypatch.setattr(engine, "_ACCELERATOR", dict(lanes=16, page=8, steps=256))
    completer = Completer(folder, meshes.make_mesh(2, jax.devices()[:4]), "float32")
    weight = completer._base["layers_0"]["up_proj"]["weight"]
    assert weight.addressable_shards[0].data.size == weight.size // (4 if large else 1)
    assert list(map(len, completer._shares(16))) == ([16] if large else [4] * 4)
    assert misses(folder, job, completer.complete(*job)).max() < 1e-4


def test_the_benchmark_and_its_transformers_loop_write_the_same_drafts(
    folder, monkeypatch, request
):
    torch, _ = pytest.importorskip("torch"), pytest.importorskip("transformers")
    from benchmarks import bench, english

    monkeypatch.setenv("PPVAE_WEIGHTS", str(folder.parent))
    monkeypatch.setattr(llama, "_cpu_has_bfloat16", lambda: False)
    request.addfinalizer(functools.partial(torch.set_num_threads, torch.get_num_threads()))
    torch.set_num_threads(1)  # On a busy machine, its threads spend seconds waiting for each other.
    assert english.versus_transformers(bench.Bench(folder, quick=True))["agreement"] == 1
