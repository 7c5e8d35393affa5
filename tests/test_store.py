import itertools
import json
import urllib.parse

import chex
import hypothesis
import numpy as np
import orbax.checkpoint.experimental.v1 as ocp
import pytest
from hypothesis import strategies as st

from ppvae_jax.backbone.protocols import Stored
from ppvae_jax.errors import UserError
from ppvae_jax.runtime import atomic, checkpoints, files
from ppvae_jax.storage.migrations import FORMAT_VERSION
from ppvae_jax.storage.store import Store, file_name
from tests import disk


@pytest.fixture
def store(tmp_path):
    return Store.create(files.absolute(tmp_path / "m"), Stored({}, "{}", {"w": np.zeros(2)}))


@hypothesis.settings(derandomize=True, max_examples=60, database=None)
@hypothesis.given(st.text(st.characters(codec="utf-8"), min_size=1))
def test_any_name_becomes_a_plain_file_name_and_back(name):
    assert not set(file_name(name)) & set("/\\.~ \0")
    assert urllib.parse.unquote(file_name(name)) == name


def test_parts_of_any_name_stay_inside_the_folder(store):
    names = ["..", "a/b", "billing & fees", "好评", "x~spare"]
    for i, name in enumerate(names):
        store.write("plugins", name, {"w": np.full(2, i)}, {"i": i})
    assert store.names("plugins") == sorted(names)
    assert len(list((store.path / "plugins").iterdir())) == len(names)
    tree, metadata = store.read("plugins", "a/b")
    assert (tree["w"].tolist(), metadata) == ([1, 1], {"i": 1, "name": "a/b"})


@pytest.mark.parametrize("saves_before_the_crash", [0, 1])
def test_a_part_survives_a_crash_while_it_is_replaced(store, monkeypatch, saves_before_the_crash):
    store.write("plugins", "a", {"w": np.zeros(2)}, {})
    save, allowed = ocp.save, iter(range(saves_before_the_crash))
    with monkeypatch.context() as patch, pytest.raises(StopIteration):
        patch.setattr(checkpoints.ocp, "save", lambda *a, **k: (next(allowed), save(*a, **k)))
        store.write("plugins", "a", {"w": np.ones(2)}, {})
    assert store.names("plugins") == ["a"]
    assert store.read("plugins", "a")[0]["w"].tolist() == [saves_before_the_crash] * 2
    store.write("plugins", "a", {"w": np.full(2, 2)}, {})
    assert store.read("plugins", "a")[0]["w"].tolist() == [2, 2]
    assert [path.name for path in (store.path / "plugins").iterdir()] == ["a"]


@pytest.mark.parametrize(
    ("manifest", "message"),
    [
        (None, "has no manifest.json"),
        ("{", "damaged"),
        ("[]", "damaged"),
        pytest.param("[" * 100_000, "damaged", id="deep"),
        ('{"format_version": 1}', "not ours"),
        (json.dumps({"format_version": FORMAT_VERSION + 1}), "Upgrade"),
    ],
)
def test_what_is_no_model_of_ours_is_refused(tmp_path, manifest, message):
    if manifest:
        (tmp_path / "manifest.json").write_text(manifest)
    with pytest.raises(UserError, match=message):
        Store.open(tmp_path)


def test_a_mistyped_path_is_not_created(tmp_path):
    with pytest.raises(UserError, match="does not exist"):
        Store.open(tmp_path / "typo")
    assert not (tmp_path / "typo").exists()


def test_a_model_does_not_say_where_it_was_made(store, tmp_path):
    contents = [path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()]
    assert len(contents) > 3 and not any(bytes(tmp_path) in content for content in contents)


@pytest.mark.parametrize("part", ["backbone", "plugins/fees", "judges/label"])
def test_plain_orbax_restores_what_we_read(part):
    path = files.absolute(disk.FIXTURES / "scratch" / part)
    chex.assert_trees_all_equal(checkpoints.load(path)[0], ocp.load(path), strict=True)


def test_a_part_can_be_read_at_every_moment_of_its_replacement(store):
    def read(path, writes):
        if writes:
            assert store.names("plugins") == ["a"]
            seen.append(store.read("plugins", "a")[0]["w"][0])

    seen = []
    store.write("plugins", "a", {"w": np.zeros(2)}, {})
    with disk.watched(store.path, read):
        store.write("plugins", "a", {"w": np.ones(2)}, {})
    assert seen == sorted(seen) and set(seen) == {0, 1}


@pytest.mark.parametrize("moment", range(2))
def test_a_part_can_be_replaced_at_every_moment_of_its_reading(store, moment):
    def replace(path, writes):
        if next(reads) == moment:
            store.write("plugins", "a", {"w": np.ones(2)}, {"new": True})

    reads = itertools.count()
    store.write("plugins", "a", {"w": np.zeros(2)}, {"new": False})
    with disk.watched(store.path, replace):
        tree, metadata = store.read("plugins", "a")
    assert tree["w"].tolist() == [1, 1] and metadata["new"]


@pytest.mark.parametrize("length", [160, 161, 5_000])
def test_a_name_of_any_length_is_kept(store, length):
    for _ in range(2):  # The second time by way of its spare, whose name is longer still.
        store.write("plugins", "x" * length, {"w": np.zeros(2)}, {})
    assert store.names("plugins") == ["x" * length]


def test_a_replaced_file_keeps_its_mode_and_its_link(tmp_path):
    file, link = tmp_path / "file", tmp_path / "link"
    file.write_text("old")
    file.chmod(0o600)
    link.symlink_to(file)
    with atomic.opened(link) as opened:
        opened.write(b"new")
        opened.flush()
        assert file.read_text() == "old"
    assert link.is_symlink() and file.read_text() == "new" and file.stat().st_mode & 0o777 == 0o600
    assert sorted(tmp_path.iterdir()) == [file, link]


def test_of_two_writers_of_a_new_file_the_later_is_refused(tmp_path):
    path = tmp_path / "file"
    with pytest.raises(UserError, match="File exists"), atomic.opened(path, replace=False) as slow:
        with atomic.opened(path, replace=False) as quick:
            quick.write(b"quick")
        slow.write(b"slow")
    assert path.read_text() == "quick" and list(tmp_path.iterdir()) == [path]
