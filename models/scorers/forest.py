"""`forest`: bagged trees on the columns that `xgboost` has."""

import json
import time
from dataclasses import dataclass

import numpy as np
import xgboost

from dupwatch.models.base.control import Curve
from dupwatch.models.base.logistic import log_odds
from dupwatch.models.pairs.batch import Pairs
from dupwatch.models.scorers import builtin
from dupwatch.models.scorers.builtin import BuiltinScorer
from dupwatch.models.scorers.learner import TrainingTask
from dupwatch.models.scorers.trees import Rows, column_names, columns_of, gains_of, load_booster, predict, rows_of

_MOST_ROWS, _MOST_CURVE_ROWS = 500_000, 30_000
_TREES_AT_ONCE = 10


@dataclass(frozen=True)
class Forest:
    """Each round of its booster is a grove of trees that were grown apart from all the others."""

    booster: xgboost.Booster
    label_free: BuiltinScorer
    names: list[str]

    def logits(self, pairs: Pairs) -> np.ndarray:
        return pairs.in_batches(self._logits) if len(pairs) else np.empty(0, np.float32)

    def _logits(self, pairs: Pairs) -> np.ndarray:
        return log_odds(_votes(self.booster, columns_of(pairs, self.label_free, self.names), pairs.runtime.threads))

    def gains(self) -> dict[str, float]:
        return gains_of(self.booster, self.names)

    def files(self) -> dict[str, bytes]:
        manifest = json.dumps({"names": self.names}).encode()
        return {"trees.json": manifest, "trees.ubj": bytes(self.booster.save_raw())} | self.label_free.files()


def restore(files: dict[str, bytes]) -> Forest:
    names = json.loads(files["trees.json"])["names"]
    return Forest(load_booster(files["trees.ubj"]), builtin.restore(files), names)


def train(task: TrainingTask) -> tuple[Forest, Curve]:
    deadline = time.monotonic() + task.control.seconds
    settings, seed, pairs = task.settings.forest, task.settings.seed, task.training.pairs
    training = rows_of(task.training, _MOST_ROWS, seed, task.with_judge)
    stride = 1 + len(training.weights) // _MOST_CURVE_ROWS
    watched = (training.take(np.s_[::stride]), rows_of(task.stopping, _MOST_CURVE_ROWS, seed, task.with_judge))
    data = xgboost.QuantileDMatrix(training.features, max_bin=64, nthread=pairs.runtime.threads)
    grove = min(_TREES_AT_ONCE, settings.trees)
    parameters = {
        "eta": 1,
        "base_score": 0,
        "lambda": 1e-3,
        "num_parallel_tree": grove,
        "max_depth": settings.depth,
        "max_bin": 64,
        "min_child_weight": 2 + np.sqrt(len(training.weights)) / 40,
        "subsample": 0.63,
        "colsample_bynode": 0.25,
        "seed": seed,
        "nthread": pairs.runtime.threads,
    }
    booster = xgboost.Booster(parameters, [data])
    trees = list(range(grove, settings.trees + 1, grove))
    errors = []
    for done, grown in enumerate(trees):
        # The gradient never changes, so a leaf holds its share of duplicates, not a correction.
        booster.boost(data, done, grad=-training.weights * training.is_duplicate, hess=training.weights)
        errors.append([_brier_score(booster, rows, pairs.runtime.threads) for rows in watched])
        task.control.progress(grown / settings.trees)
        if time.monotonic() > deadline:
            break
    learning, held_out = np.transpose(errors).tolist()
    curve = Curve("Brier score", "trees", trees[: len(errors)], learning, held_out, trees[len(errors) - 1])
    return Forest(booster, builtin.for_model(pairs.encoder, pairs.tables), column_names(task.with_judge)), curve


def _votes(booster: xgboost.Booster, features: np.ndarray, threads: int) -> np.ndarray:
    return predict(booster, features, threads) / booster.num_boosted_rounds()


def _brier_score(booster: xgboost.Booster, rows: Rows, threads: int) -> float:
    errors = _votes(booster, rows.features, threads) - rows.is_duplicate
    return float(np.average(errors**2, weights=rows.weights))
