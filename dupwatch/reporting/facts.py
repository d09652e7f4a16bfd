"""What a report says of the labelled texts, and the pairs that it shows."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dupwatch.db.records import LabelledTexts
from dupwatch.models.training.record import TrainingRecord

_LISTED = 10
_DIGIT = re.compile(r"\d")
_TRAITS = {
    "With a question mark": lambda text: any(mark in text for mark in "?？؟"),
    "Opening with a capital": lambda text: text.lstrip()[:1].isupper(),
    "With digits": lambda text: _DIGIT.search(text) is not None,
}


@dataclass(frozen=True)
class Texts:
    """Each distinct text counts once."""

    characters: np.ndarray
    words: np.ndarray
    shares: dict[str, float]
    repeated: list[tuple[str, int]]  # With the number of labels that each is in.

    @classmethod
    def of(cls, labels: Sequence[LabelledTexts]) -> Texts:
        uses = Counter(text for label in labels for text in (label.left_text, label.right_text))
        return cls(
            np.array([len(text) for text in uses]),
            np.array([len(text.split()) for text in uses]),
            {name: sum(map(has_trait, uses)) / len(uses) for name, has_trait in _TRAITS.items()},
            [(text, times) for text, times in uses.most_common(_LISTED) if times > 1],
        )


class Listing(NamedTuple):
    total: int
    duplicates: int  # Of the total, by their labels.
    shown: list[tuple[LabelledTexts, float]]  # Labels, with the version's probability.


def mistakes(record: TrainingRecord, labels: Mapping[int, LabelledTexts], threshold: float) -> dict[str, Listing]:
    """The most confident first."""
    truth, above = record.gate_is_duplicate, record.gate_probabilities >= threshold
    return {
        "wrong": _listing(record, labels, above & ~truth, highest_first=True),
        "missed": _listing(record, labels, ~above & truth, highest_first=False),
    }


def changed_pairs(record: TrainingRecord, labels: Mapping[int, LabelledTexts]) -> dict[str, Listing]:
    before, after = record.gate_together.T
    return {
        "joined": _listing(record, labels, after & ~before, highest_first=True),
        "parted": _listing(record, labels, before & ~after, highest_first=False),
    }


def _listing(
    record: TrainingRecord, labels: Mapping[int, LabelledTexts], chosen: np.ndarray, highest_first: bool
) -> Listing:
    ids, probabilities = record.gate_label_ids[chosen].tolist(), record.gate_probabilities[chosen].tolist()
    kept = [(labels[key], score) for key, score in zip(ids, probabilities, strict=True) if key in labels]
    kept.sort(key=lambda pair: pair[1], reverse=highest_first)
    return Listing(len(ids), int(record.gate_is_duplicate[chosen].sum()), kept[:_LISTED])
