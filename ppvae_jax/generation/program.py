"""One program from K stacked plugins to judged token ids: sample, decode, encode, ask the gates.

It is jitted, and each device runs it on its own share of the drafts. Drafts come in G groups of a
few, and a group has one plugin and one random key. So the nth draft of a plugin is the same
whatever is written beside it. Shapes: N drafts of up to T tokens, and latents of size Z.
"""

import enum
import functools
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol, cast

import jax
import jax.numpy as jnp
import numpy as np

from ppvae_jax import tuning
from ppvae_jax.backbone.protocols import Backbone, Batch
from ppvae_jax.backbone.strategy import Strategy
from ppvae_jax.backbone.token_decoder import READ_BATCH, TokenDecoder, Writer
from ppvae_jax.data import keywords, words
from ppvae_jax.data.examples import Prompt
from ppvae_jax.data.packing import Layout
from ppvae_jax.data.tokenizer import END, PAD
from ppvae_jax.runtime import mesh as meshes

GROUP = 16  # Drafts.


class Flaw(enum.IntEnum):
    """Why a draft is turned away, from mild to grave. A fraction is added for how far it is off."""

    UNIDIOMATIC = 1
    RECITED = 2
    REPEATED = 3
    OFF_CONDITION = 4
    UNWANTED = 5
    MALFORMED = 6

    def unless(self, verdict_N: Any) -> Any:
        """This flaw [N] for each verdict that is not above 0."""
        return (verdict_N <= 0) * (self.value + abs(verdict_N) / (1 + abs(verdict_N)))


class Source(Protocol):
    """A pytree with K conditions: a `Stack` of plugins, or a `Combination`."""

    @property
    def gated(self) -> bool: ...

    def sample(self, k: jax.Array, key: jax.Array, count: int) -> jax.Array: ...

    def verdict(self, k_N: jax.Array, v_NxZ: jax.Array) -> jax.Array: ...


class Asked(Protocol):
    """What the drafts of one condition depend on, besides the source."""

    count: int
    seed: int
    strategy: Strategy
    prompt: Prompt | None


class Arguments(NamedTuple):
    """All that the program is given, but for which drafts to write."""

    source: Source
    seed_K: Any
    most_words: Any  # Of a text of the corpus.
    writer: Writer
    begins_word_V: Any


def program(given: Arguments, groups: jax.Array, k_G: jax.Array, number_G: jax.Array) -> Any:
    """The ids [G, GROUP, T] and the flaws [G, GROUP] of the first `groups` groups.

    Group g has the drafts of condition `k_G[g]` from `number_G[g]` on.
    """
    source, _, most_words, writer, begins_word_V = given
    z_NxZ, seed_N = (x.reshape(-1, *x.shape[2:]) for x in sample(given[:2], groups, k_G, number_G))
    k_N, count = k_G.repeat(GROUP), groups * GROUP
    tokens_NxT = writer(z_NxZ, seed_N, k_N, count)

    # A text at the limit may have been cut off. The encoder still needs its end.
    cut_N = ~jnp.any(tokens_NxT == END, axis=1)
    closed_NxT = jnp.concat([tokens_NxT, END * cut_N[:, None]], axis=1)
    gate_N = _gates(source, writer, closed_NxT, k_N, count) if source.gated else 1.0
    new_phrases_N, spare_N = 0, 0
    if writer.phrases:
        new_phrases_N = writer.phrases.unseen(closed_NxT)
        spare_N = most_words - begins_word_V[tokens_NxT].sum(axis=1, where=tokens_NxT > END)
    flaw_N = _flaws(cut_N, gate_N, writer.phrase_bonus_K[k_N] > 0, new_phrases_N, spare_N)
    return tokens_NxT.reshape(len(k_G), GROUP, -1), flaw_N.reshape(-1, GROUP)


def sample(given: tuple[Source, Any], _: jax.Array, k_G: jax.Array, number_G: jax.Array) -> Any:
    """Equation 6: latents [G, GROUP, Z], and for each the seed of its tokens."""
    source, seed_K = given

    def group(k: jax.Array, number: jax.Array) -> tuple[jax.Array, jax.Array]:
        key, seed_key = jax.random.split(jax.random.fold_in(jax.random.key(seed_K[k]), number))
        return source.sample(k, key, GROUP), jax.random.bits(seed_key, (GROUP,))

    return jax.vmap(group)(k_G, number_G)


def _gates(source: Source, writer: Writer, tokens_NxT: Any, k_N: Any, count: Any) -> jax.Array:
    """Encodes the first `count` drafts, and gives the verdicts [N] on them.

    They go in batches by length, so that the encoder reads little padding.
    """
    model: Any = writer.module.bind(writer.params)
    (rows, longest), length_N = tokens_NxT.shape, jnp.sum(tokens_NxT != PAD, axis=1)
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


