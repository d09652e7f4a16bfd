"""Clusters a shard by the model alone, and stages its flags and possible duplicates with their reasons."""

import json
from collections.abc import Iterator

import numpy as np

from dupwatch.db.ledger import job_data
from dupwatch.db.queries import items
from dupwatch.models.clustering import clusters
from dupwatch.models.pairs.corpus import Corpus
from dupwatch.worker.clusters.flagging import DECIMALS, IDENTICAL, Pair
from dupwatch.worker.engine.step import Step
from dupwatch.worker.jobs.dedup.nodes import Nodes
from dupwatch.worker.jobs.dedup.run import Run
from dupwatch.worker.vectors.arrays import contains, key_set
from dupwatch.worker.vectors.graph import read_corpus, read_links

STAGED_PAIRS = "pairs/"


def cluster(step: Step) -> None:
    run = Run.of(step)
    with run.reading() as segments:
        conn = segments.conn
        shard = run.shard(conn)
        scored = read_links(segments, run.graph(segments), shard)
        likely = scored[scored["probability"] >= run.possible_threshold]
        # Texts of other shards come along only as the far end of a possible duplicate.
        keys, scopes, corpus = read_corpus(segments, run.model, run.graph(segments), key_set(shard, likely["other"]))
        rows = items.by_keys(conn, step.collection_id, keys, run.pin.revision)
        own = contains(shard, np.array([key for _, key in rows], np.int64))

    nodes = Nodes(keys, rows)
    found = clusters.cluster(
        len(nodes),
        nodes.links(scored[contains(shard, scored["other"])]),
        run.pin.threshold,
        lambda left, right: run.model.score(corpus, nodes.rows[left], nodes.rows[right], run.runtime),
        corpus.vectors[nodes.rows],
        scopes[nodes.rows],
    )
    step.progress(0.5)
    staged = {
        "flags": list(_flags(run, corpus, nodes, found, np.flatnonzero(own))),
        "possibles": list(_possibles(run, corpus, nodes, found, likely)),
    }
    with step.finish() as conn:
        job_data.put(conn, step.job.id, f"{STAGED_PAIRS}{step.params['shard']}", json.dumps(staged).encode())
        run.keep_readings(conn, corpus.memory)


def _flags(run: Run, corpus: Corpus, nodes: Nodes, found: clusters.Clusters, own_items: np.ndarray) -> Iterator[Pair]:
    canonical = found.canonical
    reworded = np.flatnonzero(nodes.keys != nodes.keys[canonical])
    reasons = run.model.explain(
        corpus, nodes.rows[reworded], nodes.rows[canonical[reworded]], np.ones(len(reworded), bool)
    )
    chances = found.probability[reworded].astype(float).round(DECIMALS).tolist()
    findings = dict(zip(reworded.tolist(), zip(chances, reasons, strict=True), strict=True))
    members = nodes.item_nodes[own_items]
    columns = (
        nodes.item_ids[own_items],
        nodes.keys[members],
        nodes.first_items[canonical[members]],
        nodes.keys[canonical[members]],
        members,
    )
    for item, key, canonical_item, canonical_key, node in zip(*(column.tolist() for column in columns), strict=True):
        if item != canonical_item:
            yield Pair(item, key, canonical_item, canonical_key, *findings.get(node, (1.0, IDENTICAL)))


def _possibles(run: Run, corpus: Corpus, nodes: Nodes, found: clusters.Clusters, likely: np.ndarray) -> Iterator[Pair]:
    """For each item, the likeliest older items outside its cluster. A flagged item's show once a reviewer frees it."""
    newer, older = nodes.of_keys(likely["key"]), nodes.of_keys(likely["other"])
    wanted = np.flatnonzero((older >= 0) & (older < newer))
    wanted = wanted[found.canonical[newer[wanted]] != found.canonical[older[wanted]]]
    wanted = wanted[np.lexsort((-likely["probability"][wanted], newer[wanted]))]
    wanted = wanted[np.arange(len(wanted)) - np.searchsorted(newer[wanted], newer[wanted]) < run.model.listed_per_item]
    newer, older = newer[wanted], older[wanted]
    chances = likely["probability"][wanted].astype(float).round(DECIMALS)
    columns = (nodes.first_items[newer], nodes.keys[newer], nodes.first_items[older], nodes.keys[older], chances)
    alike = chances >= run.pin.threshold
    reasons = run.model.explain(corpus, nodes.rows[newer], nodes.rows[older], alike)
    for pair in np.flatnonzero(alike).tolist():
        reasons[pair] += f"; not flagged, since {_obstacle(found.canonical, older[pair])}"
    return map(Pair._make, zip(*(column.tolist() for column in columns), reasons, strict=True))


def _obstacle(canonical: np.ndarray, older: int) -> str:
    """Why two items that the model takes for duplicates are in different clusters."""
    if canonical[older] != older:
        return "it is not close enough to the rest of the other item's cluster"
    return "their clusters differ on the whole"
