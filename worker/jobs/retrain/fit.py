"""Fits what comes before the scorer: the encoder and the tables. With no labels, the retrain ends here."""

import json

import numpy as np

from db import collections, items, registry
from models.encoders.names import DEFAULT_ENCODER
from models.encoders.registry import pretrained
from models.model import Model, fit_builtin
from models.training.record import TRAINING, TUNING
from models.training.tuning import fine_tuned, with_fast_encoder
from worker import versions
from worker.jobs.retrain.language import suited_to_language
from worker.jobs.retrain.outcome import activated_by, conclude
from worker.jobs.retrain.state import Retrain
from worker.step import Step

TUNING_SHARE = 0.33  # Of the budget of a `stack`. Its cross-encoder and trees have the rest.
_ENOUGH_OF_THE_COLLECTION = 10_000


def fit(step: Step) -> None:
    retrain = Retrain(step)
    plan, runtime = retrain.plan, retrain.runtime
    with step.store.read() as conn:
        active = registry.find(conn, step.collection_id)
        sample = items.sample_texts(conn, step.collection_id, versions.FIT_SAMPLE)
        kept = versions.load(conn, active).encoder if active and plan.keeps_encoder else None
    if plan.kind != "builtin":
        sample = _topped_up(sample, retrain)

    start = fit_builtin(
        sample,
        kept or pretrained(DEFAULT_ENCODER if plan.encoder == "fast" else plan.encoder, runtime),
        runtime,
    )
    if active is None and plan.kind != "builtin":
        _register_first(step, start, sample)
    if plan.encoder == "fast" and kept is None:
        tuning = None if plan.kind == "builtin" else (retrain.labels, retrain.split)
        start = with_fast_encoder(start, sample, runtime, tuning)
    if plan.kind == "builtin":
        return _activate_label_free(retrain, start, len(sample))
    if plan.encoder_is_open:
        start = suited_to_language(retrain, start, sample)
    curve = None
    if plan.kind == "stack":
        supervision = retrain.supervision(TUNING_SHARE)
        start, curve = fine_tuned(start, retrain.labels, retrain.split, runtime, supervision)
    artifact = start.to_bytes()
    with step.finish() as conn:
        retrain.stage(
            conn, {"start": artifact, "encoder_curve": json.dumps(curve and curve._asdict()).encode()}
        )
        step.then(conn, "retrain.encode")
    return None


def _topped_up(sample: list[str], retrain: Retrain) -> list[str]:
    """Where the collection is small or still empty, the training texts stand in for it."""
    if len(sample) >= _ENOUGH_OF_THE_COLLECTION:
        return sample
    rows = np.flatnonzero(np.isin(retrain.split.part, (TUNING, TRAINING)))[: versions.FIT_SAMPLE]
    return list(dict.fromkeys([*sample, *(retrain.labels.texts[row] for row in rows)]))


def _register_first(step: Step, start: Model, sample: list[str]) -> None:
    """The model that a first run would have made: the gate compares with it, and a rollback returns to it."""
    runtime = step.settings.runtime()
    first = (
        start
        if start.encoder.name == DEFAULT_ENCODER
        else fit_builtin(sample, pretrained(DEFAULT_ENCODER, runtime), runtime)
    )
    with step.checkpoint() as conn:
        collections.lock(conn, step.collection_id)
        if registry.find(conn, step.collection_id) is None:
            verdict = "the first model: it needs no labels"
            version = versions.register(conn, step.collection_id, first, verdict, {"texts": len(sample)})
            registry.activate(conn, version, activated_by(step))


def _activate_label_free(retrain: Retrain, model: Model, texts: int) -> None:
    step = retrain.step
    verdict = (
        f"the {model.encoder.name} encoder was asked for. There are too few labels to measure what it costs"
    )
    with step.finish() as conn:
        version = versions.register(conn, step.collection_id, model, verdict, {"texts": texts})
        registry.activate(conn, version, activated_by(step))
        conclude(step, conn, "activated", verdict, retrain.plan.newest_label, version)
