"""Pins the run and finds what there is to do. A night with no change ends here, with no model loaded."""

import sqlalchemy as sa

from dupwatch.db.queries import collections, items, registry, reports
from dupwatch.db.records import CollectionRow, ModelVersion
from dupwatch.models.encoders.names import is_static
from dupwatch.worker.engine.messages import DedupParams, DedupResult, RunCounts
from dupwatch.worker.engine.step import Step
from dupwatch.worker.versions import activation

# Used only to warn of a long run: a rough rate for short texts on one core.
TRANSFORMER_TEXTS_PER_SECOND = 1300
LONG_RUN_SECONDS = 120


def plan(step: Step) -> None:
    with step.store.read() as conn:
        unchanged = _nothing_changed(conn, step)
    if unchanged:
        with step.finish() as conn:
            (last,) = reports.latest_runs(conn, step.collection_id, 1)
            kept = RunCounts(
                model_version=last.model_version,
                full_run=False,
                items=last.items,
                texts_encoded=0,
                texts_scored=0,
                flagged=last.flagged,
                newly_flagged=0,
                candidate_recall=None,
            )
            report(conn, step, kept)
    else:
        _plan_work(step)


def report(conn: sa.Connection, step: Step, counts: RunCounts) -> None:
    reports.record_run(conn, step.job.id, counts)
    step.conclude(conn, DedupResult(run_id=step.job.id, **counts))


def _threshold(step: Step, version: ModelVersion) -> float:
    return (
        DedupParams(**step.job.params).threshold or step.settings.threshold_of(step.job.collection) or version.threshold
    )


def _must_redo_all(step: Step, collection: CollectionRow, version: ModelVersion) -> bool:
    published = (collection.published_version, collection.published_threshold)
    return DedupParams(**step.job.params).full or published != (version.version, _threshold(step, version))


def _nothing_changed(conn: sa.Connection, step: Step) -> bool:
    collection, active = collections.get(conn, step.collection_id), registry.find(conn, step.collection_id)
    if active is None or _must_redo_all(step, collection, active):
        return False
    if activation.is_renewable(conn, active) and activation.outdated_by(active, step.settings, step.job.collection):
        return False
    return collection.revision == collection.published_revision


def _plan_work(step: Step) -> None:
    import numpy as np

    from dupwatch.worker.jobs.dedup.run import Pin, Run
    from dupwatch.worker.vectors.arrays import contains, key_set
    from dupwatch.worker.vectors.indexing import vector_segments
    from dupwatch.worker.versions import label_free

    version, encoded = label_free.ensure_active(step)
    with step.finish() as conn:
        collection = collections.lock(conn, step.collection_id)
        full = _must_redo_all(step, collection, version)
        Pin(collection.revision, version.version, _threshold(step, version), full).save(conn, step.job.id)
        run = Run(step, conn)

        # In the order of their items, so that a shard's texts lie near each other on disk.
        added = np.array(
            items.keys_changed(conn, collection.id, 0 if full else collection.published_revision), np.int64
        )
        stale = key_set(collections.stale_keys(conn, collection.id))
        changed = np.concatenate([added, key_set(items.live_keys(conn, collection.id, stale))])
        changed = changed[np.sort(np.unique(changed, return_index=True)[1])]
        segments = run.segments(conn)
        unencoded = changed[~contains(segments.keys(vector_segments(segments, run.model)), changed)]

        run.save(conn, "touched", key_set(changed, stale))
        run.save(conn, "encoded", np.array(encoded + len(unencoded)))
        transformer = not is_static(version.encoder)
        notice = _long_run_notice(step, len(unencoded)) if transformer else None
        run.fan_out(conn, "dedup.encode", run.split(unencoded), transformer, notice=notice)
        step.then(conn, "dedup.index")


def _long_run_notice(step: Step, texts: int) -> str | None:
    seconds = texts / TRANSFORMER_TEXTS_PER_SECOND / step.settings.threads
    if seconds < LONG_RUN_SECONDS:
        return None
    return (
        f"Encoding {texts:,} texts will take roughly {seconds / 60:.0f} minutes here, once."
        " `dupwatch run FILE --encoder fast` is several times quicker, and finds somewhat fewer duplicates."
    )
