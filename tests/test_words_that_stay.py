"""Phrases that a text must have, and the placeholders and entities of a label."""

import jax.numpy as jnp
import pytest

from ppvae_jax.backbone.processors import Wanted
from ppvae_jax.data import keywords
from ppvae_jax.data.marks import Slots

SLOTS = Slots.of(["Hi {FirstName}, a [pizza](dish) from AT&T", "Call [NAME] at %s", "Plain", "So"])


@pytest.mark.parametrize(
    ("text", "phrase", "found"),
    [
        ("My Card's gone", "card", True),
        ("Discard the cards", "card", False),
        ("I can\u2019t  top up", "can't top up", True),
        ("很好吃", "好", True),
        ("Dear{name}s", "{name}", True),
    ],
)
def test_a_phrase_counts_as_whole_words_in_any_case(text, phrase, found):
    assert keywords.has(text, phrase) == found


def test_a_phrase_gets_its_own_characters_and_no_other_word_changes():
    assert keywords.respelled("At & t and at & to", "AT&T") == "AT&T and at & to"
    assert keywords.respelled("Pizza, maybe", "pizza") == keywords.respelled(
        "Pizza, maybe", "may be"
    )
    assert keywords.respelled("for 3 days", "12 days") == "for 3 days"
    assert keywords.respelled("for 3 days", "12 days", any_number=True) == "for 12 days"


def test_a_phrase_is_favoured_until_it_is_written_and_finished_once_begun():
    written = jnp.array([[0, 0, 0], [3, 1, 0], [1, 2, 0]])
    gains = Wanted.of([((1, 2),)], 5.0)(jnp.zeros((3, 4)), written, jnp.array([0, 2, 2]))
    assert gains.tolist() == [[0, 5, 0, 0], [0, 0, 21, 0], [0, 0, 0, 0]]


@pytest.mark.parametrize(
    ("text", "allowed"),
    [
        ('"Two [hot soups](dish)", {FirstName} (or [NAME]) said', True),
        ("Hi {LastName}", False),
        ("To [Paris](city)", False),
        ("A [{size} pizza](dish)", False),
        ("A [pizza] (dish)", False),
        ("A pizza (dish)", False),
        ("Hi {FirstName", False),
        ('He said "no', False),
    ],
)
def test_only_a_labels_own_slots_are_allowed_and_only_whole(text, allowed):
    assert SLOTS.allows(text) == allowed


@pytest.mark.parametrize(
    "example",
    [
        "[LA](city:Los Angeles)",
        '[LA]{"entity": "city", "value": "Los Angeles"}',
        '[LA][{"entity": "city", "value": "Los Angeles"}, {"entity": "port", "role": "to"}]',
    ],
)
def test_an_entitys_value_holds_only_of_its_own_words(example):
    allows = Slots.of([f"Fly to {example}"]).allows
    assert all(map(allows, [example, "[Paris](city)", '[Paris]{"entity": "city"}']))
    wrong = [example.replace("[LA]", "[Paris]"), '[Paris]{"entity": "city", "role": "from"}']
    assert not any(map(allows, [*wrong, "[Paris](town)", '[Paris]{"entity": city}']))


def test_marks_that_a_backbone_of_words_wrote_are_mended():
    assert SLOTS.mended("{Firstname}, at & t [tea] (dish)") == "{FirstName}, AT&T [tea](dish)"
    assert SLOTS.share == 0.5
