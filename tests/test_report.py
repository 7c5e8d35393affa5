"""report.html is whole, needs nothing from outside, and keeps text as text."""

import base64
import csv
import html.parser
import json
from xml.etree import ElementTree

import numpy as np
import pytest

from ppvae_jax.experiment.report import page, paper
from ppvae_jax.experiment.report.tables import Passage

HOSTILE = "</pre><script>$x_$ & \"'"


class Page(html.parser.HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(source)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data

    def pictures(self):
        """The words in each."""
        sources = [attributes["src"] for tag, attributes in self.tags if tag == "img"]
        svgs = [base64.b64decode(s.removeprefix("data:image/svg+xml;base64,")) for s in sources]
        return ["".join(ElementTree.fromstring(svg).itertext()) for svg in svgs]


@pytest.fixture
def results(finished):
    return json.loads((finished.workdir / "results.json").read_text())


def test_a_runs_report_has_every_part_and_links_nowhere(finished, results):
    report = Page((finished.workdir / "report.html").read_text())
    links = [a[key] for _, a in report.tags for key in ("href", "src") if key in a]
    assert all(link.startswith(("#", "data:")) for link in links)
    assert all(f"{row['distinct_2']:.3f}" in report.text for row in results["rows"])
    assert "0.848" in report.text and results["environment"]["jax"] in report.text
    assert sum(a.get("class") == "confusion" for _, a in report.tags) == len(results["rows"])
    first = (finished.workdir / "samples/ppvae/long.txt").read_text().split(" .")[0]
    assert first in report.text.lower()
    pictures = report.pictures()
    counts = [sum(word in each for each in pictures) for word in ("Distinct-2", "examples", "loss")]
    assert counts == [2, 4, 3]  # Tasks, conditions, and the backbone with both methods' plugins.


def test_each_plot_is_left_as_a_pdf_with_its_numbers(finished, results):
    pdfs = list(finished.workdir.glob("figures/*.pdf"))
    assert len(pdfs) == len(Page((finished.workdir / "report.html").read_text()).pictures())
    assert all(pdf.read_bytes().startswith(b"%PDF") for pdf in pdfs)
    tables = {
        pdf.stem: list(csv.reader(pdf.with_suffix(".csv").read_text("utf-8-sig").splitlines()))
        for pdf in pdfs
    }
    assert tables["diversity-length"][0] == ["method", "distinct_2", "accuracy"]
    for row in results["rows"]:
        point = [row["method"], str(row["distinct_2"]), str(row["accuracy"])]
        assert point in tables[f"diversity-{row['task']}"]
    assert [row[0] for row in tables["latents-long"]].count("examples") == 30
    assert tables["loss-backbone"][-1][:2] == ["dev", "200"]


def test_names_and_sentences_stay_text(results, tmp_path):
    row = {**results["rows"][0], "task": HOSTILE, "confusion": {HOSTILE: {HOSTILE: 1.0}}}
    results.update(rows=[row], judge_accuracy={HOSTILE: 1.0}, environment={"cpu": HOSTILE})
    results["config"].update(tasks={HOSTILE: {"conditions": [HOSTILE]}})
    results["config"]["data"].update(name=HOSTILE, examples=HOSTILE)
    cloud = np.random.default_rng(0).normal(size=(9, 2))
    exhibits = page.Exhibits(
        {"ours": {HOSTILE: Passage(["a <script>"], [("<script>", HOSTILE)])}},
        {HOSTILE: {"corpus": cloud, "examples": cloud[:3], "samples": cloud[3:]}},
        "ours",
        {HOSTILE: [[{"step": 1, f"loss/{HOSTILE}": 1.0, "loss/b": 2.0}]]},
    )
    page.write(tmp_path, results, exhibits)
    assert len(list(tmp_path.glob("figures/*.pdf"))) == 3
    report = Page((tmp_path / "report.html").read_text())
    assert "script" not in [tag for tag, _ in report.tags]
    assert "A <script>" in report.text and HOSTILE in report.text
    assert [HOSTILE in picture for picture in report.pictures()] == [True] * 3


def test_the_latent_plane_parts_conditions_whatever_the_corpus_varies_in():
    rng = np.random.default_rng(0)
    corpus = rng.normal(size=(500, 4)) * [1, 9, 1, 3]
    first, second = page.plane(corpus, [corpus + np.eye(4)[2], corpus - np.eye(4)[2]]).T
    assert abs(first[2]) > 0.99 and abs(second[1]) > 0.99


def test_the_papers_figures_stand_only_beside_what_it_measured():
    row = {"task": "sentiment", "method": "ppvae", "accuracy": 0.5}
    assert paper.figures("yelp", row)["accuracy"] == 0.8484
    assert paper.figures("news", row) == paper.figures("yelp", {**row, "method": "ours"}) == {}
    swept = {**row, "setting": "beta", "value": 2.0, "conditions": {"long": {}}}
    assert paper.figures("yelp", swept)["distinct_2"] == 0.1629
    assert paper.figures("yelp", {**swept, "conditions": {"short": {}}}) == {}
