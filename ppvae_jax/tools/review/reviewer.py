"""The job behind `ppvae serve`: teach labels, write rows, record decisions, and learn from them."""

import collections
import contextlib
import dataclasses
import functools
import itertools
import os
import time
from collections.abc import Generator, Iterator, Mapping, Sequence
from typing import Any

from etils import epath

from ppvae_jax import arguments
from ppvae_jax.backbone.published import hub
from ppvae_jax.data import hashes, shipped
from ppvae_jax.data.examples import Brief, Examples
from ppvae_jax.errors import UserError
from ppvae_jax.model import Model, load
from ppvae_jax.plugins.vae import VAEPlugin
from ppvae_jax.runtime import atomic, files
from ppvae_jax.storage import parts
from ppvae_jax.storage.store import Store
from ppvae_jax.tools.pretrain import language
from ppvae_jax.tools.review import feedback, review
from ppvae_jax.tools.review.rows import batches
from ppvae_jax.training import checks

COLUMNS = "text", "label", "generated", "confidence"
_TELLING = 10  # Texts, from which their language can be told.
_NOT_ENGLISH = "The texts do not look English. For other languages, start with ppvae pretrain."


@dataclasses.dataclass
class Status:
    """What the model is busy with."""

    stage: str = "idle"  # Or download, load, learn or write.
    total: int = 0  # Labels to learn, or rows to write,
    done: int = 0  # and rows written.
    error: str = ""  # Why the model could not be loaded.
    started: float = dataclasses.field(default_factory=time.monotonic)


