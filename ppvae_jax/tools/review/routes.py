"""The routes for programs and those for the page, and what a request to them may hold."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Depends, HTTPException, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import JSONResponse, Response
from pydantic import AfterValidator, BaseModel, Field

from ppvae_jax.data.words import MAX_CHARACTERS
from ppvae_jax.errors import CONTROL
from ppvae_jax.model import Model
from ppvae_jax.storage.reviews import Verdict
from ppvae_jax.tables.output import as_bytes
from ppvae_jax.tables.read import Upload
from ppvae_jax.tables.table import Reading
from ppvae_jax.tools.review.refusals import NO_TOKEN, for_the_page
from ppvae_jax.tools.review.reviewer import Mode, Reviewer
from ppvae_jax.tools.review.worker import Worker

_MAX_N = 10_000  # Texts in an answer, and new rows for a label.


def _one_line(text: str) -> str:
    if not (line := " ".join(CONTROL.sub(" ", text).split())):
        raise ValueError("is blank")
    return line


Text = Annotated[str, Field(min_length=1, max_length=MAX_CHARACTERS)]
Line = Annotated[Text, AfterValidator(_one_line)]


class Strict(BaseModel, extra="forbid", strict=True):
    """A misspelled field, or a number in quotes, is a mistake."""


class Generate(Strict):
    condition: Line | list[Line]
    n: int = Field(10, ge=0, le=_MAX_N)
    seed: int = 0
    exclude: list[Line] = []
    unique: bool = False
    novel: bool = False


class Unscored(Strict):
    texts: list[str] = Field(max_length=_MAX_N)


class Write(Strict):
    n: int = Field(ge=1, le=_MAX_N, description="for each label")
    labels: list[Line] = Field([], description="by default all")


class Decision(Strict):
    text: Text
    label: Text
    verdict: Verdict


class Change(Strict):
    """Of one row. It is refused unless the row is as it was `before`, or is already as `after`."""

    id: int
    before: Decision
    after: Decision


class Name(Strict):
    name: Line


class Label(Name):
    examples: list[str] = []
    description: Line | None = None


async def _upload(
    request: Request, name: Line, flags: Annotated[Reading, Depends()], label: Line | None = None
) -> Upload:
    """The body is the file, and of its `name` only the ending matters."""
    reading = Reading(*(flag or None for flag in flags))
    return await run_in_threadpool(Upload, name, await request.body(), reading, label)


def for_programs(reviewer: Reviewer, worker: Worker) -> APIRouter:
    routes = APIRouter()

    def model_for(request: Request) -> Model:
        """What a model writes or scores could give away the texts that it holds."""
        model = reviewer.current()
        if not request.state.owner and reviewer.holds_texts():
            raise HTTPException(403, NO_TOKEN)
        return model

    @routes.get("/conditions")
    async def conditions(request: Request) -> list[str]:
        """Their names, sorted."""
        return await worker.call(lambda: model_for(request).conditions)

    @routes.post("/generate")
    async def generate(asked: Generate, request: Request) -> dict[str, list[str]]:
        """The `texts` that `ppvae generate` gives for the same arguments."""

        def texts() -> Iterator[str]:
            yield from model_for(request).stream(**dict(asked))

        return {"texts": await worker.drain(request, texts())}

    @routes.post("/score")
    async def score(asked: Unscored, request: Request) -> dict[str, list[dict[str, Any]]]:
        """The `scores` that `ppvae score` gives: each text's likeliest `label` and `confidence`."""
        scores = await worker.call(lambda: model_for(request).score(asked.texts))
        return {"scores": [each._asdict() for each in scores]}

    return routes


