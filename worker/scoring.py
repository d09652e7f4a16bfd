"""Scores a file of pairs. A row's result depends on no other row."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from db import collections, items, registry
from db.store import Store
from models.corpus import Corpus
from models.model import Model
from worker import versions
from worker.errors import Refused
from worker.flagging import DECIMALS
from worker.keys import join_text
from worker.reading.pairs import PairStream
from worker.settings import Settings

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
            return versions.load(conn, row)
    if version is not None:
        raise Refused(f"collection {collection!r} has no model version {version}: see `dupwatch models list`")
    return versions.unregistered([], settings)


def score_pairs(
    store: Store, settings: Settings, collection: str, model: Model, pairs: PairStream
) -> Iterator[pa.RecordBatch]:
    threshold, runtime = settings.threshold_of(collection) or model.threshold, settings.runtime()
    schema = scored_schema(pairs)
    for batch in pairs:
        sides = [batch.items[side].to_pylist() for side in ("left", "right")]
        numbers: dict[str, int] = {}
        left, right = (
            np.array([numbers.setdefault(text, len(numbers)) for text in side], np.int64) for side in sides
        )
        texts = list(numbers) if pairs.kind == "texts" else _texts_of(store, collection, list(numbers))
        corpus = Corpus(texts, model.embed(texts, runtime)[0])
        probabilities = model.judge(corpus, left, right, runtime).astype(float)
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
