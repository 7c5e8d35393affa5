"""Where benchmarks leave their texts, for `python -m ppvae_jax.rate sense-sheet`."""

import pathlib
from collections.abc import Iterable

from ppvae_jax.runtime import atomic


def keep(name: str, texts: Iterable[str]) -> None:
    """In runs/texts/NAME.txt, one a line."""
    path = pathlib.Path("runs/texts", f"{name.replace(' ', '-')}.txt")
    atomic.write(path, "".join(" ".join(text.split()) + "\n" for text in texts))
