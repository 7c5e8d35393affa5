"""Small models, a small made-up corpus, and ways to run the real commands on them."""

import contextlib
import csv
import os
import pathlib
import random
import re
import subprocess
import sys
from typing import NamedTuple

import jax
import numpy as np
import pytest

from ppvae_jax.backbone.scratch.kind import Autoencoder
from ppvae_jax.backbone.scratch.modules import PretrainVAE
from ppvae_jax.data import packing
from ppvae_jax.data.tokenizer import END, UNKNOWN, Tokenizer
from ppvae_jax.runtime.mesh import make_mesh

ROOT = pathlib.Path(__file__).parent.parent
large = pytest.mark.skipif(not os.environ.get("LARGE"), reason="It is slow. Set LARGE=1.")
VOCAB = 40
MODEL = dict(width=16, latent_size=8, gru_units=8, layers=2, heads=2, mlp_width=32)
OURS = PretrainVAE(VOCAB, **MODEL, sphere=True, concat_latent=False, post_norm=False)
PAPERS = PretrainVAE(VOCAB, **MODEL, sphere=False, concat_latent=True, post_norm=True)
AUTHORS = PAPERS.clone(mlp_width=0, authors_layers=True)

THINGS = ["soup", "bread", "tea", "rice", "salad", "cake", "staff", "room"]
OPINIONS = {
    "negative": ["awful", "cold", "rude", "stale", "bland"],
    "positive": ["great", "fresh", "kind", "lovely", "superb"],
}

_CONFIG = """
from ppvae_jax.config import defaults, task

def get_config():
    config = defaults()
    config.samples = 60
    config.data.update(dir={folder!r}, cache={folder!r} + "/cache", examples="drawn")
    config.data.num_examples = 30
    config.tasks.length = task(("short", "long"), gamma=0.003, word_limits=(3,))
    config.backbone.model.update(width=32, latent_size=16, gru_units=16, layers=1, mlp_width=32)
    config.backbone.update(steps=200, batch_size=48, learning_rate=0.02, eval_every=100)
    config.backbone.loss.blur_share = 0.4
    config.backbone.update(eval_sentences=50, max_tokens=15)
    for plugin in (config.plugin, config.ours):
        plugin.update(steps=500, batch_size=16, learning_rate=0.003, latent_size=4)
    config.plugin.beta, config.ours.beta, config.ours.gate_noise = 2.0, 3.0, 0.5
    config.judge.update(width=8, filters=16, steps=100, batch_size=32, learning_rate=0.02)
    return config
"""


class Finished(NamedTuple):
    workdir: pathlib.Path
    stdout: str
    stderr: str


@contextlib.contextmanager
def compilations():
    """Lists the programs that XLA is asked for, whether or not the disk cache has them."""
    names = []

    def listen(event, _, **details):
        if event == "/jax/core/compile/backend_compile_duration":
            names.append(details["fun_name"])

    jax.monitoring.register_event_duration_secs_listener(listen)
    try:
        yield names
    finally:
        jax.monitoring.unregister_event_duration_listener(listen)


def blocks(page, language):
    """The code on a page of the docs."""
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.S)


def sentence(rng, label):
    thing, (opinion, other) = rng.choice(THINGS), rng.sample(OPINIONS[label], 2)
    return rng.choice(
        [
            f"{opinion} {thing} !",
            f"the {thing} was {opinion} .",
            f"the {thing} was {opinion} and the {rng.choice(THINGS)} was {other} .",
        ]
    )


def intents():
    rng, rows = random.Random(0), set()
    who, when = ["I", "We", "They", "You"], ["today", "now", "again", "here", "lately", "still"]
    while len(rows) < 600:
        opening = f"{rng.choice(who)} {rng.choice(['ask', 'wonder', 'want to know', 'forgot'])}"
        end = f"{rng.choice(when)} {rng.choice(['at home', 'abroad', 'at the ATM', 'online'])}."
        rows.add((f"{opening} where the card is {end}", "card_arrival"))
        rows.add((f"{opening} why a fee came {end}", "fees"))
    return sorted(rows)


def write_table(path, rows, header=("text", "label")):
    with open(path, "w", newline="") as file:
        csv.writer(file).writerows([header, *rows])


def write_experiment(folder):
    """Writes the corpus and a config for it, tiny.py."""
    rng = random.Random(0)
    (folder / "yelp").mkdir(parents=True)
    for split, count in (("train", 1500), ("dev", 60), ("test", 60)):
        for suffix, label in enumerate(OPINIONS):
            lines = [sentence(rng, label) for _ in range(count)]
            (folder / "yelp" / f"sentiment.{split}.{suffix}").write_text("\n".join(lines))
    (folder / "tiny.py").write_text(_CONFIG.format(folder=str(folder)))


def start(config_file, workdir, *flags, devices=1):
    """Starts the main job in a process of its own."""
    job = ["-m", "ppvae_jax.main", f"--config={config_file}", f"--workdir={workdir}", *flags]
    env = {**os.environ, "JAX_NUM_CPU_DEVICES": str(devices), "JAX_PLATFORMS": "cpu"}
    pipes = dict(stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    return subprocess.Popen([sys.executable, *job], cwd=ROOT, env=env, **pipes)


def finish(process):
    try:
        out, err = process.communicate(timeout=400)
    finally:
        process.kill()
    return subprocess.CompletedProcess(process.args, process.returncode, out, err)


def main(config_file, workdir, *flags, devices=1):
    return finish(start(config_file, workdir, *flags, devices=devices))


def random_ids(count, seed=0, longest=7):
    """Sentences of token ids, each closed by END."""
    rng = np.random.default_rng(seed)
    lengths = rng.integers(1, longest + 1, count)
    return [[*rng.integers(UNKNOWN + 1, VOCAB, n).tolist(), END] for n in lengths]


def backbone_of(vae, params):
    words = " ".join(f"w{i}" for i in range(VOCAB - 3 - vae.authors_layers))
    tokenizer = Tokenizer.of_words([words], VOCAB, start=vae.authors_layers)
    return Autoencoder(vae, params, tokenizer, 7, make_mesh(devices=jax.devices()[:1]))


def random_params(vae, seed=0):
    """Biases and norms too are random, so that no term can hide behind a zero."""
    tokens = np.ones((1, 2), np.int32)
    shapes = jax.eval_shape(vae.init, jax.random.key(0), tokens, packing.Layout.of(tokens, 2))
    rng = np.random.default_rng(seed)

    def draw(path, x):
        return np.float32(rng.normal(path[-1].key == "scale", 0.3, x.shape))

    return jax.tree.map_with_path(draw, shapes)
