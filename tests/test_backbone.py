import dataclasses
import functools

import jax
import numpy as np
import pytest
from scipy.spatial.distance import cdist
from scipy.special import expit, log_softmax, logsumexp, softmax

from ppvae_jax import config as configs
from ppvae_jax import gaussian
from ppvae_jax.backbone import decoding, layers, optimizer, processors
from ppvae_jax.backbone.protocols import Batch
from ppvae_jax.backbone.scratch import kind, loss
from ppvae_jax.backbone.scratch.modules import PretrainVAE
from ppvae_jax.backbone.scratch.softmax import Candidates
from ppvae_jax.backbone.scratch.step import Pretrainer
from ppvae_jax.backbone.strategy import Strategy, drawing
from ppvae_jax.data import packing
from ppvae_jax.data.packing import Layout
from ppvae_jax.data.tokenizer import END, PAD, UNKNOWN, Tokenizer
from tests import tiny

KEY = jax.random.key(0)
IDS = tiny.random_ids(9)
STYLES = {"ours": tiny.OURS, "papers": tiny.PAPERS, "authors": tiny.AUTHORS}
each_style = pytest.mark.parametrize("vae", STYLES.values(), ids=STYLES)


def loss_settings(**changes):
    settings = configs.defaults().backbone.loss
    settings.update(dict(kl_weight=0.0, blur_share=0.0, word_mask=0.0, softmax_samples=0) | changes)
    return settings


@functools.partial(jax.jit, static_argnums=(0, 3))
def forward(vae, params, tokens, slots, z=None):
    """The posterior, and the logits given z or else the posterior's mean."""
    vae, layout = vae.bind(params), Layout.of(tokens, slots)
    mean, log_var = vae.encode(tokens, layout)
    return mean, log_var, vae.logits(vae.decode(tokens, layout, mean if z is None else z))


def test_equation_2_and_our_terms_against_numpy():
    vae, tokens = tiny.PAPERS, packing.pad(IDS, 8)
    params, slope = tiny.random_params(vae), np.linspace(-1, 1, 8)
    posterior_key, prior_key, *_ = jax.random.split(KEY, 4)
    noise = jax.random.normal(jax.random.split(posterior_key)[1], (9, 1, 8))
    prior = np.array(jax.random.normal(prior_key, (9, 1, 8)))
    mean, log_var, _ = map(np.array, forward(vae, params, tokens, 1))
    z = mean + np.exp(log_var / 2) * np.array(noise)

    def log_p(logits):
        return np.take_along_axis(log_softmax(logits, -1), tokens[..., None], -1)[..., 0]

    likelihood = log_p(np.array(forward(vae, params, tokens, 1, z)[2]))[tokens != PAD].mean()
    equation_2 = -likelihood + 20 * ((prior @ slope).mean() - (z @ slope).mean())
    kl = 0.5 * (mean**2 + np.exp(log_var) - 1 - log_var).sum(-1).mean()

    def ours(**weights):
        settings = loss_settings(critic_weight=20.0, **weights)

        def objective(params):
            layout = Layout.of(tokens, 1)
            bound = vae.bind(params)
            return loss.pretrain_loss(bound, lambda z: z @ slope, tokens, layout, KEY, settings)[0]

        return jax.jit(objective)(params)

    assert ours() == pytest.approx(equation_2, rel=1e-5)
    assert ours(kl_weight=0.01) == pytest.approx(equation_2 + 0.01 * kl, rel=1e-5)


def test_wasserstein_divergence_against_numpy():
    z = np.random.default_rng(0).normal(size=(6, 2, 3)).astype(np.float32)
    real = np.arange(12).reshape(6, 2) < 9
    prior = np.array(jax.random.normal(KEY, z.shape))
    at_z, at_prior = np.linalg.norm([2 * z, 2 * prior], axis=-1) ** 6  # The slopes of |z|^2.
    each = (z**2).sum(-1) - (prior**2).sum(-1) + 2 * (at_z + at_prior) / 2
    ours = loss.critic_loss(lambda z: (z**2).sum(-1), z, real, KEY, loss_settings())
    assert ours == pytest.approx(each[real].mean(), rel=1e-5)


def test_kl_against_sampling():
    mean, log_var = np.array([0.5, -1.0]), np.array([-1.0, 0.4])
    z = np.array(gaussian.sample(KEY, np.tile(mean, (200_000, 1)), log_var))
    log_ratio = -0.5 * (log_var + (z - mean) ** 2 / np.exp(log_var) - z**2).sum(-1)
    assert gaussian.kl_to_prior(mean, log_var) == pytest.approx(log_ratio.mean(), abs=0.01)


