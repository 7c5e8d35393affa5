"""`kill -9` amid the writes of `plug`. For `pretrain` and the main job too, at 20 moments each:

    KILLS=20 pytest tests/test_kill.py -s

One job is killed again and again, each time as it resumes, and starts afresh once it is done.
"""

import collections
import itertools
import json
import multiprocessing
import os
import random
import shutil
import signal
import threading

import jax
import pytest

from ppvae_jax import config as configs
from ppvae_jax.experiment.run import run
from ppvae_jax.storage.store import Store
from ppvae_jax.tools import cli
from tests import disk, tiny

KILLS = int(os.environ.get("KILLS", 1))
Outcome = collections.namedtuple("Outcome", "parts texts names")


def pretrain(folder, inputs):
    """Replaces a model."""
    flags = "--backbone=scratch", "--steps=60", "--force"
    cli.main(["pretrain", str(inputs / "rows.json"), f"--out={folder / 'model'}", *flags])


def plug(folder, inputs):
    """Replaces one condition, and adds another."""
    cli.main(["plug", str(folder / "model"), str(inputs / "rows.json"), "--force"])


def main_job(folder, inputs):
    config = configs.load(inputs / "experiment/tiny.py")
    config.update(methods=("ours",), checkpoint_seconds=0)
    config.backbone.steps, config.judge.steps = 20, 20
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("matplotlib.figure.Figure.savefig", lambda *_, **__: None)  # Slow.
        run(config, folder)


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    rows = [(text, "fees" if label == "fees" else "cartes") for text, label in tiny.intents()[::5]]
    (folder / "rows.json").write_text(json.dumps([{"text": t, "label": n} for t, n in rows]))
    tiny.write_experiment(folder / "experiment")
    return folder


def fresh(job, folder):
    shutil.rmtree(folder, ignore_errors=True)
    if job is not main_job:
        shutil.copytree(disk.FIXTURES / "scratch", folder / "model")
        (folder / "model/notes.txt").write_text("mine")
    return parts(folder)


def parts(folder):
    """Between two renames, a model that is being replaced waits in the training folder."""
    places = folder / "model", *folder.glob("model.training-*/replaced")
    return next((disk.parts(place) for place in places if Store.exists(place)), {})


def outcome(folder):
    texts = {p.relative_to(folder): p.read_text() for p in folder.glob("[ms]*/**/*.txt")}
    names = sorted(path.name for path in (*folder.glob("*"), *folder.glob("model/plugins/*")))
    return Outcome(
        parts(folder), texts, [name for name in names if not name.endswith((".lock", ".draft"))]
    )


def debris_in(folder):
    """What writes have left that were cut off."""
    patterns = "*-tmp", ".*.draft", ".*.trash", "*~spare", "replaced"
    return {(p, p.stat().st_ctime_ns) for pattern in patterns for p in folder.rglob(pattern)}


def child(job, folder, inputs, moment, delay):
    """A timer gives the kill, so that it also falls within TensorStore's writes."""
    jax.config.update("jax_num_cpu_devices", 1)
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.0)
    counts = itertools.count()
    timer = threading.Timer(delay, os.kill, (os.getpid(), signal.SIGKILL))
    with disk.watched(
        folder, lambda _, writes: writes and next(counts) == moment and timer.start()
    ):
        job(folder, inputs)
    timer.cancel()
    (inputs / "writes").write_text(str(next(counts)))


def finishes(job, folder, inputs, moment=None, delay=0):
    """Runs the job in a process that is killed just after its write number `moment` begins."""
    processes = multiprocessing.get_context("forkserver")  # It imports only once.
    processes.set_forkserver_preload([__name__, "ppvae_jax.tools.cli.commands", "tensorboardX"])
    process = processes.Process(target=child, args=(job, folder, inputs, moment, delay))
    process.start()
    process.join()
    assert process.exitcode in (0, -signal.SIGKILL)
    return process.exitcode == 0


@pytest.mark.parametrize("job", [plug, pretrain, main_job] if "KILLS" in os.environ else [plug])
def test_a_killed_job_loses_nothing_and_the_same_command_finishes_it(job, inputs, tmp_path):
    folder, rng = tmp_path / "un dossier, née 1", random.Random(0)
    had = fresh(job, folder)
    assert finishes(job, folder, inputs)
    writes, expected = int((inputs / "writes").read_text()), outcome(folder)
    assert expected.parts != had

    had, kills, amid = fresh(job, folder), 0, 0
    reach = writes if job is plug else writes // 3  # The others resume, and so get further.
    while kills < KILLS or (not amid and kills < 20):  # A kill may fall between two writes.
        debris = debris_in(folder)
        if finishes(job, folder, inputs, rng.randrange(reach), rng.uniform(0, 0.002)):
            assert outcome(folder) == expected
            had = fresh(job, folder)
            continue
        kills, amid, has = kills + 1, amid + bool(debris_in(folder) - debris), parts(folder)
        assert has == expected.parts or set(has) >= set(had)
        assert all(has[name] in (had.get(name), expected.parts.get(name)) for name in has)
        had = has

    assert finishes(job, folder, inputs) and outcome(folder) == expected
    print(f"\n{job.__name__}: {amid} of {kills} kills left a write half done.")
    assert amid >= max(1, KILLS // 4)
