"""Compares the challenger with the active model, registers it, and activates it if it is better."""

import json
from dataclasses import asdict, replace
from typing import NamedTuple

import numpy as np

from dupwatch.db.queries import collections, registry
from dupwatch.models.base import progress
from dupwatch.models.model import Model
from dupwatch.models.scorers.registry import KINDS, LINEAR
from dupwatch.models.training.gate import fault_of_precision
from dupwatch.models.training.linear_gate import LinearExperiment
from dupwatch.models.training.record import Details, TrainingRecord
from dupwatch.models.training.splits import NO_TEXTS
from dupwatch.models.training.summary import summarise, summarise_linear
from dupwatch.worker.engine.messages import Outcome
from dupwatch.worker.engine.step import Step
from dupwatch.worker.jobs.retrain.outcome import activated_by, conclude, params_of
from dupwatch.worker.jobs.retrain.state import RetrainState, learnt_texts, texts_seen_by
from dupwatch.worker.vectors.arrays import from_bytes
from dupwatch.worker.versions import artifacts


class GateDecision(NamedTuple):
    model: Model  # The one to register.
    details: Details
    record: TrainingRecord | None
    promote: bool
    gate_note: str


def gate(step: Step) -> None:
    retrain = RetrainState(step)
    compared, active = retrain.active
    with step.store.read() as conn:
        learnt = learnt_texts(conn, step.collection_id)
    decide = _decide_linear if retrain.plan.kind == LINEAR else _decide
    model, details, record, promote, gate_note = decide(retrain, learnt)
    details |= {"job_id": step.job.id, "compared_with": compared.version, "plan": asdict(retrain.plan)}
    files = {TrainingRecord.FILE: record.to_bytes()} if record else {}

    with step.finish() as conn:
        held = collections.lock(conn, step.collection_id).model_held
        current = registry.find(conn, step.collection_id)
        if promote and current is not None and current.id != compared.id:
            promote, gate_note = False, f"{gate_note}; but version {current.version} was activated meanwhile"
        elif promote and held and params_of(step).automatic:
            promote, gate_note = (False, f"{gate_note}; but a person chose version {compared.version}, so it stays")
        details["promoted"] = promote
        version = artifacts.register(conn, step.collection_id, model, gate_note, details, files)
        if promote:
            registry.activate(conn, version, activated_by(step))
        retrain.keep_readings(conn)
        retrain.provider.tidy(conn, model.vector_versions + active.vector_versions)
        conclude(
            step,
            conn,
            Outcome.ACTIVATED if promote else Outcome.REGISTERED,
            gate_note,
            retrain.plan.newest_label,
            version,
        )


def _decide_linear(retrain: RetrainState, learnt: np.ndarray) -> GateDecision:
    (compared, active), asked = retrain.active, retrain.plan.changes_encoder
    with retrain.step.store.read() as conn:
        seen = texts_seen_by(conn, compared)
    # The encoder is the user's choice. The head must still earn its place, against the label-free model on it.
    rival = f"version {compared.version}"
    if asked:
        active, rival, seen = retrain.start, "the label-free model", NO_TEXTS
    target = retrain.step.settings.training.target_precision
    experiment = LinearExperiment(
        retrain.labels, retrain.provider, retrain.runtime, active, rival, seen, retrain.memory, target
    )
    with progress.part():
        challenge = experiment.challenge(retrain.start)
    gate_note = f"{_asked_for(retrain)}. As for a head on it: {challenge.words}" if asked else challenge.words
    if asked and not challenge.won:
        return GateDecision(retrain.start, Details(), None, True, gate_note)
    return GateDecision(
        challenge.learnt.model, *summarise_linear(challenge, retrain.labels, learnt), challenge.won, gate_note
    )


def _decide(retrain: RetrainState, learnt: np.ndarray) -> GateDecision:
    experiment, (compared, active) = retrain.experiment, retrain.active
    learnt = np.union1d(learnt, from_bytes(retrain.staged("learnt")))
    with progress.part(0, 0.45):
        challenger = experiment.evaluate(Model.from_bytes(retrain.staged("challenger")), learnt)
    fault, gate_note = experiment.fault_of_labels(challenger), _asked_for(retrain)
    if retrain.plan.changes_encoder:
        label_free = experiment.evaluate(retrain.start, learnt)
        if fault or not experiment.compare(challenger, label_free).won:
            challenger = label_free
            gate_note += f", and has the label-free scorer, as {fault or 'a trained one was not shown to be better'}"

    with progress.part(0.45, 0.9):
        incumbent = experiment.evaluate(active, learnt)
    result, outlook = experiment.compare(challenger, incumbent), experiment.outlook(challenger, incumbent)
    details, record = summarise(challenger, result, learnt)
    record, words = (
        replace(record, **outlook.changes._asdict()),
        result.in_words(f"version {compared.version}", len(retrain.labels)),
    )
    if outlook.forecast:
        details["forecast"] = outlook.forecast
    if retrain.plan.changes_encoder:
        promote, gate_note = True, f"{gate_note}. It is {words}"
    else:
        guarded = result.won and retrain.step.settings.training.target_precision is None
        fall = fault_of_precision(outlook.forecast or result.comparison) if guarded else ""
        promote, gate_note = result.won and not (fault or fall), fault or (f"{words}. But {fall}" if fall else words)

    notes = json.loads(retrain.staged("notes"))
    if KINDS[challenger.model.kind].learns:
        warning = notes.pop("warning")
        details, gate_note = details | notes, f"{gate_note}. {warning}" if warning else gate_note
    return GateDecision(challenger.model, details, record, promote, gate_note)


def _asked_for(retrain: RetrainState) -> str:
    return f"the {retrain.plan.encoder} encoder was asked for"
