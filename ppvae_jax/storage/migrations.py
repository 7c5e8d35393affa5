"""Older manifests, as today's code reads them. The folder itself is never rewritten."""

import json
from typing import Any

from ppvae_jax.data import shipped

FORMAT_VERSION = 2


def upgraded(manifest: dict[str, Any]) -> dict[str, Any]:
    if manifest["format_version"] == 1:
        # It named no kind, and its language models were trained on lower-case words.
        is_lm = "base" in manifest["recipe"]
        kind = {"kind": "lm", "words": True} if is_lm else {"kind": "scratch"}
        manifest = {**manifest, **kind, "format_version": 2}
    for folder in shipped.models().values():
        # On a copy of a shipped backbone, new plugins get the values that it is shipped with today.
        ours = json.loads((folder / "manifest.json").read_bytes())
        if all(manifest.get(key) == ours.get(key) for key in ("backbone_fingerprint", "phrases")):
            manifest = {**manifest, "sampling": ours["sampling"]}
    return manifest
