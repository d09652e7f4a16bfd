"""Puts the pages, the API and their guards together."""

import asyncio
import gc
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from http import HTTPStatus
from importlib.metadata import version

import sqlalchemy as sa
from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, Response
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException
from starlette.middleware.body_limit import RequestBodyLimitMiddleware

from dupwatch.review.answers import Outdated
from dupwatch.web import api, monitoring
from dupwatch.web.guard import Guard
from dupwatch.web.pages import clusters, login, overview, reference, review, search, versions
from dupwatch.web.rendering import render
from dupwatch.web.site import Site
from dupwatch.web.visits import NoCollections, NotFound
from dupwatch.worker.config.errors import Refused
from dupwatch.worker.config.logs import log
from dupwatch.worker.engine.runner import EXPLAINED

WRITERS_AT_ONCE = 2
STATUSES: dict[type[Exception], int] = {NotFound: 404, Outdated: 409, Refused: 400}
TITLES = {400: "That cannot be done", 409: "Something changed meanwhile", 503: "Not available just now"}
DESCRIPTION = (
    "Check a text before it is posted, add items and labels, and queue and read jobs."
    " Send bodies with `Content-Type: application/json`."
    " If the server has a token, send it as `Authorization: Bearer TOKEN`."
)


def create_app(site: Site) -> FastAPI:
    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        app.state.writers = asyncio.Semaphore(WRITERS_AT_ONCE)
        with site.running():
            gc.freeze()  # or each full collection walks all that is loaded, and holds up a check
            yield

    app = FastAPI(
        title="dupwatch",
        version=version("dupwatch"),
        description=DESCRIPTION,
        docs_url=None,
        redoc_url=None,
        lifespan=lifespan,
        # A trace would hold the address, and so what people search for.
        telemetry={"auto_configure": False, "tracing": False, "metrics": False, "logs": False},
    )
    app.state.site = site
    app.include_router(api.router)
    app.include_router(monitoring.router)
    for page in (overview, review, search, clusters, versions, reference, login):
        app.include_router(page.router, include_in_schema=False)
    app.mount("/static", StaticFiles(packages=[("dupwatch.web", "static")]))

    app.add_exception_handler(NoCollections, lambda request, _: render(request, "welcome.html"))
    for kind in (*EXPLAINED, HTTPException, RequestValidationError, sa.exc.OperationalError):
        app.add_exception_handler(kind, _explain)
    app.add_middleware(RequestBodyLimitMiddleware, max_body_size=site.settings.server.max_request_bytes)
    app.add_middleware(Guard, token=site.settings.server.token)
    return app


def _explain(request: Request, error: Exception) -> Response:
    """A page for a browser, and JSON for a program."""
    status, detail = _status_and_detail(error)
    if "text/html" not in request.headers.get("accept", "") or request.scope["path"].startswith("/api/"):
        return JSONResponse({"detail": detail}, status, getattr(error, "headers", None))
    title = TITLES.get(status) or HTTPStatus(status).phrase.capitalize()
    return render(request, "error.html", status, title=title, detail=detail)


def _status_and_detail(error: Exception) -> tuple[int, str]:
    if isinstance(error, HTTPException):
        return error.status_code, error.detail
    if isinstance(error, RequestValidationError):
        faults = (f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}" for fault in error.errors()[:10])
        return 422, "; ".join(faults)
    if isinstance(error, sa.exc.OperationalError):
        # Its message names hosts and users, and /healthz is open to all.
        log.error("the database does not answer", extra={"error": error.orig})
        return 503, "the database does not answer."
    return next((status for kind, status in STATUSES.items() if isinstance(error, kind)), 503), str(error)
