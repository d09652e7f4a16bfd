"""Deals texts into parts, so that no text is on two sides and few labels are lost between them."""

from typing import NamedTuple

import numpy as np

from dupwatch.models.base.components import components
from dupwatch.models.training.label_set import LabelSet
from dupwatch.models.training.record import DROPPED, GATE, STOPPING, TRAINING, TUNING

FEWEST_LABELS, FEWEST_DUPLICATES, FEWEST_OTHERS = 60, 15, 5

# The share of the labels that each part gets, at these numbers of labels and in between.
_LABELS = np.log([1_000, 50_000, 300_000])
_SHARES = {GATE: (0.3, 0.15, 0.08), STOPPING: (0.17, 0.12, 0.08)}
_SCORER_SHARE, _ENOUGH_FOR_SCORER = 0.4, 80_000  # Of the training labels, when the encoder takes the rest.
_LARGEST_FAMILY = 0.05  # Of all texts.
_FEWEST_HELD_OUT = 3

NO_TEXTS = np.empty(0, np.int64)


class TooFewLabels(Exception):
    """The message says what is needed."""


class Split(NamedTuple):
    """For each text."""

    part: np.ndarray
    family: np.ndarray  # Texts that labels tie together. A family is in one part.

    def of_labels(self, labels: LabelSet) -> np.ndarray:
        return np.where(self.part[labels.left] == self.part[labels.right], self.part[labels.left], DROPPED)


def check_enough(labels: LabelSet, of_tickets: bool = False) -> None:
    """Tickets can be ranked from their duplicates alone."""
    duplicates = int(labels.is_duplicate.sum())
    others, mined = len(labels) - duplicates, bool(labels.complete.any())
    if of_tickets:
        needed, enough = f"{FEWEST_DUPLICATES} duplicates", duplicates >= FEWEST_DUPLICATES
    else:
        needed = f"{FEWEST_LABELS} labels, with {FEWEST_DUPLICATES} duplicates"
        needed += "" if mined else f" and {FEWEST_OTHERS} pairs that are not"
        enough = len(labels) >= FEWEST_LABELS and duplicates >= FEWEST_DUPLICATES and (mined or others >= FEWEST_OTHERS)
    if enough:
        return
    advice = "Review pairs with `dupwatch serve`, or add them with `dupwatch labels import`."
    if duplicates >= FEWEST_LABELS and not mined:
        advice += " If the labels cover most duplicates of their texts, import them again with --complete."
    raise TooFewLabels(
        f"training needs at least {needed}; there are {duplicates:,} duplicates and {others:,} others. {advice}"
    )


def unsplit(labels: LabelSet) -> Split:
    """For a model that is cross-validated."""
    return Split(np.full(len(labels.texts), TRAINING, np.int8), families(labels))


def split(labels: LabelSet, learnt: np.ndarray = NO_TEXTS, tuned: np.ndarray = NO_TEXTS, tune: bool = False) -> Split:
    """`learnt` texts (hashes) stay out of the gate, and `tuned` ones out of all that follows the encoder.

    With `tune`, some of the training texts are set aside to tune an encoder on.
    """
    family = families(labels)
    size = len(family)
    sizes = np.bincount(family[labels.left], minlength=size)
    has_duplicate = np.bincount(family[labels.left], labels.is_duplicate, size) > 0
    part = np.full(size, TRAINING, np.int8)
    part[family[np.isin(labels.hashes, tuned)]] = TUNING
    unseen = np.ones(size, bool)
    unseen[family[np.isin(labels.hashes, learnt)]] = False

    def deal(to: int, share: float, allowed: np.ndarray | bool = True) -> None:
        # In the order of a hash, so that a family mostly keeps its part as labels are added.
        order = np.argsort(labels.hashes & 0xFFFFFFFF, kind="stable")
        for stratum in (has_duplicate, ~has_duplicate):
            quota = share * sizes[stratum].sum()
            # A few large families would sway a part that is there to measure.
            largest = quota if to == TUNING else max(quota / 20, min(quota, 100), 1)
            free = order[(stratum & allowed & (part == TRAINING) & (sizes <= largest))[order]]
            part[free[np.cumsum(sizes[free]) - sizes[free] / 2 <= quota]] = to

    shares = {to: float(np.interp(np.log(len(labels)), _LABELS, curve)) for to, curve in _SHARES.items()}
    deal(GATE, shares[GATE], unseen)
    deal(STOPPING, shares[STOPPING])
    if tune:
        rest = 1 - sum(shares.values())
        deal(TUNING, rest - min(rest * _SCORER_SHARE, _ENOUGH_FOR_SCORER / len(labels)))
    result = Split(part[family], family)
    held = result.of_labels(labels)[labels.is_duplicate]
    needed = (TRAINING, STOPPING, GATE, *[TUNING] * tune)
    if min((held == wanted).sum() for wanted in needed) < _FEWEST_HELD_OUT:
        raise TooFewLabels(
            "the labels cannot be split into parts that share no text: they are about too few texts, or about"
            " texts that earlier versions learnt from. Label duplicates among other texts."
        )
    return result


def families(labels: LabelSet) -> np.ndarray:
    """A family that would swallow the rest is cut along its labels of "not a duplicate"."""
    size = len(labels.texts)
    # To a scorer, texts that differ in case or a closing question mark are one text.
    first: dict[str, int] = {}
    twins = [first.setdefault(text.lower().rstrip("? "), row) for row, text in enumerate(labels.texts)]

    def joined(kept: np.ndarray) -> np.ndarray:
        return components(size, np.r_[labels.left[kept], :size], np.r_[labels.right[kept], twins])

    family = joined(np.ones(len(labels), bool))
    oversize = np.bincount(family)[family] > max(_LARGEST_FAMILY * size, 10)
    return joined(labels.is_duplicate | ~oversize[labels.left]) if oversize.any() else family
