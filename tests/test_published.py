"""Published models: their files, their tokens, and their outputs beside `transformers`'."""

import hashlib
import http.server
import itertools
import json
import os
import re
import shutil
import threading
import time

import jax
import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy
import tokenizers
from huggingface_hub import constants

import ppvae_jax as ppvae
from ppvae_jax.backbone.lm.tokenizer import CutTokenizer
from ppvae_jax.backbone.published import bert, gpt2, hub
from ppvae_jax.backbone.published.bert import Usage
from ppvae_jax.data.words import natural
from ppvae_jax.errors import UserError
from ppvae_jax.runtime.mesh import make_mesh
from tests import disk, tiny_llama
from tests.test_damage import edit

SENTENCES = ["i ask where the card is today .", "why a fee came ?"]


def one_mesh():
    return make_mesh(devices=jax.devices()[:1])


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


def their_embeddings(folder, texts, most=64, pool=lambda states: states.mean(0)):
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    model, tokenizer = transformers.BertModel.from_pretrained(folder).eval(), hub.tokenizer(folder)
    tokenizer.enable_truncation(most)
    rows = [torch.tensor([tokenizer.encode(text).ids]) for text in texts]
    pooled = [pool(model(row).last_hidden_state[0]) for row in rows]
    return [(x / x.norm()).detach().numpy() for x in pooled]


@pytest.mark.parametrize("name", [hub.MINILM, hub.MULTILINGUAL_MINILM])
def test_real_embeddings_equal_transformers(name, monkeypatch):
    folder, texts = folder_of(name, True, monkeypatch), ["Wo ist meine Karte?", "AT&T's fee", ""]
    ours = bert.Embedder.named(name, one_mesh())(texts)
    np.testing.assert_allclose(ours, their_embeddings(folder, texts), atol=1e-5)


def test_packed_embeddings_equal_transformers(weights, tmp_path):
    """With another activation, and with id 0, which is `[PAD]` here, inside a text."""
    folder = changed(weights / "all-MiniLM-L6-v2", tmp_path / "relu", hidden_act="relu")
    texts = [*SENTENCES, "why [PAD] a fee", "", *("card " * n for n in range(1, 60, 7))]
    theirs, embed = their_embeddings(folder, texts), bert.Embedder(folder, Usage(), make_mesh())
    np.testing.assert_allclose(embed(texts), theirs, atol=1e-5)
    assert embed([]).shape == (0, 32)


def prescribed(folder, to, modules=("Transformer", "Pooling"), pooling=None, **files):
    """A copy of an encoder, with the files of `sentence-transformers`."""
    shutil.copytree(folder, to)
    (to / "1_Pooling").mkdir()
    files["1_Pooling/config"] = pooling or {"pooling_mode_mean_tokens": True}
    files["modules"] = [{"type": f"sentence_transformers.models.{name}"} for name in modules]
    for name, content in files.items():
        (to / f"{name}.json").write_text(json.dumps(content))
    return to


PROMPTED = {"prompts": {"query": "Why "}, "default_prompt_name": "query"}


