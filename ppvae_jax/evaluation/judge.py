"""The judge (section 5.5): a Kim CNN that says which of a task's conditions a sentence meets."""

import dataclasses
import functools
import itertools
from collections.abc import Sequence, Set
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.tree_util import Partial
from ml_collections import ConfigDict

from ppvae_jax.data import batches, packing
from ppvae_jax.data.corpus import Corpus
from ppvae_jax.data.tokenizer import PAD, Tokenizer
from ppvae_jax.data.words import sentence_key, sentence_of
from ppvae_jax.errors import UserError
from ppvae_jax.runtime import floats, loop
from ppvae_jax.runtime import mesh as meshes
from ppvae_jax.runtime.job import Job
from ppvae_jax.storage.store import Store

_MAX_TRAIN, _MAX_DEV = 300_000, 20_000  # Sentences, so that a huge corpus costs no more.
_BATCH = 1_024


class KimCNN(nn.Module):
    """Filters three words wide, each keeping its strongest response (Kim, 2014)."""

    vocab_size: int
    width: int
    filters: int
    classes: int

    @nn.compact
    def __call__(self, tokens_BxW: jax.Array, dropout_key: jax.Array | None = None) -> jax.Array:
        token_BxWx1 = (tokens_BxW != PAD)[..., None]
        x = nn.Embed(self.vocab_size, self.width)(tokens_BxW) * token_BxWx1
        x = jnp.pad(x, ((0, 0), (1, 1), (0, 0)))
        windows = jnp.concat([x[:, :-2], x[:, 1:-1], x[:, 2:]], axis=-1)  # Faster than `nn.Conv`.
        features_BxF = jnp.max(nn.relu(nn.Dense(self.filters)(windows)) * token_BxWx1, axis=1)
        dropout = nn.Dropout(0.5, deterministic=dropout_key is None)
        return nn.Dense(self.classes)(dropout(features_BxF, rng=dropout_key))


@dataclasses.dataclass(frozen=True, eq=False)
class Judge:
    """A trained KimCNN, with its own vocabulary of whole words."""

    module: KimCNN
    params: Any
    tokenizer: Tokenizer
    conditions: Sequence[str]
    accuracy: float = float("nan")  # On held-out sentences.

    def classify(self, sentences: Sequence[str]) -> np.ndarray:
        """Each sentence's condition, as an index into `conditions`."""
        classes = functools.partial(_classes, self.module, self.params)
        return packing.map_batches(classes, self.tokenizer.encode(sentences), _BATCH)

    def save(self, store: Store, task: str, stamp: str) -> None:
        """`stamp` is a fingerprint of all that went into training it."""
        tokenizer = np.frombuffer(self.tokenizer.json.encode(), np.uint8)
        metadata = {
            "conditions": list(self.conditions),
            "width": self.module.width,
            "filters": self.module.filters,
            "accuracy": self.accuracy,
            "stamp": stamp,
        }
        weights = floats.cast(self.params, np.float16)
        store.write("judges", task, {"weights": weights, "tokenizer": tokenizer}, metadata)

    @classmethod
    def load(cls, store: Store, task: str) -> "Judge":
        tree, metadata = store.read("judges", task)
        tokenizer = Tokenizer(tree["tokenizer"].tobytes().decode())
        conditions = metadata["conditions"]
        module = KimCNN(tokenizer.size, metadata["width"], metadata["filters"], len(conditions))
        weights = floats.cast(tree["weights"], np.float32)
        return cls(module, weights, tokenizer, conditions, metadata["accuracy"])


def held_out_keys(corpus: Corpus) -> set[str]:
    """The `sentence_key` of all of dev and test. Stock phrases recur in the training split."""
    return {sentence_key(row.text) for split in ("dev", "test") for row in corpus.read(split)}


def train_judge(
    corpus: Corpus, unseen: Set[str], settings: ConfigDict, context: loop.RunContext
) -> Judge:
    """Trains on the training split without the sentences whose key is in `unseen`; tests on dev.

    It knows all the corpus's labels, so that a task with only one of them can still be failed.
    """
    conditions = corpus.labels
    allowed = (r for r in corpus.read("train") if r.label and sentence_key(r.text) not in unseen)
    if not (rows := list(itertools.islice(allowed, _MAX_TRAIN))):
        raise UserError("No judge can be trained: each training text is held out or an example.")
    texts, labels = zip(*rows, strict=True)
    tokenizer = Tokenizer.of_words(texts, settings.vocab_size)
    module = KimCNN(tokenizer.size, settings.width, settings.filters, len(conditions))
    table = _table(texts, [conditions.index(label) for label in labels], tokenizer)
    params, *_ = loop.train(_job(module, table, settings), context)
    judge = Judge(module, floats.as_stored(meshes.to_host(params)), tokenizer, conditions)

    texts, labels = zip(*itertools.islice(corpus.read("dev"), _MAX_DEV), strict=True)
    accuracy = np.mean(judge.classify(texts) == [conditions.index(label) for label in labels])
    return dataclasses.replace(judge, accuracy=float(accuracy))


def _table(texts: Sequence[str], classes: Sequence[int], tokenizer: Tokenizer) -> np.ndarray:
    """A row for each sentence: its class, then its tokens. One more row is all padding."""
    width = 2 + max(sentence_of(text).count(" ") + 1 for text in texts)
    table = np.full((len(texts) + 1, width), PAD, np.int32)
    table[:-1, 0] = classes
    for start in range(0, len(texts), _BATCH):
        ids = tokenizer.encode(texts[start : start + _BATCH])
        table[start : start + len(ids), 1:] = packing.pad(ids, width - 1)
    return table


def _job(module: KimCNN, table: np.ndarray, settings: ConfigDict) -> Job:
    """Its state is no `State` but a tuple, which is what stored checkpoints hold."""
    optimizer = optax.adam(optax.linear_schedule(settings.learning_rate, 0.0, settings.steps))

    def init() -> tuple[Any, ...]:
        key, init_key = jax.random.split(jax.random.PRNGKey(settings.seed))
        params = module.init(init_key, jnp.ones((1, 1), jnp.int32))
        return params, optimizer.init(params), key

    def step(state: tuple[Any, ...], batch: jax.Array) -> tuple[tuple[Any, ...], Any]:
        params, optimizer_state, key = state
        key, dropout_key = jax.random.split(key)
        class_B, tokens_BxW = batch[:, 0], batch[:, 1:]

        def objective(params: Any) -> jax.Array:
            logits_BxC = module.bind(params)(tokens_BxW, dropout_key)
            loss_B = optax.softmax_cross_entropy_with_integer_labels(logits_BxC, class_B)
            return loss_B.mean(where=tokens_BxW[:, 0] != PAD)

        loss, grads = jax.value_and_grad(objective)(params)
        updates, optimizer_state = optimizer.update(grads, optimizer_state)
        return (optax.apply_updates(params, updates), optimizer_state, key), {"loss": loss}

    return Job(
        name="judge",
        init=Partial(init),
        step=Partial(step),
        steps=settings.steps,
        log_every=50,
        batches=batches.from_table(table, settings.batch_size, settings.seed),
    )


@functools.partial(jax.jit, static_argnames="module")
def _classes(module: KimCNN, params: Any, tokens_BxW: jax.Array) -> jax.Array:
    return jnp.argmax(module.bind(params)(tokens_BxW), axis=-1)
