"""The model folder. It has one backbone, and named parts. docs/format.md describes it."""

import contextlib
import dataclasses
import json
import os
import re
import urllib.parse
from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any

from etils import epath
from jax.sharding import Mesh

from ppvae_jax.backbone import kinds
from ppvae_jax.backbone.english import kind as english
from ppvae_jax.backbone.protocols import Backbone, Stored
from ppvae_jax.config import defaults
from ppvae_jax.data import shipped
from ppvae_jax.errors import CONTROL, DamagedError, UserError
from ppvae_jax.runtime import atomic, checkpoints, cluster, files
from ppvae_jax.storage.migrations import FORMAT_VERSION, upgraded
from ppvae_jax.storage.reviews import Review
from ppvae_jax.validation import check_stored

_CUT, _LONGEST = "+", 160  # File systems allow 255 bytes, and Orbax appends to a name.
_FIRST = re.compile(  # What `create` writes.
    rf"(manifest|tokenizer)\.json|{shipped.TERMS}|backbone(\.orbax.*)?"
)
PART = re.compile(rf"{_FIRST.pattern}|plugins|judges")
_OURS = re.compile(  # All that we may open.
    rf"{PART.pattern}|review\.jsonl|\.((review\.)?lock|.*\.draft|.*\.trash)"
)
_SPARE = "~spare"  # Stands in for a part while it is being replaced.
_MOST_COUNT = 10_000  # Of steps or rows, in the training that a manifest sets for plugins.


