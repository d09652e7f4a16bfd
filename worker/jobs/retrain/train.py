"""Encodes the labelled texts, and trains the challenger."""

import json

import numpy as np

from models.training.record import TUNING
from models.training.splits import TooFewLabels
from worker.arrays import to_bytes
from worker.jobs.retrain.fit import TUNING_SHARE
from worker.jobs.retrain.outcome import give_up
from worker.jobs.retrain.state import Retrain
from worker.step import Step


def encode(step: Step) -> None:
    retrain = Retrain(step)
    # Of all kinds, only a `stack` goes on to learn from the texts that its encoder was tuned on.
    needed = (retrain.split.part != TUNING) | (retrain.plan.kind == "stack")
    retrain.source.vectors(retrain.start, np.flatnonzero(needed))
    with step.finish() as conn:
        step.then(conn, "retrain.train")


def train(step: Step) -> None:
    retrain = Retrain(step)
    plan, settings = retrain.plan, step.settings.training
    supervision = retrain.supervision(1 - TUNING_SHARE if plan.kind == "stack" else 1)
    try:
        trained = retrain.course.train(retrain.start, plan.kind, settings, supervision)
    except TooFewLabels as shortage:
        return give_up(step, str(shortage), plan.newest_label)

    sections = ("stack", "xgboost") if plan.kind == "stack" else (plan.kind,)
    parameters = settings.model_dump(by_alias=True)
    parameters = {
        name: value for name, value in parameters.items() if not isinstance(value, dict) or name in sections
    }
    notes = {
        "curve": trained.curve._asdict(),
        "encoder_curve": json.loads(retrain.staged("encoder_curve")),
        "gains": trained.gains,
        "seed": parameters.pop("seed"),
        "parameters": parameters | {"budget_minutes": plan.minutes},
        "warning": trained.warning,
    }
    staged = {
        "challenger": trained.model.to_bytes(),
        "notes": json.dumps(notes).encode(),
        "learnt": to_bytes(trained.learnt),
    }
    with step.finish() as conn:
        retrain.stage(conn, staged)
        step.then(conn, "retrain.gate")
    return None
