"""`ppvae serve`: its routes and its record, with real learning. test_page.py has the browser."""

import asyncio
import concurrent.futures
import io
import itertools
import json
import os
import pathlib
import random
import shutil
import signal
import subprocess
import sys
import types
import urllib.request

import openpyxl
import pytest
from fastapi.testclient import TestClient
from starlette.requests import ClientDisconnect

import ppvae_jax as ppvae
from ppvae_jax.runtime import signals
from ppvae_jax.storage.reviews import Review, Row, StaleError
from ppvae_jax.tools import cli
from ppvae_jax.tools.review import feedback, refusals, server, worker
from ppvae_jax.tools.review.reviewer import Reviewer
from ppvae_jax.tools.review.server import make_app
from ppvae_jax.tools.review.worker import Worker
from tests import disk, tiny

pytestmark = pytest.mark.usefixtures("one_device", "recombiner")
ROWS = random.Random(0).sample(tiny.intents(), 40)
HOSTILE = '=1+1 <img src=x onerror="document.title=1">'
DECISION = "text", "label", "verdict"
STRANGER = {"Authorization": ""}


class Client(TestClient):
    def __init__(self, model):
        self.reviewer, owner = Reviewer(str(model)), {"Authorization": "token secret"}
        super().__init__(make_app(self.reviewer, "secret"), "http://127.0.0.1:8642", headers=owner)

    def rows(self):
        return self.get("/api/review").json()["rows"]

    def write(self, n, *labels):
        """The new rows."""
        before = len(self.rows())
        self.post("/api/rows", json={"n": n, "labels": labels}).raise_for_status()
        return self.rows()[before:]

    def decide(self, id, **fields):
        (row,) = (row for row in self.rows() if row["id"] == id)
        before = {key: row[key] for key in DECISION}
        return self.patch(
            "/api/rows", json=[{"id": id, "before": before, "after": before | fields}]
        )

    def examples(self, name):
        return self.get("/api/examples", params={"name": name}).json()


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_command_prints_an_address_with_a_private_token_that_outlives_it():
    code = "from ppvae_jax.tools import cli; cli.main()"
    command = [sys.executable, "-c", code, "serve", disk.model_copy(pathlib.Path()), "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            address, token = process.stdout.readline().strip().split("/?token=")
            direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            assert json.load(direct.open(f"{address}/api/review?token={token}"))["rows"] == []
        finally:
            process.kill()
    assert len(token) >= 32 and server._token() == token
    assert os.stat(os.path.expanduser(server._TOKEN)).st_mode & 0o077 == 0


def test_decisions_shape_the_next_rows_and_the_commands_and_can_be_undone(capsys):
    tiny.write_table("in.csv", [*ROWS, ROWS[0]])
    client = Client("english")
    client.post("/api/files?name=in.csv&sheet=", content=pathlib.Path("in.csv").read_bytes())
    (note,) = client.get("/api/review").json()["notes"]["lines"]
    assert note == "Examples left out, as repeats, too long or too many: 1."

    first = client.write(10)
    for row in first:
        client.decide(row["id"], verdict="rejected" if "abroad" in row["text"] else "kept")
    example = client.examples(first[1]["label"])[0]
    client.decide(first[1]["id"], text=example, verdict="kept")
    second = client.write(10)
    assert sum("abroad" in row["text"] for row in first) >= 4 and len(second) == 20
    assert not any("abroad" in row["text"] for row in second)
    cli.main(["generate", "english-reviewed", "-c", "fees", "-n", "30", "--seed", "3"])
    printed = capsys.readouterr().out.splitlines()
    assert not any("abroad" in text for text in printed)
    asked = {"condition": "fees", "n": 30, "seed": 3}
    assert client.post("/api/generate", json=asked).json() == {"texts": printed}
    for answer in (
        client.post("/api/generate", json=asked, headers=STRANGER),
        client.post("/api/score", json={"texts": ["A fee."]}, headers=STRANGER),
        client.get("/api/conditions", headers=STRANGER),
    ):
        assert answer.status_code == 403  # The model now holds a user's texts.

    client.decide(first[0]["id"], text=HOSTILE, verdict="kept")
    sheet = client.get("/api/download?format=xlsx&examples=true").content
    cells = [row[0] for row in openpyxl.load_workbook(io.BytesIO(sheet)).active.iter_rows()]
    assert sorted(cell.value for cell in cells[1:41]) == sorted(text for text, _ in ROWS)
    assert (cells[41].value, cells[41].data_type) == (HOSTILE, "s")

    for row in first:  # The row that was edited into an example does not take that with it.
        client.decide(row["id"], text=row["text"], verdict="unread")
    client.write(1)
    plugins = ppvae.load("english-reviewed")._conditions.all().values()
    assert sorted(t for p in plugins for t in p.prompt.texts) == sorted(text for text, _ in ROWS)
    assert all(plugin.preference is None for plugin in plugins)

    client.decide(first[0]["id"], verdict="rejected")  # With no kept row, it still gets its rows.
    assert len(client.write(5)) == 10

    pathlib.Path("english-reviewed").rename("moved")
    assert client.get("/api/conditions").json() == [] == client.rows()


def test_a_review_of_version_2_opens_whole_and_another_commands_changes_are_taken_up(monkeypatch):
    monkeypatch.setenv("PPVAE_WEIGHTS", str(disk.FIXTURES_2 / "weights"))
    recorded = json.loads((disk.FIXTURES_2 / "recorded.json").read_text("utf-8"))["english"]
    client = Client(shutil.copytree(disk.FIXTURES_2 / "english", "m"))
    client.post("/api/load")
    assert [[row[key] for key in DECISION] for row in client.rows()] == recorded["rows"]
    kept = {text for text, _, verdict in recorded["rows"] if verdict == "kept"}
    assert {*client.examples("fees")} == {*recorded["plugins"]["fees"]["texts"]} - kept

    def plug(*texts):
        pathlib.Path("fees.txt").write_text("\n".join(texts))
        cli.main(["plug", "m", "fees.txt", "--force"])

    plug(*(new := ["Why a charge?", "Why a fee?"]))
    client.decide(9, verdict="kept")
    client.write(1, "card_arrival")
    assert client.examples("fees") == new

    def overtaken(*arguments, teach=feedback.teach):
        plug("Why a price?")
        return teach(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(feedback, "teach", overtaken)
        answer = client.post("/api/labels", json={"name": "fees", "examples": ["Why a cost?"]})
    assert "Another command has changed 'fees'" in answer.json()["detail"]

    def stopped(*arguments, teach=feedback.teach):
        signals.ASKED.append(signal.SIGINT)
        teach(*arguments)
        raise AssertionError("It trained to the end.")

    monkeypatch.setattr(feedback, "teach", stopped)
    answer = client.post("/api/labels", json={"name": "fees", "examples": ["Why a cost?"]})
    assert "Stopped while learning" in answer.json()["detail"]

    client.patch("/api/labels?name=fees", json={"name": "Fees"})
    assert client.examples("Fees") == ["Why a price?"]
    assert {row["label"] for row in client.rows()} == {"card_arrival", "Fees"}
    client.delete("/api/labels?name=Fees")
    assert "fee" not in pathlib.Path("m/review.jsonl").read_text().lower()


def test_programs_get_their_answers_and_mistakes_get_a_reason(tmp_path, monkeypatch):
    monkeypatch.setattr(refusals, "MAX_BYTES", 1_000)
    model = disk.model_copy(tmp_path, "scratch")
    with Client(model) as client, concurrent.futures.ThreadPoolExecutor(16) as clients:

        def generate(headers=STRANGER, **asked):
            return client.post("/api/generate", json={"condition": "fees"} | asked, headers=headers)

        loaded, texts = ppvae.load(model), [text for text, _ in ROWS[:3]]
        assert client.get("/api/conditions", headers=STRANGER).json() == loaded.conditions
        answers = clients.map(lambda seed: generate(seed=seed).json()["texts"], range(16))
        assert list(answers) == [loaded.generate("fees", seed=seed) for seed in range(16)]
        scores = client.post("/api/score", json={"texts": texts}, headers=STRANGER).json()
        assert scores == {"scores": [score._asdict() for score in loaded.score(texts)]}

        label = {"name": "fees", "examples": ["One more."]}
        row = {"text": "A.", "label": "fees", "verdict": "kept"}
        change = {"id": 1, "before": row, "after": row}
        for answer, code, reason in (
            (generate(condition="feet"), 400, "no condition 'feet'"),
            (generate(seed=-1), 400, "seed is -1"),
            (generate(n=10_001), 422, "The n should be less than or equal to 10000."),
            (generate(count=3), 422, "not permitted: count."),
            (generate({"Host": "example.com"}), 403, "127.0.0.1"),
            (generate({"Origin": "http://127.0.0.1:1"}), 403, "other site"),
            (client.post("/api/score", json={"texts": "A."}), 422, "texts should be a valid list"),
            (client.get("/api/review", headers={"Sec-Fetch-Site": "cross-site"}), 403, "site"),
            (client.get("/api/review", headers=STRANGER), 403, "token"),
            (client.get("/api/download?token=é", headers=STRANGER), 403, "token"),
            (client.delete("/api/labels?name=fees", headers=STRANGER), 403, "token"),
            (client.post("/api/files?name=a.txt", content=b"a" * 1_001), 413, "1,000 bytes"),
            (client.post("/api/files?name=a.txt&mode=x"), 422, "The mode should be 'add'"),
            (client.post("/api/files/read?name=+"), 422, "The name is blank."),
            (client.post("/api/files/read?name=a&label=+"), 422, "The label is blank."),
            (client.post("/api/files/read?name=" + "a" * 2_001), 422, "at most 2000"),
            (client.post("/api/files/read?name=a&sheet=&encoding=x", content="A"), 400, "'x'"),
            (client.post("/api/files", params={"name": __file__}), 400, "has no texts"),
            (client.patch("/api/rows", json=[change]), 409, "no longer there"),
            (client.post("/api/labels", json={"name": " "}), 422, "The name is blank."),
            (client.post("/api/labels", json=label), 400, "would replace them"),
            (client.patch("/api/labels?name=card_arrival", json={"name": "FEES"}), 400, "already"),
        ):
            assert reason in answer.json()["detail"] and answer.status_code == code
        assert "/api/generate" in client.get("/openapi.json").json()["paths"]
        assert not (model / "review.jsonl").exists()  # Programs that only ask change nothing.

        # A plugin that has not kept its examples cannot be trained again, but gains a preference.
        client.decide(client.write(2, "fees")[0]["id"], verdict="rejected")
        client.write(1, "fees")
        assert client.delete("/api/labels?name=card_arrival").is_success
    (plugin,) = ppvae.load(model)._conditions.all().values()
    assert plugin.preference is not None and len(Review(model).rows()) == 3


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("Name them with --text-column.", "Name them with the text column box."),
        ("If so, pass --separator none.", "If so, put none in the separator box."),
        ("If so, pass --separator ','.", "If so, put ',' in the separator box."),
        ("Or pass --label-separator none.", "Or put none in the label separator box."),
        ("It has no sheet. --sheet takes: a, b.", "It has no sheet. The sheet box takes: a, b."),
        ("It is there. Pass --force to replace it. Or not.", "It is there. Or not."),
    ],
)
def test_the_pages_messages_name_no_flag(message, expected):
    assert refusals.for_the_page(message) == expected


