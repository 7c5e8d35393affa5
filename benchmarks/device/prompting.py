"""The decoder of `english`. Its weights are random, since the published ones need a network."""

import json
import pathlib
import shutil
from typing import Any

import numpy as np
import safetensors.numpy
from jax.sharding import Mesh

from benchmarks.device import agreement, machine
from benchmarks.timing import Entry, timed
from ppvae_jax.backbone.english.engine import Completer
from ppvae_jax.backbone.strategy import GREEDY, drawing
from ppvae_jax.data import shipped
from ppvae_jax.runtime.mesh import make_mesh

_HEAD = 64
_SMOLLM2 = dict(words=49_152, heads=15, key_heads=5, hidden=2_560, layers=32)
_SMALL = dict(words=1_024, heads=2, key_heads=1, hidden=256, layers=2)
_DRAFTS_EACH, _PROMPT_TOKENS, _DRAFT_TOKENS = 16, 160, 16


def agrees(folder: pathlib.Path, precision: str) -> Entry:
    """On the two likeliest tokens after each of many short prompts."""
    model = _random_model(folder / "small-llama", **_SMALL)

    def program(mesh: Mesh, precision: str) -> agreement.Outputs:
        drafts = _complete(Completer(model, mesh, precision), 200, 6, drafts_each=1, length=2)
        return {"texts": np.array(list(map(str, drafts)))}

    return agreement.compare(program, precision)


def speed(folder: pathlib.Path) -> Entry:
    """At the default decoder's size. Drafts of different prompts must differ."""
    sizes, prompts = (_SMALL, 4) if machine.is_cpu() else (_SMOLLM2, 128)
    completer = Completer(_random_model(folder / "llama", **sizes), make_mesh())
    job = completer, prompts, _PROMPT_TOKENS, _DRAFTS_EACH, _DRAFT_TOKENS
    first, second = (timed(lambda: _complete(*job)) for _ in range(2))
    return {
        "passed": len(set(map(tuple, second.result))) >= prompts,
        "drafts_per_second": len(second.result) / second.run_seconds,
        "compile_seconds": first.compile_seconds,
        "peak_mib": machine.peak_mib(),
    }


def _complete(
    completer: Completer, count: int, prompt_tokens: int, drafts_each: int, length: int
) -> list[list[int]]:
    prompts = np.random.default_rng(0).integers(completer.vocab_size, size=(count, prompt_tokens))
    prompt_N, none_V = np.arange(count).repeat(drafts_each), np.zeros(completer.vocab_size, bool)
    uniform_NxT = np.zeros((len(prompt_N), length), np.float32)
    greedy = drawing([GREEDY])
    return completer.complete(prompts.tolist(), prompt_N, uniform_NxT, greedy, none_V)


def _random_model(
    folder: pathlib.Path, words: int, heads: int, key_heads: int, hidden: int, layers: int
) -> pathlib.Path:
    width, keys, rng = heads * _HEAD, key_heads * _HEAD, np.random.default_rng(0)
    block = {f"self_attn.{name}_proj": (width, width) for name in "qo"}
    block |= {f"self_attn.{name}_proj": (keys, width) for name in "kv"}
    block |= {f"mlp.{name}_proj": (hidden, width) for name in ("gate", "up")}
    block |= {"mlp.down_proj": (width, hidden)}
    shapes = {f"model.layers.{i}.{name}": block[name] for i in range(layers) for name in block}
    shapes |= {"model.embed_tokens": (words, width), "lm_head": (words, width)}
    arrays: dict[str, Any] = {
        name: rng.standard_normal(shape, np.float32) * shape[1] ** -0.5
        for name, shape in shapes.items()
    }
    norms = (
        f"layers.{i}.{n}_layernorm" for i in range(layers) for n in ("input", "post_attention")
    )
    arrays |= {f"model.{name}": np.ones(width) for name in ("norm", *norms)}

    folder.mkdir(parents=True, exist_ok=True)
    halves = {f"{name}.weight": array.astype(np.float16) for name, array in arrays.items()}
    safetensors.numpy.save_file(halves, folder / "model.safetensors")
    sizes = dict(hidden_size=width, num_attention_heads=heads, num_key_value_heads=key_heads)
    settings = dict(model_type="llama", vocab_size=words, num_hidden_layers=layers, **sizes)
    (folder / "config.json").write_text(json.dumps(settings))
    shutil.copy(shipped.models()["yelp"] / "tokenizer.json", folder)  # No text is read.
    return folder
