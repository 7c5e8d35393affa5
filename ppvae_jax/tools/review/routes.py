"""The routes that the page calls."""

import contextlib
import time
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Depends, Query, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import JSONResponse, Response

from ppvae_jax.tables.reading import Reading
from ppvae_jax.tables.upload import Upload
from ppvae_jax.tables.write import as_bytes
from ppvae_jax.tools.review import schemas
from ppvae_jax.tools.review.reviewer import COLUMNS, Reviewer
from ppvae_jax.tools.review.schemas import Done
from ppvae_jax.tools.review.worker import Worker


async def _upload(file: Annotated[schemas.File, Query()], request: Request) -> Upload:
    reading = Reading(*(getattr(file, field) or None for field in Reading._fields))
    return await run_in_threadpool(Upload, file.name, await request.body(), reading, file.label)


def page_routes(reviewer: Reviewer, worker: Worker) -> APIRouter:
    routes = APIRouter()

    @routes.get("/review")
    def review(since: int = 0) -> JSONResponse:
        """The labels, what the model is busy with, and the rows of a version above `since`."""
        status = vars(reviewer.status).copy()
        status["seconds"] = time.monotonic() - status.pop("started")
        return JSONResponse(
            {
                "folder": str(reviewer.folder),
                "status": status,
                "describable": reviewer.describable,
                "labels": reviewer.labels(),
                "rows": [row._asdict() for row in reviewer.review.rows(since)],
            }
        )

    @routes.post("/rows")
    async def write(asked: schemas.Write, request: Request) -> Done:
        """Learns from the decisions so far, and writes rows until the client leaves."""
        async with worker.changing:
            with contextlib.closing(reviewer.write(asked.labels, asked.n)) as steps:
                return Done(warnings=list(filter(None, await worker.drain(request, steps))))

    @routes.patch("/rows/{id}")
    def decide(id: int, decision: schemas.Decision) -> dict[str, Any]:
        """Keeps, rejects, edits or relabels a row. The answer comes once that is on the disk."""
        return reviewer.decide(id, **decision.model_dump(exclude_none=True))._asdict()

    @routes.post("/labels")
    async def teach(label: schemas.Label) -> Done:
        """Learns a label, or more examples of one."""
        described = {label.name: label.description} if label.description else {}
        async with worker.changing:
            examples = {label.name: label.examples}
            return Done(warnings=await worker.call(reviewer.teach, examples, described))

    @routes.delete("/labels")
    async def remove(name: str) -> Done:
        """Removes a label from the model."""
        async with worker.changing:
            await worker.call(reviewer.remove, name)
        return Done()

    @routes.post("/files/read")
    def read_file(upload: Annotated[Upload, Depends(_upload)]) -> dict[str, Any]:
        """How a file would be read. Nothing is kept."""
        return upload.preview()

    @routes.post("/files")
    async def teach_file(upload: Annotated[Upload, Depends(_upload)]) -> Done:
        """Learns a file's labels."""
        examples = await run_in_threadpool(upload.examples)
        async with worker.changing:
            return Done(warnings=await worker.call(reviewer.teach, examples, {}))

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
