"""Decides what to train, and pins the labels and their parts."""

from pathlib import Path
from typing import Any

from db import items, labels, registry
from models.encoders.names import DEFAULT_ENCODER, ENCODERS
from models.scorers.registry import TRAINED
from models.training.settings import MOST_MINUTES
from worker import retraining
from worker.errors import Refused
from worker.jobs.retrain.outcome import conclude, give_up, is_automatic
from worker.origins import REVIEWED
from worker.step import Step

# Fewer labels do more for the scorer than for an encoder.
_LABELS_TO_TUNE_FAST = 5_000
_LABELS_FOR_STACK, _MINUTES_FOR_STACK = 20_000, 60


def plan(step: Step) -> None:
    """A night with no new labels ends here, with nothing heavy loaded."""
    check_request(step.job.params)
    with step.store.read() as conn:
        seen = retraining.newest_label_seen(conn, step.collection_id)
        due = retraining.new_labels(conn, step.collection_id)
    if is_automatic(step) and not due:
        give_up(step, "there are no new labels", seen)
    else:
        _plan_work(step)


def justified_kind(label_count: int, minutes: float, encoder: str) -> str:
    enough = label_count >= _LABELS_FOR_STACK and minutes >= _MINUTES_FOR_STACK
    return "stack" if enough and encoder != "fast" else "xgboost"


def located(encoder: str | None) -> str | None:
    """An encoder's folder as a worker, which has another current folder, can find it."""
    if encoder and encoder not in ENCODERS and Path(encoder).expanduser().is_dir():
        return str(Path(encoder).expanduser().absolute())
    return encoder


def check_request(params: dict[str, Any]) -> None:
    kind, encoder, budget = map(params.get, ("model", "encoder", "budget"))
    if kind is not None and kind not in TRAINED:
        raise Refused(f"there is no kind of model {kind!r}: choose from {', '.join(TRAINED)}")
    if encoder is not None and encoder not in ENCODERS and not (encoder and Path(encoder).is_dir()):
        raise Refused(f"there is no encoder {encoder!r}: choose from {', '.join(ENCODERS)}, or give a folder")
    if budget is not None and not 0 < budget <= MOST_MINUTES:
        raise Refused(f"the budget must be more than 0 minutes, and at most {MOST_MINUTES}")


def _plan_work(step: Step) -> None:
    from models.training.label_set import LabelSet
    from models.training.splits import NO_TEXTS, TooFewLabels, check_enough, split
    from worker.jobs.retrain.state import Plan, Retrain, learnt_texts, tuned_texts

    with step.store.read() as conn:
        rows, newest = labels.for_training(conn, step.collection_id), labels.newest(conn, step.collection_id)
        active, learnt = registry.find(conn, step.collection_id), learnt_texts(conn, step.collection_id)
        tuned, size = tuned_texts(conn, active), items.count(conn, step.collection_id)
        used_encoders = {one.encoder for one in registry.history(conn, step.collection_id)}
    label_set = LabelSet.of([(*row[:-1], row[-1] in REVIEWED) for row in rows])

    asked_kind, asked_encoder = step.job.params.get("model"), step.job.params.get("encoder")
    in_use = active.encoder if active else DEFAULT_ENCODER
    encoder = asked_encoder or in_use
    minutes = step.job.params.get("budget") or step.settings.training.budget_minutes
    kind = asked_kind or (justified_kind(len(rows), minutes, encoder) if is_automatic(step) else "xgboost")
    if kind == "stack" and encoder == "fast":
        raise Refused("`stack` fine-tunes a transformer, which `fast` is not: add --encoder accurate")
    keeps_encoder = active is not None and asked_encoder is None and kind != "stack"
    tune = kind == "stack" or (asked_encoder == "fast" and len(rows) >= _LABELS_TO_TUNE_FAST)

    try:
        check_enough(label_set)
        parts = split(label_set, learnt, tuned if keeps_encoder else NO_TEXTS, tune)
    except TooFewLabels as shortage:
        if asked_kind is not None or asked_encoder is None:
            return give_up(step, str(shortage), newest)
        kind, parts = "builtin", None
        if active is not None and active.encoder == encoder:
            if active.kind != "builtin":
                return give_up(step, str(shortage), newest)
            if encoder != "fast" or active.fitted_on == size:
                with step.finish() as conn:
                    return conclude(step, conn, "skipped", f"the {encoder} encoder is in use already", newest)

    # To return to the default from another encoder is a choice too.
    is_open = asked_encoder is None and used_encoders <= {DEFAULT_ENCODER}
    pinned = Plan(kind, encoder, keeps_encoder, encoder != in_use, is_open, minutes, newest)
    staged = pinned.staged(None if parts is None else (label_set, parts))
    with step.finish() as conn:
        Retrain(step).stage(conn, staged)
        step.then(conn, "retrain.fit")
    return None
