"""A model folder that is damaged, or made to mislead, is refused by name."""

import json
import os
import re
import shutil

import numpy as np
import orbax.checkpoint.experimental.v1 as ocp
import pytest
import tensorstore

import ppvae_jax as ppvae
from ppvae_jax.runtime import atomic, checkpoints, files
from ppvae_jax.storage.store import Store, file_name
from ppvae_jax.tools import cli
from tests import disk

pytestmark = pytest.mark.usefixtures("one_device")
ESCAPE = "\x1b]0;title\x07"


@pytest.fixture
def model(tmp_path):
    return disk.model_copy(tmp_path)


@pytest.fixture
def refusal(model, capfd):
    """The one line with which a command ends, having written nothing else."""

    def run(*arguments):
        with pytest.raises(SystemExit, match="2"):
            cli.main(list(map(str, arguments or ("generate", model, "-c", "fees"))))
        out, err = capfd.readouterr()
        assert out == "" and err.count("\n") == 1
        return err

    return run


def edit(path, keys, value, forge=False):
    """Sets one value in a JSON file. A forger does away with the checksum."""
    whole = place = json.loads(path.read_text())
    *outer, last = keys.split(".")
    for key in outer:
        place = place[key]
    place[last] = value
    if forge:
        del whole.get("custom_metadata", whole)["checksum"]
    path.write_text(json.dumps(whole))


@pytest.mark.parametrize("harm", disk.HARMS)
@pytest.mark.parametrize("part", ["backbone", "plugins/fees", "judges/label"])
def test_harm_to_any_file_of_a_part_is_refused_or_changes_nothing(model, part, harm):
    def read():
        store = Store.open(model)
        if part == "backbone":
            return files.fingerprint(store.read_backbone().arrays)
        return files.fingerprint(store.read(*part.split("/")))

    sound, noticed = read(), 0
    for path in [p for p in (model / part).rglob("*") if p.is_file() and p.stat().st_size]:
        content = path.read_bytes()
        harm(path)
        try:
            assert read() == sound
        except ppvae.UserError as error:
            assert str(model) in str(error) and part in str(error).replace(str(model), "")
            noticed += 1
        path.write_bytes(content)
    assert noticed >= 3


@pytest.mark.parametrize("harm", disk.HARMS)
@pytest.mark.parametrize(
    ("pattern", "named"),
    [
        ("manifest.json", "manifest.json"),
        ("tokenizer.json", "tokenizer"),
        ("backbone/**/d/*", "backbone"),
        ("plugins/fees/**/d/*", "plugins/fees"),
    ],
)
def test_a_damaged_model_gives_no_sentence(model, refusal, harm, pattern, named):
    harm(disk.largest(model.glob(pattern)))
    message = refusal()
    assert named in message and str(model) in message


@pytest.mark.parametrize(
    ("file", "keys", "value"),
    [
        ("manifest.json", "recipe.backbone.model.heads", 2),  # The weights would fit.
        ("manifest.json", "spellings.fee", "gift"),
        ("plugins/fees/_CHECKPOINT_METADATA", "custom_metadata.sampling.scale", 5.5),
    ],
)
def test_an_altered_setting_is_refused(model, refusal, file, keys, value):
    edit(model / file, keys, value)
    assert file.removesuffix("/_CHECKPOINT_METADATA") + " is missing or damaged" in refusal()


@pytest.mark.parametrize(
    ("keys", "value"),
    [
        ("recipe", 7),
        ("recipe.backbone.max_tokens", 1_024),
        ("recipe.backbone.max_tokens", 2.0),
        ("recipe.backbone.model.layers", 10**9),
        ("recipe.backbone.model.layers", 2),
        ("recipe.backbone.model.latent_size", 10**9),
        ("recipe.backbone.model.heads", 0),
        ("recipe.backbone.loss", None),
        ("recipe.base", {}),
        ("recipe.corpus", ESCAPE),
        ("sampling.drafts", 1_000),
        ("sampling.noise", float("nan")),
        ("sampling.unheard_of", 1),
        ("spellings", {"fee": 3}),
        ("spellings", {"fee": ESCAPE}),
    ],
)
def test_a_forged_manifest_is_refused(model, refusal, keys, value):
    edit(model / "manifest.json", keys, value, forge=True)
    assert "manifest.json is" in refusal()


def test_a_manifest_without_a_checksum_may_be_edited_up_to_the_limits(model):
    edit(model / "manifest.json", "spellings.fee", "FEE", forge=True)
    edit(model / "manifest.json", "sampling.drafts", 999)
    assert "FEE" in ppvae.load(model).generate("fees", 1)[0]
    edit(model / "manifest.json", "recipe.backbone.max_tokens", 1_023)
    assert ppvae.load(model).conditions


@pytest.mark.parametrize(
    ("keys", "value"), [("latent_size", 10**9), ("sampling.drafts", 10**9), ("sampling", [])]
)
def test_a_forged_plugin_is_refused(model, refusal, keys, value):
    edit(model / "plugins/fees/_CHECKPOINT_METADATA", f"custom_metadata.{keys}", value, forge=True)
    assert "plugins/fees is" in refusal()


