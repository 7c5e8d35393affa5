"""What the two decoders of `english` have in common: they write from examples, not from latents."""

from collections.abc import Sequence
from typing import NoReturn

from ppvae_jax.data.examples import Prompt
from ppvae_jax.errors import UserError


class Prompted:
    reach = 1.0

    def needs(self, prompt: Prompt) -> Prompt:
        return prompt

    def flax(self) -> NoReturn:
        raise UserError(
            "english prompts a published model, so it has no Flax module of its own, and cannot "
            "rewrite texts. Use a backbone from ppvae pretrain."
        )

    def nll(self, texts: Sequence[str]) -> NoReturn:
        self.flax()
