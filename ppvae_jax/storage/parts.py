"""Saving and loading a model folder's backbone and conditions, and the commands that change it."""

import contextlib
import dataclasses
import json
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import chex
import jax
import numpy as np
from etils import epath
from jax.sharding import Mesh

from ppvae_jax.backbone import kinds
from ppvae_jax.backbone.english import kind as english
from ppvae_jax.backbone.protocols import Backbone, Stored
from ppvae_jax.config import defaults
from ppvae_jax.data import shipped
from ppvae_jax.data.examples import Prompt
from ppvae_jax.data.hashes import hash_set
from ppvae_jax.data.words import as_typed, sentence_of
from ppvae_jax.errors import UserError
from ppvae_jax.plugins.gated import GatedVAE
from ppvae_jax.plugins.plugin import Plugin, Sampling
from ppvae_jax.plugins.vae import PluginVAE
from ppvae_jax.runtime import checkpoints, files
from ppvae_jax.storage import lock
from ppvae_jax.storage.condition import PREFERENCE_BUCKETS, Condition
from ppvae_jax.storage.migrations import FORMAT_VERSION
from ppvae_jax.storage.reviews import Review
from ppvae_jax.storage.store import Store
from ppvae_jax.validation import check_stored

_MOST_COUNT = 10_000  # Of steps or rows, in the training that a manifest sets for plugins.


def open_model(
    model: epath.PathLike,
    encoder: str | None = None,
    decoder: str | None = None,
    served: bool = False,
) -> Store:
    """A model folder or a shipped model. `english`, which has no folder, takes published models.

    If it is `served`, the `decoder` is a server's, and no part of it.
    """
    if str(model) == "english" and not Store.exists(files.absolute(model)):
        return english_model(encoder, decoder, served)
    if encoder or (decoder and not served):
        raise UserError(f"Only english takes another encoder or decoder, and {model} has its own.")
    return Store.open(model)


def english_model(encoder: str | None, decoder: str | None, served: bool = False) -> Store:
    stored = english.describe(encoder, decoder, served)
    facts = {"backbone_fingerprint": stored.fingerprint, "format_version": FORMAT_VERSION}
    return Store(files.absolute(shipped.ENGLISH), {**stored.manifest, **facts})


def save_backbone(path: epath.Path, stored: Stored) -> Store:
    manifest = {"backbone_fingerprint": stored.fingerprint, **stored.manifest}
    phrases = {} if stored.phrases is None else {"phrases": stored.phrases}
    return Store.create(path, manifest, stored.tokenizer_json, {**stored.arrays, **phrases})


@contextlib.contextmanager
def changing(place: epath.Path, stored: Stored) -> Iterator[Store]:
    """The folder with this backbone, which is started if need be. No other writer has it then."""
    with lock.locked(place, wait=True):
        store = Store.open(place) if Store.exists(place) else save_backbone(place, stored)
        if store.manifest["backbone_fingerprint"] != stored.fingerprint:
            raise UserError(f"{place} has another backbone. Name a new folder.")
        store.write_terms()
        yield store


def save_model(
    place: epath.Path, stored: Stored, conditions: Mapping[str, Condition], force: bool
) -> None:
    with changing(place, stored) as store:
        add_conditions(store, conditions, force)


def copy(source: Store, place: epath.Path, names: Iterable[str], force: bool = False) -> None:
    """Starts a folder with some of a model's conditions, or adds them to one with its backbone."""
    conditions = {name: load_condition(source, name) for name in names}
    save_model(place, read_backbone(source), conditions, force)


def unplug(model: epath.PathLike, names: Iterable[str]) -> None:
    """All of them or none. It reads neither backbone nor plugin, so a damaged one can go too."""
    store = Store.open(place_for(model))
    with lock.locked(store.path, wait=True):
        taken = {*store.names("plugins"), *(row.label for row in Review(store.path).rows())}
        for name in [known_as(name, sorted(taken)) for name in names]:
            remove_condition(store, name)


def facts_of(store: Store) -> dict[str, Any]:
    """What `ppvae inspect` shows. It begins with what matters to whoever passes the folder on."""
    names = store.names("plugins")
    kept = {name: store.metadata("plugins", name).get("texts") for name in names}
    warnings = {
        "terms": " ".join(store.terms.split()),
        "example_texts_kept": kept if any(kept.values()) else None,
        "reviewed_texts_kept": dict(Counter(row.label for row in Review(store.path).rows())),
    }
    facts: dict[str, Any] = {key: value for key, value in warnings.items() if value}
    facts |= {"conditions": names, "judges": store.names("judges")}
    return facts | {k: v for k, v in store.manifest.items() if k not in ("spellings", *facts)}


