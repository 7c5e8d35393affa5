"""What a researcher can add without changing the package: docs/extending.md, and a backbone."""

import csv
import dataclasses
import json
import shlex
import sys

import numpy as np
import pytest

import ppvae_jax as ppvae
from ppvae_jax import config as configs
from ppvae_jax.backbone import kinds
from ppvae_jax.backbone.protocols import BatchSizes, Coverage, Stored, Summary
from ppvae_jax.data.hashes import hash_set
from ppvae_jax.experiment.inputs import gather
from ppvae_jax.experiment.run import run
from ppvae_jax.runtime import files
from ppvae_jax.storage.store import Store
from ppvae_jax.validation import validate
from tests import tiny

pytestmark = pytest.mark.usefixtures("one_device", "no_pictures")
OBJECTIVE, FILTER, SCORES = tiny.blocks("extending.md", "python")


def test_an_objective_of_ones_own_trains_the_plugins(config_file, workdir, tmp_path, monkeypatch):
    (tmp_path / "mine.py").write_text(OBJECTIVE)
    monkeypatch.syspath_prepend(tmp_path)
    config, before = configs.load(config_file), (workdir / "samples/ppvae/long.txt").read_text()
    (command,) = tiny.blocks("extending.md", "sh")
    config.plugin.objective = shlex.split(command)[-1].removeprefix("--config.plugin.objective=")
    rows = run(config, workdir)["rows"]
    del sys.modules["mine"]
    assert all(row["accuracy"] > 0.8 for row in rows)
    assert (workdir / "samples/ppvae/long.txt").read_text() != before
    config.plugin.objective = "mine:mistyped"
    with pytest.raises(ppvae.UserError, match=r"Cannot import .* mine:mistyped"):
        run(config, workdir)


def test_the_config_of_a_condition_of_ones_own_is_accepted(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.py").write_text(*tiny.blocks("extending.md", "py"))
    (tmp_path / "examples").mkdir()
    examples = {"question": ["Is it open?"], "statement": ["It is open."]}
    for name, texts in examples.items():
        (tmp_path / f"examples/{name}.txt").write_text(*texts)
    validate(config := configs.load("mine.py"))
    assert gather(config).examples == {0: examples}
    assert "conditions of mood, so its accuracy is blank" in capsys.readouterr().err


def test_a_filter_of_ones_own_holds_for_every_text():
    exec(FILTER, names := {})
    texts, plain = names["texts"], names["model"].generate("negative", 5)
    assert len(texts) == 5 and all(names["about_food"](texts))
    assert not all(names["about_food"](plain))


def test_another_systems_samples_are_scored_as_ours_are(config_file, finished):
    exec(SCORES, names := {})
    assert names["row"]["accuracy"] == 0.75

    config = configs.load(config_file)
    config.backbone.restore = str(finished.workdir / "model")
    samples = {p.stem: p.read_text().splitlines() for p in finished.workdir.glob("*/ours/*.txt")}
    scores = ppvae.score_samples(samples, config)
    rows = json.loads((finished.workdir / "results.json").read_text())["rows"]
    ours = {row["task"]: row for row in rows if row["method"] == "ours"}
    assert scores == {task: {key: ours[task][key] for key in scores[task]} for task in ours}
    with pytest.raises(ppvae.UserError, match="Cannot score 'happy'"):
        ppvae.score_samples({"happy": ["Yes."]}, config)


@dataclasses.dataclass
class Slots:
    """A kind's encoder and decoder, with no Flax in them. A text has one word from each slot."""

    words_SxK: np.ndarray
    batch_sizes = BatchSizes(64, 1_024)
    semantic, reads_its_ids, reach = False, False, 0.0

    def needs(self, prompt):
        return None

    @classmethod
    def restore(cls, stored, mesh, precision):
        both = cls(np.array(json.loads(stored.tokenizer_json)))
        return both, both, Summary(stored.arrays["pool"], hash_set([]), hash_set([]))

    @property
    def latent_size(self):
        return self.words_SxK.size

    def encode(self, texts):
        present = [np.isin(self.words_SxK, text.split()) for text in texts]
        return 2 * np.float32(present).reshape(len(texts), self.latent_size)

    def decode(self, batch, strategy):
        picks = batch.z_NxZ.reshape(-1, *self.words_SxK.shape).argmax(axis=2)
        return [" ".join(self.words_SxK[range(len(row)), row]) for row in picks]

    def coverage(self, texts):
        return Coverage(np.full(len(texts), 0.5), *np.zeros((2, len(texts))))


def test_a_new_kind_of_backbone_needs_no_change_to_the_package(tmp_path, monkeypatch):
    words = [["my", "our", "his", "her"], ["old", "new", "big", "odd"], tiny.THINGS[:4]]
    words.append(["pleased", "charmed", "annoyed", "bored"])
    toy, rng = Slots(np.array(words)), np.random.default_rng(0)
    texts = [" ".join(map(rng.choice, words)) for _ in range(200)]
    recipe = {"stamp": "toy", "train_sentences": 0}
    recipe["backbone"] = {"max_tokens": 4, "steps": 0, "model": {}, "loss": {"blur_share": 0}}
    stored = Stored(
        {"kind": "slots", "recipe": recipe}, json.dumps(words), {"pool": toy.encode(texts)}
    )
    Store.create(files.absolute(tmp_path / "model"), stored)
    monkeypatch.setitem(kinds.KINDS, "slots", Slots)

    def label(text):
        return "glad" if text.endswith(("pleased", "charmed")) else "cross"

    examples = {name: [t for t in texts[:40] if label(t) == name] for name in ("glad", "cross")}
    model = ppvae.load(tmp_path / "model")
    model.plug(examples)
    assert set(map(label, model.generate("glad", 20, unique=True))) == {"glad"}

    for name, new in ppvae.augment(examples, 5, model=model).texts.items():
        assert list(map(label, set(new) - set(examples[name]))) == [name] * 5

    with open(tmp_path / "t.csv", "w", newline="") as file:
        csv.writer(file).writerows([("text", "label"), *((t, label(t)) for t in texts)])
    config = configs.load(tiny.ROOT / "configs/custom.py")
    config.update(samples=20, methods=("ours",))
    config.data.file, config.backbone.restore = str(tmp_path / "t.csv"), str(tmp_path / "model")
    config.judge.update(width=8, filters=16, steps=100, batch_size=32, learning_rate=0.02)
    assert run(config, tmp_path / "run")["rows"][0]["accuracy"] > 0.9
    assert ppvae.load(tmp_path / "run/model").conditions == ["cross", "glad"]
