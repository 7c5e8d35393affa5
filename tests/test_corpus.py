import collections
import pathlib
import signal
import subprocess
import sys
import zipfile

import pytest

from ppvae_jax import config as configs
from ppvae_jax.data import corpora
from ppvae_jax.data.corpus import Row, open_corpus
from ppvae_jax.data.examples import load_examples
from ppvae_jax.data.files import read_lines
from ppvae_jax.errors import UserError
from ppvae_jax.experiment.inputs import gather
from ppvae_jax.validation import validate
from tests import tiny

SPLITS = ("train", "dev", "test")
REPO = pathlib.Path(__file__).parent.parent

OPEN = """
import pathlib, sys
from ppvae_jax.data.corpus import open_corpus
assert "tensorflow_datasets" not in sys.modules
corpus = open_corpus("yelp", sys.argv[1], pathlib.Path(sys.argv[2]), 4)
print(len(list(corpus.read("train"))))
assert "tensorflow" not in sys.modules
"""
DIE_AT_DEV = """
import os, pathlib, signal, sys
from ppvae_jax.data.corpora.yelp import Builder
from ppvae_jax.data.corpus import open_corpus
def sentences(self, split):
    if split == "dev":
        os.kill(os.getpid(), signal.SIGKILL)
    yield ["unfinished"], "negative"
Builder.sentences = sentences
open_corpus("yelp", sys.argv[1], pathlib.Path(sys.argv[2]), 4)
"""


@pytest.fixture
def source(tmp_path):
    folder = tmp_path / "source"
    (folder / "yelp").mkdir(parents=True)
    for split in SPLITS:
        for suffix, word in enumerate(["bad", "good"]):
            lines = [f"{split}  {word} {i} ." for i in range(10)]
            lines += ["again .", "", "again .", "one word too long ."]
            (folder / "yelp" / f"sentiment.{split}.{suffix}").write_text("\n".join(lines))
    return folder


@pytest.fixture
def cache(tmp_path):
    return tmp_path / "cache"


def write_news(source, rows):
    (source / "news").mkdir()
    table = "".join(f"1\t{title}\t\t\t{category}\tstory\t\t\n" for title, category in rows)
    with zipfile.ZipFile(source / "news" / "news+aggregator.zip", "w") as archive:
        archive.writestr("newsCorpora.csv", table)


def published_examples(conditions, source, cache):
    config = configs.defaults()
    config.data.update(name="yelp", examples="paper", dir=source, cache=str(cache))
    config.tasks = {"any": configs.task(conditions, gamma=0.0)}
    return load_examples(config, None, seed=0)


def start(script, source, cache):
    command = [sys.executable, "-c", script, source, cache]
    pipe = subprocess.PIPE
    return subprocess.Popen(command, cwd=REPO, stdout=pipe, stderr=pipe, text=True)


def test_yelp_keeps_its_splits_and_repeats_and_drops_long_lines(source, cache, monkeypatch):
    monkeypatch.setattr("ppvae_jax.data.builder._RECORDS_PER_READ", 7)
    corpus = open_corpus("yelp", str(source), cache, 4)
    for split in SPLITS:
        expected = [
            Row(text, label)
            for word, label in [("bad", "negative"), ("good", "positive")]
            for text in [f"{split} {word} {i} ." for i in range(10)] + ["again ."] * 2
        ]
        assert sorted(corpus.read(split)) == sorted(expected)
        assert corpus.size(split) == len(expected)


def test_the_order_is_a_fixed_shuffle(source, cache):
    rows = open_corpus("yelp", str(source), cache, 4).read("train")
    assert "".join(row.label[0] for row in rows) == "npppppnpppnnppnnpnnpnnnn"


def test_the_fingerprint_follows_content_and_word_limit_but_not_place(source, cache):
    first = open_corpus("yelp", str(source), cache, 4)
    moved = source.rename(source.with_name("moved"))
    assert open_corpus("yelp", str(moved), cache, 4).fingerprint == first.fingerprint

    longer = open_corpus("yelp", str(moved), cache, 5)
    (moved / "yelp" / "sentiment.dev.1").write_text("new .")
    edited = open_corpus("yelp", str(moved), cache, 4)
    assert len({first.fingerprint, longer.fingerprint, edited.fingerprint}) == 3
    assert [corpus.size("dev") for corpus in (first, longer, edited)] == [24, 26, 13]


def test_news_is_tokenised_filtered_and_split_by_text(source, cache):
    rows = [(f"Bank's Rate: {i}", "b") for i in range(500)]
    rows += [(f"BANK'S RATE : {i}", "e") for i in range(500)]
    rows += [('"Flu spreads', "m"), ("New phone", "t"), ("One two three four five six", "b")]
    write_news(source, rows)
    corpus = open_corpus("news", str(source), cache, 5)

    everything = [row for split in SPLITS for row in corpus.read(split)]
    labels = collections.Counter(row.label for row in everything)
    assert labels == {"business": 500, "entertainment": 500, "health": 1}
    assert {("bank 's rate : 7", "business"), ("`` flu spreads", "health")} <= set(everything)
    assert sum(len({row.text for row in corpus.read(split)}) for split in SPLITS) == 501
    assert [corpus.size(split) for split in SPLITS] == pytest.approx([850, 80, 70], abs=30)


