"""One function for each command. Results go to stdout, and all else to stderr."""

import collections
import itertools
import json
import pathlib
import shlex
from collections.abc import Iterator
from typing import Any

import numpy as np

import ppvae_jax as ppvae
from ppvae_jax.backbone.english.served import metered
from ppvae_jax.data import shipped
from ppvae_jax.errors import ExhaustedError, UserError
from ppvae_jax.runtime import console, files
from ppvae_jax.runtime.mesh import make_mesh
from ppvae_jax.storage import folders
from ppvae_jax.storage.condition import known_as
from ppvae_jax.storage.store import Store
from ppvae_jax.tables import output
from ppvae_jax.tables.read import (
    examples_of,
    read_all_lines,
    read_beside,
    read_descriptions,
    read_tables,
)
from ppvae_jax.tables.table import Reading, facts_of
from ppvae_jax.tools.augment import augmenting
from ppvae_jax.tools.cli import printing
from ppvae_jax.tools.pretrain import language

_MOST_POINTS = 1_000
_UNCHANGED = {
    "met": "that met the conditions already",
    "unrepresented": "that the backbone cannot represent (too long, or mostly unknown words)",
    "failed": "for which it found no rewrite",
    "blank": "blank",
}


def augment(
    file: str,
    out: pathlib.Path,
    unlabelled: list[str],
    source: str | None,
    descriptions: str | None,
    force: bool,
    reading: Reading,
    **options: Any,
) -> None:
    (table,) = _read([file], reading)
    if not (labels := table.by_label()):
        raise UserError(f"{table.name} has no labels. Name their column with --label-column.")
    count = options["per_label"] or options["up_to"] or 0
    given = table._given.size if options["with_inputs"] else 0
    inputs = file, *unlabelled, descriptions, source, options["keep"]
    output.check(out, force, given + count * len(labels), inputs)
    extra = [t for name in unlabelled for t in _noted(read_beside(table, name, reading)).texts]
    if descriptions:
        options["descriptions"] = read_descriptions(descriptions, labels, reading.encoding)
    if source:
        models = {key: options.pop(key) for key in ("encoder", "decoder", "server")}
        if source == "english" and models["server"]:
            models["encoder"] = models["encoder"] or language.encoder_for(table.texts)
        options["model"] = ppvae.load(source, **models)
    workdir = None if out == output.STANDARD_OUTPUT else out.with_name(f"{out.name}.training")
    made = ppvae.augment(table, unlabelled=extra, workdir=workdir, force=force, **options)
    made.save(out, force=force)
    if workdir:
        augmenting.clear(workdir)

    after = f", after {given:,} given ones" if given else ""
    where = out if workdir else "standard output"
    console.note(f"{len(made._new):,} new rows are in {where}{after}.")
    if options["keep"]:
        console.note(f"For more: ppvae generate {shlex.quote(options['keep'])} --each")
    if short := [f"{name} (by {lack:,})" for name, lack in made.missing.items()]:
        fix = "more examples, or more --minutes" if options["minutes"] else "more examples"
        console.note(f"Short of {count:,} rows: {', '.join(short)}. Give {fix}.")
    console.note("To see if they help a classifier: ppvae evaluate NEW --real FILE --test FILE")


def pretrain(files: list[str], out: str, reading: Reading, **options: Any) -> None:
    tables = _read(files, reading, labels=False)
    ppvae.pretrain((text for table in tables for text in table.texts), out, **options)
    console.note(f"The model is in {out}. Teach it conditions with ppvae plug.")


