"""The paper's pretraining: Equation 2 with the full softmax, and its critic."""

import functools
from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from ml_collections import ConfigDict
from torch import Tensor

from benchmarks.twin.backbone import PretrainVAE
from benchmarks.twin.batch import Batch
from benchmarks.twin.layers import MLP, mixed_precision, sample


class Pretrainer:
    def __init__(self, vae: PretrainVAE, settings: ConfigDict, device: torch.device):
        self.vae, self.config, self.device = vae.to(device), settings.loss, device
        self.critic = MLP(vae.shapes.latent_size, 128, 128, 1, last_bias=False).to(device)
        adam = functools.partial(torch.optim.Adam, betas=(0.0, 0.999), fused=True)
        self.optimizer = adam(vae.parameters(), settings.learning_rate)
        self.critic_optimizer = adam(self.critic.parameters(), 5e-4)

    def step(self, batches: Sequence[Sequence[np.ndarray]]) -> Tensor:
        """The first batch is the autoencoder's. The critic takes one step on each of the others."""
        own, *critics = batches
        with torch.no_grad():  # The encoder stands still meanwhile, so one call serves them all.
            z_BxZ = self.posterior(Batch.of([ids for each in critics for ids in each], self.device))
        for part_BxZ in z_BxZ.split([len(each) for each in critics]):
            _descend(self.critic_optimizer, self.critic_loss(part_BxZ))
        batch = Batch.of(own, self.device)
        z_BxZ = self.posterior(batch)
        divergence = (self.critic(torch.randn_like(z_BxZ)) - self.critic(z_BxZ)).mean()
        loss = self.reconstruction(batch, z_BxZ) + self.config.critic_weight * divergence
        _descend(self.optimizer, loss)
        return loss.detach()

    @mixed_precision
    def posterior(self, batch: Batch) -> Tensor:
        tokens = batch.packed()
        return sample(*self.vae.encoder(tokens._replace(data=self.vae.embed(tokens.data))))

    @mixed_precision
    def reconstruction(self, batch: Batch, z_BxZ: Tensor) -> Tensor:
        vae, tokens_N = self.vae, batch.tokens_BxT[batch.sentence_N, batch.position_N]
        previous_N = tokens_N.roll(1).masked_fill(batch.position_N == 0, vae.shapes.start)
        hints = [hint.index_select(0, batch.sentence_N) for hint in vae.decoder.hints(z_BxZ)]
        length, attends = batch.tokens_BxT.shape[1], [batch.attend] * len(hints)
        features_NxD = vae.decoder(vae.embed(previous_N), hints, batch.position_N, length, attends)
        return F.cross_entropy(vae.logits(features_NxD), tokens_N)

    def critic_loss(self, z_BxZ: Tensor) -> Tensor:
        both = [z.detach().requires_grad_() for z in (z_BxZ, torch.randn_like(z_BxZ))]
        encoded, prior = map(self.critic, both)
        slopes = torch.autograd.grad((encoded + prior).sum(), both, create_graph=True)
        penalty = torch.cat(slopes).square().sum(dim=-1).pow(self.config.critic_p / 2).mean()
        return (encoded - prior).mean() + self.config.critic_k * penalty


def _descend(optimizer: torch.optim.Optimizer, loss: Tensor) -> None:
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
