"""Fits what comes before the scorer: the encoder and the tables. With no labels, the retrain ends here."""

import json
from dataclasses import asdict, replace

import numpy as np

from dupwatch.db.queries import items, registry
from dupwatch.models.base import progress
from dupwatch.models.base.runtime import Runtime
from dupwatch.models.encoders.base import Encoder
from dupwatch.models.encoders.bert import DISTANCES
from dupwatch.models.encoders.names import DEFAULT_ENCODER, is_static
from dupwatch.models.encoders.registry import pretrained
from dupwatch.models.encoders.transformer import as_transformer
from dupwatch.models.model import Model, fit_builtin
from dupwatch.models.scorers.registry import KINDS, LABEL_FREE, LINEAR
from dupwatch.models.training.record import TRAINING, TUNING, Details
from dupwatch.models.training.tuning import fine_tuned, with_distilled_table, with_weighted_table
from dupwatch.worker.config.errors import Refused
from dupwatch.worker.engine.messages import Outcome
from dupwatch.worker.engine.step import Step
from dupwatch.worker.jobs.retrain.language import suited_to_language
from dupwatch.worker.jobs.retrain.outcome import activated_by, conclude
from dupwatch.worker.jobs.retrain.state import RetrainState
from dupwatch.worker.versions import activation, artifacts, label_free

_ENOUGH_OF_THE_COLLECTION, _SAMPLE_IN_HASTE = 10_000, 25_000
_MOST_WEIGHTS_TO_TRAIN = 100_000_000  # A checkpoint holds 6 bytes for each, in one value of the database.


def fit(step: Step) -> None:
    retrain = RetrainState(step)
    plan, runtime = retrain.plan, retrain.runtime
    with step.store.read() as conn:
        active = registry.find(conn, step.collection_id)
        size = _SAMPLE_IN_HASTE if plan.starts_fast else label_free.FIT_SAMPLE
        sample = items.sample_texts(conn, step.collection_id, size)
        in_use = artifacts.load(conn, active).encoder if active and not plan.encoder_was_asked else None
    if plan.learns:
        sample = _topped_up(sample, retrain)

    if active is None and plan.learns:
        with progress.part(0, 0.05):
            _register_first(step, sample)
    with step.store.read() as conn:
        fitting = label_free.still_fitting(conn, step, plan.encoder) if plan.kind == LINEAR else None
        start = fitting and artifacts.load(conn, fitting)
    if start is None:
        networks = _networks(retrain, sample, in_use)
        start = _label_free(retrain, networks, sample)
        if not plan.learns:
            return _activate_label_free(retrain, start, networks, len(sample))
    if plan.encoder_is_open:
        start = suited_to_language(retrain, start, sample)
    curve = None
    if share := retrain.encoder_share(start):
        _refuse_if_untrainable(start.encoder, runtime)
        start, curve = fine_tuned(start, retrain.labels, retrain.split, runtime, retrain.control(share))
    artifact = start.to_bytes()
    with step.finish() as conn:
        retrain.stage(conn, {"start": artifact, "encoder_curve": json.dumps(curve and curve._asdict()).encode()})
        step.then(conn, "retrain.encode")
    return None


def _networks(retrain: RetrainState, sample: list[str], in_use: Encoder | None) -> label_free.Networks:
    plan, step = retrain.plan, retrain.step
    # `cnn` and `malstm` read the texts themselves. Their start has a judge only if it may itself become active.
    kind = KINDS[plan.kind]
    wants_judge = not is_static(plan.encoder) and (not kind.neural or kind.trees or plan.changes_encoder)
    settings = step.settings if wants_judge else step.settings.model_copy(update={"judge": False})
    networks = label_free.networks_for(sample, settings, step.job.collection, _starting_encoder(retrain, in_use))
    return networks._replace(tickets=networks.tickets and plan.kind in (LABEL_FREE, LINEAR))


def _label_free(retrain: RetrainState, networks: label_free.Networks, sample: list[str]) -> Model:
    plan, runtime = retrain.plan, retrain.runtime
    model = fit_builtin(sample, networks.encoder, runtime, networks.judge)
    if plan.starts_fast:
        model = with_weighted_table(model, sample, runtime)
    elif is_static(plan.encoder) and not plan.keeps_encoder:
        with progress.part(0, 0.9):
            model = with_distilled_table(
                model, sample, runtime, (retrain.labels, retrain.split) if plan.learns else None
            )
    with progress.part(0, 0.05 if retrain.encoder_share(model) else 1):
        return label_free.adapted(retrain.step, networks.finished(model, sample))[0]


def _starting_encoder(retrain: RetrainState, in_use: Encoder | None) -> Encoder:
    if in_use is not None:
        return in_use if retrain.plan.keeps_encoder else replace(as_transformer(in_use), tuned=b"")
    name = retrain.plan.encoder
    return pretrained(DEFAULT_ENCODER if is_static(name) else name, retrain.runtime)


def _refuse_if_untrainable(encoder: Encoder, runtime: Runtime) -> None:
    weights = as_transformer(encoder).network(runtime).weights
    if DISTANCES in weights:
        raise Refused(f"{encoder.name} is an MPNet, and `stack` trains only BERT: choose --model xgboost")
    size = sum(array.size for name, array in weights.items() if name.startswith("encoder."))
    if size > _MOST_WEIGHTS_TO_TRAIN:
        raise Refused(
            f"the layers of {encoder.name} have {size:,} weights, and `stack` trains at most"
            f" {_MOST_WEIGHTS_TO_TRAIN:,}: choose a smaller encoder, or --model xgboost"
        )


def _topped_up(sample: list[str], retrain: RetrainState) -> list[str]:
    """Where the collection is small or still empty, the training texts stand in for it."""
    if len(sample) >= _ENOUGH_OF_THE_COLLECTION:
        return sample
    rows = np.flatnonzero(np.isin(retrain.split.part, (TUNING, TRAINING)))[: label_free.FIT_SAMPLE]
    return list(dict.fromkeys([*sample, *(retrain.labels.texts[row] for row in rows)]))


def _register_first(step: Step, sample: list[str]) -> None:
    """The model that a first run would have made: the gate compares with it, and a rollback returns to it."""
    networks = label_free.networks_for(
        sample, step.settings, step.job.collection, pretrained(DEFAULT_ENCODER, step.settings.runtime())
    )
    first, _ = label_free.adapted(step, networks.fitted(sample, step.settings))
    gate_note = networks.noted(activation.FIRST_MODEL)
    label_free.replace_active(step, None, first, len(sample), gate_note, activated_by(step))


def _activate_label_free(retrain: RetrainState, model: Model, networks: label_free.Networks, texts: int) -> None:
    step = retrain.step
    gate_note = f"the {model.encoder.name} encoder was asked for. There are too few labels to measure what it costs"
    gate_note, details = networks.noted(gate_note), Details(texts=texts, plan=asdict(retrain.plan))
    with step.finish() as conn:
        version = artifacts.register(conn, step.collection_id, model, gate_note, details)
        registry.activate(conn, version, activated_by(step))
        conclude(step, conn, Outcome.ACTIVATED, gate_note, retrain.plan.newest_label, version)
