"""How many of the flags that an exact search would give survive the approximate one."""

import numpy as np

from dupwatch.install import existing_collection
from dupwatch.models.search.index import NEIGHBOURS, Index
from dupwatch.worker.config.settings import Settings
from dupwatch.worker.vectors.arrays import key_set, locate
from dupwatch.worker.vectors.graph import empty_lists, merge_lists, read_corpus, read_lists
from dupwatch.worker.vectors.indexing import read_part, vector_segments
from dupwatch.worker.vectors.segments import GRAPH, Segments
from dupwatch.worker.versions import artifacts
from dupwatch.worker.versions.activation import existing_version

SAMPLE = 4_000


def flags_kept(settings: Settings) -> dict:
    """Of sampled texts' exact neighbours that score over the threshold, the share that was listed."""
    with settings.open_store().read() as conn:
        collection = existing_collection(conn, "default")
        model = artifacts.load(conn, existing_version(conn, collection.id, None))
        segments = Segments(conn, settings, collection.id)
        keys, scopes, vectors, _ = read_part(segments, model, vector_segments(segments, model))
        sample = np.sort(np.random.default_rng(0).choice(len(keys), SAMPLE, replace=False))
        found = Index(vectors, scopes).search(vectors[sample], scopes[sample], NEIGHBOURS + 1, settings.threads)
        exact = empty_lists(keys[sample])
        merge_lists(exact, keys[found.rows], found.similarities)
        owners, places = np.nonzero(model.worth_scoring(exact["similarities"].astype(np.float32)))
        ends = np.stack([exact["key"][owners], exact["neighbours"][owners, places]])
        keys, _, corpus = read_corpus(segments, model, segments.of(GRAPH), key_set(ends))
        stored = read_lists(segments, segments.of(GRAPH), keys)["neighbours"]
    left, right = locate(keys, ends)
    strong = model.score(corpus, left, right, settings.runtime()) >= model.threshold
    listed = (stored[left] == ends[1, :, None]).any(axis=1) | (stored[right] == ends[0, :, None]).any(axis=1)
    return {"exact_pairs_over_threshold": int(strong.sum()), "share_found": float(listed[strong].mean())}