def test_blur_spares_a_share_and_shortens_the_rest_by_what_they_forget():
    z = np.float32(np.random.default_rng(0).choice([-1, 1], (4_000, 2_000)))
    blurred = np.array(gaussian.blur(KEY, z, share=0.6))
    assert (blurred == z).all(axis=1).mean() == pytest.approx(0.4, abs=0.03)
    kept = (blurred * z).mean(axis=1)
    assert np.mean(kept < 0.25) == pytest.approx(0.3, abs=0.03)
    np.testing.assert_allclose((blurred**2).mean(axis=1), kept, atol=0.08)


def test_only_our_means_lie_on_a_sphere():
    ours, papers = (
        forward(vae, tiny.random_params(vae), packing.pad(IDS, 8), 1)[0]
        for vae in (tiny.OURS, tiny.PAPERS)
    )
    np.testing.assert_allclose((ours**2).mean(axis=-1), 1, rtol=1e-4)
    assert np.ptp((papers**2).mean(axis=-1)) > 0.1


def test_the_gru_against_numpy():
    x, restart = np.random.default_rng(0).normal(size=(1, 4, 3)), np.array([[1, 0, 1, 0]], bool)
    gru = layers.GRU(2, reverse=False, dtype=np.float32)
    states, variables = jax.jit(gru.init_with_output)(KEY, x, restart)
    p, h = variables["params"], np.zeros(2)
    for x_t in x[0, 2:]:
        a, b = np.split(x_t @ p["input"]["kernel"], 3), np.split(h @ p["kernel"], 3)
        reset, keep = expit(a[0] + b[0]), expit(a[1] + b[1])
        h = keep * h + (1 - keep) * np.tanh(a[2] + reset * b[2])
    np.testing.assert_allclose(states[0, -1], h, atol=1e-6)


def test_the_authors_block_against_numpy():
    rng, block = np.random.default_rng(0), layers.Block(None, 2, 0, True, np.float32)
    inputs = rng.normal(size=(1, 5, 6)), np.arange(5)[None], np.tri(5, dtype=bool)[None], None
    shapes = jax.eval_shape(block.init, KEY, *inputs)["params"]
    p, x = jax.tree.map(lambda x: rng.normal(0, 0.5, x.shape), shapes), inputs[0][0]

    def norm(x, p):
        return (x - x.mean(1, keepdims=True)) / x.std(1, keepdims=True) * p["scale"] + p["bias"]

    kernels = (p["attention"][name]["kernel"] for name in ("query", "key", "value"))
    q, k, v = ((x @ kernel).reshape(5, 2, 3).swapaxes(0, 1) for kernel in kernels)
    heads = softmax(np.where(np.tri(5), q @ k.mT / np.sqrt(3), -np.inf), axis=-1) @ v
    x = norm(x + np.concat(heads, axis=1), p["LayerNorm_0"])
    x = norm(x + np.maximum(x @ p["up"]["kernel"] + p["up"]["bias"], 0), p["LayerNorm_1"])
    np.testing.assert_allclose(jax.jit(block.apply)({"params": p}, *inputs)[0][0], x, atol=1e-4)


@each_style
def test_neither_padding_nor_packing_changes_anything(vae):
    params, alone = tiny.random_params(vae), packing.pad(IDS, 8)
    mean, _, logits = forward(vae, params, alone, 1)
    joined = [[token for ids in IDS[i : i + 3] for token in ids] for i in (0, 3, 6)]
    for tokens, slots in ((packing.pad([*IDS, []], 13), 1), (packing.pad(joined, 26), 4)):
        other_mean, _, other_logits = forward(vae, params, tokens, slots)
        real = Layout.of(tokens, slots).sentence_RxS
        np.testing.assert_allclose(other_mean[real], mean[:, 0], atol=1e-5)
        np.testing.assert_allclose(other_logits[tokens != PAD], logits[alone != PAD], atol=1e-4)


