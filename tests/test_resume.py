"""However a run is cut off, the same command ends as if it had not been."""

import copy
import json
import os
import shutil
import signal
import time
from threading import Event

import chex
import jax
import orbax.checkpoint.experimental.v1 as ocp
import pytest
import tensorstore

from ppvae_jax import config as configs
from ppvae_jax.errors import Interrupted, UserError
from ppvae_jax.experiment.run import run
from ppvae_jax.runtime import mesh as meshes
from ppvae_jax.runtime.command import command
from tests import disk, tiny, toy


@pytest.fixture(scope="module")
def uninterrupted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("uninterrupted")
    return toy.train(toy.job(), folder), toy.curve(folder)


def signal_at(step, number=signal.SIGTERM):
    return {step: lambda: signal.raise_signal(number)}


def stop_at(step, folder, devices=1, fsdp=1, **changes):
    with pytest.raises(Interrupted):
        toy.train(toy.job(signal_at(step), **changes), folder, devices, fsdp)


def assert_resumes(folder, step, uninterrupted):
    redone = dict.fromkeys(range(toy.LOG_EVERY, step), lambda: pytest.fail("It started again."))
    state = toy.train(toy.job(redone), folder)
    chex.assert_trees_all_equal(state, uninterrupted[0])
    assert toy.curve(folder) == uninterrupted[1]
    assert toy.saved(folder) == [toy.STEPS]


@pytest.mark.parametrize(("number", "code"), [(signal.SIGTERM, 143), (signal.SIGINT, 130)])
def test_a_signal_saves_and_exits(number, code, uninterrupted, tmp_path):
    with pytest.raises(SystemExit) as stopped, command():
        toy.train(toy.job(signal_at(20, number)), tmp_path)
    assert stopped.value.code == code
    assert toy.saved(tmp_path) == [20]
    assert_resumes(tmp_path, 20, uninterrupted)


def test_training_goes_on_beside_a_save_and_survives_a_kill_amid_it(uninterrupted, tmp_path):
    run, killed, held, copied = tmp_path / "run", tmp_path / "killed", Event(), Event()

    def hold_the_commit(path, _):
        if path.endswith("30.orbax-checkpoint-tmp/commit_success.txt"):
            held.set()
            assert copied.wait(60), "Training waited for the save."

    def kill():
        assert held.wait(60)
        shutil.copytree(run, killed)
        copied.set()

    stop_at(20, run)
    with disk.watched(run, hold_the_commit):
        dev = toy.dev_losses({30: 1.0, 40: 2.0, 42: 2.0})
        best = toy.train(toy.job({40: kill}, **dev), run)
    chex.assert_trees_all_equal(best, toy.train(toy.job(steps=30)))  # Later steps left it alone.
    assert toy.curve(killed)[-1]["step"] == 30
    assert_resumes(killed, 20, uninterrupted)


def test_a_checkpoint_with_no_checksum_resumes(uninterrupted, tmp_path):
    """As version 0.1.0 saved it."""
    state = toy.train(toy.job(steps=20), tmp_path)
    shutil.rmtree(tmp_path / "checkpoints")
    with ocp.training.Checkpointer(tmp_path / "checkpoints") as checkpointer:
        checkpointer.save(20, state)
    assert_resumes(tmp_path, 20, uninterrupted)


@pytest.mark.parametrize("gone", ["_CHECKPOINT_METADATA", "metrics/*", "state", "*"])
def test_a_half_deleted_checkpoint_is_not_used(gone, tmp_path):
    dev, checkpoints = toy.dev_losses({10: 2.0, 20: 1.0, 30: 3.0, 40: 3.0, 42: 3.0}), "checkpoints"
    stop_at(10, tmp_path / "run", **dev)
    old = shutil.copytree(tmp_path / "run" / checkpoints / "10", tmp_path / "10")
    stop_at(20, tmp_path / "run", **dev)
    doomed = list(old.glob(gone))
    assert doomed
    for path in doomed:
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    shutil.move(old, tmp_path / "run" / checkpoints)

    assert toy.train(toy.job(**dev), tmp_path / "run")["step"] == 20
    assert toy.saved(tmp_path / "run") == [20, 42]


def test_the_best_checkpoint_is_remembered_across_restarts(tmp_path):
    dev = toy.dev_losses({10: 1.0, 20: 2.0, 30: 1.5, 40: 3.0, 42: 3.0})
    stop_at(25, tmp_path, **dev)
    assert toy.saved(tmp_path) == [10, 25]
    assert toy.train(toy.job(**dev), tmp_path)["step"] == 10
    assert toy.train(toy.job(**dev), tmp_path)["step"] == 10  # With nothing left to train.


