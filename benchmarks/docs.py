"""python -m benchmarks.docs: rewrites the result tables of the docs from docs/results/*.json.

A table follows a line `<!-- table: NAME -->`, and the function NAME here yields its lines.
"""

import fnmatch
import functools
import json
import pathlib
import re
from collections.abc import Iterator, Mapping
from statistics import mean
from typing import Any

from ppvae_jax.experiment.report import paper

Row = Mapping[str, Any]
Lines = Iterator[str]
ROOT = pathlib.Path(__file__).parent.parent
PAGES = "README.md", "docs/results.md", "docs/paper.md", "docs/performance.md"
_MARKED = re.compile(r"^(<!-- table: (\w+) -->\n)(\|.*\n)*", re.MULTILINE)
_CORPUS = {"sentiment": "yelp", "length": "yelp", "topic": "news"}  # By task.
_METHODS = "s-vae", "ctrl-gen", "fine-tune", "ppvae-single", "ppvae", "ours-greedy"
_DECIMALS = {"log_variance": 1, "unique": 2, "novel": 2, "perplexity": 0, "kl": 0}  # Or else 3.
_PAPERS = "*the paper's accuracy, Distinct-2*"


def rewritten(page: str) -> str:
    def table(match: re.Match[str]) -> str:
        return match[1] + "".join(f"{each}\n" for each in globals()[match[2]]())

    return _MARKED.sub(table, page)


def main() -> None:
    for path in (ROOT / page for page in PAGES):
        path.write_text(rewritten(path.read_text("utf-8")), "utf-8")


# Reading results, and writing cells.


@functools.cache
def load(name: str) -> Any:
    return json.loads((ROOT / f"docs/results/{name}.json").read_text("utf-8"))


def find(rows: list[Row], **wanted: Any) -> Row:
    """The first row with these values, or an empty one."""
    return next((row for row in rows if all(row.get(k) == v for k, v in wanted.items())), {})


def run(name: str, task: str, method: str) -> Row:
    return find(load(name)["rows"], task=task, method=method)


def head(*headings: str, text: int = 1) -> str:
    """The first `text` columns are aligned to the left."""
    return line(*headings) + "\n|" + "---|" * text + "--:|" * (len(headings) - text)


def line(*cells: str) -> str:
    return "|" + "".join(f" {cell} |" if cell else " |" for cell in cells)


def number(value: float, decimals: int = 0) -> str:
    return f"{value + 1e-9:,.{decimals}f}"  # So that a half, as in 0.815, always rounds up.


def scores(row: Row, *keys: str) -> list[str]:
    def cell(key: str) -> str:
        return "tie" if row[key] is None else number(row[key], _DECIMALS.get(key, 3))

    return [cell(key) if key in row else "" for key in keys]


def papers(corpus: str, row: Row) -> str:
    theirs = paper.figures(corpus, row)
    return "*{}, {}*".format(*scores(theirs, "accuracy", "distinct_2")) if theirs else ""


def reading(task: str, backbone: str = "scratch", method: str = "ours") -> Row:
    """Of a run's samples. The task of length is read on `long`."""
    task, backbone = task.replace("length", "long"), "" if method == "real" else backbone
    return find(load("sense")["runs"], task=task, backbone=backbone, method=method, variety=1)


def kept(name: str) -> Row:
    """The reading of texts that a benchmark kept under this name. A pattern pools several."""
    others, pattern = load("sense")["others"], f"runs/texts/{name.replace(' ', '-')}.txt"
    shares = [others[key]["sound"] for key in fnmatch.filter(others, pattern)]
    return {"sound": mean(shares)} if shares else {}


def sound(marks: Row, task: str = "") -> str:
    prefix = "`long`: " if task == "length" else ""
    return prefix + number(marks["sound"], 2) if marks else "not read"


# README.md


def headline() -> Lines:
    each = "accuracy", "Distinct-2"
    theirs = "*the paper's: accuracy, Distinct-2*"
    yield head("task", "ours: sound", *each, "real text: sound", *each, theirs)
    for task, corpus in _CORPUS.items():
        cells = []
        for method in ("ours", "real"):
            row = run(f"{corpus}-ours", task, method)
            cells += [sound(reading(task, method=method)), *scores(row, "accuracy", "distinct_2")]
        yield line(task, *cells, papers(corpus, run(corpus, task, "ppvae")))


