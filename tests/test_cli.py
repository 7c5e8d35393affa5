import io
import json
import os
import subprocess
import sys
import types

import pytest

from ppvae_jax.data.words import natural
from ppvae_jax.tools import cli
from tests import tiny

pytestmark = pytest.mark.usefixtures("one_device")


@pytest.fixture
def ppvae(capsys):
    """Runs a command, and returns its lines and its messages."""

    def run(*arguments):
        cli.main(list(map(str, arguments)))
        out, err = capsys.readouterr()
        return out.splitlines(), err

    return run


@pytest.fixture
def generate(ppvae, finished):
    return lambda *arguments: ppvae("generate", finished.workdir / "model", *arguments)[0]


def test_generate_gives_the_runs_own_samples(generate, finished):
    samples = (finished.workdir / "samples/ours/positive.txt").read_text().splitlines()
    assert generate("-c", "positive", "-n", 60, "--raw") == samples
    assert generate("-c", "positive") == [natural(sentence) for sentence in samples[:10]]
    assert generate("-c", "positive", "--raw", "--seed", 1) != samples[:10]
    assert generate("-c", "positive", "-n", 0) == []


def test_out_replaces_a_file_only_when_forced(generate, tmp_path):
    path = tmp_path / "out.txt"
    path.write_text("mine")
    with pytest.raises(SystemExit, match="2"):
        generate("-c", "long", "--out", path)
    assert path.read_text() == "mine"
    assert generate("-c", "long", "--out", path, "--force") == []
    assert path.read_text().splitlines() == generate("-c", "long")
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["-c", "happy"], "long, negative, positive, short"),
        (["-c", "long", "--not", "long"], "both asked for"),
        (["--variety", "nan"], "variety is nan"),
        (["--temperature", "-1"], "temperature is -1"),
        (["--top-p", "0"], "top-p is 0"),
        (["--beams", "3", "--top-p", "0.5"], "draws nothing"),
        (["--begin", "soup " * 20], "too long"),
        (["--with", "soup", "--with", "汉"], "cannot write '汉'"),
        (["--with", "soup " * 20], "more than this backbone writes"),
        (["--with", "cold soup", "--without", "Soup"], "both asked for and ruled out"),
        (["--without", " "], "printable characters"),
        (["--out", "out.xls"], ".xlsx, .parquet or .txt"),
        (["-n", "2000000", "--out", "out.xlsx"], "A sheet holds"),
        (["-c", "long", "-n", "-3"], "whole number"),
        (["-c", "long", "--out", "/no/folder/out.txt"], "Cannot write"),
    ],
)
def test_a_mistake_exits_2_in_one_line(generate, capsys, arguments, cause):
    with pytest.raises(SystemExit, match="2"):
        generate(*arguments)
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line


def test_the_options_hold_for_every_line(generate, config_file):
    lines = generate("-c", "long", "-n", 80, "--unique", "--novel", "--raw")
    corpus = "\n".join(path.read_text() for path in config_file.parent.glob("yelp/*train*"))
    assert len(set(lines) - set(corpus.splitlines())) == 80
    assert set(generate("-c", "long", "-n", 80, "--raw")) & set(corpus.splitlines())
    assert len(set(generate("-c", "long", "--variety", 0))) == 1
    assert len(set(generate())) > 5
    drawn = ("--variety", 0, "--top-p", 0.95, "--begin", "The tea")
    lines = generate(*drawn, "-n", 20)
    assert all(line.startswith("The tea ") for line in lines) and len(set(lines)) > 3
    assert generate(*drawn, "-n", 5) == lines[:5]
    assert generate("--begin", "Thé 好 20", "-n", 1)[0].startswith("Thé 好 20")


def test_a_condition_that_runs_dry_is_named_and_the_rest_is_kept(generate, tmp_path, capsys):
    with pytest.raises(SystemExit, match="2"):
        generate("--each", "--unique", "-n", 100, "--out", tmp_path / "out.txt")
    assert "short: Only" in capsys.readouterr().err
    assert (tmp_path / "out.txt").read_text().count("\tlong\n") == 100


def test_each_skips_an_excluded_name_however_it_is_typed(ppvae, monkeypatch):
    class Model:
        conditions, _backbone = ("US", "card fees", "us"), types.SimpleNamespace(decoder=None)

        def stream(self, name, **options):
            return ["text"]

    monkeypatch.setattr("ppvae_jax.load", lambda model, **_: Model())
    lines, _ = ppvae("generate", "model", "--each", "--not", " Card  Fees", "--not", "us")
    assert lines == ["text\tUS"]


