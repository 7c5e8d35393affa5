"""One PluginVAE, trained with the capped Equation 5."""

import numpy as np
import torch
import torch.nn.functional as F
from ml_collections import ConfigDict
from torch import Tensor, nn

from benchmarks.twin.layers import MLP, sample

_ERROR_CAP = 3.0


class PluginVAE(nn.Module):
    def __init__(self, global_size: int, latent_size: int):
        super().__init__()
        self.encoder = MLP(global_size, 64, 32, 2 * latent_size)
        self.decoder = MLP(latent_size, 32, 64, global_size)

    def forward(self, v_BxZ: Tensor) -> tuple[Tensor, Tensor]:
        """The batch's squared error and its KL."""
        mean, log_var = self.encoder(v_BxZ).chunk(2, dim=-1)
        kl_B = (mean.square() + log_var.exp() - log_var - 1).sum(dim=-1) / 2
        return F.mse_loss(self.decoder(sample(mean, log_var)), v_BxZ), kl_B.mean()


class PluginTrainer:
    def __init__(
        self,
        positives_NxZ: np.ndarray,
        negatives_MxZ: np.ndarray,
        gamma: float,
        settings: ConfigDict,
        device: torch.device,
    ):
        self.positives = torch.tensor(positives_NxZ, device=device)
        self.negatives = torch.tensor(negatives_MxZ, device=device)
        self.gamma, self.beta = gamma, settings.beta
        self.done, self.steps, self.batch_size = 0, settings.steps, settings.batch_size
        self.plugin = PluginVAE(positives_NxZ.shape[1], settings.latent_size).to(device)
        self.optimizer = torch.optim.Adam(
            self.plugin.parameters(), settings.learning_rate, (0.5, 0.999), fused=True
        )

    def step(self) -> Tensor:
        beta = self.beta * min(1.0, 2 * self.done / self.steps)
        error, kl = self.plugin(self._batch(self.positives))
        negative_error, negative_kl = self.plugin(self._batch(self.negatives))
        capped = torch.minimum(negative_error, _ERROR_CAP * error.detach())
        loss = error + (kl - beta).abs() + self.gamma * ((negative_kl - beta).abs() - capped)
        self.optimizer.zero_grad()
        loss.backward()
        self.optimizer.step()
        self.done += 1
        return loss.detach()

    def _batch(self, v_NxZ: Tensor) -> Tensor:
        return v_NxZ[torch.randint(len(v_NxZ), (self.batch_size,), device=v_NxZ.device)]
