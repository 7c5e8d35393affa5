"""The application: the routes for programs, and the page with its own."""

import contextlib
import importlib.metadata
import pathlib
from collections.abc import AsyncIterator, Iterator

from fastapi import FastAPI, HTTPException, Request
from fastapi.staticfiles import StaticFiles
from starlette.types import ASGIApp

from ppvae_jax.errors import UserError
from ppvae_jax.model import Model
from ppvae_jax.runtime import console
from ppvae_jax.tools.review import errors, schemas
from ppvae_jax.tools.review.guard import NO_TOKEN, guarded
from ppvae_jax.tools.review.reviewer import Reviewer
from ppvae_jax.tools.review.routes import page_routes
from ppvae_jax.tools.review.worker import Worker


def make_app(reviewer: Reviewer, token: str) -> ASGIApp:
    worker = Worker()

    def open_model() -> None:
        try:
            reviewer.open()
        except UserError as error:  # The page shows it too.
            console.note(str(error))

    @contextlib.asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        worker.soon(open_model)
        yield

    app = FastAPI(
        title="ppvae",
        version=importlib.metadata.version("ppvae-jax"),
        lifespan=lifespan,
        max_body_size=schemas.MAX_BYTES,  # For one whose length the guard was not told.
        docs_url=None,  # Those pages load their scripts from the internet.
        redoc_url=None,
        exception_handlers=errors.HANDLERS,
    )

    def model_for(request: Request) -> Model:
        """What a model writes or scores could give away the texts that it holds."""
        model = reviewer.current()
        if not request.state.owner and reviewer.holds_texts():
            raise HTTPException(403, NO_TOKEN)
        return model

    @app.get("/api/conditions")
    async def conditions(request: Request) -> list[str]:
        """Their names, sorted."""
        return await worker.call(lambda: model_for(request).conditions)

    @app.post("/api/generate")
    async def generate(asked: schemas.Generate, request: Request) -> schemas.Texts:
        """The texts that `ppvae generate` gives for the same arguments."""

        def texts() -> Iterator[str]:
            yield from model_for(request).stream(**asked.model_dump())

        return schemas.Texts(texts=await worker.drain(request, texts()))

    @app.post("/api/score")
    async def score(asked: schemas.Unscored, request: Request) -> schemas.Scores:
        """Each text's likeliest condition and its confidence, as `ppvae score` gives them."""
        scores = await worker.call(lambda: model_for(request).score(asked.texts))
        return schemas.Scores(scores=[schemas.Score(**each._asdict()) for each in scores])

    app.include_router(page_routes(reviewer, worker), prefix="/api")
    app.mount("/", StaticFiles(directory=pathlib.Path(__file__).with_name("page"), html=True))
    return guarded(app, token)
