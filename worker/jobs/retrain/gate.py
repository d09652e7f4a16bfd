"""Compares the challenger with the active model, registers it, and activates it if it is better."""

import json
from dataclasses import asdict
from typing import NamedTuple

import numpy as np

from dupwatch.db.queries import collections, registry
from dupwatch.models.model import Model
from dupwatch.models.scorers.registry import KINDS
from dupwatch.models.training.evaluation import Evaluation
from dupwatch.models.training.gate import GateResult
from dupwatch.models.training.record import TrainingRecord
from dupwatch.models.training.summary import summarise
from dupwatch.worker.engine.messages import Outcome
from dupwatch.worker.engine.step import Step
from dupwatch.worker.jobs.retrain.outcome import activated_by, conclude, params_of
from dupwatch.worker.jobs.retrain.state import RetrainState, learnt_texts
from dupwatch.worker.vectors.arrays import from_bytes
from dupwatch.worker.versions import artifacts


class GateDecision(NamedTuple):
    evaluation: Evaluation  # Of the model to register.
    result: GateResult
    promote: bool
    gate_note: str


def gate(step: Step) -> None:
    retrain = RetrainState(step)
    compared, active = retrain.active
    with step.store.read() as conn:
        learnt = np.union1d(learnt_texts(conn, step.collection_id), from_bytes(retrain.staged("learnt")))
    evaluation, result, promote, gate_note = _decide(retrain, learnt)
    model, notes = evaluation.model, json.loads(retrain.staged("notes"))
    warning = notes.pop("warning")
    details, record = summarise(evaluation, result, learnt)
    details |= {"job_id": step.job.id, "compared_with": compared.version, "plan": asdict(retrain.plan)}
    if KINDS[model.kind].learns:
        details |= notes
        gate_note = f"{gate_note}. {warning}" if warning else gate_note
    files = {TrainingRecord.FILE: record.to_bytes()}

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
        retrain.provider.tidy(conn, model.vector_versions + active.vector_versions)
        conclude(
            step,
            conn,
            Outcome.ACTIVATED if promote else Outcome.REGISTERED,
            gate_note,
            retrain.plan.newest_label,
            version,
        )


def _decide(retrain: RetrainState, learnt: np.ndarray) -> GateDecision:
    experiment, (compared, active) = retrain.experiment, retrain.active
    challenger = experiment.evaluate(Model.from_bytes(retrain.staged("challenger")), learnt)
    incumbent, rival = experiment.evaluate(active, learnt), f"version {compared.version}"
    fault = experiment.fault_of_labels(challenger)
    if not retrain.plan.changes_encoder:
        result = experiment.compare(challenger, incumbent)
        return GateDecision(challenger, result, result.won and not fault, fault or result.in_words(rival))

    # The encoder is the user's choice. The scorer must still earn its place, against the label-free one.
    label_free = experiment.evaluate(retrain.start, learnt)
    gate_note = f"the {retrain.plan.encoder} encoder was asked for"
    if fault or not experiment.compare(challenger, label_free).won:
        challenger = label_free
        gate_note += f", and has the label-free scorer, as {fault or 'a trained one was not shown to be better'}"
    result = experiment.compare(challenger, incumbent)
    return GateDecision(challenger, result, True, f"{gate_note}. It is {result.in_words(rival)}")