def test_empty_rows_change_neither_the_loss_nor_its_gradient():
    vae, params = tiny.OURS, tiny.random_params(tiny.OURS)
    settings = loss_settings(critic_weight=1.0, kl_weight=0.1, blur_share=0.5, word_mask=0.2)

    @jax.jit
    @jax.value_and_grad
    def objective(params, tokens):
        critic, layout = lambda z: z.sum(-1), Layout.of(tokens, 2)
        return loss.pretrain_loss(vae.bind(params), critic, tokens, layout, KEY, settings)[0]

    results = [objective(params, packing.pad(rows, 8)) for rows in (IDS, [*IDS, [], []])]
    jax.tree.map(functools.partial(np.testing.assert_allclose, atol=1e-5), *results)


def test_the_sampled_softmax_is_an_unbiased_estimate_of_the_partition():
    logits = np.random.default_rng(0).normal(size=200).astype(np.float32)
    half = jax.numpy.asarray(logits / 2)

    def partition(key):
        candidates = Candidates.draw(key, 200, 20)
        return candidates.log_partition(half[candidates.word_C], bias_V=half)

    estimates = jax.jit(jax.vmap(partition))(jax.random.split(KEY, 20_000))
    assert np.std(estimates) > 0.1
    assert np.log(np.exp(estimates).mean()) == pytest.approx(logsumexp(logits), abs=0.02)


@pytest.mark.parametrize("vae", [tiny.OURS, tiny.PAPERS], ids=["ours", "papers"])
def test_cached_decoding_equals_uncached(vae):
    params = tiny.random_params(vae)
    for name in ("embedding", "word_bias"):  # Or a random tied softmax only repeats its input.
        params["params"][name] *= 0.1
    params["params"]["word_bias"][[PAD, UNKNOWN]] = 50.0  # Likeliest, yet never to be written.
    z = np.random.default_rng(1).normal(size=(50, 8)).astype(np.float32)
    first = np.array(forward(vae, params, np.full((50, 7), 3), 1, z[:, None])[2])
    params["params"]["word_bias"][END] += np.quantile(first[..., 3:].max(-1) - first[..., END], 0.3)

    tokens = np.full((50, 7), 3)
    for place in range(7):  # The whole sentence again for every token, and no cache.
        logits = np.array(forward(vae, params, tokens, 1, z[:, None])[2][:, place])
        logits[:, [PAD, UNKNOWN] if place else [PAD, UNKNOWN, END]] = -np.inf
        tokens[:, place] = logits.argmax(-1)
    cut = [row[: row.index(END)] if END in row else row for row in tokens.tolist()]
    assert len({len(row) for row in cut}) > 2, "lanes must end at different times"
    backbone = tiny.backbone_of(vae, params)
    assert backbone.decode(Batch.of(z)) == backbone.tokenizer.decode(cut)


def test_the_authors_cached_steps_equal_whole_sentences_and_start_from_the_last_id():
    vae, tokens, params = tiny.AUTHORS, packing.pad(IDS, 8), tiny.random_params(tiny.AUTHORS)
    z, _, whole = forward(vae, params, tokens, 1)
    step = jax.jit(functools.partial(vae.apply, method="decode_step"))
    caches, previous = vae.empty_caches(9, 8), np.full(9, END, np.int32)
    for place, token in enumerate(tokens.T):
        logits, caches = step(params, previous, np.full(9, place), z[:, 0], caches)
        real, previous = token != PAD, token
        np.testing.assert_allclose(np.array(logits)[real], np.array(whole)[real, place], atol=1e-4)
    params["params"]["embedding"][-1] *= -1
    assert abs(np.array(forward(vae, params, tokens, 1)[2] - whole)[:, 0, :-1]).max() > 0.01


def test_the_likeliest_token_is_the_first_with_the_highest_logit():
    logits = np.random.default_rng(0).integers(-200, -1, (500, 300)).astype(np.float32)
    np.testing.assert_array_equal(jax.jit(decoding.likeliest)(logits), logits.argmax(axis=1))


def test_a_drawn_token_is_where_the_cumulative_probability_passes_its_uniform_number():
    rng = np.random.default_rng(0)
    logits = np.where(rng.random((500, 300)) < 0.5, rng.normal(size=(500, 300)), -np.inf)
    uniform = np.float32([0, 1 - 2**-24, *rng.random(498)])
    cumulative = np.exp(log_softmax(logits, axis=1)).cumsum(axis=1)
    drawn = jax.jit(decoding.draw)(np.float32(logits), uniform)
    np.testing.assert_array_equal(drawn, (cumulative <= uniform[:, None]).sum(axis=1))


