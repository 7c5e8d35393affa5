"""Do rows near a rival's border, relabelled by a server's model, help a classifier on embeddings?

python -m benchmarks.borders DIR/intents --server URL --decoder NAME --out docs/results/borders.json

The idea is PromptMix's (Sahu et al., 2023). The task is to tell two close intents apart, and it
is measured on their other training rows. Replies are kept in runs/, so the same command goes on.
"""

import argparse
import concurrent.futures
import json
import pathlib
import random
from collections.abc import Sequence
from typing import Any

import ppvae_jax as ppvae
from ppvae_jax.backbone.english import served
from ppvae_jax.backbone.english.server import Reply, Server
from ppvae_jax.backbone.published import bert, hub
from ppvae_jax.runtime import atomic, files
from ppvae_jax.runtime.command import command
from ppvae_jax.runtime.mesh import make_mesh
from ppvae_jax.tables.joining import Entry
from ppvae_jax.tools.compare import usefulness
from ppvae_jax.tools.compare.usefulness import Groups

_PAIR = "card_arrival", "card_delivery_estimate"  # No draw of `twelve` has them.
_SIZES, _NEW = (2, 5, 10), 5  # Given rows and new rows of each label.


def ask(server: Server, messages: Sequence[str], **sampling: Any) -> list[Reply]:
    def one(message: str) -> Reply:
        path = pathlib.Path("runs/borders", files.fingerprint(server.model, message))
        if not path.exists():
            atomic.write_json(path, server.ask(message, seed=0, **sampling))
        return Reply(*json.loads(path.read_text()))

    with concurrent.futures.ThreadPoolExecutor(2) as threads:
        return list(threads.map(one, messages))


def shown(given: Groups) -> str:
    lists = ([f'Texts of the class "{n}":', *(f"- {t}" for t in given[n])] for n in given)
    return "\n\n".join(map("\n".join, lists))


def near_border(server: Server, given: Groups) -> Groups:
    messages = [
        f'{shown(given)}\n\nWrite {_NEW} new texts that belong 75% to "{own}" and 25% to '
        f'"{rival}". Reply with a numbered list, one text on each line, and nothing else.'
        for own, rival in (_PAIR, _PAIR[::-1])
    ]
    replies = ask(server, messages, temperature=1.0)
    return {n: served.texts_of(reply)[:_NEW] for n, reply in zip(_PAIR, replies, strict=True)}


def relabelled(server: Server, given: Groups, rows: Groups) -> Groups:
    """A row keeps its label unless the reply names only the other."""
    texts, labels = usefulness.flat(rows)
    question = f"{shown(given)}\n\nReply with only the class of this text, {' or '.join(_PAIR)}:"
    replies = ask(server, [f"{question}\n{text}" for text in texts], temperature=0, max_tokens=8)
    found: dict[str, list[str]] = {name: [] for name in _PAIR}
    for text, label, reply in zip(texts, labels, replies, strict=True):
        named = [name for name in _PAIR if name in reply.text.lower().replace(" ", "_")]
        found[named[0] if len(named) == 1 else label].append(text)
    return found


def measure(server: Server, real: Groups, size: int, embed: usefulness.Embed) -> dict[str, Any]:
    given = {name: texts[:size] for name, texts in real.items()}
    dev = [Entry(text, (name,)) for name in real for text in real[name][max(_SIZES) :]]
    written = near_border(server, given)
    both = {"as_written": written, "relabelled": relabelled(server, given, written)}
    return {
        "dev_rows": len(dev),
        "moved": sum(text not in written[n] for n in _PAIR for text in both["relabelled"][n]),
        **{k: usefulness.measure(given, new, dev, embed)["embeddings"] for k, new in both.items()},
        "rows": both,
    }


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.borders")
    parser.add_argument("folder", type=pathlib.Path, help="with banking77_train.csv")
    parser.add_argument("--server", required=True)
    parser.add_argument("--decoder", required=True)
    parser.add_argument("--out", required=True, type=pathlib.Path)
    arguments = parser.parse_args()
    with command():
        server, rng = Server(arguments.server, arguments.decoder), random.Random(0)
        train = ppvae.read_table(arguments.folder / "banking77_train.csv").by_label()
        real = {name: rng.sample(train[name], len(train[name])) for name in _PAIR}
        embed = bert.Embedder.named(hub.MINILM, make_mesh())
        results = {size: measure(server, real, size, embed) for size in _SIZES}
        atomic.write_json(arguments.out, {"decoder": server.model, "given": results})


if __name__ == "__main__":
    main()
