import hashlib
import http.server
import io
import threading
import zipfile

import pytest

from ppvae_jax.data import download
from ppvae_jax.data.corpus import open_corpus
from ppvae_jax.errors import UserError
from tests import disk
from tests.test_corpus import published_examples

CONTENT = b"hello\n"
CHECK = download.sha256(hashlib.sha256(CONTENT).hexdigest())


class Handler(http.server.BaseHTTPRequestHandler):
    """Serves CONTENT, or goes wrong in the way that the path names."""

    def do_GET(self):
        self.server.requests.append(self.path)
        body = b"<html>Sign in</html>" if self.path == "/wrong" else CONTENT
        self.send_response(404 if self.path == "/missing" else 200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body[:2] if self.path in ("/cut", "/stalled") else body)
        if self.path == "/stalled":
            self.rfile.read()  # Until the client hangs up.

    def log_message(self, *args):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests = []
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_git_blob_agrees_with_git():
    check = download.git_blob("ce013625030ba8dba906f756967f9e9ca394464a")
    assert check(CONTENT)
    assert not check(b"hello")


def test_a_file_is_downloaded_again_only_if_damaged(server, tmp_path):
    files = {"a.txt": download.Remote(f"{server.url}/a", CHECK)}
    path = download.fetch(files, tmp_path, "yelp") / "a.txt"
    download.fetch(files, tmp_path, "yelp")
    assert server.requests == ["/a"]

    path.write_bytes(b"hel")
    download.fetch(files, tmp_path, "yelp")
    assert path.read_bytes() == CONTENT


@pytest.mark.parametrize(
    ("path", "cause"),
    [
        ("missing", "404"),
        ("wrong", "not the expected file"),
        ("cut", "broke off"),
        ("stalled", "stopped answering"),
    ],
)
def test_a_failed_download_says_which_files_to_put_where(
    server, tmp_path, monkeypatch, path, cause
):
    if path == "stalled":
        monkeypatch.setattr(download, "TIMEOUT_SECONDS", 0.2)
    remote = download.Remote(f"{server.url}/{path}", CHECK)
    with pytest.raises(UserError) as error:
        download.fetch({"a.txt": remote, "b.txt": remote}, tmp_path, "yelp")

    what, fix = str(error.value).splitlines()
    assert remote.url in what and cause in what
    assert "a.txt, b.txt in DIR/yelp/" in fix and "--config.data.dir=DIR" in fix
    assert not list(tmp_path.rglob("*.txt*"))


def test_a_download_that_fills_the_disk_leaves_nothing_and_is_made_again(server, tmp_path):
    files = {"a.txt": download.Remote(f"{server.url}/a", CHECK)}
    with pytest.raises(UserError, match=disk.NO_ROOM), disk.files_below(3):
        download.fetch(files, tmp_path, "yelp")
    assert not list(tmp_path.rglob("*.txt*"))
    assert (download.fetch(files, tmp_path, "yelp") / "a.txt").read_bytes() == CONTENT


def test_a_corpus_and_its_examples_are_downloaded_without_a_source_folder(
    server, tmp_path, monkeypatch
):
    from ppvae_jax.data.corpora.yelp import Builder

    remote = download.Remote(f"{server.url}/a", CHECK)
    monkeypatch.setattr(Builder, "FILES", dict.fromkeys(Builder.FILES, remote))
    monkeypatch.setattr(Builder, "EXAMPLES", {"short": remote})

    corpus = open_corpus("yelp", None, tmp_path, 15)
    assert sorted(corpus.read("dev")) == [("hello", "negative"), ("hello", "positive")]
    assert published_examples(["short"], None, tmp_path) == {"short": ["hello"]}
    with pytest.raises(UserError, match=r"no published examples of rude\. It has: short"):
        published_examples(["rude"], None, tmp_path)


def test_the_news_archive_is_known_by_its_layout_and_row_count():
    from ppvae_jax.data.corpora.news import Builder

    def archive(row, count, name="newsCorpora.csv"):
        content = io.BytesIO()
        with zipfile.ZipFile(content, "w") as files:
            files.writestr(name, row * count)
        return content.getvalue()

    check = Builder.FILES["news+aggregator.zip"].check
    row = "1\tTitle\t\t\tb\t\t\t\n"
    assert check(archive(row, 422_000))
    assert not check(archive(row, 1000))
    assert not check(archive(row.replace("\t", ","), 422_000))
    assert not check(archive(row, 422_000, "other.csv"))
    assert not check(b"<html>Sign in</html>")
