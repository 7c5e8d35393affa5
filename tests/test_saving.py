"""Saving loses nothing and gives nothing away: on a failing disk, beside a writer, after a cut."""

import concurrent.futures
import dataclasses
import errno
import itertools
import json
import os
import pathlib
import pickle
import shutil
import sys

import numpy as np
import pytest

import ppvae_jax as ppvae
from ppvae_jax.data.examples import Prompt
from ppvae_jax.data.hashes import hash_set
from ppvae_jax.data.words import sentence_of
from ppvae_jax.runtime import files
from ppvae_jax.storage import folders
from ppvae_jax.storage.condition import Condition
from ppvae_jax.storage.reviews import Review
from ppvae_jax.storage.store import Store
from ppvae_jax.tools import cli
from tests import disk

pytestmark = pytest.mark.usefixtures("one_device")
SOURCE, REVIEWED = disk.FIXTURES / "scratch", disk.FIXTURES_2 / "english"
# Bytes: more than a plugin's metadata, and less than its largest array. How many arrays share a
# file depends on TensorStore's timing, so a higher limit would only sometimes be reached.
ROOM = 6_000
FULL_DISKS = [*disk.FULL_DISKS, pytest.param(lambda _: disk.files_below(ROOM), id="in weights")]


@pytest.fixture
def model(tmp_path):
    return disk.model_copy(tmp_path)


@pytest.fixture
def reviewed(tmp_path, monkeypatch):
    monkeypatch.setenv("PPVAE_WEIGHTS", str(disk.FIXTURES_2 / "weights"))
    return pathlib.Path(shutil.copytree(REVIEWED, tmp_path / "reviewed"))


@pytest.fixture
def inspect(capsys):
    def facts(model):
        capsys.readouterr()
        cli.main(["inspect", str(model), "--json"])
        return json.loads(capsys.readouterr().out)

    return facts


@pytest.fixture
def plug(tmp_path, monkeypatch):
    """The command for some names. A ready plugin stands in for training."""

    def learn(backbone, examples, *_, **__):
        english = backbone.stored.manifest["kind"] == "english"
        ready = Condition.load(Store.open(REVIEWED if english else SOURCE), "fees")
        return {
            name: dataclasses.replace(
                ready,
                examples=hash_set(map(sentence_of, texts)),
                prompt=Prompt(name, texts) if english else None,
                preference=None,
            )
            for name, texts in examples.items()
        }, {}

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
        folders.move(*paths, force=True)
    old = model if model.exists() else tmp_path / "work/replaced"
    assert disk.parts(old) == disk.parts(SOURCE)
    folders.move(*paths, force=True)
    assert disk.parts(model) == disk.parts(disk.FIXTURES / "lm")
    assert (model / "notes.txt").read_text() == "mine"
    assert model.stat().st_mode & 0o077 == 0


def test_a_save_puts_back_nothing_that_another_writer_has_changed(model, plug):
    mine = ppvae.load(model)
    mine.plug({"a": ["my examples"], "b": ["more of them"]})
    mine.save(model)
    plug(model, "a", "--force")
    cli.main(["unplug", str(model), "b"])
    theirs = disk.parts(model)
    mine.save(model, force=True)
    assert disk.parts(model) == theirs and "b" not in mine.conditions
    (other := ppvae.load(model)).plug({"a": ["yet other examples"]})
    other.save(model, force=True)
    theirs = disk.parts(model)
    mine.unplug("a")
    with pytest.raises(ppvae.UserError, match="Another command has changed 'a'"):
        mine.save(model)
    assert disk.parts(model) == theirs


def test_a_plugin_made_from_a_stale_one_is_refused_and_the_new_one_taken_up(model, plug):
    mine = ppvae.load(model)._conditions
    stale = mine.all()
    plug(model, ["fees", "new"], "--force")
    theirs = disk.parts(model)
    with pytest.raises(ppvae.UserError, match="Another command has changed 'fees'"):
        mine.update(stale)
    assert disk.parts(model) == theirs and "new" in mine.names
    assert mine.get("fees").examples.tolist() != stale["fees"].examples.tolist()
    mine.update({"fees": stale["fees"]})
    assert disk.parts(model)["fees"] != theirs["fees"]


