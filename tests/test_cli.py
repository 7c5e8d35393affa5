import subprocess
import sys

import pytest

from ppvae_jax import cli
from ppvae_jax.data.words import natural
from tests import tiny


@pytest.fixture
def generate(finished, capsys):
    def run(*arguments):
        cli.main(["generate", str(finished.workdir / "model"), *map(str, arguments)])
        return capsys.readouterr().out.splitlines()

    return run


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
        ([], "long, negative, positive, short"),
        (["-c", "long", "-n", "-3"], "whole number"),
        (["-c", "long", "--out", "/no/folder/out.txt"], "Cannot write"),
    ],
)
def test_a_mistake_exits_2_in_one_line(generate, capsys, arguments, cause):
    with pytest.raises(SystemExit, match="2"):
        generate(*arguments)
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line


def test_the_shipped_model_streams_and_a_closed_pipe_ends_it_quietly():
    code = "from ppvae_jax.cli import main; main()"
    command = [sys.executable, "-c", code, "generate", "yelp", "-c", "short", "-n", "1000000000"]
    pipes = dict(stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    with subprocess.Popen(command, cwd=tiny.ROOT, **pipes) as process:
        lines = [process.stdout.readline() for _ in range(20)]
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == ("", 0)
    assert sum(0 < len(line.split()) <= 3 for line in lines) >= 16
