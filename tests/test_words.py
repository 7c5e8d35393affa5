import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ppvae_jax.data.words import (
    Words,
    begun,
    natural,
    sentence_key,
    spellings_in,
    split_sentences,
    split_words,
)

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=200)

WORDS = ["I", "can't", "Joe's", "U.S.", "Dr.", "x-men", "3.5", "$25", "5%", "café", "_num_", "a+"]
PUNCTUATION = [" ", " ", ", ", ". ", "! ", "... ", " (", ") ", ' "', '" ', " '", "' ", " -- "]
prose = st.lists(st.tuples(st.sampled_from(WORDS), st.sampled_from(PUNCTUATION))).map(
    lambda pairs: "".join(word + mark for word, mark in pairs)
)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Great food, awful service!!", "great food , awful service ! !"),
        ("I can't say it's Joe's.", "i ca n't say it 's joe 's ."),
        ("We cannot, and we're not gonna", "we can not , and we 're not gon na"),
        ("U.S. pays Dr. Dre $3.2 billion ...", "u.s. pays dr. dre $ 3.2 billion ..."),
        ("Michael J. Fox has a plan B.", "michael j. fox has a plan b ."),
        ("A 9-year-old (13%) ate 1,000 at 8:30", "a 9-year-old ( 13 % ) ate 1,000 at 8:30"),
        ('He said "no way."', "he said `` no way . ''"),
        ("\u201cDon\u2019t\u201d\u2014ever\u2026", "`` do n't '' -- ever ..."),
        ("'Mad Men' and the pilots' strike", "' mad men ' and the pilots ' strike"),
        ("Cafe\u0301 ХОРОШО, हिन्दी!", "café хорошо , हिन्दी !"),
        (" \t", ""),
    ],
)
def test_split_words(text, words):
    assert split_words(text) == words.split()


@pytest.mark.parametrize(
    "line",
    [
        "i paid $ _num_ and/or _num_ % ... a+ !",
        "`` we 'd like to sit outside . ''",
        "it wo n't open until 9 p.m .",
    ],
)
def test_tokenised_lines_are_left_alone(line):
    assert split_words(line) == line.split()


@seeded
@given(prose)
def test_splitting_twice_changes_nothing(text):
    words = split_words(text)
    assert split_words(" ".join(words)) == words


@pytest.mark.parametrize(
    ("words", "text"),
    [
        ("i 'm sure i ca n't go , sorry .", "I'm sure I can't go, sorry."),
        ("`` wow ! '' it was ( very ) good ...", '"Wow!" It was (very) good...'),
        ("$ 25 for 10 % more ?", "$25 for 10% more?"),
        ("' mad men ' ends", "'Mad men' ends"),
        ("the pilots ' strike is gon na end", "The pilots' strike is gonna end"),
        ("", ""),
    ],
)
def test_natural(words, text):
    assert natural(words) == text


@pytest.mark.parametrize(
    ("beginning", "decoded", "text"),
    [
        ("AT&T", Words("at & t is slow ."), "AT&T is slow."),
        ("Room 12", Words("room _num_ , please"), "Room 12, please"),
        ("NASA  won. ", Words("nasa won . so did i"), "NASA  won. So did I"),
        ('He said "', Words("he said `` no ''"), 'He said "no"'),
        ("很好", Words("很好吃 。"), "很好吃。"),
        ("A  b ", "A b c", "A  b c"),
    ],
)
def test_a_text_begins_with_the_very_characters_given(beginning, decoded, text):
    assert begun(beginning, decoded) == text


def test_numbers_are_small_and_depend_only_on_the_sentence():
    assert natural("_num_ to _num_ stars") == "5 to 6 stars"
    assert len({natural(f"_num_ {word}")[0] for word in "abcdefgh"}) > 1


def test_spellings_of_a_sentence_share_a_key():
    assert sentence_key("I can't pay $1,250!") == sentence_key("i ca n't pay $ _num_ .")
    assert sentence_key("CAFE\u0301") == sentence_key("café")


@pytest.mark.parametrize("pair", [("good", "not good"), ("да", "нет"), ("好", "坏"), ("काम", "कम")])
def test_different_sentences_have_different_keys(pair):
    assert sentence_key(pair[0]) != sentence_key(pair[1])


@seeded
@given(prose)
def test_the_key_survives_splitting_and_joining(text):
    words = " ".join(split_words(text))
    assert sentence_key(text) == sentence_key(words) == sentence_key(natural(words))


@seeded
@given(st.text())
def test_any_text_gives_words_without_spaces(text):
    words = split_words(text)
    assert " ".join(words).split() == words
    assert bool(natural(" ".join(words))) == bool(words)


@pytest.mark.parametrize(
    "text", ["很好吃\uff0c服务也好。", "¿Dónde está? ¡Aquí!", "यह अच्छा है।", "Vi e i libri."]
)
def test_other_languages_come_back_as_they_were_written(text):
    assert natural(" ".join(split_words(text)), spellings={}) == text


def test_capitals_are_learned_from_within_sentences():
    texts = ["Where is my PIN? Where am I", "Is my PIN on the iPhone, Where", "My iPhone and I"]
    spellings = spellings_in([*texts, "so where is it, and where"])
    assert spellings == {"pin": "PIN", "iphone": "iPhone", "i": "I"}
    assert natural("iphone pin . where am i", spellings) == "iPhone PIN. Where am I"


def test_sentences_are_cut_after_their_last_mark():
    sentence = " ".join(split_words('Dr. Li paid 3.5 euros?! "Yes." 好。不好'))
    expected = ["dr. li paid 3.5 euros ? !", "`` yes . '' 好 。", "不好"]
    assert split_sentences(Words(sentence)) == expected
    typed = ["Li paid 3.5 euros, e.g. for tea?!", "Yes.", "好。", "不好"]
    assert split_sentences(" ".join(typed)) == typed
