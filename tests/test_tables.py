"""However a table was saved, it gives the texts and labels of the clean one."""

import csv
import gzip
import io
import json
import zipfile

import hypothesis
import pytest
from hypothesis import strategies as st

from ppvae_jax import UserError
from ppvae_jax.tables import grid
from ppvae_jax.tables.output import as_csv
from tests.tables import pairs, parquet, read, seeded, workbook

WORDS = ["card", "Café", "fee,", "so;", '"no"', "it's", '5"', "€5", "=1", "why?", "text", "null"]
TEXTS = st.lists(st.sampled_from(WORDS), min_size=1, max_size=6).map(" ".join)
LABELS = st.sampled_from([("a/b", "billing & fees"), ("1", "2"), ("question", "Résumé")])


@st.composite
def tables(draw):
    texts, labels = draw(st.lists(TEXTS, min_size=6, max_size=9)), draw(LABELS)
    return [(f"{text} and more words {i}", labels[i % 2]) for i, text in enumerate(texts)]


@st.composite
def saved(draw, rows):
    """The rows with all that a person might put around them."""
    cells = [[text.replace(" ", draw(st.sampled_from(" \n")), 1), label] for text, label in rows]
    cells[-1][1] = draw(st.sampled_from([str, str.upper, " {} ".format]))(cells[-1][1])
    header = draw(st.sampled_from([None, ["Text", "Label"], ["Anfrage", "Thema"]]))
    cells = [header, *cells] if header else cells
    if draw(st.booleans()):
        cells = [row[::-1] for row in cells]
    if draw(st.booleans()):
        cells = [[*row, "", ""] for row in cells]
    cells.insert(draw(st.integers(0, len(cells))), draw(st.sampled_from([[], ["", ""]])))
    return [["Tickets of March"], [], *cells] if header and draw(st.booleans()) else cells


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("tables")


@seeded
@hypothesis.given(
    st.data(),
    tables(),
    st.sampled_from(",;\t|"),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.sampled_from(["t.csv", "t.TSV"]),
)
def test_any_delimited_file(folder, data, rows, delimiter, end, encoding, quoting, name):
    out = io.StringIO()
    csv.writer(out, delimiter=delimiter, quoting=quoting).writerows(data.draw(saved(rows)))
    assert pairs(read(folder, name, out.getvalue().replace("\r\n", end).encode(encoding))) == rows


@seeded
@hypothesis.given(tables(), st.sampled_from(["t.tsv", "t.txt", "no ending"]))
def test_a_tab_file_with_bare_quotes(folder, rows, name):
    assert pairs(read(folder, name, "".join(f"{t}\t{label}\n" for t, label in rows))) == rows


@hypothesis.settings(seeded, max_examples=10)
@hypothesis.given(st.data(), tables())
def test_any_workbook(folder, data, rows):
    table = read(folder, "t.xlsx", workbook([["Cover"]], data.draw(saved(rows))))
    assert pairs(table) == rows and table.skipped["on other sheets"] == 1


@seeded
@hypothesis.given(st.binary(max_size=40) | st.text(',;\t\n"a[{:1', max_size=30), st.data())
def test_any_bytes_give_texts_or_a_message(folder, content, data):
    name = data.draw(st.sampled_from(["t.csv", "t.txt", "t.json", "t.xlsx", "t"]))
    try:
        assert all(read(folder, name, content).texts)
    except UserError as error:
        assert name in str(error)


@pytest.mark.parametrize(
    "value",
    [
        [{"id": 7, "text": "a b", "label": 1.0}, {"label": 1, "text": "c d", "id": 8}],
        {"version": 2, "data": [{"text": "a b", "label": 1}, {"text": "c d", "label": "1"}]},
        {"text": ["a b", "c d"], "label": [1, 1]},
        {"1": ["a b", "c d"]},
        {"text": {"0": "a b", "1": "c d"}, "label": {"0": 1, "1": 1}},
        {"train": [{"text": "a b", "label": 1}], "test": [{"text": "c d", "label": 1}]},
        {"intents": [{"intent": 1, "patterns": ["a b", "c d"]}]},
        [["a b", 1], ["c d", 1]],
        {"columns": ["text", "label"], "index": [0, 1], "data": [["a b", 1], ["c d", 1]]},
        {"0": {"ask": "a b", "team": 1, "label": 1}, "1": {"ask": "c d", "label": 1}},
        {"schema": {"fields": []}, "data": [{"text": t, "label": 1} for t in ("a b", "c d")]},
        {"val": [["a b", 1]], "oos_train": [["c d", 1]]},
        {"data": {"1": [{"text": "a b"}, {"text": "c d"}], "2": []}},
        [{"label": 1, "patterns": ["a b", "c d"], "responses": ["e f"]}],
        [{"text": "a b", "tokens": ["a", "b"], "label": 1}, {"text": "c d", "label": 1}],
    ],
)
def test_the_shapes_of_json(folder, value):
    lines = "\n\n".join(map(json.dumps, value if isinstance(value, list) else [value]))
    for name, content in (
        ("t.json", json.dumps(value, indent=1)),
        ("t.jsonl", lines),
        ("t", lines),
    ):
        assert pairs(read(folder, name, content)) == [("a b", "1"), ("c d", "1")]


@pytest.mark.parametrize("name", ["t.txt", "t.csv", "t"])
def test_prose_with_commas_is_one_column(folder, name):
    texts = ["Well, no.", "Fine by me", '"Hi" she said', "Good soup"]
    table = read(folder, name, "\n".join(texts))
    assert (table.texts, table.labels) == (texts, None)


