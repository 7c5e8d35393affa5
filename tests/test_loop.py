"""The training loop: its steps, curves and checkpoints, divergence, and the workdir's lock."""

import concurrent.futures
import functools
import itertools
import threading
import types

import chex
import filelock
import jax
import numpy as np
import pytest
from etils import epath
from jax.tree_util import Partial

from ppvae_jax.errors import DivergedError, UserError
from ppvae_jax.runtime import atomic, console, files, loop
from ppvae_jax.runtime.checkpoints import History
from ppvae_jax.storage import lock
from tests import toy

BEAT = 0.2


def test_the_loop_takes_each_step_once_and_logs_their_mean_loss(tmp_path):
    state, losses = toy.init(), []
    for i in range(toy.STEPS):
        state, metrics = jax.jit(toy.step)(state, toy.DATA[toy.index(i)])
        losses.append(metrics["loss"])

    trained = toy.train(toy.job(), tmp_path)
    chex.assert_trees_all_close(jax.device_get(trained), jax.device_get(state), atol=1e-6)
    ends = [*range(toy.LOG_EVERY, toy.STEPS, toy.LOG_EVERY), toy.STEPS]
    means = [np.mean(losses[start:end]) for start, end in itertools.pairwise([0, *ends])]
    assert [point["step"] for point in toy.curve(tmp_path)] == ends
    assert [point["loss"] for point in toy.curve(tmp_path)] == pytest.approx(means, rel=1e-5)
    assert list(tmp_path.glob("events.out.tfevents.*"))


def test_the_best_checkpoint_on_dev_is_kept_and_returned(tmp_path):
    job = toy.job(**toy.dev_losses({10: 3.0, 20: 1.0, 30: 2.0, 40: 4.0, 42: 1.5}))
    assert toy.train(job, tmp_path)["step"] == 20
    assert toy.saved(tmp_path) == [20, 42]


def test_the_next_program_is_under_way_before_a_loss_is_read():
    def describe(metrics):
        events.append("loss")
        return {"loss": float(metrics["loss"])}

    # A program's batches are read once the one before it has been dispatched.
    events = []
    reads = {step: functools.partial(events.append, step) for step in (5, 10, 15)}
    toy.train(toy.job(reads, describe=describe, steps=15))
    assert events == [5, 10, "loss", 15, "loss", "loss"]


def test_checkpoints_come_when_their_time_is_up(tmp_path, monkeypatch):
    clock, saved, save = types.SimpleNamespace(monotonic=lambda: 0), [], History.save
    monkeypatch.setattr(loop, "time", clock)
    monkeypatch.setattr(History, "save", lambda *args: (saved.append(args[1]), save(*args)))
    events = {
        10: lambda: setattr(clock, "monotonic", lambda: 59),
        20: lambda: setattr(clock, "monotonic", lambda: 61),
        30: lambda: setattr(clock, "monotonic", lambda: 120),
    }
    toy.train(toy.job(events), tmp_path, checkpoint_seconds=60)
    assert saved == [20, toy.STEPS]


def test_a_nan_loss_ends_the_run_and_leaves_the_last_good_checkpoint(tmp_path):
    poisoned = toy.job({12: lambda: np.zeros(toy.BATCH, int)})
    with pytest.raises(DivergedError, match=r"toy diverged by step 15: loss is nan.* 10 is kept"):
        toy.train(poisoned, tmp_path, checkpoint_seconds=0)
    assert toy.saved(tmp_path) == [10]
    chex.assert_trees_all_equal(toy.train(toy.job(), tmp_path), toy.train(toy.job()))


def test_a_nan_weight_is_not_saved_even_if_no_loss_has_shown_it_yet(tmp_path):
    quiet = Partial(lambda state, batch: (toy.step(state, batch)[0], {"loss": 0.0}))
    with pytest.raises(DivergedError, match="a weight is NaN"):
        toy.train(toy.job({41: lambda: np.zeros(toy.BATCH, int)}, step=quiet), tmp_path)
    assert toy.saved(tmp_path) == []


