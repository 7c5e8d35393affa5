"""Llama (Touvron et al., 2023) and its kin: SmolLM2, Qwen2 and Qwen3.

Inside a block, N tokens are the columns of `x_DxN`, and a layer is `weight @ x`. XLA's CPU kernel
rearranges a product's right side at every call, which had better be a few tokens than the weights.

Shapes: D is the width. K heads of keys and values, of size E, each serve Q heads of queries.
"""

import dataclasses
import functools
import pathlib
from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh
from jax.typing import ArrayLike

from ppvae_jax.backbone.published import hub
from ppvae_jax.backbone.published.layers import require_layers
from ppvae_jax.runtime import mesh as meshes

TYPES = "llama", "qwen2", "qwen3"
_SUPPORTED: dict[str, list] = dict(
    hidden_act=["silu"], use_sliding_window=[False], quantization_config=[None]
)
_NAMES = r"(?:model\.)?(?:(layers\.\d+)\.)?(?:self_attn\.|mlp\.)?(\w+)\.(weight|bias)"
_PROJECTIONS = [f"{name}_proj" for name in ("q", "k", "v", "o", "gate", "up", "down")]
# From queries [N, K, Q, E], keys [N, K, E] and values to the mixed values, and a cache if any.
Attend = Callable[[jax.Array, jax.Array, jax.Array], tuple[jax.Array, Any]]


@dataclasses.dataclass(frozen=True)
class Config:
    vocab_size: int
    layers: int
    key_heads: int
    head_size: int
    epsilon: float
    frequencies: tuple[float, ...]  # Radians a position, for each pair of a head's features.
    tied: bool  # Whether the embedding is also the softmax's matrix.


class Block(nn.Module):
    """Attention with rotary positions, then a gated MLP. The caller says what attends to what.

    Its frozen weights are in the collection `base`. It computes in the type that they have.
    A `hint_DxN` is added to what attention reads, after the norm.
    """

    config: Config

    @nn.compact
    def __call__(
        self, x_DxN: jax.Array, position_N: jax.Array, attend: Attend, hint_DxN: ArrayLike = 0.0
    ) -> tuple[jax.Array, Any]:
        config, count = self.config, len(position_N)
        norm = functools.partial(RMSNorm, config.epsilon)
        normed_DxN = norm(name="input_layernorm")(x_DxN) + hint_DxN

        def heads(name: str) -> jax.Array:
            y_HxExN = Linear(name=f"{name}_proj")(normed_DxN).reshape(-1, config.head_size, count)
            if self.has_variable("base", f"{name}_norm"):  # Qwen3 has these.
                y_HxExN = norm(name=f"{name}_norm")(y_HxExN)
            y_NxHxE = y_HxExN.transpose(2, 0, 1)
            return y_NxHxE if name == "v" else rotate(y_NxHxE, position_N, config.frequencies)

        query_NxKxQxE = heads("q").reshape(count, config.key_heads, -1, config.head_size)
        mixed_NxKxQxE, cache = attend(query_NxKxQxE, heads("k"), heads("v"))
        x_DxN += Linear(name="o_proj")(jnp.moveaxis(mixed_NxKxQxE, 0, -1).reshape(-1, count))

        normed_DxN = norm(name="post_attention_layernorm")(x_DxN)
        gate, up = Linear(name="gate_proj")(normed_DxN), Linear(name="up_proj")(normed_DxN)
        return x_DxN + Linear(name="down_proj")(nn.silu(gate) * up), cache


class Linear(nn.Module):
    """Given `params`, it adds their product of two thin matrices (LoRA; Hu et al., 2022)."""

    def __call__(self, x: jax.Array) -> jax.Array:
        y = project(self.get_variable("base", "weight"), x, self.get_variable("base", "transposed"))
        if self.has_variable("params", "up"):
            y += self.get_variable("params", "up") @ (self.get_variable("params", "down") @ x)
        bias: jax.Array | None = self.get_variable("base", "bias")
        return y if bias is None else y + bias[:, None]


