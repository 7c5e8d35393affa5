"""Greedy decoding of one batch, over a key-value cache."""

import torch
from torch import Tensor

from benchmarks.twin.backbone import PretrainVAE
from benchmarks.twin.layers import mixed_precision
from ppvae_jax.data.tokenizer import END, PAD, UNKNOWN


@torch.inference_mode()
@mixed_precision
def greedy(vae: PretrainVAE, z_BxZ: Tensor, max_tokens: int) -> Tensor:
    """Token ids [B, max_tokens]. It stops as soon as every sentence has ended."""
    shapes, batch = vae.shapes, len(z_BxZ)
    caches = z_BxZ.new_empty(
        (shapes.layers, 2, batch, shapes.heads, max_tokens, shapes.width // shapes.heads),
        dtype=torch.bfloat16 if z_BxZ.is_cuda else torch.float32,
    )
    tokens_BxT = z_BxZ.new_full((batch, max_tokens), PAD, dtype=torch.long)
    token_B = z_BxZ.new_full((batch,), END, dtype=torch.long)
    ended_B = z_BxZ.new_zeros(batch, dtype=torch.bool)
    for position in range(max_tokens):
        features_Bx1xD = vae.decoder(vae.embed(token_B[:, None]), z_BxZ, caches, position)
        logits_BxV = vae.logits(features_Bx1xD[:, 0])
        logits_BxV[:, [PAD, UNKNOWN] if position else [PAD, UNKNOWN, END]] = -torch.inf
        token_B = logits_BxV.argmax(dim=-1)
        tokens_BxT[:, position] = token_B.masked_fill(ended_B, PAD)
        ended_B |= token_B == END
        if ended_B.all():
            break
    return tokens_BxT
