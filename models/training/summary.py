"""Sums a training up for the registry and the report."""

from importlib.metadata import distributions

import numpy as np
from sklearn.metrics import accuracy_score, average_precision_score, log_loss

from dupwatch.models.encoders.transformer import is_pretrained
from dupwatch.models.scorers.registry import KINDS
from dupwatch.models.training.evaluation import Evaluation
from dupwatch.models.training.gate import GateResult
from dupwatch.models.training.record import DROPPED, GATE, PART_NAMES, TUNING, Details, TrainingRecord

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
    details = Details(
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
        gate=result.comparison,
    )
    return details, record
