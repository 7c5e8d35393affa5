"""Calls that could fail obscurely or in silence: wrong types, odd streams, races and Ctrl-C."""

import dataclasses
import inspect
import os
import pathlib
import re
import signal
import subprocess
import sys

import jax
import numpy as np
import pytest

import ppvae_jax as ppvae
from ppvae_jax import config
from ppvae_jax.data.words import length_of
from ppvae_jax.experiment.run import run
from ppvae_jax.tables import frames, output
from ppvae_jax.tools import cli
from tests import tiny

pytestmark = pytest.mark.usefixtures("one_device")
TEXTS, GROUPS = ["Good soup."], {"a": ["Good soup."]}
# For each public function and method, arguments that it would take.
CALLS = {
    "load": dict(model="yelp"),
    "pretrain": dict(texts=TEXTS, path="new"),
    "augment": dict(examples=GROUPS, per_label=1),
    "evaluate": dict(rows=GROUPS, real=GROUPS),
    "read_table": dict(path="texts.txt"),
    "score_samples": dict(samples=GROUPS),
    "train_plugins": dict(latents={"a": [[0.0]]}),
    "config.load": dict(path="configs/yelp.py"),
    "config.task": dict(conditions=("a", "b"), gamma=0.1),
    "config.use_paper_recipe": dict(config=config.defaults(), critic_weight=1.0, words=9),
    "config.use_small_backbone": dict(backbone=config.defaults().backbone),
    "config.use_language_model": dict(config=config.defaults()),
    "Layout.of": dict(tokens_RxW=np.ones((1, 2), int), slots=1),
    "model.tokenize": dict(texts=TEXTS),
    "model.encode": dict(texts=TEXTS),
    "model.decode": dict(latents=[[0.0]]),
    "model.generate": {},
    "model.stream": {},
    "model.edit": dict(texts=TEXTS, condition="positive"),
    "model.plug": dict(examples=GROUPS),
    "model.score": dict(texts=TEXTS),
    "model.unplug": dict(condition="none"),
    "model.save": dict(path="new"),
}


class Frame(dict):
    """As much of a pandas DataFrame as we use."""

    @property
    def columns(self):
        return list(self)


@pytest.fixture(scope="module")
def yelp():
    with jax.default_device(jax.devices()[0]):
        return ppvae.load("yelp")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pathlib.Path("texts.txt").write_text("\n".join(text for text, _ in tiny.intents()))


def test_the_sweep_leaves_no_function_out():
    methods = {f"model.{name}" for name, _ in inspect.getmembers(ppvae.Model, inspect.isfunction)}
    functions = {name for name in ppvae.__all__ if inspect.isfunction(getattr(ppvae, name))}
    assert {name for name in methods | functions if "._" not in name} < set(CALLS)


@pytest.mark.parametrize("name", CALLS)
def test_a_wrong_type_is_refused_by_its_arguments_name(yelp, name):
    owner, _, member = name.rpartition(".")
    owners = {"": ppvae, "config": config, "Layout": ppvae.Layout, "model": yelp}
    function = getattr(owners[owner], member)
    for argument, parameter in inspect.signature(function).parameters.items():
        wrong = [object(), 1j, b"bytes"]
        wrong += [] if parameter.default is None or "bool" in str(parameter) else [None]
        for value in wrong:
            with pytest.raises(ppvae.UserError, match=argument):
                function(**CALLS[name] | {argument: value})
    assert os.listdir() == ["texts.txt"]


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda m: m.generate(0), "The count is n"),
        (lambda m: m.generate("positive", 2, temperature="hot"), "temperature is 'hot'"),
        (lambda m: m.generate("positive", 2, beams=2.5), "beams is 2.5"),
        (lambda m: m.encode(Frame(text=TEXTS)), "Pass one column"),
        (lambda m: m.encode({"text": TEXTS}), "Pass one column"),
        (lambda m: m.edit(Frame(text=TEXTS), "positive"), "Pass one column"),
        (lambda m: m.plug({"x": Frame(text=TEXTS)}), "Pass one column"),
        (lambda m: ppvae.pretrain(Frame(text=TEXTS), "new"), "Pass one column"),
        (lambda m: ppvae.pretrain("texts.txt", "new"), "read_table"),
        (lambda m: ppvae.pretrain(TEXTS, "new", minutes="5"), "minutes is '5'"),
        (lambda m: ppvae.augment("texts.txt", 5), "read_table"),
        (lambda m: m.plug("texts.txt"), "read_table"),
        (lambda m: m.encode(pathlib.Path("texts.txt")), "read_table"),
        (lambda m: m.plug(["a b"]), "examples is"),
        (lambda m: m.decode("abc"), "latents must"),
        (lambda m: config.load("missing.py"), "missing.py"),
    ],
)
def test_a_likely_mistake_says_what_to_pass(yelp, call, cause):
    with pytest.raises(ppvae.UserError, match=cause):
        call(yelp)


def test_a_frame_is_grouped_by_its_labels():
    frame = Frame(label=["a", "b", "a", float("nan")], text=["One", "Two", "Three", "Four"])
    assert frames.grouped("examples", frame) == {"a": ["One", "Three"], "b": ["Two"]}


@pytest.mark.parametrize("begin", ["See https://example.com/Menu?id=7", "Dear {FirstName}, AT&T"])
def test_each_text_starts_with_the_very_characters_and_then_a_new_word(yelp, begin):
    texts = yelp.generate(n=20, begin=begin)
    assert all(re.match(rf"{re.escape(begin)}\W", text) for text in texts)