@pytest.mark.parametrize(
    "pooling",
    [{"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False}, {"pooling_mode": "cls"}],
)
def test_an_encoder_pools_cuts_and_prompts_as_its_files_say(weights, tmp_path, pooling):
    folder = prescribed(
        weights / "all-MiniLM-L6-v2",
        tmp_path / "bge",
        pooling=pooling,
        sentence_bert_config={"max_seq_length": 9, "do_lower_case": True},
        config_sentence_transformers=PROMPTED,
    )
    edit(folder / "tokenizer.json", "normalizer.lowercase", False)
    texts = [*SENTENCES, "CARD", "a fee came"]
    theirs = their_embeddings(folder, [f"why {t.lower()}" for t in texts], 9, lambda x: x[0])
    ours = bert.Embedder.named(str(folder), one_mesh())(texts)
    np.testing.assert_allclose(ours, theirs, atol=1e-5)


def test_an_encoder_reads_more_than_256_tokens_if_its_makers_say_so(weights, tmp_path):
    wide = changed(weights / "all-MiniLM-L6-v2", tmp_path / "wide", max_position_embeddings=300)
    arrays = safetensors.numpy.load_file(wide / "model.safetensors")
    key = "embeddings.position_embeddings.weight"
    arrays[key] = np.resize(arrays[key], (300, 32))
    safetensors.numpy.save_file(arrays, wide / "model.safetensors", {"format": "pt"})
    folder = prescribed(wide, tmp_path / "e5", tokenizer_config={"model_max_length": 1e30})
    texts = ["card " * 260 + "fee " * 100]
    ours = bert.Embedder.named(str(folder), one_mesh())(texts)
    np.testing.assert_allclose(ours, their_embeddings(folder, texts, 300), atol=1e-5)


def test_a_stored_model_keeps_the_usage_that_its_plugins_learned_from(
    weights, tmp_path, one_device
):
    """The first is as a folder from before an encoder's own files were read."""
    plain, folder = weights / "all-MiniLM-L6-v2", tmp_path / "encoder"
    shutil.copytree(plain, folder)
    ppvae.load("english", encoder=str(folder)).save(tmp_path / "old")
    shutil.rmtree(folder)
    prescribed(plain, folder, pooling={"pooling_mode": "cls"})
    new = ppvae.load("english", encoder=str(folder))
    new.save(tmp_path / "new")
    with pytest.raises(UserError, match="has another backbone"):
        new.save(tmp_path / "old")
    means = their_embeddings(plain, SENTENCES)
    np.testing.assert_allclose(
        ppvae.load(tmp_path / "old").encode(SENTENCES) / 32**0.5, means, atol=1e-5
    )
    shutil.rmtree(folder / "1_Pooling")
    firsts = their_embeddings(plain, SENTENCES, pool=lambda states: states[0])
    np.testing.assert_allclose(
        ppvae.load(tmp_path / "new").encode(SENTENCES) / 32**0.5, firsts, atol=1e-5
    )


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
        (gpt2.load, "distilgpt2", "model_type", "bert"),
        (gpt2.load, "distilgpt2", "scale_attn_by_inverse_layer_idx", True),
    ],
)
def test_what_cannot_be_computed_is_refused_by_name(weights, tmp_path, load, name, key, value):
    with pytest.raises(UserError, match=f"{key} is {json.dumps(value)}"):
        load(changed(weights / name, tmp_path / name, **{key: value}))


@pytest.mark.parametrize(
    ("model", "name", "key"),
    [(bert, "all-MiniLM-L6-v2", "hidden_size"), (gpt2, "distilgpt2", "n_head")],
)
def test_a_setting_that_is_missing_is_named(weights, tmp_path, model, name, key):
    config = (weights / name / "config.json").read_text()
    (tmp_path / "config.json").write_text(config.replace(key, "other"))
    with pytest.raises(UserError, match=f"config.json lacks {key}"):
        model.read_config(tmp_path)


@pytest.mark.parametrize(
    ("model", "name", "key"),
    [(bert, "all-MiniLM-L6-v2", "num_hidden_layers"), (gpt2, "distilgpt2", "n_layer")],
)
def test_weights_with_fewer_blocks_than_their_config_are_refused(
    weights, tmp_path, model, name, key
):
    with pytest.raises(UserError, match=r"The weights in .* lack \w+\.weight"):
        model.load(changed(weights / name, tmp_path / name, **{key: 9}))


def test_a_hash_is_remembered_until_its_file_changes(weights, tmp_path, monkeypatch):
    folder = shutil.copytree(weights / "distilgpt2", tmp_path / "mine")
    monkeypatch.setenv("PPVAE_WEIGHTS", str(tmp_path))
    monkeypatch.setenv("HOME", str(tmp_path))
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


