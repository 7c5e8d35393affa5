"""The paper's pretraining: Equation 2 with the full softmax, and its critic."""

from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from ml_collections import ConfigDict
from torch import Tensor, nn

from benchmarks.twin.backbone import PretrainVAE
from benchmarks.twin.layers import MLP, mixed_precision, sample
from ppvae_jax.data.tokenizer import END, PAD


class Pretrainer:
    def __init__(self, vae: PretrainVAE, settings: ConfigDict, device: torch.device):
        self.vae, self.config, self.device = vae.to(device), settings.loss, device
        self.critic = MLP(vae.shapes.latent_size, 128, 128, 1, last_bias=False).to(device)
        self.optimizer = torch.optim.Adam(vae.parameters(), settings.learning_rate, (0.0, 0.999))
        self.critic_optimizer = torch.optim.Adam(self.critic.parameters(), 5e-4, (0.0, 0.999))

    def step(self, batches: Sequence[Sequence[np.ndarray]]) -> Tensor:
        """The first batch is the autoencoder's. The critic takes one step on each of the others."""
        for batch in batches[1:]:
            with torch.no_grad():
                z_BxZ = self.posterior(*self.collate(batch))
            _descend(self.critic_optimizer, self.critic_loss(z_BxZ))
        tokens_BxT, lengths_B = self.collate(batches[0])
        z_BxZ = self.posterior(tokens_BxT, lengths_B)
        divergence = (self.critic(torch.randn_like(z_BxZ)) - self.critic(z_BxZ)).mean()
        loss = self.reconstruction(tokens_BxT, z_BxZ) + self.config.critic_weight * divergence
        _descend(self.optimizer, loss)
        return loss.detach()

    def collate(self, batch: Sequence[np.ndarray]) -> tuple[Tensor, Tensor]:
        sentences = [torch.from_numpy(ids) for ids in batch]
        tokens_BxT = nn.utils.rnn.pad_sequence(sentences, batch_first=True, padding_value=PAD)
        return tokens_BxT.to(self.device, torch.long), torch.tensor([len(ids) for ids in batch])

    @mixed_precision
    def posterior(self, tokens_BxT: Tensor, lengths_B: Tensor) -> Tensor:
        return sample(*self.vae.encoder(self.vae.embed(tokens_BxT), lengths_B))

    @mixed_precision
    def reconstruction(self, tokens_BxT: Tensor, z_BxZ: Tensor) -> Tensor:
        previous_BxT = F.pad(tokens_BxT[:, :-1], (1, 0), value=END)
        features_BxTxD = self.vae.decoder(self.vae.embed(previous_BxT), z_BxZ)
        real_BxT = tokens_BxT != PAD  # The softmax is the dearest layer: spare it the padding.
        return F.cross_entropy(self.vae.logits(features_BxTxD[real_BxT]), tokens_BxT[real_BxT])

    def critic_loss(self, z_BxZ: Tensor) -> Tensor:
        prior_BxZ, mix_Bx1 = torch.randn_like(z_BxZ), torch.rand_like(z_BxZ[:, :1])
        between_BxZ = torch.lerp(z_BxZ, prior_BxZ, mix_Bx1).requires_grad_()
        score = self.critic(between_BxZ).sum()
        (slope_BxZ,) = torch.autograd.grad(score, between_BxZ, create_graph=True)
        penalty = slope_BxZ.square().sum(dim=-1).pow(self.config.critic_p / 2).mean()
        return (self.critic(z_BxZ) - self.critic(prior_BxZ)).mean() + self.config.critic_k * penalty


def _descend(optimizer: torch.optim.Optimizer, loss: Tensor) -> None:
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
