"""A pod's run: the main job in a gs:// workdir, on an emulator.

One process starts it, and is stopped in pretraining. Two on loopback resume it, are stopped in the
plugins, and finish it. A second run restores its model.
"""

import json
import os
import re
import subprocess
import sys
import types

import jax
import pytest

from ppvae_jax.errors import UserError
from ppvae_jax.generation import generating
from ppvae_jax.runtime import cluster
from ppvae_jax.storage.condition import Condition
from ppvae_jax.storage.store import Store
from tests import bucket, tiny, toy

# The real command. It notes down which rows it reads and which files it writes, and the last
# process gets SIGTERM once it has logged the step STOP.
_WATCHED_MAIN = """
import functools, json, os, signal
from tests import bucket
bucket.confine(os.environ["EMULATOR"])

import jax
from ppvae_jax import main, rate
from ppvae_jax.data.batches import Rows
from ppvae_jax.runtime import atomic, curves
from ppvae_jax.storage import lock

def watch(owner, name, describe):
    original = getattr(owner, name)
    def watched(*args):
        with open(os.environ["NOTES"], "a") as notes:
            print(json.dumps([name, describe(*args)]), file=notes)
        return original(*args)
    setattr(owner, name, watched)

def stop(self, step, point):
    last = jax.process_index() == jax.process_count() - 1
    if last and str(step) == os.environ.get("STOP"):
        os.kill(os.getpid(), signal.SIGTERM)

watch(curves.Curves, "add", stop)
watch(Rows, "read", lambda rows, index: index[index >= 0].tolist())
watch(atomic, "write", lambda path, text: path.name)
lock.lease = functools.partial(lock.lease, beat_seconds=0.3)
main.main()
if sheet := os.environ.get("SHEET"):
    rate.main(["sheet", "gs://runs/second", "--out", sheet])
"""
FIRST = "a run, née 1"


@pytest.fixture(scope="module")
def pod(config_file, finished, tmp_path_factory):
    """After `finished`, whose compiled programs a process on its own can use."""
    folder = tmp_path_factory.mktemp("pod")

    def start(notes, workdir, *flags, **variables):
        flags = f"--config={config_file}", f"--workdir=gs://runs/{workdir}", *flags
        env = os.environ | dict(EMULATOR=emulator.url, NOTES=f"{folder}/{notes}", **variables)
        env |= dict(JAX_NUM_CPU_DEVICES="1", JAX_PLATFORMS="cpu")
        pipes = dict(stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, cwd=tiny.ROOT)
        return subprocess.Popen([sys.executable, "-c", _WATCHED_MAIN, *flags], env=env, **pipes)

    def pair(code, **variables):
        flags = "--coordinator={}:{}".format(*bucket.free_address()), "--num_processes=2"
        variables["JAX_COMPILATION_CACHE_DIR"] = str(folder / "compiled")
        processes = [start(i, FIRST, *flags, f"--process_id={i}", **variables) for i in range(2)]
        try:
            ended = [tiny.finish(process) for process in processes]
        finally:
            processes[1].kill()
        said = "\n".join(each.stderr for each in ended)  # pytest would cut a list short.
        assert [each.returncode for each in ended] == [code] * 2, said
        return ended

    with bucket.emulated() as emulator:
        first = tiny.finish(start("first", FIRST, STOP="150"))
        assert first.returncode == 143, first.stderr
        [saved] = emulator.download(folder / "stopped").glob("*/training/*/checkpoints/160")
        # What a kill amid a later save would leave.
        half = saved.with_name("190").relative_to(folder / "stopped")
        emulator.write(f"{half}/_CHECKPOINT_METADATA", (saved / "_CHECKPOINT_METADATA").read_text())
        emulator.write(f"{FIRST}/.lease", "of a run that was killed")
        stopped, done = pair(143, STOP="50"), pair(0)

        emulator.write("second/model/notes.txt", "mine")
        restore = f"--config.backbone.restore=gs://runs/{FIRST}/model"
        ours = "--config.methods=('ours',)"
        second = tiny.finish(start("second", "second", restore, ours, SHEET=str(folder / "sheet")))
        assert second.returncode == 0, second.stderr
        runs = emulator.download(folder / "runs")
    notes = [list(map(json.loads, (folder / i).read_text().splitlines())) for i in "01"]
    ends = dict(stopped=stopped, done=done, notes=notes)
    return types.SimpleNamespace(
        folder=folder, workdir=runs / FIRST, second=runs / "second", **ends
    )


def test_a_stopped_run_resumes_from_its_whole_checkpoint_and_sigterm_to_one_saves_both(pod):
    # The host is one program ahead of its log. Two hosts take one more to agree.
    assert "backbone: resuming at step 160." in pod.stopped[0].stderr
    assert "resuming at step 100." in pod.done[0].stderr
    [training] = pod.workdir.glob("training/backbone-*")
    assert toy.saved(training) in ([200], [100, 200])
    assert not (pod.workdir / ".lease").exists()


