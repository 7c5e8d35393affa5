"""What commands do to a model folder. Writers take turns, and replace nothing unless forced."""

import contextlib
import dataclasses
from collections.abc import Iterable, Iterator, Mapping

import numpy as np
from etils import epath

from ppvae_jax.backbone.protocols import Stored
from ppvae_jax.data import shipped
from ppvae_jax.data.examples import Prompt
from ppvae_jax.data.hashes import hash_set
from ppvae_jax.data.words import sentence_of
from ppvae_jax.errors import UserError
from ppvae_jax.runtime import files
from ppvae_jax.storage import lock
from ppvae_jax.storage.condition import Condition, known_as
from ppvae_jax.storage.reviews import Review
from ppvae_jax.storage.store import PART, Store, check_contained


def place_for(path: epath.PathLike) -> epath.Path:
    """Where a model may be written: to a model folder of the user's, or where nothing else is."""
    place = files.for_arrays(path)
    if str(path) in shipped.models() or shipped.holds(place):
        raise UserError(
            f"{path} names a shipped model, which is read-only. "
            "Name a folder of your own, as in: ppvae plug NEW FILE --from english."
        )
    # In this order, since another command may be finishing it.
    if place.exists() and not (Store.is_unfinished(place) or Store.exists(place)):
        raise UserError(f"{path} exists, and is no model. Name a new folder.")
    check_contained(place)
    return place


@contextlib.contextmanager
def changing(place: epath.Path, stored: Stored) -> Iterator[Store]:
    """The folder with this backbone, which is started if need be. No other writer has it then."""
    with lock.locked(place, wait=True):
        store = Store.open(place) if Store.exists(place) else Store.create(place, stored)
        if store.manifest["backbone_fingerprint"] != stored.fingerprint:
            raise UserError(f"{place} has another backbone. Name a new folder.")
        store.write_terms()
        yield store


def add(store: Store, conditions: Mapping[str, Condition], force: bool) -> dict[str, Condition]:
    """Returns them as the folder then has them. To replace a different one takes `force`."""
    taken = store.names("plugins")
    added, new = {}, []
    for given, condition in conditions.items():
        name = files.spelled_as(given, taken)
        old = None
        with contextlib.suppress(UserError):  # A damaged one can be replaced.
            old = Condition.load(store, name) if name in taken else None
        added[name] = _with_review(store, name, condition, old) if old else condition
        if force or not old or old.fingerprint != added[name].fingerprint:
            new.append(name)
    if not force and (clashes := [name for name in new if name in taken]):
        raise _clash(store, clashes)
    for name in new:
        added[name].save(store, name)
    return added


def check_pluggable(store: Store, examples: Mapping[str, list[str]], force: bool) -> None:
    """Refuses a clash before training. One with the same examples may be a cut-off command's."""
    taken = [] if force else store.names("plugins")
    clashes = []
    for given, texts in examples.items():
        if (name := files.spelled_as(given, taken)) in taken:
            known = Condition.load(store, name).examples
            readings = ([sentence_of(text, hide) for text in texts] for hide in (False, True))
            if not any(np.array_equal(known, hash_set(each)) for each in readings):
                clashes.append(name)
    if clashes:
        raise _clash(store, clashes)


def copy(source: Store, place: epath.Path, names: Iterable[str], force: bool = False) -> None:
    """Starts a folder with some of a model's conditions, or adds them to one with its backbone."""
    conditions = {name: Condition.load(source, name) for name in names}
    with changing(place, source.read_backbone()) as store:
        add(store, conditions, force)


def remove(store: Store, name: str) -> None:
    """A condition's texts go with it, those in the review too."""
    Review(store.path).forget(name)
    store.remove("plugins", name)


def unplug(model: epath.PathLike, names: Iterable[str]) -> None:
    """All of them or none. It reads neither backbone nor plugin, so a damaged one can go too."""
    store = Store.open(place_for(model))
    with lock.locked(store.path, wait=True):
        taken = {*store.names("plugins"), *(row.label for row in Review(store.path).rows())}
        for name in [known_as(name, sorted(taken)) for name in names]:
            remove(store, name)


def move(path: epath.Path, place: epath.Path, force: bool) -> None:
    """Puts a finished model in its place. The one that was there is left beside `path`."""
    old = path.with_name("replaced")
    with files.writing(place), lock.locked(place_for(place), wait=True):
        if Store.exists(place) and not force:
            raise UserError(f"{place} has become a model meanwhile. The new one is in {path}.")
        (path / ".lock").unlink(missing_ok=True)  # That of a move that was cut off.
        for own in [each for each in place.iterdir() if not PART.fullmatch(each.name)]:
            own.rename(path / own.name)  # First, so that `old` holds nothing of the user's.
        files.make_private(path)  # A backbone can recite the texts that it learned from.
        old.rmtree(missing_ok=True)
        place.rename(old)
        path.rename(place)


def _with_review(store: Store, name: str, new: Condition, old: Condition) -> Condition:
    """New examples replace the old ones, but not the description, nor what a review taught."""
    if new.prompt and old.prompt:
        joined = set(Review(store.path).kept(name)).difference(new.prompt.texts)
        texts = [*new.prompt.texts, *(text for text in old.prompt.texts if text in joined)]
        prompt = Prompt(name, texts, new.prompt.description or old.prompt.description)
        new = dataclasses.replace(new, prompt=prompt)
    return dataclasses.replace(new, preference=old.preference) if new.preference is None else new


def _clash(store: Store, names: list[str]) -> UserError:
    more = f" and {len(names) - 1} more" if names[1:] else ""
    return UserError(f"{store.path} already has {names[0]!r}{more}. Pass --force to replace.")