def test_sampled_sentences_depend_on_the_seed_and_not_on_their_number():
    params = jax.tree.map(lambda x: x / 3, tiny.random_params(tiny.OURS))
    backbone, z = tiny.backbone_of(tiny.OURS, params), np.zeros((40, 8))
    sentences = backbone.decode(Batch.of(z, 1), Strategy(temperature=1.0))
    assert len(set(sentences)) > 30 and len(set(backbone.decode(Batch.of(z)))) == 1
    assert backbone.decode(Batch.of(z[:25], 1), Strategy(temperature=1.0)) == sentences[:25]
    assert backbone.decode(Batch.of(z, 2), Strategy(temperature=1.0)) != sentences


def test_no_byte_is_written_and_no_sentence_is_blank():
    tokenizer = Tokenizer.of_subwords(["a b ab"], 6)
    vae = tiny.OURS.clone(vocab_size=tokenizer.size)
    params = tiny.random_params(vae)
    params["params"]["word_bias"][tokenizer.writable :] = 90.0
    params["params"]["word_bias"][[END, tokenizer.space]] = 50.0
    backbone = dataclasses.replace(tiny.backbone_of(vae, params), tokenizer=tokenizer)
    sentences = backbone.decode(Batch.of(np.random.default_rng(0).normal(size=(20, 8))))
    assert all(sentence and set(sentence) <= set("ab ") for sentence in sentences)


@pytest.mark.parametrize("top_p", [0.01, 0.5, 0.9])
def test_the_nucleus_is_the_one_that_sorting_gives(top_p):
    logits = np.random.default_rng(0).normal(0, 3, (20, 50)).astype(np.float32)
    p = np.exp(log_softmax(logits, axis=1))
    before = np.sum(p[:, None] * (p[:, None] > p[..., None]), axis=2)
    _, nucleus = drawing([Strategy(1.0, top_p)])
    np.testing.assert_array_equal(np.isfinite(nucleus(logits, None, None)), before < top_p)


def test_each_text_has_its_own_temperature_and_min_p():
    logits, text = np.random.default_rng(0).normal(0, 3, (20, 50)), np.arange(20) % 2
    chosen = drawing([Strategy(temperature=2.0, min_p=0.1), Strategy(temperature=0.0)])
    p = np.sqrt(softmax(logits, axis=1))
    p *= p >= np.where(text, 1, 0.1)[:, None] * p.max(axis=1, keepdims=True)
    found = softmax(jax.jit(processors.process)(chosen, logits, None, text, text), axis=1)
    np.testing.assert_allclose(found, p / p.sum(axis=1, keepdims=True), atol=1e-6)


def test_an_opening_is_heated_before_min_p_and_later_tokens_are_not():
    logits, position = np.tile(np.log([[0.9, 0.07, 0.03]]), (4, 1)), np.arange(4)
    chosen = drawing([Strategy(temperature=1.0, min_p=0.05, opening_heat=1.0)])
    found = softmax(processors.process(chosen, logits, None, position), axis=1)
    p = np.array([np.sqrt([0.9, 0.07, 0.03])] * 2 + [[0.9, 0.07, 0]] * 2)
    np.testing.assert_allclose(found, p / p.sum(axis=1, keepdims=True), atol=1e-6)


@pytest.mark.parametrize(
    ("beginning", "allowed"),
    [
        ((), [{3, 5}, {END, 3, 4, 5}, {3, 5}]),
        ((6, 3), [{6}, {3}, {3, 5}]),
    ],
)
def test_the_tokens_that_may_come_first_after_a_word_and_after_a_space(beginning, allowed):
    bias = processors.Bias(np.where(np.isin(range(8), (END, 3, 4, 5)), 0, -np.inf))
    chosen = bias, processors.NoBlank(4), processors.Beginning.of(beginning, 3, np.zeros(8, bool))
    progress = np.tile([3, 4, PAD], (3, 1)), np.arange(3)
    logits = jax.jit(processors.process)(chosen, np.zeros((3, 8)), *progress)
    assert [set(np.flatnonzero(row)) for row in np.isfinite(logits)] == allowed