def known_as(name: str, names: Sequence[str]) -> str:
    """The condition that a user means."""
    if (found := files.spelled_as(" ".join(name.split()), names)) not in names:
        known = ", ".join(names) or "none"
        raise UserError(f"This model has no condition {found!r}. It has: {known}.")
    return found


def place_for(path: epath.PathLike) -> epath.Path:
    """Where a model may be written: to a model folder of the user's, or where nothing else is."""
    place = files.absolute(path)
    if str(path) in shipped.models() or shipped.holds(place):
        raise UserError(
            f"{path} names a shipped model, which is read-only. "
            "Name a folder of your own, as in: ppvae plug NEW FILE --from english."
        )
    # In this order, since another command may be finishing it.
    if place.exists() and not (Store.is_unfinished(place) or Store.exists(place)):
        raise UserError(f"{path} exists, and is no model. Name a new folder.")
    Store.check_contained(place)
    return place


def move(path: epath.Path, place: epath.Path, force: bool) -> None:
    """Puts a finished model in its place. The one that was there is left beside `path`."""
    old = path.with_name("replaced")
    with files.writing(place), lock.locked(place_for(place), wait=True):
        if Store.exists(place) and not force:
            raise UserError(f"{place} has become a model meanwhile. The new one is in {path}.")
        (path / ".lock").unlink(missing_ok=True)  # That of a move that was cut off.
        for own in Store.strangers(place):  # First, so that `old` holds nothing of the user's.
            own.rename(path / own.name)
        files.make_private(path)  # A backbone can recite the texts that it learned from.
        old.rmtree(missing_ok=True)
        place.rename(old)
        path.rename(place)


def read_backbone(store: Store) -> Stored:
    if store.path == files.absolute(shipped.ENGLISH):
        return english.stored(store.manifest)
    arrays, tokenizer_json = store.read_backbone()
    stored = Stored(store.manifest, tokenizer_json, arrays, arrays.pop("phrases", None))
    phrases = None if stored.phrases is None else files.fingerprint(stored.phrases)
    named = store.manifest["backbone_fingerprint"], store.manifest.get("phrases")
    if (stored.fingerprint, phrases) != named:
        raise UserError(
            f"The backbone or tokenizer in {store.path} is not the one its manifest names."
        )
    return stored


def load_backbone(store: Store, mesh: Mesh, precision: str = "auto") -> Backbone:
    stored = read_backbone(store)
    with checkpoints.reading(store.path / "manifest.json"):
        _check_manifest(stored.manifest)
        return kinds.restore(stored, mesh, precision)


def _check_manifest(manifest: Mapping[str, Any]) -> None:
    """What the weights' shapes cannot vouch for."""
    settings, sampling = manifest["recipe"]["backbone"], manifest.get("sampling", {})
    training, ours = manifest.get("training", {}), defaults().ours
    check_stored({**settings.get("model", {}), **settings.get("loss", {}), **sampling, **training})
    check_stored({"max_tokens": settings.get("max_tokens", 1)})
    if set(sampling) - set(ours.sampling) or set(training) - set(ours):
        raise ValueError("It has an unknown setting.")
    counts = [value for key, value in training.items() if ours.get_type(key) is int]
    if not all(isinstance(count, int) and 0 < count <= _MOST_COUNT for count in counts):
        raise ValueError("It asks for training that would fail, or never end.")
    if not all(isinstance(word, str) for word in manifest.get("spellings", {}).values()):
        raise ValueError("A spelling is no text.")


def save_condition(store: Store, name: str, condition: Condition, stamp: str) -> None:
    """`stamp` is a fingerprint of all that went into training it."""
    metadata = {
        "backbone_fingerprint": store.manifest["backbone_fingerprint"],
        "global_size": condition.plugin.module.global_size,
        "latent_size": condition.plugin.module.latent_size,
        "gated": condition.plugin.gated,
        "sampling": condition.plugin.sampling._asdict(),
        "stamp": stamp,
        **({"texts": len(condition.prompt.texts)} if condition.prompt else {}),
        **({"lengths": list(condition.lengths)} if condition.lengths else {}),
    }
    examples = {"examples": condition.examples} if len(condition.examples) else {}
    if condition.prompt:
        files.make_private(store.path)
    store.write(
        "plugins", name, {**condition.plugin.params, **examples, **_optional(condition)}, metadata
    )


def replace_condition(store: Store, name: str, condition: Condition) -> None:
    save_condition(store, name, condition, _content(condition))


def remove_condition(store: Store, name: str) -> None:
    """Its texts go with it, those in the review too."""
    Review(store.path).forget(name)
    store.remove("plugins", name)


