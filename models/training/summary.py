"""Sums a training up for the registry and the report."""

from importlib.metadata import distributions

import numpy as np
from sklearn.metrics import accuracy_score, average_precision_score, log_loss

from dupwatch.models.encoders.transformer import is_pretrained
from dupwatch.models.model import Model
from dupwatch.models.scorers.registry import KINDS
from dupwatch.models.training.evaluation import Evaluation
from dupwatch.models.training.gate import GateResult
from dupwatch.models.training.label_set import LabelSet
from dupwatch.models.training.linear_gate import Challenge
from dupwatch.models.training.mining import places_in
from dupwatch.models.training.record import DROPPED, GATE, PART_NAMES, TUNING, Details, TrainingRecord
from dupwatch.models.training.splits import NO_TEXTS

_LIBRARIES = {"dupwatch", "numpy", "scipy", "xgboost", "tensorflow", "keras", "onnxruntime", "tokenizers", "rapidfuzz"}


def summarise(evaluation: Evaluation, result: GateResult, learnt: np.ndarray) -> tuple[Details, TrainingRecord]:
    model, mined, labels = evaluation.model, evaluation.mined, evaluation.mined.labels
    parts, held = mined.split.of_labels(labels), evaluation.labels
    truth = labels.is_duplicate[held]
    probabilities = model.score(mined.corpus, labels.left[held], labels.right[held], mined.runtime)
    stream = mined.examples(GATE)
    # A transformer that fine-tuning did not improve is the pretrained one, which has seen no label.
    is_tuned = KINDS[model.kind].fine_tunes or not is_pretrained(model.encoder)
    record = TrainingRecord(
        label_ids=labels.ids,
        label_parts=parts.astype(np.int8),
        learnt=learnt,
        tuned=labels.hashes[(mined.split.part == TUNING) & is_tuned],
        gate_label_ids=labels.ids[held],
        gate_is_duplicate=truth,
        gate_probabilities=probabilities,
        gate_together=result.together,
        stream_is_duplicate=stream.is_duplicate,
        stream_probabilities=model.score(mined.corpus, stream.pairs.left, stream.pairs.right, mined.runtime),
    )
    counts = {"total": len(labels), "duplicates": int(labels.is_duplicate.sum()), "gate_duplicates": int(truth.sum())}
    counts |= {name: int((parts == part).sum()) for part, name in [*enumerate(PART_NAMES), (DROPPED, "dropped")]}
    return _details(model, labels, counts, truth, probabilities) | {"gate": result.comparison}, record


def summarise_linear(challenge: Challenge, labels: LabelSet, learnt: np.ndarray) -> tuple[Details, TrainingRecord]:
    """It has too few parameters to remember a text, so it adds none to those that are barred from later gates."""
    model, examples, probabilities = challenge.learnt
    size = len(examples.pairs.corpus)
    keys = np.minimum(labels.left, labels.right) * size + np.maximum(labels.left, labels.right)
    held_out = probabilities[places_in(examples.pairs.left * size + examples.pairs.right, keys)]
    record = TrainingRecord(
        label_ids=labels.ids,
        label_parts=np.full(len(labels), GATE, np.int8),
        learnt=learnt,
        tuned=NO_TEXTS,
        gate_label_ids=labels.ids,
        gate_is_duplicate=labels.is_duplicate,
        gate_probabilities=held_out,
        gate_together=np.zeros((len(labels), 2), bool),
        stream_is_duplicate=examples.is_duplicate,
        stream_probabilities=probabilities,
        **challenge.changes._asdict(),
    )
    counts = {"total": len(labels), "duplicates": int(labels.is_duplicate.sum()), "gate": len(labels)}
    return _details(model, labels, counts, labels.is_duplicate, held_out) | challenge.details, record


def _details(
    model: Model, labels: LabelSet, counts: dict[str, int], truth: np.ndarray, probabilities: np.ndarray
) -> Details:
    return Details(
        texts=len(labels.texts),
        encoder_digest=model.encoder.digest,
        labels=counts,
        libraries={
            found.name: found.version
            for found in distributions()
            if found.name.lower().removesuffix("-cpu").removesuffix("_cpu") in _LIBRARIES
        },
        metrics={
            "average_precision": float(average_precision_score(truth, probabilities)),
            "accuracy": float(accuracy_score(truth, probabilities >= model.threshold)),
            "log_loss": float(log_loss(truth, probabilities, labels=[False, True])),
        },
    )
