import dataclasses

import chex
import jax
import numpy as np
import pytest
from scipy.special import expit

from ppvae_jax import config as configs
from ppvae_jax.errors import DivergedError
from ppvae_jax.plugins import gated, loss
from ppvae_jax.plugins.gated import GatedTrainer, GatedVAE
from ppvae_jax.plugins.plugin import Plugin, Sampling
from ppvae_jax.plugins.stack import Stack
from ppvae_jax.plugins.train import Cohort, Task, train_cohort
from ppvae_jax.plugins.vae import PluginVAE, VAETrainer
from ppvae_jax.runtime.loop import RunContext
from ppvae_jax.runtime.mesh import make_mesh
from ppvae_jax.training.plugins import fitted_sampling, settings_for

KEY = jax.random.key(0)
RNG = np.random.default_rng(0)
CONTEXT = RunContext(make_mesh(devices=jax.devices()[:1]))
MODULE = PluginVAE(global_size=6, latent_size=3)
PARAMS = jax.tree.map(
    lambda x: np.float32(RNG.normal(0, 0.2, x.shape)), jax.eval_shape(MODULE.init, KEY, np.zeros(6))
)


def cloud(centre, count):
    return np.float32(centre + 0.5 * np.random.default_rng(count).normal(size=(count, 6)))


TASKS = [
    Task({"a": cloud(-2, 30), "b": cloud(2, 7)}, gamma=0.1),
    Task({"c": cloud(0, 1), "d": cloud(1, 12), "e": cloud(-1, 50)}, gamma=0.003),
    Task({"alone": cloud(3, 9)}, gamma=0.5),
]


def train(cohort, **changes):
    settings = configs.defaults().plugin
    settings.update(dict(steps=40, batch_size=16, latent_size=3, learning_rate=1e-3) | changes)
    return train_cohort(VAETrainer, cohort, settings, CONTEXT)


def mlp(x, name):
    for i, layer in enumerate(PARAMS["params"][name].values()):
        x = (np.where(x > 0, x, 0.3 * x) if i else x) @ layer["kernel"] + layer["bias"]
    return x


def error_and_kl(v, noise):
    mean, log_var = np.split(mlp(v, "encoder"), 2, axis=1)
    error = ((mlp(mean + np.exp(log_var / 2) * noise, "decoder") - v) ** 2).mean()
    return error, 0.5 * (mean**2 + np.exp(log_var) - 1 - log_var).sum(1).mean()


def test_a_plugin_has_the_papers_size():
    shapes = jax.eval_shape(PluginVAE(128, 20).init, KEY, np.zeros(128))
    assert sum(x.size for x in jax.tree.leaves(shapes)) == 22_760


@pytest.mark.parametrize("far", [1.2, 9.0], ids=["under the cap", "over the cap"])
@pytest.mark.parametrize("beta", [0.0, 5.0])
def test_equations_3_and_5_against_numpy(far, beta):
    v, v_negative, gamma = cloud(1, 20), cloud(far, 20), 0.1
    noise = np.array(jax.random.normal(KEY, (20, 3)))
    (error, kl), (error_n, kl_n) = error_and_kl(v, noise), error_and_kl(v_negative, noise)
    assert (error_n > 3 * error) == (far == 9.0)
    positive, negative = (loss.fit(MODULE.bind(PARAMS), x, KEY) for x in (v, v_negative))

    equation_3 = error + abs(kl - beta)
    equation_5 = equation_3 - gamma * (error_n + abs(kl_n - beta))
    capped = equation_3 - gamma * min(error_n, 3 * error) + gamma * abs(kl_n - beta)
    assert loss.single_loss(positive, beta) == pytest.approx(equation_3, rel=1e-5)
    assert loss.printed_loss(positive, negative, beta, gamma) == pytest.approx(equation_5, rel=1e-4)
    assert loss.capped_loss(positive, negative, beta, gamma) == pytest.approx(capped, rel=1e-5)
    authors = error + abs(kl - beta) + gamma * abs(kl_n - beta) - gamma * error_n
    found = loss.objective("uncapped")(positive, negative, beta, gamma)
    assert found == pytest.approx(authors, rel=1e-4)