def test_score_keeps_the_given_label_and_unplug_removes_all_or_none(ppvae, workdir, tmp_path):
    model, out = workdir / "model", tmp_path / "out.jsonl"
    rows = [("The soup was great.", "Positive"), ("Rude staff!", "positive"), ("tea " * 900, "")]
    tiny.write_table(tmp_path / "in.csv", rows)
    with pytest.raises(SystemExit, match="2"):
        ppvae("unplug", model, "positive", "happy")
    ppvae("unplug", model, "LONG", "short")
    assert sorted(path.name for path in (model / "plugins").iterdir()) == ["negative", "positive"]
    assert "1 of 2 given labels" in ppvae("score", model, tmp_path / "in.csv", "--out", out)[1]
    great, rude, huge = map(json.loads, out.read_text().splitlines())
    assert list(rude) == ["text", "label", "confidence", "given_label"]
    assert (great["label"], rude["label"], huge["given_label"]) == ("positive", "negative", None)
    lines, _ = ppvae("score", model, tmp_path / "in.csv", "-c", "positive")
    kept, low = (float(line.split("\t")[2]) for line in lines[:2])
    assert 0 <= low < 0.5 < kept == great["confidence"] <= 1


def test_plug_takes_any_label_and_touches_nothing_else(ppvae, workdir, tmp_path, capsys):
    model, names = workdir / "model", ["a/b", "..", "billing & fees", "好评" * 40]
    rows = [
        (f"the {thing} was {word} .", name)
        for thing, name in zip(tiny.THINGS, names, strict=False)
        for words in tiny.OPINIONS.values()
        for word in words
    ]
    (tmp_path / "t.json").write_text(json.dumps([{"text": t, "label": n} for t, n in rows]))
    before = {p: p.read_bytes() for p in workdir.rglob("*") if p.is_file()}
    _, messages = ppvae("plug", model, tmp_path / "t.json")
    assert "4 labels in column 'label'" in messages and "Warning" not in messages
    assert all(p.read_bytes() == content for p, content in before.items())
    facts = json.loads("".join(ppvae("inspect", model, "--json")[0]))
    assert facts["conditions"] == sorted([*names, "long", "negative", "positive", "short"])
    for thing, name in zip(tiny.THINGS, names, strict=False):
        assert sum(thing in line.lower() for line in ppvae("generate", model, "-c", name)[0]) >= 8

    (tmp_path / "LONG.txt").write_text("great soup !")
    for arguments, cause in (
        ((model, tmp_path / "LONG.txt"), "already has 'long'"),
        ((model, tmp_path / "t.json", "--from", "yelp", "--force"), "another backbone"),
        (("yelp", tmp_path / "t.json"), "read-only"),
        ((tmp_path, tmp_path / "t.json", "--from", "yelp"), "is no model"),
        ((tmp_path / "new", tmp_path / "t.json"), "--from"),
    ):
        with pytest.raises(SystemExit, match="2"):
            ppvae("plug", *arguments)
        assert cause in capsys.readouterr().err


def test_inspect_reads_standard_input(ppvae, monkeypatch):
    content = "Text;Topic\nGood soup;Food\nBad tea;food \n;Food\nSlow\n".encode("utf-16")
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))
    facts = json.loads("".join(ppvae("inspect", "-", "--json")[0]))
    assert (facts["rows"], facts["labels"], facts["unlabelled"]) == (3, {"Food": 2}, 1)
    assert (facts["texts"][0], facts["skipped"]) == ("Good soup", {"without a text": 1})


def test_the_shipped_model_streams_and_a_closed_pipe_ends_it_quietly():
    code = "from ppvae_jax.tools.cli import main; main()"
    command = [sys.executable, "-c", code, "generate", "yelp", "-c", "short", "-n", "1000000000"]
    pipes = dict(stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    env = {**os.environ, "JAX_NUM_CPU_DEVICES": "1"}  # So it finds its programs compiled.
    with subprocess.Popen(command, cwd=tiny.ROOT, env=env, **pipes) as process:
        lines = [process.stdout.readline() for _ in range(20)]
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == ("", 0)
    assert sum(0 < len(line.split()) <= 3 for line in lines) >= 16
