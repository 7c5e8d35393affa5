"""Each limit that the docs state: at it, the work is done, and just past it, refused.

The two largest are reached only with LARGE=1. Those of a manifest are in test_damage.py.
"""

import math
import os
import pathlib
import re
import resource

import numpy as np
import pytest

import ppvae_jax as ppvae
from ppvae_jax import config as configs
from ppvae_jax.backbone.protocols import Backbone
from ppvae_jax.data.examples import load_examples
from ppvae_jax.tables.corpus import OwnCorpus
from ppvae_jax.tools import cli
from ppvae_jax.validation import validate
from tests import disk, tiny

pytestmark = pytest.mark.usefixtures("one_device", "capped")


class Accepted(Exception):
    """Raised in place of long work, once the checks before it have passed."""


def accept(*_, **__):
    raise Accepted


@pytest.fixture
def capped():
    """On Linux, a test gets 8 GiB more memory, and ten minutes of the processor."""
    status, caps = pathlib.Path("/proc/self/status"), {}
    if status.exists():
        used = int(re.search(r"VmData:\s*(\d+)", status.read_text())[1]) * 1024
        caps = {resource.RLIMIT_DATA: used + 2**33, resource.RLIMIT_CPU: sum(os.times()[:2]) + 600}
    before = {kind: resource.getrlimit(kind) for kind in caps}
    for kind, cap in caps.items():
        resource.setrlimit(kind, (int(cap), before[kind][1]))
    yield
    for kind, limits in before.items():
        resource.setrlimit(kind, limits)


@pytest.fixture
def model(one_device):
    return ppvae.load(disk.FIXTURES / "scratch")


def above(x):
    return math.nextafter(x, math.inf)


@pytest.mark.parametrize(
    ("option", "at", "past"),
    [
        ("variety", 2, above(2)),
        ("variety", 0, -1e-9),
        ("temperature", 10, above(10)),
        ("top_p", 1, above(1)),
        ("beams", 32, 33),
        ("seed", 2**31 - 1, 2**31),
    ],
)
def test_the_options_of_generate(model, option, at, past):
    assert len(model.generate("fees", 5, **{option: at})) == 5
    with pytest.raises(ppvae.UserError, match=option.replace("_", "[-_]")):
        model.generate("fees", 5, **{option: past})


def test_the_strength_of_a_rewrite(model):
    (edit,) = model.edit(["We ask where the card is again at home."], "fees", strength=4)
    assert edit.outcome == "rewritten"
    with pytest.raises(ppvae.UserError, match="strength"):
        model.edit([], "fees", strength=above(4))


def test_the_points_between_two_texts(capsys):
    command = ["interpolate", str(disk.FIXTURES / "scratch"), "a fee", "the card", "-n"]
    cli.main([*command, "1000"])
    assert capsys.readouterr().out.count("\n") == 1_000
    with pytest.raises(SystemExit, match="2"):
        cli.main([*command, "1001"])


def test_the_characters_of_a_text(model):
    assert np.isfinite(model.encode(["好" * 2_000])).all()  # Three tokens each.
    with pytest.raises(ppvae.UserError, match="limit is 2,000"):
        model.encode(["好" * 2_001])


@pytest.mark.parametrize(
    ("examples", "used"),
    [
        (["a" * 2_000, "b" * 2_001], 1),
        ([f"fee {i}" for i in range(5_000)], 5_000),
        ([f"fee {i}" for i in range(5_001)], 5_000),
    ],
    ids=["characters", "at", "past"],
)
def test_the_examples_of_a_condition(model, examples, used, monkeypatch):
    monkeypatch.setattr(Backbone, "encode", lambda _, texts: accept(seen.extend(texts)))
    seen = []
    with pytest.raises(Accepted):
        model.plug({"a": examples})
    assert len(seen) == used


def conditions(count):
    return {f"c{i}": [f"fee {i}"] for i in range(count)}


def test_the_conditions_of_one_call(model, monkeypatch):
    monkeypatch.setattr(Backbone, "encode", accept)
    with pytest.raises(Accepted):
        model.plug(conditions(2_000))
    with pytest.raises(ppvae.UserError, match="1 to 2,000"):
        model.plug(conditions(2_001))


@tiny.large
def test_the_most_conditions_are_learned(model, monkeypatch):
    config = configs.defaults()
    config.ours.steps = 2  # Their memory is that of any number.
    monkeypatch.setattr("ppvae_jax.training.plugging.defaults", lambda: config)
    assert len(model.plug(conditions(2_000))) == 2_000


