"""What a route is given: the site, the collection in view and the reviewer."""

import re
import secrets
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Annotated, Any
from urllib.parse import urlencode

import sqlalchemy as sa
from fastapi import Depends, Query, Request
from fastapi.responses import RedirectResponse, Response
from pydantic import Field

from dupwatch.db.queries import collections
from dupwatch.db.records import CollectionRow
from dupwatch.review import history
from dupwatch.review.answers import Answers
from dupwatch.review.history import Entry
from dupwatch.web.rendering import render
from dupwatch.web.site import CollectionCache, Site
from dupwatch.worker.config.errors import Refused

REVIEWER_COOKIE = "dupwatch_reviewer"
YEAR_SECONDS = 365 * 24 * 3600

RowId = Annotated[int, Field(ge=0, lt=2**63)]
Version = Annotated[int, Field(ge=0, lt=2**31)]
PageNumber = Annotated[int, Query(ge=1, le=10**9)]


class NotFound(Refused):
    """The address names something that is not there."""


class NoCollections(Exception):
    """The store is new."""


async def _site(request: Request) -> Site:
    return request.app.state.site


async def _turn_to_write(request: Request) -> AsyncIterator[None]:
    """While a run holds the write lock, waiting writers must not use up the readers' connections."""
    async with request.app.state.writers:
        yield


TheSite = Annotated[Site, Depends(_site)]
WRITES = [Depends(_turn_to_write, scope="function")]


@dataclass(frozen=True)
class Visit:
    request: Request
    site: Site
    collection: CollectionRow
    collection_names: list[str]
    browser_key: str
    done: int | None  # The action that led here.

    @property
    def cache(self) -> CollectionCache:
        return self.site.cache(self.collection)

    @property
    def reviewer(self) -> str:
        return f"reviewer {self.browser_key}"

    @contextmanager
    def answering(self) -> Iterator[Answers]:
        with self.site.store.write() as conn:
            yield Answers(conn, self.site.settings, self.collection.id, self.reviewer)

    def last_action(self, conn: sa.Connection) -> Entry | None:
        return history.find(conn, self.collection.id, self.reviewer, self.done) if self.done else None

    def page(self, template: str, **values: Any) -> Response:
        response = render(
            self.request, template, collection=self.collection, collection_names=self.collection_names, **values
        )
        response.set_cookie(REVIEWER_COOKIE, self.browser_key, YEAR_SECONDS, httponly=True, samesite="lax")
        return response

    def go_to(self, path: str, done: int | None = None) -> Response:
        query = {"collection": self.collection.name} | ({"done": str(done)} if done else {})
        return RedirectResponse(f"{path}?{urlencode(query)}", 303)


def _visit(request: Request, site: TheSite, collection: str | None = None, done: RowId | None = None) -> Visit:
    with site.store.read() as conn:
        every = {row.name: row for row in collections.every(conn)}
    if not every:
        raise NoCollections
    if collection is not None and collection not in every:
        raise NotFound(f"there is no collection named {collection!r}.")
    chosen = every.get(collection or site.default_collection) or next(iter(every.values()))
    request.state.collection = chosen.name  # for the links of this page, or of an error page
    key = request.cookies.get(REVIEWER_COOKIE, "")
    return Visit(
        request, site, chosen, list(every), key if re.fullmatch("[0-9a-f]{16}", key) else secrets.token_hex(8), done
    )


TheVisit = Annotated[Visit, Depends(_visit)]
