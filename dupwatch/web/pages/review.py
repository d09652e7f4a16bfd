"""The review page."""

from typing import Annotated, Any, Literal

from fastapi import APIRouter, Form
from fastapi.responses import Response
from pydantic import BaseModel, Field

from db import collections, jobs
from dupwatch.web.differences import mark_differences
from dupwatch.web.dispatch import queue_retrain
from dupwatch.web.visits import WRITES, RowId, TheVisit, Version, Visit
from worker import origins, reviewing
from worker.keys import join_text
from worker.review_deck import Card, Pair
from worker.review_queue import Question

SHOWN_CHARACTERS = 10_000
HISTORY = 5

router = APIRouter()


class ShownCard(BaseModel):
    """A form carries its card, so that an answer outlasts a restart."""

    item_id: RowId
    other_id: RowId
    origin: origins.Reviewed
    texts: int
    probability: float = Field(ge=0, le=1)
    model_version: Version

    @property
    def card(self) -> Card:
        return Card(
            Pair(self.item_id, self.other_id), self.origin, self.texts, self.probability, self.model_version
        )


class Answer(ShownCard):
    answer: Literal["same", "different"]


@router.get("/review")
def show(visit: TheVisit) -> Response:
    collection_id = visit.collection.id
    question = _ask(visit, fresh=False) or _ask(visit, fresh=True)
    skipped, skips_in_a_row = visit.watched.queue.skips(visit.reviewer)
    with visit.site.store.read() as conn:
        return visit.page(
            "review.html",
            question=question,
            sides=question and _sides(question),
            shown_characters=SHOWN_CHARACTERS,
            history=reviewing.undoable(conn, collection_id, visit.reviewer, HISTORY),
            skipped=skipped,
            skips_in_a_row=skips_in_a_row,
            new_verdicts=reviewing.verdicts_since_retrain(conn, collection_id),
            retrain_after=visit.site.settings.server.retrain_after,
            retraining=jobs.recent(conn, collection_id, "retrain", jobs.UNFINISHED, limit=1),
        )


@router.post("/review", dependencies=WRITES)
def answer(visit: TheVisit, form: Annotated[Answer, Form()]) -> Response:
    with visit.site.store.write() as conn:
        reviewing.judge(conn, visit.collection.id, form.card, form.answer == "same", visit.reviewer)
    after_verdicts(visit)
    return visit.go_to("/review")


@router.post("/review/skip")
def skip(visit: TheVisit, form: Annotated[ShownCard, Form()]) -> Response:
    visit.watched.queue.skip(visit.reviewer, form.card)
    return visit.go_to("/review")


@router.post("/review/skipped")
def show_skipped(visit: TheVisit) -> Response:
    visit.watched.queue.forget_skips(visit.reviewer)
    return visit.go_to("/review")


@router.post("/review/undo", dependencies=WRITES)
def undo(visit: TheVisit, review_id: Annotated[RowId | None, Form()] = None) -> Response:
    if review_id is None:
        visit.watched.queue.undo_skip(visit.reviewer)
        return visit.go_to("/review")
    with visit.site.store.write() as conn:
        card = reviewing.undo(conn, visit.collection.id, visit.reviewer, review_id)
    if card is not None and card.origin != origins.CLUSTER:
        visit.watched.queue.ask_again(visit.reviewer, card)
    return visit.go_to("/review")


def after_verdicts(visit: Visit) -> None:
    """Queue a retrain if there are enough of them."""
    visit.watched.queue.answered(visit.reviewer)
    enough = visit.site.settings.server.retrain_after
    with visit.site.store.write() as conn:
        collections.lock(conn, visit.collection.id)
        if not enough or reviewing.verdicts_since_retrain(conn, visit.collection.id) < enough:
            return
        queue_retrain(conn, visit.collection.name, automatic=True)
    visit.site.dispatcher.notify()


def _ask(visit: Visit, fresh: bool) -> Question | None:
    deck = visit.watched.deck.get(fresh)
    with visit.site.store.read() as conn:
        return visit.watched.queue.ask(conn, deck, visit.reviewer)


def _sides(question: Question) -> list[dict[str, Any]]:
    sides = (question.item, question.other)
    texts = [join_text(item.title, item.body) for item in sides]
    marked = mark_differences(*(text[:SHOWN_CHARACTERS] for text in texts))
    return [
        {"item": item, "parts": parts, "length": len(text)}
        for item, parts, text in zip(sides, marked, texts, strict=True)
    ]
