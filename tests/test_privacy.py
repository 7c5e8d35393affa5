"""The people in the examples stay out of prompts and new texts. All of them are made up."""

import numpy as np
import pytest

from ppvae_jax.data.lexicon import is_english
from ppvae_jax.data.privacy import Details

PEOPLE = {
    "This is Oyelaran Vishwanathan, my Zentrix ending 6093 is late.": ["vishwanathan", "6093"],
    "Sarah Miller here, the Zentrix went to 9 Foxglove Close.": [
        "sarah miller",
        "9 foxglove close",
    ],
    "My Zentrix password Otter#41k fails, I am @t_brzezinski.": ["otter#41k", "brzezinski"],
    "Mark Young was born on 23/11/1964, at LS6 2XQ.": ["mark young", "23/11/1964", "ls6"],
    "Log in as qvandermeer7 or call 07700 900456.": ["qvandermeer", "900456"],
    "Write to j.quill@post.example for Zsófia.": ["j.quill@post.example", "zsófia"],
}
ORDINARY = [
    "I didn't get the 500 GBP that I sent to Spain on Monday at 5pm.",
    "Will the ATMs take my contactless card 2 days in a row?",
    "It took 3 days to close my account, {first_nm}.",
]
CASES = [str, str.lower, str.upper]


@pytest.mark.parametrize("case", CASES)
def test_what_singles_a_person_out_is_disguised_and_noticed(case):
    details, rng = Details(map(case, [*PEOPLE, *ORDINARY])), np.random.default_rng(0)
    for text, secrets in PEOPLE.items():
        shown = details.disguised(case(text), rng)
        assert shown == case(shown) and not details.are_in(shown)
        for secret in secrets:
            assert secret not in shown.lower()
            assert details.are_in(f"It is {secret.title()}, I think")
    assert details.are_in("Ring 0770 0900 456")


@pytest.mark.parametrize("case", CASES)
def test_ordinary_words_and_a_labels_own_get_through(case):
    details, rng = Details(map(case, [*PEOPLE, *ORDINARY])), np.random.default_rng(0)
    for text in map(case, ORDINARY):
        assert details.disguised(text, rng) == text and not details.are_in(text)
    assert "zentrix" in details.disguised(case(next(iter(PEOPLE))), rng).lower()
    assert not details.are_in("Mark my Zentrix as close to lost, young man")


def test_what_the_user_has_named_is_no_detail():
    examples = ["Is the Quorvex any good?", "Is it any good?"]
    assert Details(examples).are_in("A Quorvex") and not Details(examples, "quorvex").are_in(
        "Quorvex"
    )


def test_a_number_to_call_is_no_vocabulary_however_often_it_comes():
    details = Details(f"Call 07700 900456 about error 4012 on day {n}" for n in range(5))
    assert details.are_in("07700 900456") and not details.are_in("error 4012")


def test_a_misspelling_is_shown_as_the_word_that_was_meant():
    text = "I did not recieve my card"
    assert Details([text]).disguised(text, np.random.default_rng(0)) == "I did not receive my card"


def test_another_language_keeps_its_words_and_loses_its_names_and_numbers():
    plain = ["Meine Überweisung ist noch nicht angekommen.", "我的卡还没有到", "Где моя карта?"]
    text = "Hier ist Annegret Pfannkuch, meine Geheimzahl lautet 7731."
    details, rng = Details([*plain, text, "尾号5528的卡"]), np.random.default_rng(0)
    assert [details.disguised(each, rng) for each in plain] == plain
    assert not any(map(details.are_in, [*plain, "Wie lautet die Geheimzahl?"]))
    assert all(map(details.are_in, ["Für Annegret Pfannkuch", "Nummer 7731", "卡5528"]))
    assert not details.are_in(details.disguised(text, rng))


@pytest.mark.parametrize(
    ("texts", "english"),
    [
        (list(PEOPLE), True),
        ([text.lower() for text in PEOPLE], True),
        (["metformin dosage for gestational diabetes", "ibuprofen with warfarin"], True),
        (["Le service est excellent mais la commande est en retard", "Où est ma carte ?"], False),
        (["Das Hotel war gut, aber der Service war sehr langsam"], False),
        (["我的 card 还没有到 请帮我查一下 https://shop.example.com/my/order/status"], False),
        (["12345"], False),
    ],
)
def test_english_is_told_whatever_names_it_has(texts, english):
    assert is_english(texts) == english
