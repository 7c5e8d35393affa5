"""A prompt is a list that a base language model goes on with: a heading, then one text a line."""

from collections.abc import Sequence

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


def prompt(lists: Sequence[tuple[str, Sequence[str]]], beginning: str = "") -> str:
    """Of topics, each with its examples. It ends in the `beginning` of the last one's next."""
    blocks = (
        [f"Topic: {topic}", "Examples:", *(f"- {t}" for t in texts)] for topic, texts in lists
    )
    shown = "\n\n".join("\n".join(" ".join(line.split()) for line in block) for block in blocks)
    return ("" if lists[-1][1] else _DEMONSTRATION) + f"{shown}\n- {beginning}".rstrip()
