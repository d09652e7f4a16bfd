"""A simulated reviewer: what do a few hundred verdicts buy, from the queue and from random candidates?

    python -m benchmarks.review DATA_FOLDER [--items banking office korean] [--counts 150 300] [--seeds 5]

Half of the true groups go into a store, and the reviewer answers from `true_group`. At each count the real
retrain job runs, gate included, and a promoted model's run refills the queue. Models are measured on the
other half, at their own threshold. Random candidates are drawn evenly from the pairs that a run scores.
With `--split items` the halves are of items, so that the other half has new texts on the same subjects.
"""

import argparse
import itertools
import shutil
import tempfile
import zlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.fit_tickets import tickets_of
from benchmarks.install import Install
from dupwatch.db.queries import collections, items
from dupwatch.install import existing_collection
from dupwatch.models.base.runtime import Runtime
from dupwatch.models.clustering.measures import bootstrap, group_counts, measures_of
from dupwatch.models.clustering.pipeline import candidate_pairs
from dupwatch.models.judge.deberta import Deberta
from dupwatch.models.judge.memory import Memory
from dupwatch.models.model import Model
from dupwatch.models.search.index import nearest_within
from dupwatch.models.text.folding import fold
from dupwatch.models.training.forecast import Sample
from dupwatch.models.training.mining import StoredTexts
from dupwatch.review import answers
from dupwatch.review.pool import build_pool
from dupwatch.review.queue import ReviewQueue
from dupwatch.worker.labels import labelling
from dupwatch.worker.vectors.indexing import read_part, vector_segments
from dupwatch.worker.vectors.segments import Segments
from dupwatch.worker.versions import artifacts
from dupwatch.worker.versions.activation import existing_version
from tests.support.driving import Driver

COUNTS = (150, 300)
REVIEWER = "simulated"
VERDICTS_A_SHUFFLE = 25  # a server shuffles more often than that, unless the collection is very large
# Of six lots of groups. The builtin scorer's constants were fitted on Korean groups of lots 0 and 3.
REVIEWED_LOTS = (0, 1, 3)


class UnseenHalf:
    """Encoded and searched once, and measured once for each model."""

    def __init__(self, frame: pd.DataFrame, runtime: Runtime) -> None:
        frame = frame[~frame.text.map(fold).duplicated()]
        self.texts, self.groups, self.runtime = frame.text.tolist(), frame.true_group.to_numpy(), runtime
        self._stored: dict[tuple[str, ...], StoredTexts] = {}
        self._memory = Memory()
        self._counts: dict[str, np.ndarray] = {}

    def counts(self, driver: Driver, number: int | None = None) -> np.ndarray:
        """Of that version, or else of the active one."""
        with driver.store.read() as conn:
            version = existing_version(conn, collection_id(driver), number)
            if version.artifact_hash not in self._counts:
                self._counts[version.artifact_hash] = self._measure(artifacts.load(conn, version))
        return self._counts[version.artifact_hash]

    def _measure(self, model: Model) -> np.ndarray:
        rows = np.arange(len(self.texts))
        if model.vector_versions not in self._stored:
            vectors = model.embed(self.texts, self.runtime)[0]
            self._stored[model.vector_versions] = StoredTexts(rows, 0 * rows, vectors, rows, lambda _: self.texts)
        sample, canonical = (
            Sample(model, self._stored[model.vector_versions], rows, self._memory, self.runtime),
            rows.copy(),
        )
        flagged, canonical[flagged] = np.divmod(sample.flags(model.threshold), len(rows))
        return group_counts(canonical, self.groups)


def read_each_pair_once() -> None:
    """Every seed's model would have the judge read the same pairs again, for its state."""
    read, known = Deberta.read, dict[bytes, tuple[np.ndarray, np.ndarray]]()

    def remembering(judge: Deberta, sequences: list[np.ndarray], threads: int) -> tuple[np.ndarray, ...]:
        new = {tokens.tobytes(): tokens for tokens in sequences if tokens.tobytes() not in known}
        known.update(zip(new, zip(*read(judge, list(new.values()), threads), strict=True), strict=True))
        found = [known[tokens.tobytes()] for tokens in sequences]
        return tuple(map(np.array, zip(*found, strict=True))) if found else read(judge, [], threads)

    Deberta.read = remembering  # type: ignore[method-assign, assignment]


def open_store(folder: Path) -> Driver:
    settings = Install(folder).settings
    return Driver(settings.open_store(), settings)


def collection_id(driver: Driver) -> int:
    with driver.store.read() as conn:
        return existing_collection(conn, driver.collection).id


