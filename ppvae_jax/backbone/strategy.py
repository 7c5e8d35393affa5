"""The ways to decode that a user can choose among."""

import dataclasses
from collections.abc import Callable, Sequence

from ppvae_jax import tuning
from ppvae_jax.backbone.processors import (
    HotOpening,
    MinP,
    Processor,
    Temperature,
    TopP,
    With,
    Without,
)
from ppvae_jax.data import keywords
from ppvae_jax.errors import CONTROL, UserError

_MOST_BEAMS = 32
_MOST_WITH, _MOST_WITHOUT, _LONGEST_PHRASE = 5, 1_000, 200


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
        if not 1 <= self.beams <= _MOST_BEAMS:
            raise UserError(f"beams is {self.beams}, but must be from 1 to {_MOST_BEAMS}.")
        if self.beams > 1 and self.temperature:
            raise UserError("Beam search draws nothing. Leave out the temperature and top-p.")
        if self.top_p < 1 and not self.temperature:
            raise UserError("top-p needs a temperature above 0.")
        if CONTROL.search(self.beginning):
            raise UserError("The beginning must be one line, with no tab or control character.")
        self._check_phrases()

    def _check_phrases(self) -> None:
        if len(self.with_) > _MOST_WITH or len(self.without) > _MOST_WITHOUT:
            raise UserError(f"with takes {_MOST_WITH} phrases, and without {_MOST_WITHOUT:,}.")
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

    @property
    def processors(self) -> tuple[Processor, ...]:
        """Those for drawing tokens. Each costs a pass over the logits, so none is idle."""
        wanted: dict[Processor, bool] = {
            Temperature(self.temperature): self.temperature != 1,
            HotOpening(self.opening_heat, tuning.OPENING_TOKENS): self.opening_heat > 0,
            TopP(self.top_p): self.top_p < 1,
            MinP(self.min_p): self.min_p > 0,
        }
        return tuple(each for each in wanted if self.temperature and wanted[each])

    def wording(self, encode: Callable[[str], Sequence[int]], bonus: float) -> list[Processor]:
        """Those for the phrases, which come before the others. `encode` gives a text's ids."""
        wanted = [With(keywords.spellings(phrase, encode), bonus) for phrase in self.wanted]
        unwanted = sum((keywords.spellings(phrase, encode) for phrase in self.without), ())
        return [*wanted, Without(unwanted)] if unwanted else [*wanted]


GREEDY = Strategy()
