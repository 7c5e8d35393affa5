"""The labelled examples of each condition, from wherever the config says."""

import bisect
import dataclasses
import pathlib
from collections.abc import Sequence

import numpy as np
from ml_collections import ConfigDict

from ppvae_jax.data import download, shipped
from ppvae_jax.data.corpus import Corpus, builder_of, folder_with
from ppvae_jax.data.files import read_lines
from ppvae_jax.data.words import length_of, sentence_of
from ppvae_jax.errors import UserError

Examples = dict[str, list[str]]  # Each condition's texts.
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
    data = config.data
    if data.examples == "drawn":
        assert corpus is not None
        offered = labelled(corpus, config.tasks, max(_DRAWN_FROM, data.num_examples))
    else:
        offered = _read(data, [name for task in config.tasks.values() for name in task.conditions])
    rng = np.random.default_rng(seed)
    examples = {}
    for name, found in offered.items():
        sentences = [sentence for sentence in found if sentence_of(sentence)]
        if not sentences:
            raise UserError(
                f"The condition {name} has no examples in data.examples={data.examples}."
            )
        chosen = np.sort(rng.permutation(len(sentences))[: data.num_examples])
        examples[name] = [sentences[i] for i in chosen]
    return examples


def _read(data: ConfigDict, conditions: Sequence[str]) -> Examples:
    """From a folder of CONDITION.txt files: the paper's, the shipped one, or the user's."""
    files = {name: f"{name}.txt" for name in conditions}
    if data.examples != "paper":
        ours = shipped.examples_folder(data.name)
        named = ours if data.examples == "shipped" else pathlib.Path(data.examples)
        advice = "data.examples is paper, shipped, drawn, or a folder of CONDITION.txt files."
        folder = folder_with(files.values(), named, advice)
    elif data.dir is not None:
        folder = folder_with(files.values(), pathlib.Path(data.dir, "conditions", data.name))
    else:
        published = builder_of(data.name).EXAMPLES
        if unknown := [name for name in conditions if name not in published]:
            raise UserError(
                f"The {data.name} corpus has no published examples of {', '.join(unknown)}. "
                f"It has: {', '.join(published) or 'none'}."
            )
        remotes = {file: published[name] for name, file in files.items()}
        folder = download.fetch(remotes, pathlib.Path(data.cache), f"conditions/{data.name}")

    examples: Examples = {}
    for name, file in files.items():
        lines = read_lines(folder / file)
        if (longest := max(map(length_of, lines), default=0)) > _MAX_WORDS:
            raise UserError(
                f"An example of {name} has {longest} words, and the limit is {_MAX_WORDS}. "
                "Put one sentence on each line."
            )
        examples[name] = list(map(sentence_of, lines)) if data.examples == "paper" else lines
    return examples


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
