"""Decides what to train, and pins the labels and their parts."""

from dataclasses import replace

from dupwatch.db.ledger import jobs
from dupwatch.db.queries import items, labels, registry
from dupwatch.db.states import RAN_TO_END, REVIEWED, JobKind, JobState
from dupwatch.models.encoders.names import is_static
from dupwatch.models.scorers.registry import KINDS, LABEL_FREE, LINEAR
from dupwatch.worker.engine.messages import Outcome
from dupwatch.worker.engine.step import Step
from dupwatch.worker.jobs.retrain.choice import Plan, choose
from dupwatch.worker.jobs.retrain.outcome import conclude, give_up, params_of
from dupwatch.worker.jobs.retrain.request import check_request
from dupwatch.worker.versions import activation


def plan(step: Step) -> None:
    """A night with no new labels ends here, with nothing heavy loaded."""
    check_request(params_of(step))
    with step.store.read() as conn:
        seen = activation.newest_label_seen(conn, step.collection_id)
        due = activation.new_labels(conn, step.collection_id)
    if params_of(step).automatic and not due:
        give_up(step, "there are no new labels", seen)
    else:
        _plan_work(step)


def _plan_work(step: Step) -> None:
    from dupwatch.models.training.label_set import LabelSet
    from dupwatch.models.training.splits import NO_TEXTS, TooFewLabels, check_enough, split, unsplit
    from dupwatch.worker.jobs.retrain.state import RetrainState, learnt_texts, tuned_texts
    from dupwatch.worker.versions import label_free

    with step.store.read() as conn:
        rows, newest = labels.for_training(conn, step.collection_id), labels.newest(conn, step.collection_id)
        active, learnt = registry.find(conn, step.collection_id), learnt_texts(conn, step.collection_id)
        size = items.count(conn, step.collection_id)
        versions = registry.every(conn, step.collection_id)
        used = {one.encoder for one in registry.history(conn, step.collection_id)}
        last = jobs.latest(conn, step.collection_id, JobKind.RETRAIN, RAN_TO_END)
        sample = items.sample_texts(conn, step.collection_id, label_free.TEXTS_LOOKED_AT)
    of_tickets = label_free.is_of_tickets(sample, step.settings, step.job.collection)
    params = params_of(step)
    label_set = LabelSet.of([(*row[:-1], row[-1] in REVIEWED) for row in rows])
    minutes = params.budget or step.settings.training.budget_minutes
    failed = last is not None and last.state == JobState.FAILED
    chosen = choose(params, minutes, len(rows), newest, versions, used, failed, of_tickets)
    tuned = NO_TEXTS
    if active is not None and chosen.keeps_encoder:
        with step.store.read() as conn:
            tuned = tuned_texts(conn, active, KINDS[chosen.kind].fine_tunes)

    try:
        check_enough(label_set, of_tickets and chosen.kind == LINEAR)
        parts = (
            unsplit(label_set) if chosen.kind == LINEAR else split(label_set, learnt, tuned, chosen.needs_tuning_texts)
        )
        labelled = label_set, parts
    except TooFewLabels as shortage:
        if params.model is not None or not chosen.encoder_was_asked:
            return give_up(step, str(shortage), newest)
        chosen, labelled = replace(chosen, kind=LABEL_FREE), None
        if active is not None and not chosen.changes_encoder:
            if KINDS[active.kind].learns:
                return give_up(step, str(shortage), newest)
            is_unfitted = "plan" in active.details and Plan(**active.details["plan"]).starts_fast
            if not is_static(chosen.encoder) or (active.fitted_on == size and not is_unfitted):
                gate_note = f"the {chosen.encoder} encoder is in use already"
                with step.finish() as conn:
                    return conclude(step, conn, Outcome.SKIPPED, gate_note, newest)

    with step.finish() as conn:
        RetrainState(step).pin(conn, chosen, labelled)
        step.then(conn, "retrain.fit")
    return None
