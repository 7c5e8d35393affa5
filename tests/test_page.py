"""The page in a browser. The server is real, and the model's learning and writing are stand-ins."""

import collections
import contextlib
import dataclasses
import itertools
import json
import pathlib
import socket
import threading

import openpyxl
import pytest
import uvicorn
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.support.select import Select

import ppvae_jax as ppvae
from ppvae_jax.backbone.published import hub
from ppvae_jax.storage import folders
from ppvae_jax.storage.condition import Condition
from ppvae_jax.storage.reviews import Review, Row
from ppvae_jax.storage.store import Store
from ppvae_jax.tools.review import reviewer
from ppvae_jax.tools.review.server import make_app
from ppvae_jax.training import checks, plugging
from tests import disk, tiny
from tests.browser import Browser

pytestmark = pytest.mark.usefixtures("one_device")
HOSTILE = '=1+1 <img src=x onerror="document.title=1">'
SCRATCH = disk.FIXTURES / "scratch"


def row_of(number, label):
    text = f"Row {number} is {('even', 'odd')[number % 2]}."
    return Row(text, label, number * 37 % 100 / 100, "An example.", (text, label))


class Server:
    """On a thread, and always on the same port. While `go` is clear, the model is busy."""

    def __init__(self, model):
        self.model, self.port, self.go, self.numbers = (
            model,
            0,
            threading.Event(),
            itertools.count(1),
        )
        self.go.set()

    def start(self):
        listener = socket.create_server(("127.0.0.1", self.port))
        self.port, self.reviewer = listener.getsockname()[1], reviewer.Reviewer(str(self.model))
        config = uvicorn.Config(make_app(self.reviewer, "secret"), loop="asyncio", log_config=None)
        self.running = uvicorn.Server(config)
        self.thread = threading.Thread(target=self.running.run, args=([listener],), daemon=True)
        self.thread.start()
        return f"http://127.0.0.1:{self.port}/?token=secret"

    def stop(self):
        self.go.set()
        self.running.should_exit = True
        self.thread.join()

    def plug(self, backbone, examples, described, *_):
        self.go.wait()
        used, plugin = (
            plugging.usable(examples, described),
            Condition.load(Store.open(SCRATCH), "fees"),
        )
        plugins = {name: dataclasses.replace(plugin) for name in used}
        return plugins, {n: checks.Report(len(examples[n]), len(used[n]), 1, 0, ()) for n in used}

    def batches(self, backbone, conditions, review, counts, seed):
        """The first two rows come even while it is busy."""
        for made, label in enumerate(collections.Counter(counts).elements()):
            if made >= 2:
                self.go.wait()
            yield [row_of(next(self.numbers), label)]

    def add_rows(self, count, label="fees"):
        self.reviewer.review.add([row_of(next(self.numbers), label) for _ in range(count)])

    def decided(self):
        """What is on the disk."""
        rows = Review(self.reviewer.folder).rows()
        return {
            row.id: (row.text, row.label, row.verdict) for row in rows if row.verdict != "unread"
        }


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    with Browser(tmp_path_factory.mktemp("downloads")) as browser:
        yield browser


