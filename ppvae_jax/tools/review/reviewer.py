"""The job behind `ppvae serve`: teach labels, write rows, record decisions, and learn from them."""

import collections
import contextlib
import dataclasses
import itertools
import os
import shutil
from collections.abc import Iterator, Mapping, Sequence
from typing import Literal

from etils import epath

from ppvae_jax import arguments
from ppvae_jax.backbone.english.server import Server
from ppvae_jax.backbone.published import hub
from ppvae_jax.data import hashes, shipped
from ppvae_jax.data.examples import Examples, Prompt
from ppvae_jax.errors import Interrupted, UserError
from ppvae_jax.model import Model, load
from ppvae_jax.runtime import atomic, console, files, signals
from ppvae_jax.storage import folders, reviews
from ppvae_jax.storage.condition import Condition, known_as
from ppvae_jax.storage.store import Store
from ppvae_jax.tools.pretrain import language
from ppvae_jax.tools.review import feedback
from ppvae_jax.tools.review.rows import batches
from ppvae_jax.tools.review.worker import Status
from ppvae_jax.training import checks

Mode = Literal["add", "replace", "afresh"]
_NOT_ENGLISH = (
    "The texts do not look English. The guide's section on a server says how to start a model for "
    "another language."
)
_STOPPED = "Stopped while learning. The model is as it was."


