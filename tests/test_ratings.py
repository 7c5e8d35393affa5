"""The rating sheet, filled in by made-up raters."""

import csv
import io
import json
import pathlib

import numpy as np
import pytest

from ppvae_jax import rate
from ppvae_jax.evaluation.ratings import agreement, sense_shares

SAMPLES = {
    "ours": {"happy": ["= 1 + 1", "café , yes", "unused"], "sad": ["a", "b", "unused"]},
    "ppvae": {"happy": ["@ c", "d", "unused"], "sad": ["- e", "f", "unused"]},
}


@pytest.fixture
def folder(tmp_path):
    for method, conditions in SAMPLES.items():
        (tmp_path / "samples" / method).mkdir(parents=True)
        for name, lines in conditions.items():
            (tmp_path / "samples" / method / f"{name}.txt").write_text("\n".join(lines), "utf-8")
    rows = [
        {"task": "mood", "method": m, "conditions": SAMPLES["ours"]} for m in (*SAMPLES, "real")
    ]
    (tmp_path / "results.json").write_text(json.dumps({"rows": rows}))
    rate.main(["sheet", str(tmp_path), "--out", str(tmp_path / "rating"), "-n", "2"])
    return tmp_path / "rating"


def rows_of(path):
    return list(csv.reader(io.StringIO(path.read_text("utf-8-sig"))))


def filled(folder, marks):
    """The sheet's rows, with the marks that go with each row's method."""
    method = {row[0]: row[2] for row in rows_of(folder / "key.csv")}
    guide, headings, *rows = rows_of(folder / "sheet.csv")
    return [guide, headings, *([*row[:3], *marks[method[row[0]]]] for row in rows)]


def save(path, rows, encoding="utf-8", **dialect):
    with path.open("w", encoding=encoding, newline="") as file:
        csv.writer(file, **dialect).writerows(rows)
    return str(path)


def table(folder, capsys, *sheets):
    rate.main(["table", str(folder / "key.csv"), *sheets])
    return " ".join(capsys.readouterr().out.split())


def test_the_sheet_is_blind_and_shuffled_and_holds_no_formula(folder):
    _, _, *rows = rows_of(folder / "sheet.csv")
    sentences = {"'= 1 + 1", "Café, yes", "A", "B", "'@ c", "D", "'- e", "F"}
    assert sorted(row[2] for row in rows) == sorted(sentences)
    assert not {"ours", "ppvae"} & {cell for row in rows for cell in row}
    key = rows_of(folder / "key.csv")[1:]
    assert [row[2] for row in key] != sorted(row[2] for row in key)
    source = {row[2]: tuple(entry[2:]) for row, entry in zip(rows, key, strict=True)}
    assert (source["A"], source["D"]) == (("ours", "sad"), ("ppvae", "happy"))


@pytest.mark.parametrize(
    "style",
    [{}, {"delimiter": ";", "encoding": "cp1252"}, {"delimiter": "\t", "encoding": "utf-16"}],
)
def test_the_table_is_the_same_however_a_sheet_was_saved_or_sorted(folder, capsys, style):
    first = save(folder / "a.csv", filled(folder, {"ours": "54", "ppvae": "21"}))
    _, headings, *rows = filled(folder, {"ours": ["4.0", " 4"], "ppvae": ["2", ""]})
    rows = [[h.title() for h in headings], [], *([*row, "", ""] for row in rows[::-1]), [""] * 5]
    shown = table(folder, capsys, first, save(folder / "b.csv", rows, **style))
    assert "mood ours 4.50 +/- 0.00 (4) 4.00 +/- 0.00 (4)" in shown
    assert "mood ppvae 2.00 +/- 0.00 (4) 1.00 +/- 0.00 (4)" in shown
    assert shown.endswith("agreement 0.86 none")


def test_agreement_is_krippendorffs_sum_over_pairs():
    rng = np.random.default_rng(0)
    marks = rng.integers(1, 4, 30) + rng.integers(0, 3, (4, 30)).astype(float)
    marks[rng.random(marks.shape) < 0.4] = np.nan
    units = [u[~np.isnan(u)] for u in marks.T if (~np.isnan(u)).sum() > 1]

    def disagreement(values):
        return sum((a - b) ** 2 for a in values for b in values) / (len(values) - 1)

    expected = 1 - sum(map(disagreement, units)) / disagreement(np.concat(units))
    assert agreement(marks) == pytest.approx(expected)
    assert agreement(marks[:1]) is None


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda rows: [*rows[:2], [*rows[2][:3], "6", "1"]], "the mark '6'"),
        (lambda rows: [*rows, ["s0_1", "", "", "1", "1"]], "right key"),
        (lambda rows: [*rows, rows[-1]], "twice"),
        (lambda rows: rows[:2], "no marks"),
        (lambda rows: rows[2:], "headings id, fluency"),
    ],
)
def test_a_spoilt_sheet_is_refused_by_name(folder, capsys, spoil, cause):
    sheet = save(folder / "a.csv", spoil(filled(folder, {"ours": "33", "ppvae": "33"})))
    with pytest.raises(SystemExit, match="2"):
        table(folder, capsys, sheet)
    message = capsys.readouterr().err
    assert cause in message and "a.csv" in message


def test_no_key_is_replaced(folder):
    before = (folder / "key.csv").read_bytes()
    with pytest.raises(SystemExit, match="2"):
        rate.main(["sheet", str(folder.parent), "--out", str(folder), "--seed", "1"])
    assert (folder / "key.csv").read_bytes() == before


def test_a_sense_sheet_is_blind_and_readers_may_divide_it(tmp_path, capsys):
    (tmp_path / "real.txt").write_text("It's fine.\nWe LOVED it!\n=Good\n")
    (tmp_path / "made.txt").write_text("it 's the of .\n" * 5)
    sources = [str(tmp_path / name) for name in ("real.txt", "made.txt")]
    rate.main(["sense-sheet", *sources, "--out", str(tmp_path), "-n", "4"])
    _, headings, *rows = rows_of(tmp_path / "sheet.csv")
    marks = {"it's fine.": 2, "we loved it!": 2, "'= good": 1, "it's the of.": 0}
    assert len(rows) == 7 and {row[1] for row in rows} == set(marks)

    rows = [[name, text, marks[text]] for name, text, _ in rows]
    halves = [save(tmp_path / f"{i}.csv", [headings, *rows[i::2]]) for i in (0, 1)]
    assert list(sense_shares(tmp_path / "key.csv", list(map(pathlib.Path, halves))).items()) == [
        (sources[1], {"marks": 4, "sound": 0, "nonsense": 1}),
        (sources[0], {"marks": 3, "sound": 2 / 3, "nonsense": 0}),
    ]
    rate.main(["sense-table", str(tmp_path / "key.csv"), *halves])
    assert "0.67" in capsys.readouterr().out