def test_a_cut_down_tokenizer_keeps_each_of_several_merges_that_give_one_token(tmp_path):
    """As in Llama 3. Here "abc" comes of "ab" and "c", but is last listed as of "a" and "bc"."""
    merges = [("a", "b"), ("ab", "c"), ("b", "c"), ("a", "bc"), ("abc", "d")]
    tokens = [*tokenizers.pre_tokenizers.ByteLevel.alphabet(), "ab", "abc", "bc", "abcd"]
    model = tokenizers.models.BPE(dict(zip(tokens, itertools.count())), merges, ignore_merges=True)
    whole = tokenizers.Tokenizer(model)
    whole.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    whole.add_tokens(["<think>"])
    whole.save(str(tmp_path / "tokenizer.json"))
    cut = CutTokenizer.of(tmp_path, ["abcde", "<think>"], 0)
    assert [cut.tokens[i] for i in cut.encode(["abcde"])[0][:-1]] == ["abcd", "e"]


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


class Hub(http.server.BaseHTTPRequestHandler):
    """Has `server.folder` as `some/model`. Its weights go wrong as `server.fault` says.

    Before all else, it answers with the statuses and error codes in `server.errors`.
    """

    def do_HEAD(self):
        self.server.requests.append(f"{self.command} {self.path}")
        name, revision, file = re.fullmatch("/(.+)/resolve/([^/]+)/(.+)", self.path).groups()
        status, code = next(self.server.errors, None) or (200, None)
        if name not in ("some/model", "model", hub.DISTILGPT2, hub.SMOLLM2):
            status, code = 401, "RepoNotFound"
        elif status == 200 and not (self.server.folder / file).exists():
            status, code = 404, self.server.absent
        body = (self.server.folder / file).read_bytes() if status == 200 else b""
        self.send_response(status)
        if code:
            self.send_header("X-Error-Code", code)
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
        server.errors, server.absent = iter(()), "EntryNotFound"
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


def test_a_download_is_announced_and_made_once(server, capsys):
    folder = hub.find_pinned(hub.pin("some/model"))
    assert folder.name == "a" * 40
    assert all((folder / f).read_bytes() == (server.folder / f).read_bytes() for f in hub.FILES)
    announcement = "Downloading some/model from the Hugging Face Hub, once: 0 MB"
    assert capsys.readouterr().err.count(announcement) == 1


@pytest.mark.parametrize("status", [429, 503])
def test_every_request_to_a_busy_hub_is_tried_again(server, status):
    def errors():
        while True:
            yield (status, None) if server.requests.count(server.requests[-1]) <= 2 else None

    server.errors = errors()
    hub.preview("some/model", ["modules.json"])
    assert gpt2.load(hub.find("some/model"))[0].layers == 2


@pytest.mark.parametrize(
    ("name", "error", "advice"),
    [
        ("some/model", (401, "GatedRepo"), "it is gated. Ask for access.*HF_TOKEN"),
        ("some/model", (403, "GatedRepo"), "it is gated"),
        (hub.DISTILGPT2, (404, "RevisionNotFound"), "at revision 2290a6.*HF_ENDPOINT"),
        (hub.DISTILGPT2, (404, None), "no config.json at revision 2290a6.*mirror"),
        ("some/model", (429, None), "HTTP 429. Try again later.*DIR/model/, and set PPVAE_WEIGHTS"),
        ("other/thing", None, "no such folder, nor such a model"),
        ("./my models/thing", None, "no such folder, nor such a model"),
    ],
)
def test_each_refusal_of_the_hub_has_its_own_advice(server, name, error, advice):
    server.errors = itertools.repeat(error)
    with pytest.raises(UserError, match=advice):
        hub.find(name)


@pytest.mark.parametrize("absent", ["EntryNotFound", None])  # A mirror may give no code.
def test_a_model_without_safetensors_is_told_how_to_get_them(server, tmp_path, absent):
    server.folder, server.absent = shutil.copytree(server.folder, tmp_path / "bin"), absent
    (server.folder / "model.safetensors").rename(server.folder / "pytorch_model.bin")
    with pytest.raises(UserError, match=r"lacks model\.safetensors.*save_pretrained"):
        hub.find("some/model")


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        (dict(modules=("Transformer", "Pooling", "Dense")), "architecture is .*Dense"),
        (dict(pooling={"pooling_mode_max_tokens": True}), 'pooling is "max"'),
        (dict(pooling={"pooling_mode": ["cls", "mean"]}), 'pooling is "cls and mean"'),
        (dict(pooling={"include_prompt": False}, config_sentence_transformers=PROMPTED), "include"),
        (dict(sentence_bert_config=[]), "damaged"),
    ],
)
def test_an_encoder_that_cannot_be_followed_is_refused_before_its_download(
    server, weights, tmp_path, files, cause
):
    server.folder = prescribed(weights / "all-MiniLM-L6-v2", tmp_path / "encoder", **files)
    with pytest.raises(UserError, match=cause):
        ppvae.load("english", encoder="some/model")
    assert not any("safetensors" in path for path in server.requests)


