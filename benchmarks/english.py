"""Prompted decoding, against `transformers`.

Name it with `--only`: once another measurement has started JAX, the cores are not devices.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np
import torch

from benchmarks.bench import Bench
from benchmarks.timing import Entry, Rounds, race
from ppvae_jax import tuning
from ppvae_jax.backbone.english.engine import Completer
from ppvae_jax.backbone.processors import Bias
from ppvae_jax.backbone.published import hub
from ppvae_jax.backbone.strategy import Strategy, drawing
from ppvae_jax.runtime import mesh as meshes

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
_PROMPTS = 2
_LONGEST = 64  # Tokens in a draft.


class Job(NamedTuple):
    """The arguments of `Completer.complete`. The prompts are equally long."""

    prompts: list[list[int]]
    prompt_N: np.ndarray
    uniform_NxT: np.ndarray
    processors: tuple  # A `Bias` that bans tokens, and then those that draw.
    stop_V: np.ndarray


def versus_transformers(bench: Bench) -> Entry:
    import transformers  # It takes seconds.

    ours = Completer(hub.find(hub.SMOLLM2), meshes.make_mesh())
    job, device = _job(bench, ours), "cuda" if jax.default_backend() == "gpu" else "cpu"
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
        min(bench.sizes.rounds, 3),
        "tokens/s",
    )
    return entry | {
        "precision": ours.precision,
        "drafts_per_second": entry["ours"] / np.mean(list(map(len, drafts["ours"]))),
        "agreement": np.mean([a == b for a, b in zip(*drafts.values(), strict=True)]),
        "method": f"{len(job.prompt_N)} drafts of {_PROMPTS} prompts of {len(job.prompts[0])} "
        "tokens, each up to its line break, with the same random numbers and precision. "
        "Both read a prompt once, and drop the drafts that have ended.",
    }


@torch.inference_mode()
def complete_in_torch(model: Any, job: Job) -> list[list[int]]:
    """`Completer.complete` with min-p, on a `transformers` model. All drafts are one batch."""
    prompts, prompt_N, uniform_NxT, stop_V, bias_V = (
        torch.tensor(x, device=model.device) for x in (*job[:3], job.stop_V, *job.processors[0])
    )
    output, live_B = model(prompts, logits_to_keep=1), torch.arange(len(prompt_N)).to(model.device)
    cache, logits_BxV = output.past_key_values, output.logits[prompt_N, -1]
    cache.batch_select_indices(prompt_N)
    drafts: list[list[int]] = [[] for _ in job.prompt_N]
    for position in range(uniform_NxT.shape[1]):
        p_BxV = (logits_BxV.float() + bias_V).softmax(1)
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


def _job(bench: Bench, completer: Completer) -> Job:
    rng, size = np.random.default_rng(0), completer.vocab_size
    tokenizer = hub.tokenizer(hub.find(hub.SMOLLM2))
    prompts, each = _PROMPTS, 3 if bench.quick else tuning.DRAFTS_PER_PROMPT
    lists = ["\n- ".join(rng.permutation(_EXAMPLES)) for _ in range(prompts)]
    texts = [f"Messages to a bank, all about a card's arrival:\n- {items}\n-" for items in lists]
    spellings = tokenizer.decode_batch([[token] for token in range(size)])
    no_special = Bias(np.array([0 if spelling else -np.inf for spelling in spellings], np.float32))
    return Job(
        [tokenizer.encode(text).ids for text in texts],
        np.arange(prompts).repeat(each),
        rng.random((prompts * each, _LONGEST), np.float32),
        (no_special, *drawing([Strategy(temperature=1.0, min_p=_MIN_P)])),
        np.array(["\n" in spelling for spelling in spellings]),
    )
