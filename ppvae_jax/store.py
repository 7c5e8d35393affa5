"""The model folder. It keeps pytrees and JSON, and knows no model. docs/format.md describes it."""

import dataclasses
import json
import re
import urllib.parse
from typing import Any

from etils import epath

from ppvae_jax.data import shipped
from ppvae_jax.errors import UserError
from ppvae_jax.runtime import checkpoints, cluster, files

FORMAT_VERSION = 1
_CUT, _LONGEST = "+", 160  # File systems allow 255 bytes, and Orbax appends to a name.
_PART = re.compile(r"(manifest|tokenizer)\.json|backbone(\.orbax.*)?|plugins|judges")
_SPARE = "~spare"  # Stands in for a part while it is being replaced.


@dataclasses.dataclass(frozen=True)
class Store:
    """One backbone, and any number of named parts of each kind ("plugins", "judges")."""

    path: epath.Path
    manifest: dict[str, Any]

    @classmethod
    def open(cls, model: epath.PathLike) -> "Store":
        """Opens a folder, or a shipped model by its name."""
        path = files.absolute(shipped.models().get(str(model), model))
        if not (path / "manifest.json").exists():
            cause = "has no manifest.json" if path.exists() else "does not exist"
            names = ", ".join(shipped.models())
            raise UserError(f"{model} {cause}. Name a model folder, or a shipped model: {names}.")
        try:
            manifest = json.loads((path / "manifest.json").read_bytes())
            newer = manifest["format_version"] > FORMAT_VERSION
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise UserError(f"{path / 'manifest.json'} is damaged or not ours.") from error
        if newer:
            raise UserError(
                f"{model} has format version {manifest['format_version']}, and this ppvae-jax "
                f"reads up to {FORMAT_VERSION}. Upgrade ppvae-jax."
            )
        return cls(path, manifest)

    @classmethod
    def create(
        cls, path: epath.Path, manifest: dict[str, Any], tokenizer_json: str, backbone: Any
    ) -> "Store":
        """Starts a folder. The backbone comes last: until it is whole, there is no model."""
        manifest = {"format_version": FORMAT_VERSION, **manifest}
        cluster.on_leader(lambda: files.write_json(path / "manifest.json", manifest))
        cluster.on_leader(lambda: files.write_text(path / "tokenizer.json", tokenizer_json))
        checkpoints.save(path / "backbone", backbone, {})
        return cls(path, manifest)

    @staticmethod
    def exists(path: epath.Path) -> bool:
        return checkpoints.exists(path / "backbone")

    @staticmethod
    def is_unfinished(path: epath.Path) -> bool:
        """Whether a folder holds no more than a `create` that was cut off would have left."""
        manifest = path / "manifest.json"
        if not path.is_dir() or any(not p.name.startswith(".") for p in Store.strangers(path)):
            return False
        if manifest.exists():
            return b"backbone_fingerprint" in manifest.read_bytes()
        return all(p.name.startswith(".") for p in path.iterdir())

    @staticmethod
    def strangers(path: epath.Path) -> list[epath.Path]:
        """What a folder holds that is no part of a model."""
        return [p for p in path.iterdir() if not _PART.fullmatch(p.name)]

    def read_backbone(self) -> tuple[Any, bytes]:
        """The backbone's arrays and its tokenizer's JSON."""
        tree, _ = checkpoints.load(self.path / "backbone")
        tokenizer = self.path / "tokenizer.json"
        return tree, tokenizer.read_bytes() if tokenizer.exists() else b""

    def names(self, kind: str) -> list[str]:
        folder = self.path / kind
        stems = {p.name.removesuffix(_SPARE) for p in folder.iterdir()} if folder.exists() else ()
        names = {urllib.parse.unquote(stem) for stem in stems if _CUT not in stem}
        cut = (_whole(folder / stem) for stem in stems if _CUT in stem)
        names |= {checkpoints.metadata(path).get("name", "") for path in cut if path}
        return sorted(name for name in names if file_name(name) in stems and self._find(kind, name))

    def metadata(self, kind: str, name: str) -> dict[str, Any]:
        """A part's metadata, or nothing if there is no such part."""
        path = self._find(kind, name)
        return checkpoints.metadata(path) if path else {}

    def read(self, kind: str, name: str) -> tuple[Any, dict[str, Any]]:
        return checkpoints.load(self._find(kind, name) or self._path(kind, name))

    def write(self, kind: str, name: str, tree: Any, metadata: dict[str, Any]) -> None:
        """Adds or replaces one part. At every moment either the old or the new one is whole."""
        path, metadata = self._path(kind, name), {**metadata, "name": name}
        spare = path.with_name(path.name + _SPARE)
        if cluster.on_leader(lambda: checkpoints.exists(path)):
            checkpoints.save(spare, tree, metadata)
        checkpoints.save(path, tree, metadata)
        checkpoints.remove(spare)

    def _find(self, kind: str, name: str) -> epath.Path | None:
        return _whole(self._path(kind, name)) if name else None

    def _path(self, kind: str, name: str) -> epath.Path:
        return self.path / kind / file_name(name)


def file_name(name: str) -> str:
    """Percent-encodes all but ASCII letters, digits, `_` and `-`, so that any name is safe."""
    safe = re.sub(r"[^\w-]", lambda m: "%" + m[0].encode().hex("%").upper(), name, flags=re.ASCII)
    return safe if len(safe) <= _LONGEST else safe[:_LONGEST] + _CUT + files.fingerprint(name)


def _whole(path: epath.Path) -> epath.Path | None:
    return next(filter(checkpoints.exists, (path, path.with_name(path.name + _SPARE))), None)