@pytest.mark.parametrize(("saves", "step"), [(True, 15), (False, toy.STEPS)])
def test_a_nan_weight_in_one_shard_is_neither_saved_nor_returned(saves, step, tmp_path):
    def quiet(state, batch):
        weights = state["weights"].at[-1, -1].add(batch.sum())
        return {**state, "weights": weights}, {"loss": 0.0}

    job = toy.job({12: lambda: np.zeros(toy.BATCH, int)}, step=Partial(quiet))
    with pytest.raises(DivergedError, match=f"by step {step}: a weight is NaN"):
        toy.train(job, tmp_path if saves else None, devices=8, fsdp=4, checkpoint_seconds=0)
    assert not saves or toy.saved(tmp_path) == [10]


def test_a_log_is_told_the_time_left_at_once_and_then_seldom(monkeypatch, capsys):
    now = 0
    monkeypatch.setattr(console._stderr, "get_time", lambda: now)
    with console.progress("rows", 10, foretell=True) as show:
        for done in (1, 2, 3):
            now = 1_000 + 60 * done  # Starting up is no part of the estimate.
            show(done, "")
    first, second, bar = capsys.readouterr().err.splitlines()
    assert "left" not in first and "about 0:08:00 left" in second and "3/10" in bar


def test_the_lock_refuses_a_second_holder_until_it_is_released(tmp_path):
    folder = epath.Path(tmp_path / "new")
    with lock.locked(folder), pytest.raises(UserError, match="Another run"), lock.locked(folder):
        pass
    with lock.locked(folder):
        pass


def test_a_live_lease_refuses_a_second_holder(tmp_path):
    folder = epath.Path(tmp_path)
    with lock.lease(folder, BEAT):
        with pytest.raises(filelock.Timeout), lock.lease(folder, 3 * BEAT):
            pass
        assert (folder / ".lease").exists()
    assert not list(folder.iterdir())


def test_a_dead_runs_lease_does_not_block(tmp_path):
    (tmp_path / ".lease").write_text("left by a run that was killed")
    with lock.lease(epath.Path(tmp_path), BEAT / 10):
        pass


def test_of_two_runs_that_ask_for_the_lease_together_one_gets_it(tmp_path, monkeypatch):
    both_found_it_free, both_wrote, write = (
        threading.Barrier(2),
        threading.Barrier(2),
        atomic.write,
    )
    one_at_a_time, writes = threading.Lock(), itertools.count()

    def write_together(path, text):
        if next(writes) < 2:
            both_found_it_free.wait(60)
            with one_at_a_time:
                write(path, text)
            both_wrote.wait(60)

    def ask():
        with lock.lease(epath.Path(tmp_path), BEAT):
            pass

    monkeypatch.setattr(atomic, "write", write_together)
    with concurrent.futures.ThreadPoolExecutor(2) as pool:
        errors = [future.exception() for future in [pool.submit(ask), pool.submit(ask)]]
    assert {type(error) for error in errors} == {type(None), filelock.Timeout}


def test_a_lease_outlives_a_failed_request(tmp_path, monkeypatch):
    write, writes, recovered = atomic.write, itertools.count(), threading.Event()

    def flaky(path, text):
        if (count := next(writes)) == 1:
            raise Exception("503")  # What gcsfs raises is no OSError.
        write(path, text)
        if count > 1:
            recovered.set()

    monkeypatch.setattr(atomic, "write", flaky)
    with lock.lease(epath.Path(tmp_path), BEAT / 10):
        assert recovered.wait(20)


@pytest.mark.parametrize(
    ("path", "cause"), [("s3://a/run", "gs://"), ("gs://a/run[12]", "none of")]
)
def test_a_path_that_no_bucket_could_keep_safe_is_refused(path, cause):
    """In another store Orbax would rename folders. A pattern would delete other runs' files."""
    with pytest.raises(UserError, match=cause):
        files.absolute(path)


def test_patience_stops_a_job_for_good_and_keeps_its_best(tmp_path):
    job = toy.job(**toy.dev_losses({10: 1.0, 20: 2.0, 30: 3.0}), patience=20)  # None for step 40.
    assert [int(toy.train(job, tmp_path)["step"]) for _ in range(2)] == [10, 10]
