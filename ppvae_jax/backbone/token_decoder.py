"""The `Decoder` of both trained kinds: a Flax module that predicts our tokens from a latent."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, Protocol, Self

import flax.struct
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.sharding import Mesh

from ppvae_jax import gaussian, tuning
from ppvae_jax.backbone import decoding
from ppvae_jax.backbone.layers import Cache
from ppvae_jax.backbone.phrases import Phrases
from ppvae_jax.backbone.processors import Beginning, Bias, NoBlank, Processor
from ppvae_jax.backbone.protocols import Batch, BatchSizes, Coverage
from ppvae_jax.backbone.strategy import GREEDY, Strategy, drawing
from ppvae_jax.data import packing, words
from ppvae_jax.data.examples import Prompt
from ppvae_jax.data.packing import Layout
from ppvae_jax.data.tokenizer import PAD, UNKNOWN, Tokenizer
from ppvae_jax.errors import UserError
from ppvae_jax.runtime import mesh as meshes

# Texts that a device takes in one call, and of those at once. A CPU is fastest with no more
# lanes than its cache holds; an accelerator wants as many as it can get.
READ_BATCH, DECODE_BATCH = 256, 8_192
_CPU_LANES, ACCELERATOR_LANES = 256, 2_048
_FEW, _FEW_LANES = 64, 16
ONLY_ENGLISH_READS = "Only the backbone english reads descriptions. Use it, or leave them out."
_WIDE = 512  # A wider model keeps the cores as busy with fewer, and needs the memory.


class TokenModel(Protocol):
    """A `PretrainVAE` or a `LanguageVAE`, whose docstrings give the shapes."""

    @property
    def width(self) -> int: ...

    @property
    def latent_size(self) -> int: ...

    def bind(self, variables: Any) -> Self: ...

    def predict(self, tokens_RxW: jax.Array, layout: Layout, z_RxSxZ: jax.Array) -> jax.Array: ...

    def decode_step(
        self, previous_B: jax.Array, position_B: jax.Array, z_BxZ: jax.Array, caches: list[Cache]
    ) -> tuple[jax.Array, list[Cache]]: ...

    def empty_caches(self, batch: int, length: int) -> list[Cache]: ...


class Writer(flax.struct.PyTreeNode):
    """All that one device needs to decode with any of K strategies, as an argument of a program."""

    module: TokenModel = flax.struct.field(pytree_node=False)
    max_tokens: int = flax.struct.field(pytree_node=False)
    rows: int = flax.struct.field(pytree_node=False)  # The texts that it takes in one call,
    lanes: int = flax.struct.field(pytree_node=False)  # and of those at once.
    beams: int = flax.struct.field(pytree_node=False)
    greedy: Any
    params: Any
    phrases: Phrases | None
    wording: Sequence[Processor]  # For all texts.
    drawing: Sequence[Processor]  # With a value for each strategy,
    phrase_bonus_K: Any  # as this has.

    def __call__(self, z_NxZ: Any, seed_N: Any, strategy_N: Any, count: Any) -> jax.Array:
        """Equation 7: the ids [N, max_tokens] of the first `count` texts. The rest cost no time."""
        model, length = self.module.bind(self.params), self.max_tokens
        own, bonus_N = jax.tree.map(lambda x: x[strategy_N], (self.drawing, self.phrase_bonus_K))
        favour = [functools.partial(self.phrases.favour, bonus_N)] if self.phrases else []
        processors = [*self.wording, *favour]

        def step(previous_B: Any, position_B: Any, text_B: Any, caches: Any) -> Any:
            return model.decode_step(previous_B, position_B, z_NxZ[text_B], caches)

        if self.beams > 1:
            caches = model.empty_caches(len(z_NxZ) * self.beams, length)
            return decoding.search(step, caches, processors, len(z_NxZ), self.beams, length)
        uniform_NxT = jax.vmap(lambda s: jax.random.uniform(jax.random.key(s), (length,)))(seed_N)
        caches = model.empty_caches(self.lanes, length)
        return decoding.decode(step, caches, [*processors, *own], uniform_NxT, count, self.greedy)


@dataclasses.dataclass(frozen=True, eq=False)
class TokenDecoder:
    module: TokenModel
    params: Any  # Its variables, as NumPy arrays.
    tokenizer: Tokenizer
    max_tokens: int  # The longest text that it was trained on, and that it writes.
    mesh: Mesh
    phrases: Phrases | None = None
    reach = 0.0
    reads_its_ids = False

    def needs(self, prompt: Prompt) -> None:
        if prompt.description:
            raise UserError(ONLY_ENGLISH_READS)

    @property
    def batch_sizes(self) -> BatchSizes:
        return BatchSizes(8 * _FEW, DECODE_BATCH * self.mesh.size)

    def decode(self, batch: Batch, strategy: Strategy = GREEDY) -> list[str]:
        z_NxZ, seed_N, _ = batch
        writer = self.writer([strategy], len(z_NxZ))
        real_N = np.ones(len(z_NxZ), bool)
        tokens_NxT = meshes.map_rows(_write, self.mesh, writer.rows, writer, real_N, z_NxZ, seed_N)
        return self.tokenizer.decode(tokens_NxT.tolist())

    def writer(self, strategies: Sequence[Strategy], count: int) -> Writer:
        """For about `count` texts. The strategies differ only in how they draw tokens.

        Two shapes serve every count, so that little is compiled.
        """
        lanes = self._narrowed(_CPU_LANES if meshes.is_cpu(self.mesh) else ACCELERATOR_LANES)
        few = count <= _FEW * self.mesh.size or strategies[0].beams > 1
        # A high temperature must not wear the bonus down.
        bonus_K = np.array([s.phrase_bonus * max(s.temperature, 1) for s in strategies], "f")
        return Writer(
            self.module,
            self.max_tokens,
            rows=_FEW if few else DECODE_BATCH,
            lanes=_FEW_LANES if few else lanes,
            beams=strategies[0].beams,
            greedy=np.bool(not any(s.temperature for s in strategies)),
            params=self.on_devices,
            phrases=self._phrases_on_devices if bonus_K.any() else None,
            wording=self._wording(strategies[0]),
            drawing=drawing(strategies),
            phrase_bonus_K=bonus_K,
        )

    def coverage(self, texts: Sequence[str]) -> Coverage:
        ids = self.tokenizer.encode(texts)
        length_N = np.array(list(map(len, ids))) - 1
        unwritable_N = np.array([sum(i >= self.tokenizer.writable for i in each) for each in ids])
        new_N = self.phrases.unseen(packing.pad(ids)) if self.phrases else np.zeros(len(ids))
        return Coverage(length_N / self.max_tokens, unwritable_N / np.maximum(length_N, 1), new_N)

    def nll(self, texts: Sequence[str]) -> np.ndarray:
        """At z = 0, where a decoder that was trained with blur is a language model."""
        ids = self.tokenizer.encode(texts)
        z_NxZ = np.zeros((len(ids), self.module.latent_size), np.float32)
        return self._total_nll(ids, z_NxZ) / list(map(len, ids))

    def flax(self) -> tuple[Any, Any, Any]:
        return self.module, self.params, self.tokenizer

    def dev_figures(self, texts: Sequence[str], z_NxZ: Any, blur_share: float) -> dict[str, float]:
        """Nats a token under the exact softmax. `dev_loss` is on latents blurred as in training."""
        ids = [each[: self.max_tokens + 1] for each in self.tokenizer.encode(texts)]
        blurred_NxZ = gaussian.blur(jax.random.key(0), z_NxZ, blur_share)
        return {
            name: float(self._total_nll(ids, np.asarray(z)).sum() / sum(map(len, ids)))
            for name, z in (("dev_loss", blurred_NxZ), ("dev_reconstruction", z_NxZ))
        }

    def check_shapes(self) -> None:
        """Flax raises an error where the weights do not fit the module. Nothing is computed."""
        z = jax.ShapeDtypeStruct((1, self.module.latent_size), np.float32)  # It may be forged.
        _total_nll.eval_shape(self.module, self.params, np.ones((1, 1), np.int32), z)

    @functools.cached_property
    def on_devices(self) -> Any:
        return meshes.to_devices(self.params, meshes.replicated(self.mesh))

    @functools.cached_property
    def _phrases_on_devices(self) -> Phrases | None:
        return meshes.to_devices(self.phrases, meshes.replicated(self.mesh))

    def run(self, function: Any, *batch: np.ndarray) -> Any:
        """A jitted function of the module, its variables and a batch, split over the devices."""
        split = meshes.to_devices(batch, meshes.split(self.mesh))
        return meshes.to_host(function(self.module, self.on_devices, *split))

    def _total_nll(self, ids: Sequence[Sequence[int]], z_NxZ: np.ndarray) -> np.ndarray:
        batch = self._narrowed(READ_BATCH // 4) * self.mesh.size  # Its logits are large.
        return packing.map_batches(functools.partial(self.run, _total_nll), ids, batch, z_NxZ)

    def _wording(self, strategy: Strategy) -> list[Processor]:
        tokenizer, most = self.tokenizer, self.max_tokens

        def encode(text: str) -> list[int]:
            return tokenizer.encode([text])[0][:-1]

        if len(given := encode(strategy.beginning)) >= most or UNKNOWN in given:
            cause = "has a word that this backbone lacks" if UNKNOWN in given else "is too long"
            raise UserError(f"The beginning {cause}. It writes up to {most} tokens.")
        bonus = tuning.WORD_BONUS + strategy.phrase_bonus  # The other tokens gain that.
        wanted, (bias_V,) = strategy.wording(encode, tokenizer.size, bonus)
        bias_V[[PAD, UNKNOWN]] = bias_V[tokenizer.writable :] = -np.inf
        banned_V = self.extends_a_word_V & words.ends_a_word(strategy.beginning)
        beginning = Beginning.of(given, most, banned_V)
        return [wanted, Bias(bias_V), NoBlank(np.int32(tokenizer.space)), beginning]

    @functools.cached_property
    def extends_a_word_V(self) -> np.ndarray:
        return np.array(self.tokenizer.extends_a_word())

    def _narrowed(self, rows: int) -> int:
        return rows // 4 if self.module.width > _WIDE else rows


def _write(writer: Writer, real_N: jax.Array, z_NxZ: jax.Array, seed_N: jax.Array) -> jax.Array:
    return writer(z_NxZ, seed_N, jnp.zeros(len(z_NxZ), int), count=real_N.sum())


@functools.partial(jax.jit, static_argnames="module")
def _total_nll(
    module: TokenModel, params: Any, tokens_BxW: jax.Array, z_BxZ: jax.Array
) -> jax.Array:
    layout = Layout.of(tokens_BxW, slots=1)
    logits_BxWxV = module.bind(params).predict(tokens_BxW, layout, z_BxZ[:, None])
    nll_BxW = optax.softmax_cross_entropy_with_integer_labels(logits_BxWxV, tokens_BxW)
    return jnp.sum(nll_BxW, axis=1, where=layout.token_RxW)