@dataclasses.dataclass(frozen=True)
class Store:
    """One backbone, and any number of named parts of each kind ("plugins", "judges")."""

    path: epath.Path
    manifest: dict[str, Any]

    @classmethod
    def open(
        cls,
        model: epath.PathLike,
        encoder: str | None = None,
        decoder: str | None = None,
        served: bool = False,
    ) -> "Store":
        """Opens a folder, or a shipped model by its name. The other arguments are for `english`."""
        path = files.absolute(shipped.models().get(str(model), model))
        if str(model) == "english" and not Store.exists(path):
            return cls.english(encoder, decoder, served)
        if encoder or (decoder and not served):
            raise UserError(
                f"Only english takes another encoder or decoder, and {model} has its own."
            )
        if not (file := path / "manifest.json").exists():
            cause = "has no manifest.json" if path.exists() else "does not exist"
            names = ", ".join(["english", *shipped.models()])
            raise UserError(f"{model} {cause}. Name a model folder, or a shipped model: {names}.")
        check_contained(path)
        with checkpoints.reading(file, "Restore it from a copy, unless it is not ours."):
            manifest = json.loads(file.read_bytes())
            if manifest["format_version"] > FORMAT_VERSION:
                raise UserError(
                    f"{model} has format version {manifest['format_version']}, and this ppvae-jax "
                    f"reads up to {FORMAT_VERSION}. Upgrade ppvae-jax."
                )
            if not (manifest["backbone_fingerprint"] and manifest["recipe"]["backbone"]):
                raise ValueError("It names no backbone.")
        if not Store.exists(path):
            raise UserError(f"{model} has no backbone. If it was cut off, run its command again.")
        return cls(path, upgraded(_unsealed(file, manifest)))

    @classmethod
    def english(cls, encoder: str | None, decoder: str | None, served: bool = False) -> "Store":
        """Of published models, with no folder. If it is `served`, the `decoder` is a server's."""
        stored = english.describe(encoder, decoder, served)
        return cls(files.absolute(shipped.ENGLISH), _manifest_of(stored))

    @classmethod
    def create(cls, path: epath.Path, stored: Stored) -> "Store":
        """Starts a folder. The backbone comes last: until it is whole, there is no model."""
        manifest = _manifest_of(stored)
        cluster.on_leader(atomic.write_json, path / "manifest.json", _sealed(manifest))
        cluster.on_leader(atomic.write, path / "tokenizer.json", stored.tokenizer_json)
        store = cls(path, manifest)
        store.write_terms()
        phrases = {} if stored.phrases is None else {"phrases": stored.phrases}
        checkpoints.save(path / "backbone", {**stored.arrays, **phrases}, {})
        return store

    @staticmethod
    def exists(path: epath.Path) -> bool:
        return checkpoints.exists(path / "backbone")

    @staticmethod
    def is_unfinished(path: epath.Path) -> bool:
        """Whether a folder holds no more than a `create` that was cut off would have left."""
        manifest = path / "manifest.json"
        if not path.is_dir():
            return False
        names = [p.name for p in path.iterdir() if not p.name.startswith(".")]
        if Store.exists(path) or not all(map(_FIRST.fullmatch, names)):
            return False
        return not names or (manifest.exists() and b"backbone_fingerprint" in manifest.read_bytes())

    @property
    def terms(self) -> str:
        """Those of its corpus. The manifest names that, so an older folder has them too."""
        return shipped.terms(str(self.manifest.get("recipe", {}).get("corpus")))

    def write_terms(self) -> None:
        path = self.path / shipped.TERMS
        if terms := self.terms:
            cluster.on_leader(lambda: None if path.exists() else atomic.write(path, terms))

    def facts(self) -> dict[str, Any]:
        """What `ppvae inspect` shows. First comes what matters to whoever passes the folder on."""
        names = self.names("plugins")
        kept = {name: self.metadata("plugins", name).get("texts") for name in names}
        warnings = {
            "terms": " ".join(self.terms.split()),
            "example_texts_kept": kept if any(kept.values()) else None,
            "reviewed_texts_kept": dict(Counter(row.label for row in Review(self.path).rows())),
        }
        facts: dict[str, Any] = {key: value for key, value in warnings.items() if value}
        facts |= {"conditions": names, "judges": self.names("judges")}
        return facts | {k: v for k, v in self.manifest.items() if k not in ("spellings", *facts)}

    def read_backbone(self) -> Stored:
        if self.path == files.absolute(shipped.ENGLISH):
            return english.stored(self.manifest)
        arrays, _ = checkpoints.load(self.path / "backbone")
        with checkpoints.reading(self.path / "tokenizer.json"):
            tokenizer_json = (self.path / "tokenizer.json").read_bytes().decode()
        stored = Stored(self.manifest, tokenizer_json, arrays, arrays.pop("phrases", None))
        phrases = None if stored.phrases is None else files.fingerprint(stored.phrases)
        named = self.manifest["backbone_fingerprint"], self.manifest.get("phrases")
        if (stored.fingerprint, phrases) != named:
            raise UserError(
                f"The backbone or tokenizer in {self.path} is not the one its manifest names."
            )
        return stored

    def load_backbone(self, mesh: Mesh, precision: str = "auto") -> Backbone:
        stored = self.read_backbone()
        with checkpoints.reading(self.path / "manifest.json"):
            _check_settings(self.manifest)
            return kinds.restore(stored, mesh, precision)

    def names(self, kind: str) -> list[str]:
        """Whatever else the folder holds is passed over."""
        folder = self.path / kind
        stems = {p.name.removesuffix(_SPARE) for p in folder.iterdir()} if folder.is_dir() else ()
        names = {urllib.parse.unquote(s, errors="replace") for s in stems if s.isascii()}
        cut = (folder / stem for stem in stems if _CUT in stem and "." not in stem)
        names |= {str(_steadily(_metadata, path).get("name")) for path in cut if _whole(path)}
        names = {name for name in names if _is_plain(name) and file_name(name) in stems}
        return sorted(name for name in names if _whole(self.place(kind, name)))

    def metadata(self, kind: str, name: str) -> dict[str, Any]:
        """A part's metadata, or nothing if there is no such part."""
        path = self.place(kind, name)
        return _steadily(_metadata, path) if name and _whole(path) else {}

    def stamps(self, kind: str) -> dict[str, str]:
        """Each part's, by name. A part that is replaced gets another, and a damaged one has ""."""
        found = dict.fromkeys(self.names(kind), "")
        for name in found:
            with contextlib.suppress(DamagedError):
                found[name] = self.metadata(kind, name).get("stamp", "")
        return found

    def read(self, kind: str, name: str) -> tuple[Any, dict[str, Any]]:
        def load(path: epath.Path) -> tuple[Any, dict[str, Any]]:
            tree, metadata = checkpoints.load(path)
            return tree, _unsealed(path, metadata, tree)

        return _steadily(load, self.place(kind, name))

    def write(self, kind: str, name: str, tree: Any, metadata: dict[str, Any]) -> None:
        """Adds or replaces one part. At every moment either the old or the new one is whole."""
        path = self.place(kind, name)
        metadata = _sealed({**metadata, "name": name}, tree)
        if cluster.on_leader(checkpoints.exists, path):
            checkpoints.save(_spare(path), tree, metadata)
        checkpoints.save(path, tree, metadata)
        checkpoints.remove(_spare(path))

    def remove(self, kind: str, name: str) -> None:
        """Its spare goes first, which would otherwise stand in for it."""
        path = self.place(kind, name)
        checkpoints.remove(_spare(path))
        checkpoints.remove(path)

    def place(self, kind: str, name: str) -> epath.Path:
        return self.path / kind / file_name(name)