def test_every_text_has_the_wanted_words_as_typed_and_no_unwanted_one(yelp):
    options = dict(with_=["BBQ", "45"], without=["the", "great food"])
    texts = yelp.generate("positive", 8, **options)
    assert all(re.search(r"\bBBQ\b", text) and re.search(r"\b45\b", text) for text in texts)
    assert not re.search(r"(?i)\bthe\b|great food", " ".join(texts)) and len(set(texts)) > 6


def test_an_edit_keeps_marks_whole_and_capitals_as_they_are(yelp):
    marks = {
        "The food was awful, so write to help@example.com today.": "help@example.com",
        "The food at https://example.com/a was awful.": "https://example.com/a",
        "The soup was terrible 汉": " 汉",
        "The AT&T store was terrible.": "AT&T",
        "Dear {Name}, the food was awful.": "{Name}",
    }
    *edits, loud = yelp.edit([*marks, "THE FOOD WAS AWFUL."], "positive")
    assert all(mark in text for mark, (text, _) in zip(marks.values(), edits, strict=True))
    assert loud.text.isupper() and loud.outcome == "rewritten"
    assert sum(outcome == "rewritten" for _, outcome in edits) >= 3


def test_a_rewrite_passes_its_gates_margin_and_has_its_conditions_length(yelp, monkeypatch):
    lines = ["The soup was cold and the waiter was rude.", "Do not waste your money on this place."]
    for name in ("short", "positive"):
        new = [text for text, outcome in yelp.edit(lines, name) if outcome == "rewritten"]
        gate = yelp._conditions.gated(name)
        assert new and (gate.plugin.score(yelp.encode(new)) > gate.plugin.sampling.margin).all()
    monkeypatch.setitem(
        yelp._conditions.plugged, "positive", dataclasses.replace(gate, lengths=(6, 7))
    )
    edits = yelp.edit([*lines, "Great soup and lovely staff, we will be back!"], "positive")
    assert all(outcome == "failed" or 6 <= length_of(text) <= 7 for text, outcome in edits)


def test_of_two_that_race_for_a_file_the_later_is_refused():
    def rows():
        output.write([["theirs"]], path, False, ["text"])
        yield ["ours"]

    path = pathlib.Path("x.txt")
    with pytest.raises(ppvae.UserError, match="exists"):
        output.write(rows(), path, False, ["text"])
    assert path.read_text() == "theirs\n" and sorted(os.listdir()) == ["texts.txt", "x.txt"]


def test_a_replaced_file_keeps_its_mode_and_its_link():
    real, link = pathlib.Path("texts.txt"), pathlib.Path("link.txt")
    real.chmod(0o600), link.symlink_to(real)
    output.write([["new"]], link, True, ["text"])
    assert link.is_symlink() and (real.read_text(), real.stat().st_mode & 0o777) == ("new\n", 0o600)


def test_a_dash_is_standard_output_and_an_old_workbook_is_refused(capsys):
    output.write([["new"]], pathlib.Path("-"), False, ["text"])
    with pytest.raises(ppvae.UserError, match=r"\.xlsx, \.parquet or \.txt"):
        output.write([["new"]], pathlib.Path("x.xls"), False, ["text"])
    assert capsys.readouterr().out == "new\n" and os.listdir() == ["texts.txt"]


def test_a_folder_with_a_backslash_is_refused_before_anything_is_written(yelp):
    with pytest.raises(ppvae.UserError, match="backslash"):
        yelp.save("a\\b")
    with pytest.raises(ppvae.UserError, match="backslash"):
        run(config.load("configs/yelp.py"), "a\\b")
    assert os.listdir() == ["texts.txt"]


def test_closed_streams_give_no_traceback(monkeypatch, capsys):
    monkeypatch.setattr(sys, "stdin", None)
    with pytest.raises(SystemExit, match="2"):
        cli.main(["inspect", "-"])
    assert "closed" in capsys.readouterr().err
    for line in ("inspect texts.txt", "generate yelp -n 1 --out x.txt"):
        monkeypatch.setattr(sys, "stdout", None)
        cli.main(line.split())
    assert pathlib.Path("x.txt").read_text().count("\n") == 1


def test_two_files_do_not_become_one_condition_unasked(capsys):
    for name in ("sentiment.test.0", "sentiment.test.1"):
        pathlib.Path(name).write_text(f"The soup of {name} was cold.\n")
    with pytest.raises(SystemExit, match="2"):
        cli.main(["plug", "new", "sentiment.test.0", "sentiment.test.1", "--from", "yelp"])
    assert "would both be the condition 'sentiment.test'" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("script", "printed"),
    [
        ("stop(); swallow()", ""),
        ("with signals.deferred(True): stop(); swallow()", ""),
        ("with atomic.opened('x.txt'): stop(); swallow()", ""),
        ("with signals.deferred(True) as got: signals.UNSAVED.set(); stop(); twice(got)", "[2]\n"),
    ],
)
def test_ctrl_c_ends_a_command_unless_there_are_steps_to_save(script, printed):
    code = f"""
import contextlib, signal, time
from ppvae_jax.runtime import signals
from ppvae_jax.runtime import atomic

def stop(): signal.raise_signal(signal.SIGINT)
def twice(got): print(got, flush=True); stop(); swallow()
def swallow():
    while True:
        with contextlib.suppress(BaseException): time.sleep(1)

with signals.exiting():
    {script}
"""
    env = os.environ | {"PYTHONPATH": str(tiny.ROOT)}
    options = dict(env=env, capture_output=True, text=True, timeout=120)
    done = subprocess.run([sys.executable, "-c", code], **options)
    assert (done.returncode, done.stdout) == (128 + signal.SIGINT, printed)
    assert done.stderr.startswith("Stopped.") and os.listdir() == ["texts.txt"]
