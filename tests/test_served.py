"""A server as the decoder, against a stand-in on loopback. All texts here are model-written."""

import http.server
import json
import pathlib
import random
import re
import shlex
import shutil
import socket
import threading

import pytest

import ppvae_jax as ppvae
from ppvae_jax.backbone.english import served, server
from ppvae_jax.backbone.english.server import Reply, Server
from ppvae_jax.backbone.published import hub
from ppvae_jax.errors import UserError
from ppvae_jax.tools import cli
from ppvae_jax.tools.pretrain import language
from ppvae_jax.tools.review.reviewer import Reviewer
from tests import tiny

pytestmark = pytest.mark.usefixtures("one_device")
ROWS = random.Random(0).sample(tiny.intents(), 40)
GERMAN = [
    (f"{opening} {subject}", label)
    for opening in ("Wissen Sie, wo", "Sagen Sie mir, wo", "Keine Ahnung, wo", "Ich frage, wo")
    for label, subjects in {
        "karte": ("meine Karte bleibt", "meine neue Karte steckt"),
        "geld": ("mein Geld liegt", "das ganze Geld geblieben ist"),
    }.items()
    for subject in subjects
]


def completion(content, ending="stop", **message):
    choice = {"message": {"content": content, **message}, "finish_reason": ending}
    return 200, {"choices": [choice], "usage": {"prompt_tokens": 7, "completion_tokens": 3}}


def listing(body):
    """Other texts of the label that is asked for."""
    topic = re.search('belong under "(.*?)"', body["messages"][0]["content"])[1]
    texts = [text for text, label in tiny.intents() if label.replace("_", " ") == topic]
    lines = (f'1. "{text}"' for text in random.Random(body["seed"]).sample(texts, 16))
    return completion("Here you are:\n" + "\n".join(lines))


class StandIn(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append((self.path, dict(self.headers), body))
        status, answer = self.server.answer(body)
        self.send_response(status)
        self.send_header("Location", "/elsewhere")
        self.send_header("Retry-After-Ms", "1")
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def remote(monkeypatch):
    monkeypatch.delenv("PPVAE_API_KEY", raising=False)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), StandIn) as found:
        found.requests, found.answer = [], listing
        found.url = f"http://127.0.0.1:{found.server_port}/v1"
        found.flags = f"--server {found.url} --decoder big"
        threading.Thread(target=found.serve_forever, args=(0.01,), daemon=True).start()
        yield found
        found.shutdown()


@pytest.fixture
def command(tmp_path, monkeypatch, capsys, weights):
    """Runs one where there is in.csv, and no local decoder. It returns stdout and stderr."""

    def run(line, fails=False):
        capsys.readouterr()
        try:
            cli.main(shlex.split(line))
        except SystemExit as stop:
            assert fails and stop.code == 2, capsys.readouterr().err
        else:
            assert not fails
        return capsys.readouterr()

    for name in (hub.MINILM, hub.MULTILINGUAL_MINILM):
        shutil.copytree(weights / "all-MiniLM-L6-v2", tmp_path / "weights" / name.split("/")[1])
    (tmp_path / "weights/SmolLM2-360M").mkdir()  # To read it would be an error.
    monkeypatch.setenv("PPVAE_WEIGHTS", str(tmp_path / "weights"))
    monkeypatch.chdir(tmp_path)
    tiny.write_table("in.csv", ROWS)
    return run


def test_a_cut_off_run_pays_for_no_reply_twice(command, remote, monkeypatch):
    def answer(body):
        if len(answered) >= 3:
            return 402, {"error": {"message": "No credit for sesame."}}
        answered.append(body)
        return listing(body)

    monkeypatch.setenv("PPVAE_API_KEY", "sesame")
    answered, remote.answer = [], answer
    line = f"augment in.csv --per-label 40 --out new.csv --keep bank {remote.flags}"
    err = command(line, fails=True).err
    assert "HTTP 402 for big: No credit" in err and "sesame" not in err
    assert f"Used {len(answered)} requests" in err and f"{10 * len(answered)} tokens" in err
    stored = b"".join(p.read_bytes() for p in pathlib.Path().glob("[bn]*/**/*") if p.is_file())
    assert b"sesame" not in stored and b"127.0.0.1" not in stored

    remote.answer, remote.requests = listing, []
    command(line)
    assert not [body for *_, body in remote.requests if body in answered]
    rows = ppvae.read_table("new.csv").by_label()
    assert [len(set(texts)) for texts in rows.values()] == [40, 40]
    assert all(re.fullmatch(r"\w.* a fee .*\.", text) for text in rows["fees"])
    assert not pathlib.Path("new.csv.training").exists()


def test_a_folder_writes_only_with_a_server_that_the_call_names(command, remote):
    command(f"plug bank in.csv --from english {remote.flags}")
    err = command("generate bank -c fees", fails=True).err
    assert "Run: ppvae generate bank -c fees --server" in err and not remote.requests
    out, err = command(f"generate bank --each -n 3 {remote.flags}")
    assert len(out.splitlines()) == 6 and len(remote.requests) == 2 and err.count("Used 2 ") == 1
    begun = command(f"generate bank -c fees -n 3 --begin we --without ATM {remote.flags}").out
    assert re.fullmatch(r"(we (?!.*ATM).*\n){3}", begun)
    assert 'begins with "we". No text contains "ATM"' in str(remote.requests[-1])
    before = len(remote.requests)
    err = command(f"generate bank -c fees --begin Never {remote.flags}", fails=True).err
    assert "no line began with 'Never'" in err and len(remote.requests) - before < 8
    assert len(Reviewer("bank", remote.url, "big").current().generate("fees", 2)) == 2
    assert "Add --server" in command("generate bank --decoder big", fails=True).err


