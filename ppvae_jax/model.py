"""A model as its users see it: text in, and text out."""

import inspect
import itertools
import math
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NoReturn

import flax.linen as nn
import numpy as np

from ppvae_jax import arguments
from ppvae_jax.arguments import check_flags, check_range, check_seed, listed
from ppvae_jax.backbone.english.served import metered, served
from ppvae_jax.backbone.english.server import Server
from ppvae_jax.backbone.protocols import Batch
from ppvae_jax.conditions import Conditions, Names
from ppvae_jax.data.words import MAX_CHARACTERS
from ppvae_jax.errors import UserError, check_types
from ppvae_jax.generation import editing, scoring
from ppvae_jax.generation import filters as rules
from ppvae_jax.generation.editing import Edit
from ppvae_jax.generation.generating import generate
from ppvae_jax.generation.scoring import Score
from ppvae_jax.runtime.mesh import make_mesh
from ppvae_jax.storage import folders
from ppvae_jax.storage.store import Store
from ppvae_jax.tables import frames
from ppvae_jax.training import plugging
from ppvae_jax.training.checks import Report

_MOST_VARIETY, _MOST_STRENGTH = 2.0, 4.0
_MOST_BEAMS = 32
_EDITED_AT_ONCE = 128


def load(
    model: str | os.PathLike[str],
    *,
    encoder: str | None = None,
    decoder: str | None = None,
    server: str | None = None,
) -> "Model":
    """Opens a model.

    Args:
      model: A model folder, or a shipped model's name. "yelp" and "news" have conditions.
        "english" has none yet, and downloads two published models the first time.
      encoder: For "english", another sentence encoder of the BERT kind, by Hub name or folder.
      decoder: For "english", another language model of the Llama family, likewise.
      server: Write with the model named `decoder` at this OpenAI-compatible URL. It is sent the
        conditions' examples, and the key in PPVAE_API_KEY.

    Example:
      ppvae.load("yelp").generate("positive", 3)
    """
    check_types(str | None, encoder=encoder, decoder=decoder)
    remote = None if server is None else Server(server, decoder)
    store = Store.open(arguments.path("model", model), encoder, decoder, bool(remote))
    return Model(store, remote)


