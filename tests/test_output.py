"""The files that `--out` writes, as other programs read them."""

import csv
import json
import os
import sys

import openpyxl
import pyarrow.parquet
import pytest

import ppvae_jax as ppvae
from ppvae_jax.tables import output
from ppvae_jax.tables.output import ENDINGS, as_bytes
from ppvae_jax.tools import cli
from tests.test_tables_given import augmented

COLUMNS = "text", "label", "more"
ROWS = [("=1+1 is two", "a/b", -0.5), ('"Café", so\x1b _x0041_', "@x", None), ("#N/A", "@x", 2)]


@pytest.mark.parametrize("ending", ENDINGS)
def test_what_is_written_is_read_back(ending, tmp_path):
    output.write(iter(ROWS), path := tmp_path / f"out{ending.upper()}", False, COLUMNS)
    table = ppvae.read_table(path)
    assert list(zip(table.texts, table.labels, strict=True)) == [row[:2] for row in ROWS]


def test_a_text_is_no_formula_and_a_number_stays_one(tmp_path):
    def written(ending, rows=ROWS):
        output.write(rows, path := tmp_path / f"out{ending}", True, COLUMNS)
        return path

    _, first, second, _ = csv.reader(written(".csv").read_text("utf-8-sig").splitlines())
    assert (first, second[1:]) == (["'=1+1 is two", "a/b", "-0.5"], ["'@x", ""])
    assert written(".tsv").read_text().startswith("text\tlabel\tmore\n'=1+1")
    assert written(".txt").read_text().startswith("=1+1 is two\ta/b\t-0.5\n")
    sheet = openpyxl.load_workbook(written(".xlsx")).active
    assert [sheet[cell].data_type for cell in ("A2", "A4", "C2")] == ["s", "s", "n"]
    records = [dict(zip(COLUMNS, row, strict=True)) for row in ROWS]
    assert list(map(json.loads, written(".jsonl").read_text().splitlines())) == records
    assert pyarrow.parquet.read_table(written(".parquet")).to_pylist() == records
    mixed = pyarrow.parquet.read_table(written(".parquet", [("a", ["x"], 1), ("b", [], "c")]))
    assert mixed.to_pydict() == {"text": ["a", "b"], "label": [["x"], []], "more": ["1", "c"]}
    assert pyarrow.parquet.read_table(written(".parquet", [])).column_names == list(COLUMNS)


def test_a_text_that_a_sheet_would_cut_is_refused():
    with pytest.raises(ppvae.UserError, match="32,767 characters"):
        as_bytes(".xlsx", ["text"], [["x" * 40_000]])


@pytest.mark.parametrize("out", ["in.csv", "./x/../in.csv", "~/in.csv", "soft.csv", "hard.csv"])
@pytest.mark.parametrize(
    "command",
    [
        "augment in.csv --per-label 1",
        "augment other.csv --per-label 1 --unlabelled soft.csv --force",
        "augment other.csv --per-label 1 --descriptions in.csv --force",
        "score yelp in.csv --force",
        "score yelp - --force",
    ],
)
def test_an_output_never_replaces_an_input(command, out, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path), monkeypatch.setenv("HOME", str(tmp_path)), os.mkdir("x")
    for name in ("in.csv", "other.csv"):
        (tmp_path / name).write_text(content := "text,label\na b,x\nc d,y\n")
    os.symlink("in.csv", "soft.csv"), os.link("in.csv", "hard.csv")
    with open("in.csv") as file, pytest.raises(SystemExit, match="2"):
        monkeypatch.setattr(sys, "stdin", file)
        cli.main([*command.split(), "--out", out])
    assert "is the input" in capsys.readouterr().err
    assert (tmp_path / "in.csv").read_text() == content


def test_neither_a_models_file_nor_the_examples_of_a_python_call_are_replaced(tmp_path):
    (path := tmp_path / "in.csv").write_text("text,label\na b,x\nc d,y\n")
    with pytest.raises(ppvae.UserError, match="a part of the model"):
        output.check(path, True, inputs=[str(tmp_path)])
    output.check(tmp_path / "new.csv", True, inputs=[str(tmp_path)])
    with pytest.raises(ppvae.UserError, match="is the input"):
        augmented(ppvae.read_table(path)).save(path, force=True)
