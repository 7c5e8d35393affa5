"""Training S-VAE or CTRL-GEN for one task, on the corpus and the task's examples."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.tree_util import Partial
from ml_collections import ConfigDict

from ppvae_jax.backbone.scratch.kind import Autoencoder
from ppvae_jax.backbone.scratch.softmax import Candidates
from ppvae_jax.baselines import ctrl_gen, s_vae
from ppvae_jax.baselines.module import Batch, ConditionalVAE, Text
from ppvae_jax.data import packing
from ppvae_jax.data.batches import Rows, batch_index
from ppvae_jax.data.examples import Examples
from ppvae_jax.data.tokenizer import END
from ppvae_jax.runtime.job import Batches, Job, State

_LOSSES = {"s-vae": s_vae.loss, "ctrl-gen": ctrl_gen.loss}


def conditional_job(
    method: str,
    backbone: Autoencoder,
    rows: Rows,
    examples: Examples,
    settings: ConfigDict,
    seed: int,
) -> Job:
    """`settings` is the method's part of the config, and the backbone's `softmax_samples`."""
    module = ConditionalVAE(backbone.module, len(examples), settings.latent_size)
    optimizer = _optimizer(settings)

    def init(pretrained: Any, seed: jax.Array) -> State:
        key, init_key = jax.random.split(jax.random.PRNGKey(seed))
        new = module.init(init_key, jnp.zeros(backbone.latent_size), jnp.zeros(module.classes))
        params = {"params": {**new["params"], "vae": pretrained["params"]}}
        return State(jnp.int32(0), key, params, optimizer.init(params))

    def step(pretrained: Any, state: State, rows_Rx2xW: jax.Array) -> tuple[State, dict[str, Any]]:
        key, softmax_key = jax.random.split(jax.random.fold_in(state.key, state.step))
        frozen, progress = backbone.module.bind(pretrained), state.step / settings.steps
        batch = Batch(
            Text.of(frozen, rows_Rx2xW[:, 0, :-1], rows.slots),
            Text.of(frozen, rows_Rx2xW[:, 1, : backbone.max_tokens + 1], slots=1),
            jax.nn.one_hot(rows_Rx2xW[:, 1, -1:], module.classes),
            Candidates.draw(softmax_key, frozen.vocab_size, settings.softmax_samples),
            frozen,
        )

        def objective(params: Any) -> tuple[jax.Array, dict[str, jax.Array]]:
            return _LOSSES[method](module.bind(params), batch, key, progress, settings)

        (value, terms), grads = jax.value_and_grad(objective, has_aux=True)(state.params)
        return state.updated(grads, optimizer), {"loss": value, **terms}

    return Job(
        name=method,
        init=Partial(init, backbone.params, np.uint32(seed)),
        step=Partial(step, backbone.params),
        steps=settings.steps,
        log_every=10,
        batches=mixed_batches(backbone, rows, examples, settings.batch_size, seed),
    )


def joined(backbone: Autoencoder, params: Any, z_NxC: np.ndarray, c_K: np.ndarray) -> np.ndarray:
    """The decoder's latent for each z and the one-hot class c. `params` are of such a job."""
    model = ConditionalVAE(backbone.module, len(c_K), z_NxC.shape[1]).bind(params)
    return np.asarray(model.join(jnp.asarray(z_NxC), jnp.tile(c_K, (len(z_NxC), 1))))


def _optimizer(settings: ConfigDict) -> optax.GradientTransformation:
    def adam(rate: float) -> optax.GradientTransformation:
        return optax.adam(optax.linear_schedule(rate, 0, settings.steps))

    def parts(params: Any) -> Any:
        return {"params": {key: "old" if key == "vae" else "new" for key in params["params"]}}

    rules = {"old": adam(settings.learning_rate), "new": adam(settings.new_learning_rate)}
    return optax.chain(optax.clip_by_global_norm(1.0), optax.partition(rules, parts))


def example_rows(backbone: Autoencoder, examples: Sequence[str]) -> np.ndarray:
    """A row for each, up to the longest sentence that the backbone writes, then one of padding."""
    most = backbone.max_tokens
    ids = [[*tokens[:-1][:most], END] for tokens in backbone.tokenizer.encode(examples)]
    return packing.pad([*ids, []], most + 1)


def mixed_batches(
    backbone: Autoencoder, rows: Rows, examples: Examples, sentences: int, seed: int
) -> Batches:
    """Batches [R, 2, width + 1] that pair each packed row of the corpus with one example.

    An example's class is in the last place of its row. To `index` and `read`, the corpus's rows
    are the items from 0, and the examples those from `rows.count`.
    """
    tokens_NxT = example_rows(backbone, [s for each in examples.values() for s in each])
    table = np.pad(tokens_NxT, ((0, 0), (0, rows.width + 1 - tokens_NxT.shape[1])))
    table[:-1, -1] = np.repeat(np.arange(len(examples)), list(map(len, examples.values())))
    corpus = rows.batches(sentences, seed)

    def index(step: int) -> np.ndarray:
        row_R = corpus.index(step)[:, 0]
        example_R = batch_index(len(table) - 1, len(row_R), seed, step)
        return np.stack([row_R, rows.count + example_R], axis=1)

    def read(index: np.ndarray) -> np.ndarray:
        of_corpus = index < rows.count
        data = table[np.where(of_corpus, -1, index - rows.count)]
        data[of_corpus, :-1] = rows.read(index[of_corpus])
        return data

    return Batches(index, read)
