"""The main job, from raw text to scores, on the made-up corpus."""

import itertools
import json
import pathlib
import random
import re
import socket
import sys
import types

import pytest
from absl import flags
from absl.testing import flagsaver

import ppvae_jax as ppvae
from ppvae_jax import config as configs
from ppvae_jax import main
from ppvae_jax.backbone.protocols import Summary
from ppvae_jax.data import shipped
from ppvae_jax.data.examples import load_examples
from ppvae_jax.data.hashes import hash_set
from ppvae_jax.errors import UserError
from ppvae_jax.evaluation import metrics
from ppvae_jax.experiment import run as experiment
from ppvae_jax.experiment.inputs import Inputs
from ppvae_jax.experiment.scores import Scorer, score_stage
from ppvae_jax.generation.generating import generate
from ppvae_jax.plugins.plugin import Sampling
from ppvae_jax.storage.condition import Condition
from ppvae_jax.storage.store import Store
from ppvae_jax.validation import validate
from tests import tiny

pytestmark = pytest.mark.usefixtures("one_device", "no_pictures")


@pytest.fixture
def config(config_file):
    return configs.load(config_file)


def results(workdir):
    return json.loads((workdir / "results.json").read_text())


def snapshot(folder):
    return {p: (p.stat().st_mtime_ns, p.read_bytes()) for p in folder.rglob("*") if p.is_file()}


def redone(config, workdir):
    """Runs again, and names the parts of the workdir that were written."""
    before = snapshot(workdir)
    experiment.run(config, workdir)
    written = {p for p, state in snapshot(workdir).items() if before.get(p) != state}
    places = {"/".join(p.relative_to(workdir).parts[:2]).split("-")[0] for p in written}
    places = {place for place in places if not place.startswith("figures/")}
    return places - {"results.json", "report.html", ".lock"}


def test_a_tiny_run_learns_its_conditions(finished):
    rows = results(finished.workdir)["rows"]
    assert {(row["task"], row["method"]) for row in rows} == {
        (task, method) for task in ("sentiment", "length") for method in ("ppvae", "ours", "real")
    }
    assert all(row["accuracy"] > 0.9 and row["unique"] > 0.2 for row in rows)
    for label, words in tiny.OPINIONS.items():  # And not by the judge's word alone.
        lines = (finished.workdir / f"samples/ours/{label}.txt").read_text().splitlines()
        assert len(lines) == 60
        assert sum(bool(set(line.split()) & set(words)) for line in lines) > 54


def test_it_prints_results_and_leaves_curves(finished):
    assert "accuracy" in finished.stdout and "positive (ours)" in finished.stdout
    assert "Warning" not in finished.stderr and "200/200" in finished.stderr
    (folder,) = finished.workdir.glob("training/backbone-*")
    curve = [json.loads(line) for line in (folder / "metrics.jsonl").read_text().splitlines()]
    assert curve[-1]["loss"] < curve[0]["loss"] / 2
    assert results(finished.workdir)["backbone"]["figures"]["dev_exact"] > 0.3
    assert b"dev_loss" in next(folder.glob("events.out.tfevents.*")).read_bytes()


def test_a_second_run_redoes_nothing(config, workdir, finished, monkeypatch):
    monkeypatch.setattr(metrics, "figures", lambda *_: pytest.fail("It scored again."))
    assert redone(config, workdir) == set()
    again, first = results(workdir), results(finished.workdir)
    assert again == {**first, "environment": again["environment"]}  # Here there are eight devices.


def test_new_plugins_leave_the_backbone_bit_identical(config, workdir, finished):
    config.ours.beta = 1.0
    assert redone(config, workdir) == {"training/ours", "samples/ours", "model/plugins"}
    assert results(workdir)["rows"] != results(finished.workdir)["rows"]


def test_other_sampling_trains_nothing_and_scores_only_its_own_rows(config, workdir, monkeypatch):
    scored, row = [], Scorer.row
    monkeypatch.setattr(Scorer, "row", lambda *a: scored.append(a[1]) or row(*a))
    config.ours.sampling.noise = 0.5
    assert redone(config, workdir) == {"samples/ours", "model/plugins"}
    assert scored == ["length", "sentiment"]


