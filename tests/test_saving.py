"""Saving onto a disk that fails, beside another command, and after a cut."""

import concurrent.futures
import dataclasses
import errno
import itertools
import json
import os
import shutil
import sys

import pytest

import ppvae_jax as ppvae
from ppvae_jax.data.hashes import hash_set
from ppvae_jax.data.words import sentence_of
from ppvae_jax.runtime import files
from ppvae_jax.storage import parts
from ppvae_jax.storage.store import Store
from ppvae_jax.tools import cli
from tests import disk

pytestmark = pytest.mark.usefixtures("one_device")
SOURCE = disk.FIXTURES / "scratch"
# Bytes: more than a plugin's metadata, and less than its largest array. How many arrays share a
# file depends on TensorStore's timing, so a higher limit would only sometimes be reached.
ROOM = 6_000
FULL_DISKS = [*disk.FULL_DISKS, pytest.param(lambda _: disk.files_below(ROOM), id="in weights")]


@pytest.fixture
def model(tmp_path):
    return disk.model_copy(tmp_path)


@pytest.fixture
def plug(tmp_path, monkeypatch):
    """The command for some names. A ready plugin stands in for training."""

    def learn(backbone, examples, *_):
        ready = parts.load_plugin(Store.open(SOURCE), "fees")
        hashed = {name: hash_set(map(sentence_of, each)) for name, each in examples.items()}
        return {n: dataclasses.replace(ready, examples=hashed[n]) for n in examples}, {}

    def run(model, names, *flags):
        table = tmp_path / f"les données de {names}.json"
        table.write_text(json.dumps([{"text": f"{n} {model.name}", "label": n} for n in names]))
        columns = "--text-column=text", "--label-column=label"
        cli.main(list(map(str, ["plug", model, table, *columns, *flags])))

    monkeypatch.setattr("ppvae_jax.training.plugging.plug", learn)
    return run


@pytest.mark.parametrize("full", FULL_DISKS)
def test_a_full_disk_is_named_and_costs_nothing(model, full):
    before, loaded = disk.parts(model), ppvae.load(SOURCE)
    with pytest.raises(ppvae.UserError, match=disk.NO_ROOM), full(model):
        loaded.save(model, force=True)
    assert disk.parts(model) == before


@pytest.mark.parametrize("full", FULL_DISKS)
def test_a_new_folder_is_finished_once_there_is_room(tmp_path, full):
    loaded = ppvae.load(SOURCE)
    with pytest.raises(ppvae.UserError, match=disk.NO_ROOM), full(tmp_path):
        loaded.save(tmp_path / "new")
    loaded.save(tmp_path / "new")
    assert ppvae.load(tmp_path / "new").conditions == loaded.conditions


def test_a_command_says_only_that_the_disk_is_full(model, plug, caplog):
    with pytest.raises(SystemExit, match="2"), disk.files_below(ROOM):
        plug(model, "a")
    assert not caplog.records


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="It needs a device that is full.")
def test_full_standard_output_is_named(model, monkeypatch, capsys):
    with open("/dev/full", "w") as full, pytest.raises(SystemExit, match="2"):
        monkeypatch.setattr(sys, "stdout", full)
        cli.main(["inspect", str(model)])
    assert "No space left" in capsys.readouterr().err


def test_a_read_only_model_generates_and_is_not_plugged(model, tmp_path, plug, capsys):
    with disk.failing(model, errno.EROFS):
        assert len(ppvae.load(model).generate("fees", 5)) == 5
        with pytest.raises(SystemExit, match="2"):
            plug(model, "a")
    assert f"Cannot write to {model}" in capsys.readouterr().err


def test_two_plugs_at_once_start_one_folder_and_keep_both(tmp_path, plug):
    with concurrent.futures.ThreadPoolExecutor() as pool:
        list(pool.map(lambda names: plug(tmp_path / "new", names, "--from", SOURCE), ["ab", "cd"]))
    assert set(disk.parts(tmp_path / "new")) == {"backbone", "card_arrival", "fees", *"abcd"}


def test_of_two_plugs_of_one_name_the_later_is_refused(model, plug):
    late = ppvae.load(model)
    late.plug({"a": ["other examples"]})
    plug(model, "a")
    before = disk.parts(model)
    with pytest.raises(ppvae.UserError, match="already has 'a'"):
        late.save(model)
    assert disk.parts(model) == before


@pytest.mark.parametrize("cut", ["backbone", "plugins/b", "plugins/fees"])
def test_the_same_plug_finishes_what_was_cut_off(tmp_path, plug, cut):
    command = tmp_path / "new", "ab", "--from", SOURCE
    with pytest.raises(SystemExit), disk.failing(tmp_path, errno.ENOSPC, cut):
        plug(*command)
    plug(*command)
    assert set(disk.parts(tmp_path / "new")) == {"backbone", "card_arrival", "fees", *"ab"}


@pytest.mark.parametrize("cut", range(4))
def test_a_replacement_that_is_cut_off_between_its_renames_is_finished(model, tmp_path, cut):
    def rename(*paths):
        if next(renames) == cut:
            raise KeyboardInterrupt
        os.replace(*paths)

    (model / "notes.txt").write_text("mine")
    renames = itertools.count()  # Of the notes, the lock, the old model and the new.
    new = shutil.copytree(disk.FIXTURES / "lm", tmp_path / "work/model")
    paths = files.absolute(new), files.absolute(model)
    with pytest.raises(KeyboardInterrupt), pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "rename", rename)
        parts.move(*paths, force=True)
    old = model if model.exists() else tmp_path / "work/replaced"
    assert disk.parts(old) == disk.parts(SOURCE)
    parts.move(*paths, force=True)
    assert disk.parts(model) == disk.parts(disk.FIXTURES / "lm")
    assert (model / "notes.txt").read_text() == "mine"
