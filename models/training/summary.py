"""Sums a training up for the registry and the report."""

from importlib.metadata import distributions

import numpy as np
from sklearn.metrics import accuracy_score, average_precision_score, log_loss

from models.training.gate import Contest
from models.training.record import DROPPED, GATE, PART_NAMES, TUNING, Details, Record
from models.training.trial import Trial

_LIBRARIES = {
    "dupwatch",
    "numpy",
    "scipy",
    "xgboost",
    "tensorflow",
    "keras",
    "onnxruntime",
    "tokenizers",
    "rapidfuzz",
}


def summarise(trial: Trial, contest: Contest, learnt: np.ndarray) -> tuple[Details, Record]:
    model, survey, labels = trial.model, trial.survey, trial.survey.labels
    parts, held = survey.split.of_labels(labels), trial.labels
    truth = labels.is_duplicate[held]
    probabilities = model.judge(survey.corpus, labels.left[held], labels.right[held], survey.runtime)
    stream = survey.examples(GATE)
    # A transformer that fine-tuning did not improve is the pretrained one, which has seen no label.
    is_tuned = model.kind == "stack" or bool(getattr(model.encoder, "tuned", True))
    record = Record(
        label_ids=labels.ids,
        label_parts=parts.astype(np.int8),
        learnt=learnt,
        tuned=labels.hashes[(survey.split.part == TUNING) & is_tuned],
        gate_label_ids=labels.ids[held],
        gate_is_duplicate=truth,
        gate_probabilities=probabilities,
        gate_together=contest.together,
        stream_is_duplicate=stream.is_duplicate,
        stream_probabilities=model.judge(
            survey.corpus, stream.pairs.left, stream.pairs.right, survey.runtime
        ),
    )
    counts = {"total": len(labels), "duplicates": int(labels.is_duplicate.sum())}
    counts |= {
        name: int((parts == part).sum()) for part, name in [*enumerate(PART_NAMES), (DROPPED, "dropped")]
    }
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
        gate=contest.comparison,
    )
    return details, record
