"""The table that `augment` gives back, and `evaluate`. `english` writes with its stand-in."""

import json
import pathlib
import random
import re
import sys
import types

import numpy as np
import pyarrow
import pytest

import ppvae_jax as ppvae
from ppvae_jax.storage.store import Store
from ppvae_jax.tools import cli
from ppvae_jax.tools.compare import usefulness
from ppvae_jax.training import plugging
from tests import tiny

pytestmark = pytest.mark.usefixtures("one_device", "recombiner")
ROWS = random.Random(0).sample(tiny.intents(), 200)
CARDS, FEES = ([t for t, label in ROWS if label == name] for name in ("card_arrival", "fees"))


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def records(path):
    return list(map(json.loads, pathlib.Path(path).read_text().splitlines()))


def test_small_labels_are_filled_after_the_given_rows_and_the_model_has_all():
    pairs = [*((t, 0) for t in CARDS[:25]), *((t, 1) for t in FEES[:8]), (FEES[9], None)]
    given = [dict(id=i, message=t, label=n, confidence="high") for i, (t, n) in enumerate(pairs)]
    pathlib.Path("in.json").write_text(json.dumps(given))
    command = "augment in.json --up-to 20 --with-inputs --keep model --out all.jsonl"
    cli.main(command.split())
    rows = records("all.jsonl")
    assert list(rows[0]) == [*given[0], "generated", "gate_confidence"]
    assert [{key: row[key] for key in given[0]} for row in rows[:34]] == given
    assert [(r["id"], r["label"], r["generated"]) for r in rows[34:]] == [(None, 1, True)] * 12
    model = ppvae.load("model")
    assert model.conditions == ["0", "1"]
    scores = [
        (str(row["label"]), pytest.approx(row["gate_confidence"], abs=1e-3)) for row in rows[34:]
    ]
    assert (
        model.score([row["message"] for row in rows[34:]]) == scores
        and rows[33]["gate_confidence"] is None
    )


def test_a_new_row_has_every_label_that_accepts_it_and_only_its_labels_slots():
    fees = [text.replace("a fee", "{Fee}") for text in FEES[:8]] + FEES[8:16]
    texts, labels = [*CARDS[:16], *fees], [["card", "bank"]] * 16 + [["fee", "bank"]] * 16
    made = ppvae.augment(texts, 10, labels=labels)
    texts, labels = made.to_lists()
    assert made.columns["label"] == labels and not made.missing
    assert sum(len(each) == 2 and "bank" in each for each in labels) > len(labels) / 2
    assert "{" not in str(made.texts["card"]) and 4 <= str(made.texts["fee"]).count("{Fee}") <= 8


def test_a_shared_text_is_no_negative_of_a_condition_that_has_it():
    texts = {"a": ["1", "2"], "b": ["2", "3"], "c": ["4"], "d": ["5"]}
    latents = {name: np.array(own, float)[:, None] for name, own in texts.items()}
    teams = plugging._teams(texts, latents, [], np.random.default_rng(0))
    found = {"".join(own): sorted(np.concat(others).ravel()) for own, others in teams}
    assert found == {"cd": [1, 2, 2, 3], "a": [3, 4, 5], "b": [1, 4, 5]}


def test_an_augmented_table_is_augmented_again_from_its_real_rows_alone():
    real = [*((t, "card") for t in CARDS[:8]), *((t, "fee") for t in FEES[:8])]
    tiny.write_table("0.csv", real)
    cli.main(["augment", "0.csv", "--per-label", "3", "--with-inputs", "--out", "1.csv"])
    again = "augment 1.csv --up-to 13 --with-inputs --keep model --out 2.jsonl"
    cli.main(again.split())
    rows, first = records("2.jsonl"), ppvae.read_table("1.csv")
    assert list(rows[0]) == ["text", "label", "generated", "confidence"]
    assert [row["generated"] for row in rows] == [False] * 16 + [True] * 10
    texts = [row["text"] for row in rows]
    assert texts[:22] == first.texts and len(set(texts)) == 26
    assert Store.open("model").facts()["example_texts_kept"] == {"card": 8, "fee": 8}
    assert ppvae.evaluate(ppvae.read_table("2.jsonl"), first)["real"]["rows"] == 16
    tiny.write_table("new.csv", [(*row, True) for row in real], ("text", "label", "generated"))
    with pytest.raises(ppvae.UserError, match=r"All rows of new\.csv are generated"):
        ppvae.augment(ppvae.read_table("new.csv"), 1)


def test_a_datasets_numbers_are_read_by_their_names_and_come_back_with_them(monkeypatch):
    class Dataset:
        """As much of one as we use."""

        def __init__(self, table):
            self.table, self.column_names = table, table.column_names

        def with_format(self, form):
            return {"arrow": self.table}[form]

    names = ["card_arrival", "NA"]
    features = {
        b"huggingface": json.dumps({"info": {"features": {"label": {"names": names}}}}).encode()
    }
    columns = dict(text=CARDS[:8] + FEES[:9], label=[0] * 8 + [1] * 8 + [-1])
    given = Dataset(pyarrow.table(columns, metadata=features))
    made = ppvae.augment(given, 2, keep="model", with_inputs=True)
    assert list(made.texts) == [0, 1] and set(ppvae.load("model").conditions) == set(names)
    assert list(ppvae.evaluate(made, given)["labels"]) == names
    monkeypatch.setitem(sys.modules, "datasets", types.SimpleNamespace(Dataset=Dataset))
    back = made.to_dataset().table
    assert back["label"].to_pylist()[16:] == [-1, 0, 0, 1, 1] and back.schema.metadata == features
    monkeypatch.setitem(sys.modules, "pandas", None)
    with pytest.raises(ppvae.UserError, match="pip install pandas"):
        made.to_pandas()


