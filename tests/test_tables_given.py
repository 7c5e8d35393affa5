"""Given rows come through `augment` as they were. Made-up rows stand in for the model's."""

import csv
import datetime
import decimal
import io
import json
import pathlib
import pickle

import openpyxl
import pandas
import pyarrow
import pyarrow.parquet
import pytest

import ppvae_jax as ppvae
from ppvae_jax.tables import frames, joining
from ppvae_jax.tools.augment.augmented import Augmented
from tests.tables import delimited, read

TEXTS = [f"Where is my parcel no. {i}" for i in range(4)]
LABELS = ["a", "b"] * 2
IDS = [10**18 + i for i in range(4)]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def augmented(examples, new=None, with_inputs=True, **columns):
    """With a new row for each of the sets of labels in `new`, or else for each label."""
    table = frames.table_of("examples", examples, **columns)
    rows = [joining.Entry("A new row", labels) for labels in new or zip(table.by_label())]
    entries = [e for e in joining.entries_of(table) if e.labels and with_inputs] + rows
    return Augmented(table, entries, [0.5] * len(entries), {}, with_inputs)


def saved(made, name):
    made.save(name, force=True)
    if name.endswith(".xlsx"):
        return openpyxl.load_workbook(name).active
    lines = io.StringIO(pathlib.Path(name).read_bytes().decode("utf-8-sig"), newline="")
    return list(map(json.loads, lines) if name.endswith(".jsonl") else csv.DictReader(lines))


CELLS = {  # A value, its format, and its text in a CSV.
    "day": (datetime.datetime(2024, 3, 1), "yyyy-mm-dd", "2024-03-01"),
    "took": (datetime.timedelta(hours=30), "[h]:mm:ss", "30:00:00"),
    "zip": (123, "00000", "00123"),
    "share": (-0.256, "0%", "-25.6%"),
    "price": (12.5, "#,##0.00 [$€-407]", "€12.5"),
    "phone": ("+44 7700", "@", "'+44 7700"),
    "twice": ("=F2*2", "General", "'=F2*2"),
    "fault": ("#N/A", "General", "#N/A"),
    "ok": (True, "General", "True"),
}


def test_a_sheet_keeps_every_row_and_each_cells_value_type_format_and_hiddenness():
    sheet = (book := openpyxl.Workbook()).active
    sheet.append(["text", "label", *CELLS])
    for row in [("One line\n\nand  more", "a"), ("A b", " B "), ("C d", None), (None, "a")]:
        sheet.append([*row, *(value for value, _, _ in CELLS.values())])
        for cell, (_, form, _) in zip(sheet[sheet.max_row][2:], CELLS.values(), strict=True):
            cell.number_format = form
    sheet.column_dimensions.group("E", "F", hidden=True)
    sheet.row_dimensions[2].hidden, sheet["A2"].font = True, openpyxl.styles.Font(bold=True)
    book.save("in.xlsx")
    made = augmented(table := ppvae.read_table("in.xlsx"))
    assert "column E ('zip'), column F ('share'), row 2" in table.warnings[0]

    def cells(sheet):
        return [
            [(c.value, c.data_type, c.number_format, c.font.b) for c in r] for r in sheet["A1:K5"]
        ]

    back = saved(made, "out.xlsx")
    assert cells(back) == cells(openpyxl.load_workbook("in.xlsx").active) and back.max_row == 7
    assert [key for key, each in back.column_dimensions.items() if each.hidden] == ["E", "F"]
    assert [key for key, each in back.row_dimensions.items() if each.hidden] == [2]
    first, *others = saved(made, "out.csv")
    assert [first[name] for name in CELLS] == [text for _, _, text in CELLS.values()]
    assert first["text"] == "One line\n\nand  more" and len(others) == 5
    assert made.columns["took"][0] == CELLS["took"][0] and made.columns["confidence"][2] is None


@pytest.mark.parametrize(
    "value", ["+44 7700", "'+44", "''=1", "'-1", " @x", "-1", "'tis", "a\r\nb"]
)
def test_a_text_comes_back_from_a_csv_in_any_column(value):
    augmented({"text": TEXTS, "label": LABELS, value: [value] * 4}).save("a.csv")
    assert saved(augmented(ppvae.read_table("a.csv")), "b.jsonl")[0][value] == value


def test_what_augment_made_compares_prints_and_pickles():
    made = augmented({0: TEXTS})
    assert repr(made) == "Augmented(texts={0: ['A new row']}, missing={})"
    back = pickle.loads(pickle.dumps(made))
    assert back == made != augmented({0: TEXTS[1:]}) and back.to_lists() == made.to_lists()


def test_numbers_stay_exact():
    made = augmented({"text": TEXTS, "label": LABELS, "id": IDS, "x": [0.1 + 0.2] * 4})
    assert made.to_pandas()["id"].tolist() == [*IDS, pandas.NA, pandas.NA]
    assert [cell.value for cell in saved(made, "a.xlsx")[3][2:4]] == [str(IDS[1]), 0.1 + 0.2]


def test_a_dataframe_keeps_its_dtypes_and_a_named_index():
    given = pandas.DataFrame({"text": TEXTS, "label": LABELS, "id": IDS}).set_index("id")
    given = given.astype("category").assign(
        day=pandas.Timestamp("2024-03-01 10:00:00.123456789", tz="UTC"),
        mixed=[1, 2.5, 2**60 + 1, 0],
        small=pandas.array([1, None, 2, 3], "Int8"),
        single=pandas.array([0.5] * 4, "float32"),
    )
    given["mixed"] = pandas.array([1, 2.5, 2**60 + 1, "x"], object)
    back = augmented(given).to_pandas()
    assert back["id"][:4].tolist() == IDS and back["text"][4] == "A new row"
    rest = list(given)[1:]
    pandas.testing.assert_frame_equal(back[rest][:4], given[rest].reset_index(drop=True))


