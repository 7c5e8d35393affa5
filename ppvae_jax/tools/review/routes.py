"""The routes that the page calls."""

from typing import Annotated, Any, Literal

from fastapi import APIRouter, Depends, Query, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import JSONResponse, Response

from ppvae_jax.tables.output import as_bytes
from ppvae_jax.tables.read import Upload
from ppvae_jax.tables.table import Reading
from ppvae_jax.tools.review import schemas
from ppvae_jax.tools.review.errors import for_the_page
from ppvae_jax.tools.review.reviewer import COLUMNS, Reviewer
from ppvae_jax.tools.review.worker import Worker

File = Annotated[schemas.File, Query()]


async def _upload(file: File, request: Request) -> Upload:
    reading = Reading(*(getattr(file, field) or None for field in Reading._fields))
    return await run_in_threadpool(Upload, file.name, await request.body(), reading, file.label)


def page_routes(reviewer: Reviewer, worker: Worker) -> APIRouter:
    routes = APIRouter()

    @routes.get("/review")
    def review(mark: str = "") -> JSONResponse:
        """The labels, the jobs, and the rows that have changed since an earlier answer's `mark`."""
        if not worker.jobs and reviewer.is_outdated():
            worker.soon(reviewer.open)
        # The jobs are counted first, so that an answer without any has all that they did.
        jobs, status = worker.jobs, reviewer.status.shown()
        rows, mark, whole = reviewer.review.since(mark)
        return JSONResponse(
            {
                "folder": str(reviewer.folder),
                "jobs": jobs,
                "status": status | {"error": for_the_page(status["error"])},
                "notes": {"id": worker.notes_id, "lines": list(map(for_the_page, worker.notes))},
                "describable": reviewer.describable,
                "labels": reviewer.labels(),
                "rows": [row._asdict() for row in rows],
                "mark": mark,
                "whole": whole,
            }
        )

    @routes.post("/load")
    async def load() -> None:
        """Tries again to load the model."""
        await worker.job(reviewer.open)

    @routes.post("/stop")
    async def stop() -> None:
        """Ends the learning or the writing that is going on."""
        worker.stop()

    @routes.post("/rows")
    async def write(asked: schemas.Write) -> None:
        """Learns from the decisions so far, and writes rows."""
        await worker.job(reviewer.write, asked.labels, asked.n)

    @routes.patch("/rows")
    def decide(changes: list[schemas.Change]) -> None:
        """Keeps, rejects, edits or relabels rows: all, or none. It answers once that is on disk."""
        reviewer.decide({c.id: (dict(c.before), dict(c.after)) for c in changes})

    @routes.post("/labels")
    async def teach(label: schemas.Label) -> None:
        """Learns a label, or more examples of one."""
        described = {label.name: label.description} if label.description else {}
        await worker.job(reviewer.teach, {label.name: label.examples}, described)

    @routes.patch("/labels")
    async def rename(name: str, to: schemas.Name) -> None:
        """Renames a label, in the model and in its rows."""
        await worker.job(reviewer.rename, name, to.name)

    @routes.delete("/labels")
    async def remove(name: str) -> None:
        """Removes a label, with its examples and its rows."""
        await worker.job(reviewer.remove, name)

    @routes.get("/examples")
    def examples(name: str) -> list[str]:
        """Those that the user gave for a label."""
        return sorted(reviewer.own_examples(name), key=str.casefold)

    @routes.delete("/examples")
    async def delete_examples(name: str, texts: list[str]) -> None:
        """Learns a label again, without these."""
        await worker.job(reviewer.delete_examples, name, texts)

    @routes.post("/files/read")
    def read_file(upload: Annotated[Upload, Depends(_upload)]) -> dict[str, Any]:
        """How a file would be read. Nothing is kept."""
        preview = upload.preview()
        part, key = (preview["table"], "summary") if "table" in preview else (preview, "problem")
        part[key] = for_the_page(part[key])
        return preview

    @routes.post("/files")
    async def teach_file(file: File, upload: Annotated[Upload, Depends(_upload)]) -> None:
        """Learns a file's labels."""
        await worker.job(lambda: reviewer.teach(upload.examples(), {}, file.mode))

    @routes.get("/download")
    def download(
        format: Literal["csv", "xlsx", "jsonl"] = "csv",
        unread: bool = False,
        examples: bool = False,
    ) -> Response:
        """The kept rows, and if asked also the unread ones and the user's own examples."""
        content = as_bytes(f".{format}", COLUMNS, reviewer.table(unread, examples))
        headers = {"Content-Disposition": f'attachment; filename="rows.{format}"'}
        return Response(content, headers=headers, media_type="application/octet-stream")

    return routes
