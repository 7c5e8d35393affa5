"""The backbone `english`, on the stand-ins of tiny_lm.py and tiny_llama.py."""

import dataclasses
import itertools
import json
import pathlib
import random
import re
import shlex
import shutil
import types

import jax
import numpy as np
import pytest
from jax.tree_util import Partial

import ppvae_jax as ppvae
from ppvae_jax import config as configs
from ppvae_jax import tuning
from ppvae_jax.backbone.english import decoder, engine
from ppvae_jax.backbone.english.prompts import Prompted
from ppvae_jax.backbone.protocols import Batch
from ppvae_jax.backbone.published import hub
from ppvae_jax.data.examples import Prompt
from ppvae_jax.errors import Interrupted
from ppvae_jax.experiment.run import run
from ppvae_jax.generation import rows, scoring
from ppvae_jax.plugins.plugin import Plugin
from ppvae_jax.plugins.stack import Stack
from ppvae_jax.storage.condition import Condition
from ppvae_jax.storage.store import Store
from ppvae_jax.tables.read import read_descriptions
from ppvae_jax.tools import cli
from ppvae_jax.training.plugins import bare_prompt
from tests import tiny, tiny_llama
from tests.test_damage import edit

pytestmark = pytest.mark.usefixtures("one_device", "recombiner")
ROWS = random.Random(0).sample(tiny.intents(), 40)
GROUPS = {name: [t for t, label in ROWS if label == name] for name in ("card_arrival", "fees")}
LUGGAGE = "a traveller says that the airline lost their luggage"


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Runs one in a folder that has in.csv, and returns its lines."""

    def lines(line):
        capsys.readouterr()
        cli.main(shlex.split(line))
        return capsys.readouterr().out.splitlines()

    monkeypatch.chdir(tmp_path)
    tiny.write_table("in.csv", ROWS)
    return lines


@pytest.fixture
def refusal(command, capsys):
    """The one line with which a command ends."""

    def message(line):
        with pytest.raises(SystemExit, match="2"):
            command(line)
        out, err = capsys.readouterr()
        assert out == "" and err.count("\n") == 1
        return err

    return message


@pytest.fixture
def bank(command, common):
    """A model with the two labels of in.csv, in the folder `bank`."""
    if not (common / "bank").exists():
        command(f"plug {shlex.quote(str(common / 'bank'))} in.csv --from english")
    return pathlib.Path(shutil.copytree(common / "bank", "bank"))


@pytest.fixture
def prompts(monkeypatch):
    """The topic and the examples of each list in the prompts so far."""
    seen, render = [], decoder.render

    def spy(shown, *rest):
        seen.extend([*shown.rivals, (shown.topic, shown.examples)])
        return render(shown, *rest)

    monkeypatch.setattr(decoder, "render", spy)
    return seen


def test_conditions_are_met_excluded_and_begun(bank, command):
    fees = command("generate bank -c fees -n 20")
    assert sum("fee" in text for text in fees) > 10 and not any("card" in text for text in fees)
    assert len(set(fees) - set(GROUPS["fees"])) >= 15
    assert command("generate bank -c fees -n 5") == fees[:5]
    assert command("generate bank -c fees -n 5 --seed 1") != fees[:5]
    labels = [line.split("\t")[1] for line in command("generate bank --each -n 2")]
    assert labels == ["card_arrival"] * 2 + ["fees"] * 2
    assert not any("fee" in text for text in command("generate bank --not fees"))
    begun = command("generate bank -c fees --begin 'Dear  {Name}, AT&T'")
    assert len(begun) == 10 and all(text.startswith("Dear  {Name}, AT&T ") for text in begun)


def test_the_real_engine_begins_with_and_includes_and_bans_words(bank, monkeypatch):
    @Partial
    def short_and_about_today(logits_BxV, written_BxT, position_B, text_B):
        """Random weights hardly ever end a line, or write any given word."""
        token_V, position_Bx1 = np.arange(logits_BxV.shape[1]), position_B[:, None]
        logits_BxV += 20 * (position_Bx1 == 3) * (token_V == today)
        return logits_BxV + 1e3 * (position_Bx1 == 6) * (token_V == 0)

    [today], drawing = hub.tokenizer(hub.find(hub.SMOLLM2)).encode(" today").ids, decoder.drawing
    monkeypatch.setattr(decoder, "drawing", lambda each: (short_and_about_today, *drawing(each)))
    monkeypatch.setattr(decoder, "Completer", engine.Completer)
    monkeypatch.setattr(tuning, "PROMPTED_WORD_BONUS", 15.0)
    model = ppvae.load(bank)
    texts = model.generate("fees", 20, begin="AT&T")
    assert all(re.match(r"AT&T\b", text) for text in texts) and len(set(texts)) > 10
    assert sum(" today" in text for text in texts) > 10
    assert model.generate("fees", 5, begin="AT&T") == texts[:5]
    texts = model.generate("fees", 5, with_=["online", "abroad"], without="today")
    assert len(texts) == 5
    assert all("online" in t.lower() and "abroad" in t.lower() and "today" not in t for t in texts)


def test_words_are_asked_for_in_the_prompt_and_checked_in_the_drafts(bank, monkeypatch):
    def spy(self, prompts, prompt_N, uniform_NxT, processors, stop_V):
        assert self.tokenizer.decode(prompts[0]).endswith("\n- (use: Online)")
        lines = itertools.cycle(["Why a fee today online?", "Why a fee?", "A fee came online."])
        return [self.tokenizer.encode(f" {next(lines)}\n").ids for _ in prompt_N]

    monkeypatch.setattr(tiny_llama.Recombiner, "complete", spy)
    texts = ppvae.load(bank).generate("fees", 2, with_="Online", without="today")
    assert texts == ["A fee came Online."] * 2


def test_a_sentencepiece_decoder_keeps_its_spaces_and_numbers(tmp_path, monkeypatch):
    def complete(self, prompts, prompt_N, uniform_NxT, processors, stop_V):
        ids = self.tokenizer.encode("a fee of 25 euros came\nand more").ids
        return [ids[: stop_V[ids].argmax() + 1]] * len(prompt_N)

    monkeypatch.setattr(tiny_llama.Recombiner, "complete", complete)
    folder = tiny_llama.write_model(tmp_path / "llama 2", tokenizer=tiny_llama.sentencepiece())
    model = ppvae.load("english", decoder=str(folder))
    model.plug(GROUPS)
    assert model.generate("fees", 1, begin="Why") == ["Why a fee of 25 euros came"]


def test_a_latent_chooses_the_examples_that_are_shown(bank, prompts):
    model, texts = ppvae.load(bank), [text for text, _ in ROWS]
    prompt = Prompt("both", texts)
    for name in GROUPS:
        z_NxZ = model.encode(GROUPS[name][:1])
        model._backbone.decode(Batch.of(z_NxZ)._replace(prompts=np.full(1, prompt)))
        shown = prompts.pop()[1]
        assert shown[-1] == GROUPS[name][0] and len(set(shown)) == tuning.EXAMPLES_PER_PROMPT
    # Each example has its turn in the last place, though these latents are all near the centre.
    z_ExZ = model.encode(texts := texts[:5])
    for z_Z in z_ExZ.mean(axis=0) + 0.01 * (z_ExZ - z_ExZ.mean(axis=0)):
        model._backbone.decode(Batch.of([z_Z])._replace(prompts=np.full(1, Prompt("five", texts))))
    assert [examples[-1] for _, examples in prompts] == texts
    prompts.clear()
    model.generate("fees", 60)
    assert len({frozenset(examples) for _, examples in prompts}) > 1
    prompts.clear()
    model.generate("fees", 60, variety=0)
    assert len({frozenset(examples) for _, examples in prompts}) == 1


def test_a_text_far_from_a_conditions_examples_gets_no_confidence(bank, monkeypatch):
    model, near, far = ppvae.load(bank), *GROUPS["card_arrival"][:2]
    axis_3xZ = np.eye(3, model._backbone.encoder.latent_size)
    places = dict.fromkeys(GROUPS["fees"], axis_3xZ[0]) | {near: axis_3xZ[0] + axis_3xZ[1]}
    encode = lambda _, texts: np.array([places.get(t, axis_3xZ[2]) for t in texts])  # noqa: E731
    monkeypatch.setattr(type(model._backbone), "encode", encode)
    monkeypatch.setattr(Plugin, "score", lambda _, z_NxZ: np.full(len(z_NxZ), np.log(9)))
    assert model.score([near, far], "fees") == [("fees", 0.9), ("fees", 0.0)]
    gates, labels = model._conditions.gates("fees"), [["fees"], ["fees"], []]
    assert scoring.confidences(model._backbone, gates, [near, far, far], labels) == [0.9, 0, 1]


@pytest.mark.parametrize("shape", ["Show me {} {}", "{} {} cookies", "{} or is it up to me or you"])
def test_rows_that_bunch_are_few_unless_there_are_no_others(shape):
    def kept(drafts, examples=("Where is it?",), patience=300):
        request = types.SimpleNamespace(count=40, patience=patience)
        return sum(rows._spread(request, examples, [], str).verdicts(drafts))

    pairs = list(itertools.product("abcdefgh", "stuvw"))
    bunched = [shape.format(a + b, b + a) for a, b in pairs]
    assert 5 <= kept(bunched) <= 22
    assert kept(bunched, patience=100) == kept([f"{a}{b} is {b}{a}" for a, b in pairs]) == 40
    assert shape.endswith("you") or kept(bunched, examples=bunched[:1]) == 40


def test_a_description_makes_a_condition_or_sharpens_one(bank, command, prompts):
    command(f"plug bank --name luggage --describe '{LUGGAGE}'")
    assert command("generate bank -c luggage -n 1") == [LUGGAGE] and prompts[-1] == (LUGGAGE, [])
    pathlib.Path("charges.txt").write_text("\n".join(GROUPS["fees"]))
    command("plug bank charges.txt --describe 'a surprising fee'")
    command("generate bank -c charges -n 1")
    topic, examples = prompts[-1]
    assert topic == "a surprising fee" and set() < set(examples) < set(GROUPS["fees"])


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("d.csv", 'label,description\n0,a lost card\n1,"a fee, or two"\n'),
        ("d.csv", '0,a lost card\n1,"a fee, or two"\n'),
        ("d.csv", 'a lost card,0\n"a fee, or two",1\n'),
        ("d.tsv", "0\ta lost card\n1\ta fee, or two\n"),
        ("d.json", '{"0": "a lost card", "1": "a fee, or two"}'),
    ],
)
def test_descriptions_are_read_from_any_table(name, content, tmp_path):
    (tmp_path / name).write_text(content)
    described = read_descriptions(str(tmp_path / name), ["0", "1"], None)
    assert described == {"0": "a lost card", "1": "a fee, or two"}
    assert read_descriptions(str(tmp_path / name), ["0", "1", "2"], None) == described
    with pytest.raises(ppvae.UserError, match="one of the table's labels"):
        read_descriptions(str(tmp_path / name), ["0", "2"], None)


def test_descriptions_say_what_numbered_labels_mean(command, prompts):
    tiny.write_table("in.csv", [(text, int(label == "fees")) for text, label in ROWS])
    pathlib.Path("d.csv").write_text("0,a late card\n1,a fee\n")
    command("augment in.csv --per-label 2 --descriptions d.csv --out new.csv")
    assert {topic for topic, _ in prompts} == {"a late card", "a fee"}
    prompts.clear()
    made = ppvae.augment(dict(enumerate(GROUPS.values())), 2, descriptions={"1": "a fee"})
    assert list(made.texts) == [0, 1] and {topic for topic, _ in prompts} == {"0", "a fee"}


def test_other_published_models_are_named_by_folder_and_found_again(command, refusal, weights):
    own = pathlib.Path("my models").absolute()
    tiny_llama.write_model(own / "qwen", "qwen3", head_dim=8)
    shutil.copytree(weights / "all-MiniLM-L6-v2", own / "bert")
    command(f"plug new in.csv --from english --decoder '{own}/qwen' --encoder '{own}/bert'")
    assert str(own) not in (manifest := pathlib.Path("new/manifest.json").read_text())
    assert [each["name"] for each in json.loads(manifest)["recipe"]["base"].values()] == [
        "bert",
        "qwen",
    ]
    assert "fee" in command("generate new -c fees -n 1")[0]
    with pytest.raises(SystemExit, match="2"):
        command("plug new in.csv --from english --force")
    own.rename("moved")
    assert "PPVAE_WEIGHTS" in refusal("generate new -c fees")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("edit bank in.txt -c fees", "cannot rewrite"),
        ("reconstruct bank Hello", "not from a latent"),
        ("interpolate bank Hello Goodbye", "not from a latent"),
        ("generate bank -c fees --beams 2", "no beam search"),
        ("generate bank -c fees --begin 'a\nb'", "one line"),
        (f"generate bank -c fees --begin {'é' * 200}", "too long"),
        ("generate english", "Give it a condition"),
        ("generate english --each", "has no conditions"),
        ("plug new --from english --name a --describe b --decoder distilgpt2", 'type is "gpt2"'),
        ("plug new --from english --name a --describe b --encoder distilgpt2", 'type is "gpt2"'),
        ("plug new --from yelp --name a --describe b", "Only the backbone english"),
        ("plug bank --name a --describe b --decoder distilgpt2", "has its own"),
        ("plug bank --describe b", "--name"),
        ("plug bank", "Give a FILE"),
    ],
)
def test_what_it_cannot_do_is_refused_in_a_line(bank, refusal, line, cause):
    pathlib.Path("in.txt").write_text("Where is the card?")
    assert cause in refusal(line)
    assert not pathlib.Path("new").exists()


def test_the_texts_are_kept_and_a_saved_model_writes_the_same(command):
    model = ppvae.load("english")
    model.plug(GROUPS)
    model.save("saved")
    assert ppvae.load("saved").generate("fees") == model.generate("fees")
    facts = json.loads("".join(command("inspect saved --json")))
    assert facts["example_texts_kept"] == {name: len(texts) for name, texts in GROUPS.items()}
    assert "example_texts_kept" not in "".join(command("inspect yelp"))


def test_a_users_own_folder_may_be_named_english(command):
    ppvae.load("yelp").save("english")
    assert command("generate english -c short") == command("generate yelp -c short")
    assert "short" in json.loads("".join(command("inspect english --json")))["conditions"]


@pytest.mark.parametrize(
    "content",
    [
        b"\xff",
        b"[]",
        b'{"texts": "abc", "description": ""}',
        b'{"texts": [1], "description": ""}',
        b'{"texts": [], "description": 3}',
        b'{"x": 1}',
        rb'{"texts": ["\ud800"], "description": ""}',
    ],
)
def test_a_forged_prompt_is_refused(bank, refusal, content):
    store = Store.open(bank)
    tree, metadata = store.read("plugins", "fees")
    store.write("plugins", "fees", tree | {"brief": np.frombuffer(content, np.uint8)}, metadata)
    assert "fees is missing or damaged" in refusal("generate bank -c fees")


def test_a_forged_prompt_sends_the_terminal_no_orders(bank, command):
    store = Store.open(bank)
    prompt = Prompt("fees", ["A \x1b]0;title\x07 fee came."])
    dataclasses.replace(Condition.load(store, "fees"), prompt=prompt).save(store, "fees")
    assert command("generate bank -c fees -n 1")[0].isprintable()


@pytest.mark.parametrize(
    ("keys", "value", "cause"),
    [
        ("recipe.base", {}, "damaged"),
        ("recipe.base.decoder.revision", "../..", "damaged"),
        ("recipe.base.decoder.sha256", {}, "is not the file"),
        ("recipe.base.decoder.name", "a/stranger", "we do not download"),
        ("training.unheard_of", 1, "damaged"),
        ("training.steps", 1.5, "damaged"),
        ("training.steps", 10**9, "damaged"),
        ("training.batch_size", -1, "damaged"),
    ],
)
def test_a_forged_manifest_is_refused(bank, refusal, keys, value, cause):
    edit(bank / "manifest.json", keys, value, forge=True)
    assert cause in refusal("generate bank -c fees")


def test_the_main_job_sets_ours_beside_the_bare_prompt(command, monkeypatch):
    heats, decode = set(), decoder.PromptedDecoder.decode

    def spy(self, batch, strategy):
        heats.add(strategy.opening_heat)
        return decode(self, batch, strategy)

    monkeypatch.setattr(decoder.PromptedDecoder, "decode", spy)
    tiny.write_table("all.csv", tiny.intents())
    config = configs.load(tiny.ROOT / "configs/custom.py")
    config.update(methods=("prompt", "ours"), samples=30)
    config.backbone.restore, config.ours.sampling.opening_heat = "english", 0.5
    config.data.update(file="all.csv", cache="cache", num_examples=20)
    config.judge.update(width=8, filters=16, steps=100, batch_size=32, learning_rate=0.02)
    rows = run(config, "run")["rows"]
    assert [row["method"] for row in rows if row["accuracy"] > 0.9] == ["prompt", "ours", "real"]
    assert "fee" in command("generate run/model -c fees -n 1")[0]
    assert heats == {0.5}  # For both methods, and in the saved plugin.
    config.backbone.restore = "yelp"
    with pytest.raises(ppvae.UserError, match="has prompt, which needs"):
        run(config, "run")


def test_the_bare_prompt_shows_typical_examples_as_often_as_odd_ones():
    backbone = ppvae.load("english")._backbone
    size, rng = backbone.encoder.latent_size, np.random.default_rng(0)
    typical_N = np.arange(100) < 80
    z_NxZ = typical_N[:, None] * np.ones(size) + rng.normal(size=(100, size))
    texts = [f"text {n}" for n in range(100)]
    chooser = Prompted(types.SimpleNamespace(encode=lambda _: z_NxZ))
    condition = bare_prompt(backbone, Prompt("x", texts))
    latents = np.array(Stack.of([condition.plugin]).sample(0, jax.random.key(0), 200))
    shown = [chooser._nearest(condition.prompt, z_Z, 1, rng)[0] for z_Z in latents]
    assert np.mean([typical_N[texts.index(text)] for text in shown]) == pytest.approx(0.8, abs=0.15)


def test_lower_case_rows_stay_so_and_nothing_private_reappears(monkeypatch, prompts):
    def shouting(self, prompt, uniform_T):
        """At times it also knows a secret, which no prompt has told it."""
        known = itertools.compress(secrets, uniform_T[-len(secrets) :] < 0.3)
        return " ".join([line(self, prompt, uniform_T).title(), *known])

    secrets = ["jo@bank.com", "www.bank.com/jo", "4539 1488", "12 elm street"]
    line = tiny_llama.Recombiner.line
    monkeypatch.setattr(tiny_llama.Recombiner, "line", shouting)
    groups = {
        name: [f"{t.lower()} {secret}" for t, secret in zip(texts, itertools.cycle(secrets))]
        for name, texts in GROUPS.items()
    }
    rows = list(itertools.chain(*ppvae.augment(groups, 10).texts.values()))
    assert len(rows) == 20 and all(row.islower() for row in rows)
    assert not any(secret in str([rows, prompts]) for secret in secrets)


def test_a_person_of_one_example_is_in_no_prompt_and_no_text(monkeypatch, prompts):
    def knowing(self, prompt, uniform_T):
        """At times it also knows a name, which no prompt has told it."""
        return line(self, prompt, uniform_T) + " Vishwanathan" * int(uniform_T[-1] < 0.3)

    line = tiny_llama.Recombiner.line
    monkeypatch.setattr(tiny_llama.Recombiner, "line", knowing)
    fees = [f"Zentrix: {text}" for text in GROUPS["fees"][:4]]
    model = ppvae.load("english")
    model.plug({"fees": [*fees, "I am Oyelaran Vishwanathan, why a fee?"]})
    texts = model.generate("fees", 20)
    assert "Vishwanathan" not in str([texts, prompts]) and ", why a fee?" in str(prompts)
    assert any("Zentrix" in text for text in texts)


@pytest.mark.parametrize("torn", [0, 9])
def test_a_cut_off_call_has_its_rows_on_disk_and_resumes(torn, tmp_path, monkeypatch):
    def cut_off(*given, **options):
        yield next(rows.new_rows(*given, **options))
        raise Interrupted(2)

    whole = ppvae.augment(GROUPS, 30).texts
    with monkeypatch.context() as patch, pytest.raises(Interrupted):
        patch.setattr("ppvae_jax.tools.augment.learning.new_rows", cut_off)
        ppvae.augment(GROUPS, 30, workdir=tmp_path)
    (path,) = tmp_path.glob("rows-*.jsonl")
    first, *others = map(json.loads, path.read_text().splitlines())
    assert first["text"] == whole[first["label"]][0] and 1 < len(others) < 59
    path.write_bytes(path.read_bytes()[: path.stat().st_size - torn])
    assert ppvae.augment(GROUPS, 30, workdir=tmp_path).texts == whole
    monkeypatch.setattr(decoder, "Completer", lambda *_: pytest.fail("It wrote them again."))
    assert ppvae.augment(GROUPS, 30, workdir=tmp_path).texts == whole


def test_it_holds_to_its_minutes_and_shares_them_among_the_labels(monkeypatch):
    def slow(*given):
        clock.now += 1
        return line(*given)

    clock, line = (
        types.SimpleNamespace(now=0, monotonic=lambda: clock.now),
        tiny_llama.Recombiner.line,
    )
    monkeypatch.setattr(tiny_llama.Recombiner, "line", slow)
    for module in ("tools.augment.augmenting", "generation.scheduler"):
        monkeypatch.setattr(f"ppvae_jax.{module}.time", clock)
    made = ppvae.augment(GROUPS, 1_000, minutes=5)
    fewest, most = sorted(map(len, made.texts.values()))
    assert 200 < clock.now <= 300 and most / 2 < fewest
