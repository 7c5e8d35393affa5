"""A model as its users see it: natural text in, and natural text out."""

import functools
import itertools
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import flax.linen as nn
import numpy as np

from ppvae_jax import model as folders
from ppvae_jax.api import checks, plugging, rewriting
from ppvae_jax.api.checks import Report
from ppvae_jax.api.novelty import newness
from ppvae_jax.api.rewriting import Edit
from ppvae_jax.backbone.strategy import Strategy
from ppvae_jax.config import defaults
from ppvae_jax.data import hashes, words
from ppvae_jax.errors import UserError
from ppvae_jax.generation import drafts
from ppvae_jax.generation.combining import Combination
from ppvae_jax.generation.goal import Goal
from ppvae_jax.generation.new_rows import new_rows
from ppvae_jax.plugins.module import GatedVAE, Plugin, Sampling
from ppvae_jax.runtime import files, lock
from ppvae_jax.runtime.mesh import make_mesh
from ppvae_jax.store import Store

Names = str | Sequence[str] | None  # Of conditions.
_MOST_VARIETY, _MOST_STRENGTH = 2.0, 4.0
_EDITED_AT_ONCE = 128


def load(model: str | os.PathLike[str]) -> "Model":
    """Opens a model folder, or the shipped `"yelp"` or `"news"`."""
    return Model(model)