# docs/results.md


def tasks() -> Lines:
    keys = "accuracy", "log_variance", "distinct_1", "distinct_2", "unique", "novel"
    headings = "accuracy", "log-variance", "Distinct-1", "Distinct-2", "unique", "novel"
    yield head("task", "method", "sound", *headings, text=2)
    for task, corpus in _CORPUS.items():
        ours, real = (run(f"{corpus}-ours", task, method) for method in ("ours", "real"))
        cells = dict(zip(keys, scores(ours, *keys), strict=True))
        for key in ("accuracy", "distinct_1", "distinct_2"):
            cells[key] += f" ± {number(ours['spread'][key], 3)}"
        yield line(task, "`ours`", sound(reading(task), task), *cells.values())
        yield line("", "real text", sound(reading(task, method="real"), task), *scores(real, *keys))
        theirs = scores(paper.figures(corpus, run(corpus, task, "ppvae")), *keys)
        yield line("", "*the paper's PPVAE*", "", *(cell and f"*{cell}*" for cell in theirs))


def conditions() -> Lines:
    yield head("`ours` on", "sound", "accuracy", "Distinct-2 (real text's)", "unique", "novel")
    for task, corpus in _CORPUS.items():
        ours, real = (run(f"{corpus}-ours", task, m)["conditions"] for m in ("ours", "real"))
        for name, row in ours.items():
            marks = reading(name) or reading(task).get("conditions", {}).get(name, {})
            variety = f"{number(row['distinct_2'], 3)} ({number(real[name]['distinct_2'], 3)})"
            accuracy, *rest = scores(row, "accuracy", "unique", "novel")
            yield line(name, sound(marks), accuracy, variety, *rest)


def published() -> Lines:
    yield head("task", "backbone", "sound", "accuracy", "Distinct-2", "over real text's", text=2)
    for task, corpus in _CORPUS.items():
        real, first = run(f"{corpus}-english", task, "real"), task
        sources = [("`english`", "english", "ours"), ("`english`, `prompt`", "english", "prompt")]
        sources += [("`lm`", "lm", "ours")] if task == "sentiment" else []
        for label, backbone, method in [*sources, ("real text", "english", "real")]:
            row, marks = run(f"{corpus}-{backbone}", task, method), reading(task, backbone, method)
            ratio = "" if row is real else number(row["distinct_2"] / real["distinct_2"], 2)
            cells = scores(row, "accuracy", "distinct_2")
            yield line(first, label, sound(marks, task), *cells, ratio)
            first = ""


def ablations() -> Lines:
    labels = {
        "no phrases": "no [phrases](method.md#phrases), at a temperature of 1",
    }
    yield head("task", "variant", "sound", "accuracy", "Distinct-2", "unique", text=2)
    for task in _CORPUS:
        for i, row in enumerate(r for r in load("yelp-studies")["ablations"] if r["task"] == task):
            name, cells = row.get("variant"), scores(row, "accuracy", "distinct_2", "unique")
            marks = kept(f"ablation {name} {task}") if name else reading(task, method="real")
            label = labels.get(name, name) if name else "real text"
            yield line("" if i else task, label, sound(marks, task), *cells)


def example_counts() -> Lines:
    rows, each = load("yelp-studies")["example_counts"], ("Distinct-2", "unique")
    yield head("examples", "sentiment: accuracy", *each, "length: accuracy", *each, text=0)
    for count in dict.fromkeys(row.get("examples") for row in rows):
        both = (find(rows, examples=count, task=task) for task in ("sentiment", "length"))
        cells = (cell for row in both for cell in scores(row, "accuracy", "distinct_2", "unique"))
        yield line(str(count or "real text"), *cells)


