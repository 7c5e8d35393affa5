"""A prompt is a list that a base language model goes on with: a heading, then one text a line."""

import collections
import re
from collections.abc import Sequence

from ppvae_jax.data.words import CHARACTER

# Shown before a condition that has no examples, so that the model writes what is said in a
# situation, and does not describe it. These are model-written.
_DEMONSTRATION = """\
Topic: a guest says that their hotel room is too noisy
Examples:
- I can't sleep with all this noise, can I have another room?
- The people next door have been shouting all night.
- Is there a quieter room available?

Topic: a headline about rising food prices
Examples:
- Bread and milk cost more for a sixth month in a row
- Shoppers cut back as grocery bills soar

Topic: a shopper asks how to return an item
Examples:
- How do I send these shoes back?
- I bought the wrong size and would like to return it.
- What do I need to do to get a return label?

"""

# Shown in its place if texts must have some words, so that the model takes those for a detail.
_WORDS_DEMONSTRATION = """\
Topic: a guest says that their hotel room is too noisy
Examples:
- (use: wedding) I have a wedding in the morning, so can you move me somewhere quieter?
- (use: Paris, baby) The people next door in my Paris hotel keep waking my baby.

Topic: a shopper asks how to return an item
Examples:
- (use: sister) Can I return a jacket that my sister bought for me?
- (use: train station) I got these shoes at the train station, how do I send them back?

"""
_WORD, _SHORT = re.compile(f"{CHARACTER}+"), 3


def render(
    lists: Sequence[tuple[str, Sequence[str]]], beginning: str = "", wanted: Sequence[str] = ()
) -> str:
    """Of topics, each with its examples. It ends in the `beginning` of the last one's next.

    If that is to have `wanted` words, each example follows as many of its own, as a pattern.
    """
    lines = []
    for topic, texts in lists:
        lines += ["", f"Topic: {topic}", "Examples:"]
        lines += [_item(text, _details(text, [topic, *texts])[: len(wanted)]) for text in texts]
    shown = "\n".join(" ".join(line.split()) for line in [*lines[1:], _item(beginning, wanted)])
    return (_WORDS_DEMONSTRATION if wanted else "" if lists[-1][1] else _DEMONSTRATION) + shown


def _item(text: str, keywords: Sequence[str]) -> str:
    return f"- (use: {', '.join(keywords)}) {text}" if keywords else f"- {text}"


def _details(text: str, others: Sequence[str]) -> list[str]:
    """Its words: first those that the `others` have least, and of those the later ones."""
    counts = collections.Counter(_WORD.findall(" ".join(others).lower()))
    found = dict.fromkeys(reversed(_WORD.findall(text)))
    return sorted(found, key=lambda word: (len(word) <= _SHORT, counts[word.lower()]))