def test_a_kept_row_of_the_sweep_never_stands_in_for_a_methods(config, tmp_path):
    """A lone condition's plugin, and its copy with the same beta, write the same sentences."""
    config.tasks = {"t": configs.task(("long",), gamma=0.1)}
    config.methods, config.sweep.beta = ("ppvae",), (config.plugin.beta,)
    inputs = Inputs(config, None, None, {}, None, None, [])
    scorer = Scorer(inputs, {}, Summary(None, hash_set([]), hash_set([])))
    trial = types.SimpleNamespace(samples=lambda _: ["the same"], kl=lambda _: None)
    trials, path = {"ppvae": [trial], "sweep": [trial]}, tmp_path / "results.json"
    first = score_stage(scorer, trials, {}, path)
    path.write_text(json.dumps(first))
    assert score_stage(scorer, trials, {}, path) == first


def test_an_unset_value_is_the_models_own_and_any_other_holds(config, workdir):
    manifest = json.loads((workdir / "model/manifest.json").read_text())
    manifest["sampling"].update(noise=0.25, temperature=0.5)
    del manifest["checksum"]
    (workdir / "model/manifest.json").write_text(json.dumps(manifest))
    config.methods, config.ours.sampling.temperature = ("ours",), 0.0
    experiment.run(config, workdir)
    sampling = Store.open(workdir / "model").metadata("plugins", "long")["sampling"]
    assert sampling.items() >= {"noise": 0.25, "temperature": 0.0}.items()


def test_more_samples_train_nothing_and_begin_with_the_same_sentences(config, workdir):
    before = (workdir / "samples/ours/long.txt").read_text()
    config.samples = 64
    assert redone(config, workdir) == {"samples/ours", "samples/ppvae", "samples/real"}
    assert len((workdir / "samples/real/long.txt").read_text().splitlines()) == 64
    assert (workdir / "samples/ours/long.txt").read_text().startswith(before)


def test_repeats_report_their_spread(config, workdir):
    config.update(repeats=2, methods=("ours",))
    result = experiment.run(config, workdir)
    assert result["seeds"] == [0, 1]
    assert result["rows"][0]["spread"]["distinct_2"] > 0
    assert (workdir / "samples/ours/seed-1/long.txt").exists()


def test_ours_greedy_decodes_the_latents_of_our_plugins_as_they_are(config, workdir):
    config.methods = ("ours", "ours-greedy")
    assert redone(config, workdir) == {"samples/ours"}
    store = Store.open(workdir / "model")
    plugin = Condition.load(store, "long").with_sampling(**Sampling()._asdict())
    backbone = store.load_backbone(experiment.make_mesh(1))
    plain = [text for _, text in generate(backbone, [plugin], 60, seed=0)]
    assert (workdir / "samples/ours-greedy/long.txt").read_text().splitlines() == plain
    assert (workdir / "samples/ours/long.txt").read_text().splitlines() != plain


def test_the_baselines_and_the_sweep_land_as_rows_and_leave_the_model_alone(config, workdir):
    config.tasks = {"length": config.tasks.length}
    config.methods = ("s-vae", "fine-tune")
    config.s_vae.update(steps=200, batch_size=24, latent_size=4, free_nats=3.0, learning_rate=3e-3)
    config.fine_tune.update(steps=40, batch_size=16, learning_rate=3e-3)
    config.sweep.update(beta=(0, 4), gamma=(0.003,))
    assert not any(part.startswith("model") for part in redone(config, workdir))
    result = results(workdir)
    assert [row["method"] for row in result["rows"]] == ["s-vae", "fine-tune", "real"]
    assert all(row["accuracy"] > 0.8 and row["unique"] > 0.1 for row in result["rows"])
    assert result["rows"][0]["kl"] == pytest.approx(3.0, abs=1.0)
    none, four, _ = result["sweep"]
    assert (four["setting"], four["value"], list(four["conditions"])) == ("beta", 4, ["long"])
    assert none["kl"] < 1 < four["kl"] and none["unique"] < four["unique"]
    assert redone(config, workdir) == set()


