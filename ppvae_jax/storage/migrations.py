"""Older manifests, as today's code reads them. The folder itself is never rewritten."""

from typing import Any

FORMAT_VERSION = 2


def upgraded(manifest: dict[str, Any]) -> dict[str, Any]:
    if manifest["format_version"] == 1:
        # It named no kind, and its language models were trained on lower-case words.
        is_lm = "base" in manifest["recipe"]
        kind = {"kind": "lm", "words": True} if is_lm else {"kind": "scratch"}
        manifest = {**manifest, **kind, "format_version": 2}
    return manifest