@pytest.mark.parametrize(
    "content",
    [
        "text,label,Date on which the ticket was opened,2024\na b,-1,x,5\nc d,1,y,6",
        "text,label\na b,-1\ntext,label\nc d,1",
        "Sentiment,March export\ntext,label\na b,-1\nc d,1",
        "```csv\ntext,label\na b,-1\nc d,1\n```\n",
        'text,label\n "a b", "-1"\nc d,1',
        "text,label,,\na b,-1,,a note\nc d,1,,",
        as_csv([("text", "label"), ("a b", -1), ("c d", 1)]),
    ],
)
@pytest.mark.parametrize("name", ["t.csv", "t.txt"])
def test_a_plain_header_is_found_whatever_is_around_it(folder, name, content):
    assert pairs(read(folder, name, content)) == [("a b", "-1"), ("c d", "1")]


def test_a_quoted_line_break_stays_in_its_cell_and_a_row_may_end_early(folder):
    table = read(folder, "t.csv", 'text,label\n"Dear all,\nmy card",a\nb c\nd e\nf g\nh i\n')
    assert table.by_label() == {"a": ["Dear all, my card"]} and len(table.texts) == 5


def test_authors_and_a_constant_are_no_labels(folder):
    rows = "".join(f"u{i or 1},en,it is no. {i}\n" for i in range(30))
    assert read(folder, "t.csv", "author,lang,text\n" + rows).labels is None


def test_a_tab_file_whose_bare_quotes_pair_up_keeps_its_rows(folder):
    rows = [('"so it began', "a"), ("in the middle", "a"), ('and so it ended"', "a")]
    assert pairs(read(folder, "t.tsv", "".join(f"{t}\t{label}\n" for t, label in rows))) == rows


def test_columns_can_be_named_or_numbered_and_the_choice_is_told(folder):
    content = "ask,reply,team,stars\nmy card,we sent it,a,1\nmy fee,we waive it,a,1\n,x y,b,2\n\n"
    with pytest.raises(UserError, match=r"ask, reply, team, stars.\n.*--text-column and --label"):
        read(folder, "t.csv", content)
    table = read(folder, "t.csv", content, text_column="ASK", label_column="4")
    assert pairs(table) == [("my card", "1"), ("my fee", "1")]
    assert str(table).endswith(
        "2 texts in column 'ask', 1 label in column 'stars'. "
        "Rows skipped: 1 empty, 1 without a text."
    )


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("t.csv", "", "has no texts"),
        ("t.csv", "text,label\n", "has no texts"),
        ("t.csv", "text,label\n,a\n,b\n", "no texts in its column 'text'"),
        ("t.csv", "text,label\na b,x\nc, d,y\ne f,x\n", "'c' has too many cells"),
        ("t.csv", "text,label,,\na b,x,,\nc, d,y,,\n", "'c' has too many cells"),
        ("t.csv", "a b,x\nc, d,y\ne f,x\n", "'c' has too many cells"),
        ("t.csv", "story,comment\na b,\nc d,\ne f,g h\n", "which column"),
        ("t.txt", b"\xff\xfea", "not text in utf-16.*--encoding"),
        ("t.txt", "a fee " * 30 + "\0", "NUL characters"),
        ("t.csv", "label\na\nb\n", "which column"),
        ("t.csv", "".join(f"it is late, no {i}, a\n" for i in range(4)), "too many cells"),
        ("t.csv.gz", gzip.compress(b"a b\nc d", mtime=0)[:-9], "damaged gzip"),
        ("t.parquet", b"PAR1 and no more", "damaged Parquet"),
        ("t.yml", "nlu:\n- intent: a\n examples: b", "Line 3"),
        ("t.yml", "stories: []", "no `nlu` list"),
        ("t.xml", '<?xml version="1.0"?>\n<rows/>', "markup"),
        ("t.csv", "text,label\na b,x\nc d,y\ne f,x,y\n", "'e f' has too many cells"),
        ("t.csv", 'text,label\na b,x\n"c d,y\ne f,x\n26",y\ng h,x', "'c d,y.*swallows"),
        ("t.csv", 'label,text\nx,a b\ny,"c d\nx,e f\ny,26"\nx,g h', "'c d.*swallows"),
        ("t.csv", 'text,label\n"a, b,x\nc d,y\ne f,x\n', "stray quotation mark"),
        ("t.txt", b"\x89PNG\r\n\x1a\n\0\0", "not text"),
        ("t.xlsx", b"PK\3\4 and no more", "damaged"),
        ("t.xls", b"\xd0\xcf\x11\xe0", "Save it as .xlsx"),
        ("t.jsonl", '{"text": "a"}\n{"text": }', "Line 2"),
        ("t.json", "[" * 100_000, "too deep"),
        ("t.json", json.dumps({str(i): i for i in range(1_001)}), "over 1,000 columns"),
    ],
    ids=lambda value: repr(value)[:20],
)
def test_a_bad_file_is_refused_by_its_cause(folder, name, content, cause):
    with pytest.raises(UserError, match=cause):
        read(folder, name, content)


def test_a_file_past_the_limit_is_refused_also_when_it_is_packed(folder, monkeypatch):
    monkeypatch.setattr(grid, "MAX_BYTES", 1_000)
    assert len(read(folder, "t.txt", "a" * 1_000).texts) == 1
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("sheet.xml", "a" * 1_001)
    repeated = {"intents": [{"intent": "a" * 100, "examples": ["b c"] * 10}]}
    for content in (
        "a" * 1_001,
        packed.getvalue(),
        gzip.compress(b"a" * 1_001, mtime=0),
        parquet(text=["a" * 100] * 11),
        json.dumps(repeated),
    ):
        with pytest.raises(UserError, match="over 1,000 bytes"):
            read(folder, "t.xlsx", content)