def from_the_queue(driver: Driver, groups: dict, random: np.random.Generator) -> Iterator[None]:
    """Gives one verdict at each step, as the review page does."""
    own = collection_id(driver)
    queue = ReviewQueue(own, driver.settings.server.audit_share)
    for given in itertools.count():
        with driver.store.read() as conn:
            promoted = existing_version(conn, own, None).version != collections.get(conn, own).published_version
        if promoted:
            driver.dedup()
        with driver.store.write() as conn:
            if promoted or given % VERDICTS_A_SHUFFLE == 0:
                pool = build_pool(conn, own, driver.settings, random)
            if (question := queue.ask(conn, pool, REVIEWER)) is None:
                return
            same = groups[question.item.external_id] == groups[question.other.external_id]
            answers.Answers(conn, driver.settings, own, REVIEWER).judge(question.candidate, same)
        yield


def from_random_candidates(driver: Driver, groups: dict, random: np.random.Generator) -> Iterator[None]:
    own = collection_id(driver)
    with driver.store.read() as conn:
        model, segments = artifacts.load(conn, existing_version(conn, own, None)), Segments(conn, driver.settings, own)
        stored = read_part(segments, model, vector_segments(segments, model))
        names = {item.text_key: item.external_id for item in items.by_external_ids(conn, own, groups)}
    pairs = np.column_stack(candidate_pairs(model, nearest_within(stored.vectors, threads=driver.settings.threads)))
    for keys in stored.keys[random.permutation(pairs)].tolist():
        one, other = (names[key] for key in keys)
        with driver.store.write() as conn:
            labelling.import_labels(
                conn,
                driver.settings,
                own,
                labelling.GivenLabels([(one, other, groups[one] == groups[other])], True),
                REVIEWER,
            )
        yield


CHOOSERS = {"queue": from_the_queue, "random": from_random_candidates}


def figures(counts: np.ndarray) -> dict:
    low, high = bootstrap(lambda drawn: measures_of(drawn).f_half, counts)
    return {**measures_of(counts)._asdict(), "right": int(counts[:, 0].sum()), "low": low, "high": high}


def review(driver: Driver, verdicts: Iterator[None], unseen: UnseenHalf, counts: list[int]) -> Iterator[dict]:
    given = 0
    for count in counts:
        given += sum(1 for _ in itertools.islice(verdicts, count - given))
        result = driver.finish(driver.submit("retrain", automatic=True))
        challenger = result["version"] and measures_of(unseen.counts(driver, result["version"])).f_half
        yield {"verdicts": given, **figures(unseen.counts(driver)), "gate": result["outcome"], "challenger": challenger}


def simulate(frame: pd.DataFrame, folder: Path, seeds: int, counts: list[int], split: str) -> Iterator[dict]:
    lots = (frame.true_group if split == "groups" else frame.id).map(lambda key: zlib.crc32(str(key).encode()) % 6)
    seen = frame[lots.isin(REVIEWED_LOTS)]
    groups = dict(zip(seen.id.astype(str), seen.true_group.tolist(), strict=True))
    start = open_store(folder / "start")
    start.run(dict(zip(groups, seen.text, strict=True)))
    others = frame[~lots.isin(REVIEWED_LOTS) & ~frame.text.isin(seen.text)]
    unseen = UnseenHalf(others, start.settings.runtime())
    yield {"pairs from": "", "seed": "", "verdicts": 0, **figures(unseen.counts(start))}
    start.store.close()

    for seed, (name, chooser) in itertools.product(range(seeds), CHOOSERS.items()):
        driver = open_store(shutil.copytree(folder / "start", folder / f"{name}-{seed}"))
        for row in review(driver, chooser(driver, groups, np.random.default_rng(seed)), unseen, counts):
            yield {"pairs from": name, "seed": seed, **row}
        driver.store.close()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--items", nargs="+", default=["banking", "office", "korean"])
    parser.add_argument("--split", choices=["groups", "items"], default="groups")
    parser.add_argument("--counts", nargs="+", type=int, default=COUNTS)
    parser.add_argument("--seeds", type=int, default=5)
    arguments = parser.parse_args()
    read_each_pair_once()
    print("The active model's figures, with the 95% interval of F0.5; then the retrain's outcome and its F0.5.")
    for name in arguments.items:
        frame = pd.read_parquet(arguments.data / f"{name}_items.parquet")
        frame = tickets_of(arguments.data, name) if "title" in frame else frame
        frame = frame[frame.text.str.strip() != ""]
        with tempfile.TemporaryDirectory() as folder:
            table = pd.DataFrame(simulate(frame, Path(folder), arguments.seeds, arguments.counts, arguments.split))
        print(f"\n{name}\n{table.to_string(index=False, na_rep='', float_format='{:.3f}'.format)}", flush=True)


if __name__ == "__main__":
    main()
