"""Published models: their files, their tokens, and their outputs beside `transformers`'."""

import hashlib
import http.server
import json
import os
import shutil
import threading
import time

import jax
import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy
from huggingface_hub import constants

from ppvae_jax.backbone.lm.tokenizer import CutTokenizer
from ppvae_jax.backbone.published import bert, gpt2, hub
from ppvae_jax.data import packing
from ppvae_jax.data.words import natural
from ppvae_jax.errors import UserError
from ppvae_jax.runtime.mesh import make_mesh

SENTENCES = ["i ask where the card is today .", "why a fee came ?"]


def folder_of(name, real, monkeypatch):
    """The real models are compared only where they have been fetched before."""
    if real:
        monkeypatch.delenv("PPVAE_WEIGHTS")
        if not hub.available(name):
            pytest.skip(f"{name} is not in the cache")
    return hub.find(name)


@pytest.mark.parametrize("real", [False, True])
def test_gpt2_equals_transformers(real, monkeypatch):
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    folder = folder_of("distilbert/distilgpt2", real, monkeypatch)
    ids = np.array([hub.tokenizer(folder).encode(natural(SENTENCES[0])).ids])
    theirs = transformers.GPT2LMHeadModel.from_pretrained(folder).eval()(torch.tensor(ids)).logits
    module, base = gpt2.load(folder)
    module, width = module.bind({"base": base}), ids.shape[1]
    features, _ = module(ids, np.arange(width), np.tri(width, dtype=bool)[None])
    np.testing.assert_allclose(module.logits(features), theirs.detach(), atol=1e-3)


def changed(folder, to, **settings):
    shutil.copytree(folder, to)
    config = to / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | settings))
    return to


def their_embeddings(folder, texts):
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    model, tokenizer = transformers.BertModel.from_pretrained(folder).eval(), hub.tokenizer(folder)
    tokenizer.no_padding()
    rows = [torch.tensor([tokenizer.encode(text).ids]) for text in texts]
    means = [model(row).last_hidden_state[0].mean(0) for row in rows]
    return [(x / x.norm()).detach().numpy() for x in means]


@pytest.mark.parametrize("name", [hub.MINILM, hub.MULTILINGUAL_MINILM])
def test_real_embeddings_equal_transformers(name, monkeypatch):
    folder, texts = folder_of(name, True, monkeypatch), ["Wo ist meine Karte?", "AT&T's fee", ""]
    ours = bert.Embedder(folder, make_mesh(devices=jax.devices()[:1]))(texts)
    np.testing.assert_allclose(ours, their_embeddings(folder, texts), atol=1e-5)


def test_packed_and_padded_embeddings_equal_transformers(weights, tmp_path):
    """With another activation, and with id 0, which is `[PAD]` here, inside a text."""
    folder = changed(weights / "all-MiniLM-L6-v2", tmp_path / "relu", hidden_act="relu")
    texts = [*SENTENCES, "why [PAD] a fee", "", *("card " * n for n in range(1, 60, 7))]
    theirs, embed = their_embeddings(folder, texts), bert.Embedder(folder, make_mesh())
    np.testing.assert_allclose(embed(texts), theirs, atol=1e-5)
    assert embed([]).shape == (0, 32)
    module, base = bert.load(folder)
    padded = jax.jit(module.apply)({"base": base}, packing.pad(bert.Reader(folder)(texts), 64))
    np.testing.assert_allclose(padded, theirs, atol=1e-5)


def in_bfloat16_shards(folder, to, rename=str):
    shutil.copytree(folder, to, ignore=shutil.ignore_patterns("*.safetensors"))
    arrays = safetensors.numpy.load_file(folder / "model.safetensors")
    arrays = {rename(name): x.astype(ml_dtypes.bfloat16) for name, x in arrays.items()}
    places = {name: f"model-{i % 2}.safetensors" for i, name in enumerate(arrays)}
    for shard in set(places.values()):
        safetensors.numpy.save_file(
            {n: arrays[n] for n in arrays if places[n] == shard}, to / shard
        )
    (to / "model.safetensors.index.json").write_text(json.dumps({"weight_map": places}))
    return to


def test_shards_bfloat16_and_the_old_names_of_norms_are_read(weights, tmp_path):
    def old(name):
        return "bert." + name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta")

    folder = weights / "all-MiniLM-L6-v2"
    rounded = jax.tree.map(lambda x: np.float32(x.astype(ml_dtypes.bfloat16)), bert.load(folder)[1])
    np.testing.assert_equal(bert.load(in_bfloat16_shards(folder, tmp_path / "m", old))[1], rounded)


