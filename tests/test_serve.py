"""`ppvae serve`: its routes, its record, and the whole job in a browser."""

import asyncio
import concurrent.futures
import contextlib
import io
import itertools
import json
import os
import pathlib
import random
import subprocess
import sys
import types

import openpyxl
import pytest
from fastapi.testclient import TestClient
from selenium.webdriver import Keys
from selenium.webdriver.support.select import Select
from starlette.requests import ClientDisconnect

import ppvae_jax as ppvae
from ppvae_jax.tools import cli
from ppvae_jax.tools.review import schemas
from ppvae_jax.tools.review.app import make_app
from ppvae_jax.tools.review.review import Review, Row
from ppvae_jax.tools.review.reviewer import Reviewer
from ppvae_jax.tools.review.worker import Worker
from tests import disk, tiny
from tests.browser import Browser

pytestmark = pytest.mark.usefixtures("one_device", "recombiner")
ROWS = random.Random(0).sample(tiny.intents(), 40)
HOSTILE = '=1+1 <img src=x onerror="document.title=1">'
_SERVE = """
from ppvae_jax import cli
from ppvae_jax.backbone.english import decoder
from tests import tiny_llama
decoder.Completer = tiny_llama.Recombiner
cli.main()
"""


def client_of(model):
    return TestClient(make_app(Reviewer(model)), "http://127.0.0.1:8642")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@contextlib.contextmanager
def serving(port):
    """The real command, and its address. It ends in kill -9."""
    env = {**os.environ, "JAX_NUM_CPU_DEVICES": "1", "PYTHONPATH": str(tiny.ROOT)}
    command = [sys.executable, "-c", _SERVE, "serve", "--port", port]
    with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield server.stdout.readline().strip()
        finally:
            server.kill()


def test_the_whole_job_in_a_browser_with_a_kill_in_the_middle(tmp_path):
    rows = [(text, label, "ab"[i % 2]) for i, (text, label) in enumerate(ROWS)]
    tiny.write_table("in.csv", rows, ("text", "queue", "agent"))
    with Browser(tmp_path) as page:
        with serving("0") as address:
            page.get(address)
            page.until_it_says("#welcome", "Start with a few examples")
            page.one("#file").send_keys(str(tmp_path / "in.csv"))
            page.until_it_says(".problem", "label column")  # Two columns could be it.
            Select(page.one("[name=label_column]")).select_by_value("queue")
            page.until_it_says(".counts", "card_arrival")
            page.one("#reading .primary").click()
            page.until_it_says("#nothing", "No rows yet")
            page.press("w")
            page.until(lambda: len(page.texts("#rows li")) == 20 and page.texts("#write"))
            first = page.texts("#rows .text")

            page.press("k", "r", "e", " ", HOSTILE, Keys.ENTER)
            page.until(lambda: len(page.texts("#rows .kept")) == 2)
            page.press("l", "fee", Keys.ENTER, "r", "u")
            page.until(lambda: page.texts("[aria-current] .text") == [first[4]])

        page.until_it_says("#notice", "does not answer")
        with serving(address.rpartition(":")[2]):
            page.until(lambda: not page.texts("#notice"))  # By itself.
            page.refresh()
            page.until_it_says("#labels", "fees1 / 11")
            kept = [first[0], f"{first[2]} {HOSTILE}", first[3]]
            assert page.texts(".kept .text") == kept and page.title == "ppvae"
            assert page.texts(".rejected .text") == [first[1]]

            page.press(Keys.RIGHT, "2", "w")  # The first label's unread rows, and more of them.
            page.until(lambda: len(page.texts("#rows li")) == 16 and page.texts("#write"))
            page.press("d", Keys.ENTER)
            page.until((tmp_path / "rows.csv").exists)
    table = ppvae.read_table("rows.csv")
    assert table.by_label() == {"card_arrival": kept[:2], "fees": kept[2:]}
    assert kept[2] in ppvae.load("english-reviewed")._conditions.plugin("fees").brief.texts