def _flaws(cut_N: Any, gate_N: Any, phrased_N: Any, new_phrases_N: Any, spare_N: Any) -> Any:
    """The gravest of each draft. `spare_N` is how many more words the corpus's texts can have.

    Only a draft that was `phrased`, or written with a phrase bonus, is held to the corpus's idiom.
    """
    xp = cut_N.__array_namespace__()
    idiom_N = 1 + xp.minimum(spare_N, tuning.MOST_UNSEEN - new_phrases_N)
    found = Flaw.OFF_CONDITION.unless(gate_N), phrased_N * Flaw.UNIDIOMATIC.unless(idiom_N)
    return functools.reduce(xp.maximum, found, float(Flaw.MALFORMED) * cut_N)


def _verdict(source: Source, _: jax.Array, k_N: jax.Array, v_NxZ: jax.Array) -> jax.Array:
    return source.verdict(k_N, v_NxZ)


def drafter_for(backbone: Backbone, source: Source, asked: Sequence[Asked]) -> "Drafter":
    """It is called with groups, as `program` is, and gives their N drafts and those drafts' flaws.

    `spell` makes texts of drafts. The strategies that are `asked` for differ only in their numbers.
    """
    kind = OneProgram if backbone.decoder.reads_its_ids else ThroughText
    return kind(backbone, source, asked)


class OneProgram:
    """Runs `program` on the backbone's mesh. A draft is its ids."""

    def __init__(self, backbone: Backbone, source: Source, asked: Sequence[Asked]):
        decoder = cast(TokenDecoder, backbone.decoder)
        self._backbone, self._tokenizer = backbone, decoder.tokenizer
        self._strategy = asked[0].strategy
        writer = decoder.writer([each.strategy for each in asked], sum(e.count for e in asked))
        source, seed_K = _on_devices(backbone, source, asked)
        most_words = np.float32(backbone.most_words)
        self._given = Arguments(source, seed_K, most_words, writer, ~decoder.extends_a_word_V)

    def __call__(self, k_G: np.ndarray, number_G: np.ndarray) -> tuple[Any, np.ndarray]:
        mesh, groups = self._backbone.mesh, self._given.writer.rows // GROUP
        tokens, flaws = meshes.map_rows(program, mesh, groups, self._given, k_G, number_G)
        return tokens.reshape(flaws.size, -1), flaws.ravel()

    def spell(self, drafts: Sequence[np.ndarray]) -> list[str]:
        texts = self._tokenizer.decode([ids.tolist() for ids in drafts])
        return self._backbone.worded(texts, self._strategy)


class ThroughText:
    """The same steps, each a program of its own, with a draft as a string between them.

    A published encoder has a vocabulary of its own, and a prompt is text.
    """

    spell = list

    def __init__(self, backbone: Backbone, source: Source, asked: Sequence[Asked]):
        self._backbone, self._asked = backbone, asked
        self._given = _on_devices(backbone, source, asked)

    def __call__(self, k_G: np.ndarray, number_G: np.ndarray) -> tuple[Any, np.ndarray]:
        backbone, source, k_N = self._backbone, self._given[0], k_G.repeat(GROUP)
        sampled = meshes.map_rows(sample, backbone.mesh, GROUP, self._given, k_G, number_G)
        z_NxZ, seed_N = map(np.concat, sampled)
        prompt_N = np.array([each.prompt for each in self._asked])[k_N]
        strategy_N = np.array([each.strategy for each in self._asked])[k_N]
        text_N = np.empty(len(k_N), object)
        for strategy in dict.fromkeys(strategy_N):
            own_N = strategy_N == strategy
            batch = Batch(z_NxZ[own_N], seed_N[own_N], prompt_N[own_N])
            text_N[own_N] = backbone.decode(batch, strategy)

        texts, gate_N = text_N.tolist(), np.ones(len(k_N))
        if source.gated:  # Wanted words would pull an embedding towards their own subject.
            wanted = self._asked[0].strategy.wanted
            v_NxZ = backbone.encode([functools.reduce(keywords.lacking, wanted, t) for t in texts])
            gate_N = meshes.map_rows(_verdict, backbone.mesh, READ_BATCH, source, k_N, v_NxZ)
        length_N, _, new_phrases_N = backbone.decoder.coverage(texts)
        spare_N = backbone.most_words - np.array(list(map(words.length_of, texts)))
        phrased_N = np.array([each.phrase_bonus > 0 for each in strategy_N])
        cut_N = (length_N == 0) | (length_N >= 1)
        return texts, _flaws(cut_N, gate_N, phrased_N, new_phrases_N, spare_N)


Drafter = OneProgram | ThroughText


def _on_devices(backbone: Backbone, source: Source, asked: Sequence[Asked]) -> tuple[Source, Any]:
    seed_K = np.array([each.seed for each in asked], np.uint32)
    return meshes.to_devices((source, seed_K), meshes.replicated(backbone.mesh))