def test_the_cap_does_not_reward_a_worse_fit_of_the_positives():
    def capped(errors):
        return loss.capped_loss(*(loss.Fit(error, 5.0, None, None) for error in errors), 5.0, 0.1)

    assert jax.grad(capped)(np.array([1.0, 9.0])).tolist() == [1.0, 0.0]


def test_equation_4_takes_the_other_conditions_of_the_task_and_no_more():
    cohort = Cohort.of(TASKS, beta=5.0, seed=0)
    spec = jax.tree.map(lambda x: x[cohort.names.index("d")], cohort.specs)
    assert set(spec.positives(KEY, 2_000).tolist()) == set(range(38, 50))
    assert set(spec.negatives(KEY, 2_000).tolist()) == {37, *range(50, 100)}
    np.testing.assert_array_equal(cohort.latents_NxZ[38:50], TASKS[1].latents["d"])


def test_equation_6_and_our_noise_against_numpy():
    z_key, noise_key = jax.random.split(KEY)
    expected = mlp(np.array(jax.random.normal(z_key, (5, 3))), "decoder")
    np.testing.assert_allclose(Plugin(MODULE, PARAMS).sample(z_key, 5), expected, atol=1e-5)
    ours = Stack.of([Plugin(MODULE, PARAMS, Sampling(scale=0.5, noise=2.0))]).sample(0, KEY, 5)
    noise = jax.random.normal(noise_key, (5, 6))
    np.testing.assert_allclose(ours, expected / 2 + 2 * noise, atol=1e-5)


def test_beta_rises_during_the_first_half():
    betas = [loss.beta_at(step, 5.0, 20_000) for step in (0, 5_000, 10_000, 19_999)]
    assert betas == [0.0, 2.5, 5.0, 5.0]


def test_k_vmapped_plugins_equal_k_single_runs():
    cohort = Cohort.of(TASKS, beta=2.0, seed=0)
    together = train(cohort)
    for i, name in enumerate(cohort.names):
        alone = train(cohort.part(i, 1))
        chex.assert_trees_all_close(alone[name].params, together[name].params, atol=2e-5)
    without_the_first_task = train(Cohort.of(TASKS[1:], beta=2.0, seed=0))
    chex.assert_trees_all_close(without_the_first_task["d"].params, together["d"].params, atol=2e-5)


def test_each_plugin_has_its_own_gamma_and_one_alone_has_no_negatives():
    cohort = Cohort.of(TASKS, beta=2.0, seed=0)
    np.testing.assert_allclose(cohort.specs.gamma, [0.1, 0.1, 0.003, 0.003, 0.003, 0])
    gamma = np.float32([0, *cohort.specs.gamma[1:]])
    changed = train(dataclasses.replace(cohort, specs=cohort.specs._replace(gamma=gamma)))
    single = train(cohort, objective="single")

    def as_single(name):
        return np.allclose(changed[name].sample(KEY, 5), single[name].sample(KEY, 5), atol=1e-5)

    assert [as_single(name) for name in ("a", "b", "alone")] == [True, False, True]


def test_a_sweeps_plugins_equal_those_trained_with_each_value():
    cohort = Cohort.of(TASKS, beta=2.0, seed=0)
    swept = train(cohort.variants({"low": ("b", "beta", 0.5), "none": ("b", "gamma", 0.0)}))
    low = train(Cohort.of(TASKS, beta=0.5, seed=0))["b"]
    none = train(cohort, objective="single")["b"]
    chex.assert_trees_all_close(swept["low"].params, low.params, atol=2e-5)
    chex.assert_trees_all_close(swept["none"].params, none.params, atol=2e-5)
    assert cohort.specs.beta.tolist() == [2.0] * 6


def test_equation_5_as_printed_diverges_with_a_message_that_says_why():
    with pytest.raises(DivergedError, match=r"no lower bound.*objective=capped"):
        train(Cohort.of(TASKS[:1], beta=2.0, seed=0), objective="printed", steps=2_000)


def test_plugins_sample_near_their_own_examples_with_some_spread():
    plugins = train(Cohort.of(TASKS, beta=2.0, seed=0), steps=1_000)
    for name, centre in (("a", -2), ("b", 2), ("alone", 3)):
        samples = plugins[name].sample(KEY, 500)
        assert samples.mean() == pytest.approx(centre, abs=0.4)
        assert samples.std(axis=0).mean() > 0.1


POOL = np.concat([cloud(-2, 100), cloud(0, 101), cloud(2, 102)])


