"""The language-model backbone and `augment`, on the stand-ins of tiny_lm.py."""

import csv
import difflib
import itertools
import json
import random
import re
import shutil

import jax
import numpy as np
import pytest

import ppvae_jax as ppvae
from ppvae_jax import config as configs
from ppvae_jax.backbone.lm import modules
from ppvae_jax.backbone.optimizer import schedule
from ppvae_jax.backbone.published import hub, llama
from ppvae_jax.data import packing, words
from ppvae_jax.data.tokenizer import END
from ppvae_jax.experiment.run import run
from ppvae_jax.generation import scoring
from ppvae_jax.generation.copies import Originals
from ppvae_jax.generation.rows import new_rows
from ppvae_jax.plugins.gated import GatedVAE
from ppvae_jax.plugins.plugin import Plugin, Sampling
from ppvae_jax.plugins.stack import Stack
from ppvae_jax.runtime import checkpoints, files
from ppvae_jax.storage.condition import Condition
from ppvae_jax.tables.corpus import OwnCorpus
from ppvae_jax.tools import cli
from ppvae_jax.tools.augment import augmenting
from ppvae_jax.tools.pretrain import budget, language
from ppvae_jax.training import backbones, plugging
from tests import tiny

pytestmark = pytest.mark.usefixtures("one_device")
ROWS = random.Random(0).sample(tiny.intents(), 60)


