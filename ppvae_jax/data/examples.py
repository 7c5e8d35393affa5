"""The labelled examples of each condition, from wherever the config says."""

import bisect
import dataclasses
import pathlib
from collections.abc import Sequence

import numpy as np
from ml_collections import ConfigDict

from ppvae_jax.data import shipped
from ppvae_jax.data.corpus import Corpus, published_examples
from ppvae_jax.data.files import read_lines
from ppvae_jax.data.words import length_of, sentence_of
from ppvae_jax.errors import UserError

Examples = dict[str, list[str]]  # Each condition's texts.
MAX_CHARACTERS = 2_000  # Of a text that is encoded.
_DRAWN_FROM = 100_000  # The most sentences of a condition that examples are drawn from.
_MOST_TOPICS = 12  # That a joined prompt names.
_MAX_WORDS = 200  # A longer line is no sentence, and would take long to encode.


@dataclasses.dataclass(frozen=True, eq=False)
class Prompt:
    """What a prompted decoder is told of a condition."""

    name: str
    texts: Sequence[str] = ()
    description: str = ""
    rivals: Sequence["Prompt"] = ()  # Conditions that it is easily taken for.

    @property
    def topic(self) -> str:
        """Its description, or else its name as words."""
        return self.description or " ".join(str(self.name).replace("_", " ").split())

    def excludes(self, other: "Prompt") -> bool:
        """Whether it is another condition, and no example meets both."""
        return other is not self and set(self.texts).isdisjoint(other.texts)

    @classmethod
    def joined(cls, prompts: Sequence["Prompt | None"]) -> "Prompt | None":
        if not (found := [prompt for prompt in prompts if prompt]):
            return None
        texts = [text for prompt in found for text in prompt.texts]
        return cls("", texts, ", ".join(prompt.topic for prompt in found[:_MOST_TOPICS]))


def load_examples(config: ConfigDict, corpus: Corpus | None, seed: int) -> Examples:
    """At most `data.num_examples` sentences for each condition of each task, and at least one."""
    data, rng, examples = config.data, np.random.default_rng(seed), {}
    for name, found in _all_examples(config, corpus).items():
        sentences = [sentence for sentence in found if sentence_of(sentence)]
        if not sentences:
            raise UserError(
                f"The condition {name} has no examples in data.examples={data.examples}."
            )
        chosen = np.sort(rng.permutation(len(sentences))[: data.num_examples])
        examples[name] = [sentences[i] for i in chosen]
    return examples


def _all_examples(config: ConfigDict, corpus: Corpus | None) -> Examples:
    """Those that `data.examples` offers, in the order of the config's conditions."""
    data = config.data
    if data.examples == "drawn":
        assert corpus is not None
        return labelled(corpus, config.tasks, max(_DRAWN_FROM, data.num_examples))
    conditions = [name for task in config.tasks.values() for name in task.conditions]
    if data.examples == "paper":
        lines = published_examples(data.name, conditions, data.dir, pathlib.Path(data.cache))
        lines = {name: list(map(sentence_of, each)) for name, each in lines.items()}
    elif data.examples == "shipped":
        lines = _read_folder(shipped.examples_folder(data.name), conditions)
    else:
        lines = _read_folder(pathlib.Path(data.examples).expanduser(), conditions)
    return {name: [_checked(line, name) for line in lines[name]] for name in conditions}


def _read_folder(folder: pathlib.Path, conditions: Sequence[str]) -> Examples:
    if not folder.is_dir():
        raise UserError(
            f"There is no folder {folder}. "
            "data.examples is paper, shipped, drawn, or a folder of CONDITION.txt files."
        )
    for name in conditions:
        if not (folder / f"{name}.txt").is_file():
            raise UserError(f"The condition {name} has no examples: {folder} lacks {name}.txt.")
    return {name: read_lines(folder / f"{name}.txt") for name in conditions}


def labelled(corpus: Corpus, tasks: ConfigDict, most: int) -> Examples:
    """The first `most` test sentences that meet each condition, by their labels or lengths."""
    found: Examples = {name: [] for task in tasks.values() for name in task.conditions}
    specs = [(task.conditions, task.word_limits) for task in tasks.values()]
    for text, label in corpus.read("test"):
        for conditions, word_limits in specs:
            name = conditions[length_class(text, word_limits)] if word_limits else label
            if name in conditions and len(found[name]) < most:
                found[name].append(text)
    return found


def length_class(sentence: str, word_limits: Sequence[int]) -> int:
    """The index of the first limit that the sentence is within. Punctuation counts as words."""
    return bisect.bisect_left(word_limits, length_of(sentence))


def _checked(line: str, condition: str) -> str:
    if (length := length_of(line)) > _MAX_WORDS:
        raise UserError(
            f"An example of {condition} has {length} words, and the limit is {_MAX_WORDS}. "
            "Put one sentence on each line."
        )
    return line
