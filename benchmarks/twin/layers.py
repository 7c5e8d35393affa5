"""The twin's building blocks."""

import functools
import itertools
from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor, nn

# From N tokens' queries, keys and values [N, 3, H, E] to what each has read [N, H, E].
Attend = Callable[[Tensor], Tensor]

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
    """With no `width`, it is as wide as its input, and unprojected."""

    def __init__(self, stream: int, width: int | None, heads: int):
        super().__init__()
        self.heads, self.head_size = heads, (width or stream) // heads
        self.qkv = nn.Linear(stream, 3 * (width or stream), bias=False)
        self.out = nn.Linear(width, stream, bias=False) if width else nn.Identity()

    def forward(self, x_NxD: Tensor, attend: Attend) -> Tensor:
        return self.out(attend(self.qkv(x_NxD).unflatten(-1, (3, self.heads, -1))).flatten(1))


class Block(nn.Module):
    def __init__(self, stream: int, width: int | None, heads: int, mlp_width: int, post_norm: bool):
        super().__init__()
        self.post_norm = post_norm
        self.attention = Attention(stream, width, heads)
        self.up = nn.Linear(stream, mlp_width or stream)
        self.down = nn.Linear(mlp_width, stream) if mlp_width else nn.Identity()
        self.layernorm = nn.ModuleList(layer_norm(stream) for _ in range(2))

    def forward(self, x_NxD: Tensor, attend: Attend) -> Tensor:
        first, second = self.layernorm
        if self.post_norm:
            x_NxD = first(x_NxD + self.attention(x_NxD, attend))
            return second(x_NxD + self.down(F.relu(self.up(x_NxD))))
        x_NxD = x_NxD + self.attention(first(x_NxD), attend)
        return x_NxD + self.down(F.relu(self.up(second(x_NxD))))


def layer_norm(width: int) -> nn.LayerNorm:
    return nn.LayerNorm(width, eps=1e-6)  # Flax's epsilon.


@functools.cache
def sinusoids(length: int, width: int, device: torch.device) -> Tensor:
    frequency = 10_000 ** -(torch.arange(width // 2) / (width // 2))
    angle = torch.arange(length)[:, None] * frequency
    return torch.cat([angle.sin(), angle.cos()], dim=-1).to(device)


def sample(mean: Tensor, log_var: Tensor) -> Tensor:
    return mean + torch.exp(log_var / 2) * torch.randn_like(mean)