class Reviewer:
    """A model, and the `review` of its rows. Both are kept in `folder`, from the first change on.

    `open`, `model`, `teach`, `remove` and `write` are for one thread. The rest is for any.
    """

    def __init__(self, model: str):
        self.folder = _folder_for(model)
        self._source = self.folder if (self.folder / review.FILE).exists() else model
        self.review, self.status = review.Review(self.folder), Status("load")
        self.plugins: Mapping[str, VAEPlugin] = {}
        self.describable = False  # Whether a label may have a description in place of examples.
        self.review.rows()  # A damaged one is refused now.

    @functools.cached_property
    def model(self) -> Model:
        return load(self._source)

    def open(self) -> None:
        """Loads the model and all its plugins. After a failure, the next call tries again."""
        published = (hub.MINILM, hub.SMOLLM2) if self._source == "english" else ()
        try:
            with self._doing("load" if all(map(hub.available, published)) else "download"):
                if (self.folder / review.FILE).exists() or self.model._store.path == self.folder:
                    self.model._conditions.refresh(self.folder)
                self.plugins = self.model._conditions.all()
        except UserError as error:
            self.status = Status(error=str(error))
            raise
        self.describable = self.model._backbone.decoder.prompted

    def teach(self, examples: Examples, descriptions: Mapping[str, str]) -> list[str]:
        """Adds labels, or adds to their examples. Returns warnings."""
        self.open()
        briefs: dict[str, Brief] = {}
        for given, texts in examples.items():
            name = files.spelled_as(self.model._conditions.spelled(given), briefs)
            old = briefs.get(name) or self._brief_to_extend(name, texts)
            description = descriptions.get(given, old.description)
            briefs[name] = Brief(name, [*old.texts, *texts], description)
        with self._doing("learn", len(briefs)):
            plugins, reports = feedback.teach(
                self.model._backbone, self.plugins, [*briefs.values()]
            )
            self._save(plugins)
        texts = list(itertools.chain(*examples.values()))
        foreign = self.describable and len(texts) >= _TELLING and not language.is_english(texts)
        return [*[_NOT_ENGLISH] * foreign, *checks.warnings_of(reports)]

    def remove(self, name: str) -> None:
        """Its rows go with it."""
        name = parts.known_as(name, self.model.conditions)
        self._start_folder()
        parts.unplug(self.folder, [name])
        self.open()

    def write(self, labels: Sequence[str], count: int) -> Generator[str | None, None, None]:
        """Learns from the new decisions, then adds `count` rows to each label, by default to all.

        It yields after each round, and may be left there. What it yields is None, or a warning.
        """
        self.open()
        conditions = self.model._conditions
        names = list(conditions.gates(labels))
        self._start_folder()
        version = self._learn()
        yield None
        with self._doing("write", count * len(names)) as status:
            gated = {name: conditions.gated(name) for name, p in self.plugins.items() if p.gate}
            rows = self.review.rows()
            examples = {name: self._examples(name, rows) for name in names}
            earlier = [text for row in rows for text in (row.text, row.written[0])]
            written = collections.Counter[str]()
            for new in batches(self.model._backbone, gated, examples, earlier, count, version):
                self.review.add(new)
                written.update(row.label for row in new)
                status.done = written.total()
                yield None
        if short := [f"{name} ({written[name]:,})" for name in names if written[name] < count]:
            yield (
                f"Short of {count:,} rows: {', '.join(short)}. The other drafts were repeats, off "
                "label, or like rejected rows. Add examples, or keep some rows."
            )

    def decide(self, id: int, **fields: str) -> review.Row:
        """Changes a row's `verdict`, `text` or `label`."""
        if "label" in fields:
            names = sorted({*self.plugins, *(row.written[1] for row in self.review.rows())})
            fields["label"] = parts.known_as(fields["label"], names)
        return self.review.change(id, **fields)

    def labels(self) -> list[dict[str, Any]]:
        return [
            {
                "name": name,
                "examples": len(plugin.examples),
                "description": plugin.brief.description if plugin.brief else "",
            }
            for name, plugin in self.plugins.items()
        ]

    def table(self, unread: bool, examples: bool) -> Iterator[tuple[Any, ...]]:
        """The `COLUMNS` of the kept rows, and if asked of the unread ones and the examples."""
        for brief in (p.brief for p in self.plugins.values() if p.brief and examples):
            for text in feedback.own_examples(brief, self.review):
                yield text, brief.name, False, None
        for row in self.review.rows():
            if row.verdict == "kept" or (unread and row.verdict == "unread"):
                changed = (row.text, row.label) != row.written
                yield row.text, row.label, True, None if changed else row.confidence

    def _learn(self) -> int:
        """Returns the version of the review that the plugins now know."""
        names, version = self.review.unlearned()
        if names := [name for name in names if name in self.plugins]:
            with self._doing("learn", len(names)):
                self._save(feedback.relearn(self.model._backbone, self.plugins, self.review, names))
            self.review.learned(version)
        return version

    def _brief_to_extend(self, name: str, texts: list[str]) -> Brief:
        if (old := self.plugins.get(name)) and old.brief:
            return old.brief
        given = hashes.hash_set(map(self.model._backbone.summary.words_of, texts))
        if old and not (len(old.examples) and set(old.examples) <= set(given)):
            raise UserError(
                f"The model has not kept the examples of {name!r}, so these would replace them. "
                "Give all of them again, use another name, or remove that label first."
            )
        return Brief(name)

    def _examples(self, name: str, rows: Sequence[review.Row]) -> list[str]:
        """A plugin without a brief has only their hashes, by which shipped ones are found."""
        if brief := self.plugins[name].brief:
            return list(brief.texts)
        backbone = self.model._backbone
        texts = list(map(backbone.summary.words_of, shipped.example_texts()))
        known_N = hashes.contains(self.plugins[name].examples, texts)
        found = map(backbone.as_typed, itertools.compress(texts, known_N))
        return [*found, *(row.text for row in rows if (row.label, row.verdict) == (name, "kept"))]

    def _save(self, plugins: Mapping[str, VAEPlugin]) -> None:
        self._start_folder()
        self.model._conditions.update(plugins)
        self.plugins = self.model._conditions.all()

    def _start_folder(self) -> None:
        """The review comes last, so it shows that a copy of the model is whole."""
        if not (self.folder / review.FILE).exists():
            self.model.save(self.folder)
            if self.model._store.path != self.folder:
                self.model._conditions.refresh(self.folder)
            atomic.write(self.folder / review.FILE, "")
        files.make_private(self.folder)

    @contextlib.contextmanager
    def _doing(self, stage: str, total: int = 0) -> Iterator[Status]:
        self.status = Status(stage, total)
        try:
            yield self.status
        finally:
            self.status = Status()


def _folder_for(model: str) -> epath.Path:
    """Its own, unless that is read-only. The name of a new one is the same after a restart."""
    path = files.absolute(arguments.path("model", model))
    if model == "english" and not Store.exists(path):
        return parts.place_for("english-reviewed")
    if (path := Store.open(model).path) in map(epath.Path, shipped.models().values()):
        return parts.place_for(f"{path.name}-reviewed")
    if os.access(path, os.W_OK):
        return path
    return parts.place_for(f"{path.name}-reviewed-{files.fingerprint(str(path))[:6]}")