def file_name(name: str) -> str:
    """Percent-encodes all but ASCII letters, digits, `_` and `-`, so that any name is safe."""
    safe = re.sub(r"[^\w-]", lambda m: "%" + m[0].encode().hex("%").upper(), name, flags=re.ASCII)
    return safe if len(safe) <= _LONGEST else safe[:_LONGEST] + _CUT + files.fingerprint(name)


def check_contained(folder: epath.PathLike, among: Callable[[str], Any] = _OURS.fullmatch) -> None:
    """Refuses links, pipes and devices, by which a stranger's folder could lead elsewhere."""
    if files.is_bucket(folder):
        return
    # A writer may remove a folder meanwhile.
    with contextlib.suppress(FileNotFoundError), os.scandir(folder) as entries:
        for entry in (entry for entry in entries if among(entry.name)):
            if entry.is_dir(follow_symlinks=False):
                check_contained(entry.path, among=bool)
            elif not entry.is_file(follow_symlinks=False):
                raise UserError(
                    f"{entry.path} is a link or a special file, which a model may not hold. "
                    "If you trust it, put a copy in its place."
                )


def _manifest_of(stored: Stored) -> dict[str, Any]:
    named = {"backbone_fingerprint": stored.fingerprint, **stored.manifest}
    return {**named, "format_version": FORMAT_VERSION}


def _check_settings(manifest: Mapping[str, Any]) -> None:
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


def _spare(path: epath.Path) -> epath.Path:
    return path.with_name(path.name + _SPARE)


def _whole(path: epath.Path) -> epath.Path | None:
    """It looks at `path` twice, since a writer may finish between two looks."""
    return next(filter(checkpoints.exists, (path, _spare(path), path)), None)


def _steadily(read: Callable[[epath.Path], Any], path: epath.Path) -> Any:
    """Readers take no lock. A writer can take the part from under them, and then its spare."""
    for _ in range(2):
        with contextlib.suppress(DamagedError):
            return read(_whole(path) or path)
    return read(_whole(path) or path)


def _metadata(path: epath.Path) -> dict[str, Any]:
    found = checkpoints.metadata(path)
    return _unsealed(path, {key: found[key] for key in found if key != "checksum"})


def _sealed(facts: dict[str, Any], *arrays: Any) -> dict[str, Any]:
    return {**facts, "checksum": files.fingerprint(facts, *arrays)}


def _unsealed(path: epath.Path, sealed: dict[str, Any], *arrays: Any) -> dict[str, Any]:
    """Without its checksum, which must hold if there is one."""
    facts = {key: value for key, value in sealed.items() if key != "checksum"}
    with checkpoints.reading(path):
        if not _is_plain(facts) or ("checksum" in sealed and sealed != _sealed(facts, *arrays)):
            raise ValueError("It has changed.")
    return facts


def _is_plain(value: Any) -> bool:
    """Whether all the text in a JSON value is safe to print."""
    if isinstance(value, dict):
        return _is_plain([*value, *value.values()])
    if isinstance(value, list):
        return all(map(_is_plain, value))
    return not (isinstance(value, str) and CONTROL.search(value))