@pytest.fixture
def server(browser, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    server = Server(disk.model_copy(tmp_path))
    monkeypatch.setattr(plugging, "plug", server.plug)
    monkeypatch.setattr(reviewer, "batches", server.batches)
    yield server
    faults = [e["message"] for e in browser.get_log("browser") if e["source"] != "network"]
    browser.get("about:blank")
    server.stop()
    assert not faults


@pytest.fixture
def page(browser, server):
    """With 60 rows of the label fees."""
    address = server.start()
    server.add_rows(60)
    browser.resize(1200, 800)
    browser.get(address)
    browser.until_it_says("#labels", "card_arrival")
    return browser


def drop(page, path):
    page.one("#file").send_keys(str(pathlib.Path(path).absolute()))
    page.until(lambda: page.texts("#reading .problem, #reading .summary") not in ([], [""]))


def learn(page, mode=None):
    if mode:
        page.click(f"#modes [value={mode}]")
    page.click("#reading .primary")


def test_a_stale_change_is_refused_and_said(page, server):
    def in_another_tab(id, text):
        server.reviewer.review.change({id: ({}, {"text": text})})

    page.press("e", " A", Keys.ENTER)
    page.until_it_says(".kept .text", "Row 1 is odd. A")
    page.press("e", " typed in A")
    in_another_tab(1, "First of B.")
    in_another_tab(2, "Second of B.")
    page.until_it_says("#rows .text", "First of B.")
    page.press(Keys.ENTER, "u", "u")
    page.until_it_says("#lost", "which is now “First of B.”")
    assert "keep “Row 2 is even. typed in A”" in page.texts("#lost")[0]
    assert [row.text for row in server.reviewer.review.rows()[:2]] == [
        "First of B.",
        "Second of B.",
    ]


def test_decisions_wait_for_a_server_that_hangs_or_is_down_and_the_browser_asks(page, server):
    assert not page.asks_before_leaving()
    with server.reviewer.review._lock:  # It hangs.
        page.press("k")
        page.until_it_says("#trouble", "Not saved yet: keep “Row 1 is odd.”")
    page.until(lambda: page.texts(".kept .text") and not page.texts("#trouble"))

    server.stop()
    page.press("r", "l", Keys.ENTER, "e", "!", Keys.ENTER, "k", "u")
    page.until_it_says("#trouble", "does not answer")
    assert "reject “Row 2 is even.”, keep “Row 3 is odd.” under card" in page.texts("#trouble")[0]
    assert page.asks_before_leaving() and len(page.texts(".unsaved")) == 4
    server.start()
    page.until(lambda: not page.texts("#trouble, .unsaved"))
    assert list(server.decided().values()) == [
        ("Row 1 is odd.", "fees", "kept"),
        ("Row 2 is even.", "fees", "rejected"),
        ("Row 3 is odd.", "card_arrival", "kept"),
        ("Row 4 is even.!", "fees", "kept"),
    ]
    assert not page.asks_before_leaving()
    page.press("e", "more")
    assert page.asks_before_leaving()


def test_a_tab_starts_afresh_when_its_folder_has_been_moved_away(page, server):
    page.press("k")
    page.until(server.decided)
    server.stop()
    page.press("r")
    server.model.rename("moved")
    disk.model_copy(pathlib.Path())
    Review(server.model).add([row_of(number, "fees") for number in (101, 102)])
    server.start()
    page.until_it_says("#lost", "Not saved: reject “Row 2 is even.”")
    page.until(lambda: page.texts(".unread .text") == ["Row 101 is odd.", "Row 102 is even."])
    page.press("u")
    assert len(page.texts("#rows li")) == 2 and not page.texts(".unsaved") and not server.decided()


def test_only_what_the_reader_sees_is_decided(page, server):
    page.press(Keys.PAGE_DOWN, Keys.PAGE_DOWN)  # From here on, each step scrolls.
    ActionChains(page, duration=0).double_click(page.one("li [data-key=r]")).perform()
    page.execute_script("document.querySelector('#scroller').scrollTop = 0")
    page.press("k")  # This only brings the cursor into sight.
    assert page.texts("[aria-current] .text") == ["Row 1 is odd."]

    page.press("e", " Dropped.")
    page.click(".editor button:last-child")
    page.press("e", " Saved.")
    page.click(".editor .primary")
    page.press("e", f" {HOSTILE}")
    page.click("#folder")
    mark = "return getComputedStyle(arguments[0], '::before').content"
    assert page.execute_script(mark, page.one("[aria-current] .mark")) == '"✎"'
    page.press("k")
    page.until(lambda: len(page.texts(".kept")) == 2)
    assert server.decided() == {
        1: ("Row 1 is odd. Saved.", "fees", "kept"),
        2: (f"Row 2 is even. {HOSTILE}", "fees", "kept"),
        21: ("Row 21 is odd.", "fees", "rejected"),
    }
    assert page.texts(".kept .text")[1].endswith(HOSTILE) and page.title == "ppvae"


def test_many_rows_are_found_sorted_and_decided_at_once_and_a_reload_keeps_the_place(page, server):
    def until_decided(count):
        page.until(lambda: not page.texts(".unsaved") and len(server.decided()) == count)

    page.press("/", "ODD 5", Keys.ENTER)
    assert [int(text.split()[1]) for text in page.texts(".text")] == [
        5,
        15,
        25,
        35,
        45,
        *range(51, 60, 2),
    ]
    page.press("x", "x", "r")
    until_decided(2)
    page.click("#select-unread")
    page.click("#selection [data-key=l]")
    page.press(Keys.ENTER)
    until_decided(10)
    assert [label for _, label, _ in server.decided().values()].count("card_arrival") == 8
    for key, count in (("u", 2), ("y", 10), (Keys.HOME + "n", 9)):
        page.press(key)
        until_decided(count)

    page.press("/", Keys.ESCAPE, Keys.LEFT, "2", "/", "row", Keys.ENTER)
    page.click("#rows li:nth-child(2) input")
    chain = ActionChains(page, duration=0).key_down(Keys.SHIFT)
    chain.click(page.one("#rows li:nth-child(4) input")).key_up(Keys.SHIFT).perform()
    page.click("#selection [data-key=k]")
    until_decided(12)
    Select(page.one("#order")).select_by_visible_text("Least sure first")
    shares = [int(text[:-1]) for text in page.texts(".confidence")]
    assert len(shares) == 48 and shares == sorted(shares)

    page.press(Keys.PAGE_DOWN * 3)
    view = "[aria-pressed=true], [aria-current] .text, .confidence"
    before = page.texts(view)
    page.refresh()
    page.until(lambda: page.texts(view) == before)
    assert page.one("#search").get_property("value") == "row" and "token" not in page.current_url
    page.press("k")  # So it is in sight.
    until_decided(13)


def test_a_second_label_can_be_typed_and_learning_can_be_stopped(page, server):
    server.go.clear()
    page.press("a", "first", Keys.TAB, "One example.", Keys.TAB, Keys.ENTER)
    page.until_it_says("#work", "Learning 1 label")
    page.press("a", "second", Keys.TAB, "Half a")
    server.go.set()
    page.until_it_says("#labels", "first")

    server.go.clear()
    page.press(" sentence.", Keys.TAB, Keys.ENTER)
    page.until_it_says("#work", "Learning 1 label")
    page.press(Keys.ESCAPE)
    page.until_it_says("#work", "Stopping")
    server.go.set()
    page.until_it_says("#notice", "Stopped while learning")
    assert "second" not in server.reviewer.conditions
    page.until(lambda: page.press(Keys.ESCAPE, "a") or page.texts("#typed .problem"))
    assert page.one("#typed textarea").get_property("value") == "Half a sentence."
    page.click("#typed .primary")
    page.until(lambda: "second" in page.texts("#labels .name") and not page.texts("#notice"))


def test_a_batch_outlives_a_double_click_and_a_reload_and_any_tab_can_stop_it(page, server):
    server.go.clear()
    ActionChains(page, duration=0).double_click(page.one("#write")).perform()
    page.until_it_says("#work", "Writing rows: 2 of 20")
    page.refresh()  # It now knows no more than another tab does.
    page.until_it_says("#work", "left")
    page.click("#stop")
    page.until_it_says("#work", "Stopping")
    server.go.set()
    page.until_it_says("#notice", "Stopped. 3 of 20 rows were written.")
    page.until(page.one("#write").is_enabled)
    page.press("w")
    page.until(lambda: len(page.texts("#rows li")) == 83 and not page.texts("#notice, #work"))

    server.go.clear()
    page.until(page.one("#write").is_enabled)
    page.press("w")
    page.until_it_says("#work", "2 of 20")
    folders.unplug(server.model, ["card_arrival"])  # As the command does.
    server.go.set()
    page.until_it_says("#notice", "Another command has changed the model. 2 of 20")
    page.until(lambda: page.texts("#labels .name") == ["All labels", "fees"])


def test_files_are_previewed_and_add_replace_or_start_afresh(page, server):
    pathlib.Path("cat.png").write_bytes((tiny.ROOT / "docs/serve.png").read_bytes())
    drop(page, "cat.png")
    assert page.texts("#reading .problem")[0].startswith("cat.png holds no table")
    page.press(Keys.ESCAPE)

    labels = map(", ".join, itertools.product(("fees", "rates"), ("cards", "loans")))
    tiny.write_table("in.csv", [(f"Is it about {label}?", label) for label in labels])
    drop(page, "in.csv")
    page.until_it_says("#reading .summary", "put none in the label separator box")
    page.click("#reading summary")
    page.one("[name=label_separator]").send_keys("none", Keys.TAB)
    page.until_it_says(".counts li", "fees, cards")
    page.press(Keys.ESCAPE)

    book = openpyxl.Workbook()
    for title, count in (("many", 9), ("few", 3)):
        sheet = book.create_sheet(title)
        sheet.append(["text", "note", "label"])
        for i in range(count):
            sheet.append([f"A text of {title} {i}.", f"A note of {title} {i}.", "a" if i else None])
    book.save("in.xlsx")
    drop(page, "in.xlsx")
    (summary,) = page.texts("#reading .summary")
    assert "1 without a label (left out)" in summary and "--" not in summary
    Select(page.one("[name=sheet]")).select_by_value("few")
    page.until_it_says("#reading table", "A text of few 1.")
    learn(page)
    page.until(lambda: "a" in page.texts("#labels .name"))

    def again(mode, expected):
        page.until(lambda: not page.texts("#work"))
        drop(page, "in.xlsx")
        Select(page.one("[name=text_column]")).select_by_value("note")
        page.until_it_says("#reading table", "A note of many")
        learn(page)  # Nothing is chosen yet.
        assert page.texts("#modes legend") == ["The model has 1 label of this file already"]
        learn(page, mode)
        page.until(lambda: len(server.reviewer.own_examples("a")) == expected)

    again("add", 10)
    again("replace", 8)
    again("afresh", 8)
    page.until_it_says("#notice", f"{server.model}-earlier-1")
    assert page.texts("#labels .name") == ["All labels", "a"] and not page.texts("#rows li")
    assert len(Review(f"{server.model}-earlier-1").rows()) == 60
    assert Store.open(f"{server.model}-earlier-1").names("plugins") == ["a", "card_arrival", "fees"]


def test_a_label_is_renamed_loses_an_example_and_is_removed_with_its_rows(page, server):
    server.reviewer.teach({"a": ["An example.", "Another.", "Another."]}, {})
    server.add_rows(2, "a")
    page.until_it_says("#labels", "a0 / 2")

    def open_label():
        page.until(lambda: page.texts("#open-label") and not page.texts("#work"))
        page.click("#open-label")
        page.until(lambda: page.texts("#about"))

    page.press(Keys.RIGHT, "k")
    open_label()
    page.one("#about [name=to]").send_keys("bc", Keys.ENTER)
    page.until(lambda: page.texts("#labels [aria-pressed=true]") == ["abc1 / 2"])
    assert page.texts("#labels .name") == ["All labels", "abc", "card_arrival", "fees"]
    assert all(page.texts(".confidence"))  # The rows do not count as relabelled.

    open_label()
    assert page.texts(".examples label") == ["An example.", "Another."]
    page.click(".examples input")
    page.click("[value=delete]")
    page.until(lambda: page.texts(".nearest") == ["", ""])
    open_label()
    assert page.texts(".examples label") == ["Another."]
    page.click("[value=remove]")
    assert "its 2 rows (1 kept)" in page.switch_to.alert.text
    page.switch_to.alert.accept()
    page.until(lambda: page.texts("#labels .name") == ["All labels", "card_arrival", "fees"])
    assert len(page.texts("#rows li")) == 60
    assert "Row 61" not in (server.model / "review.jsonl").read_text()


def test_the_download_says_what_it_leaves_out_and_a_phone_has_room_for_rows(page, server):
    assert page.texts("#folder") == [f"Saved in {server.model}"]
    page.press("k", "r", "r")
    page.until(lambda: len(page.texts(".rejected")) == 2)
    page.press("d")
    page.click("#download [name=examples]")
    unkept = sum(len(each.examples) for each in server.reviewer.conditions.values())
    left_out = f"2 rejected rows, 57 unread rows, {unkept} examples that the model has not kept"
    assert page.texts(".left-out") == [f"Left out: {left_out}."]
    assert "apostrophe before a text that starts with =, +, - or @" in page.texts("#download")[0]
    page.click("#download [value=jsonl]")
    page.until((page.downloads / "rows.jsonl").exists)
    assert json.loads((page.downloads / "rows.jsonl").read_text())["text"] == "Row 1 is odd."

    page.resize(400, 700)
    page.press(Keys.RIGHT)
    assert page.one("#scroller").size["height"] > 0.65 * 700
    assert page.execute_script("return document.documentElement.scrollWidth") == 400


def test_the_first_download_is_shown_and_can_be_tried_again(browser, server, monkeypatch):
    fetched, failures = set(), [ppvae.UserError("Cannot fetch it: no network.")]

    def find(name):
        server.go.wait()
        with contextlib.suppress(IndexError):
            raise failures.pop()
        fetched.add(name)

    monkeypatch.setattr(hub, "find", find)
    monkeypatch.setattr(hub, "available", fetched.__contains__)
    monkeypatch.setattr(reviewer, "load", lambda _, **__: ppvae.load(SCRATCH))
    server.model = "english"
    server.go.clear()
    address = server.start()
    browser.get(address.replace("secret", "wrong"))
    browser.until_it_says("#trouble", "the whole address that ppvae serve printed")
    browser.get(address)
    browser.until_it_says("#work", "Downloading the language models")
    assert browser.texts("#welcome")
    server.go.set()
    browser.until_it_says("#trouble", "Cannot fetch it: no network.")
    browser.click("#trouble button")
    browser.until(lambda: "fees" in browser.texts("#labels .name"))
    assert not browser.texts(".banner") and fetched == {hub.MINILM, hub.SMOLLM2}
