"""The ways to decode that a user can choose among."""

import dataclasses

from ppvae_jax.errors import UserError

_MOST_BEAMS = 32


@dataclasses.dataclass(frozen=True)
class Strategy:
    """How a latent becomes a sentence. The defaults are Equation 7: greedily."""

    temperature: float = 0.0  # Above 0, each token is drawn,
    top_p: float = 1.0  # from the likeliest that together reach this probability.
    beams: int = 1
    beginning: str = ""  # Words, separated by spaces.

    def __post_init__(self) -> None:
        if not (self.temperature == 0 or 0.01 <= self.temperature <= 10):
            raise UserError(f"temperature is {self.temperature}, but must be 0, or 0.01 to 10.")
        if not 0 < self.top_p <= 1:
            raise UserError(f"top-p is {self.top_p}, but must be above 0 and at most 1.")
        if not 1 <= self.beams <= _MOST_BEAMS:
            raise UserError(f"beams is {self.beams}, but must be from 1 to {_MOST_BEAMS}.")
        if self.beams > 1 and self.temperature:
            raise UserError("Beam search draws nothing. Leave out the temperature and top-p.")
        if self.top_p < 1 and not self.temperature:
            raise UserError("top-p needs a temperature above 0.")


GREEDY = Strategy()
