"""A `Decoder` that asks a chat model on a server. The drafts of one prompt are one request."""

import collections
import concurrent.futures
import contextlib
import dataclasses
import functools
import json
import re
from collections.abc import Iterator, Sequence

import numpy as np
from etils import epath

from ppvae_jax import tuning
from ppvae_jax.backbone.english.prompts import Prompted, Shown
from ppvae_jax.backbone.english.server import Reply, Server
from ppvae_jax.backbone.protocols import Backbone, Batch, BatchSizes, Coverage, Encoder
from ppvae_jax.backbone.strategy import GREEDY, Strategy
from ppvae_jax.data import words
from ppvae_jax.errors import CONTROL, UserError
from ppvae_jax.runtime import atomic, console, files

# Some servers leave out its opening, and a reply that was cut off lacks its end.
_THINKING = re.compile(
    r"(?si)\A.*(</think\w*>|</reasoning>|\[/THINK\])|(<think\w*>|<reasoning>|\[THINK\]).*"
)
_MARK = re.compile(r"([-*+•\u2013]|(\*\*)?\(?\d{1,3}[.):](\*\*)?)(\s+|$)|\d{1,3}[、\uff0e]")
_QUOTED = re.compile(r"(\*\*|[\"`])((?:(?!\1).)+)\1|['\u2018\u201a](.+)['\u2018\u2019]")
_CURLY = re.compile(r"[“„«»「]([^“”«»」]+)[”“»«」]")
_ABOUT_THE_LIST = re.compile(
    r"(?i).*[:\uff1a]\**$|```|#+ |\W+$|(sure|certainly|of course|okay)\W*$"
    r"|.{0,20}\b(here|below) (are|is)\b.*\b(texts|examples|lines|sentences|list)\b"
    r"|(i )?hope (these|this) help|let me know if you('d| would)? (like|need|want) (any )?more"
)
_REFUSAL = re.compile(
    r"(?i)((i.m|i am) sorry|sorry|i apologi[sz]e|unfortunately|as an ai[^,]*)?\W*(but )?"
    r"(i can.?t|i cannot|i won.t|i will not|i.m unable to|i am unable to|i.m not able to) "
    r"(help|assist|comply|fulfil|provide|generate|write|do that|create (that|these|such|content))"
)
_SHORT_REPLY = 3  # Lines. A longer one is a list, whatever it begins with.
_AT_ONCE = 8  # Requests.
_TRIES = 3  # Replies in a row without a text, after which a run asks no more for that condition.


@dataclasses.dataclass
class _Run:
    folder: epath.Path | None = None
    paid: list[Reply] = dataclasses.field(default_factory=list)  # Without their texts.
    failures: collections.Counter[str] = dataclasses.field(default_factory=collections.Counter)
    has_texts: bool = False


class ServedDecoder(Prompted):
    batch_sizes = BatchSizes(*(n * tuning.DRAFTS_PER_PROMPT for n in (_AT_ONCE, 4 * _AT_ONCE)))

    def __init__(self, server: Server, encoder: Encoder):
        super().__init__(encoder)
        self.server = server
        self.run: _Run | None = None  # While it is `metered`.

    def decode(self, batch: Batch, strategy: Strategy = GREEDY) -> list[str]:
        """Where a reply has too few lines, the other texts come back empty."""
        if strategy.beams > 1:
            raise UserError("A server has no beam search. Leave out the beams.")
        run = self.run or _Run()
        groups = list(self._choose(batch))
        with concurrent.futures.ThreadPoolExecutor(_AT_ONCE) as threads:
            replies = list(threads.map(functools.partial(self._ask, run, strategy), groups))
        run.has_texts |= any(reply and texts_of(reply) for reply in replies)
        texts = []
        for shown, reply in zip(groups, replies, strict=True):
            own = self._texts(run, shown, strategy.beginning, reply) if reply else []
            texts += own[: shown.drafts] + [""] * (shown.drafts - len(own))
        return texts

    def coverage(self, texts: Sequence[str]) -> Coverage:
        length_N = np.array(list(map(len, texts))) / words.MAX_CHARACTERS
        return Coverage(length_N, *np.zeros((2, len(texts))))

    def _ask(self, run: _Run, strategy: Strategy, shown: Shown) -> Reply | None:
        """A reply with texts is kept as soon as it comes, so no kill makes it be paid twice."""
        if run.failures[shown.topic] >= _TRIES:
            return None
        message = _request(shown, strategy)
        sampling = dict(temperature=strategy.temperature, seed=shown.seed % 2**31)
        sampling |= {"top_p": strategy.top_p} if strategy.top_p < 1 else {}
        stamp = files.fingerprint(self.server.model, message, sampling)
        if path := run.folder and run.folder / f"reply-{stamp}.json":
            with contextlib.suppress(FileNotFoundError, ValueError, TypeError):
                return Reply(*json.loads(path.read_bytes()))
        reply = self.server.ask(message, **sampling)
        run.paid.append(reply._replace(text=""))
        if path and texts_of(reply):
            atomic.write_json(path, reply)
            files.make_private(path)
        return reply

    def _texts(self, run: _Run, shown: Shown, beginning: str, reply: Reply) -> list[str]:
        """One condition that the model will not write for leaves the others their texts."""
        lines, topic = texts_of(reply), shown.topic
        texts = [text for line in lines if (text := _begun(line, beginning, shown.examples))]
        run.failures[topic] = 0 if texts else run.failures[topic] + 1
        if run.failures[topic] == _TRIES:
            why = f"no line began with {beginning!r}" if lines else _fault_of(reply)
            fault = f"{self.server.model} wrote nothing for {topic!r}: {why}."
            if not run.has_texts:
                raise UserError(fault)
            console.note(fault)
        return texts


