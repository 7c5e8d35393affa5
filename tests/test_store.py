import json
import urllib.parse

import hypothesis
import jax
import numpy as np
import orbax.checkpoint.experimental.v1 as ocp
import pytest
from hypothesis import strategies as st

from ppvae_jax import model
from ppvae_jax.errors import UserError
from ppvae_jax.runtime import checkpoints, files
from ppvae_jax.runtime.mesh import make_mesh
from ppvae_jax.store import FORMAT_VERSION, Store, file_name


@pytest.fixture
def store(tmp_path):
    return Store.create(files.absolute(tmp_path / "m"), {}, "{}", {"w": np.zeros(2)})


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


def test_plain_orbax_restores_the_backbone(finished):
    ours = model.load_backbone(Store.open(finished.workdir / "model"), make_mesh()).arrays
    theirs = ocp.load(finished.workdir / "model/backbone")
    jax.tree.map(np.testing.assert_array_equal, ours, theirs)


@pytest.mark.parametrize("pattern", ["tokenizer.json", "backbone/**/d/*"])
def test_a_damaged_backbone_is_refused(workdir, pattern):
    for path in (workdir / "model").glob(pattern):
        path.write_bytes(path.read_bytes()[:100])
    with pytest.raises(UserError, match=r"damaged|not the one"):
        model.load_backbone(Store.open(workdir / "model"), make_mesh())


def test_a_plugin_of_another_backbone_is_refused(workdir):
    store = Store.open(workdir / "model")
    other = Store(store.path, {**store.manifest, "backbone_fingerprint": "another"})
    model.save_plugin(other, "foreign", model.load_plugin(store, "long"), stamp="")
    with pytest.raises(UserError, match="another backbone"):
        model.load_plugin(store, "foreign")
