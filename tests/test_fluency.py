"""On a GPT-2 of two narrow layers with random weights, saved as the published ones are."""

import json

import numpy as np
import pytest
import safetensors.numpy
import tokenizers
from scipy.special import log_softmax, softmax

from ppvae_jax.backbone.published import hub
from ppvae_jax.errors import UserError
from ppvae_jax.evaluation import fluency

WORDS = ["the", "<|endoftext|>", "soup", "was", "good", "good."]
RNG = np.random.default_rng(0)
SHAPES = {"wte": (6, 8), "wpe": (16, 8), "ln_f": (8,)}
for i in range(2):
    SHAPES |= {f"h.{i}.ln_1": (8,), f"h.{i}.attn.c_attn": (8, 24), f"h.{i}.attn.c_proj": (8, 8)}
    SHAPES |= {f"h.{i}.ln_2": (8,), f"h.{i}.mlp.c_fc": (8, 32), f"h.{i}.mlp.c_proj": (32, 8)}
WEIGHT = {name: np.float32(RNG.normal(0, 0.5, shape)) for name, shape in SHAPES.items()}
BIAS = {name: np.float32(RNG.normal(0, 0.5, s[-1])) for name, s in SHAPES.items() if name[0] != "w"}


def numpy_nats(ids):
    def dense(x, name):
        return x @ WEIGHT[name] + BIAS[name]

    def norm(x, name):
        x = (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-5)
        return x * WEIGHT[name] + BIAS[name]

    n = len(ids)
    x = WEIGHT["wte"][[1, *ids[:-1]]] + WEIGHT["wpe"][:n]
    for h in ("h.0", "h.1"):
        qkv = dense(norm(x, f"{h}.ln_1"), f"{h}.attn.c_attn")
        q, k, v = qkv.reshape(n, 3, 2, 4).transpose(1, 2, 0, 3)
        mixed = softmax(np.where(np.tri(n), q @ k.mT / 2, -np.inf), axis=-1) @ v
        x = x + dense(mixed.swapaxes(0, 1).reshape(n, 8), f"{h}.attn.c_proj")
        u = dense(norm(x, f"{h}.ln_2"), f"{h}.mlp.c_fc")
        gelu = u / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (u + 0.044715 * u**3)))
        x = x + dense(gelu, f"{h}.mlp.c_proj")
    return -log_softmax(norm(x, "ln_f") @ WEIGHT["wte"].T, axis=1)[np.arange(n), ids].sum()


def test_perplexity_against_numpy(tmp_path):
    sizes = dict(vocab_size=6, n_positions=16, n_embd=8, n_layer=2, n_head=2)
    (tmp_path / "config.json").write_text(json.dumps(sizes))
    tensors = {f"transformer.{name}.weight": x for name, x in WEIGHT.items()}
    tensors |= {f"transformer.{name}.bias": x for name, x in BIAS.items()}
    tensors["transformer.h.0.attn.bias"] = np.tri(16)  # The causal mask, which is no weight.
    safetensors.numpy.save_file(tensors, tmp_path / "model.safetensors")
    tokenizer = tokenizers.Tokenizer(
        tokenizers.models.WordLevel({word: i for i, word in enumerate(WORDS)}, unk_token="?")
    )
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    tokenizer.save(str(tmp_path / "tokenizer.json"))

    scorer = fluency.Fluency(hub.find(str(tmp_path)))
    ours = scorer.perplexity(["the soup was good .", *["good soup"] * 30])
    nats = numpy_nats([0, 2, 3, 5]) + 30 * numpy_nats([4, 2])
    assert ours == pytest.approx(np.exp(nats / 64), rel=1e-4)


def test_a_folder_without_the_files_is_refused(tmp_path):
    with pytest.raises(UserError, match=r"lacks config\.json"):
        hub.find(str(tmp_path))
