"""What comes with the package: models and example sentences."""

import os
import pathlib

_ROOT = pathlib.Path(__file__).parent.parent / "pretrained"
ENGLISH = _ROOT / "english"  # No model folder: its weights are other people's.
TERMS = "LICENSE-WEIGHTS.txt"


def models() -> dict[str, pathlib.Path]:
    """The shipped model folders, by name."""
    return {path.parent.name: path.parent for path in sorted(_ROOT.glob("*/manifest.json"))}


def holds(path: os.PathLike[str]) -> bool:
    return os.fspath(path) in map(os.fspath, (ENGLISH, *models().values()))


def terms(corpus: str) -> str:
    """On which a model of a corpus may be used. Its shipped model has them, if it has one."""
    return "".join(p.read_text() for p in _ROOT.glob(f"*/{TERMS}") if p.parent.name == corpus)


def example_texts() -> list[str]:
    """All that the shipped models' plugins learned from."""
    paths = sorted(_ROOT.glob("examples/*/*.txt"))
    return [line for path in paths for line in path.read_text("utf-8").splitlines()]


def examples_folder(corpus: str) -> pathlib.Path:
    """Where the model-written CONDITION.txt files of a corpus are, if it has any."""
    return _ROOT / "examples" / corpus