class RMSNorm(nn.Module):
    """Of each column (Zhang and Sennrich, 2019)."""

    epsilon: float

    def __call__(self, x: jax.Array) -> jax.Array:
        unit = x * jax.lax.rsqrt(jnp.mean(x * x, axis=-2, keepdims=True) + self.epsilon)
        return unit * self.get_variable("base", "weight")[:, None]


def embed(base: Any, tokens_N: jax.Array) -> jax.Array:
    """Float32, [D, N]."""
    return jnp.asarray(base["embed_tokens"]["weight"])[tokens_N].astype(jnp.float32).T


def output_matrix(config: Config, base: Any) -> jax.Array:
    """[V, D], from features to logits."""
    return base["embed_tokens" if config.tied else "lm_head"]["weight"]


@jax.custom_vjp
def project(weight: jax.Array, x: jax.Array, transposed: jax.Array | None = None) -> jax.Array:
    """`weight @ x`, multiplied in the weight's type and summed in float32.

    So is the gradient of `x`, and the weight gets none. In bfloat16, a CPU takes longer to
    transpose the weight for that gradient than to multiply, unless it is given it `transposed`.
    """
    weight = weight.view(jnp.bfloat16) if weight.dtype == jnp.uint16 else weight
    return _product("oi,in->on", weight, x.astype(weight.dtype))


def _project_forward(weight: jax.Array, x: jax.Array, transposed: jax.Array | None) -> tuple:
    return project(weight, x), (weight, transposed)


def _project_backward(weights: tuple, gradient: jax.Array) -> tuple:
    weight, transposed = weights
    return None, project(weight.T if transposed is None else transposed, gradient), None


project.defvjp(_project_forward, _project_backward)


def as_bits(weights: np.ndarray) -> np.ndarray:
    """Bfloat16 as integers, which `project` takes too. A CPU slices it only by way of float32."""
    return weights.view(np.uint16) if weights.dtype == jnp.bfloat16 else weights


def rotate(x_NxHxE: jax.Array, position_N: jax.Array, frequencies: tuple[float, ...]) -> jax.Array:
    """Rotary positions (Su et al., 2021). Feature i is paired with feature i + E / 2."""
    angle = position_N[:, None, None] * jnp.array(frequencies)
    (a, b), cos, sin = jnp.split(x_NxHxE, 2, axis=2), jnp.cos(angle), jnp.sin(angle)
    return jnp.concat([a * cos - b * sin, b * cos + a * sin], axis=2)


