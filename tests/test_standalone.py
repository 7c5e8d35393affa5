"""`train_plugins` on arrays of one's own, and docs/plugins.md."""

import jax
import numpy as np
import pytest

import ppvae_jax as ppvae
from ppvae_jax.plugins import loss
from tests import tiny

GOOD = np.ones((3, 4))


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch, jax.default_device(jax.devices()[0]):
        patch.chdir(tmp_path_factory.mktemp("page"))
        exec("\n".join(tiny.blocks("plugins.md", "python")), names := {})
    return names


def test_the_page_leads_to_equation_5_and_back_from_orbax(page):
    positive, negative, plugins = page["positive"], page["negative"], page["plugins"]
    assert plugins.names == ["warm", "cold"] and page["new_NxZ"].shape == (100, 32)
    assert {len(x) for x in jax.tree.leaves(plugins.params)} == {2}
    assert page["new_NxZ"].mean() == pytest.approx(-1, abs=0.3)
    assert plugins.sample("warm", 100).mean() == pytest.approx(1, abs=0.3)
    assert positive.kl == pytest.approx(5, abs=0.5) and positive.error < negative.error
    assert np.isclose(page["equation_5"], loss.printed_loss(positive, negative, 5.0, 0.1))
    np.testing.assert_allclose(page["restored_NxZ"], page["new_NxZ"], atol=1e-5)


def test_an_encoders_scale_and_offset_change_nothing_else(page, one_device):
    def trained(scale, offset):
        latents = {name: scale * (v + offset) for name, v in page["latents"].items()}
        plugins = ppvae.train_plugins(latents, steps=20)
        cold = plugins.module.bind(jax.tree.map(lambda x: x[1], plugins.params))
        mean_NxC, _ = cold.encode(latents["cold"])
        return np.hstack([mean_NxC, plugins.sample("cold", 150) / scale - offset])

    np.testing.assert_allclose(trained(1000, 20), trained(0.001, 0), atol=0.001)


@pytest.mark.parametrize(
    ("latents", "cause"),
    [
        ({}, "a dict of arrays"),
        (GOOD, "a dict of arrays"),
        ({"a": GOOD, "b": np.ones((3, 5))}, "'a' has 4 and 'b' has 5"),
        ({"a": GOOD[0]}, r"\['a'\] has the shape \(4,\)"),
        ({"a": GOOD, "b": GOOD[:0]}, r"\['b'\] has the shape \(0, 4\)"),
        ({"a": [[1.0], [np.nan]]}, r"Row 1 of latents\['a'\]"),
        ({"a": [[1e300]]}, "infinite"),
        ({"a": [[1.0], [1.0, 2.0]]}, "real numbers"),
        ({"a": ["Good soup."]}, "real numbers"),
        ({"a": 1j * GOOD}, "real numbers"),
    ],
)
def test_bad_latents_are_refused_by_name(latents, cause):
    with pytest.raises(ppvae.UserError, match=cause):
        ppvae.train_plugins(latents)


def test_sample_refuses_an_unknown_name_and_a_negative_count(page):
    with pytest.raises(ppvae.UserError, match=r"'hot'.*'warm', 'cold'"):
        page["plugins"].sample("hot", 1)
    with pytest.raises(ppvae.UserError, match="n is -1"):
        page["plugins"].sample("cold", -1)
