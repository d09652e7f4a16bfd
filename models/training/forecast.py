"""What a version would publish: its flags on a sample of the collection, and how many of them labels expect to hold.

Reviewers see pairs that were chosen by their scores. So the chance that a pair is a duplicate, given both versions'
scores, can be learnt from their verdicts and carried over to the flags that nobody has seen. Pairs that a search lists
were also chosen for that, so they do not speak for the far pairs that only clustering brings together.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from dupwatch.models.base.logistic import fit_logistic, log_odds
from dupwatch.models.base.runtime import Runtime
from dupwatch.models.clustering.clusters import CachedScores, Links, cluster
from dupwatch.models.clustering.measures import measures_of
from dupwatch.models.clustering.pipeline import candidate_pairs
from dupwatch.models.judge.memory import Memory
from dupwatch.models.model import Model
from dupwatch.models.pairs.corpus import Corpus
from dupwatch.models.scorers.features import are_alone
from dupwatch.models.scorers.learner import Examples
from dupwatch.models.search.index import Neighbours
from dupwatch.models.training.mining import MinedPairs, StoredTexts, VectorProvider, places_in, searcher
from dupwatch.models.training.record import Comparison, Measures

FEWEST_VERDICTS = 30

_SAMPLE_TEXTS, _SEEDS_AT_ONCE = 2_500, 50
_ROUNDS = 300
_MOST_CHANGES_KEPT = 300
# On the active version's log-odds, on what the challenger adds to them, and on the bias.
_PRIOR, _PENALTY = np.array([1, 0.5, 0]), np.array([2, 1, 0.3])
# Far pairs come up for review as flags, and so flatter the bolder ones that a challenger would add.
_FAR_PENALTY = np.array([30, 30, 4])


class Changes(NamedTuple):
    """Some flags that a challenger would add, and some that would go, as pairs of text keys."""

    added: np.ndarray = np.empty((0, 2), np.int64)
    removed: np.ndarray = np.empty((0, 2), np.int64)
    added_probabilities: np.ndarray = np.empty(0, np.float32)  # By the active version.


class Evidence(NamedTuple):
    """Judged pairs, with the probabilities of versions that did not learn from them."""

    active: np.ndarray
    challenger: np.ndarray
    far: np.ndarray
    is_duplicate: np.ndarray
    weights: np.ndarray
    families: np.ndarray

    def take(self, which: np.ndarray) -> Evidence:
        return Evidence(*(column[which] for column in self))

    @property
    def suffices(self) -> bool:
        return len(self.active) >= FEWEST_VERDICTS and int(np.bincount(self.is_duplicate, minlength=2).min()) >= 3


def evidence_of(
    examples: Examples, held_out: np.ndarray, ours: MinedPairs, theirs: MinedPairs, seen: np.ndarray
) -> tuple[Evidence, np.ndarray]:
    """Less the texts that the active version has `seen`. Also gives which of the pairs have neighbours."""
    hashes = ours.hashes[examples.pairs.rows]
    rows = places_in(theirs.hashes, hashes)
    usable = np.flatnonzero((rows >= 0).all(axis=1) & ~np.isin(hashes, seen).any(axis=1))
    examples = examples.take(usable)
    active = theirs.model.score(theirs.corpus, rows[usable, 0], rows[usable, 1], theirs.runtime)
    families = ours.families[examples.pairs.rows].min(axis=1)
    evidence = Evidence(
        active, held_out[usable], ~examples.candidate, examples.is_duplicate, examples.weights, families
    )
    return evidence, ~are_alone(examples.pairs)


class Sample:
    """Stored texts as one version sees them, the oldest first."""

    def __init__(self, model: Model, stored: StoredTexts, keys: np.ndarray, memory: Memory, runtime: Runtime) -> None:
        rows = places_in(stored.hashes ^ stored.scopes, keys)
        near = searcher(model, stored, len(rows), runtime.threads)(rows)
        self.model, self.keys, self.scopes = model, keys, stored.scopes[rows]
        self.corpus = Corpus(
            stored.texts(rows), stored.vectors[rows], near.similarities, stored.places[rows], memory=memory
        )
        left, right = candidate_pairs(model, Neighbours(places_in(rows, near.rows), near.similarities))
        self.links = Links(left, right, model.score(self.corpus, left, right, runtime))
        self.score = CachedScores(partial(model.score, self.corpus, runtime=runtime), len(keys), self.links)

    def flags(self, threshold: float) -> np.ndarray:
        """Each as its item's row times the size, plus its canonical item's."""
        size = len(self.keys)
        canonical = cluster(size, self.links, threshold, self.score, self.corpus.vectors, self.scopes).canonical
        flagged = np.flatnonzero(canonical != np.arange(size))
        return flagged * size + canonical[flagged]

    def best_probabilities(self) -> np.ndarray:
        best = np.zeros(len(self.keys))
        np.maximum.at(best, self.links.right, self.links.probability)
        return best


def sample_keys(models: Sequence[Model], provider: VectorProvider, threads: int) -> np.ndarray:
    """Random texts with their neighbours, which they would else seldom meet in a sample. The oldest first."""
    stored, *others = (provider.all_stored_texts(model) for model in models)
    keys, chosen = stored.hashes ^ stored.scopes, np.ones(len(stored.hashes), bool)
    if len(keys) > _SAMPLE_TEXTS:
        chosen[:], search = False, searcher(models[0], stored, 0, threads)
        for seeds in np.array_split(np.random.default_rng(0).permutation(len(keys)), len(keys) // _SEEDS_AT_ONCE):
            near = search(seeds)
            chosen[seeds] = chosen[near.rows[models[0].worth_scoring(near.similarities)]] = True
            if chosen.sum() >= _SAMPLE_TEXTS:
                break
    for other in others:
        chosen &= np.isin(keys, other.hashes ^ other.scopes)
    return keys[chosen][np.argsort(stored.places[chosen])]


def changed_flags(challenger: Sample, active: Sample, threshold: float) -> Changes:
    size, flags = len(active.keys), (challenger.flags(threshold), active.flags(active.model.threshold))
    changed = (ours[~np.isin(ours // size, theirs // size)] for ours, theirs in (flags, flags[::-1]))
    drawn = (np.random.default_rng(0).permutation(some)[:_MOST_CHANGES_KEPT] for some in changed)
    added, removed = (np.column_stack(np.divmod(some, max(size, 1))) for some in drawn)
    return Changes(active.keys[added], active.keys[removed], active.score(*added.T))


def forecast(
    challenger: Sample, active: Sample, evidence: Evidence, thresholds: Sequence[float], labelled: np.ndarray
) -> list[Comparison]:
    """For each of the challenger's thresholds. Texts with `labelled` hashes do not count, unless they are most."""
    size = len(active.keys)
    unreviewed = ~np.isin(active.keys ^ active.scopes, labelled)
    unreviewed |= unreviewed.mean() < 0.5
    flags = [active.flags(active.model.threshold), *map(challenger.flags, thresholds)]
    flags = [some[unreviewed[some // size]] for some in flags]
    near = np.concatenate([one.links.right * size + one.links.left for one in (active, challenger)])
    pairs = np.unique(np.concatenate([*flags, near]))
    pairs = pairs[unreviewed[pairs // size]]
    newer, older = np.divmod(pairs, size)
    terms = _terms(active.score(older, newer), challenger.score(older, newer), ~np.isin(pairs, near))
    places = [np.searchsorted(pairs, some) for some in flags]

    def measures(weights: np.ndarray) -> np.ndarray:
        prior, penalty = np.tile(_PRIOR, 2), np.r_[_PENALTY, _FAR_PENALTY]
        fit = fit_logistic(_terms(*evidence[:3]), evidence.is_duplicate, weights, prior, penalty)
        logits = terms @ fit.coefficients
        chances, to_find = expit(logits), -np.expm1(-np.bincount(newer, np.logaddexp(0, logits)))  # any one of them
        return np.array([measures_of(np.array([[chances[own].sum(), len(own), to_find.sum()]])) for own in places])

    random, family = np.random.default_rng(0), np.unique(evidence.families, return_inverse=True)[1]
    draws = np.array(
        [measures(evidence.weights * random.exponential(size=family.max() + 1)[family]) for _ in range(_ROUNDS)]
    )
    lows, highs = np.quantile(draws[:, 1:, 2] - draws[:, :1, 2], [0.025, 0.975], axis=0).tolist()
    before, *after = (Measures(precision=p, recall=r, f_half=f) for p, r, f in measures(evidence.weights).tolist())
    return [
        Comparison(
            challenger=ours,
            active=before,
            gain=ours["f_half"] - before["f_half"],
            interval=(low, high),
            groups=int(family.max() + 1),
            flags_added=len(np.setdiff1d(new // size, flags[0] // size)),
            flags_removed=len(np.setdiff1d(flags[0] // size, new // size)),
        )
        for ours, low, high, new in zip(after, lows, highs, flags[1:], strict=True)
    ]


def _terms(active: np.ndarray, challenger: np.ndarray, far: np.ndarray) -> np.ndarray:
    terms = np.column_stack([log_odds(active), log_odds(challenger) - log_odds(active), np.ones(len(active))])
    return np.column_stack([terms * ~far[:, None], terms * far[:, None]])