@pytest.mark.parametrize("command", ["plug", "augment"])
def test_what_a_review_taught_outlives_new_examples(reviewed, plug, recombiner, command):
    old, rows = Condition.load(Store.open(reviewed), "fees"), Review(reviewed).rows()
    if command == "plug":
        plug(reviewed, ["fees"], "--force")
    else:
        examples = {"fees": ["fees reviewed"]}
        ppvae.augment(examples, 1, model=ppvae.load(reviewed), keep=reviewed, force=True)
    new = Condition.load(Store.open(reviewed), "fees")
    np.testing.assert_array_equal(new.preference, old.preference)
    assert new.prompt.description == "a customer asks about a fee"
    kept = ["We want why a why came fee online.", "Why a fee, at the café?"]
    assert sorted(new.prompt.texts) == [*kept, "fees reviewed"] and Review(reviewed).rows() == rows


@pytest.mark.parametrize("by_command", [True, False])
def test_a_labels_texts_leave_the_folder_with_it(reviewed, inspect, by_command):
    served = Review(reviewed)
    staying = {(row.text, row.verdict) for row in served.rows() if row.label == "fees"}
    examples = Condition.load(Store.open(reviewed), "card_arrival").prompt.texts
    assert inspect(reviewed)["reviewed_texts_kept"] == {"card_arrival": 4, "fees": 7}
    if by_command:
        cli.main(["unplug", str(reviewed), "card_arrival"])
    else:
        (model := ppvae.load(reviewed)).unplug("card_arrival")
        model.save(reviewed)
    left = (reviewed / "review.jsonl").read_text()
    assert "We want where the where is" in left  # The reader moved it to the other label.
    assert "card" not in left and not any(text in left for text in examples)
    for review in (served, Review(reviewed)):
        assert {(row.text, row.verdict) for row in review.rows()} == staying
    facts = inspect(reviewed)
    assert [*facts["reviewed_texts_kept"], *facts["example_texts_kept"]] == ["fees", "fees"]


def test_rows_that_have_outlived_their_plugin_can_be_unplugged(reviewed, inspect):
    shutil.rmtree(reviewed / "plugins/fees")
    cli.main(["unplug", str(reviewed), "fees"])
    assert list(inspect(reviewed)["reviewed_texts_kept"]) == ["card_arrival"]


def test_a_condition_reaches_a_colleague_alone_and_in_private_folders(reviewed, tmp_path, capsys):
    parcel, theirs = tmp_path / "parcel", tmp_path / "theirs"
    cli.main(["copy", str(reviewed), str(theirs), "card_arrival"])
    cli.main(["copy", str(reviewed), str(parcel), "Fees"])
    assert "can read its examples" in capsys.readouterr().err
    assert set(disk.parts(parcel)) == {"backbone", "fees"}
    assert not (parcel / "review.jsonl").exists()
    cli.main(["copy", str(parcel), str(theirs)])
    assert ppvae.load(theirs).score(["Why a fee?"]) == ppvae.load(reviewed).score(["Why a fee?"])
    assert [folder.stat().st_mode & 0o777 for folder in (parcel, theirs)] == [0o700] * 2
    with pytest.raises(SystemExit, match="2"):
        cli.main(["copy", str(SOURCE), str(theirs), "--force"])
    assert "another backbone" in capsys.readouterr().err


def test_a_model_from_yelp_carries_its_terms_whoever_wrote_it(tmp_path, inspect):
    folder, terms = tmp_path / "mine", tmp_path / "mine/LICENSE-WEIGHTS.txt"
    cli.main(["copy", "yelp", str(folder), "short"])
    assert "non-commercial" in terms.read_text() and "terms" not in inspect(SOURCE)
    terms.unlink()  # As earlier versions left it.
    assert "non-commercial" in inspect(folder)["terms"]
    cli.main(["copy", "yelp", str(folder), "long"])
    assert terms.exists()


def test_the_first_folder_of_a_shipped_model_is_its_own(tmp_path):
    model, folder = ppvae.load("news"), tmp_path / "mine"
    model.save(folder)
    model.unplug("health")
    model.save(folder)
    assert Store.open(folder).names("plugins") == ["business", "entertainment"]
    shutil.rmtree(folder)
    model.save(folder)
    assert Store.open(folder).names("plugins") == ["business", "entertainment"]


def test_a_model_is_not_pickled():
    with pytest.raises(ppvae.UserError, match="Save it"):
        pickle.dumps(ppvae.load(SOURCE))
