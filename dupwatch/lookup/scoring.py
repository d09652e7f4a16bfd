"""Scores a file of pairs. A row's result depends on no other row."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from dupwatch.db.queries import collections, items, registry
from dupwatch.db.store import Store
from dupwatch.models.model import Model
from dupwatch.models.pairs.corpus import Corpus
from dupwatch.worker.clusters.flagging import DECIMALS
from dupwatch.worker.config.errors import Refused
from dupwatch.worker.config.settings import Settings
from dupwatch.worker.readers.pairs import PairStream
from dupwatch.worker.vectors.keys import join_text
from dupwatch.worker.versions import artifacts

_RESULT = {"probability": pa.float64(), "flagged": pa.int64(), "reason": pa.string()}


def scored_schema(pairs: PairStream) -> pa.Schema:
    sides = ("question1", "question2") if pairs.kind == "texts" else ("id", "duplicate_of")
    return pa.schema(dict.fromkeys(sides, pa.string()) | _RESULT)


def choose_model(store: Store, settings: Settings, collection: str, version: int | None) -> Model:
    """That version, or the active one, or on a new install the label-free model."""
    with store.read() as conn:
        found = collections.find(conn, collection)
        row = found and registry.find(conn, found.id, version)
        if row is not None:
            return artifacts.load(conn, row)
    if version is not None:
        raise Refused(f"collection {collection!r} has no model version {version}: see `dupwatch models list`")
    return artifacts.unregistered([], settings)


def score_pairs(
    store: Store, settings: Settings, collection: str, model: Model, pairs: PairStream
) -> Iterator[pa.RecordBatch]:
    threshold, runtime = settings.threshold_of(collection) or model.threshold, settings.runtime()
    schema = scored_schema(pairs)
    for batch in pairs:
        sides = [batch.items[side].to_pylist() for side in ("left", "right")]
        numbers: dict[str, int] = {}
        left, right = (np.array([numbers.setdefault(text, len(numbers)) for text in side], np.int64) for side in sides)
        texts = list(numbers) if pairs.kind == "texts" else _texts_of(store, collection, list(numbers))
        corpus = Corpus(texts, model.embed(texts, runtime)[0])
        probabilities = model.score(corpus, left, right, runtime).astype(float)
        results = (
            probabilities.round(DECIMALS).tolist(),
            (probabilities >= threshold).astype(int).tolist(),
            model.explain(corpus, left, right),
        )
        yield pa.record_batch([*sides, *results], schema=schema)


def _texts_of(store: Store, collection: str, ids: list[str]) -> list[str]:
    with store.read() as conn:
        found = collections.find(conn, collection)
        rows = items.by_external_ids(conn, found.id, ids) if found else []
    texts = {"": ""} | {row.external_id: join_text(row.title, row.body) for row in rows}
    if unknown := [item for item in ids if item not in texts]:
        raise Refused(f"collection {collection!r} has no item with the id {unknown[0]!r}")
    return [texts[item] for item in ids]
