"""Compares the challenger with the active model, registers it, and activates it if it is better."""

import json
from dataclasses import asdict
from typing import NamedTuple

import numpy as np

from db import collections, registry
from models.model import Model
from models.training.gate import Contest
from models.training.record import Record
from models.training.summary import summarise
from models.training.trial import Trial
from worker import versions
from worker.arrays import from_bytes
from worker.jobs.retrain.outcome import activated_by, conclude, is_automatic
from worker.jobs.retrain.state import Retrain, learnt_texts
from worker.step import Step


class Ruling(NamedTuple):
    trial: Trial  # Of the model to register.
    contest: Contest
    promote: bool
    verdict: str


def gate(step: Step) -> None:
    retrain = Retrain(step)
    compared, active = retrain.active
    with step.store.read() as conn:
        learnt = np.union1d(learnt_texts(conn, step.collection_id), from_bytes(retrain.staged("learnt")))
    trial, contest, promote, verdict = _rule(retrain, learnt)
    model, notes = trial.model, json.loads(retrain.staged("notes"))
    warning = notes.pop("warning")
    details, record = summarise(trial, contest, learnt)
    details |= {"job_id": step.job.id, "compared_with": compared.version, "plan": asdict(retrain.plan)}
    if model.kind != "builtin":
        details |= notes
        verdict = f"{verdict}. {warning}" if warning else verdict
    files = {Record.FILE: record.to_bytes()}

    with step.finish() as conn:
        held = collections.lock(conn, step.collection_id).model_held
        current = registry.find(conn, step.collection_id)
        if promote and current is not None and current.id != compared.id:
            promote, verdict = False, f"{verdict}; but version {current.version} was activated meanwhile"
        elif promote and held and is_automatic(step):
            promote, verdict = False, f"{verdict}; but a person chose version {compared.version}, so it stays"
        details["promoted"] = promote
        version = versions.register(conn, step.collection_id, model, verdict, dict(details), files)
        if promote:
            registry.activate(conn, version, activated_by(step))
        retrain.source.tidy(conn, model.vector_versions + active.vector_versions)
        conclude(
            step, conn, "activated" if promote else "registered", verdict, retrain.plan.newest_label, version
        )


def _rule(retrain: Retrain, learnt: np.ndarray) -> Ruling:
    course, (compared, active) = retrain.course, retrain.active
    challenger = course.trial(Model.from_bytes(retrain.staged("challenger")), learnt)
    incumbent, rival = course.trial(active, learnt), f"version {compared.version}"
    fault = course.fault_of_labels(challenger)
    if not retrain.plan.changes_encoder:
        contest = course.compare(challenger, incumbent)
        return Ruling(challenger, contest, contest.won and not fault, fault or contest.in_words(rival))

    # The encoder is the user's choice. The scorer must still earn its place, against the label-free one.
    label_free = course.trial(retrain.start, learnt)
    verdict = f"the {retrain.plan.encoder} encoder was asked for"
    if fault or not course.compare(challenger, label_free).won:
        challenger = label_free
        verdict += (
            f", and has the label-free scorer, as {fault or 'a trained one was not shown to be better'}"
        )
    contest = course.compare(challenger, incumbent)
    return Ruling(challenger, contest, True, f"{verdict}. It is {contest.in_words(rival)}")