def test_evaluate_names_the_labels_that_need_a_look(capsys):
    rng = random.Random(0)

    def rows(word, count=30):
        return [f"{word} {' '.join(rng.sample(tiny.THINGS, 5))}" for _ in range(count)]

    real = {name: rows(name) for name in ("good", "swapped", "copied", "dull", "odd")}
    new = dict(GOOD=rows("good"), swapped=rows("good"), copied=real["copied"], new=rows("new"))
    new |= dict(dull=rows("dull", 1) * 30, odd=rows("well um odd"))
    flagged = [(text, name, True) for name, texts in new.items() for text in texts]
    tiny.write_table(
        "new.csv", [("Given", "good", False), *flagged], ("text", "label", "generated")
    )
    tiny.write_table("real.csv", [(t, n) for n in real for t in real[n]], ("ask", "about"))
    command = ["evaluate", "new.csv", "--real", "real.csv", "--text-column", "ask"]
    cli.main([*command, "--json"])
    found = json.loads(capsys.readouterr().out)
    labels = found["labels"]
    assert (found["rows"], found["on_label"], found["real"]["on_label"]) == (180, 0.8, 1)
    assert (labels["copied"]["near_copies"], labels["copied"]["detectable"]) == (1, 0.5)
    assert {name: row["look"][:1] for name, row in labels.items()} == {
        "good": [],
        "swapped": ["often off label"],
        "copied": ["many near-copies"],
        "new": ["no real rows"],
        "dull": ["little variety"],
        "odd": ["easy to tell from real rows"],
    }
    cli.main(command)
    assert "Look at swapped: often off label" in capsys.readouterr().out
    assert ppvae.evaluate({"a": ["x"]}, {"a": ["y"]})["on_label"] is None
    assert ppvae.evaluate({"a": ["x y"] * 10}, {"a": ["y z"] * 10})["detectable"] is None
    assert ppvae.evaluate({1: ["x"]}, {1.0: ["y"]})["labels"]["1.0"]["real"]["rows"] == 1


def test_evaluate_names_a_label_whose_openings_or_subjects_are_bunched():
    real = {name: [f"{thing} is what card {name}" for thing in tiny.THINGS] for name in "abc"}
    new = {name: [f"{thing} as card here" for thing in tiny.THINGS] for name in real}
    new["a"][1:] = [f"Show me, {text}" for text in new["a"][1:]]
    new["b"][1:] = [f"{text} for Pizza" for text in new["b"][1:]]
    labels = ppvae.evaluate(new, real)["labels"]
    assert [[why for why in labels[name]["look"] if "bunched" in why] for name in real] == [
        ['bunched openings ("show me" in 88%, against 0% of real rows)'],
        ['bunched subjects ("pizza" in 88%, against 0% of real rows)'],
        [],
    ]


@pytest.mark.parametrize(("labels", "after", "verdict"), [("ab", 1, "help"), ("ba", 0, "hurt")])
def test_evaluate_tests_on_unseen_rows_of_known_labels(labels, after, verdict, capsys):
    real = [("where is it", "a"), ("why is it", "a"), ("they want that", "b")]
    test = [(f"{word} {n}", name) for word, name in (("card", "A"), ("fee", "b")) for n in range(9)]
    unfair = [("Where is it?", "a"), ("Fee", "b"), ("a loan", "loans"), ("no label", "")]
    tiny.write_table("real.csv", real)
    tiny.write_table("new.csv", list(zip(["card", "fee"], labels, strict=True)) * 5)
    tiny.write_table("test.csv", test + unfair)
    command = ["evaluate", "new.csv", "--real", "real.csv", "--encoder=all-MiniLM-L6-v2", "--test"]
    cli.main([*command, "test.csv", "--json"])
    found = json.loads(capsys.readouterr().out)["test"]
    assert (found["tfidf"]["before"], found["tfidf"]["after"], found["rows"]) == (0.5, after, 18)
    assert found["embeddings"]["after"] == after
    assert found["left_out"] == {"other_label": 2, "seen": 2}
    assert found["unknown_labels"] == ["loans"]
    cli.main([*command, "test.csv"])
    assert re.search(rf"TF-IDF.* 50.0%.* {after:.1%}.* {verdict}", capsys.readouterr().out)
    with pytest.raises(SystemExit, match="2"):
        cli.main([*command, "real.csv"])
    assert "no row to test on: 3 that the real" in capsys.readouterr().err


@pytest.mark.parametrize("rows", [12, 300])
def test_the_interval_holds_the_true_change_95_times_in_100(rows):
    draws = np.random.default_rng(0).random((1_000, rows))
    found = [usefulness.change(each < 0.7, (each > 0.05) & (each < 0.85)) for each in draws]
    held = np.mean([low <= 0.1 <= high for low, high in (each["interval"] for each in found)])
    assert 0.93 < held < (0.97 if rows > 100 else 1)