def train_gated(tasks, **changes):
    settings = settings_for({})
    settings.update(dict(steps=300, batch_size=16, latent_size=3, gate_noise=0.5) | changes)
    return train_cohort(GatedTrainer, Cohort.of(tasks, 2.0, 0, POOL), settings, CONTEXT)


def test_the_gates_loss_against_numpy():
    class Sum:
        score = staticmethod(lambda v: v.sum(axis=-1))

    batches, noise = (cloud(0.2, 9), cloud(-0.1, 9), cloud(0, 9)), cloud(0.1, 9)[::-1]
    yes, no, unknown = (expit((batch + noise).sum(1)) for batch in batches)
    verdict = expit(2 * batches[2].sum(1))
    labelled = np.log(yes) + 0.8 * np.log(1 - no) + 0.2 * np.log(1 - unknown)
    own = verdict * np.log(unknown) + (1 - verdict) * np.log(1 - unknown)
    ours = gated.gate_loss(Sum, batches, noise, 0.8, 0.5)
    assert ours == pytest.approx(-(labelled + 0.5 * own).mean(), rel=1e-5)


@pytest.mark.parametrize("negatives", [True, False])
def test_a_gate_finds_a_condition_that_lies_between_others(negatives):
    latents = {"middle": cloud(0, 20), "rest": np.concat([cloud(-2, 10), cloud(2, 11)])}
    plugin = train_gated([Task(latents, gamma=0.1 * negatives)])["middle"]
    assert isinstance(plugin.module, GatedVAE)
    settings = settings_for({}).sampling
    settings.update(strictness=0.25, most_scale=1.2, scale=0.5)
    found = [fitted_sampling(plugin, latents["middle"], n, settings) for n in (0, 2, 16, 99)]
    assert [sampling.scale for sampling in found] == [0.5, 0.5, 1, 1.2]
    margin = found[0].margin
    assert (plugin.score(latents["middle"]) > margin).sum() == 15
    low, middle, high = (np.mean(plugin.score(cloud(c, 1_500)) > 0) for c in (-2, 0, 2))
    assert middle > 0.9 and max(low, high) < 0.05


def test_a_gate_uses_its_own_tasks_negatives_and_only_if_gamma_allows():
    def scores(gamma, other, *more):
        task = Task({"a": cloud(0, 20), "b": cloud(other, 20)}, gamma)
        return train_gated([*more, task])["a"].score(POOL)

    np.testing.assert_allclose(scores(0.0, 2), scores(0.0, -2), atol=1e-3)
    np.testing.assert_allclose(scores(0.1, 2), scores(0.1, 2, TASKS[2]), atol=1e-2)
    assert abs(scores(0.1, 2) - scores(0.1, -2)).max() > 1


def test_a_gate_is_the_same_beside_a_task_of_many_conditions():
    small, large = TASKS[0], Task({"x": cloud(0, 5)}, 1.0, [cloud(1, 6)] * 8)
    together = train_gated([large, small], steps=20)
    assert list(together) == ["x", "a", "b"]
    for task, name in ((small, "b"), (large, "x")):
        apart = train_gated([task], steps=20)
        chex.assert_trees_all_close(apart[name].params, together[name].params, atol=2e-5)


def test_a_gate_with_many_rivals_learns_from_the_nearest():
    class Sum:
        score = staticmethod(lambda v: v.sum(axis=-1))

    drawn = np.float32([[1, 1], [0, 3], [5, 0], [0, 0], [-1, 0], [-3, 0]])
    assert gated.hardest(Sum, drawn, 2).tolist() == [[5, 0], [0, 0]]
    far = [cloud(-3, 20 + i) for i in range(38)]
    cohort = Cohort.of([Task({"a": cloud(0, 20)}, 1.0, [cloud(0.7, 19), *far])], 2.0, 0, POOL)
    settings, wrong = settings_for({}), []
    settings.update(steps=300, batch_size=16, latent_size=3, self_training=0.0)
    for each in (cohort, dataclasses.replace(cohort, rivals=[2])):
        plugin = train_cohort(GatedTrainer, each, settings, CONTEXT)["a"]
        wrong.append(np.mean(plugin.score(cloud(0.7, 500)) > 0))
    assert wrong[0] < wrong[1] / 2, wrong
