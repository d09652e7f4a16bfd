"""`stack`: trees score every pair, and a cross-encoder helps where they are unsure.

For those pairs, a second set of trees takes the cross-encoder's score as one more feature. Networks
learn from the tuning texts and the trees from others, so the trees see scores as a run will.
"""

import json
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit, logit
from sklearn.metrics import log_loss

from dupwatch.models.base.control import Curve, TrainingControl
from dupwatch.models.pairs.batch import Pairs
from dupwatch.models.scorers import boosted
from dupwatch.models.scorers.boosted import Boosted, Trees
from dupwatch.models.scorers.features import ranks
from dupwatch.models.scorers.learner import Examples, TrainingTask
from dupwatch.models.scorers.neural.cross import CrossEncoder, TunedJudge
from dupwatch.models.scorers.trees import Rows, columns_of, gains_of

_NETWORK_SHARE = 0.92  # Of the time.
_LEAST_SECONDS_FOR_TREES = 120
_MOST_CROSS_SCORES = 60_000  # The rows that the second trees learn from: the network has to read them all.
_BEYOND_DOUBT = 1  # In log-odds. The first trees are surer of the pairs that they learnt from than of others.
_MANIFEST, _SECOND = "stack.json", "second"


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
        asked = (logits > self.doubt[0]) & (logits < self.doubt[1]) & (ranks(pairs) < self.neighbours)
        if asked.any():
            cross_scores = self.network.logits(pairs.take(asked))
            logits[asked] = self.second.margins(np.column_stack([features[asked], cross_scores]), threads)
        return logits

    def gains(self) -> dict[str, float]:
        """Of the second trees, and so for the undecided pairs."""
        return gains_of(self.second.booster, [*self.first.names, "cross_encoder"])

    def files(self) -> dict[str, bytes]:
        manifest = json.dumps({"doubt": self.doubt, "neighbours": self.neighbours}).encode()
        own = {_MANIFEST: manifest, self.network.FILE: self.network.weights}
        return self.first.files() | self.second.files(_SECOND) | own


def restore(files: dict[str, bytes]) -> Stack | Boosted:
    first = boosted.restore(files)
    for kind in CrossEncoder, TunedJudge:
        if kind.FILE in files:
            return Stack(first, kind(files[kind.FILE]), Trees.restore(files, _SECOND), **json.loads(files[_MANIFEST]))
    return first


def train(task: TrainingTask) -> tuple[Stack | Boosted, Curve]:
    """With no tuning examples, it trains new trees around the earlier version's network."""
    if task.tuning is None:
        earlier = task.earlier.network if isinstance(task.earlier, Stack) else None
        return _with_trees(None if isinstance(earlier, TunedJudge) and not task.with_judge else earlier, task)
    from dupwatch.models.scorers.neural.cross_fitting import fit

    given = task.control
    for_network = given._replace(seconds=given.seconds * _NETWORK_SHARE)
    network, curve = fit(task.tuning, task.stopping, for_network, task.settings.seed, from_judge=task.with_judge)
    seconds = max((given.seconds - for_network.seconds) / 2, _LEAST_SECONDS_FOR_TREES)
    for_trees = TrainingControl(seconds, lambda _: given.progress(1))
    learner, trees_curve = _with_trees(network, replace(task, control=for_trees))
    return learner, curve if isinstance(learner, Stack) else trees_curve


def _with_trees(network: CrossEncoder | None, task: TrainingTask) -> tuple[Stack | Boosted, Curve]:
    """The first trees alone, unless the network makes them better on the stopping pairs."""
    settings, threads = task.settings, task.training.pairs.runtime.threads
    training, stopping = boosted.rows_for(task)
    first, first_curve = boosted.train_on(training, stopping, task)
    doubt = logit(settings.stack.doubt).tolist()

    def undecided(rows: Rows, beyond: float = 0) -> Rows:
        logits = first.trees.margins(rows.features, threads)
        places = np.flatnonzero((logits > doubt[0] - beyond) & (logits < doubt[1] + beyond))
        return rows.take(places[:: 1 + len(places) // _MOST_CROSS_SCORES])

    training, stopping = undecided(training, _BEYOND_DOUBT), undecided(stopping)
    if network is None or any(len(np.unique(rows.is_duplicate)) < 2 for rows in (training, stopping)):
        return first, first_curve

    def with_cross_scores(rows: Rows, examples: Examples) -> Rows:
        cross_scores = []
        for batch in examples.pairs.take(rows.places).batches():
            task.control.progress(1)
            cross_scores.append(network.logits(batch))
        return rows._replace(features=np.column_stack([rows.features, np.concatenate(cross_scores)]))

    def loss(trees: Trees, rows: Rows) -> float:
        return log_loss(rows.is_duplicate, expit(trees.margins(rows.features, threads)), sample_weight=rows.weights)

    informed = with_cross_scores(stopping, task.stopping)
    second, curve = boosted.boost(with_cross_scores(training, task.training), informed, task)
    if loss(second, informed) >= loss(first.trees, stopping):
        return first, first_curve
    return Stack(first, network, second, doubt, settings.stack.neighbours), curve
