"""A model's conditions by name, and the plugin that a user means by naming some."""

import functools
from collections.abc import Sequence

from etils import epath

from ppvae_jax import arguments
from ppvae_jax.backbone.protocols import Backbone
from ppvae_jax.data.examples import Brief
from ppvae_jax.errors import UserError
from ppvae_jax.generation.combining import Combination
from ppvae_jax.generation.generating import Prior
from ppvae_jax.generation.goal import Goal
from ppvae_jax.plugins.gated import GatedPlugin
from ppvae_jax.plugins.protocol import Plugin
from ppvae_jax.plugins.vae import VAEPlugin
from ppvae_jax.runtime import files
from ppvae_jax.storage import parts
from ppvae_jax.storage.store import Store
from ppvae_jax.training.plugins import prior_of

Names = str | Sequence[str] | None


class Conditions:
    def __init__(self, store: Store, backbone: Backbone):
        self._backbone, self._store, self._stored = backbone, store, set(store.names("plugins"))
        self._load = functools.cache(functools.partial(parts.load_plugin, store))
        self.plugged: dict[str, VAEPlugin] = {}  # Since the model was opened.
        self._unplugged: set[str] = set()  # Those that its folder still has.

    @property
    def names(self) -> list[str]:
        return sorted({*self._stored, *self.plugged})

    def spelled(self, name: str) -> str:
        """As the model spells it, if it has it. Some file systems cannot tell cases apart."""
        if not (name := " ".join(str(name).split())):
            raise UserError("A condition's name cannot be empty.")
        return files.spelled_as(name, self.names)

    def plugin(self, name: str) -> VAEPlugin:
        name = parts.known_as(self.spelled(name), self.names)
        return self.plugged.get(name) or self._load(name)

    def all(self) -> dict[str, VAEPlugin]:
        return {name: self.plugged.get(name) or self._load(name) for name in self.names}

    def unplug(self, condition: Names) -> None:
        if not (given := arguments.names("condition", condition)):
            raise UserError("Name a condition to unplug.")
        gone = {parts.known_as(name, self.names) for name in given}
        self.plugged = {name: each for name, each in self.plugged.items() if name not in gone}
        self._stored -= gone
        self._unplugged |= gone

    def save(self, place: epath.Path, force: bool) -> None:
        """Its own folder gets what has changed, and any other gets all."""
        if place != self._store.path:
            return parts.save_model(place, self._backbone.stored, self.all(), force)
        parts.save_model(place, self._backbone.stored, self.plugged, force, self._unplugged)
        self._unplugged.clear()

    def gates(self, condition: Names) -> dict[str, GatedPlugin]:
        """Of these conditions, or with none of all."""
        if not (names := self._sorted(condition, None)[0] or self.names):
            raise UserError("This model has no conditions. Teach it some with ppvae plug.")
        return {name: self.gated(name) for name in names}

    def source(self, condition: Names, exclude: Names) -> Plugin:
        """The prior, one plugin, or a combination."""
        wanted, unwanted = self._sorted(condition, exclude)
        if len(wanted) < 2 and not unwanted:
            return self.plugin(wanted[0]) if wanted else self._prior([])
        centre_Z = self._backbone.summary.pool_PxZ.mean(axis=0)
        source = Combination(self.goal(wanted, unwanted), self._prior(unwanted), centre_Z)
        if not source.can_hold(self._backbone):
            asked = " and ".join([*wanted, *(f"not {name}" for name in unwanted)])
            raise UserError(
                f"This model can write hardly any text that is {asked}. "
                "They may exclude each other: leave one out."
            )
        return source

    def goal(self, condition: Names, exclude: Names) -> Goal:
        wanted, unwanted = self._sorted(condition, exclude)
        if not wanted + unwanted:
            raise UserError("Name a condition to meet, or one to exclude.")
        return Goal(list(map(self.gated, wanted)), list(map(self.gated, unwanted)))

    def gated(self, name: str) -> GatedPlugin:
        if not isinstance(plugin := self.plugin(name), GatedPlugin):
            raise UserError(f"{name!r} has no gate, which this needs. Learn it with ppvae plug.")
        return plugin

    def _sorted(self, condition: Names, exclude: Names) -> tuple[list[str], list[str]]:
        """So that their order changes nothing."""
        given = arguments.names("condition", condition), arguments.names("exclude", exclude)
        wanted, unwanted = (sorted(set(map(self.spelled, each))) for each in given)
        if both := set(wanted) & set(unwanted):
            raise UserError(f"{min(both)!r} is both asked for and excluded.")
        return wanted, unwanted

    def _prior(self, unwanted: list[str]) -> Prior:
        """A prompted decoder is shown the examples of all conditions but the `unwanted`."""
        names = self.names if self._backbone.decoder.prompted else []
        brief = Brief.joined([self.plugin(name).brief for name in names if name not in unwanted])
        return prior_of(self._backbone, brief)