def for_the_reader(reviewer: Reviewer, worker: Worker) -> APIRouter:
    routes = APIRouter()

    @routes.get("/review")
    def review(mark: str = "") -> JSONResponse:
        """The labels, the jobs, and the rows that have changed since an earlier answer's `mark`."""
        if not worker.jobs and reviewer.is_outdated():
            worker.soon(reviewer.open)
        # The jobs are counted first, so that an answer without any has all that they did.
        jobs, status = worker.jobs, reviewer.status.shown()
        rows, mark, whole = reviewer.review.since(mark)
        labels = [
            {
                "name": name,
                "examples": len(condition.examples),
                "has_texts": condition.prompt is not None,
                "description": condition.prompt.description if condition.prompt else "",
            }
            for name, condition in reviewer.conditions.items()
        ]
        return JSONResponse(
            {
                "folder": str(reviewer.folder),
                "jobs": jobs,
                "status": status | {"error": for_the_page(status["error"])},
                "notes": {"id": worker.notes_id, "lines": list(map(for_the_page, worker.notes))},
                "describable": reviewer.describable,
                "labels": labels,
                "rows": [row._asdict() for row in rows],
                "mark": mark,
                "whole": whole,
            }
        )

    @routes.post("/load")
    async def load_again() -> None:
        await worker.job(reviewer.open)

    @routes.post("/stop")
    async def stop_learning_or_writing() -> None:
        worker.stop()

    @routes.post("/rows")
    async def learn_and_write(asked: Write) -> None:
        await worker.job(reviewer.write, asked.labels, asked.n)

    @routes.patch("/rows")
    def decide(changes: list[Change]) -> None:
        """Keeps, rejects, edits or relabels rows: all, or none. It answers once that is on disk."""
        reviewer.decide({each.id: (dict(each.before), dict(each.after)) for each in changes})

    @routes.post("/labels")
    async def teach(label: Label) -> None:
        """Learns a label, or more examples of one."""
        described = {label.name: label.description} if label.description else {}
        await worker.job(reviewer.teach, {label.name: label.examples}, described)

    @routes.patch("/labels")
    async def rename(name: str, to: Name) -> None:
        await worker.job(reviewer.rename, name, to.name)

    @routes.delete("/labels")
    async def remove(name: str) -> None:
        """Removes a label, with its examples and its rows."""
        await worker.job(reviewer.remove, name)

    @routes.get("/examples")
    def own_examples(name: str) -> list[str]:
        return sorted(reviewer.own_examples(name), key=str.casefold)

    @routes.delete("/examples")
    async def delete_examples(name: str, texts: list[str]) -> None:
        await worker.job(reviewer.delete_examples, name, texts)

    @routes.post("/files/read")
    def read_file(upload: Annotated[Upload, Depends(_upload)]) -> dict[str, Any]:
        """How a file would be read. Nothing is kept."""
        preview = upload.preview()
        part, key = (preview["table"], "summary") if "table" in preview else (preview, "problem")
        part[key] = for_the_page(part[key])
        return preview

    @routes.post("/files")
    async def teach_file(upload: Annotated[Upload, Depends(_upload)], mode: Mode = "add") -> None:
        await worker.job(lambda: reviewer.teach(upload.examples(), {}, mode))

    @routes.get("/download")
    def download(
        format: Literal["csv", "xlsx", "jsonl"] = "csv",
        unread: bool = False,
        examples: bool = False,
    ) -> Response:
        """The kept rows, and if asked also the unread ones and the user's own examples."""
        table: list[tuple[str, str, bool, float | None]] = []
        for name in reviewer.conditions if examples else ():
            table += [(text, name, False, None) for text in reviewer.own_examples(name)]
        for row in reviewer.review.rows():
            if row.verdict == "kept" or (unread and row.verdict == "unread"):
                edited = (row.text, row.label) != row.written
                table.append((row.text, row.label, True, None if edited else row.confidence))
        content = as_bytes(f".{format}", ("text", "label", "generated", "confidence"), table)
        headers = {"Content-Disposition": f'attachment; filename="rows.{format}"'}
        return Response(content, headers=headers, media_type="application/octet-stream")

    return routes
