"""Greedy decoding of one batch over a key-value cache. A sentence that ends leaves the batch."""

import functools

import torch
import torch.nn.functional as F
from torch import Tensor

from benchmarks.twin.backbone import PretrainVAE
from benchmarks.twin.layers import mixed_precision
from ppvae_jax.data.tokenizer import END, PAD, UNKNOWN, Tokenizer


@torch.inference_mode()
@mixed_precision
def greedy(vae: PretrainVAE, z_BxZ: Tensor, max_tokens: int, tokenizer: Tokenizer) -> Tensor:
    """Token ids [B, max_tokens]."""
    batch, hints = len(z_BxZ), vae.decoder.hints(z_BxZ)
    caches = [
        hints[0].new_empty(batch, 2, block.attention.heads, max_tokens, block.attention.head_size)
        for block in vae.decoder.block
    ]
    tokens_BxT = z_BxZ.new_full((batch, max_tokens), PAD, dtype=torch.long)
    sentence_N = torch.arange(batch, device=z_BxZ.device)  # The N that have not ended.
    token_N = torch.full_like(sentence_N, vae.shapes.start)
    for position in range(max_tokens):
        attends = [functools.partial(_attend, cache, position) for cache in caches]
        features_NxD = vae.decoder(vae.embed(token_N), hints, position, max_tokens, attends)
        logits_NxV = vae.logits(features_NxD, tokenizer.writable)
        logits_NxV[:, [PAD, UNKNOWN] if position else [PAD, UNKNOWN, END]] = -torch.inf
        token_N = _likeliest(logits_NxV)
        tokens_BxT[sentence_N, position] = token_N
        keep = _Keep(token_N != END)
        if not keep.count:
            break
        sentence_N, token_N = keep(sentence_N), keep(token_N)
        hints, caches = list(map(keep, hints)), list(map(keep, caches))
    return tokens_BxT


class _Keep:
    """Drops the other rows in place. The last rows fill their gaps, so that few are copied."""

    def __init__(self, wanted_N: Tensor):
        self.count = int(wanted_N.sum())
        self.gaps = (~wanted_N[: self.count]).nonzero()[:, 0]
        self.fillers = self.count + wanted_N[self.count :].nonzero()[:, 0]

    def __call__(self, rows: Tensor) -> Tensor:
        return rows.index_copy_(0, self.gaps, rows.index_select(0, self.fillers))[: self.count]


def _attend(cache_Nx2xHxTxE: Tensor, position: int, qkv_Nx3xHxE: Tensor) -> Tensor:
    cache_Nx2xHxTxE[:, :, :, position] = qkv_Nx3xHxE[:, 1:]
    key, value = cache_Nx2xHxTxE[:, :, :, : position + 1].unbind(1)
    return F.scaled_dot_product_attention(qkv_Nx3xHxE[:, 0, :, None], key, value)[:, :, 0]


def _likeliest(logits_NxV: Tensor) -> Tensor:
    """On a CPU, NumPy's argmax is vectorised and PyTorch's is not."""
    if logits_NxV.is_cuda:
        return logits_NxV.argmax(dim=-1)
    return torch.from_numpy(logits_NxV.numpy().argmax(axis=-1))