def test_decisions_shape_the_next_rows_and_the_commands_and_can_be_undone(capsys):
    tiny.write_table("in.csv", ROWS)
    client = client_of("english")
    assert client.post(
        "/api/files?name=in.csv", content=pathlib.Path("in.csv").read_bytes()
    ).is_success

    def more(n):
        before = client.get("/api/review").json()["rows"]
        assert client.post("/api/rows", json={"n": n}).json() == {"warnings": []}
        return client.get("/api/review").json()["rows"][len(before) :]

    def decide(row, **fields):
        assert client.patch(f"/api/rows/{row['id']}", json=fields).is_success

    first = more(10)
    for row in first:
        decide(row, verdict="rejected" if "abroad" in row["text"] else "kept")
    second = more(10)
    assert sum("abroad" in row["text"] for row in first) >= 4
    assert not any("abroad" in row["text"] for row in second)
    cli.main(["generate", "english-reviewed", "-c", "fees", "-n", "30", "--seed", "3"])
    printed = capsys.readouterr().out.splitlines()
    assert not any("abroad" in text for text in printed)
    asked = {"condition": "fees", "n": 30, "seed": 3}
    assert client.post("/api/generate", json=asked).json() == {"texts": printed}

    decide(first[0], text=HOSTILE, verdict="kept")
    sheet = client.get("/api/download?format=xlsx&examples=true").content
    cells = [row[0] for row in openpyxl.load_workbook(io.BytesIO(sheet)).active.iter_rows()]
    assert sorted(cell.value for cell in cells[1:41]) == sorted(text for text, _ in ROWS)
    assert (cells[41].value, cells[41].data_type) == (HOSTILE, "s")

    for row in first:
        decide(row, verdict="unread")
    more(1)
    plugins = ppvae.load("english-reviewed")._conditions.all().values()
    assert sorted(t for p in plugins for t in p.brief.texts) == sorted(text for text, _ in ROWS)
    assert all(plugin.taste is None for plugin in plugins)

    decide(first[0], verdict="rejected")  # With no kept row, the label still gets its rows.
    more(5)


def test_programs_get_their_answers_and_mistakes_get_a_reason(tmp_path, monkeypatch):
    monkeypatch.setattr(schemas, "MAX_BYTES", 1_000)
    model = disk.model_copy(tmp_path, "scratch")
    with client_of(str(model)) as client, concurrent.futures.ThreadPoolExecutor(16) as clients:

        def generate(headers=None, **asked):
            return client.post("/api/generate", json={"condition": "fees"} | asked, headers=headers)

        loaded = ppvae.load(model)
        assert client.get("/api/conditions").json() == loaded.conditions
        answers = clients.map(lambda seed: generate(seed=seed).json()["texts"], range(16))
        assert list(answers) == [loaded.generate("fees", seed=seed) for seed in range(16)]

        lesson = {"name": "fees", "examples": ["One more."]}
        for answer, status, reason in (
            (generate(condition="feet"), 400, "no condition 'feet'"),
            (generate(seed=-1), 400, "seed is -1"),
            (generate(n=10_001), 422, "less than or equal to 10000"),
            (generate(count=3), 422, "count"),
            (generate({"Host": "example.com"}), 403, "127.0.0.1"),
            (generate({"Origin": "http://127.0.0.1:1"}), 403, "other site"),
            (client.get("/api/review", headers={"Sec-Fetch-Site": "cross-site"}), 403, "site"),
            (client.post("/api/files?name=a.txt", content=b"a" * 1_001), 413, "1,000 bytes"),
            (client.post("/api/files", params={"name": __file__}), 400, "has no texts"),
            (client.patch("/api/rows/1", json={"verdict": "kept"}), 400, "no row 1"),
            (client.patch("/api/rows/1", json={"text": " "}), 422, "blank"),
            (client.post("/api/labels", json=lesson), 400, "would replace them"),
        ):
            assert reason in answer.json()["detail"] and answer.status_code == status
        assert "/api/generate" in client.get("/openapi.json").json()["paths"]
        assert not (model / "review.jsonl").exists()  # Programs that only ask change nothing.

        # A plugin that has not kept its examples cannot be trained again, but gains a taste.
        client.post("/api/rows", json={"n": 2, "labels": ["fees"]})
        client.patch("/api/rows/1", json={"verdict": "rejected"})
        client.post("/api/rows", json={"n": 1, "labels": ["fees"]})
        assert client.delete("/api/labels?name=card_arrival").is_success
    (plugin,) = ppvae.load(model)._conditions.all().values()
    assert plugin.taste is not None and len(Review(model).rows()) == 3


def test_a_client_that_leaves_stops_its_work():
    steps, gone = itertools.count(), iter([False, False, True])
    request = types.SimpleNamespace(is_disconnected=lambda: asyncio.sleep(0, next(gone)))
    with pytest.raises(ClientDisconnect):
        asyncio.run(Worker().drain(request, steps))
    assert next(steps) == 2


def test_a_review_is_shared_outlives_a_torn_line_and_refuses_a_damaged_one(tmp_path):
    one, other, path = Review(tmp_path), Review(tmp_path), tmp_path / "review.jsonl"
    one.add([Row(text, "x", 0.5, "", (text, "x")) for text in "ab"])
    path.write_text(path.read_text() + '{"text": "cut o')
    other.change(1, verdict="kept")
    one.change(1, label="y")
    assert [row[:2] for row in other.rows(since=2)] == [("a", "y")]
    assert Review(tmp_path).rows() == one.rows() and one.unlearned() == (["x", "y"], 4)

    lines = path.read_text().splitlines()
    lines[1] = json.dumps(json.loads(lines[1]) | {"text": 3})
    path.write_text("\n".join(lines))
    with pytest.raises(ppvae.UserError, match="Line 2 of"):
        Review(tmp_path).rows()
