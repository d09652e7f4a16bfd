"""`stack`: trees over a fine-tuned encoder judge every pair, and a cross-encoder helps where they are unsure.

For those pairs, a second set of trees takes the cross-encoder's score as one more feature. Both networks
learn from the tuning texts and the trees from others, so the trees see scores as a run will.
"""

from __future__ import annotations

import json
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit, logit
from sklearn.metrics import log_loss

from models.features import rivals
from models.networks.cross import CrossEncoder
from models.pairs import Pairs
from models.scorers import boosted
from models.scorers.boosted import Boosted, Trees
from models.scorers.trees import Rows, columns_of, gains_of
from models.supervision import Curve
from models.training.lesson import Examples, Lesson

_NETWORK_SHARE = 0.92  # Of the time.
_LEAST_SECONDS_FOR_TREES = 120
_BEYOND_DOUBT = 1  # In log-odds. The first trees are surer of the pairs that they learnt from than of others.
_MANIFEST, _NETWORK, _SECOND = "stack.json", "cross.safetensors", "second"


@dataclass(frozen=True)
class Stack:
    first: Boosted
    network: CrossEncoder
    second: Trees
    doubt: list[float]  # The first trees' log-odds between which the network is asked.
    neighbours: int  # In a run it is asked only about a text's nearest so many, which bounds its work.

    def logits(self, pairs: Pairs) -> np.ndarray:
        return pairs.in_batches(self._logits) if len(pairs) else np.empty(0, np.float32)

    def _logits(self, pairs: Pairs) -> np.ndarray:
        features, threads = columns_of(pairs, self.first.label_free, self.first.names), pairs.runtime.threads
        logits = self.first.trees.margins(features, threads)
        asked = (logits > self.doubt[0]) & (logits < self.doubt[1]) & self._within_budget(pairs)
        if asked.any():
            opinions = self.network.logits(pairs.take(asked))
            logits[asked] = self.second.margins(np.column_stack([features[asked], opinions]), threads)
        return logits

    def _within_budget(self, pairs: Pairs) -> np.ndarray:
        closer = (rivals(pairs) > pairs.cosines[:, None, None]).sum(axis=2)
        return closer.min(axis=1) < self.neighbours

    def gains(self) -> dict[str, float]:
        return gains_of(self.second.booster, [*self.first.names, "cross_encoder"])

    def files(self) -> dict[str, bytes]:
        manifest = json.dumps({"doubt": self.doubt, "neighbours": self.neighbours}).encode()
        return (
            self.first.files()
            | self.second.files(_SECOND)
            | {_MANIFEST: manifest, _NETWORK: self.network.weights}
        )


def restore(files: dict[str, bytes]) -> Stack | Boosted:
    first = boosted.restore(files)
    if _NETWORK not in files:
        return first
    network, second = CrossEncoder(files[_NETWORK]), Trees.restore(files, _SECOND)
    return Stack(first, network, second, **json.loads(files[_MANIFEST]))


def train(lesson: Lesson) -> tuple[Stack | Boosted, Curve]:
    """The first trees alone, unless the network makes them better on the stopping pairs."""
    from models.networks.cross_fitting import fit

    assert lesson.tuning is not None
    settings, given, threads = lesson.settings, lesson.supervision, lesson.training.pairs.runtime.threads
    for_network = given._replace(seconds=given.seconds * _NETWORK_SHARE)
    network, curve = fit(lesson.tuning, lesson.stopping, for_network, settings.seed)

    seconds = max((given.seconds - for_network.seconds) / 2, _LEAST_SECONDS_FOR_TREES)
    lesson = replace(
        lesson, supervision=given._replace(seconds=seconds, progress=lambda _: given.progress(1))
    )
    training, stopping = boosted.rows_for(lesson)
    first, first_curve = boosted.train_on(training, stopping, lesson)
    doubt = logit(settings.stack.doubt).tolist()

    def undecided(rows: Rows, beyond: float = 0) -> Rows:
        logits = first.trees.margins(rows.features, threads)
        return rows.take((logits > doubt[0] - beyond) & (logits < doubt[1] + beyond))

    training, stopping = undecided(training, _BEYOND_DOUBT), undecided(stopping)
    if network is None or any(len(np.unique(rows.is_duplicate)) < 2 for rows in (training, stopping)):
        return first, first_curve

    def with_opinions(rows: Rows, examples: Examples) -> Rows:
        opinions = network.logits(examples.pairs.take(rows.places))
        return rows._replace(features=np.column_stack([rows.features, opinions]))

    def loss(trees: Trees, rows: Rows) -> float:
        return log_loss(
            rows.is_duplicate, expit(trees.margins(rows.features, threads)), sample_weight=rows.weights
        )

    informed = with_opinions(stopping, lesson.stopping)
    second, _ = boosted.boost(with_opinions(training, lesson.training), informed, lesson)
    if loss(second, informed) >= loss(first.trees, stopping):
        return first, first_curve
    return Stack(first, network, second, doubt, settings.stack.neighbours), curve