@pytest.mark.parametrize(
    ("load", "name", "key", "value"),
    [
        (bert.load, "all-MiniLM-L6-v2", "hidden_act", "mish"),
        (bert.load, "all-MiniLM-L6-v2", "position_embedding_type", "relative_key"),
        (gpt2.load, "distilgpt2", "scale_attn_by_inverse_layer_idx", True),
    ],
)
def test_what_cannot_be_computed_is_refused_by_name(weights, tmp_path, load, name, key, value):
    with pytest.raises(UserError, match=f"{key} is {json.dumps(value)}"):
        load(changed(weights / name, tmp_path / name, **{key: value}))


def test_a_hash_is_remembered_until_its_file_changes(weights, tmp_path, monkeypatch):
    folder = shutil.copytree(weights / "distilgpt2", tmp_path / "mine")
    monkeypatch.setenv("PPVAE_WEIGHTS", str(tmp_path))
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setattr(hub, "_LARGE", 0)
    monkeypatch.setattr(hub, "_CLOCK_TICK", -1)
    pinned = hub.pin("mine")
    with monkeypatch.context() as patch:
        patch.delattr(hashlib, "file_digest")
        assert hub.find_pinned(pinned) == folder
    other, before = tmp_path / "other", (folder / "config.json").stat()
    other.write_bytes((folder / "config.json").read_bytes().swapcase())
    os.utime(other, ns=(before.st_atime_ns, before.st_mtime_ns))
    other.replace(folder / "config.json")
    with pytest.raises(UserError, match=r"config\.json is not the file"):
        hub.find_pinned(pinned)


@pytest.mark.parametrize("name", ["distilgpt2", "SmolLM2-135M"])
def test_a_cut_down_tokenizer_cuts_its_corpus_as_before_and_spells_the_rest(name, weights):
    whole, cut = hub.tokenizer(weights / name), CutTokenizer.of(weights / name, SENTENCES, 1)
    assert 256 < cut.size < whole.get_vocab_size() and gpt2.START not in cut.tokens
    for sentence, ids in zip(SENTENCES, cut.encode(SENTENCES), strict=True):
        assert [cut.tokens[i] for i in ids[:-1]] == whole.encode(sentence).tokens
    others = ["they did n't pay _num_ at the café , 好 !", "a < end > b"]
    assert cut.decode(cut.encode(others)) == others
    written, unwritten = cut.texts[: cut.writable], cut.texts[cut.writable :]
    assert " card" in written and "\n" in unwritten and "\N{REPLACEMENT CHARACTER}" not in written


def test_a_tokenizer_that_is_not_of_bytes_is_refused(weights):
    with pytest.raises(UserError, match="its tokenizer is not byte-level"):
        CutTokenizer.of(weights / "all-MiniLM-L6-v2", SENTENCES, 0)


@pytest.mark.parametrize("file", hub.FILES)
def test_a_changed_or_damaged_file_is_refused_by_name(weights, tmp_path, file, monkeypatch):
    folder = shutil.copytree(weights / "distilgpt2", tmp_path / "mine")
    monkeypatch.setenv("HOME", str(tmp_path))
    pinned = hub.pin(str(folder))
    assert pinned["name"] == "mine" and hub.find_pinned(pinned) == folder
    monkeypatch.setenv("HOME", str(tmp_path / "another machine"))
    with pytest.raises(UserError, match="into DIR/mine/, and set PPVAE_WEIGHTS=DIR"):
        hub.find_pinned(pinned)
    monkeypatch.setenv("PPVAE_WEIGHTS", str(tmp_path))
    assert hub.find_pinned(pinned) == folder
    (folder / file).write_bytes((folder / file).read_bytes()[:-9])
    with pytest.raises(UserError, match=f"{file} is not the file"):
        hub.find_pinned(pinned)
    with pytest.raises(UserError, match=f"{file} is damaged"):
        gpt2.load(folder), hub.tokenizer(folder)


def test_the_wrong_kind_of_model_is_refused(weights):
    with pytest.raises(UserError, match="holds a bert model"):
        gpt2.load(weights / "all-MiniLM-L6-v2")


class Hub(http.server.BaseHTTPRequestHandler):
    """Has the stand-in GPT-2 as `some/model`. Its weights go wrong as `server.fault` says."""

    def do_HEAD(self):
        self.server.requests.append(self.path)
        name, _, revision, file = self.path[1:].rsplit("/", 3)
        known = name in ("some/model", "distilbert/distilgpt2")
        found = known and (self.server.folder / file).exists()
        body = (self.server.folder / file).read_bytes() if found else b""
        self.send_response(200 if found else 404)
        if known and not found:
            self.send_header("X-Error-Code", "EntryNotFound")
        self.send_header("X-Repo-Commit", "a" * 40 if revision == "main" else revision)
        self.send_header("ETag", hashlib.sha256(body).hexdigest())
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        return body

    def do_GET(self):
        body, fault = self.do_HEAD(), self.path.endswith("safetensors") and self.server.fault
        self.wfile.write({"wrong": body[::-1], "cut": b"", "stalled": b""}.get(fault, body))
        if fault == "stalled":
            self.rfile.read()  # Until the client hangs up.

    def log_message(self, *args):
        pass