class Reviewer:
    """A model, and the `review` of its rows. Both are kept in `folder`, from the first change on.

    What loads or changes the model is for one thread. The rest is for any.
    """

    model: Model

    def __init__(self, model: str, server: str | None = None, decoder: str | None = None):
        if server is not None:
            Server(server, decoder)  # A mistake in these is told now.
        self._server, self._decoder = server, decoder
        self.folder, self._origin = _folder_and_origin(model)
        self.review, self.status = reviews.Review(self.folder, strict=True), Status("load")
        self.conditions: Mapping[str, Condition] = {}
        self.describable = False  # Whether a label may have a description in place of examples.
        self._source: epath.PathLike | None = None  # Of `model`, once that is loaded.
        self._seen = self._signature()
        self.review.rows()  # A damaged one is refused now.

    def current(self) -> Model:
        """The model, with what other commands have done to its folder meanwhile."""
        source = self.folder if self.review.path.exists() else self._origin
        known, self._source = self._source, None  # After a failure, the next call loads it anew.
        if known not in (source, self._origin):
            needed = (hub.MINILM,) if self._decoder else (hub.MINILM, hub.SMOLLM2)
            published = needed if source == "english" else ()
            for name in itertools.filterfalse(hub.available, published):
                with self._doing("download"):
                    hub.find(name)
            with self._doing("load"):
                self.model = load(source, server=self._server, decoder=self._decoder)
        elif source == self.folder:
            self.model._conditions.refresh(self.folder)
        self._source = source
        return self.model

    def open(self) -> None:
        """Brings the model and all its plugins up to date. The `status` tells of a failure."""
        self._seen = self._signature()
        try:
            self.conditions = self.current()._conditions.all()
        except UserError as error:
            self.conditions, self.status = {}, Status(error=str(error))
            console.note(str(error))
            raise
        self.describable = bool(self.model._backbone.decoder.needs(Prompt("")))
        self.status = Status()

    def is_outdated(self) -> bool:
        """A quick look at whether `open` has something to do."""
        return self._seen != self._signature()

    def holds_texts(self) -> bool:
        """Whether a plugin of the `current` model has kept a user's examples or description."""
        for name in self.model.conditions:
            with contextlib.suppress(UserError):  # A damaged one leaves the others usable.
                if self.model._conditions.get(name).prompt:
                    return True
        return False

    def teach(
        self, examples: Examples, descriptions: Mapping[str, str], mode: Mode = "add"
    ) -> list[str]:
        """Learns labels, and returns notes.

        The `mode` says what becomes of the examples that they had: "add" keeps them, "replace"
        deletes them, and "afresh" sets them aside, with all other labels and all rows.
        """
        self.open()
        known = {} if mode == "afresh" else self.conditions
        own: dict[str, Prompt] = {}
        for given, texts in examples.items():
            name = files.spelled_as(" ".join(given.split()), [*known, *own])
            old = own.get(name) or self._prompt_to_extend(name, texts, mode)
            own[name] = Prompt(name, [*old.texts, *texts], descriptions.get(given, old.description))
        notes = self._learn_labels([*own.values()], afresh=mode == "afresh")
        texts = list(itertools.chain(*examples.values()))
        base = self.model._store.manifest["recipe"]["backbone"].get("base", {})
        foreign = base.get("encoder") == hub.MINILM and language.is_foreign(texts)
        return [_NOT_ENGLISH, *notes] if foreign else notes

    def delete_examples(self, name: str, texts: Sequence[str]) -> list[str]:
        self.open()
        left = [text for text in self.own_examples(name) if text not in texts]
        prompt = self.conditions[name].prompt if name in self.conditions else None
        if not (prompt and (left or prompt.description)):
            raise UserError(f"{name!r} needs an example. Leave one, or remove the label.")
        return self._learn_labels([Prompt(name, left, prompt.description)])

    def rename(self, old: str, new: str) -> None:
        """The old one goes last, so a kill loses nothing."""
        self.open()
        old = known_as(old, self._names())
        if (taken := files.spelled_as(new, self._names())) == old:
            # Some file systems cannot hold two names that differ only in case.
            between = f"{old} (being renamed)"
            self.rename(old, between)
            old = between
        elif taken in self._names():
            raise UserError(f"There is a label {taken!r} already. Choose another name.")
        if condition := self.conditions.get(old):
            prompt = condition.prompt and dataclasses.replace(condition.prompt, name=new)
            self._save({new: dataclasses.replace(condition, prompt=prompt)})
        self.review.rename(old, new)
        if condition:
            self.remove(old)

    def remove(self, name: str) -> None:
        """With its examples and its rows."""
        self.open()
        self._start_folder()
        folders.unplug(self.folder, [name])
        self.open()

    def write(self, labels: Sequence[str], count: int) -> Iterator[str]:
        """Learns from the new decisions, then adds `count` rows to each label, by default to all.

        It yields after each round: nothing, or a note.
        """
        self.open()
        counts = dict.fromkeys(self.model._conditions.gates(labels), count)
        self._start_folder()
        version = self._learn_decisions()
        with self._doing("write", sum(counts.values())) as status:
            written = collections.Counter[str]()
            for new in batches(self.model._backbone, self.conditions, self.review, counts, version):
                if self.is_outdated():
                    raise UserError(f"Another command has changed the model. {_so_far(status)}")
                self.review.add(new)
                written.update(row.label for row in new)
                status.advance(len(new))
                if signals.ASKED:
                    yield f"Stopped. {_so_far(status)}"
                    return
                yield ""
        if short := [f"{name} ({written[name]:,})" for name in counts if written[name] < count]:
            yield (
                f"Short of {count:,} rows: {', '.join(short)}. The other drafts were repeats, off "
                "label, or like rejected rows. Add examples, or keep some rows."
            )

    def decide(self, changes: reviews.Changes) -> None:
        """Takes rows from one state to another, by id."""
        moved = {new["label"] for old, new in changes.values() if new["label"] != old["label"]}
        if moved and (gone := moved - set(self._names())):
            if self.status.stage == "load":
                raise UserError("The model is still loading.")
            raise reviews.StaleError(f"The label {min(gone)!r} is no longer there.")
        self.review.change(changes)

    def own_examples(self, name: str) -> list[str]:
        """Those that the user gave, if the model has kept them."""
        condition = self.conditions.get(name)
        texts = condition.prompt.texts if condition and condition.prompt else []
        return self.review.own(name, texts)

    def _names(self) -> list[str]:
        """Of the plugins, and of the rows, which can have outlived theirs."""
        return sorted({*self.conditions, *(row.label for row in self.review.rows())})

    def _learn_labels(self, own: Sequence[Prompt], afresh: bool = False) -> list[str]:
        """Each from the user's `own` examples, and from its kept rows. Returns notes."""
        deleted = {t for prompt in own for t in {*self.own_examples(prompt.name)} - {*prompt.texts}}
        prompts = own if afresh else [feedback.with_kept(prompt, self.review) for prompt in own]
        with self._doing("learn", len(prompts)):
            others = {} if afresh else self.conditions
            conditions, reports = feedback.teach(self.model._backbone, others, prompts)
        notes = [self._set_aside()] if afresh and self._names() else []
        self._save(conditions)
        self.review.erase_examples(deleted)
        if left_out := sum(report.examples - report.used for report in reports.values()):
            notes.append(f"Examples left out, as repeats, too long or too many: {left_out:,}.")
        return [*notes, *checks.warnings_of(reports)]

    def _learn_decisions(self) -> int:
        """Returns the version of the review that the plugins now know."""
        names, version = self.review.unlearned()
        if names := [name for name in names if name in self.conditions]:
            with self._doing("learn", len(names)):
                new = feedback.relearn(self.model._backbone, self.conditions, self.review, names)
            self._save(new)
            self.review.learned(version)
        return version

    def _set_aside(self) -> str:
        """Copies the folder, empties it of labels and rows, and says where the copy is."""
        self._start_folder()
        with files.writing(place := files.place_aside(self.folder)):
            shutil.copytree(self.folder, place, symlinks=True)
        atomic.write(self.review.path, "")
        folders.unplug(self.folder, self.conditions)
        self.open()
        return f"The earlier labels and rows are in {place}, which ppvae serve can open."

    def _prompt_to_extend(self, name: str, texts: list[str], mode: Mode) -> Prompt:
        if (old := self.conditions.get(name)) and old.prompt and mode != "afresh":
            staying = self.own_examples(name) if mode == "add" else []
            return Prompt(name, staying, old.prompt.description)
        given = hashes.hash_set(map(self.model._backbone.summary.words_of, texts))
        if old and mode == "add" and not (len(old.examples) and set(old.examples) <= set(given)):
            raise UserError(
                f"The model has not kept the examples of {name!r}, so these would replace them. "
                "Give all of them again, use another name, or choose to replace them."
            )
        return Prompt(name)

    def _save(self, conditions: Mapping[str, Condition]) -> None:
        """It refuses if another command has changed one of them since `open`."""
        self._start_folder()
        self.model._conditions.update(conditions)
        self.open()

    def _start_folder(self) -> None:
        """The review comes last, so it shows that a copy of the model is whole."""
        if not self.review.path.exists():
            self.model.save(self.folder)
            self.review.start()
            if self._source != self.folder:
                self.open()
        files.make_private(self.folder)

    def _signature(self) -> int | None:
        """It changes when a plugin is written or removed, and when the folder is moved."""
        with contextlib.suppress(FileNotFoundError):
            return os.stat(self.folder / "plugins").st_mtime_ns
        return None

    @contextlib.contextmanager
    def _doing(self, stage: str, total: int = 0) -> Iterator[Status]:
        before, self.status = self.status, Status(stage, total)
        try:
            yield self.status
        except Interrupted:  # By the training loop, at `signals.ASKED`.
            raise UserError(_STOPPED) from None
        finally:
            self.status = before
        if stage == "learn" and signals.ASKED:
            raise UserError(_STOPPED)


def _so_far(status: Status) -> str:
    return f"{status.done:,} of {status.total:,} rows were written."


def _folder_and_origin(model: str) -> tuple[epath.Path, epath.PathLike]:
    """The folder for the work, and the model that it starts as. They differ if that is read-only.

    The name of a new folder is the same after a restart.
    """
    path = files.absolute(arguments.path("model", model))
    if model == "english" and not Store.exists(path):
        return folders.place_for("english-reviewed"), model
    if shipped.holds(path := Store.open(model).path):
        return folders.place_for(f"{path.name}-reviewed"), path
    if os.access(path, os.W_OK):
        return path, path
    return folders.place_for(f"{path.name}-reviewed-{files.fingerprint(str(path))[:6]}"), path