def plug(
    model: str,
    files: list[str],
    source: str | None,
    name: str | None,
    describe: str | None,
    negative: list[str],
    encoder: str | None,
    decoder: str | None,
    server: str | None,
    force: bool,
    reading: Reading,
    **options: Any,
) -> None:
    make_mesh()  # Before Orbax starts JAX, so that every core is used.
    place = folders.place_for(model)
    if not (source or Store.exists(place)):
        raise UserError(f"{model} is no model. To start one, add --from english, or pretrain.")
    if not (files or describe):
        raise UserError("Give a FILE of examples, or --name and --describe.")
    if not files and reading.given():
        raise UserError(f"There is no FILE to read. Leave out {reading.spelled(reading.given())}.")
    examples = examples_of(_read(files, reading, labels=not name), name) if files else {}
    if describe is not None and not (name or len(examples) == 1):
        raise UserError("--describe is of one condition. Name it with --name.")
    described = {name or next(iter(examples)): describe} if describe is not None else {}
    if source == "english" and server and not encoder:
        encoder = language.encoder_for([*itertools.chain(*examples.values()), *described.values()])
    if Store.exists(place):
        store = Store.open(place)
        origin = Store.open(source or place, encoder, decoder, bool(server))
        folders.check_pluggable(store, examples, force)
        if origin.manifest["recipe"]["backbone"] != store.manifest["recipe"]["backbone"]:
            raise UserError(f"{model} has another backbone than {source}. Name a new folder.")
        if source:  # This finishes a copy that was cut off.
            taken = {name.casefold() for name in (*store.names("plugins"), *examples, *described)}
            missing = [name for name in origin.names("plugins") if name.casefold() not in taken]
            folders.copy(origin, place, missing)
        source, encoder, decoder = None, None, decoder if server else None

    loaded = ppvae.load(source or place, encoder=encoder, decoder=decoder, server=server)
    reports = loaded.plug(examples, negatives=negative, describe=described, **options)
    loaded.save(place, force=force)
    printing.reports(reports)


def unplug(model: str, names: list[str]) -> None:
    folders.unplug(model, names)


def copy(model: str, to: str, names: list[str], force: bool) -> None:
    source, place = Store.open(model), folders.place_for(to)
    taken = source.names("plugins")
    folders.copy(source, place, [known_as(name, taken) for name in names] or taken, force)
    facts = Store.open(place).facts()
    texts = " Whoever gets it can read its examples." if "example_texts_kept" in facts else ""
    console.note(f"{to} has {', '.join(facts['conditions']) or 'no conditions'}.{texts}")


def generate(
    model: str, condition: list[str], each: bool, out: pathlib.Path, force: bool, **options: Any
) -> None:
    loaded = ppvae.load(model, **_served(options.pop("server"), options.pop("decoder")))
    asked = {" + ".join(condition): condition}  # By their label.
    if each:
        if not (names := loaded.conditions):
            raise UserError(f"{model} has no conditions. Teach it some with ppvae plug.")
        excluded = {files.spelled_as(" ".join(name.split()), names) for name in options["exclude"]}
        asked = {name: [name] for name in names if name not in excluded}
    output.check(out, force, len(asked) * options["n"], [model])
    short: dict[str, ExhaustedError] = {}

    def rows() -> Iterator[output.Row]:
        for label, wanted in asked.items():
            try:
                yield from ((text, label or None) for text in loaded.stream(wanted, **options))
            except ExhaustedError as error:
                short[label] = error

    replies = None if out == output.STANDARD_OUTPUT else files.absolute(f"{out}.replies")
    with metered(loaded._backbone, replies):
        output.write(rows(), out, force, ("text", "label"), plain=2 if each else 1)
    if replies:
        augmenting.clear(replies)
    if short:
        lines = (f"{name}: {error}" if each else str(error) for name, error in short.items())
        raise UserError("\n".join(lines) + " Those are written. Ask for fewer, or more --variety.")


