"""Compiles the pretraining step, the plugin step and generation for a TPU v5e-8, without a TPU.

python -m ppvae_jax.compile_tpu [--config=FILE] [--fsdp=N]

It prints what each needs of a chip's memory. Nothing is run.
"""

import argparse
import importlib.util
import os
import pathlib
import tempfile

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import topologies
from jax.sharding import Mesh
from ml_collections import ConfigDict

from ppvae_jax import config as configs
from ppvae_jax.backbone.phrases import Phrases
from ppvae_jax.backbone.scratch.kind import pretraining_job
from ppvae_jax.backbone.scratch.modules import PretrainVAE
from ppvae_jax.backbone.strategy import Strategy
from ppvae_jax.backbone.token_decoder import ACCELERATOR_LANES, DECODE_BATCH, TokenDecoder
from ppvae_jax.data import batches
from ppvae_jax.data.packing import Layout
from ppvae_jax.data.tokenizer import SPECIAL, Tokenizer
from ppvae_jax.errors import UserError
from ppvae_jax.generation.program import GROUP, Arguments, program
from ppvae_jax.plugins.gated import GatedVAE
from ppvae_jax.plugins.plugin import Plugin
from ppvae_jax.plugins.stack import Stack
from ppvae_jax.plugins.train import Cohort, Task, plugin_job
from ppvae_jax.plugins.vae import VAETrainer, zeros
from ppvae_jax.runtime import mesh as meshes
from ppvae_jax.runtime.command import command
from ppvae_jax.training.backbones import kind_of
from ppvae_jax.validation import validate

_MIB, _CHIP_MIB = 2**20, 16 * 2**10

# libtpu reads these when it loads. Without them it looks for a cloud's metadata server.
_NO_CLOUD = {
    "JAX_PLATFORMS": "cpu",
    "TPU_SKIP_MDS_QUERY": "1",
    "TPU_ACCELERATOR_TYPE": "v5litepod-8",
    "TPU_WORKER_HOSTNAMES": "localhost",
    "TPU_WORKER_ID": "0",
    "ENABLE_RUNTIME_UPTIME_TELEMETRY": "0",
}


def main() -> None:
    parser = argparse.ArgumentParser("python -m ppvae_jax.compile_tpu", allow_abbrev=False)
    parser.add_argument("--config", metavar="FILE", help="default: the paper's sizes on Yelp")
    parser.add_argument("--fsdp", type=int, metavar="N", help="default: the config's mesh.fsdp")
    arguments = parser.parse_args()
    with command(), tempfile.TemporaryDirectory() as logs:
        config = _config(arguments.config, arguments.fsdp)
        mesh = meshes.make_mesh(config.mesh.fsdp, _absent_chips(logs))
        jax.config.update("jax_enable_compilation_cache", False)  # It cannot load without chips.
        print(f"TPU v5e-8, fsdp {config.mesh.fsdp}. MiB on each chip, of {_CHIP_MIB:,}:")
        print(f"{'':18}{'arguments':>11}{'results':>11}{'temporary':>11}{'code':>11}{'total':>11}")
        for name, trace in PROGRAMS.items():
            with meshes.products_in(config.precision):
                memory = trace(config, mesh).lower().compile().memory_analysis()
            assert memory
            sizes = [
                memory.argument_size_in_bytes,
                memory.output_size_in_bytes - memory.alias_size_in_bytes,  # Less what is donated.
                memory.temp_size_in_bytes,
                memory.generated_code_size_in_bytes,
            ]
            print(f"{name:18}" + "".join(f"{size / _MIB:11.1f}" for size in (*sizes, sum(sizes))))


def trace_pretraining(config: ConfigDict, mesh: Mesh) -> jax.stages.Traced:
    """Rows are shaped for a made-up corpus, with as many sentences of each length."""
    longest = config.backbone.max_tokens
    sentences = [" ".join("a" * length) for length in range(1, longest + 1)] * 100
    with tempfile.TemporaryDirectory() as folder:
        path, tokenizer = pathlib.Path(folder) / "made-up.rows", Tokenizer.of_words(sentences, 1)
        rows = batches.cached_rows(path, sentences, tokenizer, longest)
        return pretraining_job(_vae(config, mesh), rows, config.backbone).trace(mesh)