class Model:
    """One backbone and its conditions, from `load` or `pretrain`. Only `save` writes to disk."""

    def __init__(self, store: Store, server: Server | None = None):
        mesh = make_mesh()  # Before Orbax starts JAX, so that every core is used.
        self._store = store
        backbone = self._store.load_backbone(mesh)
        self._backbone = served(backbone, server) if server else backbone
        self._conditions = Conditions(self._store, self._backbone)

    def __repr__(self) -> str:
        return f"<Model of {self._store.path}, with {len(self.conditions)} conditions>"

    def __reduce__(self) -> NoReturn:
        raise UserError("A Model cannot be pickled or copied. Save it, and load it by its path.")

    @property
    def conditions(self) -> list[str]:
        """Their names, sorted."""
        return self._conditions.names

    @property
    def module(self) -> nn.Module:
        """The backbone's Flax module. docs/api.md shows how to call it."""
        return self._backbone.decoder.flax()[0]

    @property
    def params(self) -> Any:
        """The variables to bind `module` to."""
        return self._backbone.decoder.flax()[1]

    def tokenize(self, texts: Iterable[str]) -> list[list[int]]:
        """Each text's ids, closed by the end token, as `module` reads them.

        Args:
          texts: As they were typed.

        Example:
          (ids,) = model.tokenize(["The soup was cold."])
        """
        return self._backbone.decoder.flax()[2].encode(listed("texts", texts))

    def encode(self, texts: Iterable[str]) -> np.ndarray:
        """The latents [N, Z] of N texts.

        Args:
          texts: As they were typed, each of at most 2,000 characters.

        Example:
          cold, hot = model.encode(["The soup was cold.", "The soup was hot."])
        """
        given = listed("texts", texts)
        if (longest := max(map(len, given), default=0)) > MAX_CHARACTERS:
            raise UserError(
                f"A text has {longest:,} characters, and the limit is {MAX_CHARACTERS:,}. "
                "Split it into sentences."
            )
        return self._backbone.encode(given)

    def decode(self, latents: Any, *, raw: bool = False) -> list[str]:
        """The greedy text of each latent.

        Args:
          latents: An array [N, Z].
          raw: Give lower-case words between spaces, as the scores count them.

        Example:
          (between,) = model.decode([(cold + hot) / 2])
        """
        check_flags(raw=raw)
        size = self._backbone.encoder.latent_size
        try:
            z_NxZ = np.asarray(latents, np.float32)
        except (TypeError, ValueError) as error:
            raise UserError("latents must be an array of numbers, as encode gives.") from error
        if z_NxZ.shape[1:] != (size,) or not np.isfinite(z_NxZ).all():
            raise UserError(f"latents must be finite, of shape (N, {size}). Got {z_NxZ.shape}.")
        return [self._shown(text, raw) for text in self._backbone.decode(Batch.of(z_NxZ))]

    def generate(self, condition: Names = None, n: int = 10, **options: Any) -> list[str]:
        """The texts of `stream`, which takes the same arguments, as a list.

        Example:
          model.generate(["negative", "long"], 5, unique=True)
        """
        if unknown := set(options) - set(inspect.signature(self.stream).parameters):
            raise UserError(f"generate has no option {min(unknown)}. docs/api.md lists them.")
        return list(self.stream(condition, n, **options))

    def stream(
        self,
        condition: Names = None,
        n: int = 10,
        *,
        exclude: Names = None,
        seed: int = 0,
        unique: bool = False,
        novel: bool = False,
        variety: float = 1.0,
        temperature: float | None = None,
        top_p: float = 1.0,
        beams: int = 1,
        begin: str = "",
        raw: bool = False,
        filters: Sequence[Callable[[list[str]], Sequence[Any]]] = (),
        with_: Names = None,
        without: Names = None,
    ) -> Iterator[str]:
        """Exactly `n` texts, one by one. If so many cannot be had, it ends in a `UserError`.

        Args:
          condition: A name, or several that must all hold. With none, any text will do.
          n: How many.
          exclude: A name, or several, that must not hold.
          seed: The same seed begins with the same texts, whatever `n` is.
          unique: No text twice.
          novel: No text that the backbone or a condition learned from.
          variety: From 0 to 2. More is more varied, and makes less sense.
          temperature: Above 0, each token is drawn. By default, as suits the backbone.
          top_p: Draw only among the likeliest tokens that together reach this probability.
          beams: Above 1, use beam search.
          begin: Every text starts so.
          raw: Give lower-case words between spaces, as the scores count them.
          filters: Functions from a list of texts to a verdict for each. A text must pass all.
          with_: A word or a phrase, or several, that every text has. Its case does not matter.
          without: Likewise, that no text has.

        Example:
          for text in model.stream("positive", 1_000, exclude="short"):
              print(text)
        """
        check_range("n", n, 0, math.inf, whole=True)
        check_range("variety", variety, 0, _MOST_VARIETY)
        check_range("temperature", 0 if temperature is None else temperature, 0, 10)
        check_range("top_p", top_p, 0, 1)
        check_range("beams", beams, 1, _MOST_BEAMS, whole=True)
        check_seed(seed)
        check_flags(unique=unique, novel=novel, raw=raw)
        check_types(str, begin=begin)
        if not (isinstance(filters, Sequence) and all(map(callable, filters))):
            raise UserError("filters must be a list of functions.")
        choices: dict[str, Any] = dict(top_p=top_p, beams=beams, beginning=begin)
        choices["with_"] = arguments.phrases("with_", with_)
        choices["without"] = arguments.phrases("without", without)
        if temperature is not None:
            choices["temperature"] = temperature
        elif top_p < 1 or beams > 1:  # The plugin's own may not suit these.
            choices["temperature"] = 1.0 if top_p < 1 else 0.0
        backbone = self._backbone
        source, goal = self._conditions.source(condition, exclude)
        own = [rules.users(backbone, rule) for rule in filters]
        if novel:
            own.append(rules.novel(backbone, self._conditions.all().values()))
        if unique:
            own.append(rules.unique(lambda text: backbone.as_typed(text).casefold()))
        texts = generate(backbone, [source], n, seed, variety, own, goal, **choices)

        def shown() -> Iterator[str]:
            with metered(backbone):
                yield from (self._shown(text, raw) for _, text in texts)

        return shown()

    def edit(
        self,
        texts: Iterable[str],
        condition: Names = None,
        *,
        exclude: Names = None,
        strength: float = 1.0,
        seed: int = 0,
        raw: bool = False,
    ) -> Iterator[Edit]:
        """Each text, changed as little as will meet the conditions, and what became of it.

        Args:
          texts: As they were typed.
          condition: A name, or several that must all hold.
          exclude: A name, or several, that must not hold.
          strength: From 0 to 4. More is surer to meet them, and keeps less.
          seed: Of the drafts.
          raw: Give rewrites as lower-case words between spaces, as the scores count them.

        Example:
          ((text, outcome),) = model.edit(["The soup was cold."], "positive")
        """
        check_range("strength", strength, 0, _MOST_STRENGTH)
        check_seed(seed)
        check_flags(raw=raw)
        self._backbone.decoder.flax()  # Only a decoder of latents can rewrite.
        goal = self._conditions.goal(condition, exclude)
        given = listed("texts", texts)
        if len(goal.sign_K) > 1:
            self._conditions.source(condition, exclude)  # It refuses those that clash.
        batches = (given[i : i + _EDITED_AT_ONCE] for i in range(0, len(given), _EDITED_AT_ONCE))
        edits = (editing.edit(self._backbone, goal, batch, strength, seed) for batch in batches)
        return (
            Edit(self._shown(text, raw and outcome == "rewritten"), outcome)
            for text, outcome in itertools.chain.from_iterable(edits)
        )

    def score(self, texts: Iterable[str], condition: Names = None) -> list[Score]:
        """Each text's likeliest condition, and how sure it is that the text meets it.

        Args:
          texts: As they were typed.
          condition: The names to choose among, by default all. With one, it says how sure that is.

        Example:
          ((label, confidence),) = model.score(["The soup was cold."], ["negative", "positive"])
        """
        given = listed("texts", texts)
        return scoring.likeliest(self._backbone, self._conditions.gates(condition), given)

    def plug(
        self,
        examples: Mapping[str, Iterable[str]],
        *,
        negatives: Sequence[str] = (),
        alone: bool = False,
        seed: int = 0,
        describe: Mapping[str, str] | None = None,
    ) -> dict[str, Report]:
        """Learns conditions in memory, in place of any of the same names, and reports on each.

        Args:
          examples: Each condition's texts, by its name. Or a `Table`, DataFrame or `Dataset`.
          negatives: Conditions that the model already has, and that the new ones are not.
          alone: The new conditions do not exclude each other.
          seed: Of the training.
          describe: On "english", what some conditions mean, by name. Those need no examples.

        Example:
          reports = model.plug({"question": questions, "order": orders})
        """
        check_seed(seed)
        check_flags(alone=alone)
        known, described = self._conditions, arguments.described(describe, "describe")
        groups = frames.grouped("examples", examples, also=described)
        texts = {known.spelled(name): each for name, each in groups.items()}
        if len({name.casefold() for name in texts}) < len(groups):
            raise UserError("Two of the conditions' names differ only in case or spaces.")
        named = set(map(known.spelled, listed("negatives", negatives))) - set(texts)
        others = list(map(known.get, sorted(named)))
        described = {known.spelled(name): text for name, text in described.items()}
        learned, reports = plugging.plug(self._backbone, texts, described, seed, others, alone)
        known.plugged |= learned
        return reports

    def unplug(self, condition: Names) -> None:
        """Forgets conditions. `save` then removes them, and their texts, from its own folder.

        Args:
          condition: A name, or several.

        Example:
          model.unplug("question")
        """
        self._conditions.unplug(condition)

    def save(self, path: str | os.PathLike[str], *, force: bool = False) -> None:
        """Starts a model folder, or adds conditions to one that has this backbone.

        Args:
          path: The folder. A backbone that is there is never replaced.
          force: Replace conditions of the same names there. What a review taught them stays.

        Example:
          model.save("my-model")
        """
        check_flags(force=force)
        self._conditions.save(folders.place_for(arguments.path("path", path)), force)

    def _shown(self, text: str, raw: bool) -> str:
        return str(self._backbone.summary.words_of(text)) if raw else self._backbone.as_typed(text)