def test_the_builder_and_the_config_in_the_docs_add_a_corpus(tmp_path, cache, monkeypatch, request):
    builder, config_text = tiny.blocks("data.md", "python")
    for folder in ("corpora", "quotes"):
        (tmp_path / folder).mkdir()
    (tmp_path / "corpora/quotes.py").write_text(builder)
    (tmp_path / "config.py").write_text(config_text)
    for split in SPLITS:
        (tmp_path / f"quotes/{split}.tsv").write_text(f"grim\tIt's {split}.\nhopeful\tNot yet!\n")
    monkeypatch.setattr(corpora, "__path__", [*corpora.__path__, str(tmp_path / "corpora")])
    request.addfinalizer(lambda: sys.modules.pop(f"{corpora.__name__}.quotes", None))
    config = configs.load(tmp_path / "config.py")
    config.data.update(dir=str(tmp_path), cache=str(cache))
    validate(config)
    inputs = gather(config)
    assert sorted(inputs.corpus.read("dev")) == [("it 's dev .", "grim"), ("not yet !", "hopeful")]
    assert inputs.examples == {0: {"grim": ["it 's test ."], "hopeful": ["not yet !"]}}


def test_two_processes_prepare_once_and_quietly(source, cache):
    processes = [start(OPEN, source, cache) for _ in range(2)]
    outs, errs = zip(*(process.communicate() for process in processes), strict=True)
    assert [process.returncode for process in processes] == [0, 0], errs
    assert outs == ("24\n", "24\n")
    (progress,) = "".join(errs).splitlines()
    assert progress.startswith("Preparing the yelp corpus")


def test_a_killed_preparation_is_redone(source, cache):
    process = start(DIE_AT_DEV, source, cache)
    process.communicate()
    assert process.returncode == -signal.SIGKILL
    assert open_corpus("yelp", str(source), cache, 4).size("train") == 24
    assert len(list(cache.rglob("*train.array_record*"))) == 1


def test_mistakes_name_their_cause(source, cache):
    with pytest.raises(UserError, match=r"no corpus named 'yolp'.*news, .*yelp"):
        open_corpus("yolp", str(source), cache, 4)
    with pytest.raises(UserError, match=r"no folder .*nowhere"):
        open_corpus("yelp", str(source / "nowhere"), cache, 4)
    with pytest.raises(UserError, match="no train sentence of at most 1 words"):
        open_corpus("yelp", str(source), cache, 1)
    with pytest.raises(UserError, match=r"config\.data\.cache"):
        open_corpus("yelp", str(source), source / "yelp" / "sentiment.dev.0", 4)
    with pytest.raises(UserError, match=r"no folder .*news with news\+aggregator\.zip"):
        open_corpus("news", str(source), cache, 4)

    (source / "news").mkdir()
    (source / "news" / "news+aggregator.zip").write_text("<html>")
    with pytest.raises(UserError, match="not a whole zip file"):
        open_corpus("news", str(source), cache, 4)


def test_a_missing_array_record_is_named(source, cache, monkeypatch):
    monkeypatch.setitem(sys.modules, "array_record", None)  # As if it were not installed.
    with pytest.raises(UserError, match="needs the package array-record"):
        open_corpus("yelp", str(source), cache, 4)


def test_published_examples_from_a_folder(source, cache):
    folder = source / "conditions" / "yelp"
    folder.mkdir(parents=True)
    (folder / "short.txt").write_text("wow !\nwow !\n")
    (folder / "long.txt").write_text("\n")

    assert published_examples(["short"], str(source), cache) == {"short": ["wow !"] * 2}
    with pytest.raises(UserError, match="long has no examples"):
        published_examples(["long"], str(source), cache)
    with pytest.raises(UserError, match=r"lacks rude\.txt"):
        published_examples(["short", "rude"], str(source), cache)


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("mark", "encoding"),
    [("", "utf-8"), ("", "cp1252"), *(("\ufeff", e) for e in ["utf-8", "utf-16-le", "utf-16-be"])],
)
def test_read_lines(tmp_path, mark, encoding, end):
    path = tmp_path / "lines.txt"
    path.write_bytes(f"{mark} the café charges €5 for it {end}{end}\t{end}last".encode(encoding))
    assert read_lines(path) == ["the café charges €5 for it", "last"]


@pytest.mark.parametrize("content", [b"PK\x03\x04\x00\x00", b"\x01\x02", b"\xff\xfea"])
def test_read_lines_refuses_what_is_not_text(tmp_path, content):
    path = tmp_path / "lines.txt"
    with pytest.raises(UserError, match="Cannot read"):
        read_lines(path)
    path.write_bytes(content)
    with pytest.raises(UserError, match="Save it as UTF-8"):
        read_lines(path)