def served(backbone: Backbone, server: Server) -> Backbone:
    """With the server in place of its decoder. What is stored of it never names the server."""
    if not isinstance(backbone.decoder, Prompted):
        raise UserError("Only english keeps examples to show a server. Use it, or drop --server.")
    return dataclasses.replace(backbone, decoder=ServedDecoder(server, backbone.encoder))


@contextlib.contextmanager
def metered(backbone: Backbone, folder: epath.Path | None = None) -> Iterator[str]:
    """Around a run of any backbone. It yields the name of the server's model, if there is one.

    A server's replies are kept in `folder`, for a rerun to find, and at the end it says their cost.
    """
    decoder = backbone.decoder
    if not isinstance(decoder, ServedDecoder):
        yield ""
    elif decoder.run:  # A run within a run is part of that.
        yield decoder.server.model
    else:
        run = decoder.run = _Run(folder)
        try:
            yield decoder.server.model
        finally:
            decoder.run = None
            if run.paid:
                console.note(_bill(run.paid, decoder.server.host))


def _request(shown: Shown, strategy: Strategy) -> str:
    """One message, since some models take no system message."""
    parts = [_listed(f'For contrast, texts about "{topic}":', own) for topic, own in shown.rivals]
    rules = [f'Write {shown.drafts} new texts that belong under "{shown.topic}".']
    if shown.examples:
        parts.append(_listed(f'Texts about "{shown.topic}":', shown.examples))
        rules.append("Use the language, the style and the length of its examples, but copy none.")
    else:
        rules.append("Write what would be said or written, not a description of it.")
    rules.append("Vary the first words and the details.")
    if strategy.beginning.strip():
        rules.append(f'Every text begins with "{" ".join(strategy.beginning.split())}".')
    rules += [f'Every text contains "{phrase}".' for phrase in strategy.wanted]
    rules += [f'No text contains "{phrase}".' for phrase in strategy.without]
    rules.append("Reply with a numbered list, one text on each line, and nothing else.")
    return "\n\n".join([*parts, " ".join(rules)])


def texts_of(reply: Reply) -> list[str]:
    """A text for each line, without list marks, quotation marks, thinking or talk about them."""
    lines = [CONTROL.sub(" ", line).strip() for line in _THINKING.sub("", reply.text).split("\n")]
    if reply.ending in ("length", "content_filter"):
        lines.pop()  # It was cut off.
    lines = list(filter(None, lines))
    if items := [line[mark.end() :] for line in lines if (mark := _MARK.match(line))]:
        return list(filter(None, map(_unquoted, items)))
    if _is_refusal(reply) and len(lines) <= _SHORT_REPLY:
        return []
    return [_unquoted(line) for line in lines if not _ABOUT_THE_LIST.match(line)]


def _fault_of(reply: Reply) -> str:
    """Why a reply has no text."""
    if _is_refusal(reply):
        return "it refused"
    if reply.ending == "length":
        return "its reply was cut off. Allow it more tokens, or turn its thinking off"
    return "its reply was empty"


def _is_refusal(reply: Reply) -> bool:
    said = _THINKING.sub("", reply.text).strip()
    return reply.ending == "content_filter" or bool(_REFUSAL.match(said))


def _listed(heading: str, texts: Sequence[str]) -> str:
    return "\n".join([heading, *(f"- {' '.join(text.split())}" for text in texts)])


def _unquoted(line: str) -> str:
    while found := _QUOTED.fullmatch(line) or _CURLY.fullmatch(line):
        line = found[found.lastindex or 0].strip()
    return line


def _begun(line: str, beginning: str, examples: Sequence[str]) -> str:
    """In the examples' case. It is empty if it does not go on from the `beginning`."""
    start = " ".join(beginning.split())
    rest = line[len(start) :]
    runs_on = bool(start) and words.ends_a_word(beginning) and words.extends_a_word(rest)
    fits = line[: len(start)].lower() == start.lower() and not runs_on
    return start + words.in_case_of(examples, rest) if fits else ""


def _bill(paid: Sequence[Reply], host: str) -> str:
    read, written = sum(r.tokens_read for r in paid), sum(r.tokens_written for r in paid)
    tokens = f"{read + written:,} tokens ({read:,} read, {written:,} written)"
    requests = "1 request" if len(paid) == 1 else f"{len(paid):,} requests"
    return f"Used {requests} to {host}, and {tokens if read + written else 'it counts no tokens'}."
