"""Encodes the labelled texts, and trains the challenger."""

import json
from functools import partial

import numpy as np

from models.training.lesson import Lesson
from models.training.record import TUNING
from models.training.splits import TooFewLabels
from worker.arrays import to_bytes
from worker.jobs.retrain.fit import TUNING_SHARE
from worker.jobs.retrain.outcome import give_up
from worker.jobs.retrain.state import Retrain
from worker.step import Step

_LEAST_SECONDS_FOR_TREES = 120


def encode(step: Step) -> None:
    retrain = Retrain(step)
    retrain.source.vectors(retrain.start, np.flatnonzero(retrain.split.part != TUNING))
    with step.finish() as conn:
        step.then(conn, "retrain.train")


def train(step: Step) -> None:
    retrain = Retrain(step)
    plan, settings = retrain.plan, step.settings.training
    seconds = plan.minutes * 60
    if plan.kind == "stack":
        seconds = max(seconds * (1 - TUNING_SHARE), _LEAST_SECONDS_FOR_TREES)
    lesson_of = partial(
        Lesson,
        settings=settings,
        seconds=seconds,
        progress=step.progress,
        load_checkpoint=retrain.load_checkpoint,
        save_checkpoint=retrain.save_checkpoint,
    )
    try:
        trained = retrain.course.train(retrain.start, plan.kind, settings, lesson_of)
    except TooFewLabels as shortage:
        return give_up(step, str(shortage), plan.newest_label)

    section = "xgboost" if plan.kind == "stack" else plan.kind
    parameters = settings.model_dump(by_alias=True)
    parameters = {
        name: value for name, value in parameters.items() if not isinstance(value, dict) or name == section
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
