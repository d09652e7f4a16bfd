"""The review page."""

from typing import Annotated

from fastapi import APIRouter, Form
from fastapi.responses import Response

from dupwatch.db.ledger import jobs
from dupwatch.db.queries import collections
from dupwatch.db.states import UNFINISHED, JobKind
from dupwatch.review import history
from dupwatch.review.answers import verdicts_since_retrain
from dupwatch.review.queue import Question
from dupwatch.web.differences import mark_items
from dupwatch.web.dispatch import queue_retrain
from dupwatch.web.forms import Answer, ShownCandidate
from dupwatch.web.visits import WRITES, RowId, TheVisit, Visit

HISTORY = 5

router = APIRouter()


@router.get("/review")
def show(visit: TheVisit) -> Response:
    collection_id = visit.collection.id
    question = _ask(visit, fresh=False) or _ask(visit, fresh=True)
    skipped, last_skipped = visit.cache.queue.skips(visit.reviewer)
    with visit.site.store.read() as conn:
        return visit.page(
            "review.html",
            question=question,
            sides=question and mark_items(question.item, question.other),
            last_action=visit.last_action(conn),
            history=history.latest(conn, collection_id, visit.reviewer, HISTORY),
            skipped=skipped,
            last_skipped=last_skipped,
            new_verdicts=verdicts_since_retrain(conn, collection_id),
            retrain_after=visit.site.settings.server.retrain_after,
            retraining=jobs.recent(conn, collection_id, JobKind.RETRAIN, UNFINISHED, limit=1),
        )


@router.post("/review", dependencies=WRITES)
def answer(visit: TheVisit, form: Annotated[Answer, Form()]) -> Response:
    with visit.answering() as answers:
        done = answers.judge(form.candidate, form.answer == "same")
    after_verdicts(visit)
    return visit.go_to("/review", done)


@router.post("/review/skip")
def skip(visit: TheVisit, form: Annotated[ShownCandidate, Form()]) -> Response:
    visit.cache.queue.skip(visit.reviewer, form.candidate)
    return visit.go_to("/review")


@router.post("/review/unskip")
def unskip(visit: TheVisit, form: Annotated[ShownCandidate, Form()]) -> Response:
    visit.cache.queue.ask_again(visit.reviewer, form.candidate)
    return visit.go_to("/review")


@router.post("/review/skipped")
def show_skipped(visit: TheVisit) -> Response:
    visit.cache.queue.forget_skips(visit.reviewer)
    return visit.go_to("/review")


@router.post("/review/undo", dependencies=WRITES)
def undo(visit: TheVisit, action_id: Annotated[RowId, Form()]) -> Response:
    with visit.answering() as answers:
        candidate = answers.undo(action_id)
    if candidate is not None:
        visit.cache.queue.ask_again(visit.reviewer, candidate)
    return visit.go_to("/review", action_id)


def after_verdicts(visit: Visit) -> None:
    """Queue a retrain if there are enough of them."""
    visit.cache.queue.answered(visit.reviewer)
    enough = visit.site.settings.server.retrain_after
    with visit.site.store.write() as conn:
        collections.lock(conn, visit.collection.id)
        if not enough or verdicts_since_retrain(conn, visit.collection.id) < enough:
            return
        queue_retrain(conn, visit.collection.name, automatic=True)
    visit.site.dispatcher.notify()


def _ask(visit: Visit, fresh: bool) -> Question | None:
    pool = visit.cache.pool.get(fresh)
    with visit.site.store.read() as conn:
        return visit.cache.queue.ask(conn, pool, visit.reviewer)
