"""The `Decoder` of both trained kinds: a Flax module that predicts our tokens from a latent."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol, Self

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.sharding import Mesh, PartitionSpec

from ppvae_jax import gaussian, tuning
from ppvae_jax.backbone import beam, decoding
from ppvae_jax.backbone.layers import Cache
from ppvae_jax.backbone.phrases import Phrases
from ppvae_jax.backbone.processors import BannedTokens, NewWord, Processor
from ppvae_jax.backbone.protocols import BatchSizes, Coverage, Cues
from ppvae_jax.backbone.strategy import GREEDY, Strategy
from ppvae_jax.data import packing, words
from ppvae_jax.data.packing import Layout
from ppvae_jax.data.tokenizer import UNKNOWN, Tokenizer
from ppvae_jax.errors import UserError
from ppvae_jax.runtime import mesh as meshes

# Texts that a device takes in one call, and of those at once. A CPU is fastest with no more
# lanes than its cache holds; an accelerator wants as many as it can get.
READ_BATCH, DECODE_BATCH = 256, 8_192
_CPU_LANES, ACCELERATOR_LANES = 256, 2_048
_FEW, _FEW_LANES = 64, 16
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


class Program(NamedTuple):
    """What is fixed when a decoder is compiled."""

    module: TokenModel
    mesh: Mesh
    processors: tuple[Processor, ...]
    max_tokens: int
    lanes: int
    greedy: bool = True
    beams: int = 1
    phrase_bonus: float = 0.0


@dataclasses.dataclass(frozen=True, eq=False)
class TokenDecoder:
    module: TokenModel
    params: Any  # Its variables, as NumPy arrays.
    tokenizer: Tokenizer
    max_tokens: int  # The longest text that it was trained on, and that it writes.
    mesh: Mesh
    phrases: Phrases | None = None
    prompted = False

    @property
    def batch_sizes(self) -> BatchSizes:
        return BatchSizes(_FEW_LANES, 8 * _FEW, DECODE_BATCH * self.mesh.size)

    def decode(self, cues: Cues, strategy: Strategy = GREEDY) -> list[str]:
        program, ids = self._program(strategy), []
        batch = (_FEW if strategy.beams > 1 else DECODE_BATCH) * self.mesh.size
        for part in (slice(start, start + batch) for start in range(0, len(cues.z_NxZ), batch)):
            ids += self._decode(program, cues.z_NxZ[part], cues.seed_N[part]).tolist()
        return self.tokenizer.decode(ids)

    def coverage(self, texts: Sequence[str]) -> Coverage:
        ids = self.tokenizer.encode(texts)
        length_N = np.array(list(map(len, ids))) - 1
        unwritable_N = np.array([sum(i >= self.tokenizer.writable for i in each) for each in ids])
        slips_N = self.phrases.slips(ids) if self.phrases else np.zeros(len(ids))
        return Coverage(length_N / self.max_tokens, unwritable_N / np.maximum(length_N, 1), slips_N)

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

    def _program(self, strategy: Strategy) -> Program:
        tokenizer, most = self.tokenizer, self.max_tokens
        beginning = tuple(tokenizer.encode([strategy.beginning])[0][:-1])
        if len(beginning) >= most or UNKNOWN in beginning:
            cause = "has a word that this backbone lacks" if UNKNOWN in beginning else "is too long"
            raise UserError(f"The beginning {cause}. It writes up to {most} tokens.")
        lanes = self._narrowed(_CPU_LANES if meshes.is_cpu(self.mesh) else ACCELERATOR_LANES)
        banned = BannedTokens(tokenizer.writable, tokenizer.space, beginning)
        bonus = tuning.WORD_BONUS + strategy.phrase_bonus  # The other tokens gain that.
        wording = strategy.wording(lambda text: tokenizer.encode([text])[0][:-1], bonus)
        processors: tuple[Processor, ...] = banned, *wording, *strategy.processors
        if words.ends_a_word(strategy.beginning):
            processors = NewWord(len(beginning), bytes(tokenizer.extends_a_word())), *processors
        bonus = strategy.phrase_bonus * max(
            strategy.temperature, 1
        )  # So heat does not wear it down.
        manner = not strategy.temperature, strategy.beams, bonus
        return Program(self.module, self.mesh, processors, most, lanes, *manner)

    def _narrowed(self, rows: int) -> int:
        return rows // 4 if self.module.width > _WIDE else rows

    def _decode(self, program: Program, z_NxZ: np.ndarray, seed_N: np.ndarray) -> np.ndarray:
        # Two shapes serve every count, so that little is compiled. Only wanted rows cost time.
        each, rows = -(-len(z_NxZ) // self.mesh.size), DECODE_BATCH
        if each <= _FEW:
            rows, program = _FEW, program._replace(lanes=_FEW_LANES)
        device_N, place_N = np.divmod(np.arange(len(z_NxZ)), each)
        row_N = device_N * rows + place_N

        def spread(values: np.ndarray) -> jax.Array:
            padded = np.zeros((self.mesh.size * rows, *values.shape[1:]), values.dtype)
            padded[row_N] = values
            return meshes.to_devices(padded, meshes.split(self.mesh))

        batch = map(spread, (z_NxZ, seed_N, np.ones(len(z_NxZ), bool)))
        phrases = self._phrases_on_devices if program.phrase_bonus else None
        return meshes.to_host(decode_on_mesh(program, (self.on_devices, phrases), *batch))[row_N]


@functools.partial(jax.jit, static_argnames="program")
def decode_on_mesh(program: Program, known: tuple[Any, Phrases | None], *batch: Any) -> jax.Array:
    """Token ids [N, max_tokens]. Each device decodes its own share, in a loop of its own."""
    module, mesh, fixed, length, lanes, greedy, beams, bonus = program

    def on_device(known: Any, z_NxZ: jax.Array, seed_N: jax.Array, wanted_N: jax.Array) -> Any:
        params, phrases = known
        model = module.bind(params)
        favour: list[Processor] = [functools.partial(phrases.favour, bonus)] if phrases else []
        processors = [*favour, *fixed]

        def step(previous_B: Any, position_B: Any, text_B: Any, caches: Any) -> Any:
            return model.decode_step(previous_B, position_B, z_NxZ[text_B], caches)

        if beams > 1:
            caches = model.empty_caches(len(z_NxZ) * beams, length)
            return beam.search(step, caches, processors, len(z_NxZ), beams, length)
        uniform_NxT = jax.vmap(lambda s: jax.random.uniform(jax.random.key(s), (length,)))(seed_N)
        caches = model.empty_caches(lanes, length)
        return decoding.decode(step, caches, processors, uniform_NxT, wanted_N.sum(), greedy)

    split, whole = PartitionSpec(meshes.AXES), PartitionSpec()
    specs: Any = dict(in_specs=(whole, split, split, split), out_specs=split, check_vma=False)
    return jax.shard_map(on_device, mesh=mesh, **specs)(known, *batch)


@functools.partial(jax.jit, static_argnames="module")
def _total_nll(
    module: TokenModel, params: Any, tokens_BxW: jax.Array, z_BxZ: jax.Array
) -> jax.Array:
    layout = Layout.of(tokens_BxW, slots=1)
    logits_BxWxV = module.bind(params).predict(tokens_BxW, layout, z_BxZ[:, None])
    nll_BxW = optax.softmax_cross_entropy_with_integer_labels(logits_BxWxV, tokens_BxW)
    return jnp.sum(nll_BxW, axis=1, where=layout.token_RxW)
