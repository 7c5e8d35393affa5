"""Holds what docs/api.md promises to the list in public.txt. A line there may never be lost.

After adding to the interface: python -m tests.test_public > tests/public.txt
"""

import argparse
import dataclasses
import inspect
import tomllib
from unittest import mock

from absl import flags
from ml_collections import ConfigDict

import ppvae_jax as ppvae
from ppvae_jax import cli, compile_tpu, config, main, rate
from ppvae_jax.evaluation.usefulness import Usefulness
from tests import tiny

FOR_CONFIGS = ("defaults", "load", "task")
FOR_CONFIGS += ("use_language_model", "use_paper_recipe", "use_small_backbone")


def test_the_public_interface_is_the_listed_one():
    assert list(interface()) == (tiny.ROOT / "tests/public.txt").read_text().splitlines()


def interface():
    yield "# Python"
    for name in ppvae.__all__:
        yield from described(name, getattr(ppvae, name))
    yield from described("Augmented.usefulness", Usefulness)

    yield "# Commands"
    for command in (lambda: cli.main([]), rate.main, compile_tpu.main):
        yield from arguments(parser_of(command))
    for flag in flags.FLAGS.get_flags_for_module(main):
        if "." not in flag.name:  # A config's overrides become flags once they are parsed.
            yield f"python -m ppvae_jax.main --{flag.name}"

    yield "# Configs"
    yield from sorted(f"configs/{path.name}" for path in tiny.ROOT.glob("configs/*.py"))
    for name in FOR_CONFIGS:
        yield from described(f"ppvae_jax.config.{name}", getattr(config, name))
    for name in ("METHODS", "PLUGIN_METHODS", "SEMI_SUPERVISED"):
        yield f"ppvae_jax.config.{name}: {' '.join(getattr(config, name))}"
    (method,) = set(config.load(tiny.ROOT / "configs/yelp_english.py").methods) - {*config.METHODS}
    yield f"with english, config.methods: {method}"
    yield from keys(config.defaults(), "config")
    config.use_paper_recipe(paper := config.defaults(), critic_weight=1.0, words=1)
    yield from keys(paper.backbone.model, "with the paper's recipe, config.backbone.model")
    config.use_language_model(lm := config.defaults())
    yield from keys(lm.backbone, "with a language model, config.backbone")
    yield from keys(lm.ours.sampling, "with a language model, config.ours.sampling")

    yield "# Extras"
    project = tomllib.loads((tiny.ROOT / "pyproject.toml").read_text())["project"]
    yield from sorted(project["optional-dependencies"])


def described(name, value):
    if inspect.isroutine(value):
        given = inspect.signature(value).parameters.values()
        bare = [each.replace(annotation=each.empty) for each in given if each.name != "self"]
        yield f"{name}{inspect.Signature(bare)}"
    elif value is ppvae.Layout:  # What it holds is private.
        yield from described(f"{name}.of", value.of)
    elif value is ppvae.UserError or not inspect.isclass(value):
        yield name
    else:
        fields = dataclasses.fields(value) if dataclasses.is_dataclass(value) else ()
        for member in sorted({*vars(value), *(field.name for field in fields)}):
            if not member.startswith("_"):
                yield from described(f"{name}.{member}", getattr(value, member, None))


def parser_of(command):
    """The parser that a command makes, caught as it begins to parse."""

    def stop(parser, *_):
        raise SystemExit(parser)

    try:
        with mock.patch.object(argparse.ArgumentParser, "parse_args", stop):
            command()
    except SystemExit as stopped:
        return stopped.code


def arguments(parser):
    for action in parser._actions[1:]:  # After --help.
        if isinstance(action.choices, dict):
            for command in action.choices.values():
                yield from arguments(command)
            continue
        words = [parser.prog, "/".join(action.option_strings) or action.metavar]
        words += ["VALUE"] if action.option_strings and action.nargs != 0 else []
        facts = {
            "one or more": action.nargs == "+",
            "two": action.nargs == 2,
            "repeatable": isinstance(action, argparse._AppendAction),
            "required": action.option_strings and action.required,
            " or ".join(action.choices or ()): action.choices,
            f"default {action.default}": type(action.default) in (int, float),
        }
        yield " ".join([*words, *(f"({fact})" for fact, holds in facts.items() if holds)])


def keys(settings, prefix):
    for name, value in settings.items():
        key = f"{prefix}.{name}"
        yield from keys(value, key) if isinstance(value, ConfigDict) else [key]


if __name__ == "__main__":
    print(*interface(), sep="\n")