def test_beam_search_finds_the_likeliest_of_all_sentences():
    """Of two tokens at most, the second of which the length limit closes."""
    vae = dataclasses.replace(tiny.OURS, layers=1)
    params, z = tiny.random_params(vae), np.random.default_rng(0).normal(0, 3, (6, 8))
    backbone = dataclasses.replace(tiny.backbone_of(vae, params), max_tokens=2)
    words = range(UNKNOWN + 1, tiny.VOCAB)
    tokens = np.array([(a, b) for a in words for b in (END, *words)])
    best = []
    for latent in z:
        logits = forward(vae, params, tokens, 1, np.tile(latent, (len(tokens), 1, 1)))[2]
        log_p = np.take_along_axis(log_softmax(logits, axis=-1), tokens[..., None], axis=-1)
        best.append(tokens[log_p.sum(axis=(1, 2)).argmax()].tolist())
    found = backbone.decode(Batch.of(z), Strategy(beams=32))
    assert found == backbone.tokenizer.decode(best) != backbone.decode(Batch.of(z))


def test_a_sentence_encodes_the_same_beside_any_other():
    backbone = tiny.backbone_of(tiny.OURS, tiny.random_params(tiny.OURS))
    together = backbone.encode(["w1 w2", "w3 " * 40, *["never-seen"] * 300])
    assert together.shape == (302, 8)
    np.testing.assert_allclose(backbone.encode(["w1 w2"])[0], together[0], atol=1e-6)


def test_weights_decay_faster_on_a_small_corpus_than_on_the_shipped_ones():
    decays = [optimizer.weight_decay(4e-3, sentences / 256) for sentences in (244_672, 2e4, 100)]
    assert decays == pytest.approx([0.05, 0.533, 1], abs=1e-3)


@pytest.mark.parametrize(("corpus", "size"), [("yelp", 6_220_892), ("news", 6_502_492)])
def test_the_papers_backbone_has_the_size_of_the_authors(corpus, size):
    config = configs.load(tiny.ROOT / f"configs/{corpus}_paper.py").backbone
    words = [f"w{i}" for i in range(config.vocab_size + 9)]
    tokenizer = kind.learn_tokenizer([" ".join(words)], config)
    vae = PretrainVAE(tokenizer.size, **config.model)
    assert vae.start == tokenizer.writable == max(tokenizer.encode([" ".join(words)])[0]) + 1
    state = jax.eval_shape(Pretrainer(vae, config, slots=4).init, 0)
    assert sum(x.size for x in jax.tree.leaves(state.params)) == size
    shapes = [x.shape for x in jax.tree.leaves(state.critic_params)]
    assert sorted(shapes) == [(128,), (128,), (128, 1), (128, 128), (128, 128)]


def test_the_critic_pulls_the_latents_to_the_prior():
    """The paper's objective and optimizer on a small corpus, and the same without the critic."""
    config, tokens = configs.defaults(), packing.pad(tiny.random_ids(64), 8)
    configs.use_paper_recipe(config, critic_weight=20.0, words=tiny.VOCAB)
    config.backbone.learning_rate = 2e-3
    vae, rng = dataclasses.replace(tiny.AUTHORS, layers=1), np.random.default_rng(0)

    def distance(weight):
        """The energy distance (Szekely and Rizzo, 2013) of the posteriors' draws to the prior's."""
        config.backbone.loss.critic_weight = weight
        trainer = Pretrainer(vae, config.backbone, slots=1)
        state, step = jax.jit(trainer.init)(0), jax.jit(trainer.step)
        for _ in range(400):
            state, _ = step(state, tokens[rng.integers(64, size=(16, trainer.batches_per_step))])
        mean, log_var, _ = forward(vae, state.params, tokens, 1)
        noise, prior = rng.normal(size=(2, 64, 8, 8))
        z, prior = (mean + np.exp(log_var / 2) * noise).reshape(-1, 8), prior.reshape(-1, 8)
        return 2 * cdist(z, prior).mean() - cdist(z, z).mean() - cdist(prior, prior).mean()

    pulled, free = distance(20.0), distance(0.0)
    assert pulled < 0.2 and free > 5 * pulled


@pytest.mark.parametrize("vae", [tiny.AUTHORS, tiny.OURS], ids=["authors", "ours"])
def test_the_authors_choose_a_checkpoint_by_the_posteriors_mean_and_we_by_a_draw(vae):
    both, texts = tiny.backbone_of(vae, tiny.random_params(vae)), ["w1 w2", "w3"]
    of_means = both.dev_figures(texts, both.encode(texts), 0.0)["dev_loss"]
    found = kind.dev_figures(both, both, texts, loss_settings())["dev_loss"]
    assert (found == of_means) == vae.authors_layers