class Model:
    """One backbone and its conditions. Only `save` changes anything on disk."""

    def __init__(self, model: str | os.PathLike[str]):
        mesh = make_mesh()  # Before Orbax starts JAX, so that every core is used.
        self._store = Store.open(model)
        self._backbone = folders.load_backbone(self._store, mesh)
        self._stored = self._store.names("plugins")
        self._sampling = {**defaults().ours.sampling, **self._store.manifest.get("sampling", {})}
        self._spellings = self._store.manifest.get("spellings", words.ENGLISH)
        self._plugged: dict[str, Plugin] = {}
        self._load = functools.cache(functools.partial(folders.load_plugin, self._store))

    def __repr__(self) -> str:
        return f"<Model of {self._store.path}, with {len(self.conditions)} conditions>"

    @property
    def conditions(self) -> list[str]:
        return sorted({*self._stored, *self._plugged})

    @property
    def module(self) -> nn.Module:
        """The backbone's Flax module: a PretrainVAE, or a LanguageVAE."""
        return self._backbone.vae

    @property
    def params(self) -> Any:
        return self._backbone.params

    def tokenize(self, texts: Iterable[str]) -> list[list[int]]:
        """Each text's ids, closed by the end token, as `module` reads them."""
        return self._backbone.tokenizer.encode(self._sentences(texts))

    def encode(self, texts: Iterable[str]) -> np.ndarray:
        """The latents [N, Z] of texts."""
        sentences = self._sentences(texts)
        if (longest := max(map(len, sentences), default=0)) > plugging.MAX_CHARACTERS:
            raise UserError(
                f"A text has {longest:,} characters, and the limit is "
                f"{plugging.MAX_CHARACTERS:,}. Split it into sentences."
            )
        return self._backbone.encode(sentences)

    def decode(self, latents: Any, *, raw: bool = False) -> list[str]:
        """The greedy text of each of the latents [N, Z]. `raw` leaves it as lower-case words."""
        z_NxZ, size = np.asarray(latents, np.float32), self.module.latent_size
        if z_NxZ.shape[1:] != (size,) or not np.isfinite(z_NxZ).all():
            raise UserError(f"Latents must be finite, of shape (N, {size}). Got {z_NxZ.shape}.")
        return [s if raw else self._natural(s) for s in self._backbone.decode(z_NxZ)]

    def generate(self, condition: Names = None, n: int = 10, **options: Any) -> list[str]:
        """`stream`, as a list."""
        return list(self.stream(condition, n, **options))

    def stream(
        self,
        condition: Names = None,
        n: int = 10,
        *,
        exclude: Names = None,
        seed: int = 0,
        unique: bool = False,
        novel: bool = False,
        variety: float = 1.0,
        temperature: float | None = None,
        top_p: float = 1.0,
        beams: int = 1,
        begin: str = "",
        raw: bool = False,
    ) -> Iterator[str]:
        """Exactly `n` texts that meet one condition or several, and none that they `exclude`.

        docs/guide.md explains each option.
        """
        if not (isinstance(n, int | np.integer) and n >= 0 and 0 <= seed < 2**31):
            raise UserError(f"n must be a whole number from 0, and seed from 0 to {2**31 - 1}.")
        if not 0 <= variety <= _MOST_VARIETY:
            raise UserError(f"variety is {variety}, but must be from 0 to {_MOST_VARIETY:g}.")
        source = self._source(condition, exclude)
        if temperature is None:
            temperature = 1.0 if top_p < 1 else source.sampling.temperature * (beams == 1)
        strategy = Strategy(temperature, top_p, beams, words.sentence_of(begin))
        sentences = drafts.generate(
            self._backbone, source, n, seed, float(variety), strategy, self._is_new(unique, novel)
        )
        return sentences if raw else map(self._natural, sentences)

    def edit(
        self,
        texts: Iterable[str],
        condition: Names = None,
        *,
        exclude: Names = None,
        strength: float = 1.0,
        seed: int = 0,
        raw: bool = False,
    ) -> Iterator[Edit]:
        """Each text, changed as little as will meet the conditions, and what became of it."""
        if not (0 <= strength <= _MOST_STRENGTH and 0 <= seed < 2**31):
            raise UserError(
                f"strength is {strength} and seed {seed}, but they must be from 0 to "
                f"{_MOST_STRENGTH:g} and to {2**31 - 1}."
            )
        goal, texts = self._goal(*self._names(condition, exclude)), listed(texts)
        if len(goal.wanted) + len(goal.unwanted) > 1:
            self._source(condition, exclude)  # It refuses those that cannot hold together.

        def edits(start: int) -> Iterator[Edit]:
            given = texts[start : start + _EDITED_AT_ONCE]
            sentences = self._sentences(given)
            results = rewriting.rewrite(self._backbone, goal, sentences, strength, seed)
            for text, sentence, (new, outcome) in zip(given, sentences, results, strict=True):
                if outcome == "rewritten" and not raw:
                    new = rewriting.written_like(text, sentence, new, self._spellings)
                yield Edit(new if outcome == "rewritten" else text, outcome)

        return itertools.chain.from_iterable(map(edits, range(0, len(texts), _EDITED_AT_ONCE)))

    def plug(
        self,
        examples: Mapping[str, Iterable[str]],
        *,
        negatives: Sequence[str] = (),
        alone: bool = False,
        seed: int = 0,
    ) -> dict[str, Report]:
        """Learns a condition from each list of texts, in place of any of the same name.

        They are each other's negatives, unless each is to learn `alone`. `negatives` names
        conditions that the model already has, and that the new ones are not.
        """
        sentences = {self._name(name): self._sentences(each) for name, each in examples.items()}
        if len({name.casefold() for name in sentences}) < len(examples):
            raise UserError("Two of the conditions' names differ only in case or spaces.")
        named = {self._name(name) for name in listed(negatives)} - set(sentences)
        others = [self._plugin(name) for name in sorted(named)]
        plugins, reports = plugging.plug(
            self._backbone, sentences, others, alone, self._sampling, seed
        )
        self._plugged |= plugins
        return reports

    def save(self, path: str | os.PathLike[str], *, force: bool = False) -> None:
        """Starts a model folder, or adds to one that has this backbone.

        Only with `force` does it replace a condition there. It never replaces a backbone.
        """
        place = folders.place_for(path)
        with lock.locked(place, wait=True):
            if not Store.exists(place):
                folders.copy_backbone(self._store, place)
            store = Store.open(place)
            if store.manifest.get("backbone_fingerprint") != self._backbone.fingerprint:
                raise UserError(f"{path} has another backbone. Name a new folder.")
            names = self._plugged if place == self._store.path else self.conditions
            plugins = {name: self._plugin(name) for name in names}
            folders.add_plugins(store, plugins, force)

    def _name(self, name: str) -> str:
        """As the model spells it, if it has it. Some file systems cannot tell cases apart."""
        if not (name := " ".join(str(name).split())):
            raise UserError("A condition's name cannot be empty.")
        return files.spelled_as(name, self.conditions)

    def _plugin(self, name: str) -> Plugin:
        name = self._name(name)
        if name not in self.conditions:
            known = ", ".join(self.conditions) or "none"
            raise UserError(f"This model has no condition {name!r}. It has: {known}.")
        return self._plugged.get(name) or self._load(name)

    def _names(self, condition: Names, exclude: Names) -> tuple[list[str], list[str]]:
        """Each sorted, so that their order changes nothing."""
        given = (
            [names] if isinstance(names, str) else names or () for names in (condition, exclude)
        )
        wanted, unwanted = (sorted(set(map(self._name, names))) for names in given)
        if both := set(wanted) & set(unwanted):
            raise UserError(f"{min(both)!r} is both asked for and excluded.")
        return wanted, unwanted

    def _goal(self, wanted: list[str], unwanted: list[str]) -> Goal:
        if not wanted + unwanted:
            raise UserError("Name a condition to meet, or one to exclude.")
        for name in wanted + unwanted:
            if not isinstance(self._plugin(name).module, GatedVAE):
                raise UserError(
                    f"{name!r} has no gate, which this needs. Learn it with ppvae plug."
                )
        return Goal(list(map(self._plugin, wanted)), list(map(self._plugin, unwanted)))

    def _source(self, condition: Names, exclude: Names) -> drafts.Source:
        wanted, unwanted = self._names(condition, exclude)
        if len(wanted) < 2 and not unwanted:
            return self._plugin(wanted[0]) if wanted else self._unconditioned()
        centre_G = self._backbone.summary.pool_PxZ.mean(axis=0)
        source = Combination(self._goal(wanted, unwanted), self._unconditioned(), centre_G)
        if not source.can_hold(self._backbone):
            asked = " and ".join([*wanted, *(f"not {name}" for name in unwanted)])
            raise UserError(
                f"This model can write hardly any text that is {asked}. "
                "They may exclude each other: leave one out."
            )
        return source

    def _unconditioned(self) -> drafts.Unconditioned:
        """A decoder that was trained with blur takes short latents, as our plugins' are."""
        blurred = self._store.manifest["recipe"]["backbone"]["loss"]["blur_share"]
        spread = self._sampling["noise"] if blurred else 1.0
        sampling = Sampling(**{key: self._sampling[key] for key in ("drafts", "temperature")})
        return drafts.Unconditioned(self.module.latent_size, spread, sampling)

    def _new_rows(
        self,
        examples: Mapping[str, list[str]],
        inputs: list[str],
        n: int,
        seed: int,
        deadline: float,
    ) -> dict[str, list[str]]:
        """For `augment`. Its plugins are not kept."""
        sentences = {name: self._sentences(texts) for name, texts in examples.items()}
        plugins, reports = plugging.plug(self._backbone, sentences, [], False, self._sampling, seed)
        checks.warn(reports)
        rows = new_rows(self._backbone, plugins, self._sentences(inputs), n, seed, deadline)
        return {name: list(map(self._natural, each)) for name, each in rows.items()}

    def _trained_on(self, texts: list[str]) -> int:
        return int(hashes.contains(self._backbone.summary.sentences, self._sentences(texts)).sum())

    def _is_new(self, unique: bool, novel: bool) -> Callable[[str], bool]:
        inputs = [self._backbone.summary.sentences] if novel else []
        if novel and self.conditions:
            plugins = (self._plugged.get(name) or self._load(name) for name in self.conditions)
            inputs.append(np.sort(np.concat([plugin.examples for plugin in plugins])))
        return newness(self._natural, lambda text: self._sentences([text])[0], unique, inputs)

    def _sentences(self, texts: Iterable[str]) -> list[str]:
        """Words separated by spaces, with numbers as the backbone's corpus had them."""
        hide_numbers = hashes.contains(self._backbone.summary.words, [words.NUMBER])[0]
        return [words.sentence_of(text, hide_numbers) for text in listed(texts)]

    def _natural(self, sentence: str) -> str:
        return words.natural(sentence, self._spellings)


def listed(texts: Iterable[str]) -> list[str]:
    """One string would pass for a list of its characters."""
    if isinstance(texts, str):
        raise UserError(f"Expected a list of strings, not the one string {texts[:40]!r}.")
    return list(texts)
