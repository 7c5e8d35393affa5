"""What labelling tools and chatbots export is read rightly, or refused with what could be meant."""

import json

import pytest

from ppvae_jax import UserError
from tests.tables import delimited, pairs, read

TEXTS = [f"{start} my {thing} so late" for start in ("Why is", "Was") for thing in "abcd"]
ROWS = list(zip(TEXTS, ["fee"] * 4 + ["card"] * 4, strict=True))
GROUPS = {"fee": TEXTS[:4], "card": TEXTS[4:]}


def each(form):
    return [form(text, label) for text, label in ROWS]


def intents(name, key, form=str):
    return [{name: label, key: list(map(form, texts))} for label, texts in GROUPS.items()]


def pieces(text):
    return [{"text": text[:4], "own": False}, {"text": text[4:], "own": True}]


def chat(text, label):
    turns = {"system": "Name the desk.", "user": text, "assistant": label}
    return {"messages": [{"role": role, "content": said} for role, said in turns.items()]}


OBJECTS = intents("intent", "examples", lambda text: {"text": text})
TASKS = each(lambda t, x: {"data": {"text": t}, "notes": [{"by": 1, "result": [{"picks": [x]}]}]})


@pytest.mark.parametrize(
    "value",
    [
        {"intents": OBJECTS},
        {"about": {"version": 1}, "bot": {"name": "Desk", "intents": intents("name", "samples")}},
        {"model": {"language": {"call": "the desk", "intents": intents("name", "samples")}}},
        {"nlu": {"rows": each(lambda t, x: {"text": t, "intent": x}), "synonyms": [{"v": 1}]}},
        {"intents": [{"name": "fee"}], "utterances": each(lambda t, x: {"text": t, "intent": x})},
        intents("name", "phrases", lambda text: {"parts": pieces(text)}),
        each(lambda t, x: {"data": {"text": t, "label": x}, "guess": {"label": "no"}}),
        each(lambda t, x: {"text": t.split(), "label": x}),
        each(lambda t, x: {"data": pieces(t), "label": x}),
        each(lambda t, x: {"text": t, "label": x, "spans": [{"text": "my", "label": "WHO"}]}),
        each(lambda t, x: {"text": t, "label": {"fee": x == "fee", "card": x == "card"}}),
    ],
    ids=range(11),
)
def test_nested_json_that_is_plain(tmp_path, value):
    assert pairs(read(tmp_path, "t.json", json.dumps(value))) == ROWS


@pytest.mark.parametrize(
    ("value", "text", "label"),
    [
        (TASKS, "data.text", "notes.result.picks"),
        (each(chat), "messages.user.content", "messages.assistant.content"),
        (
            {"intents": OBJECTS, "others": [{"text": "Sing"}]},
            "intents.examples.text",
            "intents.intent",
        ),
        (
            each(lambda t, x: {"text": t, "cats": {k: float(k == x) for k in GROUPS}}),
            "text",
            "cats",
        ),
        (each(lambda t, x: {"text": t, "label": [{"name": x}]}), "text", "label.name"),
        (each(lambda t, x: {"ask": t, "k": x, "meta": {"comment": f"On {t}"}}), "ask", "k"),
    ],
    ids=range(6),
)
def test_other_nested_json_is_refused_with_paths_that_the_flags_take(tmp_path, value, text, label):
    with pytest.raises(UserError, match="Cannot tell which column") as refusal:
        read(tmp_path, "t.json", json.dumps(value))
    assert text in str(refusal.value) and label in str(refusal.value)
    found = read(tmp_path, "t.json", json.dumps(value), text_column=text, label_column=label)
    assert pairs(found) == ROWS


@pytest.mark.parametrize(
    ("flag", "column"),
    [
        *(("text_column", name) for name in ("data", "id", "seen")),
        *(("label_column", name) for name in ("data", "empty", "spans", "scores")),
    ],
)
def test_a_named_column_gives_texts_or_labels_or_is_refused(tmp_path, flag, column):
    rest = dict(id=7, seen=False, empty=[], spans=[[0, 3, "WHO"]], scores={"a": 0.7, "b": 0.3})
    content = json.dumps(each(lambda t, x: {"text": t, "label": x, "data": {"a": t}, **rest}))
    with pytest.raises(UserError, match=f"since '{column}' has none"):
        read(tmp_path, "t.json", content, **{flag: column})
    assert read(tmp_path, "t.json", content, label_column="none").labels is None


def test_a_count_beside_nested_texts_is_not_taken_for_labels(tmp_path):
    content = json.dumps([{"data": pieces(t), "count": i % 2} for i, t in enumerate(TEXTS)])
    with pytest.raises(UserError, match="holds the labels"):
        read(tmp_path, "t.json", content)
    assert read(tmp_path, "t.json", content, label_column="none").texts == TEXTS


