"""Prompted decoding, against `transformers`, llama.cpp and the matmul rate.

Name them with `--only`: once another measurement has started JAX, the cores are not devices.

llama.cpp needs the `gguf` package, and `llama-batched-bench` on the PATH. Build that for this
processor and without BLAS: conda-forge's has no AVX, and is several times slower.
"""

import functools
import importlib.util
import json
import pathlib
import shutil
import subprocess
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import torch

from benchmarks.bench import Bench
from benchmarks.timing import Entry, Rounds, race, rate
from ppvae_jax.backbone.english.completing import Completer
from ppvae_jax.backbone.published import hub, llama
from ppvae_jax.runtime import console
from ppvae_jax.runtime import mesh as meshes
from ppvae_jax.runtime.environment import cores

_EXAMPLES = (
    "I ordered a new card over a week ago, and it has still not come.",
    "Is there any way to know when my card will arrive?",
    "My card is not here yet, so what should I do now?",
    "When do I get my card? It has been two weeks already.",
    "Can you give me a tracking number for the card that you sent me?",
    "the post came again today and there was no card in it",
    "How long should I wait for the card before I call you?",
    "Could the letter with my card have gone to my old address?",
    "You said five working days, but my card still isn't here",
    "Why has my new card still not come? I need it for my holiday.",
)
_MIN_P = 0.05
_LONGEST, _TYPICAL = 48, 16  # Tokens in a draft.
_DRAFTS_EACH = 32


class Job(NamedTuple):
    """The arguments of `Completer.complete`. The prompts are equally long."""

    prompts: list[list[int]]
    prompt_N: np.ndarray
    uniform_NxT: np.ndarray
    processors: tuple
    stop_V: np.ndarray
    banned_V: np.ndarray


def versus_transformers(bench: Bench) -> Entry:
    import transformers  # It takes seconds.

    ours = _completer()
    job, device = _job(bench, ours, prompts=3), "cuda" if jax.default_backend() == "gpu" else "cpu"
    model = transformers.AutoModelForCausalLM.from_pretrained(
        hub.find(hub.SMOLLM2), dtype=getattr(torch, ours.precision)
    ).to(device)
    drafts: dict[str, list[list[int]]] = {}

    def tokens(name: str, complete: Callable[[], list[list[int]]]) -> Rounds:
        while True:
            drafts[name] = complete()
            yield sum(map(len, drafts[name]))

    entry = race(
        tokens("ours", lambda: ours.complete(*job)),
        tokens("theirs", lambda: complete_in_torch(model, job)),
        _rounds(bench),
        "tokens/s",
    )
    return entry | {
        "precision": ours.precision,
        "drafts_per_second": entry["ours"] / np.mean(list(map(len, drafts["ours"]))),
        "agreement": np.mean([a == b for a, b in zip(*drafts.values(), strict=True)]),
        "method": f"{_sizes(job)}, each up to its line break, with the same random numbers and "
        "precision. Both read a prompt once, and drop the drafts that have ended.",
    }


def versus_llama_cpp(bench: Bench) -> Entry:
    program = shutil.which("llama-batched-bench")
    if not (program and importlib.util.find_spec("gguf")):
        console.note(reason := "It needs llama-batched-bench on the PATH, and the gguf package.")
        return {"skipped": reason}
    ours = _completer()
    job = _job(bench, ours, prompts=4)
    job = job._replace(uniform_NxT=job.uniform_NxT[:, :_TYPICAL], stop_V=np.zeros_like(job.stop_V))
    length, each = len(job.prompts[0]), len(job.prompt_N) // len(job.prompts)

    def our_rounds() -> Rounds:
        while True:
            yield sum(map(len, ours.complete(*job)))

    def their_rounds(weights: pathlib.Path) -> Rounds:
        while True:
            start, seconds = time.perf_counter(), _batched_bench(program, weights, length, each)
            # Scaled, so that its rate is by its own clock, which leaves out loading.
            yield each * _TYPICAL * (time.perf_counter() - start) / seconds

    paths = {kind: bench.folder / f"{kind}.gguf" for kind in ("F16", "Q8_0")}
    for kind, path in paths.items():
        write_gguf(hub.find(hub.SMOLLM2), path, kind)
    entry = race(our_rounds(), their_rounds(paths["F16"]), _rounds(bench), "tokens/s")
    quantised = rate(their_rounds(paths["Q8_0"]))
    return entry | {
        "precision": ours.precision,
        "q8": {"baseline": quantised, "ratio": entry["ours"] / quantised},
        "method": f"{_sizes(job)}, each of {_TYPICAL} tokens, against llama-batched-bench in "
        "float16 with a shared prompt. It is timed on one prompt, and samples nothing.",
    }


def versus_matmul(bench: Bench) -> Entry:
    ours = _completer()
    job, side = _job(bench, ours, prompts=8), bench.sizes.matmul_side
    checkpoint = hub.Checkpoint(hub.find(hub.SMOLLM2))
    blocks = sum(checkpoint[name].size for name in checkpoint.paths if name.endswith("proj.weight"))
    softmax = checkpoint["model.embed_tokens.weight"].size

    def decoding() -> Rounds:
        while True:
            written = sum(map(len, ours.complete(*job)))
            read = sum(map(len, job.prompts)) + written - len(job.prompt_N)
            yield 2 * (blocks * read + softmax * written) / 1e9

    def matmuls() -> Rounds:
        a, b = jax.random.normal(jax.random.key(0), (2, side, side), ours.precision)
        matmul = jax.jit(functools.partial(jnp.matmul, preferred_element_type=jnp.float32))
        while True:
            for _ in range(bench.sizes.matmuls):
                matmul(a, b).block_until_ready()
            yield bench.sizes.matmuls * 2 * side**3 / 1e9

    return race(decoding(), matmuls(), _rounds(bench), "GFLOP/s") | {
        "precision": ours.precision,
        "method": f"{_sizes(job)}, counting the weights' matmuls on real tokens and no attention, "
        f"against square {ours.precision} matmuls of side {side}.",
    }