def test_a_decoder_that_cannot_be_used_is_refused_before_any_download(server, tmp_path, one_device):
    with pytest.raises(UserError, match='model_type is "gpt2"'):
        ppvae.load("english", decoder="some/model")
    shutil.rmtree(tmp_path / "cache")
    server.folder = tiny_llama.write_model(tmp_path / "llama", tokenizer=tiny_llama.sentencepiece())
    with pytest.raises(UserError, match="its tokenizer is not byte-level"):
        ppvae.pretrain([f"Card {n}" for n in range(30)], tmp_path / "new", decoder="some/model")
    assert not any("safetensors" in path for path in server.requests)


def test_an_encoders_files_are_fetched_once(server, weights, tmp_path):
    files = dict(pooling={"pooling_mode": "cls"}, sentence_bert_config={"max_seq_length": 9})
    server.folder = prescribed(weights / "all-MiniLM-L6-v2", tmp_path / "encoder", **files)
    pinned = bert.pin("some/model")
    assert Usage(**pinned["usage"]) == Usage(first_token=True, max_tokens=9)
    server.requests.clear()
    assert bert.pin("some/model") == pinned and server.requests == []


def test_english_plugs_and_scores_with_no_decoder_and_fetches_it_to_write(
    server, weights, tmp_path, one_device, recombiner, monkeypatch
):
    server.folder, encoder = weights / "SmolLM2-360M", str(weights / "all-MiniLM-L6-v2")
    hashes = {f: hashlib.sha256((server.folder / f).read_bytes()).hexdigest() for f in hub.FILES}
    monkeypatch.setitem(hub.SMOLLM2_PIN, "sha256", hashes)
    model = ppvae.load("english", encoder=encoder)
    manifest = model._store.manifest
    model.plug({"card": ["Where is the card?"], "fee": ["Why a fee?"]})
    model.save(tmp_path / "model")
    model = ppvae.load(tmp_path / "model")
    assert model.score(["Why a fee?"])[0].label == "fee" and server.requests == []
    assert model.generate("fee", 1) == ["Why a fee?"] and hub.available(hub.SMOLLM2)
    assert ppvae.load("english", encoder=encoder)._store.manifest == manifest  # Or no run resumes.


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


def test_a_users_folder_is_found_again_beside_other_models_of_its_name(
    server, tmp_path, monkeypatch
):
    monkeypatch.setenv("HOME", str(tmp_path))
    mine = changed(server.folder, tmp_path / "mine/model", fine_tuned=True)
    pinned = hub.pin(str(mine))
    cached = hub.pin("model")
    assert pinned["name"] == "model" and hub.find_pinned(pinned) == mine
    changed(server.folder, tmp_path / "supplied/model", fine_tuned=False)
    monkeypatch.setenv("PPVAE_WEIGHTS", str(tmp_path / "supplied"))
    assert hub.find_pinned(pinned) == mine and hub.find_pinned(cached).name == "a" * 40


def test_lm_scores_with_no_decoder(server, tmp_path, monkeypatch, one_device):
    shutil.copytree(disk.FIXTURES / "weights/all-MiniLM-L6-v2", tmp_path / "all-MiniLM-L6-v2")
    monkeypatch.setenv("PPVAE_WEIGHTS", str(tmp_path))
    scores = ppvae.load(disk.FIXTURES / "lm").score(SENTENCES)
    monkeypatch.setenv("PPVAE_WEIGHTS", str(disk.FIXTURES / "weights"))
    assert scores == ppvae.load(disk.FIXTURES / "lm").score(SENTENCES) and server.requests == []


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
