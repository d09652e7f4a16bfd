"""Fits the ticket ranker's weights, and measures them in memory on a tracker that they were not fitted on.

    python -m benchmarks.fit_tickets DATA_FOLDER CACHE_FOLDER

The last line holds the fit on both trackers, for `FITTED` in models/tickets/ranker.py.
"""

import argparse
import json
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from dupwatch.models.base.logistic import fit_logistic
from dupwatch.models.base.runtime import Runtime
from dupwatch.models.clustering import pipeline
from dupwatch.models.clustering.linkage import Links
from dupwatch.models.clustering.measures import flag_measures
from dupwatch.models.encoders.registry import pretrained
from dupwatch.models.model import TicketModel, fit_builtin, for_tickets
from dupwatch.models.pairs.corpus import Corpus
from dupwatch.models.search.index import NEIGHBOURS, Before, Index
from dupwatch.models.tickets import siblings
from dupwatch.models.tickets.ranker import TERMS
from dupwatch.models.training.ranking import Lists, fit_order
from dupwatch.worker.vectors.keys import join_text

RUNTIME = Runtime(2)
PRIOR = np.array([4, 4, 4, 4, 0.4, -4, 0, 0])  # Every term alike: a tracker with 66 links cannot say much more.


class Tracker(NamedTuple):
    model: TicketModel
    corpus: Corpus
    groups: np.ndarray
    lists: Lists
    siblings: np.ndarray


def tickets_of(data: Path, name: str) -> pd.DataFrame:
    """The oldest first."""
    tickets = pd.read_parquet(data / f"{name}_items.parquet")
    if "created" in tickets:
        tickets = tickets.iloc[np.argsort(pd.to_datetime(tickets.created, format="%d/%b/%y %H:%M"), kind="stable")]
    texts = [
        join_text(title, body if body.strip() else None)
        for title, body in zip(tickets.title, tickets.body, strict=True)
    ]
    return tickets.assign(text=texts).reset_index(drop=True)


def load(data: Path, cache: Path, name: str) -> Tracker:
    tickets = tickets_of(data, name).drop_duplicates("text")
    texts, groups, places = tickets.text.tolist(), tickets.true_group.to_numpy(), np.arange(len(tickets))
    start = for_tickets(fit_builtin(texts, pretrained("accurate", RUNTIME), RUNTIME), texts)
    if not (path := cache / f"{start.vector_versions[0]}.npy").exists():
        np.save(path, start.embed(texts, RUNTIME)[0])
    corpus, scopes = Corpus(texts, np.load(path), places=places), 0 * places
    model = pipeline.adapted(start, corpus, RUNTIME)
    assert isinstance(model, TicketModel)
    older = Index(corpus.vectors, scopes).search(corpus.vectors, scopes, NEIGHBOURS, 2, Before(places, places)).rows
    lists = Lists.of(model.ranker, corpus, places, older, groups)
    alike = lists.shown & (lists.terms[..., :4].mean(axis=2) > 0.25)
    held = np.zeros_like(alike)
    held[alike] = model.by_title(corpus, np.nonzero(alike)[0], older[alike], RUNTIME, siblings.are_siblings)
    return Tracker(model, corpus, groups, lists, held)


def fit(trackers: list[Tracker]) -> np.ndarray:
    """The order within each list, and then the odds of the pairs that the rules leave alone."""
    lists = Lists(*map(np.concatenate, zip(*(tracker.lists for tracker in trackers), strict=True)))
    weights = fit_order(lists, PRIOR)
    scores = np.where(lists.shown, lists.terms @ weights, -np.inf)
    first = (
        (scores == scores.max(axis=1, keepdims=True)) & lists.shown & ~np.concatenate([t.siblings for t in trackers])
    )
    terms = np.column_stack([scores[first], np.ones(first.sum())])
    slope, bias = fit_logistic(terms, lists.same[first], terms[:, 1], np.zeros(2), np.full(2, 1e-3)).coefficients
    return np.round(slope * weights + bias * (np.array(TERMS) == "bias"), 2)


def measure(tracker: Tracker, weights: np.ndarray) -> dict[str, float]:
    model, lists = replace(tracker.model, ranker=replace(tracker.model.ranker, weights=weights)), tracker.lists
    left, right = lists.older[lists.shown], np.nonzero(lists.shown)[0]
    scores = np.zeros(lists.shown.shape)
    scores[lists.shown] = model.score(tracker.corpus, left, right, RUNTIME)
    ranks = lists.ranks(scores)[pd.Series(tracker.groups).duplicated()]
    found = pipeline.cluster_links(model, tracker.corpus, Links(left, right, scores[lists.shown]), RUNTIME).canonical
    result = {f"top_{most}": (ranks <= most).mean() for most in (1, 5, 10)} | flag_measures(
        found, tracker.groups
    )._asdict()
    return {name: round(float(value), 3) for name, value in result.items()} | {
        "flags": int((found != np.arange(len(found))).sum())
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("cache", type=Path)
    options = parser.parse_args()
    options.cache.mkdir(exist_ok=True)
    trackers = {name: load(options.data, options.cache, name) for name in ("hadoop", "office")}
    for fitted_on in (["hadoop"], ["office"], list(trackers)):
        weights = fit([trackers[name] for name in fitted_on])
        results = {name: measure(tracker, weights) for name, tracker in trackers.items()}
        print(json.dumps({"fitted_on": fitted_on, **results, "weights": weights.tolist()}))


if __name__ == "__main__":
    main()