def test_parquet_and_arrow_keep_their_types():
    given = pyarrow.table(
        {
            "text": TEXTS,
            "label": pyarrow.array([0, 1, 0, None], "int8"),
            "id": pyarrow.array([2**64 - i for i in range(1, 5)], "uint64"),
            "at": pyarrow.array(IDS, pyarrow.timestamp("ns", "UTC")),
            "price": [decimal.Decimal("1.10")] * 4,
            "raw": [b"\xff"] * 4,
            "meta": [{"tags": [], "n": 1}] * 4,
            "note": ["", None, "NA", "x"],
        }
    )
    pyarrow.parquet.write_table(given, "in.parquet")
    given = pyarrow.parquet.read_table("in.parquet")
    for examples in (given, ppvae.read_table("in.parquet")):
        augmented(examples).save("out.parquet", force=True)
        back = pyarrow.parquet.read_table("out.parquet")
        assert back.select(given.column_names)[:4] == given
        assert back["label"].to_pylist()[4:] == [0, 1]


def test_nested_rows_stay_whole_and_are_read_again(tmp_path):
    rows = [
        {"meta": {}, "data": {"text": t}, "notes": [{"pick": [x]}]}
        for t, x in zip(TEXTS, LABELS, strict=True)
    ]
    table = read(tmp_path, "in.json", json.dumps(rows), label_column="notes.pick")
    back = saved(augmented(table), "out.jsonl")
    assert [{key: row[key] for key in rows[0]} for row in back[:4]] == rows
    augmented(table).save("out.parquet")
    again = ppvae.read_table("out.parquet", label_column="notes.pick")
    assert (again.texts[4], again.labels) == ("A new row", [*LABELS, "a", "b"])


def test_a_column_that_restates_the_label_is_filled_and_no_other():
    others = {"name": ["yes", "no"] * 2, "lang": ["en"] * 4, "date": ["May", "June"] * 2}
    made = augmented({"text": TEXTS, "label": [1, 0] * 2, "id": IDS, **others})
    assert [made.columns[name][4:] for name in ("label", "name")] == [[1, 0], ["yes", "no"]]
    assert [made.columns[name][4:] for name in ("id", "lang", "date")] == [[None, None]] * 3


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ({"label": ["a|b", "b", "c|a"]}, [["b|c", "a"]]),
        ({"label": ["a, b", "B", "c, a"]}, [["b, c", "a"]]),
        ({"label": [[7, 8], [8], [9, 7]]}, [[[8, 9], [7]]]),
        ({"label": [[1, 1, 0], [0, 1, 0], [1, 0, 1]]}, [[[0, 1, 1], [1, 0, 0]]]),
        ({"a": [1, 0, 1], "b": [1, 1, 0], "c": [0, 0, 1]}, [[0, 1], [1, 0], [1, 0]]),
        ({"x": ['{"k": ["a", "b"]}', "a", "c"]}, [[{"k": ["b", "c"]}, "a"]]),
        (
            {"x": [dict(a=1, b=1, c=0), dict(a=1, b=0, c=0), dict(a=0, b=0, c=1)]},
            [[dict(a=0, b=1, c=1), dict(a=1, b=0, c=0)]],
        ),
    ],
)
def test_new_labels_are_written_as_the_given_ones_are_which_stay(columns, expected):
    frame = pandas.DataFrame(dict(text=TEXTS[:3], **columns))
    table = ppvae.read_table(frame, label_column=",".join(columns))
    a, b, c = sorted(table.by_label())
    made = augmented(table, [(b, c), (a,)])
    assert [made.columns[name][3:] for name in columns] == expected
    assert {name: made.columns[name][:3] for name in columns} == columns


def test_a_row_is_generated_if_any_of_our_columns_says_so(tmp_path):
    header = "text", "label", "generated", "confidence", "is_generated"
    marks = (
        ("False", 0.9, "False"),
        ("FALSE", "", "False"),
        ("True", 0.1, "False"),
        ("", "", "True"),
    )
    rows = [(t, x, *mark) for t, x, mark in zip(TEXTS, LABELS, marks, strict=True)]
    made = augmented(read(tmp_path, "a.csv", delimited([header, *rows])))
    assert tuple(made.columns) == header and made.columns["generated"] == [False] * 2 + [True] * 4
    assert made.columns["confidence"] == [0.9, None, 0.1, None, 0.5, 0.5]
    own = augmented({"text": TEXTS, "generated": [0, 1] * 2}, label_column="generated").columns
    assert (own["generated"], own["is_generated"]) == ([0, 1] * 3, [False] * 4 + [True] * 2)


def test_our_table_is_read_again_if_its_columns_had_no_headings(tmp_path):
    rows = zip(range(1, 5), TEXTS, LABELS, strict=True)
    augmented(read(tmp_path, "a.csv", delimited(rows))).save("b.csv")
    assert ppvae.read_table("b.csv").labels == [*LABELS, "a", "b"]


@pytest.mark.parametrize("keys", [("text", "label"), ("ask", "team")])
def test_a_dict_of_columns_is_no_dict_of_texts_by_label(keys):
    assert list(frames.grouped("x", dict(zip(keys, (TEXTS, LABELS), strict=True)))) == ["a", "b"]
    assert list(frames.grouped("x", {"text": TEXTS, "call": TEXTS})) == ["text", "call"]
