"""Encodes the labelled texts, and trains the challenger."""

import json

import numpy as np

from dupwatch.models.scorers.registry import KINDS, LINEAR
from dupwatch.models.training.record import TUNING
from dupwatch.models.training.splits import TooFewLabels
from dupwatch.worker.engine.step import Step
from dupwatch.worker.jobs.retrain.outcome import give_up
from dupwatch.worker.jobs.retrain.state import RetrainState
from dupwatch.worker.vectors.arrays import to_bytes


def encode(step: Step) -> None:
    retrain = RetrainState(step)
    # Only a cross-encoder goes on to learn from the tuning texts.
    needed = (retrain.split.part != TUNING) | retrain.plan.trains_networks
    retrain.provider.vectors(retrain.start, np.flatnonzero(needed))
    with step.finish() as conn:
        # A `linear` model is held out as it is trained, so one step does both.
        step.then(conn, "retrain.gate" if retrain.plan.kind == LINEAR else "retrain.train")


def train(step: Step) -> None:
    retrain = RetrainState(step)
    plan, settings = retrain.plan, step.settings.training
    control = retrain.control(1 - retrain.encoder_share(retrain.start))
    try:
        trained = retrain.experiment.train(retrain.start, plan.kind, settings, control, plan.trains_networks)
    except TooFewLabels as shortage:
        return give_up(step, str(shortage), plan.newest_label)

    sections = KINDS[plan.kind].settings
    parameters = settings.model_dump(by_alias=True)
    parameters = {name: value for name, value in parameters.items() if not isinstance(value, dict) or name in sections}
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
        retrain.keep_readings(conn)
        step.then(conn, "retrain.gate")
    return None
