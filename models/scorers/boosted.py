"""`xgboost`: boosted trees, which start from the label-free model and a linear correction of it."""

from __future__ import annotations

import json
import time
from dataclasses import dataclass
from typing import Any

import numpy as np
import xgboost

from models.pairs import Pairs
from models.scorers import builtin
from models.scorers.base import Scorer
from models.scorers.trees import COLUMNS, Rows, columns_of, gains_of, load_booster, rows_of
from models.training.lesson import Curve, Lesson
from models.training.logistic import fit_logistic

_MOST_ROWS, _MOST_STOPPING_ROWS, _MOST_LINEAR_ROWS = 900_000, 80_000, 50_000
_ROWS, _DEPTHS = np.log([300, 3_000, 30_000, 500_000]), (2, 3, 5, 8)
_STIFFNESSES = (10, 50, 250, 2000)
_ROWS_THAT_NEED_NO_PRIOR = 10_000
_WIDEST = 3  # Standard deviations: the linear part does not extrapolate.


@dataclass(frozen=True)
class Start:
    """The margin that boosting starts from. A few hundred labels can fit this, but hardly a tree."""

    means: list[float]
    spreads: list[float]
    coefficients: list[float]

    @classmethod
    def fit(cls, rows: Rows) -> Start:
        features, is_duplicate, weights = (column[:: 1 + len(column) // _MOST_LINEAR_ROWS] for column in rows)
        known = np.ma.masked_invalid(features)
        spreads = np.maximum(known.std(axis=0).filled(1), 1e-3)
        unfitted = cls(known.mean(axis=0).filled(0).tolist(), spreads.tolist(), [])
        prior = np.r_[1, np.zeros(len(spreads))]
        terms = unfitted._terms(features)
        # The label-free odds keep their full weight: labels may lack the neighbours that those odds draw on.
        tried = _STIFFNESSES if len(terms) < _ROWS_THAT_NEED_NO_PRIOR else _STIFFNESSES[1:2]
        stiffnesses = (np.r_[1e6, np.full(len(spreads) - 1, stiffness), 0.3] for stiffness in tried)
        fits = (fit_logistic(terms, is_duplicate, weights, prior, stiffness) for stiffness in stiffnesses)
        fitted = max(fits, key=lambda fit: fit.evidence).coefficients
        return cls(unfitted.means, unfitted.spreads, fitted.tolist())

    def margins(self, features: np.ndarray) -> np.ndarray:
        return (self._terms(features) * np.array(self.coefficients, np.float32)).sum(axis=1)

    def _terms(self, features: np.ndarray) -> np.ndarray:
        terms = np.ones((len(features), len(self.means) + 1), np.float32)
        terms[:, :-1] = (features - np.array(self.means, np.float32)) / np.array(self.spreads, np.float32)
        np.nan_to_num(terms.clip(-_WIDEST, _WIDEST, out=terms), copy=False)
        terms[:, 0] = features[:, 0]
        return terms


@dataclass(frozen=True)
class Boosted:
    booster: xgboost.Booster
    start: Start
    label_free: Scorer
    names: list[str]

    def logits(self, pairs: Pairs) -> np.ndarray:
        self.booster.set_param({"nthread": pairs.runtime.threads})
        return pairs.in_batches(self._logits) if len(pairs) else np.empty(0, np.float32)

    def _logits(self, pairs: Pairs) -> np.ndarray:
        features = columns_of(pairs, self.label_free, self.names)
        margins = self.start.margins(features)
        return self.booster.inplace_predict(features, predict_type="margin", base_margin=margins)

    def gains(self) -> dict[str, float]:
        return gains_of(self.booster, self.names)

    def files(self) -> dict[str, bytes]:
        manifest = json.dumps({"names": self.names, "start": vars(self.start)}).encode()
        return {"trees.json": manifest, "trees.ubj": bytes(self.booster.save_raw())} | self.label_free.files()


def restore(files: dict[str, bytes]) -> Boosted:
    manifest = json.loads(files["trees.json"])
    booster, start = load_booster(files["trees.ubj"]), Start(**manifest["start"])
    return Boosted(booster, start, builtin.restore(files), manifest["names"])


def train(lesson: Lesson) -> tuple[Boosted, Curve]:
    deadline = time.monotonic() + lesson.seconds
    settings, seed, pairs = lesson.settings.xgboost, lesson.settings.seed, lesson.training.pairs
    training = rows_of(lesson.training, _MOST_ROWS, seed)
    stopping = rows_of(lesson.stopping, _MOST_STOPPING_ROWS, seed)
    start = Start.fit(training)

    def matrix(rows: Rows, reference: xgboost.DMatrix | None = None) -> xgboost.DMatrix:
        parts = np.array_split(rows.features, 1 + len(rows.features) // _MOST_LINEAR_ROWS)
        return xgboost.QuantileDMatrix(
            rows.features,
            rows.is_duplicate,
            weight=rows.weights,
            base_margin=np.concatenate([start.margins(part) for part in parts]),
            max_bin=settings.bins,
            ref=reference,
            nthread=pairs.runtime.threads,
        )

    class Clock(xgboost.callback.TrainingCallback):
        def after_iteration(self, model: Any, epoch: int, evals_log: Any) -> bool:
            lesson.progress(epoch / settings.rounds)
            return time.monotonic() > deadline

    parameters = {
        "objective": "binary:logistic",
        "eval_metric": settings.metric,
        "eta": settings.eta,
        "max_depth": settings.depth or round(np.interp(np.log(len(training.weights)), _ROWS, _DEPTHS)),
        "lambda": settings.l2,
        "gamma": settings.gamma,
        "max_bin": settings.bins,
        "min_child_weight": 2,
        "colsample_bytree": 0.5,
        "seed": seed,
        "nthread": pairs.runtime.threads,
    }
    data, history = matrix(training), dict[str, Any]()
    booster = xgboost.train(
        parameters,
        data,
        settings.rounds,
        evals=[(data, "training"), (matrix(stopping, data), "stopping")],
        evals_result=history,
        verbose_eval=False,
        callbacks=[xgboost.callback.EarlyStopping(rounds=settings.patience, save_best=True), Clock()],
    )
    learning, held_out = (history[name][settings.metric] for name in ("training", "stopping"))
    rounds = list(range(1, len(learning) + 1))
    curve = Curve(settings.metric, "rounds", rounds, learning, held_out, booster.num_boosted_rounds())
    return Boosted(booster, start, builtin.for_encoder(pairs.encoder), list(COLUMNS)), curve