@tiny.large
def test_a_table_of_many_labels_gets_a_judge_scores_and_a_bounded_report(finished, tmp_path):
    rng, rows = random.Random(0), ["text,label"]
    for label, thing in itertools.product(tiny.OPINIONS, tiny.THINGS):
        for _ in range(40):
            a, b, c = rng.choices(tiny.OPINIONS[label], k=3)
            rows.append(f"{a} {b} {thing} was {c},{label} {thing}")
    (tmp_path / "t.csv").write_text("\n".join([*rows, "the tea was cold .,"]))
    config = configs.load(tiny.ROOT / "configs/custom.py")
    config.samples, config.data.file = 20, str(tmp_path / "t.csv")
    config.backbone.restore = str(finished.workdir / "model")
    config.ours.update(steps=200, batch_size=16, latent_size=4, gate_noise=0.5)
    config.judge.update(width=8, filters=16, steps=200, batch_size=32, learning_rate=0.02)
    result = experiment.run(config, tmp_path / "run")
    ours, real = result["rows"]
    assert len(ours["conditions"]) == 16 and result["judge_accuracy"]["label"] > 0.9
    assert ours["accuracy"] > 0.4 and real["accuracy"] > 0.9
    assert (tmp_path / "run/report.html").read_text().count("<h4>") == 12


@tiny.large
def test_another_backbone_sets_the_old_model_aside(config, workdir):
    before = (workdir / "model/manifest.json").read_text()
    config.backbone.loss.blur_share, config.methods = 0.5, ("ours",)
    experiment.run(config, workdir)
    assert (workdir / "model-earlier-1/manifest.json").read_text() == before
    assert (workdir / "model/manifest.json").read_text() != before


@pytest.mark.parametrize("name", shipped.models())
def test_a_main_config_needs_no_corpus_and_no_network(name, tmp_path, monkeypatch):
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("It used the network."))
    config = configs.load(tiny.ROOT / f"configs/{name}.py")
    config.update(samples=12, methods=("ours",))
    config.data.cache = str(tmp_path / "cache")
    result = experiment.run(config, tmp_path / "run")
    assert [row["task"] for row in result["rows"] if row["accuracy"] > 0.8] == list(config.tasks)
    assert min(result["judge_accuracy"].values()) > 0.95
    assert not (tmp_path / "cache").exists()

    ready, made = Store.open(name), Store.open(tmp_path / "run/model")
    assert ready.names("plugins") == made.names("plugins")
    for condition in made.names("plugins"):  # The shipped plugins are of today's recipe.
        stamps = {store.metadata("plugins", condition)["stamp"] for store in (ready, made)}
        assert len(stamps) == 1


@pytest.mark.parametrize("name", shipped.models())
def test_a_scratch_config_is_the_recipe_of_its_shipped_model(name):
    settings = configs.load(tiny.ROOT / f"configs/{name}_scratch.py").backbone.to_dict()
    del settings["restore"], settings["log_every"]
    assert not settings["model"].pop("authors_layers")
    assert Store.open(name).manifest["recipe"]["backbone"] == settings


@pytest.mark.parametrize("path", sorted(tiny.ROOT.glob("configs/*.py")), ids=lambda path: path.stem)
def test_every_config_is_valid(path):
    config = configs.load(path)
    assert path.stem.startswith(config.data.name)
    config.data.file = "table.csv" if config.data.name == "custom" else None
    validate(config)


