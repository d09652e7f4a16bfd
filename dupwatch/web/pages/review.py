"""The review page."""

from typing import Annotated, Any, Literal

from fastapi import APIRouter, Form
from fastapi.responses import Response
from pydantic import BaseModel

from db import collections, jobs, published, reviews
from dupwatch.web.differences import mark_differences
from dupwatch.web.dispatch import queue_retrain
from dupwatch.web.visits import WRITES, RowId, TheVisit, Version, Visit
from worker import reviewing
from worker.keys import join_text
from worker.review_deck import Pair
from worker.review_queue import Question

SHOWN_CHARACTERS = 10_000
HISTORY = 5

router = APIRouter()


class ShownPair(BaseModel):
    item_id: RowId
    other_id: RowId
    texts: str
    model_version: Version

    @property
    def pair(self) -> Pair:
        return Pair(self.item_id, self.other_id)


class Asked(ShownPair):
    origin: Literal["audit", "uncertain"]


class Answer(Asked):
    answer: Literal["same", "different"]


@router.get("/review")
def show(visit: TheVisit) -> Response:
    collection_id = visit.collection.id
    question = _ask(visit, fresh=False) or _ask(visit, fresh=True)
    with visit.site.store.read() as conn:
        history = reviews.latest(conn, collection_id, visit.reviewer, HISTORY)
        pairs = [*history, question.pair] if question else history
        items = published.items_by_id(
            conn, collection_id, [id for row in pairs for id in (row.item_id, row.other_id)]
        )
        new_verdicts = reviewing.verdicts_since_retrain(conn, collection_id)
        retraining = jobs.recent(conn, collection_id, "retrain", jobs.UNFINISHED, limit=1)
    if question and not {question.pair.item_id, question.pair.other_id} <= items.keys():
        return visit.go_to("/review")
    skipped, skips_in_a_row = visit.watched.queue.skips(visit.reviewer)
    return visit.page(
        "review.html",
        question=question,
        **(_side_by_side(items[question.pair.item_id], items[question.pair.other_id]) if question else {}),
        history=history,
        items=items,
        skipped=skipped,
        skips_in_a_row=skips_in_a_row,
        new_verdicts=new_verdicts,
        retrain_after=visit.site.settings.server.retrain_after,
        retraining=retraining,
    )


@router.post("/review", dependencies=WRITES)
def answer(visit: TheVisit, form: Annotated[Answer, Form()]) -> Response:
    with visit.site.store.write() as conn:
        item, other = reviewing.items_as_shown(conn, visit.collection.id, form.pair, form.texts)
        reviewing.judge(
            conn, item, other, form.answer == "same", form.origin, form.model_version, visit.reviewer
        )
    after_verdicts(visit)
    return visit.go_to("/review")


@router.post("/review/skip")
def skip(visit: TheVisit, form: Annotated[Asked, Form()]) -> Response:
    visit.watched.queue.skip(visit.reviewer, form.pair, form.origin)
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
        review = reviewing.undo(conn, visit.collection.id, visit.reviewer, review_id)
    if review is not None and review.origin != reviewing.CLUSTER:
        visit.watched.queue.ask_again(visit.reviewer, Pair(review.item_id, review.other_id), review.origin)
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


def _side_by_side(item: Any, other: Any) -> dict[str, Any]:
    texts = [join_text(row.title, row.body) for row in (item, other)]
    marked = mark_differences(*(text[:SHOWN_CHARACTERS] for text in texts))
    sides = [
        {"item": row, "parts": parts, "length": len(text)}
        for row, parts, text in zip((item, other), marked, texts, strict=True)
    ]
    return {
        "sides": sides,
        "fingerprint": reviewing.fingerprint(item, other),
        "shown_characters": SHOWN_CHARACTERS,
    }
