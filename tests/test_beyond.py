"""Combining conditions and rewriting sentences, on the shipped Yelp model."""

import io
import sys

import numpy as np
import pytest

import ppvae_jax as ppvae
from ppvae_jax.evaluation.judge import Judge
from ppvae_jax.generation.combining import Goal
from ppvae_jax.generation.splicing import splices
from ppvae_jax.plugins.stack import Stack
from ppvae_jax.storage.store import Store
from ppvae_jax.tools import cli

pytestmark = pytest.mark.usefixtures("one_device")


def test_a_goal_scores_and_climbs_its_weakest_gate(monkeypatch):
    monkeypatch.setattr(Stack, "scores", lambda _, v: v[:, :2].T)  # Each gate is one coordinate.
    stack = Stack(None, None, None, None, np.array([1.0, 0.5]), 1, None)
    goal, v = Goal(stack, np.array([1, -1]), None), np.float32([[3, 5, 0, 0], [-5, -3, 7, 0]])
    assert goal.score(v).tolist() == [-5.5, -6]
    assert goal._replace(strictness=0).score(v).tolist() == [-5, -5]
    np.testing.assert_allclose(goal.push(v, np.array([1, 0.5])), [[3, 3, 0, 0], [-4, -3, 7, 0]])


def test_each_change_of_a_draft_is_tried_alone_and_in_pairs():
    found = set(splices("a b c d e", "x b d e y"))
    assert found == {
        "x b d e y",
        "x b c d e",
        "a b d e",
        "a b c d e y",
        "x b d e",
        "x b c d e y",
        "a b d e y",
    }


def test_what_the_backbone_cannot_write_stays_where_it_is():
    whole, *_ = splices("😡 Cold 汉 soup, bad 😡", "Hot soup, fine.", foreign={"😡", "汉"})
    assert whole == "😡 Hot 汉 soup, fine. 😡"


@pytest.mark.parametrize(
    "line", ["**The {}.**", "*The {}.*", "__The {}.__", "`The` {}.", "* The {}.", " - 1. The {}. "]
)
def test_a_rewrite_keeps_its_markdown(line):
    found = set(splices(line.format("soup was cold today"), "The soup was hot today."))
    assert found - {line.format("soup was cold today")} == {line.format("soup was hot today")}


def test_a_rewrite_keeps_its_numbers_and_capitals():
    text = "We paid $45 at Joe's BBQ and waited 90 minutes."
    whole, *_ = splices(text, "We paid $3 at joe's bbq and waited 4 seconds.")
    assert whole == "We paid $45 at Joe's BBQ and waited 90 seconds."
    whole, *_ = splices(text, "We paid $3 at joe's bbq, ready in 4.")
    assert whole == "We paid $45 at Joe's BBQ, ready in 90."


def test_conditions_combine_and_exclude_and_a_clash_is_named(monkeypatch):
    monkeypatch.setattr("ppvae_jax.tuning.TRIAL_DRAFTS", 64)
    model, judge = ppvae.load("yelp"), Judge.load(Store.open("yelp"), "sentiment")
    both = model.generate(["negative", "long"], 20, raw=True)
    right = (judge.classify(both) == 0) & [len(sentence.split()) >= 12 for sentence in both]
    assert right.sum() >= 16 and len(set(both)) == 20
    assert model.generate(["long", "negative", "long"], 5, raw=True) == both[:5]
    assert model.generate(["long"], 5) == model.generate("long", 5)
    lengths = [len(s.split()) for s in model.generate(n=12, exclude=["short", "medium"], raw=True)]
    assert sum(length >= 12 for length in lengths) >= 10
    with pytest.raises(ppvae.UserError, match="hardly any text that is long and short"):
        model.generate(["short", "long"])
    with pytest.raises(ppvae.UserError, match="both asked for and excluded"):
        model.generate("short", exclude=["Short"])


def test_edit_gives_a_line_for_each_and_changes_only_what_it_must(monkeypatch, capsys):
    lines = [
        "The soup was terrible and the staff was rude.",
        "",
        "  GREAT food,  friendly staff!! ",
        "The soup was awful and " * 9,
        "这家店很差",
        "   ",
        "We ordered 3 tacos and they were bland.",
    ]
    monkeypatch.setattr(
        sys, "stdin", io.TextIOWrapper(io.BytesIO("\r\n".join(lines).encode("utf-16")))
    )
    cli.main(["edit", "yelp", "-", "-c", "positive"])
    out, err = capsys.readouterr()
    new = out.split("\n")[:-1]
    assert new[1:-1] == lines[1:-1] and "2 rewritten" in err and "2 that the backbone cannot" in err
    assert new[0].startswith("The soup") and "terrible" not in new[0] and "rude" not in new[0]
    model = ppvae.load("yelp")
    (least,) = model.edit(lines[-1:], "positive", strength=0)
    assert least.text.startswith("We ordered 3 tacos and they ") and "bland" not in least.text
    assert list(model.edit(lines[-1:], "positive")) == [(new[-1], "rewritten")]
    assert [each.outcome for each in model.edit(lines[1:3], "positive")] == ["blank", "met"]
    with pytest.raises(ppvae.UserError, match="strength is 9"):
        model.edit(lines, "positive", strength=9)
