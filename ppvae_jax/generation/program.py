"""One program from K stacked plugins to judged token ids: sample, decode, encode, ask the gates.

It is jitted, and each device runs it on its own share of the drafts. Drafts come in G groups of a
few, and a group has one plugin and one random key. So the nth draft of a plugin is the same
whatever is written beside it. Shapes: N drafts of up to T tokens, and latents of size Z.
"""

import enum
import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from ppvae_jax import tuning
from ppvae_jax.backbone.token_decoder import Writer
from ppvae_jax.data.packing import Layout
from ppvae_jax.data.tokenizer import END, PAD
from ppvae_jax.generation.combining import Combination
from ppvae_jax.plugins.stack import Stack

GROUP = 16  # Drafts.

Source = Stack | Combination  # A pytree of K conditions, to `sample` from and ask for a `verdict`.


class Flaw(enum.IntEnum):
    """Why a draft is turned away, from mild to grave. A fraction is added for how far it is off."""

    UNIDIOMATIC = 1
    RECITED = 2
    REPEATED = 3
    OFF_CONDITION = 4
    UNWANTED = 5
    MALFORMED = 6

    def unless(self, verdict_N: Any) -> Any:
        """This flaw [N] for each verdict that is not above 0, and 0 for the others."""
        return (verdict_N <= 0) * (self.value + abs(verdict_N) / (1 + abs(verdict_N)))


class Arguments(NamedTuple):
    """All that the program is given, but for which drafts to write."""

    source: Source
    most_words: Any  # Of a text of the corpus.
    writer: Writer
    begins_word_V: Any


def program(
    given: Arguments, real_G: jax.Array, k_G: jax.Array, seed_G: jax.Array, number_G: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """The ids [G, GROUP, T] and the flaws [G, GROUP] of the groups. The real ones come first.

    Group g has the drafts of condition `k_G[g]` from `number_G[g]` on.
    """
    source, most_words, writer, begins_word_V = given
    z_NxZ, seed_N = (x.reshape(-1, *x.shape[2:]) for x in sample(source, k_G, seed_G, number_G))
    k_N = k_G.repeat(GROUP)
    count = GROUP * real_G.sum()
    tokens_NxT = writer(z_NxZ, seed_N, k_N, count)

    # A text at the limit may have been cut off. The encoder still needs its end.
    cut_N = ~jnp.any(tokens_NxT == END, axis=1)
    closed_NxT = jnp.concat([tokens_NxT, jnp.where(cut_N, END, PAD)[:, None]], axis=1)
    gate_N = _gates(source, writer, closed_NxT, k_N, count) if source.gated else 1.0
    new_phrases_N, spare_N = 0, 0
    if writer.phrases:
        new_phrases_N = writer.phrases.unseen(closed_NxT)
        spare_N = most_words - begins_word_V[tokens_NxT].sum(axis=1, where=tokens_NxT > END)
    flaw_N = flaws(cut_N, gate_N, writer.phrase_bonus_K[k_N] > 0, new_phrases_N, spare_N)
    return tokens_NxT.reshape(len(k_G), GROUP, -1), flaw_N.reshape(-1, GROUP)


def sample(source: Source, k_G: jax.Array, seed_G: jax.Array, number_G: jax.Array) -> Any:
    """Equation 6: latents [G, GROUP, Z], and for each the seed of its tokens."""

    def group(k: jax.Array, seed: jax.Array, number: jax.Array) -> tuple[jax.Array, jax.Array]:
        key, seed_key = jax.random.split(jax.random.fold_in(jax.random.key(seed), number))
        return source.sample(k, key, GROUP), jax.random.bits(seed_key, (GROUP,))

    return jax.vmap(group)(k_G, seed_G, number_G)


def _gates(source: Source, writer: Writer, tokens_NxT: Any, k_N: Any, count: Any) -> jax.Array:
    """Encodes the first `count` drafts, and gives the verdicts [N] on them.

    They go in batches by length, so that the encoder reads little padding.
    """
    model: Any = writer.module.bind(writer.params)
    rows, longest = tokens_NxT.shape
    length_N = jnp.sum(tokens_NxT != PAD, axis=1)
    order_N = jnp.argsort(jnp.where(jnp.arange(rows) < count, length_N, longest + 1))
    widths = np.array([longest // 3, longest // 2, longest]).clip(1)

    def encode(width: int, tokens_BxT: jax.Array) -> jax.Array:
        tokens_BxW = tokens_BxT[:, :width]
        return model.encode(tokens_BxW, Layout.of(tokens_BxW, slots=1))[0][:, 0]

    def judge(i: jax.Array, gate_N: jax.Array) -> jax.Array:
        index_B = jax.lax.dynamic_slice_in_dim(order_N, i * writer.lanes, writer.lanes)
        branches = [functools.partial(encode, width) for width in widths]
        narrowest = jnp.sum(widths < length_N[index_B].max())
        v_BxZ = jax.lax.switch(narrowest, branches, tokens_NxT[index_B])
        return gate_N.at[index_B].set(source.verdict(k_N[index_B], v_BxZ))

    return jax.lax.fori_loop(0, -(-count // writer.lanes), judge, jnp.zeros(rows))


def flaws(cut_N: Any, gate_N: Any, phrased_N: Any, new_phrases_N: Any, spare_N: Any) -> Any:
    """The gravest of each draft. `spare_N` is how many more words the corpus's texts can have.

    Only a draft that was `phrased`, or written with a phrase bonus, is held to the corpus's idiom.
    """
    xp = cut_N.__array_namespace__()  # NumPy or JAX.
    idiom_N = 1 + xp.minimum(spare_N, tuning.MOST_UNSEEN - new_phrases_N)
    flaw_N = xp.where(phrased_N, Flaw.UNIDIOMATIC.unless(idiom_N), 0)
    flaw_N = xp.maximum(flaw_N, Flaw.OFF_CONDITION.unless(gate_N))
    return xp.where(cut_N, float(Flaw.MALFORMED), flaw_N)
