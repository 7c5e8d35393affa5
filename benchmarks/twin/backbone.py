"""PretrainVAE on padded batches of B sentences and T tokens."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from benchmarks.twin.layers import Block, layer_norm, sinusoids
from ppvae_jax.backbone.modules import PretrainVAE as Shapes


class Encoder(nn.Module):
    def __init__(self, shapes: Shapes):
        super().__init__()
        self.sphere = shapes.sphere
        self.gru = nn.GRU(shapes.width, shapes.gru_units, batch_first=True, bidirectional=True)
        self.mean = nn.Linear(2 * shapes.gru_units, shapes.latent_size)
        self.log_var = nn.Linear(2 * shapes.gru_units, shapes.latent_size)

    def forward(self, x_BxTxD: Tensor, lengths_B: Tensor) -> tuple[Tensor, Tensor]:
        packed = nn.utils.rnn.pack_padded_sequence(
            x_BxTxD, lengths_B, batch_first=True, enforce_sorted=False
        )
        summary = self.gru(packed)[1].transpose(0, 1).flatten(1)
        mean, log_var = self.mean(summary).float(), self.log_var(summary).float()
        if self.sphere:
            return F.rms_norm(mean, mean.shape[-1:], eps=1e-6), log_var - 2
        return mean, log_var


class Decoder(nn.Module):
    def __init__(self, shapes: Shapes):
        super().__init__()
        self.concat = shapes.concat_latent
        width, latent = shapes.width, shapes.latent_size
        hint, growth = (latent, latent) if self.concat else (width, 0)
        streams = [width + growth * (i + 1) for i in range(shapes.layers)]
        self.latent = nn.ModuleList(nn.Linear(latent, hint) for _ in streams)
        self.block = nn.ModuleList(
            Block(stream, width, shapes.heads, shapes.mlp_width, shapes.post_norm)
            for stream in streams
        )
        self.norm = nn.Identity() if shapes.post_norm else layer_norm(streams[-1])
        self.narrow = nn.Linear(streams[-1], width) if self.concat else nn.Identity()

    def forward(
        self, x: Tensor, z_BxZ: Tensor, caches: Tensor | None = None, start: int = 0
    ) -> Tensor:
        length = x.shape[1]
        for i, (latent, block) in enumerate(zip(self.latent, self.block, strict=True)):
            x = x + sinusoids(start, length, x.shape[-1], x.device)
            hint = latent(z_BxZ)[:, None].expand(-1, length, -1)
            x = torch.cat([x, hint], dim=-1) if self.concat else x + hint
            x = block(x, None if caches is None else caches[i], start)
        return self.narrow(self.norm(x))


class PretrainVAE(nn.Module):
    """It takes its sizes, and nothing else, from our module."""

    def __init__(self, shapes: Shapes):
        super().__init__()
        self.shapes = shapes
        self.embedding = nn.Parameter(
            torch.randn(shapes.vocab_size, shapes.width) * shapes.width**-0.5
        )
        self.word_bias = nn.Parameter(torch.zeros(shapes.vocab_size))
        self.encoder, self.decoder = Encoder(shapes), Decoder(shapes)

    def embed(self, tokens: Tensor) -> Tensor:
        return F.embedding(tokens, self.embedding) * self.shapes.width**0.5

    def logits(self, features: Tensor) -> Tensor:
        return F.linear(features, self.embedding, self.word_bias)
