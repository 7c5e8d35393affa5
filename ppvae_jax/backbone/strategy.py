"""The ways to decode that a user can choose among."""

import dataclasses
from collections.abc import Callable, Sequence

import numpy as np

from ppvae_jax.backbone.processors import MOST_WANTED, Bias, Temperature, Truncation, Wanted
from ppvae_jax.data import keywords
from ppvae_jax.errors import CONTROL, UserError

_MOST_WITHOUT, _LONGEST_PHRASE = 1_000, 200


@dataclasses.dataclass(frozen=True)
class Strategy:
    """How a latent becomes a sentence. The defaults are Equation 7: greedily."""

    temperature: float = 0.0  # Above 0, each token is drawn,
    top_p: float = 1.0  # from the likeliest that together reach this probability,
    min_p: float = 0.0  # and that are at least so many times as likely as the likeliest.
    beams: int = 1
    beginning: str = ""  # Of every text.
    with_: tuple[str, ...] = ()  # Phrases that every text is to have,
    without: tuple[str, ...] = ()  # and to lack.
    phrase_bonus: float = 0.0  # In nats, for going on as the corpus does. See `phrases.py`.
    opening_heat: float = 0.0  # The share by which the first tokens' temperature is higher.

    def __post_init__(self) -> None:
        if not (self.temperature == 0 or 0.01 <= self.temperature <= 10):
            raise UserError(f"temperature is {self.temperature}, but must be 0, or 0.01 to 10.")
        if not 0 < self.top_p <= 1:
            raise UserError(f"top-p is {self.top_p}, but must be above 0 and at most 1.")
        if self.beams > 1 and self.temperature:
            raise UserError("Beam search draws nothing. Leave out the temperature and top-p.")
        if self.top_p < 1 and not self.temperature:
            raise UserError("top-p needs a temperature above 0.")
        if CONTROL.search(self.beginning):
            raise UserError("The beginning must be one line, with no tab or control character.")
        self._check_phrases()

    def _check_phrases(self) -> None:
        if len(self.with_) > MOST_WANTED or len(self.without) > _MOST_WITHOUT:
            raise UserError(f"with takes {MOST_WANTED} phrases, and without {_MOST_WITHOUT:,}.")
        for phrase in (*self.with_, *self.without):
            if not 0 < len(phrase) <= _LONGEST_PHRASE or CONTROL.search(phrase):
                raise UserError(
                    f"with and without take 1 to {_LONGEST_PHRASE} printable characters."
                )
        for phrase in self.without:
            if any(keywords.has(given, phrase) for given in (self.beginning, *self.with_)):
                raise UserError(f"{phrase!r} is both asked for and ruled out.")

    @property
    def wanted(self) -> list[str]:
        """The phrases that the beginning leaves to the decoder."""
        return [phrase for phrase in self.with_ if not keywords.has(self.beginning, phrase)]

    def wording(
        self, encode: Callable[[str], Sequence[int]], size: int, bonus: float
    ) -> tuple[Wanted, Bias]:
        """The processors for its phrases. `encode` gives a text's ids, which are below `size`."""
        wanted, unwanted = (
            [keywords.spellings(phrase, encode) for phrase in phrases]
            for phrases in (self.wanted, self.without)
        )
        return Wanted.of(wanted, bonus), Bias.against(unwanted, size)


def drawing(strategies: Sequence[Strategy]) -> tuple[Temperature, Truncation]:
    """The processors that draw each strategy's tokens. At a temperature of 0, only one is left."""
    values = [(s.temperature, s.opening_heat, s.min_p, s.top_p) for s in strategies]
    temperature_N, opening_N, min_p_N, top_p_N = np.array(values, np.float32).T
    greedy_N = temperature_N == 0
    min_p_N[greedy_N] = temperature_N[greedy_N] = 1
    return Temperature(temperature_N, temperature_N * (1 + opening_N)), Truncation(min_p_N, top_p_N)


GREEDY = Strategy()
