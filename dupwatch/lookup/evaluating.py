"""Scores labels that a version did not learn from."""

from collections.abc import Sequence

import numpy as np
import sqlalchemy as sa

from dupwatch.db.queries import items, labels, published
from dupwatch.db.records import ModelVersion
from dupwatch.db.states import Origin
from dupwatch.models.model import Model
from dupwatch.models.training.evaluation import review_weights
from dupwatch.models.training.tradeoff import Tradeoff
from dupwatch.worker.config.errors import Refused
from dupwatch.worker.config.settings import Settings
from dupwatch.worker.jobs.retrain.state import record_of, texts_seen_by
from dupwatch.worker.labels.labelling import GivenLabels, stored_copies
from dupwatch.worker.vectors.arrays import key_set, locate
from dupwatch.worker.vectors.graph import read_corpus
from dupwatch.worker.vectors.keys import join_text, scope_key, text_hash
from dupwatch.worker.vectors.segments import GRAPH, Segments
from dupwatch.worker.versions import artifacts


def on_stored_labels(conn: sa.Connection, settings: Settings, version: ModelVersion, most_scored: int) -> Tradeoff:
    """Those that its training held out, and a sample of those that came later."""
    rows, known = labels.for_training(conn, version.collection_id), dict[int, float | None]()
    if record := record_of(conn, version):
        known = dict.fromkeys(record.label_ids.tolist())
        known |= zip(record.gate_label_ids.tolist(), record.gate_probabilities.tolist(), strict=True)
    seen = set(texts_seen_by(conn, version).tolist())
    fresh = [row for row in rows if row.id not in known and seen.isdisjoint(row[1:3])]
    fresh = fresh[:: 1 + len(fresh) // (most_scored + 1)]
    scores = _scored(conn, settings, version.collection_id, artifacts.load(conn, version), [row[3:5] for row in fresh])
    known |= zip((row.id for row in fresh), scores.tolist(), strict=True)

    rows = [row for row in rows if known.get(row.id) is not None]
    probabilities, weights = np.array([known[row.id] for row in rows], float), np.ones(len(rows))
    queued = np.array([row.origin in (Origin.AUDIT, Origin.UNCERTAIN) for row in rows], bool)
    if queued.any():
        listed = np.array(published.probabilities(conn, version.collection_id))
        weights[queued] = review_weights(probabilities[queued], listed, version.threshold)
    return Tradeoff(probabilities, np.array([row.is_duplicate for row in rows], bool), weights)


def on_given_labels(conn: sa.Connection, settings: Settings, version: ModelVersion, given: GivenLabels) -> Tradeoff:
    pairs = given.pairs
    if given.of_ids:
        ids = {item for pair in pairs for item in pair[:2]}
        texts = {
            row.external_id: join_text(row.title, row.body)
            for row in items.by_external_ids(conn, version.collection_id, ids)
        }
        if unknown := ids - texts.keys():
            raise Refused(f"there is no item {min(unknown)!r}: ingest it first")
        pairs = [(texts[one], texts[other], same) for one, other, same in pairs]
    seen = set(texts_seen_by(conn, version).tolist())
    pairs = [pair for pair in pairs if seen.isdisjoint(map(text_hash, pair[:2]))]
    scores = _scored(conn, settings, version.collection_id, artifacts.load(conn, version), [pair[:2] for pair in pairs])
    return Tradeoff(scores, np.array([same for *_, same in pairs], bool), np.ones(len(pairs)))


def _scored(
    conn: sa.Connection, settings: Settings, collection_id: int, model: Model, pairs: Sequence[tuple[str, str]]
) -> np.ndarray:
    """As a run scores them if it has seen both texts, and else as `score` does."""
    hashes = np.array([[text_hash(text) for text in pair] for pair in pairs], np.int64).reshape(-1, 2)
    copies, ends = stored_copies(conn, collection_id, set(hashes.ravel().tolist())), np.zeros_like(hashes)
    for place, (one, other) in enumerate(hashes.tolist()):
        if shared := copies.get(one, {}).keys() & copies.get(other, {}).keys():
            ends[place] = hashes[place] ^ scope_key(min(shared))
    segments, runtime = Segments(conn, settings, collection_id), settings.runtime()
    keys, _, corpus = read_corpus(segments, model, segments.of(GRAPH), key_set(ends))
    rows, scores = locate(keys, ends), np.empty(len(pairs))
    in_a_run = (rows >= 0).all(axis=1)
    scores[in_a_run] = model.score(corpus, rows[in_a_run, 0], rows[in_a_run, 1], runtime)
    if len(alone := np.flatnonzero(~in_a_run)):
        left = 2 * np.arange(len(alone))
        scores[alone] = model.score(
            model.corpus([text for at in alone.tolist() for text in pairs[at]], runtime), left, left + 1, runtime
        )
    return scores
