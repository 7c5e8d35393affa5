"""The Python API, and the commands and code of its two pages."""

import json
import random
import re
import shlex
import socket
import subprocess
import sys

import numpy as np
import pytest

import ppvae_jax as ppvae
from ppvae_jax import config as configs
from ppvae_jax import tuning
from ppvae_jax.data.tokenizer import Tokenizer
from ppvae_jax.errors import Interrupted
from ppvae_jax.runtime import files, mesh
from ppvae_jax.runtime.checkpoints import History
from ppvae_jax.storage import folders
from ppvae_jax.storage.condition import Condition
from ppvae_jax.storage.store import Store
from ppvae_jax.tools import cli
from ppvae_jax.tools.pretrain import budget, pretraining
from ppvae_jax.training import checks
from tests import tiny

pytestmark = pytest.mark.usefixtures("one_device")


@pytest.fixture
def model(finished):
    return ppvae.load(finished.workdir / "model")


def test_the_guides_commands_run_as_written(finished, recombiner, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shipped = ppvae.data.shipped.models() | {"yelp": finished.workdir / "model"}
    monkeypatch.setattr(ppvae.data.shipped, "models", lambda: shipped)
    monkeypatch.setattr(tuning, "FEW_TEXTS", 100)  # So `pretrain` starts from nothing,
    monkeypatch.setattr(budget, "steps_until", lambda *_: 200)  # and needs none of its minutes.
    rows = random.Random(0).sample(tiny.intents(), 250)
    tiny.write_table("intents.csv", rows, ("text", "category"))
    tiny.write_table("test.csv", tiny.intents()[::9])
    (tmp_path / "urgent.txt").write_text("\n".join(t for t, _ in tiny.intents() if " now " in t))
    (tmp_path / "reviews.txt").write_text("The soup was cold.\n")
    for line in "".join(tiny.blocks("guide.md", "sh")).splitlines():
        cli.main(shlex.split(line)[1:])

    inputs, own = set(ppvae.read_table("intents.csv").texts), ppvae.load("own")
    new, more = (ppvae.read_table(name).by_label() for name in ("new.csv", "more.csv"))
    filled, scored = ppvae.read_table("train.xlsx").by_label(), ppvae.read_table("scored.csv")
    assert list(map(len, filled.values())) == [150, 150]
    assert Store.open("bank").names("plugins") == ["card_arrival", "fees"]
    assert np.mean(np.array(scored.labels) == [label for _, label in rows]) > 0.9
    trained = {name: own.generate(name, 50, unique=True, novel=True) for name in new}
    # The stand-in for english's decoder often skips a word.
    for made, count, least in ((new, 50, 25), (more, 20, 10), (trained, 50, 45)):
        assert [len(set(texts) - inputs) for texts in made.values()] == [count, count]
        assert sum("card" in text for text in made["card_arrival"]) > least
        assert sum("fee" in text for text in made["fees"]) > least
    assert any("the ATM." in text for text in trained["fees"])
    folders = [path.name for path in sorted(tmp_path.iterdir()) if path.is_dir()]
    assert folders == ["bank", "own", "parcel", "theirs"]
    assert Store.open("theirs").names("plugins") == ["card_arrival"]


def test_examples_in_words_that_the_backbone_lacks_get_a_warning(model):
    warnings = model.plug({"fees": [text for text, _ in tiny.intents()[:20]]})["fees"].warnings
    assert "does not know many of the examples' words" in " ".join(warnings)


def test_the_api_pages_code_runs_as_written(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec("".join(tiny.blocks("api.md", "python")), names := {})
    assert names["logits"].argmax(-1).tolist() == names["ids"].tolist()
    model, saved = names["model"], ppvae.load("my-model")
    assert saved.conditions == sorted(["question", *ppvae.load("yelp").conditions])
    assert saved.generate("question") == model.generate("question")
    assert sum(text.endswith("?") for text in saved.generate("question", 20)) >= 15
    assert model.decode(model.encode(["We waited 45 minutes."]), raw=True) == [
        "we waited _num_ minutes ."
    ]


def test_pretraining_resumes_with_its_stored_steps_and_keeps_a_users_files(
    tmp_path, monkeypatch, capsys
):
    def interrupted(self, step, *rest):
        assert 0 < step < 60
        save(self, step, *rest)
        raise Interrupted(2)

    def small(*arguments):
        config = sized_config(*arguments)
        config.backbone.model.update(tiny.MODEL, layers=1)
        config.backbone.update(batch_size=16, vocab_size=500)
        return config

    sized_config = budget.sized_config
    monkeypatch.setattr(budget, "sized_config", small)
    texts, save = [text for text, _ in random.Random(0).sample(tiny.intents(), 250)], History.save
    with monkeypatch.context() as patch, pytest.raises(Interrupted):
        patch.setattr(budget, "steps_until", lambda *_: 60)
        patch.setattr(History, "save", interrupted)
        ppvae.pretrain(texts, tmp_path / "cut", backbone="scratch")
    monkeypatch.setattr(budget, "steps_until", lambda *_: pytest.fail("It planned again."))
    resumed = ppvae.pretrain(texts, tmp_path / "cut", backbone="scratch")
    (tmp_path / "cut/notes.txt").write_text("mine")
    with pytest.raises(ppvae.UserError, match="--force"):
        ppvae.pretrain(texts, tmp_path / "cut", backbone="scratch")
    (tmp_path / "cut.training-other").mkdir()
    whole = ppvae.pretrain(texts, tmp_path / "cut", backbone="scratch", steps=60, force=True)
    np.testing.assert_array_equal(resumed.encode(texts), whole.encode(texts))
    assert (tmp_path / "cut/notes.txt").read_text() == "mine"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["cut", "cut.training-other"]
    assert "cut.training-other is of a run with other" in capsys.readouterr().err


def test_pretraining_into_a_bucket_is_refused_at_once(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("It used the network."))
    monkeypatch.setattr(Store, "exists", lambda *_: pytest.fail("It looked into the bucket."))
    monkeypatch.setattr(folders, "place_for", lambda *_: pytest.fail("It looked into the bucket."))
    monkeypatch.setattr(pretraining, "training_mesh", lambda: pytest.fail("It trained."))
    (tmp_path / "texts.txt").write_text("\n".join(text for text, _ in tiny.intents()))
    with pytest.raises(SystemExit, match="2"):
        cli.main(["pretrain", str(tmp_path / "texts.txt"), "--out", "gs://bucket/model"])
    assert "Name a folder on a disk" in capsys.readouterr().err


def test_long_texts_are_split_or_dropped_and_counted(capsys):
    texts = ["A b.", "A. B a! A b a b a b a", "b b b b b b"]
    tokenizer = Tokenizer.of_words(texts, 9)
    assert sorted(pretraining._fitted(texts, tokenizer, 4, False, 0)) == ["A b.", "A.", "B a!"]
    assert re.search("2 texts .* 4 sentences. Of those, 2 ", capsys.readouterr().err)
    assert pretraining._fitted(texts, tokenizer, 4, True, 0) == ["A b."]


def test_the_backbone_grows_with_text_and_time():
    def width(sentences, minutes):
        texts = ["the soup was cold and the bread was stale ."] * sentences
        return budget.sized_config(
            "scratch", texts, minutes, mesh.make_mesh(), 0
        ).backbone.model.width

    assert [width(500, 99), width(10**4, 99), width(10**5, 99)] == [64, 128, 192]
    assert [width(10**5, 1), width(10**5, 15)] == [64, 128]


def test_separation_is_chance_for_random_labels_and_none_for_too_few():
    rng = np.random.default_rng(0)
    latents = {name: rng.normal(size=(n, 64)) for name, n in dict(a=200, b=200, c=30, d=4).items()}
    latents["c"][:, 0] += 4
    found = checks.separation(latents, [], np.empty((0, 64)))
    assert abs(found["a"] - 0.5) < 0.12 and found["c"] > 0.95 and found["d"] is None
    assert checks.separation({"c": latents["c"]}, [], latents["a"])["c"] > 0.95


def test_an_older_condition_serves_as_negatives_and_saving_replaces_only_if_forced(model, tmp_path):
    model.save(tmp_path / "m")
    examples = {"Short": [f"the {thing} was cold ." for thing in tiny.THINGS] * 9 + ["x" * 3_000]}
    report = model.plug(examples, negatives=["positive"])["short"]
    assert (report.examples, report.used, report.warnings) == (73, 8, ())
    assert report.separation > 0.9
    with pytest.raises(ppvae.UserError, match="already has 'short'"):
        model.save(tmp_path / "m")
    model.save(tmp_path / "m", force=True)
    model.save(tmp_path / "m")
    texts = ppvae.load(tmp_path / "m").generate("short", 20)
    assert not any(word in text for text in texts for word in tiny.OPINIONS["positive"])


def test_only_conditions_that_differ_in_length_keep_its_range(model, tmp_path):
    texts = {n: [f"{a} {b}" + " tea" * n for a in tiny.THINGS for b in tiny.THINGS] for n in (0, 4)}
    model.plug({"a": texts[0], "b": texts[4], "c": [f"{t}s" for t in texts[0] + texts[4]]})
    model.save(tmp_path / "m")
    lengths = [Condition.load(Store.open(tmp_path / "m"), name).lengths for name in "abc"]
    assert lengths == [(0, 2), (6, 2_000), None]


def test_an_unplugged_condition_leaves_only_the_models_own_folder_when_it_is_saved(workdir):
    model, other = ppvae.load(workdir / "model"), workdir / "other"
    model.save(other)
    model.unplug(["Long", "short"])
    assert model.conditions == ["negative", "positive"]
    model.save(other)
    assert (
        len(Store.open(other).names("plugins")) == 4 == len(list(workdir.glob("model/plugins/*")))
    )
    model.save(workdir / "model")
    assert Store.open(workdir / "model").names("plugins") == model.conditions


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda m: m.encode("one string"), "list of strings"),
        (lambda m: m.encode([None]), "Expected a text"),
        (lambda m: m.encode(["x" * 2_001]), "limit is 2,000"),
        (lambda m: m.decode(np.zeros(16)), r"shape \(N, 16\)"),
        (lambda m: m.stream(n=-1), "whole number"),
        (lambda m: m.generate(filters=[lambda texts: True]), "a verdict for each"),
        (lambda m: m.plug({}), "0 conditions"),
        (lambda m: m.plug({"a": [" "]}), "'a' has no example"),
        (lambda m: m.plug({"a": ["x"], "A ": ["y"]}), "differ only in case"),
        (lambda m: m.plug({"a": ["x"]}, negatives=["happy"]), "It has: long, negative"),
        (lambda m: m.save("yelp"), "read-only"),
        (lambda m: ppvae.pretrain(["same"] * 500, "/no/model"), "1 usable texts are too few"),
    ],
)
def test_a_mistake_is_named(model, call, cause):
    with pytest.raises(ppvae.UserError, match=cause):
        call(model)


def test_importing_the_package_and_its_parser_starts_no_jax():
    code = "import sys, json, ppvae_jax.tools.cli.parser; print(json.dumps(list(sys.modules)))"
    modules = subprocess.check_output([sys.executable, "-c", code], cwd=tiny.ROOT)
    assert "jax" not in json.loads(modules)


def test_pretraining_finds_the_checkpoints_of_the_first_release():
    """The hashes are those of its configs, by its own code."""
    config = configs.defaults()
    assert files.fingerprint(budget.as_stamped(config)) == "f10c5f8f35158b91"
    configs.use_language_model(config)
    assert files.fingerprint(budget.as_stamped(config)) == "faba59db155bb540"
