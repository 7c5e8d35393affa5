import hypothesis
import numpy as np
from hypothesis import strategies as st

from ppvae_jax.data import batches, packing
from ppvae_jax.data.tokenizer import END, PAD, UNKNOWN, Tokenizer
from ppvae_jax.data.words import Words
from tests import tiny


def unpack(rows):
    tokens = [int(t) for t in np.ravel(rows) if t != PAD]
    ends = [i + 1 for i, token in enumerate(tokens) if token == END]
    return [tokens[start:end] for start, end in zip([0, *ends], ends, strict=False)]


def test_the_vocabulary_is_the_most_frequent_words_in_order():
    tokenizer = Tokenizer.of_words(["b a a", Words("a b c <unk> <unk> <unk> <unk>")], size=2)
    assert tokenizer.size == 5
    assert tokenizer.encode(["a b c"]) == [[3, 4, UNKNOWN, END]]
    assert Tokenizer(tokenizer.json).decode([[4, 3, END, PAD]]) == ["b a"]


SUBWORDS = Tokenizer.of_subwords(
    [Words("the soup <end> was the best soup .")] * 3 + ["the tea"], 30
)


@hypothesis.settings(derandomize=True, max_examples=100, deadline=None, database=None)
@hypothesis.given(st.text(st.characters(codec="utf-8")))
@hypothesis.example(Words("a <end> <pad> 好 🙂"))
def test_subwords_read_any_text(text):
    (ids,) = SUBWORDS.encode([text])
    assert ids[-1] == END and all(UNKNOWN < i < SUBWORDS.size for i in ids[:-1])


def test_subwords_run_from_frequent_to_rare_and_spell_new_words():
    assert SUBWORDS.encode(["the soup"]) == [[3, 4, END]]
    assert SUBWORDS.decode(SUBWORDS.encode(["the beast  sat ."])) == ["the beast sat ."]
    assert SUBWORDS.size - SUBWORDS.writable == 256


def test_bytes_spell_any_character_but_a_control_character():
    found = SUBWORDS.decode(SUBWORDS.encode(["the café 好吃 🙂", "the \x1b soup"]))
    assert found == ["the café 好吃 🙂", "the \N{REPLACEMENT CHARACTER} soup"]


def test_a_sentence_that_is_too_long_is_left_out_and_counted(tmp_path):
    rows = batches.cached_rows(tmp_path / "a.rows", ["the soup", "the " * 3], SUBWORDS, 2)
    assert (rows.sentences, rows.too_long) == (1, 1)


def test_text_cannot_end_a_sentence_early():
    tokenizer = Tokenizer.of_words(["a"], size=5)
    assert tokenizer.encode([Words("a <end> a<pad>a a")]) == [[3, UNKNOWN, UNKNOWN, 3, END]]


@hypothesis.settings(derandomize=True, max_examples=40, deadline=None, database=None)
@hypothesis.given(st.integers(1, 60), st.integers(0, 99), st.integers(8, 30), st.integers(1, 5))
def test_packing_keeps_every_sentence_whole(count, seed, width, slots):
    sentences = tiny.random_ids(count, seed)
    rows = packing.pack(sentences, width, slots)
    assert sorted(unpack(rows)) == sorted(sentences)
    assert (rows == END).sum(axis=1).max() <= slots
    assert all(row[row != PAD][-1] == END for row in rows)


def test_layout_finds_the_sentences():
    layout = packing.Layout.of(np.array([[5, 6, END, 7, END, PAD]]), slots=3)
    assert layout.position_RxW.tolist() == [[0, 1, 2, 0, 1, 0]]
    assert layout.sentence_RxS.tolist() == [[True, True, False]]
    assert layout.causal_RxWxW[0, 4].tolist() == [False, False, False, True, True, False]
    spread = layout.spread(np.float32([[[10], [20], [30]]]))
    assert spread.ravel().tolist() == [10, 10, 10, 20, 20, 0]


def test_the_row_file_is_dense_whole_and_written_once(tmp_path, monkeypatch):
    monkeypatch.setattr(batches, "_CHUNK", 700)
    lengths = np.random.default_rng(0).integers(3, 16, 2_000)
    texts = [" ".join([f"w{i % 7}"] * n) for i, n in enumerate(lengths)]
    tokenizer = Tokenizer.of_words(texts, size=10)
    rows = batches.cached_rows(tmp_path / "a.rows", texts, tokenizer, max_tokens=15)
    tokens = rows.read(np.arange(rows.count))
    assert sorted(tokenizer.decode(unpack(tokens))) == sorted(texts)
    assert (tokens != PAD).mean() > 0.95
    assert (rows.read(np.array([-1])) == PAD).all()
    assert batches.cached_rows(tmp_path / "a.rows", [], tokenizer, max_tokens=15) == rows


def test_batches_depend_on_seed_and_step_alone_and_cover_each_epoch():
    forwards = [batches.batch_index(10, 4, seed=1, step=step) for step in range(5)]
    backwards = [batches.batch_index(10, 4, seed=1, step=step) for step in reversed(range(5))]
    np.testing.assert_array_equal(forwards, backwards[::-1])
    first, second = np.reshape(forwards, (2, 10))
    assert sorted(first) == sorted(second) == list(range(10))
    assert first.tolist() != second.tolist()
    assert batches.batch_index(10, 4, seed=2, step=0).tolist() != forwards[0].tolist()
