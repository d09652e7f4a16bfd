"""`xgboost`: boosted trees, which start from the label-free model and a linear correction of it."""

import json
import time
from dataclasses import dataclass
from typing import Any

import numpy as np
import xgboost

from dupwatch.models.base.control import Curve
from dupwatch.models.base.logistic import fit_logistic
from dupwatch.models.pairs.batch import Pairs
from dupwatch.models.scorers import builtin
from dupwatch.models.scorers.builtin import BuiltinScorer
from dupwatch.models.scorers.learner import TrainingTask
from dupwatch.models.scorers.trees import Rows, column_names, columns_of, gains_of, load_booster, predict, rows_of

_MOST_ROWS, _MOST_STOPPING_ROWS, _MOST_LINEAR_ROWS = 900_000, 80_000, 50_000
_ROWS, _DEPTHS = np.log([300, 3_000, 30_000, 500_000]), (2, 3, 5, 8)
_PENALTIES = (10, 50, 250, 2000)
_ROWS_THAT_NEED_NO_PRIOR = 10_000
_WIDEST = 3  # Standard deviations: the linear part does not extrapolate.


@dataclass(frozen=True)
class LinearMargin:
    """The margin that boosting starts from. A few hundred labels can fit this, but hardly a tree."""

    means: list[float]
    spreads: list[float]
    coefficients: list[float]

    @classmethod
    def fit(cls, rows: Rows) -> LinearMargin:
        features, is_duplicate, weights, _ = rows.take(np.s_[:: 1 + len(rows.weights) // _MOST_LINEAR_ROWS])
        known = np.ma.masked_invalid(features)
        spreads = np.maximum(known.std(axis=0).filled(1), 1e-3)
        unfitted = cls(known.mean(axis=0).filled(0).tolist(), spreads.tolist(), [])
        prior = np.r_[1, np.zeros(len(spreads))]
        terms = unfitted._terms(features)
        # The label-free odds keep their full weight: labels may lack the neighbours that those odds draw on.
        tried = _PENALTIES if len(terms) < _ROWS_THAT_NEED_NO_PRIOR else _PENALTIES[1:2]
        penalties = (np.r_[1e6, np.full(len(spreads) - 1, penalty), 0.3] for penalty in tried)
        fits = (fit_logistic(terms, is_duplicate, weights, prior, penalty) for penalty in penalties)
        fitted = max(fits, key=lambda fit: fit.evidence).coefficients
        return cls(unfitted.means, unfitted.spreads, fitted.tolist())

    def margins(self, features: np.ndarray) -> np.ndarray:
        parts = np.array_split(features, 1 + len(features) // _MOST_LINEAR_ROWS)
        coefficients = np.array(self.coefficients, np.float32)
        return np.concatenate([(self._terms(part) * coefficients).sum(axis=1) for part in parts])

    def _terms(self, features: np.ndarray) -> np.ndarray:
        terms = np.ones((len(features), len(self.means) + 1), np.float32)
        terms[:, :-1] = (features - np.array(self.means, np.float32)) / np.array(self.spreads, np.float32)
        np.nan_to_num(terms.clip(-_WIDEST, _WIDEST, out=terms), copy=False)
        terms[:, 0] = features[:, 0]
        return terms


@dataclass(frozen=True)
class Trees:
    booster: xgboost.Booster
    start: LinearMargin

    def margins(self, features: np.ndarray, threads: int) -> np.ndarray:
        margins = self.start.margins(features)
        return predict(self.booster, features, threads, predict_type="margin", base_margin=margins)

    def files(self, name: str) -> dict[str, bytes]:
        start = json.dumps(vars(self.start)).encode()
        return {f"{name}.json": start, f"{name}.ubj": bytes(self.booster.save_raw())}

    @classmethod
    def restore(cls, files: dict[str, bytes], name: str) -> Trees:
        return cls(load_booster(files[f"{name}.ubj"]), LinearMargin(**json.loads(files[f"{name}.json"])))


@dataclass(frozen=True)
class Boosted:
    trees: Trees
    label_free: BuiltinScorer
    names: list[str]

    def logits(self, pairs: Pairs) -> np.ndarray:
        return pairs.in_batches(self._logits) if len(pairs) else np.empty(0, np.float32)

    def _logits(self, pairs: Pairs) -> np.ndarray:
        return self.trees.margins(columns_of(pairs, self.label_free, self.names), pairs.runtime.threads)

    def gains(self) -> dict[str, float]:
        return gains_of(self.trees.booster, self.names)

    def files(self) -> dict[str, bytes]:
        names = {"columns.json": json.dumps(self.names).encode()}
        return names | self.trees.files("trees") | self.label_free.files()


def restore(files: dict[str, bytes]) -> Boosted:
    return Boosted(Trees.restore(files, "trees"), builtin.restore(files), json.loads(files["columns.json"]))


def train(task: TrainingTask) -> tuple[Boosted, Curve]:
    return train_on(*rows_for(task), task)


def rows_for(task: TrainingTask) -> tuple[Rows, Rows]:
    seed = task.settings.seed
    return rows_of(task.training, _MOST_ROWS, seed, task.with_judge), rows_of(
        task.stopping, _MOST_STOPPING_ROWS, seed, task.with_judge
    )


def train_on(training: Rows, stopping: Rows, task: TrainingTask) -> tuple[Boosted, Curve]:
    trees, curve = boost(training, stopping, task)
    return Boosted(
        trees, builtin.for_model(task.training.pairs.encoder, task.training.pairs.tables), column_names(task.with_judge)
    ), curve


def boost(training: Rows, stopping: Rows, task: TrainingTask) -> tuple[Trees, Curve]:
    deadline = time.monotonic() + task.control.seconds
    settings, seed, pairs = task.settings.xgboost, task.settings.seed, task.training.pairs
    start = LinearMargin.fit(training)

    def matrix(rows: Rows, reference: xgboost.DMatrix | None = None) -> xgboost.DMatrix:
        return xgboost.QuantileDMatrix(
            rows.features,
            rows.is_duplicate,
            weight=rows.weights,
            base_margin=start.margins(rows.features),
            max_bin=settings.bins,
            ref=reference,
            nthread=pairs.runtime.threads,
        )

    class Clock(xgboost.callback.TrainingCallback):
        def after_iteration(self, model: Any, epoch: int, evals_log: Any) -> bool:
            task.control.progress(epoch / settings.rounds)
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
    return Trees(booster, start), curve