@pytest.mark.parametrize("first", ["What did you think?", "customer feedback text", "Your words"])
def test_what_may_head_one_column_is_asked_about(tmp_path, first):
    content = "\n".join([first, *TEXTS])
    with pytest.raises(UserError, match="is the header"):
        read(tmp_path, "t.csv", content)
    assert read(tmp_path, "t.csv", content, text_column=first).texts == TEXTS
    assert read(tmp_path, "t.csv", content, text_column=1).texts == [first, *TEXTS]


def test_a_label_that_was_not_accepted_is_none(tmp_path):
    answers = "accept", "reject", "ignore", "accept"
    rows = [{"text": t, "label": "FEE", "answer": a} for t, a in zip(TEXTS, answers, strict=False)]
    assert read(tmp_path, "t.json", json.dumps(rows)).labels == ["FEE", "", "", "FEE"]


@pytest.mark.parametrize("header", [("text", "label"), ("question", "desk"), ("Anfrage", "Thema")])
@pytest.mark.parametrize("place", [1, 3, 15, 16])
def test_a_header_that_was_sorted_down_is_no_row_and_hides_none(tmp_path, header, place):
    rows = ROWS + [(f"{text} again", label) for text, label in ROWS]
    content = delimited([*rows[:place], header, *rows[place:]])
    if header[0] == "Anfrage":
        with pytest.raises(UserError, match=r"\['Anfrage', 'Thema'\] is the header"):
            read(tmp_path, "t.csv", content)
    named = "Anfrage" if header[0] == "Anfrage" else None
    assert pairs(read(tmp_path, "t.csv", content, text_column=named)) == rows


@pytest.mark.parametrize("comma", [", ", ","])
@pytest.mark.parametrize(
    ("name", "heading"),
    [("t.csv", "Feedback"), ("t.csv", "Customer message"), ("t.csv", "text"), ("t.txt", "review")],
)
def test_the_heading_of_one_column_is_no_row(tmp_path, name, heading, comma):
    texts = [f"{text}{comma}or is it no. {i}?" for i, text in enumerate(TEXTS)]
    assert read(tmp_path, name, "\n".join([heading, *texts])).texts == texts


def test_a_markdown_table_is_read_and_headed_lists_are_refused(tmp_path):
    lines = [f"| {a} | {b} |" for a, b in [("text", "label"), ("---", ":---:"), *ROWS]]
    assert pairs(read(tmp_path, "t.md", "\n".join(lines))) == ROWS
    for heading, mark in ("# {}", "- "), ("{}:", "  - "), ("[{}]", ""):
        lists = (f"\n{mark}".join([heading.format(x), *own]) for x, own in GROUPS.items())
        with pytest.raises(UserError, match="headings over lists"):
            read(tmp_path, "t.txt", "\n".join(lists))


@pytest.mark.parametrize(
    ("cells", "options", "expected", "said"),
    [
        (["a#b", "a", "b"], {}, ["ab", "a", "b"], "--label-separator none"),
        (["a, b", "a, c", "b"], {"label_separator": "none"}, [["a, b"], ["a, c"], "b"], None),
        (["a+b", "c"], {"label_separator": "+"}, ["ab", "c"], None),
        (["C#", "C", "F#"], {}, [["C#"], "C", ["F#"]], None),
        (["a#x", "a#y", "b#x", "b#y"], {}, [["a#x"], ["a#y"], ["b#x"], ["b#y"]], None),
        (["NA", "EU"], {}, [["NA"], ["EU"]], "--missing NA"),
        (["NA", "EU"], {"missing": "na"}, ["", ["EU"]], None),
        (["NA", "EU", ""], {}, ["", ["EU"], ""], "--missing none"),
        (["NA", "0", "1"], {}, ["", "0", "1"], "--missing none"),
        (["NA", "null", "", "a"], {"missing": "none"}, [["NA"], ["null"], "", "a"], None),
    ],
)
def test_a_guess_at_labels_is_said_with_its_flag(tmp_path, cells, options, expected, said):
    content = delimited([("text", "label"), *zip(TEXTS, cells, strict=False)])
    table = read(tmp_path, "t.csv", content, **options)
    assert table.all_labels == list(map(tuple, expected))
    assert said in str(table) if said else not table.warnings


@pytest.mark.parametrize("sign", "½°£é€\u2019²\xd7")
def test_one_sign_of_windows_is_read_as_that_or_asked_about(tmp_path, sign):
    texts = [*TEXTS, f"It is {sign} of it"]
    try:
        assert read(tmp_path, "t.txt", "\n".join(texts).encode("cp1252")).texts == texts
    except UserError as error:
        assert sign in "£\u2019" and "line 9" in str(error) and "--encoding" in str(error)


@pytest.mark.parametrize("others", [1, 9])
def test_mixed_encodings_are_refused_by_line(tmp_path, others):
    content = "A café “so” good\n".encode() + "It cost £5 in the café\n".encode("cp1252") * others
    with pytest.raises(UserError, match=r"at line 2\..*--encoding"):
        read(tmp_path, "t.txt", content)