def test_a_plugin_of_another_backbone_is_refused(model, refusal):
    shutil.copytree(disk.FIXTURES / "lm/plugins/fees", model / "plugins/foreign")
    assert "'foreign' was trained on another" in refusal("generate", model, "-c", "foreign")


def test_a_newer_version_is_refused_whatever_else_it_holds(model, refusal):
    (model / "manifest.json").write_text('{"format_version": 3}')
    assert "format version 3" in refusal() and "Upgrade" in refusal("inspect", model)


@pytest.mark.parametrize("lost", ["backbone", "backbone/*"])
def test_a_model_that_has_lost_its_backbone_is_not_taken_for_an_empty_folder(model, lost):
    for path in list(model.glob(lost)):
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    with pytest.raises(ppvae.UserError, match="backbone"):
        ppvae.load(model)
    with pytest.raises(ppvae.UserError, match="Name a new folder"):
        ppvae.pretrain([], model)


@pytest.mark.parametrize(
    "link", ["manifest.json", "plugins", "plugins/fees/state/d", ".lock", ".manifest.json.draft"]
)
def test_a_link_is_not_followed(model, refusal, tmp_path, link):
    outside = tmp_path / "outside"
    (model / link).rename(outside) if (model / link).exists() else outside.touch()
    (model / link).symlink_to(outside)
    assert f"{link} is a link" in refusal()
    with pytest.raises(ppvae.UserError, match="is a link"):
        ppvae.load(disk.FIXTURES / "scratch").save(model)


def test_a_pipe_is_not_read_and_the_users_own_links_are_left_alone(model, refusal):
    (model / "notes").symlink_to(model.parent)
    assert ppvae.load(model).conditions
    os.mkfifo(model / "plugins/fees" / ESCAPE)
    assert "fees/?]0;title? is a link or a special file" in refusal()


def test_orbax_metadata_cannot_lead_outside(tmp_path):
    """Without OCDBT, an array's name is a path."""
    context = ocp.Context()
    context.array.saving.use_ocdbt = False
    with context:
        ocp.save(tmp_path / "part", {"secret": np.arange(3)}, custom_metadata={})
    (tmp_path / "part/state/secret").rename(tmp_path / "secret")
    names = tmp_path / "part/state/_METADATA"
    names.write_text(names.read_text().replace("secret", str(tmp_path / "secret")))
    with pytest.raises(ppvae.UserError, match="damaged"):
        checkpoints.load(files.absolute(tmp_path / "part"))


@pytest.mark.parametrize(("prefix", "readable"), [("d/", True), ("../../outside/", False)])
def test_the_database_cannot_lead_outside(tmp_path, prefix, readable):
    path = files.absolute(tmp_path / "part")
    checkpoints.save(path, {"w": np.random.default_rng(0).random(1_000)}, {})
    sound = tensorstore.KvStore.open({"driver": "ocdbt", "base": f"file://{path}/state/"}).result()
    spec = {"driver": "ocdbt", "base": "memory://state/", "value_data_prefix": prefix}
    context = tensorstore.Context()
    memory, forged = (
        tensorstore.KvStore.open(s, context=context).result() for s in ("memory://", spec)
    )
    for key in sound.list().result():
        forged[key] = sound[key]
    for key in memory.list().result():
        atomic.write(files.absolute(path / key.decode()), memory[key])
    assert (tmp_path / "outside").exists() != readable
    if readable:
        assert checkpoints.load(path)[0]["w"].shape == (1_000,)
    else:
        with pytest.raises(ppvae.UserError, match="damaged"):
            checkpoints.load(path)


def test_a_small_file_cannot_ask_for_much_memory(tmp_path):
    path = files.absolute(tmp_path / "part")
    checkpoints.save(path, {"w": np.ones(2)}, {})
    database = tensorstore.KvStore.open({"driver": "ocdbt", "base": f"file://{path}/state/"})
    about = json.loads(database.result()["w/zarr.json"])
    database.result()["w/zarr.json"] = json.dumps(about | {"shape": [10**6]})
    with pytest.raises(ppvae.UserError, match="damaged"):
        checkpoints.load(path)


@pytest.mark.parametrize("spelled", [ESCAPE, "<0x1B>]0;title<0x07>"], ids=["plainly", "as bytes"])
def test_no_control_character_reaches_the_terminal(model, capsys, spelled):
    shutil.copytree(model / "plugins/fees", model / "plugins" / file_name(ESCAPE))
    arrays = Store.open(model).read_backbone().arrays
    spec = json.loads((model / "tokenizer.json").read_text())
    spec["decoder"] = {"type": "Replace", "pattern": {"String": "fee"}, "content": spelled}
    (model / "tokenizer.json").write_text(json.dumps(spec))
    fingerprint = files.fingerprint(arrays, json.dumps(spec))
    edit(model / "manifest.json", "backbone_fingerprint", fingerprint, forge=True)
    cli.main(["inspect", str(model)])
    cli.main(["reconstruct", str(model), "We ask why a fee came."])
    out = capsys.readouterr().out
    assert out.count("title") == 1 and not re.search("[\x1b\x07]", out)
    with pytest.raises(ppvae.UserError, match="control character"):
        ppvae.load(model).plug({ESCAPE: ["a fee"]})
