"""Chooses the threshold by clustering the stopping texts."""

from dataclasses import replace

import numpy as np

from dupwatch.models.clustering.measures import measures_of
from dupwatch.models.model import Model
from dupwatch.models.scorers.judged import Judge
from dupwatch.models.scorers.registry import KINDS
from dupwatch.models.scorers.trained import TrainedScorer
from dupwatch.models.training.calibration import wilson_lower_bound
from dupwatch.models.training.evaluation import Evaluation
from dupwatch.models.training.mining import MinedPairs
from dupwatch.models.training.record import STOPPING

_TRIED = np.r_[np.arange(25, 91, 5), 93, 96, 98, 99] / 100
_USUAL = 0.55  # With calibrated probabilities, F0.5 peaks at 0.8 times its own best value.
_DOUBT = 25


def with_threshold(
    scorer: TrainedScorer, mined: MinedPairs, label_weights: np.ndarray, target_precision: float | None
) -> tuple[Model, str]:
    """The finished model, and a warning if the target is out of reach."""

    judge = Judge() if mined.model.judge and KINDS[scorer.kind].trees else None

    def model_at(threshold: float) -> Model:
        return replace(mined.model, scorer=replace(scorer, threshold=threshold), threshold=threshold, judge=judge)

    evaluation = Evaluation(model_at(_TRIED[0]), mined, STOPPING)
    counts = np.array([evaluation.counts(evaluation.canonical(cut), label_weights).sum(axis=0) for cut in _TRIED])
    if target_precision is None:
        # A peak found on few duplicates is mostly noise, so it takes more gain to leave the usual value.
        doubt = _DOUBT * (_TRIED - _USUAL) ** 2 / np.sqrt(counts[0, 2] + 1)
        f_half = np.array([measures_of(row[None]).f_half for row in counts])
        return model_at(float(_TRIED[np.argmax(f_half - doubt)])), ""

    precisions = wilson_lower_bound(counts[:, 0], counts[:, 1], z=1)
    reaching = np.flatnonzero(precisions >= target_precision)
    if not len(reaching):
        warning = (
            f"No threshold is shown to reach the target precision of {target_precision:g}:"
            f" the most precise one was chosen, at {precisions.max():.2f} or more."
        )
        return model_at(float(_TRIED[np.argmax(precisions)])), warning
    around = slice(max(reaching[0] - 1, 0), reaching[0] + 1)
    return model_at(round(float(np.interp(target_precision, precisions[around], _TRIED[around])), 3)), ""
