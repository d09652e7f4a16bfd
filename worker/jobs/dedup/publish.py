"""Applies what the run staged, in one transaction: readers see all of it or none."""

import json
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
import sqlalchemy as sa

from dupwatch.db.ledger import job_data, jobs
from dupwatch.db.queries import clusters, collections, counts, model_flags, possibles, verdicts
from dupwatch.db.queries import segments as stored_segments
from dupwatch.db.records import ModelFlag
from dupwatch.db.states import JobKind, JobState
from dupwatch.worker.clusters.flagging import Pair
from dupwatch.worker.clusters.settling import settle
from dupwatch.worker.engine.messages import RunCounts
from dupwatch.worker.engine.step import Step
from dupwatch.worker.jobs.dedup.cluster import STAGED_PAIRS
from dupwatch.worker.jobs.dedup.link import key_components
from dupwatch.worker.jobs.dedup.plan import report
from dupwatch.worker.jobs.dedup.run import Run
from dupwatch.worker.vectors.arrays import contains, from_bytes, key_set
from dupwatch.worker.vectors.indexing import read_layout, vector_segments
from dupwatch.worker.vectors.segments import CELLS, CENTROIDS, GRAPH, READINGS, VECTORS


def publish(step: Step) -> None:
    run = Run.of(step)
    pin, collection_id = run.pin, step.collection_id
    with step.store.read() as conn:
        flags, likely = _staged_pairs(conn, step.job.id)
        region = None if pin.full else run.load(conn, "region")

    with step.finish() as conn:
        collections.lock(conn, collection_id)
        old = model_flags.around_texts(conn, collection_id, region)
        # What was edited or deleted since the pin stays as it is, for the next run to settle.
        disturbed = collections.stale_keys(conn, collection_id, after=pin.revision)
        disturbed |= {pair.text_key for pair in likely if pair.canonical_key in disturbed}
        held = _entangled(disturbed, [*old, *flags])
        if held:
            collections.note_change(conn, collection_id, held)
            old = [row for row in old if row.text_key not in held]
            flags = [pair for pair in flags if pair.text_key not in held]

        model_flags.replace(conn, old, (ModelFlag(*pair, step.job.id, pin.version) for pair in flags))
        _replace_possibles(conn, run, region, likely, held)
        _publish_segments(conn, run)
        collections.mark_published(conn, collection_id, pin.revision, pin.version, pin.threshold)

        clusters.adopt_changes(conn, collection_id, step.job.id)
        touched = {item for rows in (old, flags) for row in rows for item in (row.item_id, row.canonical_id)}
        touched |= verdicts.judged_items(conn, collection_id, region)
        before, after, _ = settle(conn, step.settings, collection_id, touched, step.job.id)

        recall = job_data.find(conn, step.job.id, "recall")
        totals = counts.totals(conn, collection_id)
        summary: RunCounts = {
            "model_version": pin.version,
            "full_run": pin.full,
            "items": totals["items"],
            "texts_encoded": int(run.load(conn, "encoded")),
            "texts_scored": len(run.load(conn, "scored")),
            "flagged": totals["flagged"],
            "newly_flagged": len({flag.item_id for flag in after} - {flag.item_id for flag in before}),
            "candidate_recall": None if recall is None else float(from_bytes(recall)),
        }
        report(conn, step, summary)


def _staged_pairs(conn: sa.Connection, job_id: int) -> tuple[list[Pair], list[Pair]]:
    flags: list[Pair] = []
    likely: list[Pair] = []
    for name in job_data.names(conn, job_id, STAGED_PAIRS):
        staged = json.loads(job_data.get(conn, job_id, name))
        flags += map(Pair._make, staged["flags"])
        likely += map(Pair._make, staged["possibles"])
    return flags, likely


def _entangled(changed: set[int], members: Sequence[Any]) -> set[int]:
    """These texts, and all that share an old or a new cluster with one of them, however indirectly."""
    if not changed:
        return set()
    edges = np.array([(member.text_key, member.canonical_key) for member in members], np.int64).reshape(-1, 2)
    keys = key_set(edges, changed)
    component = key_components(keys, edges)
    return set(keys[np.isin(component, component[contains(key_set(changed), keys)])].tolist())


def _replace_possibles(
    conn: sa.Connection, run: Run, region: np.ndarray | None, likely: list[Pair], held: set[int]
) -> None:
    old, new = defaultdict(set), defaultdict(set)
    for key, item, *row, _ in possibles.of_texts(conn, run.step.collection_id, region):
        if key not in held:
            old[item].add(tuple(row))
    for item, key, other, _, probability, reason in likely:
        if key not in held:
            new[item].add((other, probability, reason, run.pin.version))
    changed = sorted(item for item in old.keys() | new.keys() if old.get(item) != new.get(item))
    rows = ((item, *row, run.step.job.id) for item in changed for row in new.get(item, ()))
    possibles.replace(conn, [item for item in changed if item in old], rows)


def _publish_segments(conn: sa.Connection, run: Run) -> None:
    segments = run.segments(conn)
    layout = read_layout(segments, run.model)
    vectors = vector_segments(segments, run.model)
    in_use = {segment.id for segment in [*vectors, *run.graph(segments)]}
    for kind in CENTROIDS, CELLS:
        in_use.update(segment.id for segment in segments.of(kind, [layout.version] if layout else []))
    if jobs.latest(
        conn, run.step.collection_id, JobKind.RETRAIN, [JobState.RUNNING]
    ):  # Its challenger has vectors too.
        versions = run.model.vector_versions
        in_use.update(segment.id for segment in segments.of(VECTORS) if segment.version not in versions)
    in_use.update(segment.id for segment in segments.of(READINGS) if segment.job_id is not None or not run.pin.full)
    kinds = (VECTORS, CENTROIDS, CELLS, GRAPH, READINGS)
    segments.remove([segment for kind in kinds for segment in segments.of(kind) if segment.id not in in_use])
    stored_segments.publish(conn, run.step.job.id, kinds)

    live = segments.keys(vectors)
    for kind in VECTORS, CELLS, GRAPH:
        for version in {segment.version for segment in segments.of(kind)}:
            segments.compact(kind, version, live)
    segments.compact(READINGS, "", segments.keys(segments.of(READINGS)))
    segments.tidy_cache()