def test_examples_are_disguised_and_a_refused_label_leaves_the_others(remote, command, capsys):
    def answer(body):
        refused = 'under "card arrival"' in body["messages"][0]["content"]
        return completion("I'm sorry, but I can't help with that.") if refused else listing(body)

    remote.answer, examples = answer, ppvae.read_table("in.csv").by_label()
    made = ppvae.augment(examples, 4, server=remote.url, decoder="big")
    assert made.missing == {"card_arrival": 4} and len(remote.requests) < 12
    assert "nothing for 'card arrival': it refused" in capsys.readouterr().err

    model = ppvae.load("english", server=remote.url, decoder="big")
    model.plug({"fees": ["Why a fee? Mail zed@corp.org", "A fee came"]})
    remote.answer = lambda _: completion("<think>Fees are", "length")
    with pytest.raises(UserError, match="cut off"):
        model.generate("fees")
    assert "@example.com" in str(remote.requests[-1]) and "zed@" not in str(remote.requests)


def test_another_language_needs_a_server_and_then_gets_its_encoder(command, remote):
    tiny.write_table("de.csv", GERMAN)
    for flags in ("", " --backbone english"):
        line = f"augment de.csv --per-label 2 --out new.csv{flags}"
        assert f"Run: ppvae {line} --server " in command(line, fails=True).err
    remote.answer = lambda _: completion("- Wo bleibt die Karte\n- Wo liegt denn das Geld")
    command(f"augment de.csv --per-label 1 --out new.csv --keep de {remote.flags}")
    command(f"plug more de.csv --from english {remote.flags}")
    for folder in ("de", "more"):
        assert hub.MULTILINGUAL_MINILM in command(f"inspect {folder} --json").out
    german, choose = [text for text, _ in GERMAN], language.choose_for_augmenting
    assert choose("scratch", german) == choose(None, german * 400) == "scratch"
    assert choose(None, german, own=True) == choose(None, [ROWS[0][0]]) == "english"


@pytest.mark.parametrize("key", ["", "sesame"])
def test_only_our_own_key_is_sent(remote, monkeypatch, key):
    for name in ("API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID"):
        monkeypatch.setenv(f"OPENAI_{name}", "theirs")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Secret: theirs\nAuthorization: Bearer theirs")
    for name in ("OPENAI_BASE_URL", "http_proxy"):
        monkeypatch.setenv(name, f"{remote.url}/theirs")
    monkeypatch.setenv("no_proxy", "")
    monkeypatch.setenv("PPVAE_API_KEY", key)
    answers = iter([(429, {}), completion("Hello")])
    remote.answer = lambda _: next(answers)
    assert Server(remote.url, "big").ask("Hi") == Reply("Hello", "stop", 7, 3)
    path, headers, _ = remote.requests[1]
    assert path == "/v1/chat/completions" and "theirs" not in str(remote.requests)
    assert headers.get("Authorization") == (f"Bearer {key}" if key else None)


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        ((401, {"error": {"message": "Bad key ses***"}}), r"wants a key in PPVAE_API_KEY \(HTTP"),
        ((404, {"error": {"message": "No such model"}}), "No such model. Check the name"),
        ((307, {}), "redirects"),
        ((200, "<html>"), "no chat reply"),
        ((200, {"choices": []}), "no chat reply"),
    ],
)
def test_a_servers_failure_is_named(remote, answer, message):
    remote.answer = lambda _: answer
    with pytest.raises(UserError, match=message):
        Server(remote.url, "big").ask("Hi")
    assert len(remote.requests) == 1


def test_a_wrong_url_is_named_without_its_secrets(monkeypatch):
    monkeypatch.setattr(server, "_RETRIES", 0)
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        host = f"127.0.0.1:{unheard.getsockname()[1]}"
        for url, message in {
            f"http://{host}/sesame/v1": "does not answer",
            f"http://me:sesame@{host}/v1": "PPVAE_API_KEY",
            f"http://{host}/v1?key=sesame": "PPVAE_API_KEY",
            f"{host}/sesame": "a URL such as",
        }.items():
            with pytest.raises(UserError, match=message) as raised:
                Server(url, "big").ask("Hi")
            assert "sesame" not in str(raised.value)


@pytest.mark.parametrize(
    ("text", "ending", "texts"),
    [
        ('Sure!\n\n1. "One"\n2) **Two**\n- “Three”\n\nEnjoy.', "stop", ["One", "Two", "Three"]),
        (
            "Here are some:\n```\nOne\r\n3.5 stars\n```\nHope this helps",
            "stop",
            ["One", "3.5 stars"],
        ),
        ('- "A" or "B"\n- „Wo?“\n- \'It\'s late\'', "stop", ['"A" or "B"', "Wo?", "It's late"]),
        ("<think>\n1. Plan\n</think>\n1. One", "stop", ["One"]),
        ("1. Plan\n</think>\n1. One", "stop", ["One"]),
        ("<think>\n1. Plan\n2. More\n", "length", []),
        ("1. One\n2. Tw", "length", ["One"]),
        ("I cannot assist with that.\nAsk something else.", "stop", []),
        ("1. I'm sorry, I can't help you", "stop", ["I'm sorry, I can't help you"]),
    ],
)
def test_a_reply_is_read_a_line_to_a_text(text, ending, texts):
    assert served.texts_of(Reply(text, ending)) == texts
