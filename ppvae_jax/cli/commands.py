"""One function for each command. Results go to stdout, and all else to stderr."""

import collections
import json
import pathlib
from collections.abc import Iterator
from typing import Any

import numpy as np

import ppvae_jax as ppvae
from ppvae_jax.api import augmenting
from ppvae_jax.data import shipped
from ppvae_jax.data.tables.conditions import examples_of
from ppvae_jax.data.tables.descriptions import read_descriptions
from ppvae_jax.data.tables.formats import read_all_lines
from ppvae_jax.data.tables.read import read_beside, read_tables
from ppvae_jax.data.tables.reading import Reading
from ppvae_jax.data.tables.table import facts_of
from ppvae_jax.data.tables.write import Row
from ppvae_jax.errors import ExhaustedError, UserError
from ppvae_jax.runtime import console, files
from ppvae_jax.runtime.mesh import make_mesh
from ppvae_jax.storage import output, parts
from ppvae_jax.storage.store import Store
from ppvae_jax.training import checks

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
    output.check(out, force)
    (table,) = _read([file], reading)
    if not table.by_label():
        raise UserError(f"{table.name} has no labels. Name their column with --label-column.")
    extra = [
        text for name in unlabelled for text in _noted(read_beside(table, name, reading)).texts
    ]
    extra += [t for t, label in zip(table.texts, table.labels or (), strict=True) if not label]
    if descriptions:
        options["descriptions"] = read_descriptions(
            descriptions, table.by_label(), reading.encoding
        )
    if source:
        options["model"] = ppvae.load(source, **{k: options.pop(k) for k in ("encoder", "decoder")})
    workdir = None if out == output.STANDARD_OUTPUT else out.with_name(f"{out.name}.training")
    made = ppvae.augment(table.by_label(), unlabelled=extra, workdir=workdir, **options)

    columns = table.text_column or "text", table.label_column or "label"
    mark = next(n for n in ("generated", "is_generated", "was_generated") if n not in columns)
    rows = ((text, label, True) for label, texts in made.texts.items() for text in texts)
    output.write(rows, out, force, (*columns, mark))
    if workdir:
        augmenting.clear(workdir)
    where = out if workdir else "standard output"
    console.note(f"{sum(map(len, made.texts.values())):,} new rows are in {where}.")
    count = options["per_label"]
    if short := [f"{name} ({len(t):,})" for name, t in made.texts.items() if len(t) < count]:
        fix = "more examples, or more --minutes" if options["minutes"] else "more examples"
        console.note(f"Short of {count:,} rows: {', '.join(short)}. Give {fix}.")
    console.note(
        str(made.usefulness or "To tell if they help takes two labels of five rows, and the time.")
    )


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
    force: bool,
    reading: Reading,
    **options: Any,
) -> None:
    make_mesh()  # Before Orbax starts JAX, so that every core is used.
    place = parts.place_for(model)
    if not (source or Store.exists(place)):
        raise UserError(
            f"{model} is no model. To start one there, add --from english, or pretrain."
        )
    if not (files or describe):
        raise UserError("Give a FILE of examples, or --name and --describe.")
    if not files and reading.given():
        raise UserError(f"There is no FILE to read. Leave out {reading.spelled(reading.given())}.")
    examples = examples_of(_read(files, reading, labels=not name), name) if files else {}
    if describe is not None and not (name or len(examples) == 1):
        raise UserError("--describe is of one condition. Name it with --name.")
    described = {name or next(iter(examples)): describe} if describe is not None else {}
    if Store.exists(place):
        store = Store.open(place)
        origin = parts.open_model(source or place, encoder, decoder)
        parts.check_pluggable(store, examples, force)
        if source:
            parts.copy_missing_plugins(origin, store, but=[*examples, *described])
        source = encoder = decoder = None

    loaded = ppvae.load(source or place, encoder=encoder, decoder=decoder)
    reports = loaded.plug(examples, negatives=negative, describe=described, **options)
    loaded.save(place, force=force)
    _print_reports(reports)


def unplug(model: str, names: list[str]) -> None:
    parts.unplug(model, names)


