"""PretrainVAE on the N real tokens of B sentences: no layer with weights sees padding."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence

from benchmarks.twin.layers import Attend, Block, layer_norm, sinusoids
from ppvae_jax.backbone.scratch.modules import PretrainVAE as Shapes


class Encoder(nn.Module):
    def __init__(self, shapes: Shapes):
        super().__init__()
        self.sphere = shapes.sphere
        self.gru = nn.GRU(shapes.width, shapes.gru_units, batch_first=True, bidirectional=True)
        self.mean = nn.Linear(2 * shapes.gru_units, shapes.latent_size)
        self.log_var = nn.Linear(2 * shapes.gru_units, shapes.latent_size)

    def forward(self, embedded: PackedSequence) -> tuple[Tensor, Tensor]:
        summary = self.gru(embedded)[1].transpose(0, 1).flatten(1)
        mean, log_var = self.mean(summary).float(), self.log_var(summary).float()
        if self.sphere:
            return F.rms_norm(mean, mean.shape[-1:], eps=1e-6), log_var - 2
        return mean, log_var


class Decoder(nn.Module):
    def __init__(self, shapes: Shapes):
        super().__init__()
        self.concat, self.authors_layers = shapes.concat_latent, shapes.authors_layers
        width, latent = shapes.width, shapes.latent_size
        hint, growth = (latent, latent) if self.concat else (width, 0)
        streams = [width + growth * (i + 1) for i in range(shapes.layers)]
        attention = None if self.authors_layers else width
        self.latent = nn.ModuleList(nn.Linear(latent, hint) for _ in streams)
        self.block = nn.ModuleList(
            Block(stream, attention, shapes.heads, shapes.mlp_width, shapes.post_norm)
            for stream in streams
        )
        self.norm = nn.Identity() if shapes.post_norm else layer_norm(streams[-1])
        self.narrow = nn.Linear(streams[-1], width) if self.concat else nn.Identity()

    def hints(self, z_BxZ: Tensor) -> list[Tensor]:
        """What each block is told of the latents: computed once a sentence, not once a token."""
        return [latent(z_BxZ) for latent in self.latent]

    def forward(
        self,
        x_NxD: Tensor,
        hints: Sequence[Tensor],
        position_N: Tensor | int,
        length: int,
        attends: Sequence[Attend],
    ) -> Tensor:
        """Features of N tokens, at positions below `length`, given each block's hints for them."""

        def placed(x: Tensor) -> Tensor:
            return x + sinusoids(length, x.shape[-1], x.device)[position_N]

        x = x_NxD
        for block, hint, attend in zip(self.block, hints, attends, strict=True):
            x = torch.cat([placed(x), hint], dim=-1) if self.concat else placed(x) + hint
            x = block(x, attend)
        return self.narrow(self.norm(placed(x) if self.authors_layers else x))


class PretrainVAE(nn.Module):
    """It takes its sizes, and nothing else, from our module."""

    def __init__(self, shapes: Shapes):
        super().__init__()
        self.shapes = shapes
        self.embedding = nn.Parameter(
            torch.randn(shapes.vocab_size, shapes.width) * shapes.width**-0.5
        )
        self.word_bias = (
            None if shapes.authors_layers else nn.Parameter(torch.zeros(shapes.vocab_size))
        )
        self.encoder, self.decoder = Encoder(shapes), Decoder(shapes)

    def embed(self, tokens: Tensor) -> Tensor:
        vectors = F.embedding(tokens, self.embedding)
        return vectors if self.shapes.authors_layers else vectors * self.shapes.width**0.5

    def logits(self, features: Tensor, words: int | None = None) -> Tensor:
        """Of the first so many `words`, or of all."""
        bias = None if self.word_bias is None else self.word_bias[:words]
        return F.linear(features, self.embedding[:words], bias)