@pytest.fixture(scope="module", autouse=True)
def haste():
    """Random weights have far more to learn than published ones."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("ppvae_jax.backbone.lm.step.schedule", lambda rate, n: schedule(8 * rate, n))
        yield


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("lm") / "model"
    with jax.default_device(jax.devices()[0]):
        ppvae.pretrain([text for text, _ in tiny.intents()[::3]], path, steps=250)
    return path


def test_the_folder_holds_what_was_trained_and_refuses_other_weights(
    folder, weights, tmp_path, monkeypatch
):
    arrays, _ = checkpoints.load(files.absolute(folder / "backbone"))
    assert set(arrays) == {"params", "fitted", "summary"}
    assert str(weights) not in (folder / "manifest.json").read_text()
    shutil.copytree(weights, tmp_path / "other")
    with open(tmp_path / "other/SmolLM2-135M/model.safetensors", "r+b") as file:
        file.seek(-1, 2), file.write(b"\0")
    monkeypatch.setenv("PPVAE_WEIGHTS", str(tmp_path / "other"))
    with pytest.raises(ppvae.UserError, match="not the file of HuggingFaceTB/SmolLM2-135M"):
        ppvae.load(folder).generate()


def test_it_reads_and_writes_text_as_it_is_typed(folder):
    model, text = ppvae.load(folder), "AT&T: {Name}, a@b.io"
    tokenizer = model._backbone.decoder.tokenizer
    texts = [text, "Don't mail Jo.Li+1@x.co.uk, or see https://x.io/A?b=1 (iPhone, $3.50)!"]
    assert tokenizer.decode(model.tokenize(texts)) == texts
    for part in ("AT&T", "{Name}", "a@b.io"):
        assert model.generate(n=1, begin=part)[0].startswith(part)
    texts = model.generate(n=20, begin="We  wonder wh")  # It has only ever seen that go on.
    assert all(re.match(r"We  wonder wh\b", text) for text in texts)


def test_the_stamp_is_of_the_published_files_and_not_of_their_commit(monkeypatch):
    def stamp(**changes):
        monkeypatch.setattr(hub, "pin", lambda name: pin(name) | changes)
        return backbones.recipe_of(OwnCorpus.unlabelled(["a"]), config)["stamp"]

    config, pin = configs.load(tiny.ROOT / "configs/custom_lm.py"), hub.pin
    assert stamp(revision="a" * 40) == stamp(revision=None) != stamp(sha256={})


def test_cached_decoding_equals_packed_rows(folder, monkeypatch):
    monkeypatch.setattr(llama, "_cpu_has_bfloat16", lambda: False)
    model = ppvae.load(folder)
    texts = [text for text, _ in ROWS[:2]]
    ids, z, vae = model.tokenize(texts), model.encode(texts), model.module.bind(model.params)
    row = packing.pad([ids[0] + ids[1]], 40)
    packed = jax.jit(lambda: vae.predict(row, ppvae.Layout.of(row, 2), z[None]))()[0, len(ids[0]) :]
    step, caches = jax.jit(lambda *inputs: vae.decode_step(*inputs)), vae.empty_caches(1, 20)
    for i, previous in enumerate([END, *ids[1][:-1]]):
        logits, caches = step(np.array([previous]), np.array([i]), z[1:], caches)
        np.testing.assert_allclose(logits[0], packed[i], atol=1e-3)


def test_latents_have_a_mean_square_of_one_and_keep_their_nearness_to_words():
    rng = np.random.default_rng(0)
    sentences, vocabulary = 3 + rng.normal(size=(2_000, 4)) * [9, 4, 1, 0], rng.normal(size=(50, 4))
    fitted = modules.fit(sentences, vocabulary, 3)
    z = modules.project(sentences, fitted)
    assert np.mean(z**2) == pytest.approx(1, abs=0.01)
    np.testing.assert_allclose(z.std(0) / z.std(0)[0], [1, 2, 3], rtol=0.08)
    exact = (sentences - sentences.mean(0)) @ vocabulary.T
    np.testing.assert_allclose(z @ fitted["words_VxZ"].T, exact / exact.std(), atol=0.01)


def test_plugins_and_every_way_to_decode_work_on_it(folder):
    model = ppvae.load(folder)
    model.plug(
        {name: [t for t, label in ROWS if label == name] for name in ("card_arrival", "fees")}
    )
    assert sum("fee came" in text for text in model.generate("fees", 20)) >= 18
    assert model.generate("fees", 5) != model.generate("fees", 5, temperature=0)
    texts = model.generate("card_arrival", 3, begin="They want", beams=2)
    assert all(text.startswith("They want") and "card" in text for text in texts)
    assert sum("fee" in text for text in model.generate(n=20, exclude="fees")) <= 2
    ((text, outcome),) = model.edit(["We wonder why a fee came today abroad."], "card_arrival")
    assert outcome == "rewritten" and "card" in text and text.startswith("We wonder")


@tiny.large
def test_the_main_job_runs_on_a_gpt2_and_refuses_the_baselines(tmp_path):
    tiny.write_table(tmp_path / "t.csv", tiny.intents())
    config = configs.load(tiny.ROOT / "configs/custom_lm.py")
    config.samples, config.backbone.steps, config.backbone.base.decoder = 30, 200, hub.DISTILGPT2
    config.data.update(file=str(tmp_path / "t.csv"), cache=str(tmp_path / "cache"))
    config.judge.update(width=8, filters=16, steps=100, batch_size=32, learning_rate=0.02)
    assert run(config, tmp_path / "run")["rows"][0]["accuracy"] > 0.9
    assert ppvae.load(tmp_path / "run/model").conditions == ["card_arrival", "fees"]
    config.methods = ("s-vae",)
    with pytest.raises(ppvae.UserError, match="has s-vae, which trains"):
        run(config, tmp_path / "run")


def test_augment_writes_the_inputs_columns_and_says_what_fell_short(folder, tmp_path, capsys):
    with open(tmp_path / "in.csv", "w", newline="") as file:
        csv.writer(file).writerows([("intent", "message"), *(row[::-1] for row in ROWS)])
    command = ["augment", str(tmp_path / "in.csv"), "--from", str(folder), "--out"]
    cli.main([*command, str(tmp_path / "a.jsonl"), "--per-label", "8"])
    rows = list(map(json.loads, (tmp_path / "a.jsonl").read_text().splitlines()))
    assert [list(row) for row in rows] == [["message", "intent", "generated", "confidence"]] * 16
    assert sum(("fee" in row["message"]) == (row["intent"] == "fees") for row in rows) >= 15
    assert len({row["message"] for row in rows} - {text for text, _ in ROWS}) == 16
    assert "Short" not in capsys.readouterr().err
    cli.main([*command, str(tmp_path / "b.csv"), "--per-label", "5000", "--minutes", "0.001"])
    assert "Short of 5,000 rows: " in capsys.readouterr().err


def test_augment_trains_a_backbone_of_its_own_and_leaves_only_the_rows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(budget, "steps_until", lambda *_: 200)
    tiny.write_table("in.csv", tiny.intents()[::3])
    cli.main(["augment", "in.csv", "--backbone=lm", "--per-label=8", "--out=new.csv"])
    made = ppvae.read_table("new.csv").by_label()
    for label, word in (("card_arrival", "card"), ("fees", "fee")):  # Most drafts are near-copies.
        assert sum(word in text for text in made[label]) > len(made[label]) / 2
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in.csv", "new.csv"]


def test_plugins_learn_again_with_the_unlabelled_texts_that_they_claim(folder, monkeypatch):
    data, plug = [], plugging.plug

    def spy(backbone, examples, *rest, **options):
        data.append({label: set(texts) for label, texts in examples.items()})
        return plug(backbone, examples, *rest, **options)

    monkeypatch.setattr(plugging, "plug", spy)
    monkeypatch.setattr(scoring, "accepted", lambda *_: np.array([[1, 0, 0], [0, 0, 1]], bool))
    monkeypatch.setattr("ppvae_jax.tools.augment.learning.new_rows", lambda *_, **__: [])
    groups = {name: [t for t, label in ROWS if label == name] for name in ("card_arrival", "fees")}
    ppvae.augment(groups, 1, unlabelled=["One", "Two", "Three"], model=ppvae.load(folder))
    gained = {label: data[1][label] - data[0][label] for label in groups}
    assert gained == {"card_arrival": {"One"}, "fees": {"Three"}}


def test_a_draft_needs_its_own_gate_to_accept_it_and_no_rival_to_be_surer(monkeypatch):
    monkeypatch.setattr(Stack, "scores", lambda _, v: v.T)
    scores, first = np.array([[2.0, 1], [-1, -2], [2, 3]]), np.zeros(3, int)
    stack = Stack(None, None, None, None, np.zeros(2), 1, ~np.eye(2, dtype=bool))
    assert stack.verdict(first, scores).tolist() == [1, -1, -1]
    assert stack.replace(margin_K=np.array([3, 0])).verdict(first, scores).tolist() == [-1, -4, -1]
    assert stack.replace(rival_KxK=np.zeros((2, 2), bool)).verdict(first, scores)[2] == 2


def test_the_filters_of_new_rows(folder, monkeypatch):
    drafts = [
        "Why a fee came?",
        "why a fee came!",
        "I ask where the card is now at home.",
        "Why why a fee?",
        "where the card is, where the card is",
        "Why a flurb came?",
        "I ask why, we wonder where, they want to know, you forgot a fee at the ATM here.",
        "We forgot the card.",
    ]
    backbone, texts = ppvae.load(folder)._backbone, itertools.cycle(drafts)
    monkeypatch.setattr(type(backbone), "decode", lambda _, c, s: [next(texts) for _ in c.seed_N])
    monkeypatch.setattr(Stack, "verdict", lambda _, k, v: 1.0 + k)
    module = GatedVAE(backbone.encoder.latent_size, 2)
    params = module.init(jax.random.key(0), np.zeros(module.global_size))
    plugins = {"a": Condition(Plugin(module, params, Sampling(drafts=2)))}
    examples = {"a": ["I ask where the card is today at home."]}
    rows = itertools.chain(*new_rows(backbone, plugins, {"a": 8}, examples, 0))
    assert [row.text for row in rows] == [drafts[0], drafts[-1]]


def test_near_copies_are_just_those_that_difflib_finds():
    rng = random.Random(0)
    known, new = ([rng.choices("abc", k=rng.randint(1, 12)) for _ in range(n)] for n in (40, 300))
    originals = Originals(map(" ".join, known))
    slow = [any(difflib.SequenceMatcher(None, a, b).ratio() >= 0.85 for b in known) for a in new]
    assert [originals.has_near(" ".join(each)) for each in new] == slow and 20 < sum(slow) < 280


@pytest.mark.parametrize(
    ("text", "count", "kind"),
    [
        ("My card still has not arrived, what should I do?", 99, "lm"),
        ("Stocks fall as investors await earnings", 99, "lm"),
        ("My card still has not arrived, what should I do?", 100, "scratch"),
        ("Mi tarjeta todavía no ha llegado, ¿qué debo hacer?", 9, "scratch"),
        ("Meine Karte ist noch nicht da, was soll ich machen?", 9, "scratch"),
        ("Ma carte n'est pas encore arrivée, quelle question !", 9, "scratch"),
        ("我的卡还没有到 ATM", 9, "scratch"),
    ],
)
def test_the_kind_follows_size_and_language(text, count, kind, capsys, monkeypatch):
    monkeypatch.setattr("ppvae_jax.tuning.FEW_TEXTS", 100)
    assert language.choose_for_pretraining(None, [words.sentence_of(text)] * count) == kind
    assert f"Backbone: {kind}, since" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("in.csv --per-label 0 --out new.csv", "1 row a label or more"),
        ("in.csv --per-label 900000 --out new.csv", "at most 1,000,000"),
        ("in.csv --per-label 5 --out in.csv", "is the input"),
        ("in.csv --per-label 5 --out no/new.csv", "folder is missing"),
        ("in.txt --per-label 5 --out new.csv", "has no labels"),
    ],
)
def test_augment_names_a_mistake_before_it_trains(flags, cause, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(augmenting, "pretrain", lambda *_, **__: pytest.fail("It trained."))
    (tmp_path / "in.csv").write_text("text,label\nOne text,a\nAnother text,b\n")
    (tmp_path / "in.txt").write_text("One text\nAnother text\n")
    with pytest.raises(SystemExit, match="2"):
        cli.main(["augment", *flags.split()])
    assert cause in capsys.readouterr().err