def edit(
    model: str, file: str, out: pathlib.Path, force: bool, reading: Reading, **options: Any
) -> None:
    lines = read_all_lines(file, reading)
    output.check(out, force, len(lines), [file, model])
    edits = ppvae.load(model).edit(lines, **options)
    counts = collections.Counter[str]()

    def rows() -> Iterator[output.Row]:
        for each in edits:
            counts[each.outcome] += 1
            yield each

    output.write(rows(), out, force, ("text", "outcome"), plain=1)
    unchanged = ", ".join(
        f"{counts[key]:,} {why}" for key, why in _UNCHANGED.items() if counts[key]
    )
    console.note(f"Lines: {counts['rewritten']:,} rewritten. Unchanged: {unchanged or 'none'}.")


def score(
    model: str, file: str, condition: list[str], out: pathlib.Path, force: bool, reading: Reading
) -> None:
    (table,) = _read([file], reading)
    output.check(out, force, len(table.texts), [file, model])
    labels, confidences = zip(*ppvae.load(model).score(table.texts, condition), strict=True)
    columns: dict[str, Any] = {"text": table.texts, "label": labels, "confidence": confidences}
    if every := table.all_labels:
        several = table._has_several
        columns["given_label"] = [list(e) if several else e[0] if e else None for e in every]
        pairs = [(found, given) for found, given in zip(labels, every, strict=True) if given]
        odd = sum(found.casefold() not in map(str.casefold, given) for found, given in pairs)
        console.note(f"{odd:,} of {len(pairs):,} given labels are not the likeliest.")
    output.write(zip(*columns.values(), strict=True), out, force, list(columns))


def evaluate(
    file: str, real: str, test: str | None, encoder: str | None, as_json: bool, reading: Reading
) -> None:
    own = [real] if test is None else [real, test]
    try:
        tables = read_tables([file, *own], reading)
    except UserError:  # Generated rows mostly have plain headings, and the flags are for the real.
        if not reading.given():
            raise
        tables = [*read_tables([file], Reading()), *read_tables(own, reading)]
    new, given, *tested = map(_noted, tables)
    figures = ppvae.evaluate(new, given, test=tested[0] if tested else None, encoder=encoder)
    if as_json:
        print(json.dumps(figures, indent=2, ensure_ascii=False))
    else:
        printing.evaluation(figures)


def serve(model: str, port: int | None, server: str | None, decoder: str | None) -> None:
    from ppvae_jax.tools.review.server import run  # Slow to import.

    run(model, port, **_served(server, decoder))


def inspect(path: str, as_json: bool, reading: Reading) -> None:
    place = files.absolute(path)
    facts: dict[str, Any]
    if place.is_dir() or (path in ("english", *shipped.models()) and not place.exists()):
        if reading.given():
            raise UserError(f"{path} is a model. Leave out {reading.spelled(reading.given())}.")
        facts = Store.open(path).facts()
    else:
        facts = facts_of(*read_tables([path], reading))
    if as_json:
        print(json.dumps(facts, indent=2, ensure_ascii=False))
    else:
        printing.outline(facts)


def reconstruct(model: str, texts: list[str], raw: bool) -> None:
    loaded = ppvae.load(model)
    print(*loaded.decode(loaded.encode(texts), raw=raw), sep="\n")


def interpolate(model: str, texts: list[str], n: int, raw: bool) -> None:
    if not 2 <= n <= _MOST_POINTS:
        raise UserError(f"-n is {n}, but must be from 2 to {_MOST_POINTS:,}.")
    loaded = ppvae.load(model)
    first_Z, last_Z = loaded.encode(texts)
    print(*loaded.decode(np.linspace(first_Z, last_Z, n), raw=raw), sep="\n")


def _served(server: str | None, decoder: str | None) -> dict[str, str | None]:
    if decoder and not server:
        raise UserError("--decoder is the name of a server's model. Add --server URL.")
    return {"server": server, "decoder": decoder}


def _read(files: list[str], reading: Reading, labels: bool = True) -> list[ppvae.Table]:
    return [_noted(table) for table in read_tables(files, reading, labels)]


def _noted(table: ppvae.Table) -> ppvae.Table:
    console.note(str(table))
    return table