def trace_plugins(config: ConfigDict, mesh: Mesh) -> jax.stages.Traced:
    """The largest turn: `per_device` plugins on each device."""
    latents = np.zeros((config.data.num_examples, config.backbone.model.latent_size), np.float32)
    task = Task({str(i): latents for i in range(config.plugin.per_device * mesh.size)}, gamma=0.1)
    cohort = Cohort.of([task], config.plugin.beta, config.seed)
    return plugin_job(VAETrainer, cohort, config.plugin).trace(mesh)


def trace_generation(config: ConfigDict, mesh: Mesh) -> jax.stages.Traced:
    """The largest round, of a gated plugin for each condition, on weights that are all 0."""
    vae, host = _vae(config, mesh), meshes.make_mesh(devices=jax.devices("cpu")[:1])
    tokenizer = Tokenizer.of_words(map(str, range(vae.vocab_size)), vae.vocab_size - len(SPECIAL))
    tokens = jnp.ones((1, 2), jnp.int32)
    params = zeros(vae, tokens, Layout.of(tokens, slots=1))
    phrases = Phrases.learn(["1"], tokenizer)
    decoder = TokenDecoder(vae, params, tokenizer, config.backbone.max_tokens, host, phrases)
    k = sum(len(task.conditions) for task in config.tasks.values()) or 1
    gated = GatedVAE(vae.latent_size, config.ours.latent_size)
    stack = Stack.of([Plugin(gated, zeros(gated, np.zeros(vae.latent_size)))] * k)
    writer = decoder.writer([Strategy(1.0, phrase_bonus=1.0)] * k, DECODE_BATCH)
    writer = writer.replace(lanes=ACCELERATOR_LANES)
    given = Arguments(stack, np.float32(1), writer, ~decoder.extends_a_word_V)
    given = meshes.abstract(given, meshes.replicated(mesh))
    real_G, k_G, seed_G, number_G = (
        jax.ShapeDtypeStruct([mesh.size * DECODE_BATCH // GROUP], kind, sharding=meshes.split(mesh))
        for kind in (bool, np.int32, np.uint32, np.int32)
    )
    return meshes.on_each_device.trace(program, mesh, given, real_G, k_G, seed_G, number_G)


PROGRAMS = {
    "pretraining step": trace_pretraining,
    "plugin step": trace_plugins,
    "generation": trace_generation,
}


def _vae(config: ConfigDict, mesh: Mesh) -> PretrainVAE:
    words, dtype = config.backbone.vocab_size, meshes.compute_dtype(mesh, config.precision)
    extra = len(SPECIAL) + config.backbone.model.authors_layers  # Their start token.
    return PretrainVAE(words + extra, **config.backbone.model, dtype=dtype)


def _config(file: str | None, fsdp: int | None) -> ConfigDict:
    config = configs.load(file) if file else configs.defaults()
    if not file:
        configs.use_paper_recipe(config, critic_weight=20.0, words=8_900)
    if kind_of(config.backbone) != "scratch":
        raise UserError(f"{file} adapts a language model. Only our own backbone can be compiled.")
    if fsdp is not None:
        config.mesh.fsdp = fsdp
    validate(config)
    return config


def _absent_chips(logs: str) -> list[jax.Device]:
    if not importlib.util.find_spec("libtpu"):
        raise UserError(
            "Compiling for a TPU needs libtpu (700 MB). In an environment of its own, since JAX "
            "then looks for a TPU at every start: pip install '.[tpu]'"
        )
    os.environ.update(_NO_CLOUD, TPU_LOG_DIR=logs)
    jax.config.update("jax_platforms", "cpu")  # JAX read its variable when it was imported.
    return topologies.get_topology_desc(
        "v5e:2x4", "tpu", chip_config_name="default", chips_per_host_bounds=(2, 2, 1), num_slices=1
    ).devices


if __name__ == "__main__":
    main()