def test_the_time_left_never_rises(monkeypatch):
    clock = iter([50, 52, 60, 61, 62])
    monkeypatch.setattr(worker, "time", types.SimpleNamespace(monotonic=clock.__next__))
    writing = worker.Status("write", 10)
    left = [writing.advance(rows) or writing.seconds_left for rows in (1, 1, 1, 0, 4)]
    assert left == [None, 16, 16, 16, 6]


def test_a_client_that_leaves_stops_its_work():
    steps, gone = itertools.count(), iter([False, False, True])
    request = types.SimpleNamespace(is_disconnected=lambda: asyncio.sleep(0, next(gone)))
    with pytest.raises(ClientDisconnect):
        asyncio.run(Worker().drain(request, steps))
    assert next(steps) == 2


def test_a_review_is_shared_outlives_a_torn_line_and_refuses_a_damaged_one(tmp_path):
    one, other, path = Review(tmp_path), Review(tmp_path), tmp_path / "review.jsonl"
    one.add([Row(text, "x", 0.5, "", (text, "x")) for text in "ab"])
    other.start()  # As a second server does, which found no log a moment ago.
    path.write_text(path.read_text() + '{"text": "cut o')
    unread = {"text": "a", "label": "x", "verdict": "unread"}
    kept = unread | {"verdict": "kept"}
    moved = kept | {"label": "y"}
    mark = other.since("")[1]
    other.change({1: (unread, kept)})
    for _ in range(2):  # As when an answer was lost.
        one.change({1: (kept, moved)})
    with pytest.raises(StaleError):  # All or none.
        one.change({2: (unread | {"text": "b"}, kept), 1: (kept, unread)})
    assert other.since(mark)[0] == [Row("a", "y", 0.5, "", ("a", "x"), "kept", 1)]
    assert Review(tmp_path).rows() == one.rows() and one.unlearned() == (["x", "y"], 4)

    first, second, *_ = path.read_text().splitlines()
    rows = second.replace('"b"', "3", 1), second.replace('"id": 2', '"id": []')
    for damaged in (*rows, '{"learned": Infinity}', "[1]", "{"):
        path.write_text(f"{first}\n{damaged}\n")
        with pytest.raises(ppvae.UserError, match="Line 2 of"):
            Review(tmp_path, strict=True).rows()
        Review(tmp_path).forget("x")  # As `unplug` does, which no damage may hinder.
        assert '"x"' not in path.read_text()
