"""A random table, in any layout and encoding, reads back equal or is refused."""

import csv
import gzip
import json
import random

import pytest

from ppvae_jax import UserError
from tests.tables import delimited, parquet, read, workbook

WORDS = [
    "my",
    "card",
    "the",
    "fee",
    "was",
    "not",
    "sent",
    "twice",
    "why",
    "is",
    "it",
    "still",
    "late",
    "please",
    "look",
    "text",
    "label",
]
MARKS = ["so,", "well;", '"no"', "it's", '5"', "a|b", "me@example.com", "1,000", "why?", "{name}"]
LABELS = [
    ("spam", "ham"),
    ("0", "1", "2"),
    ("card_lost", "Top up", "ASK:fee"),
    ("None", "+1", "-1"),
]
SENTENCES = {
    "cp1252": "The café by the workshop is a “must”, so I\u2019ll be back",
    "latin-1": "Les vélos sont très légers et déjà prêts à être livrés",
    "mac-roman": "El pedido llegó rápido y sin daños, así que volveré mañana",
    "cp1250": "Przesyłka dotarła późno, więc proszę o zwrot pieniędzy",
    "cp1251": "Посылка пришла поздно, поэтому прошу вернуть деньги",
    "cp1254": "Kargo çok geç geldiği için \u015fimdi param\u0131 geri istiyorum, teşekkürler",
    "gbk": "快递来得太晚了 所以我想要退款",
    "shift-jis": "荷物が遅れたので返金をお願いします",
    **dict.fromkeys(["utf-8", "utf-8-sig", "utf-16", "utf-16-be"], "Zażółć 好 🙂 again"),
}


def lines(pattern):
    return lambda rows: "".join(pattern.format(text=t, label=label) + "\n" for t, label in rows)


def records(rows):
    return [{"text": text, "label": label} for text, label in rows]


def as_json(shape):
    return lambda rows: json.dumps(shape(rows), ensure_ascii=False)


def r_table(separator):
    def write(rows):
        numbered = [("ask", "team"), *((str(i), *row) for i, row in enumerate(rows, 1))]
        options = dict(quoting=csv.QUOTE_ALL, doublequote=False, escapechar="\\")
        return delimited(numbered, separator, **options)

    return write


def rasa(rows):
    return "nlu:\n" + lines('- intent: "{label}"\n  examples: |\n    - {text}')(rows)


HEADER = [("text", "label")]
# These say where each cell ends, so they are never refused.
EXACT = {
    "comma.csv": lambda rows: delimited(HEADER + rows),
    "bare.csv": delimited,
    "pipe.txt": lambda rows: delimited(HEADER + rows, "|"),
    "index.csv": lambda rows: delimited([("", 0, 1), *((i, *row) for i, row in enumerate(rows))]),
    "trailing.csv": lambda rows: delimited((b, a, "", "") for a, b in [("v2", "v1"), *rows]),
    "r.tsv": r_table("\t"),
    "r.txt": r_table(" "),
    "tab.txt": lines("{text}\t{label}"),
    "lines.txt": lambda rows: "\n".join(map(json.dumps, records(rows))),
    "split.json": as_json(lambda rows: {"columns": ["ask", "team"], "data": rows}),
    "index.json": as_json(lambda rows: dict(enumerate(records(rows)))),
    "splits.json": as_json(lambda rows: {"train": rows[:4], "test": rows[4:]}),
    "rasa.yml": rasa,
}
# In these, a text may hold the separator, and no quotes tell.
LOOSE = {
    "semicolon.txt": lines("{text};{label}"),
    "at.txt": lines("{text}@{label}"),
    "first.txt": lines("{label}|{text}"),
    "typed.csv": lambda rows: "text,label\n" + lines("{text},{label}")(rows),
    "spaced.csv": lines("{text}, {label}"),
    "spilled.csv": lambda rows: "label,text\n" + lines("{label},{text}")(rows),
    "unusual.txt": lines("{text} ::: {label}"),
    "fast.txt": lambda rows: lines("__label__{label} {text}")(rows),
}
TABLES = 24  # Of each layout.


def table(seed, sentence):
    draw = random.Random(seed)
    labels, marks = draw.choice(LABELS), draw.sample(MARKS, draw.randint(0, 4))
    rows = []
    for i in range(draw.randint(8, 30)):
        words = [*draw.choices(WORDS + marks, k=draw.randint(2, 7)), sentence, draw.choice(WORDS)]
        rows.append((" ".join(filter(None, words)), labels[i % len(labels)]))
    return rows


@pytest.mark.parametrize("name", [*EXACT, *LOOSE])
def test_a_table_reads_back_equal_or_is_refused(tmp_path, name):
    refused = 0
    for seed in range(TABLES):
        encoding = [*SENTENCES, "ascii", "ascii", "ascii", "ascii"][seed % (len(SENTENCES) + 4)]
        rows = table(f"{name} {seed}", SENTENCES.get(encoding))
        if name == "fast.txt":
            rows = [(text, label.replace(" ", "-")) for text, label in rows]
        content, packed = (EXACT | LOOSE)[name](rows).encode(encoding), seed % 3 == 0
        try:
            found = read(
                tmp_path, name + ".gz" * packed, gzip.compress(content) if packed else content
            )
        except UserError as error:
            assert name in LOOSE and name in str(error), (seed, content)
            refused += 1
        else:
            assert found.labels and list(zip(found.texts, found.labels, strict=True)) == rows, seed
    assert refused < TABLES / 2 or name == "unusual.txt"


@pytest.mark.parametrize("seed", range(4))
def test_the_formats_that_are_not_text(tmp_path, seed):
    rows = table(seed, SENTENCES["utf-8"])
    texts, labels = map(list, zip(*rows, strict=True))
    for content in (parquet(ask=texts, team=labels), gzip.compress(workbook(HEADER + rows))):
        found = read(tmp_path, "t", content)
        assert (found.texts, found.labels, found.encoding) == (texts, labels, None)


TEXTS = [f"Where is my parcel no. {i}" for i in range(12)]
SEVERAL = [("a",), ("a", "b"), ("c",), ("b", "c"), ("b",), ()] * 2


def headed(cell):
    return delimited([("ask", "tags"), *zip(TEXTS, map(cell, SEVERAL), strict=True)])


@pytest.mark.parametrize(
    "content",
    [
        headed(",".join),
        headed("; ".join),
        headed("|".join),
        headed(lambda labels: str(list(labels))),
        "".join(f"{t}\t{','.join(s)}\tid{t[-2:]}\n" for t, s in zip(TEXTS, SEVERAL, strict=True)),
        json.dumps([{"ask": t, "tags": s} for t, s in zip(TEXTS, SEVERAL, strict=True)]),
        parquet(text=TEXTS, labels=SEVERAL),
        "\n".join(
            " ".join([*(f"__label__{label}" for label in labels), text])
            for text, labels in zip(TEXTS, SEVERAL, strict=True)
        ),
        delimited(
            [
                ("id", "comment_text", *"abcd"),
                *(
                    (f"00f{i}9e", TEXTS[i], *(int(label in labels) for label in "abcd"))
                    for i, labels in enumerate(SEVERAL)
                ),
            ]
        ),
    ],
    ids=range(9),
)
def test_several_labels_on_a_row(tmp_path, content):
    found = read(tmp_path, "t", content)
    assert (found.texts, found.all_labels) == (TEXTS, SEVERAL)
    assert found.labels == ["a", "a", "c", "b", "b", ""] * 2
    assert found.by_label()["b"] == [TEXTS[i] for i in (1, 3, 4, 7, 9, 10)]