def augmenting() -> Lines:
    notes = {
        "twelve-prompt": "†: with no plugin, gate or rival",
        "twelve-described": "†: from a model-written description, and no example",
        "all": "†",
        "eight": ": one prompt for each of eight intents",
        "eight-server": ": the same examples, shown to [a server](#with-a-server)",
        "all-unlabelled": "†: with the rest of the file as unlabelled text",
    }
    headings = "[sound](#sense)", "on label (real rows)", "Distinct-2 over real", "near-copies"
    yield head("job", "draws", *headings)
    keys = {"on_label": 3, "real_on_label": 3, "distinct_2_over_real": 2, "near_copies": 3}
    for job, draws in load("augmenting").items():
        means = (number(mean(draw[k] for draw in draws.values()), n) for k, n in keys.items())
        ours, real, *rest = means
        label, marks = f"`{job}`{notes.get(job, '')}", sound(kept(f"{job} [0-9]* new"))
        yield line(label, str(len(draws)), marks, f"{ours} ({real})", *rest)


def usefulness() -> Lines:
    yield head("job", "on TF-IDF: before", "after", "on MiniLM's embeddings: before", "after")
    labels = {"self-training": "self-training on those unlabelled rows, with no new text"}
    for job, draws in load("augmenting").items():
        tests = [draw["test_accuracy"] for draw in draws.values()]
        for added in (key for key in tests[0].get("tf_idf", ()) if key != "nothing"):
            columns = [(model, key) for model in ("tf_idf", "minilm") for key in ("nothing", added)]
            cells = (number(mean(test[model][key] for test in tests), 3) for model, key in columns)
            yield line(labels.get(added, f"`{job}`"), *cells)


def feedback() -> Lines:
    subjects = {"own-subjects": "a common word of each label", "money": "money"}
    yield head("subject", "batch", "rejected", "on label", "Distinct-2 over real", text=2)
    for name, subject in subjects.items():
        for i, (batch, row) in enumerate(load("feedback")["0"][name].items()):
            shares = (number(row[key], 3) for key in ("rejected", "on_label"))
            yield line("" if i else subject, batch, *shares, number(row["distinct_2_over_real"], 2))


def confidence() -> Lines:
    kinds = {
        "fitting": "those intents' test rows",
        "intents": "the other intents' test rows",
        "reviews": "Yelp sentences",
        "headlines": "news headlines",
    }
    draws = [draw for name, draw in load("practice")["unrelated"].items() if name != "yelp"]
    yield head("texts", "with [the cap](method.md#augmenting)", "by the gate alone")
    for kind, label in kinds.items():
        shares = (mean(draw[kind][key] for draw in draws) for key in ("confident", "gate_alone"))
        yield line(label, *(f"{share:.1%}" for share in shares))


def combining() -> Lines:
    headings = "accuracy", "unique", "Distinct-2", "real text: accuracy", "Distinct-2"
    yield head("conditions", "sound", *headings)
    for names, row in load("combine").items():
        yield line(
            names.replace(" ", ", "),
            sound(kept(f"combined {names}")),
            *scores(row["ours"], "accuracy", "unique", "distinct_2"),
            *scores(row["real"], "accuracy", "distinct_2"),
        )


def rewriting() -> Lines:
    rows = dict(load("edit"))
    source, real = rows.pop("source"), rows.pop("real rewrites")
    yield head("text", "sound", "accuracy", "BLEU")
    yield line("the source, copied", "", *scores(source, "accuracy"), number(source["bleu"], 1))
    marks = sound(kept("rewritten by people"))
    yield line("the real rewrites", marks, *scores(real, "accuracy"), "")
    for name, row in rows.items():
        label = f"{name} (the default)" if name == "strength 1" else name
        marks = sound(kept(name.replace("strength", "rewritten")))
        yield line(label, marks, *scores(row, "accuracy"), number(row["bleu"], 1))
    theirs = "*LatentOps (Liu et al., 2023), on GPT-2 large and by its own judge*"
    yield line(theirs, "", "*0.95*", "*24.3*")


def backbones() -> Lines:
    yield head("backbone", "nats a token", "KL a sentence", "rebuilt word for word")
    for name in ("yelp", "news"):
        dev = load(f"{name}-ours")["backbone"]["figures"]
        nats, kl = number(dev["dev_reconstruction"], 2), number(dev["dev_kl"])
        yield line(f"`{name}`", nats, kl, f"{dev['dev_exact']:.0%}")


# docs/paper.md