def attention(
    query_WxKxQxE: jax.Array, key_KxTxE: jax.Array, value_KxTxE: jax.Array, mask_WxT: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """W tokens attend to T, with grouped queries (Ainslie et al., 2023).

    Returns the mixed values [W, K, Q, E], and the logarithm of the softmax's sum [W, K, Q, 1].
    """
    tokens, heads, group, size = query_WxKxQxE.shape
    query_KxMxE = query_WxKxQxE.swapaxes(0, 1).reshape(heads, -1, size) * size**-0.5
    # The keys are on the left for the same reason as a layer's weights.
    scores_KxMxT = _product("kte,kme->ktm", key_KxTxE.astype(jnp.float32), query_KxMxE).mT
    scores_KxMxT = jnp.where(mask_WxT.repeat(group, axis=0), scores_KxMxT, -1e30)
    most_KxMx1 = scores_KxMxT.max(axis=2, keepdims=True)
    weights_KxMxT = jnp.exp(scores_KxMxT - most_KxMx1)
    sum_KxMx1 = weights_KxMxT.sum(axis=2, keepdims=True)
    mixed_KxMxE = _product("kmt,kte->kme", weights_KxMxT, value_KxTxE.astype(jnp.float32))

    def by_token(x_KxMxE: jax.Array) -> jax.Array:
        return x_KxMxE.reshape(heads, tokens, group, -1).swapaxes(0, 1)

    return by_token(mixed_KxMxE / sum_KxMx1), by_token(most_KxMx1 + jnp.log(sum_KxMx1))


def _product(axes: str, a: jax.Array, b: jax.Array) -> jax.Array:
    """An `einsum` into float32, which XLA may not merge with the transposes around it.

    Merged, it misses a CPU's fast kernels, and in bfloat16 it has none.
    """
    a, b = jax.lax.optimization_barrier((a, b))
    return jax.lax.optimization_barrier(jnp.einsum(axes, a, b, preferred_element_type=jnp.float32))


def compute_dtype(mesh: Mesh, precision: str) -> Any:
    """As for any backbone, but `auto` is bfloat16 on a CPU too, if that is faster."""
    fast = precision == "auto" and _cpu_has_bfloat16()
    return meshes.compute_dtype(mesh, "bfloat16" if fast else precision)


def _cpu_has_bfloat16() -> bool:
    """With these instructions it is twice as fast as float32, and without them slower."""
    info = pathlib.Path("/proc/cpuinfo")
    return info.exists() and "avx512_bf16" in info.read_text()


def load(
    folder: pathlib.Path, dtype: Any = jnp.float32, place: Callable[[np.ndarray], Any] = np.asarray
) -> tuple[Config, dict[str, Any]]:
    """Its config, and its `base`, with matrices in `dtype`. `place` may move each to devices."""

    def convert(array: np.ndarray) -> Any:
        return place(np.asarray(array, dtype if array.ndim == 2 else np.float32))

    config, base = read_config(folder), hub.weights(folder, _NAMES, convert)
    if config.tied:
        base.pop("lm_head", None)
    block = {"input_layernorm", "post_attention_layernorm", *_PROJECTIONS}
    block |= {"q_norm", "k_norm"} & set(base.get("layers_0", ()))  # Either all have them, or none.
    layers = [f"layers_{i}.{name}" for i in range(config.layers) for name in block]
    head = "embed_tokens" if config.tied else "lm_head"
    require_layers(folder, base, ["embed_tokens", *layers, "norm", head])
    return config, base


def read_config(folder: pathlib.Path) -> Config:
    """From `config.json`, as `transformers` 4 or 5 wrote it."""
    with hub.settings(folder, *TYPES, **_SUPPORTED) as settings:
        heads = settings["num_attention_heads"]
        usual = 128 if settings["model_type"] == "qwen3" else settings["hidden_size"] // heads
        head_size = settings.get("head_dim") or usual
        return Config(
            vocab_size=settings["vocab_size"],
            layers=settings["num_hidden_layers"],
            key_heads=settings.get("num_key_value_heads") or heads,
            head_size=head_size,
            epsilon=settings.get("rms_norm_eps", 1e-6),
            frequencies=tuple(_frequencies(folder, settings, head_size).tolist()),
            tied=settings.get("tie_word_embeddings", False),
        )


def _frequencies(folder: pathlib.Path, settings: dict[str, Any], head_size: int) -> np.ndarray:
    rope = settings | (settings.get("rope_scaling") or settings.get("rope_parameters") or {})
    rope.setdefault("rope_type", rope.get("type", "default"))
    hub.require(folder, rope, rope_type=["default", "llama3"], partial_rotary_factor=[1.0])
    frequencies = rope.get("rope_theta", 10_000.0) ** -(np.arange(0, head_size, 2) / head_size)
    if rope["rope_type"] == "default":
        return frequencies
    # Llama 3 slows the pairs that turn only a few times within the length that it was trained on.
    turns = rope["original_max_position_embeddings"] * frequencies / (2 * np.pi)
    bounds = rope["low_freq_factor"], rope["high_freq_factor"]
    return frequencies * np.interp(turns, bounds, (1 / rope["factor"], 1))
