"""So many texts from one plugin: Equation 6, Equation 7, and for our plugins the gate."""

import collections
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import jax
import numpy as np

from ppvae_jax import tuning
from ppvae_jax.backbone.protocols import Backbone
from ppvae_jax.backbone.strategy import Strategy
from ppvae_jax.data.examples import Brief
from ppvae_jax.errors import ExhaustedError
from ppvae_jax.generation import filters, taste, wording
from ppvae_jax.generation.draft import Draft, Feed, Filter, draft, sampled, screen, strategy_of
from ppvae_jax.plugins.protocol import Gate, Plugin, Sampling
from ppvae_jax.runtime.mesh import round_up

_BLOCK = 8_192  # Latents drawn with one key, whatever the count and the number of devices.
_ENOUGH, _PATIENCE = 10, 1_000  # With fewer that pass the rules among so many, it gives up.


class Prior(NamedTuple):
    """The backbone's own, as a `Plugin` whose condition every text meets."""

    size: int
    sampling: Sampling
    brief: Brief | None = None
    gate: None = None
    taste: None = None

    def sample(self, key: jax.Array, count: int, variety: float) -> np.ndarray:
        return (
            variety * self.sampling.noise * np.asarray(jax.random.normal(key, (count, self.size)))
        )


def generate(
    backbone: Backbone,
    plugin: Plugin,
    count: int,
    seed: int,
    variety: float = 1.0,
    strategy: Strategy | None = None,
    rules: Sequence[Filter] = (),
) -> Iterator[str]:
    """`count` texts. Any number takes the same memory, and begins with the same texts.

    Each is the best of a few drafts, even if none of those passed the gate. All pass the `rules`.
    """
    sampling, sizes = plugin.sampling, backbone.decoder.batch_sizes
    strategy = strategy or strategy_of(plugin, variety)
    if strategy.phrase_bonus and not strategy.temperature:
        variety *= tuning.COLD_VARIETY
    wanted, most = strategy.wanted, sampling.drafts
    wishes = wishes_of(backbone, plugin, strategy.beginning, wanted) if most > 1 else []
    if wanted and wishes and not backbone.decoder.prompted:
        # Its drafts are quick, and those that have a rare word seldom pass all the other wishes.
        wishes, most = [wording.obeys(backbone, strategy), *wishes], most * tuning.WORDS_DRAFTS
    if plugin.brief:
        shown, given = plugin.brief.texts, " ".join([strategy.beginning, *strategy.with_])
        own = filters.discreet(shown, given), filters.well_marked([*shown, given])
        rules = [filters.each(bool), *own, *rules]
    feed = Feed(sampled(plugin, seed, variety, _BLOCK), seed, plugin.brief)
    done, tried, tried_at = 0, 0, collections.deque([0] * _ENOUGH, _ENOUGH)

    def rounds() -> Iterator[list[int]]:
        """As many as the rest seem to need."""
        while done < count:
            needed = (count - done) * (feed.taken + 1) // (done + 1)
            yield [min(round_up(needed, sizes.step), 8 * feed.taken + sizes.first, sizes.most)]

    for picks in best_of(draft(backbone, [feed], rounds(), strategy, wishes), most):
        for pick in screen((Draft(each.text, 0) for each in picks), rules):
            tried += 1
            if pick.kept and done < count:
                done += 1
                tried_at.append(tried)
                yield pick.text
            elif done < count and tried - tried_at[0] > _PATIENCE:
                raise ExhaustedError(
                    f"Only {done:,} of {count:,} texts could be had: hardly any more were new, "
                    "or passed the filters."
                )


def passing_share(backbone: Backbone, plugin: Plugin, gate: Gate) -> float:
    """Of a trial's drafts."""
    count = min(tuning.TRIAL_DRAFTS, backbone.decoder.batch_sizes.first)
    feed = Feed(sampled(plugin, 0, 1.0, count), 0, plugin.brief)
    rules = [filters.gated(backbone, gate)]
    (drafts,) = draft(backbone, [feed], [[count]], strategy_of(plugin), rules)
    return sum(each.kept for each in drafts) / count


def wishes_of(
    backbone: Backbone, plugin: Plugin, beginning: str, wanted: Sequence[str] = ()
) -> list[Filter]:
    """The filters that choose among drafts. The further one gets through them, the better it is."""
    wishes = [filters.well_formed(backbone, beginning)]
    if plugin.taste is not None:
        wishes += [taste.liked(backbone, plugin.taste)]
    if plugin.brief:
        wishes += [filters.no_near_copy(plugin.brief.texts), filters.as_long_as(plugin.brief.texts)]
    ignored = wanted if wanted and backbone.decoder.prompted else ()  # Or they sway its embedding.
    wishes += [filters.gated(backbone, plugin.gate, ignored)] if plugin.gate else []
    wishes += [filters.unique(str.casefold)] if wanted else []  # Few texts have them, and fit.
    if plugin.sampling.phrase_bonus:  # Last, since the condition matters more.
        wishes += [filters.unrecited(backbone), filters.idiomatic(backbone)]
    return wishes


def best_of(rounds: Iterable[list[Draft]], most: int) -> Iterator[list[Draft]]:
    """Of each round, the drafts that passed, and the best of each `most` that failed in a row."""
    failed: list[Draft] = []
    for drafts in rounds:
        picks = []
        for each in drafts:
            failed.append(each)
            if each.kept or len(failed) == most:
                picks.append(max(failed, key=lambda d: (d.passed, d.verdict)))
                failed = []
        yield picks
