"""The rules of docs/files.md, and the flags that settle what they leave open."""

import io
import json
import pathlib
import subprocess
import sys
import tracemalloc

import pytest

from ppvae_jax import UserError, read_table
from ppvae_jax.tables import grid
from ppvae_jax.tables.read import (
    examples_of,
    read_all_lines,
    read_beside,
    read_columns,
    read_tables,
)
from ppvae_jax.tables.table import Reading
from ppvae_jax.tools import cli
from tests.tables import delimited, pairs, parquet, read, workbook

TEXTS = [f"{start} my {thing} so late" for start in ("Why is", "Was") for thing in "abcd"]
LABELS = ["fee", "card"] * 4
ROWS = list(zip(TEXTS, LABELS, strict=True))
CSV = delimited([("text", "label"), *ROWS])


def lines(pattern, labels=LABELS):
    rows = enumerate(zip(TEXTS, labels, strict=True))
    return "".join(pattern.format(text=t, label=x, i=i, half=i // 2) + "\n" for i, (t, x) in rows)


@pytest.mark.parametrize(
    "header",
    ["0,1", "v1,v2", "Ihre Anfrage,Thema", "What would you like to ask?,Which team should answer?"],
)
def test_a_first_row_that_is_unlike_the_rest_is_the_header(tmp_path, header):
    assert pairs(read(tmp_path, "t.csv", f"{header}\n{delimited(ROWS)}")) == ROWS


@pytest.mark.parametrize("header", ["Tickets,March\nNr,Anfrage,Thema", ",text", ",0", ",Anfrage"])
def test_the_header_over_numbered_rows(tmp_path, header):
    rows = lines("{i},{text},{label}" if "March" in header else "{i},{text}")
    assert read(tmp_path, "t.csv", f"{header}\n{rows}").texts == TEXTS


@pytest.mark.parametrize("first", [("Thanks a lot", "thanks"), ("Hi there", "hi"), ("Ok", "fee")])
def test_a_short_first_row_is_a_row(tmp_path, first):
    assert pairs(read(tmp_path, "t.csv", delimited([first, *ROWS]))) == [first, *ROWS]


def test_words_like_headings_in_a_later_row_make_no_header(tmp_path):
    rows = [*ROWS[:3], ("label, text, or both", "fee"), *ROWS[3:]]
    assert pairs(read(tmp_path, "t.csv", "".join(f"{t},{label}\n" for t, label in rows))) == rows


def test_a_first_row_that_may_be_either_is_settled_by_the_text_column(tmp_path):
    content = delimited([first := ("what they wrote", "team"), *ROWS])
    with pytest.raises(UserError, match=r"header of .* or a row.*--text-column"):
        read(tmp_path, "t.csv", content)
    assert pairs(read(tmp_path, "t.csv", content, text_column=first[0])) == ROWS
    assert pairs(read(tmp_path, "t.csv", content, text_column=1)) == [first, *ROWS]


@pytest.mark.parametrize(
    ("heading", "cell"),
    [
        ("customerId", "{half}"),
        ("order", "4821{half}"),
        ("day", "2023-03-0{half}"),
        ("opened", "{half} Mar 23"),
        ("page", "https://example.com/{half}"),
    ],
)
def test_ids_dates_and_links_are_no_labels_unless_named(tmp_path, heading, cell):
    content = f"{heading},message\n" + lines(cell + ",{text}")
    table = read(tmp_path, "t.csv", content)
    assert (table.texts, table.labels) == (TEXTS, None) and "--label-column" in table.warnings[0]
    assert len(read(tmp_path, "t.csv", content, label_column=heading).by_label()) == 4


@pytest.mark.parametrize(
    ("heading", "cell"), [("tweet", "http://a.example/{i}"), ("review", "{i}")]
)
def test_a_heading_does_not_make_texts_of_links_or_numbers(tmp_path, heading, cell):
    content = f"{heading},written,label\n" + lines(cell + ",{text},{label}")
    assert pairs(read(tmp_path, "t.csv", content)) == ROWS


@pytest.mark.parametrize(
    ("content", "what"),
    [
        ("text,stars,kind\n" + lines("{text},{half},{label}"), "labels"),
        ("text,spam,kind\n" + lines("{text},{label},a{label}", "01" * 4), "labels"),
        ("headline,story,label\n" + lines("A{i} is late,{text},{label}"), "texts"),
    ],
)
def test_two_likely_columns_are_asked_about(tmp_path, content, what):
    with pytest.raises(UserError, match=f"holds the {what}"):
        read(tmp_path, "t.csv", content)


def test_columns_of_0_and_1_can_be_named(tmp_path):
    content = "text,a,b,c\n" + lines("{text},1,{label},{half}", "01" * 4)
    assert read(tmp_path, "t.csv", content, label_column="a,3").all_labels[:2] == [("a",), (*"ab",)]
    with pytest.raises(UserError, match="'c' has '2'"):
        read(tmp_path, "t.csv", content, label_column="a,c")


def test_a_list_of_0_and_1_has_a_place_for_each_label(tmp_path):
    content = parquet(text=TEXTS[:2], labels=[[0, 1, 1], [1, 0, 0]])
    assert read(tmp_path, "t", content).all_labels == [("1", "2"), ("0",)]


@pytest.mark.parametrize("labels", [["Fees, rates", "Cards"], ["a|b", "a|c"], ["0,5", "1,5"]])
def test_a_label_whose_parts_come_nowhere_else_stays_whole(tmp_path, labels):
    content = delimited([("text", "label"), *zip(TEXTS, labels * 4, strict=True)])
    assert read(tmp_path, "t.csv", content).labels == labels * 4


def test_what_stands_for_no_value_is_no_label_but_none_is(tmp_path):
    labels = ["NA", "N/A", "#N/A", "NaN", "null", "None", "none", "None"]
    content = "text,label\n" + lines("{text},{label}", labels)
    assert read(tmp_path, "t.csv", content).labels == [""] * 5 + ["None"] * 3


@pytest.mark.parametrize("name", ["t.csv", "t.txt"])
@pytest.mark.parametrize(
    "content",
    [
        lines("{text}, or so I think {i}."),
        lines("{text}, {label}.", ["please", "thanks"] * 4),
        lines("{label}, is {i} so late?", ["Hello", "Well"] * 4),
        lines("{text}, or not {i}.") + "You can call, text, or write to us.\n",
        lines("{text}? Write to {label}@example.com"),
    ],
)
def test_punctuation_is_no_separator(tmp_path, name, content):
    table = read(tmp_path, name, content)
    assert (table.texts, table.labels, table.separator) == (content.splitlines(), None, None)


@pytest.mark.parametrize(
    "pattern", ["{text},it was due on day {i}", "我的第{i}个快递还没有到,请问{i}号之前能不能发货"]
)
def test_two_sentences_with_no_space_between_are_one_text_unless_a_flag_cuts(tmp_path, pattern):
    content = lines(pattern)
    assert read(tmp_path, "t.txt", content).texts == content.splitlines()
    cut = read(tmp_path, "t.txt", content, separator=",", text_column=1)
    assert cut.texts == [line.split(",")[0] for line in content.splitlines()]


def test_a_heading_over_one_column_with_commas(tmp_path):
    texts = lines("{label}, {text}")
    assert read(tmp_path, "t.csv", f"sentence\n{texts}").texts == texts.splitlines()


@pytest.mark.parametrize(
    ("pattern", "labels", "options"),
    [
        ("{label} {text}", "01" * 4, {"separator": "space"}),
        ("{label} {text}", ["A:b", "C:d"] * 4, {"text_column": 2, "label_column": 1}),
        ("{text} ? {label}", "01" * 4, {"separator": " ? "}),
        ("{text}, {label}", LABELS, {"separator": "comma"}),
        ("{text}~{label}", LABELS, {"separator": "~"}),
        ("{label} :: {text}", LABELS, {"separator": "::"}),
    ],
)
def test_lines_that_may_have_labels_are_asked_about(tmp_path, pattern, labels, options):
    content = lines(pattern, labels)
    with pytest.raises(UserError, match=r"seem to have labels.*--separator"):
        read(tmp_path, "t.txt", content)
    assert pairs(read(tmp_path, "t.txt", content, **options)) == [*zip(TEXTS, labels, strict=True)]
    assert read(tmp_path, "t.txt", content, separator="none").texts == content.splitlines()


def test_a_text_that_spills_into_empty_columns_is_whole_again(tmp_path):
    content = "v1,v2,,\n" + lines("{label},{text},,") + "fee,It is 1,000, or more\n"
    table = read(tmp_path, "t.csv", content)
    assert pairs(table) == [*ROWS, ("It is 1,000, or more", "fee")]
    assert "1 row(s)" in table.warnings[0]


def test_rasa_keeps_its_entities_and_only_its_intents(tmp_path):
    content = """
nlu:
- intent: yes
  examples: |
    - a [pizza](dish) please
    - to [Oslo]{"entity": "city"}
- synonym: pie
  examples: |
    - pizza
- intent: no
  examples:
  - text: |
      not now
    metadata: {mood: calm}
"""
    assert read(tmp_path, "t", content).by_label() == {
        "yes": ["a [pizza](dish) please", 'to [Oslo]{"entity": "city"}'],
        "no": ["not now"],
    }


@pytest.mark.parametrize(
    "content",
    [
        json.dumps({"train": ROWS[:6], "test": ROWS[6:]}),
        delimited([("ask", "team", "split"), *((*r, "train") for r in ROWS[:6])])
        + delimited((*row, "test") for row in ROWS[6:]),
    ],
)
def test_all_splits_are_read_with_a_warning_unless_one_is_named(tmp_path, content):
    whole, part = read(tmp_path, "t", content), read(tmp_path, "t", content, split="train")
    assert pairs(whole) == ROWS and "learn from test" in str(whole)
    assert (pairs(part), part.warnings, part.skipped) == (ROWS[:6], (), {"in other splits": 2})
    with pytest.raises(UserError, match="--split takes: train, test"):
        read(tmp_path, "t", content, split="dev")


@pytest.mark.parametrize(
    "value",
    [
        {"tokens": [text.split() for text in TEXTS], "tags": LABELS},
        [[[{"text": text}], label] for text, label in ROWS],
    ],
)
def test_texts_within_lists_need_no_heading_that_we_know(tmp_path, value):
    assert pairs(read(tmp_path, "t.json", json.dumps(value))) == ROWS


def test_a_sheet_can_be_named_or_numbered(tmp_path):
    content = workbook([("text", "label"), *ROWS[:2]], [("text", "label"), *ROWS[2:]])
    fullest = read(tmp_path, "t.xlsx", content)
    assert (pairs(fullest), fullest.sheet) == (ROWS[2:], "b") and "--sheet" in fullest.warnings[0]
    assert all(pairs(read(tmp_path, "t.xlsx", content, sheet=s)) == ROWS[:2] for s in ("A", 1))
    with pytest.raises(UserError, match="--sheet takes: a, b"):
        read(tmp_path, "t.xlsx", content, sheet="c")


def test_a_workbook_is_read_as_excel_shows_it(tmp_path):
    rows = [["March"], ["label", "text"], ["x", "a b"], [None, "c_x000D_\nd"], ["#N/A", "e f"]]
    content = workbook([*rows, [None, "g h"], ["y", "#REF!"]], merge=["A1:B1", "A3:A4"])
    table = read(tmp_path, "t.xlsx", content)
    assert (table.texts, table.labels) == (["a b", "c d", "e f", "g h"], ["x", "x", "", ""])


def test_a_formula_with_no_stored_value_is_refused_only_where_it_is_needed(tmp_path):
    content = workbook(
        [("text", "label", "size"), *((*r, "=LEN(A2)") for r in ROWS)], formulas=True
    )
    assert pairs(read(tmp_path, "t.xlsx", content)) == ROWS
    content = workbook([("text", "size"), *((t, "=LEN(A2)") for t in TEXTS)], formulas=True)
    with pytest.raises(UserError, match=r"'size' .* no stored value"):
        read(tmp_path, "t.xlsx", content)


def test_an_encoding_that_is_given_overrides_and_a_late_accent_is_seen(tmp_path):
    assert read(tmp_path, "t.txt", "café".encode(), encoding="latin-1").texts == ["cafÃ©"]
    content = "the soup was very good\n" * 10_000 + "the café was good too\n"
    assert read(tmp_path, "t.txt", content).texts[-1] == "the café was good too"


@pytest.mark.parametrize(
    ("content", "option", "value"),
    [
        (lines("{text}"), "label_column", "nonsense"),
        (lines("{text}"), "text_column", "text"),
        (lines("{text}"), "separator", ";"),
        (CSV, "label_column", "nonsense"),
        (CSV, "separator", "tab"),
        (CSV, "separator", '"'),
        (CSV, "sheet", "a"),
        (CSV, "split", "train"),
        (CSV, "encoding", "nonsense"),
        (CSV, "encoding", "hex"),
        (json.dumps(ROWS), "split", "train"),
        (parquet(text=TEXTS), "encoding", "utf-8"),
        (parquet(text=TEXTS), "separator", ","),
    ],
    ids=lambda value: repr(value)[:14],
)
@pytest.mark.parametrize("labels", [True, False])
def test_a_flag_that_cannot_be_obeyed_is_refused(tmp_path, content, option, value, labels):
    with pytest.raises(UserError) as refusal:
        read(tmp_path, "t.txt", content, labels=labels, **{option: value})
    assert repr(value) in str(refusal.value)


def saved(folder, files):
    for name, content in files.items():
        (folder / name).write_text(content)
    return [str(folder / name) for name in files]


def test_among_several_files_a_flag_holds_where_it_has_a_meaning(tmp_path):
    paths = saved(tmp_path, {"a.csv": "ask,reply\na b,c d\ne f,g h", "b.txt": "i j"})
    table, plain = read_tables(paths, reading := Reading(text_column="reply"))
    assert (table.texts, plain.texts) == (["c d", "g h"], ["i j"])
    assert [read_beside(table, path, reading).texts for path in paths] == [table.texts, ["i j"]]


def test_plain_lines_take_an_encoding_and_no_other_flag(tmp_path):
    (path,) = saved(tmp_path, {"a.txt": "a;b\n\nc"})
    assert read_all_lines(path, Reading(encoding="ascii", separator="none")) == ["a;b", "", "c"]
    with pytest.raises(UserError, match="Leave out --separator ';'"):
        read_all_lines(path, Reading(separator=";"))


@pytest.mark.parametrize(
    ("content", "cause"),
    [(bytes(range(256)), "is not text.*UTF-8"), (b"<html>", "is markup"), (b"# a", "has headings")],
    ids=["bytes", "markup", "headings"],
)
def test_a_raters_sheet_is_refused_with_no_advice_to_pass_a_flag(tmp_path, content, cause):
    (path := tmp_path / "J. Doe.txt").write_bytes(content)
    with pytest.raises(UserError, match=rf"J\. Doe\.txt {cause}") as refusal:
        read_columns(path, ("id", "sense"))
    assert " --" not in str(refusal.value)


@pytest.mark.parametrize("other", [{"fee.1": "c d"}, {"FEE.txt": "c d"}, {"t.csv": CSV}])
def test_two_files_merge_into_one_condition_only_by_name_or_by_label(tmp_path, other):
    tables = read_tables(saved(tmp_path, {"fee.0": "a b", **other}), Reading())
    with pytest.raises(UserError, match=r"fee\.0 and .* would both be .*--name"):
        examples_of(tables)
    assert examples_of(tables, "x") == {"x": ["a b", *tables[1].texts]}
    tables = read_tables(saved(tmp_path, {"a.csv": CSV, "b.csv": CSV, "c.txt": "a b"}), Reading())
    assert examples_of(tables) == {"fee": TEXTS[::2] * 2, "card": TEXTS[1::2] * 2, "c": ["a b"]}


@pytest.mark.parametrize(
    ("argument", "value"),
    [
        ("path", None),
        ("path", 0),
        ("text_column", 1.5),
        ("label_column", True),
        ("labels", "team"),
        ("encoding", 8),
        ("separator", ""),
        ("sheet", ["a"]),
        ("split", 1),
    ],
)
def test_a_wrong_type_is_named(argument, value):
    with pytest.raises(UserError, match=f"^{argument} is "):
        read_table(**{"path": "t.csv", argument: value})


def test_inspect_takes_the_flags_and_tells_how_it_read(tmp_path, capsys):
    (tmp_path / "t.txt").write_bytes(lines("{text}é~{label}", ["a", "a,b"] * 4).encode("cp850"))
    flags = ["--separator", "~", "--encoding", "cp850"]
    cli.main(["inspect", str(tmp_path / "t.txt"), "--json", *flags])
    facts = json.loads(capsys.readouterr().out)
    assert (facts["rows"], facts["labels"]) == (8, {"a": 8, "b": 4})
    assert (facts["encoding"], facts["separator"], facts["texts"][0][-1]) == ("cp850", "~", "é")


def test_inspect_shows_texts_as_they_are_but_for_control_characters(tmp_path, capsys):
    texts = ["it's 好: 🙂", "so long " * 30 + "a text", "so \x1b[31m red"]
    (tmp_path / "t.tsv").write_bytes(delimited(zip(texts, "001", strict=True), "\t").encode())
    cli.main(["inspect", str(tmp_path / "t.tsv")])
    shown = set(capsys.readouterr().out.splitlines())
    assert {f"  {texts[0]}", f"  {texts[1]}", f"  {texts[2]!r}"} <= shown
    assert {"  0: 2", r"separator: '\t'", "sheet: none"} <= shown


@pytest.mark.parametrize(("path", "cause"), [("-", "closed"), ("yelp", "Leave out --sheet")])
def test_inspect_exits_2(monkeypatch, capsys, path, cause):
    monkeypatch.setattr(sys, "stdin", None)
    with pytest.raises(SystemExit, match="2"):
        cli.main(["inspect", path, "--sheet", "a"])
    assert cause in capsys.readouterr().err


def test_a_small_file_needs_little_memory(tmp_path, monkeypatch):
    read(tmp_path, "t.csv", CSV)  # chardet loads its models.
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(CSV.encode())))
    tracemalloc.start()
    assert read_table(tmp_path / "t.csv").texts == read_table("-").texts
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 2**23


def test_a_small_file_cannot_stand_for_too_many_cells(tmp_path, monkeypatch):
    monkeypatch.setattr(grid, "MAX_CELLS", 50)
    for content in (
        json.dumps([{str(i): "a b"} for i in range(8)]),
        parquet(text=[None] * 51),
        workbook([[None] * 25 + ["a b"]] * 2),
    ):
        with pytest.raises(UserError, match="over 50 cells"):
            read(tmp_path, "t", content)


def test_the_reader_needs_no_jax():
    code = "import sys; from ppvae_jax import read_table; sys.exit('jax' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], cwd=pathlib.Path(__file__).parents[1], check=True)
