"""Published models: their files, their tokens, and their outputs beside `transformers`'."""

import hashlib
import http.server
import os
import shutil
import subprocess
import sys
import threading

import numpy as np
import pytest

from ppvae_jax.backbone.lm import bert, gpt2, published
from ppvae_jax.backbone.lm.tokenizer import GPT2Tokenizer
from ppvae_jax.data import packing
from ppvae_jax.data.words import natural
from ppvae_jax.errors import UserError
from tests import tiny

SENTENCES = ["i ask where the card is today .", "why a fee came ?"]


def folder_of(name, real, monkeypatch):
    """The real models are compared only where they have been fetched before."""
    if real:
        monkeypatch.delenv("PPVAE_WEIGHTS")
        if not all(published.hub.try_to_load_from_cache(name, file) for file in published.FILES):
            pytest.skip(f"{name} is not in the cache")
    return published.find(name)


@pytest.mark.parametrize("real", [False, True])
def test_gpt2_equals_transformers(real, monkeypatch):
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    folder = folder_of("distilbert/distilgpt2", real, monkeypatch)
    ids = np.array([published.tokenizer(folder).encode(natural(SENTENCES[0])).ids])
    theirs = transformers.GPT2LMHeadModel.from_pretrained(folder).eval()(torch.tensor(ids)).logits
    module, base = gpt2.load(folder)
    module, width = module.bind({"base": base}), ids.shape[1]
    features, _ = module(ids, np.arange(width), np.tri(width, dtype=bool)[None])
    np.testing.assert_allclose(module.logits(features), theirs.detach(), atol=1e-3)


@pytest.mark.parametrize("real", [False, True])
def test_padded_embeddings_equal_transformers(real, monkeypatch):
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    folder = folder_of("sentence-transformers/all-MiniLM-L6-v2", real, monkeypatch)
    ids, model = bert.Reader(folder)(SENTENCES), transformers.BertModel.from_pretrained(folder)
    means = [model.eval()(torch.tensor([row])).last_hidden_state[0].mean(0) for row in ids]
    module, base = bert.load(folder)
    ours = module.apply({"base": base}, packing.pad(ids, 16))
    np.testing.assert_allclose(ours, [(x / x.norm()).detach().numpy() for x in means], atol=1e-5)


def test_a_cut_down_tokenizer_cuts_its_corpus_as_before_and_spells_the_rest(weights):
    whole = published.tokenizer(weights / "distilgpt2")
    cut = GPT2Tokenizer.of(weights / "distilgpt2", SENTENCES, 0)
    assert 256 < cut.size < whole.get_vocab_size()
    for sentence, ids in zip(SENTENCES, cut.encode(SENTENCES), strict=True):
        assert [cut.tokens[i] for i in ids[:-1]] == whole.encode(natural(sentence)).tokens
    others = ["they did n't pay _num_ at the café , 好 !", "a < end > b"]
    assert cut.decode(cut.encode(others)) == others
    written, unwritten = cut.texts[: cut.writable], cut.texts[cut.writable :]
    assert " card" in written and "\n" in unwritten and "\N{REPLACEMENT CHARACTER}" not in written


@pytest.mark.parametrize("file", published.FILES)
def test_a_changed_or_damaged_file_is_refused_by_name(weights, tmp_path, file):
    folder = shutil.copytree(weights / "distilgpt2", tmp_path / "mine")
    pinned = published.pin(str(folder))
    assert published.find_pinned(pinned) == folder
    (folder / file).write_bytes((folder / file).read_bytes()[:-9])
    with pytest.raises(UserError, match=f"{file} is not the file"):
        published.find_pinned(pinned)
    with pytest.raises(UserError, match=f"{file} is damaged"):
        gpt2.load(folder), published.tokenizer(folder)


def test_the_wrong_kind_of_model_is_refused(weights):
    with pytest.raises(UserError, match="holds a bert model"):
        gpt2.load(weights / "all-MiniLM-L6-v2")


def test_a_download_is_announced_and_made_once_and_its_failure_says_what_to_do(weights, tmp_path):
    class Hub(http.server.BaseHTTPRequestHandler):
        def do_HEAD(self):
            name = self.path.rpartition("/")[2]
            found = self.path.startswith("/some/model/resolve/")
            body = (weights / "distilgpt2" / name).read_bytes() if found else b""
            self.send_response(200 if found else 404)
            headers = {
                "X-Repo-Commit": "a" * 40,
                "ETag": hashlib.sha256(body).hexdigest(),
                "Content-Length": len(body),
            }
            for key, value in headers.items():
                self.send_header(key, str(value))
            self.end_headers()
            return body

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

    code = (
        "from ppvae_jax.backbone.lm import published as p\n"
        "pinned = p.pin('some/model')\n"
        "print(p.find_pinned(pinned).name, pinned['sha256'])\n"
        "p.find('other/thing')"
    )
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        env = {k: v for k, v in os.environ.items() if not k.startswith("HF_")}
        env |= {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "HF_HOME": str(tmp_path)}
        env |= {"no_proxy": "127.0.0.1", "HF_HUB_DISABLE_TELEMETRY": "1"}
        done = subprocess.run(
            [sys.executable, "-c", code], env=env, cwd=tiny.ROOT, capture_output=True, text=True
        )
        server.shutdown()
    assert done.stdout == f"{'a' * 40} {published.pin('distilgpt2')['sha256']}\n", done.stderr
    assert done.stderr.count("Downloading some/model from the Hugging Face Hub, once: 0 MB") == 1
    assert "into DIR/thing/, and set PPVAE_WEIGHTS=DIR" in done.stderr
