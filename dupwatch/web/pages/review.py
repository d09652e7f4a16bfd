"""The review page."""

from typing import Annotated, Any, Literal

from fastapi import APIRouter, Form
from fastapi.responses import Response
from pydantic import BaseModel, Field

from dupwatch.db.ledger import jobs
from dupwatch.db.queries import collections
from dupwatch.db.states import UNFINISHED, JobKind, Origin
from dupwatch.review import answers
from dupwatch.review.pool import Candidate, Pair
from dupwatch.review.queue import Question
from dupwatch.web.differences import mark_differences
from dupwatch.web.dispatch import queue_retrain
from dupwatch.web.visits import WRITES, RowId, TheVisit, Version, Visit
from dupwatch.worker.vectors.keys import join_text

SHOWN_CHARACTERS = 10_000
HISTORY = 5

router = APIRouter()


class ShownCandidate(BaseModel):
    """A form carries its candidate, so that an answer outlasts a restart."""

    item_id: RowId
    other_id: RowId
    origin: Literal[Origin.AUDIT, Origin.UNCERTAIN, Origin.CLUSTER]
    texts: int
    probability: float = Field(ge=0, le=1)
    model_version: Version

    @property
    def candidate(self) -> Candidate:
        return Candidate(
            Pair(self.item_id, self.other_id), self.origin, self.texts, self.probability, self.model_version
        )


class Answer(ShownCandidate):
    answer: Literal["same", "different"]


@router.get("/review")
def show(visit: TheVisit) -> Response:
    collection_id = visit.collection.id
    question = _ask(visit, fresh=False) or _ask(visit, fresh=True)
    skipped, skips_in_a_row = visit.cache.queue.skips(visit.reviewer)
    with visit.site.store.read() as conn:
        return visit.page(
            "review.html",
            question=question,
            sides=question and _sides(question),
            shown_characters=SHOWN_CHARACTERS,
            history=answers.undoable(conn, collection_id, visit.reviewer, HISTORY),
            skipped=skipped,
            skips_in_a_row=skips_in_a_row,
            new_verdicts=answers.verdicts_since_retrain(conn, collection_id),
            retrain_after=visit.site.settings.server.retrain_after,
            retraining=jobs.recent(conn, collection_id, JobKind.RETRAIN, UNFINISHED, limit=1),
        )


@router.post("/review", dependencies=WRITES)
def answer(visit: TheVisit, form: Annotated[Answer, Form()]) -> Response:
    with visit.site.store.write() as conn:
        answers.judge(conn, visit.collection.id, form.candidate, form.answer == "same", visit.reviewer)
    after_verdicts(visit)
    return visit.go_to("/review")


@router.post("/review/skip")
def skip(visit: TheVisit, form: Annotated[ShownCandidate, Form()]) -> Response:
    visit.cache.queue.skip(visit.reviewer, form.candidate)
    return visit.go_to("/review")


@router.post("/review/skipped")
def show_skipped(visit: TheVisit) -> Response:
    visit.cache.queue.forget_skips(visit.reviewer)
    return visit.go_to("/review")


@router.post("/review/undo", dependencies=WRITES)
def undo(visit: TheVisit, review_id: Annotated[RowId | None, Form()] = None) -> Response:
    if review_id is None:
        visit.cache.queue.undo_skip(visit.reviewer)
        return visit.go_to("/review")
    with visit.site.store.write() as conn:
        candidate = answers.undo(conn, visit.collection.id, visit.reviewer, review_id)
    if candidate is not None and candidate.origin != Origin.CLUSTER:
        visit.cache.queue.ask_again(visit.reviewer, candidate)
    return visit.go_to("/review")


def after_verdicts(visit: Visit) -> None:
    """Queue a retrain if there are enough of them."""
    visit.cache.queue.answered(visit.reviewer)
    enough = visit.site.settings.server.retrain_after
    with visit.site.store.write() as conn:
        collections.lock(conn, visit.collection.id)
        if not enough or answers.verdicts_since_retrain(conn, visit.collection.id) < enough:
            return
        queue_retrain(conn, visit.collection.name, automatic=True)
    visit.site.dispatcher.notify()


def _ask(visit: Visit, fresh: bool) -> Question | None:
    pool = visit.cache.pool.get(fresh)
    with visit.site.store.read() as conn:
        return visit.cache.queue.ask(conn, pool, visit.reviewer)


def _sides(question: Question) -> list[dict[str, Any]]:
    sides = (question.item, question.other)
    texts = [join_text(item.title, item.body) for item in sides]
    marked = mark_differences(*(text[:SHOWN_CHARACTERS] for text in texts))
    return [
        {"item": item, "parts": parts, "length": len(text)}
        for item, parts, text in zip(sides, marked, texts, strict=True)
    ]