@torch.inference_mode()
def complete_in_torch(model: Any, job: Job) -> list[list[int]]:
    """`Completer.complete` with min-p, on a `transformers` model. All drafts are one batch."""
    prompts, prompt_N, uniform_NxT, stop_V, banned_V = (
        torch.tensor(x, device=model.device) for x in (*job[:3], job.stop_V, job.banned_V)
    )
    output, live_B = model(prompts, logits_to_keep=1), torch.arange(len(prompt_N)).to(model.device)
    cache, logits_BxV = output.past_key_values, output.logits[prompt_N, -1]
    cache.batch_select_indices(prompt_N)
    drafts: list[list[int]] = [[] for _ in job.prompt_N]
    for position in range(uniform_NxT.shape[1]):
        p_BxV = logits_BxV.float().masked_fill(banned_V, -torch.inf).softmax(1)
        sums_BxV = (p_BxV * (p_BxV >= _MIN_P * p_BxV.amax(1, keepdim=True))).cumsum(1)
        reach_Bx1 = uniform_NxT[live_B, position, None] * sums_BxV[:, -1:]
        token_B = torch.searchsorted(sums_BxV, reach_Bx1, right=True)[:, 0]
        for n, token in zip(live_B.tolist(), token_B.tolist(), strict=True):
            drafts[n].append(token)
        going = (~stop_V[token_B]).nonzero()[:, 0]
        if not len(going) or position + 1 == uniform_NxT.shape[1]:
            break
        if len(going) < len(live_B):
            live_B = live_B[going]
            cache.batch_select_indices(going)
        logits_BxV = model(token_B[going, None], past_key_values=cache).logits[:, -1]
    return drafts


def write_gguf(folder: pathlib.Path, path: pathlib.Path, kind: str) -> None:
    """SmolLM2 as llama.cpp's file, with matrices of this `kind`. Its bench needs no tokenizer."""
    import gguf

    settings, checkpoint = hub.settings(folder, "llama"), hub.Checkpoint(folder)
    config, writer = llama.read_config(folder), gguf.GGUFWriter(path, "llama")
    writer.add_tokenizer_model("none")
    writer.add_vocab_size(config.vocab_size)
    writer.add_block_count(config.layers)
    writer.add_head_count_kv(config.key_heads)
    writer.add_layer_norm_rms_eps(config.epsilon)
    writer.add_head_count(settings["num_attention_heads"])
    writer.add_context_length(settings["max_position_embeddings"])
    writer.add_embedding_length(settings["hidden_size"])
    writer.add_feed_forward_length(settings["intermediate_size"])
    writer.add_rope_freq_base(settings["rope_theta"])
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.layers)
    for name in checkpoint.paths:
        array = checkpoint[name].astype(np.float32)
        if name.endswith(("q_proj.weight", "k_proj.weight")):  # Its rotary pairs are neighbours.
            halves = array.reshape(-1, 2, config.head_size // 2, array.shape[1])
            array = halves.swapaxes(1, 2).reshape(array.shape)
        stored = gguf.GGMLQuantizationType[kind if array.ndim == 2 else "F32"]
        theirs = names.get_name(name, try_suffixes=[".weight"])
        writer.add_tensor(theirs, gguf.quantize(array, stored), raw_dtype=stored)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _batched_bench(program: str, weights: pathlib.Path, prompt_length: int, drafts: int) -> float:
    """The seconds that it takes for one prompt's drafts. A draft's last token is never read."""
    sizes = f"-npp {prompt_length} -ntg {_TYPICAL - 1} -npl {drafts}"
    command = [program, "-m", str(weights), *f"{sizes} -pps -kvu -c 1024 -t {cores()}".split()]
    done = subprocess.run([*command, "--output-format", "jsonl"], capture_output=True, check=True)
    return sum(json.loads(line)["t"] for line in done.stdout.splitlines() if line.startswith(b"{"))


def _completer() -> Completer:
    return Completer(hub.find(hub.SMOLLM2), meshes.make_mesh())


def _job(bench: Bench, completer: Completer, prompts: int) -> Job:
    rng, tokenizer, size = np.random.default_rng(0), completer.tokenizer, completer.vocab_size
    prompts, each = (2, 3) if bench.quick else (prompts, _DRAFTS_EACH)
    lists = ["\n- ".join(rng.permutation(_EXAMPLES)) for _ in range(prompts)]
    texts = [f"Messages to a bank, all about a card's arrival:\n- {items}\n-" for items in lists]
    spellings = tokenizer.decode_batch([[token] for token in range(size)])
    return Job(
        [tokenizer.encode(text).ids for text in texts],
        np.arange(prompts).repeat(each),
        rng.random((prompts * each, _LONGEST), np.float32),
        (_min_p,),
        np.array(["\n" in spelling for spelling in spellings]),
        np.array([not spelling for spelling in spellings]),  # The special tokens.
    )


def _min_p(logits_BxV: jax.Array, written_BxT: jax.Array, position_B: jax.Array) -> jax.Array:
    least_Bx1 = logits_BxV.max(axis=1, keepdims=True) + np.log(_MIN_P)
    return jnp.where(logits_BxV >= least_Bx1, logits_BxV, -jnp.inf)


def _rounds(bench: Bench) -> int:
    return min(bench.sizes.rounds, 3)


def _sizes(job: Job) -> str:
    return (
        f"{len(job.prompt_N)} drafts of {len(job.prompts)} prompts of {len(job.prompts[0])} tokens"
    )
