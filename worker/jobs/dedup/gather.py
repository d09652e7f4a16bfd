"""Lets new texts into the lists of the old texts that they found, and shards the changed lists."""

import numpy as np

from dupwatch.models.search.index import NEIGHBOURS as LIST_LENGTH
from dupwatch.worker.engine.step import Step
from dupwatch.worker.jobs.dedup.run import Run
from dupwatch.worker.vectors.arrays import contains, key_set, locate
from dupwatch.worker.vectors.graph import merge_lists, read_lists
from dupwatch.worker.vectors.segments import NEIGHBOURS, NEWER


def gather(step: Step) -> None:
    run = Run.of(step)
    with step.store.read() as conn:
        queries = run.load(conn, "queries")
    searched = key_set(queries)
    for shard in [] if run.pin.full else run.split(queries):
        _revise_old_lists(run, np.sort(shard), searched)
    with step.finish() as conn:
        segments = run.segments(conn)
        listed = segments.keys(segments.of(NEIGHBOURS))
        scored = np.concatenate([queries, listed[~contains(searched, listed)]])
        run.save(conn, "scored", key_set(scored))
        run.fan_out(conn, "dedup.score", run.split(scored))
        step.then(conn, "dedup.link")


def _revise_old_lists(run: Run, shard: np.ndarray, searched: np.ndarray) -> None:
    with run.reading() as segments:
        found = read_lists(segments, segments.of(NEWER if run.model.ranks_older else NEIGHBOURS), shard)
        finders, places = np.nonzero(~np.isnan(found["similarities"]) & ~contains(searched, found["neighbours"]))
        old, similarities = found["neighbours"][finders, places], found["similarities"][finders, places]
        lists = read_lists(segments, run.lists(segments), key_set(old))

    order = np.lexsort((-similarities, old))
    owners = locate(lists["key"], old[order])
    ranks = np.arange(len(owners)) - np.searchsorted(owners, owners)
    fits = ranks < LIST_LENGTH
    offered_keys = np.zeros_like(lists["neighbours"])
    offered = np.full_like(lists["similarities"], np.nan)
    offered_keys[owners[fits], ranks[fits]] = shard[finders[order][fits]]
    offered[owners[fits], ranks[fits]] = similarities[order][fits]

    before = lists["neighbours"].copy()
    merge_lists(lists, offered_keys, offered)
    with run.step.checkpoint() as conn:
        run.segments(conn).add(NEIGHBOURS, "", lists[(lists["neighbours"] != before).any(axis=1)], staged=True)
