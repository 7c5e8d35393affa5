"""A training batch of B sentences, and where its N real tokens lie."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.utils.rnn import PackedSequence, pack_padded_sequence

from ppvae_jax.data import packing
from ppvae_jax.data.tokenizer import PAD


class Batch(NamedTuple):
    tokens_BxT: Tensor  # Padded to the longest of the batch.
    lengths_B: Tensor  # On the CPU, where packing wants them.
    sentence_N: Tensor
    position_N: Tensor

    @classmethod
    def of(cls, sentences: Sequence[np.ndarray], device: torch.device) -> "Batch":
        lengths_B = np.array([len(ids) for ids in sentences])
        tokens_BxT = packing.pad([ids.tolist() for ids in sentences], lengths_B.max())
        tokens, sentence, position = (
            torch.tensor(x, dtype=torch.long, device=device)
            for x in (tokens_BxT, *np.nonzero(tokens_BxT != PAD))
        )
        return cls(tokens, torch.tensor(lengths_B), sentence, position)

    def packed(self) -> PackedSequence:
        """The tokens in the order in which a GRU reads them."""
        return pack_padded_sequence(
            self.tokens_BxT, self.lengths_B, batch_first=True, enforce_sorted=False
        )

    def attend(self, qkv_Nx3xHxE: Tensor) -> Tensor:
        """Causal attention within each sentence: the one operation that is padded."""
        sentences, length = self.tokens_BxT.shape
        place_N = self.sentence_N * length + self.position_N
        padded = qkv_Nx3xHxE.new_zeros(sentences * length, *qkv_Nx3xHxE.shape[1:])
        padded = padded.index_copy_(0, place_N, qkv_Nx3xHxE).unflatten(0, (sentences, length))
        query, key, value = (x_BxTxHxE.transpose(1, 2) for x_BxTxHxE in padded.unbind(2))
        mixed_BxHxTxE = F.scaled_dot_product_attention(query, key, value, is_causal=True)
        return mixed_BxHxTxE.transpose(1, 2).flatten(0, 1).index_select(0, place_N)