def test_two_processes_in_a_bucket_give_the_results_of_one_on_a_disk(pod, finished):
    def curves(job):
        return [toy.curve(next(run.workdir.glob(f"training/{job}"))) for run in (pod, finished)]

    for job in ("backbone-*", "judge-*"):
        for two, one in zip(*curves(job), strict=True):
            assert two == pytest.approx(one, rel=1e-3), job
    # Rounding differs, and the kinks in a plugin's loss soon amplify it.
    two, one = (curve[0] for curve in curves("ours-*/*"))
    assert two == pytest.approx(one, rel=0.1)
    assert two["loss"] == pytest.approx(one["loss"], rel=0.02)
    two, one = (json.loads((run.workdir / "results.json").read_text()) for run in (pod, finished))
    assert two["judge_accuracy"] == one["judge_accuracy"]
    accuracies = [[row["accuracy"] for row in results["rows"]] for results in (two, one)]
    assert accuracies[0] == pytest.approx(accuracies[1], abs=0.1)
    assert ["kl" in row for row in two["rows"]] == ["kl" in row for row in one["rows"]]
    two, one = ((run.workdir / "report.html").read_text().count("<img") for run in (pod, finished))
    assert two == one > 0  # The plots of curves too, which are read back.


def test_a_second_run_restores_the_model_and_keeps_what_was_in_its_place(pod):
    manifests = [(run / "model/manifest.json").read_text() for run in (pod.workdir, pod.second)]
    assert manifests[0] == manifests[1]
    assert {path.name.split("-")[0] for path in pod.second.glob("training/*")} == {"ours"}
    assert (pod.second / "model-earlier-1/notes.txt").read_text() == "mine"
    assert not (pod.second / "model/notes.txt").exists()
    assert "positive" in (pod.folder / "sheet/key.csv").read_text()


def test_two_processes_write_the_sentences_that_one_writes_from_their_model(pod):
    store = Store.open(pod.workdir / "model")
    backbone, plugin = store.load_backbone(toy.mesh()), Condition.load(store, "long")
    sentences = [text for _, text in generating.generate(backbone, [plugin], count=60, seed=0)]
    assert sentences == (pod.workdir / "samples/ours/long.txt").read_text().splitlines()


def test_each_process_reads_only_its_half_of_each_batch(pod):
    first, second = ([rows for kind, rows in n if kind == "read" and rows] for n in pod.notes)
    # Less than an epoch is read at once, so within it no row comes twice.
    assert not set(first[0]) & set(second[0])
    assert all(abs(len(a) - len(b)) <= 10 for a, b in zip(first, second, strict=True))


def test_only_the_first_process_writes_and_prints(pod):
    first, second = ({name for kind, name in n if kind == "write"} for n in pod.notes)
    assert first >= {"metrics.jsonl", "results.json", "positive.txt"} and not second
    assert len(list(pod.workdir.glob("training/judge-*/events.*"))) == 1
    assert "sentiment" in pod.done[0].stdout
    for process in (pod.stopped[1], pod.done[1]):
        lines = (process.stdout + process.stderr).splitlines()
        assert [
            line for line in lines if not re.match(r"\[Gloo]|Stopped|.*FOR_TESTING", line)
        ] == []


def test_no_process_keeps_a_program_that_the_other_would_have_to_compile(pod):
    """With pretraining's, a resumed pair deadlocked."""
    assert not list(pod.folder.glob("compiled/*"))


# The real command, with a job in which process 1 fails while process 0 waits for it.
_FAILING_MAIN = """
import sys, types
import jax
from ppvae_jax import main
from ppvae_jax.errors import UserError
from ppvae_jax.runtime import cluster

def run(config, workdir):
    cluster.gather(0)
    if jax.process_index():
        raise UserError("The disk is full.")
    cluster.gather(0)

sys.modules["ppvae_jax.experiment.run"] = types.SimpleNamespace(run=run)
cluster._PARTING_SECONDS = 0.5
main.main()
"""


def test_a_host_that_fails_alone_says_why_and_leaves_no_other_waiting(config_file):
    command = [sys.executable, "-c", _FAILING_MAIN, f"--config={config_file}", "--num_processes=2"]
    command.append("--coordinator={}:{}".format(*bucket.free_address()))
    pipes = dict(stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, cwd=tiny.ROOT)
    processes = [subprocess.Popen([*command, f"--process_id={i}"], **pipes) for i in range(2)]
    try:
        waiting, failing = map(tiny.finish, processes)
    finally:
        processes[1].kill()
    assert failing.returncode == 2 and "The disk is full." in failing.stderr, failing.stderr
    assert waiting.returncode != 0


@pytest.mark.parametrize(
    "flags", [("127.0.0.1:1", None, 0), ("127.0.0.1:1", 2, 2), ("127.0.0.1", 2, 0), (None,) * 3]
)
def test_flags_that_name_no_cluster_are_refused(flags, monkeypatch):
    def finds_none():  # The real one would probe for a cloud.
        raise ValueError("coordinator_address should be defined.")

    monkeypatch.setattr(jax.distributed, "initialize", finds_none)
    monkeypatch.setattr(jax.config, "update", lambda *_: None)
    with pytest.raises(UserError, match=r"pass --coordinator"):
        cluster.join(*flags)