def _methods(files: Mapping[str, str], more: Mapping[str, str], with_papers: bool) -> Lines:
    """`files` has each task's results, and `more` the headings of further scores."""
    keys = "accuracy", "log_variance", "distinct_1", "distinct_2", "unique", *more
    headings = ["accuracy", "log-variance", "Distinct-1", "Distinct-2", "unique", *more.values()]
    if with_papers:
        headings.append(_PAPERS)
    yield head("task", "method", *headings, text=2)
    for task, name in files.items():
        for i, row in enumerate(filter(None, (run(name, task, method) for method in _METHODS))):
            cells = scores(row, *keys)
            if with_papers:
                cells.append(papers(_CORPUS[task], row))
            yield line("" if i else task, f"`{row['method']}`", *cells)


def tables_2_and_5() -> Lines:
    return _methods(_CORPUS, {"perplexity": "perplexity", "kl": "KL"}, with_papers=True)


def table_6() -> Lines:
    yield head("with", "accuracy", "Distinct-1", "Distinct-2", "unique", "perplexity", _PAPERS)
    for row in load("yelp")["sweep"]:
        accuracy, *rest = scores(row, "accuracy", "unique", "perplexity")
        distinct = (number(row[key], 4) for key in ("distinct_1", "distinct_2"))
        label = f"{row['setting']} {row['value']:g}"
        yield line(label, accuracy, *distinct, *rest, papers("yelp", row))


def costs() -> Lines:
    theirs = {
        "backbone": "*6.5M, 1.2 h*",
        "s-vae": "*6.5M, 1.4 h*",
        "ctrl-gen": "*8.5M, 3.5 h*",
        "ppvae": "*22K, 64 s*",
    }
    headings = "parameters trained", "seconds", "for one more condition: parameters", "seconds"
    yield head("method", *headings, "*the paper's, on a GPU*")
    for row in load("benchmarks")["costs"]["rows"]:
        keys = "parameters", "seconds", "parameters_for_one_more", "seconds_for_one_more"
        cells = (number(row[key], int(0 < row[key] < 2)) for key in keys)
        label = "the backbone" if row["method"] == "backbone" else f"`{row['method']}`"
        yield line(label, *cells, theirs.get(row["method"], ""))


def small_table_2() -> Lines:
    files = dict.fromkeys(("sentiment", "length"), "yelp-paper-small")
    return _methods(files, {}, with_papers=False)


# docs/performance.md


def speed() -> Lines:
    rows = [  # Each is a file, an entry of it, and the ratio to reach.
        ("benchmarks", "pretrain_vs_matmul", 0.5),
        ("benchmarks", "pretrain_vs_torch", 1.5),
        ("pretrain-avx2", "pretrain_vs_torch", 1.5),
        ("benchmarks", "plugins_vs_torch", 2.5),
        ("benchmarks", "generate_vs_torch", 1.5),
        ("benchmarks", "english_vs_transformers", 1.3),
    ]
    # Only the entries that were measured since the release record their instructions.
    headings = "ours", "baseline", "ratio (lowest to highest)", "target", "compiling"
    yield head("name", "unit", *headings, text=2)
    for file, name, target in rows:
        entry = load(file)[name]
        label = f"`{name}`" if file == "benchmarks" else "the same, with only AVX2"
        yield line(
            label + ("" if "instructions" in entry["environment"] else "†"),
            entry["unit"],
            number(entry["ours"]),
            number(entry["baseline"]),
            "**{:.2f}** ({:.2f} to {:.2f})".format(entry["ratio"], *entry["spread"]["ratio"]),
            f"{target}" if entry["ratio"] >= target else f"{target}, missed",
            f"{entry['compile_seconds']:.0f} s",
        )


def waits() -> Lines:
    ours = load("earlier")["ours"]
    one, many = load("benchmarks")["new_conditions"]["rows"]
    first, second = load("benchmarks")["startup"]["rows"]
    jobs = {
        "the main job, with nothing compiled before": ours["main_job"],
        "`generate -n 10000`, compiled before": ours["generate"],
        "`generate -n 10`, the first time": first["seconds"],
        "the second time": second["seconds"],
        "learning one condition, mostly compiling": one["seconds"],
        f"learning {many['k']} at once": many["seconds"],
        "ten texts from a warm `serve`, at the median": load("serving")["median_seconds"],
    }
    yield head("job", "seconds")
    for job, seconds in jobs.items():
        yield line(job, number(seconds, 2 if seconds < 1 else int(seconds < 20)))


if __name__ == "__main__":
    main()
