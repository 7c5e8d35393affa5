"""A model's conditions by name, and the one that a user means by naming some."""

from collections.abc import Mapping, Sequence

from etils import epath

from ppvae_jax import arguments
from ppvae_jax.backbone.protocols import Backbone
from ppvae_jax.data import shipped
from ppvae_jax.data.examples import Prompt
from ppvae_jax.errors import UserError
from ppvae_jax.generation.combining import Goal
from ppvae_jax.generation.generating import can_hold
from ppvae_jax.runtime import files
from ppvae_jax.storage import folders
from ppvae_jax.storage.condition import Condition, known_as
from ppvae_jax.storage.store import Store
from ppvae_jax.training.plugins import prior_of

Names = str | Sequence[str] | None


class Conditions:
    def __init__(self, store: Store, backbone: Backbone):
        self._backbone, self._store = backbone, store
        self._stamps = store.stamps("plugins")  # Of its folder's plugins, as it last saw them.
        self._loaded: dict[str, Condition] = {}
        self.plugged: dict[str, Condition] = {}  # Those that its folder does not have yet,
        self._unplugged: set[str] = set()  # and those that it still has.

    @property
    def names(self) -> list[str]:
        return sorted({*(self._stamps.keys() - self._unplugged), *self.plugged})

    def spelled(self, name: str) -> str:
        """As the model spells it, if it has it. Some file systems cannot tell cases apart."""
        if not (name := " ".join(str(name).split())):
            raise UserError("A condition's name cannot be empty.")
        return files.spelled_as(name, self.names)

    def get(self, name: str) -> Condition:
        name = known_as(self.spelled(name), self.names)
        if name not in self.plugged and name not in self._loaded:
            self._loaded[name] = Condition.load(self._store, name)
        return self.plugged.get(name) or self._loaded[name]

    def all(self) -> dict[str, Condition]:
        known = self._loaded | self.plugged
        return {name: known.get(name) or self.get(name) for name in self.names}

    def unplug(self, condition: Names) -> None:
        if not (given := arguments.names("condition", condition)):
            raise UserError("Name a condition to unplug.")
        gone = {known_as(name, self.names) for name in given}
        self.plugged = {name: each for name, each in self.plugged.items() if name not in gone}
        self._unplugged |= gone & self._stamps.keys()

    def save(self, place: epath.Path, force: bool) -> None:
        """Its own folder gets just what has changed, and any other gets all.

        It then has the conditions of its own folder. A shipped model's first becomes its own.
        """
        own = place == self._store.path and Store.exists(place)
        conditions = self.plugged if own else self.all()
        with folders.changing(place, self._backbone.stored) as store:
            if own and self._unplugged:
                new = dict(store.stamps("plugins").items() - self._stamps.items())
                if not force and (replaced := new.keys() & self._unplugged):
                    raise _changed_meanwhile(replaced, place, "Pass force=True to remove it.")
                for name in self._unplugged:
                    folders.remove(store, name)
            saved = folders.add(store, conditions, force)
            if place == self._store.path or shipped.holds(self._store.path):
                self.refresh(place)
                self._loaded |= saved

    def refresh(self, folder: epath.Path) -> set[str]:
        """Takes up what others have plugged and unplugged in `folder`, and returns those names.

        It is the model's own from then on, and what was not saved is dropped.
        """
        store = Store.open(folder)
        if store.manifest["backbone_fingerprint"] != self._backbone.stored.fingerprint:
            raise UserError(f"{folder} has been given another backbone. Open it again.")
        stamps = store.stamps("plugins")
        changed = {name for name, _ in stamps.items() ^ self._stamps.items()}
        self._loaded = {name: c for name, c in self._loaded.items() if name not in changed}
        self._store, self._stamps, self.plugged, self._unplugged = store, stamps, {}, set()
        return changed

    def update(self, conditions: Mapping[str, Condition]) -> None:
        """Saves plugins that were made from those of the last `refresh`, just as they are.

        If another writer has changed one of those since, it refuses, and takes that up instead.
        """
        with folders.changing(self._store.path, self._backbone.stored) as store:
            if changed := self.refresh(store.path) & conditions.keys():
                raise _changed_meanwhile(changed, store.path, "Try again.")
            for name, each in conditions.items():
                each.save(store, name)
            self.refresh(store.path)
            self._loaded |= conditions

    def gates(self, condition: Names) -> dict[str, Condition]:
        """Of these conditions, or with none of all."""
        if not (names := self._sorted(condition, None)[0] or self.names):
            raise UserError("This model has no conditions. Teach it some with ppvae plug.")
        return {name: self.gated(name) for name in names}

    def source(self, condition: Names, exclude: Names) -> tuple[Condition, Goal | None]:
        """One plugin, or the prior. That comes with a goal, if conditions are to be combined."""
        wanted, unwanted = self._sorted(condition, exclude)
        if len(wanted) == 1 and not unwanted:
            return self.get(wanted[0]), None
        conditions = [self.get(name) for name in wanted or self.names if name not in unwanted]
        prior = prior_of(self._backbone, Prompt.joined([each.prompt for each in conditions]))
        if not wanted + unwanted:
            return prior, None
        if wanted:  # The plugin with the longest texts has the lowest temperature.
            lowest = min(each.plugin.sampling.temperature for each in conditions)
            prior = prior.with_sampling(temperature=lowest)
        goal = self.goal(wanted, unwanted)
        if not can_hold(self._backbone, goal, prior):
            asked = " and ".join([*wanted, *(f"not {name}" for name in unwanted)])
            raise UserError(
                f"This model can write hardly any text that is {asked}. "
                "They may exclude each other: leave one out."
            )
        return prior, goal

    def goal(self, condition: Names, exclude: Names) -> Goal:
        wanted, unwanted = self._sorted(condition, exclude)
        if not wanted + unwanted:
            raise UserError("Name a condition to meet, or one to exclude.")
        return Goal.of(list(map(self.gated, wanted)), list(map(self.gated, unwanted)))

    def gated(self, name: str) -> Condition:
        if not (found := self.get(name)).plugin.gated:
            raise UserError(f"{name!r} has no gate, which this needs. Learn it with ppvae plug.")
        return found

    def _sorted(self, condition: Names, exclude: Names) -> tuple[list[str], list[str]]:
        """So that their order changes nothing."""
        given = arguments.names("condition", condition), arguments.names("exclude", exclude)
        wanted, unwanted = (sorted(set(map(self.spelled, each))) for each in given)
        if both := set(wanted) & set(unwanted):
            raise UserError(f"{min(both)!r} is both asked for and excluded.")
        return wanted, unwanted


def _changed_meanwhile(names: set[str], folder: epath.Path, fix: str) -> UserError:
    return UserError(f"Another command has changed {min(names)!r} in {folder} meanwhile. {fix}")