def generate(
    model: str, condition: list[str], each: bool, out: pathlib.Path, force: bool, **options: Any
) -> None:
    loaded = ppvae.load(model)
    if each and not loaded.conditions:
        raise UserError(f"{model} has no conditions. Teach it some with ppvae plug.")
    names: list[Any] = loaded.conditions if each else [condition]
    if each:
        excluded = {files.spelled_as(" ".join(name.split()), names) for name in options["exclude"]}
        names = [name for name in names if name not in excluded]
    output.check(out, force, len(names) * options["n"])
    short: dict[str, ExhaustedError] = {}

    def rows() -> Iterator[Row]:
        for name in names:
            label = name if each else " + ".join(name)
            try:
                yield from ((text, label or None) for text in loaded.stream(name, **options))
            except ExhaustedError as error:
                short[label] = error

    output.write(rows(), out, force, ("text", "label"), plain=1 + each)
    if short:
        lines = (f"{name}: {error}" if each else str(error) for name, error in short.items())
        raise UserError("\n".join(lines) + " Those are written. Ask for fewer, or more --variety.")


def edit(
    model: str, file: str, out: pathlib.Path, force: bool, reading: Reading, **options: Any
) -> None:
    lines, counts = read_all_lines(file, reading), collections.Counter[str]()
    output.check(out, force, len(lines))
    edits = ppvae.load(model).edit(lines, **options)

    def rows() -> Iterator[Row]:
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
    output.check(out, force, len(table.texts))
    labels, confidences = zip(*ppvae.load(model).score(table.texts, condition), strict=True)
    columns: dict[str, Any] = {"text": table.texts, "label": labels, "confidence": confidences}
    if every := table.all_labels:
        several = max(map(len, every)) > 1
        columns["given_label"] = [list(e) if several else e[0] if e else None for e in every]
        agree = [
            found.casefold() in map(str.casefold, given)
            for found, given in zip(labels, every, strict=True)
            if given
        ]
        console.note(
            f"{agree.count(False):,} of {len(agree):,} given labels are not the likeliest."
        )
    output.write(zip(*columns.values(), strict=True), out, force, list(columns))


def inspect(path: str, as_json: bool, reading: Reading) -> None:
    place = files.absolute(path)
    facts: dict[str, Any]
    if place.is_dir() or (path in ("english", *shipped.models()) and not place.exists()):
        if reading.given():
            raise UserError(f"{path} is a model. Leave out {reading.spelled(reading.given())}.")
        store = parts.open_model(path)
        facts = {"conditions": store.names("plugins"), "judges": store.names("judges")}
        kept = {name: store.metadata("plugins", name).get("texts") for name in facts["conditions"]}
        if any(kept.values()):
            facts["example_texts_kept"] = kept
        facts |= {key: value for key, value in store.manifest.items() if key != "spellings"}
    else:
        facts = facts_of(*read_tables([path], reading))
    print(json.dumps(facts, indent=2, ensure_ascii=False) if as_json else _outline(facts))


def reconstruct(model: str, texts: list[str], raw: bool) -> None:
    loaded = ppvae.load(model)
    print(*loaded.decode(loaded.encode(texts), raw=raw), sep="\n")


def interpolate(model: str, texts: list[str], n: int, raw: bool) -> None:
    if not 2 <= n <= _MOST_POINTS:
        raise UserError(f"-n is {n}, but must be from 2 to {_MOST_POINTS:,}.")
    loaded = ppvae.load(model)
    first_Z, last_Z = loaded.encode(texts)
    print(*loaded.decode(np.linspace(first_Z, last_Z, n), raw=raw), sep="\n")


def _read(files: list[str], reading: Reading, labels: bool = True) -> list[ppvae.Table]:
    return [_noted(table) for table in read_tables(files, reading, labels)]


def _noted(table: ppvae.Table) -> ppvae.Table:
    console.note(str(table))
    return table


def _print_reports(reports: dict[str, ppvae.Report]) -> None:
    cells = []
    for name, report in reports.items():
        separation = "" if report.separation is None else f"{report.separation:.2f}"
        counts = f"{report.examples:,}", f"{report.used:,}"
        cells.append([name, *counts, separation, f"{report.unknown_words:.0%}"])
    console.print_table(["condition", "examples", "used", "separation", "unknown words"], cells, 1)
    console.note("Separation is of held-out examples from other text: 1 is perfect, 0.5 is chance.")
    checks.warn(reports)


def _outline(value: Any, indent: str = "") -> str:
    """Nested dicts and lists, an item a line."""
    if isinstance(value, list):
        return "\n".join(f"{indent}{item}" for item in value)
    lines = []
    for key, item in value.items():
        item = repr(item) if isinstance(item, str) and item.isspace() else item  # A separator.
        nested = item and isinstance(item, dict | list)
        shown = "\n" + _outline(item, indent + "  ") if nested else f" {item}"
        lines.append(f"{indent}{key}:{' none' if item in (None, [], {}) else shown}")
    return "\n".join(lines)
