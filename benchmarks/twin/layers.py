"""The twin's building blocks."""

import functools
import itertools

import torch
import torch.nn.functional as F
from torch import Tensor, nn

# On a GPU the backbone computes in bfloat16, as ours does. This leaves CPU tensors alone.
mixed_precision = torch.autocast("cuda", torch.bfloat16, enabled=torch.cuda.is_available())


class MLP(nn.Module):
    def __init__(self, *sizes: int, last_bias: bool = True):
        super().__init__()
        hidden = [nn.Linear(a, b) for a, b in itertools.pairwise(sizes[:-1])]
        self.dense = nn.ModuleList([*hidden, nn.Linear(sizes[-2], sizes[-1], bias=last_bias)])

    def forward(self, x: Tensor) -> Tensor:
        *hidden, last = self.dense
        for layer in hidden:
            x = F.leaky_relu(layer(x), 0.3)
        return last(x)


class Attention(nn.Module):
    """Causal self-attention over whole sentences or, given a cache, for the token at `start`."""

    def __init__(self, stream: int, width: int, heads: int):
        super().__init__()
        self.heads = heads
        self.qkv = nn.Linear(stream, 3 * width, bias=False)
        self.out = nn.Linear(width, stream, bias=False)

    def forward(self, x_BxTxD: Tensor, cache_2xBxHxTxE: Tensor | None, start: int) -> Tensor:
        qkv = self.qkv(x_BxTxD).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        query, key, value = qkv
        if cache_2xBxHxTxE is not None:
            cache_2xBxHxTxE[:, :, :, start : start + 1] = qkv[1:]
            key, value = cache_2xBxHxTxE[:, :, :, : start + 1]
        mixed = F.scaled_dot_product_attention(query, key, value, is_causal=cache_2xBxHxTxE is None)
        return self.out(mixed.transpose(1, 2).flatten(2))


class Block(nn.Module):
    def __init__(self, stream: int, width: int, heads: int, mlp_width: int, post_norm: bool):
        super().__init__()
        self.post_norm = post_norm
        self.attention = Attention(stream, width, heads)
        self.up, self.down = nn.Linear(stream, mlp_width), nn.Linear(mlp_width, stream)
        self.layernorm = nn.ModuleList(layer_norm(stream) for _ in range(2))

    def forward(self, x: Tensor, cache: Tensor | None, start: int) -> Tensor:
        first, second = self.layernorm
        if self.post_norm:
            x = first(x + self.attention(x, cache, start))
            return second(x + self.down(F.relu(self.up(x))))
        x = x + self.attention(first(x), cache, start)
        return x + self.down(F.relu(self.up(second(x))))


def layer_norm(width: int) -> nn.LayerNorm:
    return nn.LayerNorm(width, eps=1e-6)  # Flax's epsilon.


@functools.cache
def sinusoids(start: int, length: int, width: int, device: torch.device) -> Tensor:
    frequency = 10_000 ** -(torch.arange(width // 2) / (width // 2))
    angle = torch.arange(start, start + length)[:, None] * frequency
    return torch.cat([angle.sin(), angle.cos()], dim=-1).to(device)


def sample(mean: Tensor, log_var: Tensor) -> Tensor:
    return mean + torch.exp(log_var / 2) * torch.randn_like(mean)