@pytest.mark.parametrize(("backbone", "fewest"), [("lm", 20), ("scratch", 100)])
def test_the_fewest_texts_to_pretrain_on(backbone, fewest, tmp_path, monkeypatch):
    monkeypatch.setattr("ppvae_jax.training.backbones.create_backbone", accept)
    texts = [f"a fee of {i}" for i in range(fewest)]
    with pytest.raises(Accepted):
        ppvae.pretrain(texts, tmp_path / "m", backbone=backbone, steps=1)
    with pytest.raises(ppvae.UserError, match=f"it takes {fewest}"):
        ppvae.pretrain(texts[1:], tmp_path / "m", backbone=backbone, steps=1)


@pytest.mark.parametrize(("backbone", "most"), [("lm", 128), ("scratch", 64)])
def test_the_longest_text_to_pretrain_on(backbone, most, tmp_path, monkeypatch):
    def look(corpus, config, context, tokenizer, **_):
        kept = [row.text for split in ("train", "dev") for row in corpus.read(split)]
        assert max(map(len, tokenizer.encode(kept))) - 1 == config.backbone.max_tokens == most
        raise Accepted

    monkeypatch.setattr("ppvae_jax.training.backbones.create_backbone", look)
    texts = [" ".join([word] * n) for word in ("a", "the", "is") for n in range(1, 140)]
    with pytest.raises(Accepted):
        ppvae.pretrain(texts, tmp_path / "m", backbone=backbone, steps=1, drop_long=True)


def test_the_rows_of_one_augment(monkeypatch):
    monkeypatch.setattr("ppvae_jax.tools.augment.augmenting.pretrain", accept)
    with pytest.raises(Accepted):
        ppvae.augment({"a": ["a fee"]}, 1_000_000, backbone="scratch")
    with pytest.raises(ppvae.UserError, match="at most 1,000,000"):
        ppvae.augment({"a": ["a fee"]}, 1_000_001)


@pytest.mark.parametrize(
    ("content", "most", "cause"),
    [
        (lambda n: f'text,label\n"{"a" * (n - 1)},",b\n', 131_072, "131,?072"),
        (lambda n: "text" + ",x" * (n - 1) + "\na fee" + ",1" * (n - 1), 1_000, "1,000 columns"),
    ],
    ids=["cell", "columns"],
)
def test_the_shape_of_a_csv(content, most, cause, tmp_path):
    (tmp_path / "t.csv").write_text(content(most))
    assert len(ppvae.read_table(tmp_path / "t.csv", labels=False).texts) == 1
    (tmp_path / "t.csv").write_text(content(most + 1))
    with pytest.raises(ppvae.UserError, match=cause):
        ppvae.read_table(tmp_path / "t.csv", labels=False)


def test_a_file_of_over_a_gibibyte_is_refused(tmp_path):
    with open(tmp_path / "t.txt", "wb") as file:
        file.truncate(2**30 + 1)
    with pytest.raises(ppvae.UserError, match="the limit"):
        ppvae.read_table(tmp_path / "t.txt")


@tiny.large
def test_a_file_of_a_gibibyte_is_read(tmp_path):
    (tmp_path / "t.txt").write_bytes((b"x" * 127 + b"\n") * 2**23)
    assert len(ppvae.read_table(tmp_path / "t.txt").texts) == 2**23
    (tmp_path / "t.txt").unlink()


def test_the_fewest_rows_of_a_label(tmp_path):
    def corpus(rows):
        (tmp_path / "t.csv").write_text("text,label\n" + "".join(f"{i} a,x\n" for i in range(rows)))
        return OwnCorpus.of_table(ppvae.read_table(tmp_path / "t.csv"), 15)

    assert all(corpus(4).size(split) for split in ("train", "dev", "test"))
    with pytest.raises(ppvae.UserError, match="under 4"):
        corpus(3)


def test_the_words_of_an_example_file(tmp_path):
    config = configs.defaults()
    config.data.examples = str(tmp_path)
    for name in ("negative", "positive", "short", "medium", "long"):
        (tmp_path / f"{name}.txt").write_text("a " * 200)
    assert len(load_examples(config, None, 0)["long"][0].split()) == 200
    (tmp_path / "long.txt").write_text("a " * 201)
    with pytest.raises(ppvae.UserError, match="limit is 200"):
        load_examples(config, None, 0)


@pytest.mark.parametrize(
    ("key", "at", "past"),
    [
        ("backbone.max_tokens", 1_023, 1_024),
        ("backbone.model.layers", 999, 1_000),
        ("ours.sampling.drafts", 999, 1_000),
        ("tasks.sentiment.conditions", tuple(conditions(100)), tuple(conditions(101))),
    ],
)
def test_the_values_of_a_config(key, at, past):
    config = configs.defaults()
    config.update_from_flattened_dict({"methods": ("s-vae",), key: at})
    validate(config)
    config.update_from_flattened_dict({key: past})
    with pytest.raises(ppvae.UserError, match=r"must be below|at most 100"):
        validate(config)