@pytest.fixture
def server(weights, tmp_path, monkeypatch):
    """A Hub of our own on loopback, and an empty cache."""
    monkeypatch.delenv("PPVAE_WEIGHTS")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(time, "sleep", lambda _: None)  # Between the client's tries.
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.folder, server.fault, server.requests = weights / "distilgpt2", None, []
        url = f"http://127.0.0.1:{server.server_port}"
        for name, value in dict(
            ENDPOINT=url,
            HUGGINGFACE_CO_URL_TEMPLATE=url + "/{repo_id}/resolve/{revision}/{filename}",
            HF_HUB_CACHE=str(tmp_path / "cache"),
            HF_HUB_OFFLINE=False,
            HF_HUB_DISABLE_TELEMETRY=True,
            HF_HUB_DISABLE_IMPLICIT_TOKEN=True,
        ).items():
            monkeypatch.setattr(constants, name, value)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_a_download_is_announced_and_made_once_and_its_failure_says_what_to_do(server, capsys):
    folder = hub.find_pinned(hub.pin("some/model"))
    assert folder.name == "a" * 40
    assert all((folder / f).read_bytes() == (server.folder / f).read_bytes() for f in hub.FILES)
    announcement = "Downloading some/model from the Hugging Face Hub, once: 0 MB"
    assert capsys.readouterr().err.count(announcement) == 1
    with pytest.raises(UserError, match="into DIR/thing/, and set PPVAE_WEIGHTS=DIR"):
        hub.find("other/thing")


@pytest.mark.parametrize("fault", ["stalled", "cut", "wrong"])
def test_a_bad_download_is_refused_and_the_next_is_whole(server, fault, monkeypatch):
    server.fault, name = fault, "model.safetensors"
    with monkeypatch.context() as patch, pytest.raises(UserError, match="Cannot fetch some/model"):
        if fault == "stalled":
            patch.setattr(constants, "HF_HUB_DOWNLOAD_TIMEOUT", 0.2)
        hub.find("some/model")
    server.fault = None
    assert (hub.find("some/model") / name).read_bytes() == (server.folder / name).read_bytes()


def test_a_model_folder_can_name_no_path_and_fetch_only_the_known_models(server, monkeypatch):
    hashes = {f: hashlib.sha256((server.folder / f).read_bytes()).hexdigest() for f in hub.FILES}
    pinned = {"revision": "a" * 40, "sha256": hashes}
    monkeypatch.chdir(server.folder.parent)
    for name in ("some/model", str(server.folder), "distilgpt2", "./distilgpt2"):
        with pytest.raises(UserError, match="which we do not download"):
            hub.find_pinned({**pinned, "name": name})
    with pytest.raises(UserError, match="damaged"):
        hub.find_pinned({**pinned, "name": "distilbert/distilgpt2", "revision": "../x"})
    assert server.requests == []
    assert hub.find_pinned({**pinned, "name": "distilbert/distilgpt2"}).name == "a" * 40

    monkeypatch.setenv("PPVAE_WEIGHTS", str(hub.find("some/model") / "below"))
    os.mkdir(os.environ["PPVAE_WEIGHTS"])
    with pytest.raises(UserError, match="which we do not download"):
        hub.find_pinned({**pinned, "name": ".."})


def test_a_default_model_comes_at_its_revision_and_is_pinned_as_a_copy_is(server, monkeypatch):
    assert not hub.available(hub.DISTILGPT2) and server.requests == []
    pinned = hub.pin(hub.DISTILGPT2)
    assert all(f"/{pinned['revision']}/" in path for path in server.requests)
    assert hub.available(hub.DISTILGPT2)
    monkeypatch.setenv("PPVAE_WEIGHTS", str(server.folder.parent))
    assert hub.find(hub.DISTILGPT2) == server.folder and hub.pin(hub.DISTILGPT2) == pinned


def test_shards_are_downloaded_and_an_index_can_name_no_path(server, tmp_path):
    server.folder = in_bfloat16_shards(server.folder, tmp_path / "shards")
    folder = hub.find("some/model")
    assert set(hub.pin("some/model")["sha256"]) == {path.name for path in server.folder.iterdir()}
    (folder / "model-1.safetensors").unlink()
    assert not hub.available("some/model")
    index = server.folder / "model.safetensors.index.json"
    index.write_text(index.read_text().replace("model-1", "../model-1"))
    with pytest.raises(UserError, match=r"index\.json is damaged"):
        hub.find(str(server.folder))
