"""Every later version must open these folders. Never write them again: add others beside them.

They learned from `tiny.intents`. Their published models are tiny random ones, in `weights`.
"""

import json
import shutil
import types

import numpy as np
import pytest

import ppvae_jax as ppvae
from ppvae_jax.config import load
from ppvae_jax.data import shipped
from ppvae_jax.data.words import sentence_of
from ppvae_jax.evaluation.judge import Judge
from ppvae_jax.runtime import checkpoints, files
from ppvae_jax.storage.condition import Condition
from ppvae_jax.storage.migrations import FORMAT_VERSION
from ppvae_jax.storage.reviews import Review
from ppvae_jax.storage.store import Store
from ppvae_jax.tools import cli
from ppvae_jax.training.backbones import recipe_of
from tests import disk, tiny

RECORDED = json.loads((disk.FIXTURES / "recorded.json").read_text())
RECORDED_2 = json.loads((disk.FIXTURES_2 / "recorded.json").read_text("utf-8"))


@pytest.mark.parametrize("kind", ["scratch", "lm", "english"])
def test_a_folder_of_version_2_gives_its_latents_scores_and_texts(
    kind, one_device, recombiner, monkeypatch
):
    monkeypatch.setenv("PPVAE_WEIGHTS", str(disk.FIXTURES_2 / "weights"))
    model, recorded = ppvae.load(disk.FIXTURES_2 / kind), RECORDED_2[kind]
    np.testing.assert_allclose(model.encode(recorded["texts"]), recorded["latents"], atol=1e-3)
    assert model.conditions == recorded["conditions"]
    scores = [[label, pytest.approx(sure, abs=1e-3)] for label, sure in recorded["scores"]]
    assert list(map(list, model.score(recorded["texts"]))) == scores
    if "rebuilt" in recorded:
        assert model.decode(recorded["latents"]) == recorded["rebuilt"]
    assert sum("fee" in text for text in model.generate("fees", 10)) >= 7


def test_a_reviewed_folder_of_version_2_has_its_examples_its_rows_and_what_they_taught(tmp_path):
    folder, recorded = shutil.copytree(disk.FIXTURES_2 / "english", tmp_path / "m"), RECORDED_2
    for name, kept in recorded["english"]["plugins"].items():
        plugin = Condition.load(Store.open(folder), name)
        assert list(plugin.prompt.texts) == kept["texts"]
        assert plugin.prompt.description == kept["description"]
        assert np.abs(plugin.preference).sum() == pytest.approx(kept["taste"], abs=1e-3)
    review = Review(folder)
    assert [[r.text, r.label, r.verdict] for r in review.rows()] == recorded["english"]["rows"]
    assert review.unlearned()[0] == ["fees"]  # Its last decision came after the last learning.


@pytest.mark.parametrize("kind", ["scratch", "lm"])
def test_a_folder_of_version_1_gives_its_latents_and_their_greedy_texts(
    kind, one_device, monkeypatch
):
    monkeypatch.setenv("PPVAE_WEIGHTS", str(disk.FIXTURES / "weights"))
    model, recorded = ppvae.load(disk.FIXTURES / kind), RECORDED[kind]
    np.testing.assert_allclose(model.encode(recorded["texts"]), recorded["latents"], atol=1e-3)
    assert model.decode(recorded["latents"]) == recorded["rebuilt"]
    assert model.conditions == list(recorded["generated"])
    for name in model.conditions:
        word = {"card_arrival": "card", "fees": "fee"}[name]
        assert sum(word in text for text in model.generate(name, 10)) >= 9


@pytest.mark.parametrize("kind", ["scratch", "lm"])
def test_a_folder_of_version_1_takes_a_plugin_and_is_copied(
    kind, one_device, tmp_path, monkeypatch
):
    monkeypatch.setenv("PPVAE_WEIGHTS", str(disk.FIXTURES / "weights"))
    old, copy, recorded = disk.model_copy(tmp_path, kind), tmp_path / "copy", RECORDED[kind]
    before, manifest = disk.parts(old), (old / "manifest.json").read_bytes()
    (tmp_path / "atm.txt").write_text("\n".join(t for t, _ in tiny.intents()[::5] if "ATM" in t))
    cli.main(["plug", str(old), str(tmp_path / "atm.txt")])
    assert disk.parts(old).items() > before.items()
    assert (old / "manifest.json").read_bytes() == manifest

    learned = {"atm": Condition.load(Store.open(old), "atm")}
    monkeypatch.setattr("ppvae_jax.training.plugging.plug", lambda *_, **__: (learned, {}))
    for _ in range(2):  # The second time, it finds the copy to be of this very backbone.
        cli.main(["plug", str(copy), str(tmp_path / "atm.txt"), "--from", str(old)])
    assert json.loads((copy / "manifest.json").read_text())["format_version"] == FORMAT_VERSION
    model = ppvae.load(copy)
    np.testing.assert_allclose(model.encode(recorded["texts"]), recorded["latents"], atol=1e-3)
    assert model.decode(recorded["latents"]) == recorded["rebuilt"]
    assert model.conditions == ["atm", *recorded["generated"]]
    assert model.generate("fees") == ppvae.load(old).generate("fees")


def test_a_folder_of_the_first_paper_recipe_gives_its_latents_and_their_greedy_texts(one_device):
    """It has an MLP in each block, and whole words with no start token."""
    folder = disk.FIXTURES.with_name("format-1-paper")
    model = ppvae.load(folder / "model")
    recorded = json.loads((folder / "recorded.json").read_text())
    np.testing.assert_allclose(model.encode(recorded["texts"]), recorded["latents"], atol=1e-3)
    assert model.decode(recorded["latents"]) == recorded["rebuilt"]


@pytest.mark.parametrize("name", shipped.models())
def test_a_scratch_config_keeps_the_stamp_that_its_workdirs_of_version_1_have(name):
    recipe = Store.open(name).manifest["recipe"]
    corpus = types.SimpleNamespace(
        fingerprint=recipe["corpus_fingerprint"], size=lambda _: recipe["train_sentences"]
    )
    assert recipe_of(corpus, load(f"configs/{name}_scratch.py"))["stamp"] == recipe["stamp"]


def test_a_judge_of_version_1_tells_its_conditions_apart():
    judge = Judge.load(Store.open(disk.FIXTURES / "scratch"), "label")
    verdicts = judge.classify(list(map(sentence_of, RECORDED["scratch"]["texts"])))
    assert [judge.conditions[i] for i in verdicts] == ["fees", "card_arrival", "fees"]


@pytest.mark.parametrize("folder", shipped.models().values(), ids=shipped.models())
def test_a_shipped_model_has_its_checksums_and_they_hold(folder):
    found = list(files.absolute(folder).glob("*s/*"))
    assert len(disk.parts(folder)) == 1 + len(found)
    assert all("checksum" in checkpoints.metadata(part) for part in found)
    assert "checksum" in json.loads((folder / "manifest.json").read_text())