@pytest.mark.parametrize("harm", disk.HARMS)
def test_a_damaged_checkpoint_is_named_and_nothing_else_is_said(harm, tmp_path, capfd):
    stop_at(20, tmp_path)
    harm(disk.largest(tmp_path.glob("checkpoints/20/state/**/d/*")))
    capfd.readouterr()
    with pytest.raises(UserError, match=r"checkpoints/20 is .*damaged.*delete"):
        toy.train(toy.job(), tmp_path)
    assert capfd.readouterr().err == "toy: resuming at step 20.\n"


def test_a_checkpoint_whose_values_changed_is_damaged(tmp_path):
    """Its files are sound, so Orbax reads it without a word."""
    stop_at(20, tmp_path)
    database = {"driver": "ocdbt", "base": f"file://{tmp_path}/checkpoints/20/state/"}
    spec = {"driver": "zarr3", "kvstore": database, "path": "weights"}
    tensorstore.open(spec).result()[3, 1] = 0.5
    with pytest.raises(UserError, match=r"checkpoints/20 is .*damaged") as refused:
        toy.train(toy.job(), tmp_path)
    assert "values have changed" in str(refused.value.__cause__)


def test_a_damaged_curve_costs_only_its_points(uninterrupted, tmp_path):
    stop_at(20, tmp_path)
    (tmp_path / "metrics.jsonl").write_text('{"step": "5"}\n{"step": 1')
    chex.assert_trees_all_equal(toy.train(toy.job(), tmp_path), uninterrupted[0])
    assert toy.curve(tmp_path) == uninterrupted[1][4:]


@pytest.mark.parametrize("full", disk.FULL_DISKS)
def test_a_full_disk_is_named_and_the_last_checkpoint_stays(full, uninterrupted, tmp_path):
    stop_at(20, tmp_path)
    with pytest.raises(UserError, match=disk.NO_ROOM), full(tmp_path):
        toy.train(toy.job(), tmp_path)
    assert_resumes(tmp_path, 20, uninterrupted)


def test_a_damaged_row_of_results_is_scored_again(config_file, workdir, one_device, no_pictures):
    results = json.loads((workdir / "results.json").read_text())
    before = copy.deepcopy(results["rows"])
    results["rows"][0]["accuracy"] = 0.123
    del results["rows"][1]["confusion"]
    (workdir / "results.json").write_text(json.dumps(results))
    assert run(configs.load(config_file), workdir)["rows"] == before


@pytest.mark.parametrize(("before", "after"), [((8, 4), (1, 1)), ((1, 1), (8, 4))])
def test_a_checkpoint_restores_on_another_mesh(before, after, uninterrupted, tmp_path):
    stop_at(20, tmp_path, *before)
    state = toy.train(toy.job({10: lambda: pytest.fail("It started again.")}), tmp_path, *after)
    assert len(state["weights"].addressable_shards) == after[0]
    assert state["weights"].addressable_shards[0].data.shape == (8 // after[1], 4)
    chex.assert_trees_all_close(meshes.to_host(state), jax.device_get(uninterrupted[0]), atol=1e-6)


def contents(folder, pattern="*"):
    paths = [path for path in folder.rglob(pattern) if path.is_file()]
    return {path.relative_to(folder): path.read_bytes() for path in paths}


def wait_for(process, workdir, pattern):
    while not list(workdir.glob(pattern)):
        assert process.poll() is None, process.communicate()
        time.sleep(0.05)


def test_the_main_job_survives_a_rival_a_kill_and_ctrl_c(
    config_file, finished, tmp_path, one_device, no_pictures
):
    job = config_file, tmp_path, "--config.checkpoint_seconds=0"
    first = tiny.start(*job)
    try:
        wait_for(first, tmp_path, "training/backbone-*/checkpoints/[1-9]0")
        first.send_signal(signal.SIGSTOP)  # It holds the lock, and writes nothing.
        os.waitpid(first.pid, os.WUNTRACED)
        before = contents(tmp_path)
        with pytest.raises(UserError, match=r"^Another run is using"):
            run(configs.load(config_file), tmp_path)
        assert contents(tmp_path) == before
    finally:
        first.kill()
        first.communicate()

    second = tiny.start(*job)
    wait_for(second, tmp_path, "training/ppvae-*/*/metrics.jsonl")
    second.send_signal(signal.SIGINT)
    stopped = tiny.finish(second)
    assert stopped.returncode == 130 and "Traceback" not in stopped.stderr
    assert "backbone: resuming" in stopped.stderr

    run(configs.load(config_file), tmp_path)
    # The manifest holds a hash of the backbone's weights.
    for pattern in ("model/manifest.json", "metrics.jsonl", "samples/*/*.txt"):
        assert contents(tmp_path, pattern) == contents(finished.workdir, pattern) != {}
    results = [json.loads((w / "results.json").read_text()) for w in (tmp_path, finished.workdir)]
    assert results[0]["rows"] == results[1]["rows"]