@pytest.mark.parametrize(
    ("flag", "cause"),
    [
        ("--config.plugin.bta=1", "bta"),
        ("--config.plugins.beta=1", "plugins"),
        ("--config.samples=many", "many"),
        ("--config.samples=0", "samples is 0"),
        ("--config.ours.sampling.scale=0", "scale is 0.0, but must be above"),
        ("--config.ours.beta=-1", "beta is -1.0, but must be at least"),
        ("--config.plugin.beta=nan", "plugin.beta is nan"),
        ("--config.backbone.learning_rate=inf", "learning_rate is inf"),
        ("--config.backbone.loss.word_mask=1.0", "word_mask"),
        ("--config.backbone.model.heads=5", "heads"),
        ("--config.backbone.optimizer=sgd", "muon, adam"),
        ("--config.backbone.restore=/no/model", "/no/model does not exist"),
        ("--config.methods=('best',)", "methods"),
        ("--config.data.name=custom", "data.file is unset"),
        ("--config.data.file=a.csv", "configs/custom.py"),
        ("--config.ctrl_gen.warmup=1.0", "warmup"),
        ("--config.sweep.beta=(-1,)", "sweep.beta"),
        ("--config.tasks.length.word_limits=(3,5)", "word_limits"),
        ("--config.tasks.length.conditions=('short','positive')", "'positive' in 2 tasks"),
        ("--config.tasks.length.word_limits=(99,)", "long has no examples"),
        ("--config.data.dir=/no/data", "no folder /no/data"),
        ("--config.data.examples=/no/examples", "no folder /no/examples"),
        ("--config.data.name=imdb", "imdb"),
        ("--wokdir=x", "wokdir"),
        ("stray", "Usage"),
        ("--config=/no/config.py", "/no/config.py"),
        (f"--config={tiny.ROOT / 'BUILD.md'}", "BUILD.md"),
    ],
)
def test_a_mistake_exits_2_before_any_work(config_file, tmp_path, monkeypatch, capsys, flag, cause):
    argv = ["main", f"--config={config_file}", f"--workdir={tmp_path / 'run'}", flag]
    monkeypatch.setattr(sys, "argv", argv)
    with flagsaver.flagsaver(), pytest.raises(SystemExit) as exit_info:
        main.main()
    flags.FLAGS.unparse_flags()
    message = capsys.readouterr().err
    assert exit_info.value.code == 2
    assert cause in message and len(message.splitlines()) <= 2
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("with_corpus", [True, False])
def test_a_condition_of_ones_own_has_all_but_accuracy(
    config, finished, workdir, tmp_path, capsys, with_corpus
):
    for name in ("tea", "soup"):
        (tmp_path / f"{name}.txt").write_text(f"the {name} was great .\nstale {name} !\n")
    config.update(methods=("ppvae",), repeats=1 + with_corpus, samples=20)
    config.data.update(examples=str(tmp_path), dir=config.data.dir if with_corpus else None)
    config.tasks = {"sentiment": configs.task(("tea", "soup"), gamma=0.1)}  # A judge has this name.
    config.backbone.restore, config.plugin.steps = str(finished.workdir / "model"), 100
    config.sweep.update(condition="tea", beta=() if with_corpus else (1.0, 2.0))
    experiment.run(config, workdir)

    assert "NaN" not in (workdir / "results.json").read_text()
    (row,) = results(workdir)["rows"]
    assert row["accuracy"] is row["conditions"]["tea"]["accuracy"] is row["log_variance"] is None
    for shown in capsys.readouterr().out, (workdir / "report.html").read_text():
        assert f"{row['distinct_2']:.3f}" in shown and "accuracy" in shown
        assert not re.search(r"\b(None|nan|tie|0\.848)\b", shown)
    assert "unique" in (workdir / "figures/diversity-sentiment.csv").read_text()
    assert not (workdir / "samples/real/tea.txt").exists()

    config.data.examples = "shipped"  # Scoring needs none.
    scored = ppvae.score_samples({"tea": ["Cold tea!", "Cold tea!"]}, config)["sentiment"]
    assert (scored["accuracy"], scored["unique"]) == (None, 0.5)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_examples_read_the_same_however_they_were_saved(config, tmp_path: pathlib.Path, encoding):
    config.data.examples, config.tasks = str(tmp_path), {"t": configs.task(("a",), gamma=0.0)}
    (tmp_path / "a.txt").write_bytes("It isn\u2019t Café-good!\r\n\r\n ok .\r\n".encode(encoding))
    assert load_examples(config, None, seed=0) == {"a": ["It isn\u2019t Café-good!", "ok ."]}
    (tmp_path / "a.txt").write_bytes("\r\n".encode(encoding))
    with pytest.raises(UserError, match="a has no examples"):
        load_examples(config, None, seed=0)
