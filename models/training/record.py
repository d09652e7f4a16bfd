"""What is kept of a training beside the model. It names labels by id, so that a purged text is gone."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, TypedDict

import numpy as np

from dupwatch.models.base.archive import Archived, nothing

TUNING, TRAINING, STOPPING, GATE = range(4)
PART_NAMES = ("tuning", "training", "stopping", "gate")
DROPPED = -1  # A label whose texts are in different parts.


class Measures(TypedDict):
    precision: float
    recall: float
    f_half: float


class Comparison(TypedDict):
    """Both models' flags on the gate's texts."""

    challenger: Measures
    active: Measures
    gain: float  # In F0.5.
    interval: tuple[float, float]
    groups: int
    flags_added: int
    flags_removed: int


class Details(TypedDict, total=False):
    """A version's details. A label-free version has `texts` and little else."""

    texts: int
    recipe: int  # Versions of the first release have none of these three.
    judge: bool
    tickets: bool
    job_id: int
    plan: dict[str, Any]  # What the retrain set out to do, which later ones go by.
    encoder_digest: str
    labels: dict[str, int]  # total, duplicates, dropped, and each of PART_NAMES.
    parameters: dict[str, Any]
    seed: int
    libraries: dict[str, str]
    curve: dict[str, Any]  # The fields of a Curve.
    encoder_curve: dict[str, Any] | None  # Likewise, if the encoder was fine-tuned. It has no `training`.
    gains: dict[str, float]
    metrics: dict[str, float]  # On the gate's labelled pairs: average_precision, accuracy, log_loss.
    compared_with: int  # A version.
    gate: Comparison
    forecast: Comparison  # The flags that both would publish, where labels on stored items can tell.
    folds: int  # If each label was held out in turn.
    ranking: dict[
        str, Any
    ]  # Of tickets: their number, and for both versions the share with a duplicate in the top five.
    promoted: bool


@dataclass(frozen=True)
class TrainingRecord(Archived):
    label_ids: np.ndarray
    label_parts: np.ndarray  # For each of them, one of the parts above.
    learnt: np.ndarray  # Hashes of the texts that this version or an earlier one has learnt from.
    tuned: np.ndarray  # Those of them that its encoder and cross-encoder were tuned on.
    # The gate's labelled pairs.
    gate_label_ids: np.ndarray
    gate_is_duplicate: np.ndarray
    gate_probabilities: np.ndarray
    gate_together: np.ndarray  # [pair, (active, challenger)]: whether the two texts shared a cluster.
    # All the gate's pairs whose truth is known, mined ones too: the stream that calibration is for.
    stream_is_duplicate: np.ndarray
    stream_probabilities: np.ndarray
    # A sample of the stored pairs whose flags it would change: two text keys a row.
    added: np.ndarray = field(default_factory=lambda: np.empty((0, 2), np.int64))
    removed: np.ndarray = field(default_factory=lambda: np.empty((0, 2), np.int64))
    added_probabilities: np.ndarray = field(default_factory=nothing)  # By the version that it was compared with.

    FILE = "record.npz"


def supported_metrics(details: Mapping[str, Any]) -> dict[str, float]:
    """Average precision says nothing of labels that are all alike."""
    counts, metrics = details.get("labels", {}), details.get("metrics", {})
    held_out = counts.get("gate_duplicates"), counts.get("gate")
    duplicates, total = held_out if "gate_duplicates" in counts else (counts.get("duplicates"), counts.get("total"))
    return {name: value for name, value in metrics.items() if name != "average_precision" or 0 < duplicates < total}