def add_conditions(
    store: Store, conditions: Mapping[str, Condition], force: bool
) -> dict[str, Condition]:
    """Returns them as the folder then has them. To replace a different one takes `force`."""
    taken, added, new = store.names("plugins"), {}, []
    for given, condition in conditions.items():
        name, old = files.spelled_as(given, taken), None
        with contextlib.suppress(UserError):  # There is none, or it is damaged.
            old = load_condition(store, name) if name in taken else None
        added[name] = _with_review(store, name, condition, old) if old else condition
        if force or not old or _content(old) != _content(added[name]):
            new.append(name)
    _check_free(new, taken, store.path, force)
    for name in new:
        replace_condition(store, name, added[name])
    return added


def _with_review(store: Store, name: str, new: Condition, old: Condition) -> Condition:
    """New examples replace the old ones, but not the description, nor what a review taught."""
    if new.prompt and old.prompt:
        joined = set(Review(store.path).kept(name)).difference(new.prompt.texts)
        texts = [*new.prompt.texts, *(text for text in old.prompt.texts if text in joined)]
        prompt = Prompt(name, texts, new.prompt.description or old.prompt.description)
        new = dataclasses.replace(new, prompt=prompt)
    return dataclasses.replace(new, preference=old.preference) if new.preference is None else new


def check_pluggable(store: Store, examples: Mapping[str, list[str]], force: bool) -> None:
    """Refuses a clash before training. One with the same examples may be a cut-off command's."""
    taken = store.names("plugins")

    def is_new(name: str) -> bool:
        if force or (stored := files.spelled_as(name, taken)) not in taken:
            return True
        known = load_condition(store, stored).examples
        readings = ([sentence_of(text, hide) for text in examples[name]] for hide in (False, True))
        return not any(np.array_equal(known, hash_set(each)) for each in readings)

    _check_free(filter(is_new, examples), taken, store.path, force)


def _check_free(names: Iterable[str], taken: Sequence[str], path: epath.Path, force: bool) -> None:
    clashes = [name for name in names if files.spelled_as(name, taken) in taken]
    if clashes and not force:
        more = f" and {len(clashes) - 1} more" if clashes[1:] else ""
        raise UserError(f"{path} already has {clashes[0]!r}{more}. Pass --force to replace.")


def _content(condition: Condition) -> str:
    about = condition.plugin.sampling, condition.examples, condition.lengths
    return files.fingerprint(condition.plugin.params, about, _optional(condition))


def _optional(condition: Condition) -> dict[str, np.ndarray]:
    """The format stores a preference under the key `taste`, and a prompt under `brief`.

    That is JSON among the arrays, since listing a model's conditions reads all their metadata.
    """
    arrays = {} if condition.preference is None else {"taste": condition.preference}
    if prompt := condition.prompt:
        content = {"texts": list(map(as_typed, prompt.texts)), "description": prompt.description}
        arrays["brief"] = np.frombuffer(json.dumps(content).encode(), np.uint8)
    return arrays


def _unpacked(name: str, packed: np.ndarray) -> Prompt:
    """A stranger may have written it."""
    content = json.loads(packed.tobytes())
    prompt = Prompt(name, content["texts"], content["description"])
    if not isinstance(prompt.texts, list):
        raise ValueError("Its texts are no list.")
    for text in (*prompt.texts, prompt.description):
        str.encode(text)  # It raises an error for another type, or for half a character.
    return prompt


def load_condition(store: Store, name: str) -> Condition:
    if not store.metadata("plugins", name):
        name = known_as(name, store.names("plugins"))
    params, metadata = store.read("plugins", name)
    with checkpoints.reading(store.place("plugins", name)):
        if metadata["backbone_fingerprint"] != store.manifest["backbone_fingerprint"]:
            raise UserError(
                f"The plugin {name!r} was trained on another backbone. Train it on this one."
            )
        layers = GatedVAE if metadata["gated"] else PluginVAE
        module = layers(metadata["global_size"], metadata["latent_size"])
        examples, sampling = params.pop("examples", hash_set([])), Sampling(**metadata["sampling"])
        check_stored(sampling._asdict())
        prompt = _unpacked(name, params.pop("brief")) if "brief" in params else None
        if (preference := params.pop("taste", None)) is not None:
            chex.assert_shape(preference, (module.global_size + PREFERENCE_BUCKETS,))
        jax.eval_shape(module.apply, params, jax.ShapeDtypeStruct((module.global_size,), "float32"))
        least, most = map(int, metadata.get("lengths", (0, 0)))
    lengths = (least, most) if most else None
    return Condition(Plugin(module, params, sampling), examples, prompt, lengths, preference)
