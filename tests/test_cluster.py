"""Two processes on loopback, one device each, run the main job as one."""

import json
import os
import socket
import subprocess
import sys
import types

import pytest

from ppvae_jax.errors import UserError
from ppvae_jax.generation import generating
from ppvae_jax.runtime import cluster
from ppvae_jax.storage import parts
from ppvae_jax.storage.store import Store
from tests import tiny, toy

# The real command. It notes down which rows it reads and which files it writes, and the second
# process gets SIGTERM halfway through the judge, which is the cheapest job to compile twice.
_WATCHED_MAIN = """
import json, os, signal
import jax
from ppvae_jax import main
from ppvae_jax.data.batches import Rows
from ppvae_jax.runtime import curves
from ppvae_jax.storage import atomic

def watch(owner, name, describe):
    original = getattr(owner, name)
    def watched(*args):
        with open(os.environ["NOTES"], "a") as notes:
            print(json.dumps([name, describe(*args)]), file=notes)
        return original(*args)
    setattr(owner, name, watched)

def stop(self, step, point):
    if jax.process_index() == 1 and step == 50 and list(point) == ["loss"]:
        os.kill(os.getpid(), signal.SIGTERM)

watch(curves.Curves, "add", stop)
watch(Rows, "read", lambda rows, index: index[index >= 0].tolist())
watch(atomic, "write", lambda path, text: path.name)
main.main()
"""


def run_pair(config_file, folder):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    command = [sys.executable, "-c", _WATCHED_MAIN, f"--config={config_file}"]
    command += [f"--workdir={folder / 'run'}"]
    command += [f"--coordinator=127.0.0.1:{port}", "--num_processes=2"]
    env = {name: value for name, value in os.environ.items() if "proxy" not in name.lower()}
    env |= dict(JAX_NUM_CPU_DEVICES="1", JAX_PLATFORMS="cpu")
    env |= dict(JAX_COMPILATION_CACHE_DIR=str(folder / "compiled"))
    pipes = dict(stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, cwd=tiny.ROOT)
    processes = [
        subprocess.Popen(
            [*command, f"--process_id={i}"], env={**env, "NOTES": f"{folder}/{i}"}, **pipes
        )
        for i in range(2)
    ]
    try:
        return [tiny.finish(process) for process in processes]
    finally:
        processes[1].kill()


@pytest.fixture(scope="module")
def pair(config_file, tmp_path_factory):
    """A run that was stopped, and that the same commands then finished."""
    folder = tmp_path_factory.mktemp("pair")
    stopped, done = run_pair(config_file, folder), run_pair(config_file, folder)
    assert [process.returncode for process in done] == [0, 0], done
    notes = [list(map(json.loads, (folder / i).read_text().splitlines())) for i in "01"]
    return types.SimpleNamespace(workdir=folder / "run", stopped=stopped, done=done, notes=notes)


def test_sigterm_to_one_saves_and_ends_both_and_they_resume(pair):
    assert [process.returncode for process in pair.stopped] == [143, 143]
    assert "judge: resuming at step 50." in pair.done[0].stderr


def test_two_processes_give_the_results_of_one(pair, finished):
    def curves(job):
        return [toy.curve(next(run.workdir.glob(f"training/{job}"))) for run in (pair, finished)]

    for job in ("backbone-*", "judge-*"):
        for two, one in zip(*curves(job), strict=True):
            assert two == pytest.approx(one, rel=1e-3), job
    # Rounding differs, and the kinks in a plugin's loss soon amplify it.
    two, one = (curve[0] for curve in curves("ours-*/*"))
    assert two == pytest.approx(one, rel=0.1)
    assert two["loss"] == pytest.approx(one["loss"], rel=0.02)
    two, one = (json.loads((run.workdir / "results.json").read_text()) for run in (pair, finished))
    assert two["judge_accuracy"] == one["judge_accuracy"]
    accuracies = [[row["accuracy"] for row in results["rows"]] for results in (two, one)]
    assert accuracies[0] == pytest.approx(accuracies[1], abs=0.1)


def test_two_processes_write_the_sentences_that_one_writes_from_their_model(pair):
    store = Store.open(pair.workdir / "model")
    backbone, plugin = parts.load_backbone(store, toy.mesh()), parts.load_plugin(store, "long")
    sentences = list(generating.generate(backbone, plugin, count=60, seed=0))
    assert sentences == (pair.workdir / "samples/ours/long.txt").read_text().splitlines()


def test_each_process_reads_only_its_half_of_each_batch(pair):
    first, second = ([rows for kind, rows in n if kind == "read" and rows] for n in pair.notes)
    # Less than an epoch is read at once, so within it no row comes twice.
    assert not set(first[0]) & set(second[0])
    assert all(abs(len(a) - len(b)) <= 10 for a, b in zip(first, second, strict=True))


def test_only_the_first_process_writes_and_prints(pair):
    first, second = ({name for kind, name in n if kind == "write"} for n in pair.notes)
    assert first >= {"metrics.jsonl", "results.json", "positive.txt"} and not second
    assert len(list(pair.workdir.glob("training/backbone-*/events.*"))) == 1
    assert "sentiment" in pair.done[0].stdout
    for process in (pair.stopped[1], pair.done[1]):
        lines = (process.stdout + process.stderr).splitlines()
        assert [line for line in lines if not line.startswith(("[Gloo]", "Stopped."))] == []


def test_no_process_keeps_a_program_that_the_other_would_have_to_compile(pair):
    """With pretraining's, a resumed pair deadlocked."""
    assert not list(pair.workdir.parent.glob("compiled/*"))


@pytest.mark.parametrize(
    "flags", [("127.0.0.1:1", None, 0), ("127.0.0.1:1", 2, 2), ("127.0.0.1", 2, 0)]
)
def test_flags_that_name_no_cluster_are_refused(flags, monkeypatch):
    monkeypatch.delattr("jax.distributed.initialize")
    with pytest.raises(UserError, match="--coordinator=HOST:PORT"):
        cluster.join(*flags)


def test_distributed_outside_a_cluster_says_how_to_join_one(config_file, tmp_path):
    command = [sys.executable, "-m", "ppvae_jax.main", f"--config={config_file}", "--distributed"]
    env = dict(HOME=str(tmp_path), JAX_PLATFORMS="cpu", TPU_SKIP_MDS_QUERY="1")  # Nothing to find.
    done = subprocess.run(command, env=env, cwd=tiny.ROOT, capture_output=True, text=True)
    assert done.returncode == 2
    assert "--coordinator" in done.stderr and "Traceback" not in done.stderr
