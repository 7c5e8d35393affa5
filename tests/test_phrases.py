"""The corpus's phrases: the filter itself, and what the shipped models make of it."""

import dataclasses

import numpy as np
import pytest
from etils import epath

import ppvae_jax as ppvae
from ppvae_jax.backbone.phrases import Phrases
from ppvae_jax.backbone.protocols import Batch
from ppvae_jax.config import defaults
from ppvae_jax.data import packing
from ppvae_jax.data.examples import Prompt
from ppvae_jax.data.tokenizer import END, Tokenizer
from ppvae_jax.errors import UserError
from ppvae_jax.generation import filters
from ppvae_jax.generation.scheduler import Request
from ppvae_jax.plugins.train import Task
from ppvae_jax.storage.store import Store
from ppvae_jax.training import checks
from ppvae_jax.training.plugins import conditions_of

RNG = np.random.default_rng(0)
TEXTS = [" ".join(f"w{i}" for i in RNG.integers(60, size=RNG.integers(1, 9))) for _ in range(600)]
TOKENIZER = Tokenizer.of_words(TEXTS, 60)
PHRASES = Phrases.unpack(Phrases.learn(TEXTS, TOKENIZER).pack(), TOKENIZER)
WEATHER = [  # Model-written.
    "Heavy rain to hit the north this weekend",
    "Snow closes roads across the mountains",
    "Frost warning issued for tonight",
    "Dense fog delays morning commute",
    "Icy conditions expected overnight",
]


@pytest.fixture(scope="module")
def yelp():
    return ppvae.load("yelp")


def test_a_token_gains_the_bonus_for_each_known_phrase_that_it_would_end():
    ids = TOKENIZER.encode(TEXTS)
    rows = [[END] * 3 + each for each in ids]
    known = {tuple(r[i - n : i]) for r in rows for n in (3, 4) for i in range(4, len(r) + 1)}
    place_B = np.array([RNG.integers(len(each)) for each in ids])
    written_BxT = packing.pad([each[:i] for each, i in zip(ids, place_B, strict=True)], 9)
    gain_BxV = PHRASES.favour(
        np.full(1, 2.0), np.zeros((len(ids), TOKENIZER.size)), written_BxT, place_B, 0 * place_B
    )
    exact_BxV = 2.0 * np.array(
        [
            [sum((*r[i + n : i + 3], v) in known for n in (0, 1)) for v in range(TOKENIZER.size)]
            for r, i in zip(rows, place_B, strict=True)
        ]
    )
    assert (gain_BxV >= exact_BxV).all()  # A Bloom filter forgets nothing,
    assert np.mean(gain_BxV > exact_BxV) < 0.1  # and makes up little.


def test_unseen_are_unknown_phrases_and_repeats_of_uncommon_tokens():
    ids = TOKENIZER.encode(TEXTS)
    repeats = [2 * sum(t > 30 and t in each[:i] for i, t in enumerate(each)) for each in ids]
    assert PHRASES.unseen(packing.pad(ids)).tolist() == repeats and any(repeats)
    backwards = [[*each[-2::-1], END] for each in ids if len(each) > 5]
    assert np.mean(PHRASES.unseen(packing.pad(backwards)) > 4) > 0.9


def test_the_bonus_keeps_a_hot_decoder_to_the_corpus_phrases(yelp):
    backbone, hot = yelp._backbone, Request.of(yelp._conditions.get("positive"), 1, 0).strategy
    batch = Batch.of(np.zeros((64, 128)))
    with_bonus, without = (
        np.mean(backbone.decoder.coverage(backbone.decode(batch, each)).new_phrases_N > 1)
        for each in (hot, dataclasses.replace(hot, phrase_bonus=0.0))
    )
    assert with_bonus < 0.5 and without > 0.7


def test_a_text_of_the_corpus_is_a_recital_unless_anyone_might_say_it(yelp):
    texts = "great food !", "the food was good and the service was great .", "the great was soup"
    assert filters.unrecited(yelp._backbone).verdicts(texts).tolist() == [True, False, True]


def test_long_texts_and_less_variety_get_a_lower_temperature(yelp, monkeypatch):
    monkeypatch.setattr("ppvae_jax.conditions.can_hold", lambda *_: True)

    def temperature(condition, variety=1.0):
        source, _ = yelp._conditions.source(condition, None)
        return Request.of(source, 1, 0, variety).strategy.temperature

    assert temperature("long") == temperature(["positive", "long"]) < 1 < temperature("short", 0.7)
    assert 0 == temperature("short", 0) < temperature("short", 0.7) < temperature("short")


def test_plugins_still_go_into_a_copy_of_the_backbone_that_has_no_phrases(yelp, tmp_path):
    stored = yelp._backbone.stored
    manifest = {k: v for k, v in stored.manifest.items() if k not in ("phrases", "sampling")}
    Store.create(
        epath.Path(tmp_path / "old"), dataclasses.replace(stored, manifest=manifest, phrases=None)
    )
    yelp.save(tmp_path / "old")
    assert len(ppvae.load(tmp_path / "old").generate("positive", 3)) == 3


def test_an_earlier_copy_of_a_shipped_backbone_gives_new_plugins_todays_values(yelp, tmp_path):
    stored = yelp._backbone.stored
    manifest = {**stored.manifest, "sampling": {"scale": 0.35, "phrase_bonus": 4.0}}
    Store.create(epath.Path(tmp_path), dataclasses.replace(stored, manifest=manifest))
    assert Store.open(tmp_path).manifest == stored.manifest


def test_changed_phrases_are_refused(yelp, tmp_path):
    stored = yelp._backbone.stored
    Store.create(epath.Path(tmp_path), dataclasses.replace(stored, phrases=~stored.phrases))
    with pytest.raises(UserError, match="not the one its manifest names"):
        Store.open(tmp_path).read_backbone()


def test_a_subject_that_the_backbone_does_not_know_is_sent_to_english(one_device):
    news = ppvae.load("news")._backbone
    business = (Store.open("news").path.parent / "examples/news/business.txt").read_text()
    far, near = (checks.report(news, t, t, 0.98).warnings for t in (WEATHER, business.splitlines()))
    assert not near and "far from" in far[0] and "--from english" in far[0]


def test_a_condition_that_the_phrases_work_against_is_mostly_met(one_device):
    model = ppvae.load("yelp")
    asks = "Why is", "How is", "Who said that", "Since when is", "Do they think that"
    things = "the soup cold", "the line so long", "the bill so high", "the bar closed"
    questions = [f"{ask} {thing}?" for ask in asks for thing in things]
    model.plug({"question": questions})
    assert sum("?" in text for text in model.generate("question", 40)) >= 20


def test_a_value_that_was_asked_for_holds_whatever_the_rivals_and_lengths(yelp):
    backbone, settings = yelp._backbone, defaults().ours
    asked = dict(scale=0.3, noise=0.9, temperature=1.1, phrase_bonus=0.0)
    settings.update(sampling=asked)
    z = backbone.encode(WEATHER)
    plugins, tasks = {"rain": yelp._conditions.get("long").plugin}, [Task({"rain": z}, 1, [z] * 8)]
    prompts, examples = {"rain": Prompt("rain", WEATHER)}, {"rain": WEATHER}
    condition = conditions_of(backbone, plugins, tasks, prompts, examples, settings)["rain"]
    assert condition.plugin.sampling._asdict().items() >= asked.items()
