"""Fits the judge's weights for models/scorers/judged.py, and measures each domain with that domain left out.

    python -m benchmarks.fit_judge DATA_FOLDER [--work FOLDER]

It reads none of Quora's development files. `--work` keeps vectors and readings for the next call.
"""

import argparse
import json
import os
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.fit_builtin import quora_part
from benchmarks.install import Result
from benchmarks.measures import on_collection, on_lone_pairs, pair_weights
from dupwatch.models.base.logistic import fit_logistic
from dupwatch.models.base.runtime import Runtime
from dupwatch.models.clustering.pipeline import adapted, candidate_pairs
from dupwatch.models.encoders.registry import pretrained
from dupwatch.models.judge.memory import Memory
from dupwatch.models.model import Model, fit_builtin
from dupwatch.models.pairs.batch import Pairs
from dupwatch.models.pairs.corpus import Corpus
from dupwatch.models.scorers.judged import Judge, Weights, are_readable, are_undecided, quick_terms, read_pairs
from dupwatch.models.search.index import nearest_within

RUNTIME = Runtime(os.process_cpu_count() or 1)
# Quora's collection is the only one with near misses at their natural rate. PAWS is nothing but traps.
SHARES = {"quora": 4, "quora pairs": 1, "banking": 1, "medical": 1, "paws": 0.3}


@dataclass
class Domain:
    name: str
    model: Model
    pairs: Pairs
    truth: np.ndarray
    groups: np.ndarray | None  # None for lone pairs.

    @cached_property
    def rows(self) -> np.ndarray:
        """For the pairs that the judge reads: its margins, the quick terms, the truth and a weight."""

        def of_batch(batch: Pairs) -> np.ndarray:
            quick = self.model.scorer.predict(batch)
            return np.c_[
                read_pairs(batch, are_readable(batch) & are_undecided(batch, quick)), quick_terms(batch, quick)
            ]

        terms = self.pairs.in_batches(of_batch)
        read = ~np.isnan(terms[:, 0])
        weights = pair_weights(self.pairs.take(read))
        return np.c_[terms[read, :-2], self.truth[read], SHARES[self.name] * weights / weights.sum()]

    def measure(self, judge: Judge | None) -> Result:
        model = replace(self.model, judge=judge)
        if self.groups is None:
            return on_lone_pairs(model, self.pairs, self.truth)
        model = adapted(model, self.pairs.corpus, RUNTIME)
        return {"shift": model.judge and model.judge.shift, **on_collection(model, self.pairs, self.groups)}


def domains(data: Path, work: Path, memory: Memory) -> Iterator[Domain]:
    encoder, dev = pretrained("accurate", RUNTIME), pd.read_parquet(data / "qqp_dev_items.parquet").text

    def vectors(name: str, model: Model, texts: list[str]) -> np.ndarray:
        if not (path := work / f"{name}.npy").exists():
            np.save(path, model.embed(texts, RUNTIME)[0])
        return np.load(path)

    banking = pd.read_parquet(data / "banking_items.parquet").drop_duplicates("text")
    for name, items in {"quora": quora_part(data, 0), "banking": banking}.items():
        texts, groups = items.text.tolist(), items.true_group.to_numpy()
        model = fit_builtin(texts, encoder, RUNTIME)
        near = nearest_within(rows := vectors(name, model, texts), threads=RUNTIME.threads)
        pairs = model.pairs(
            Corpus(texts, rows, near.similarities, memory=memory), *candidate_pairs(model, near), RUNTIME
        )
        yield Domain(name, model, pairs, groups[pairs.left] == groups[pairs.right], groups)

    quora = pd.read_parquet(data / "qqp_train_pairs.parquet").sample(3000, random_state=1)
    tables = {
        "quora pairs": quora[~quora.question1.isin(dev) & ~quora.question2.isin(dev)],
        "medical": pd.read_parquet(data / "medical_pairs.parquet"),
        "paws": pd.read_parquet(data / "paws_pairs.parquet").head(2500),
    }
    model = fit_builtin([], encoder, RUNTIME)
    for name, table in tables.items():
        texts, left = [*table.question1, *table.question2], np.arange(len(table))
        pairs = model.pairs(Corpus(texts, vectors(name, model, texts), memory=memory), left, left + len(left), RUNTIME)
        yield Domain(name, model, pairs, table.is_duplicate.to_numpy() == 1, None)


def fit(chosen: list[Domain]) -> Weights:
    """The domains share their slopes, and each has an intercept of its own.

    A run starts from the strictest collection's, and adapts. A lone pair gets the mean of the natural sets'.
    """
    rows = np.concatenate([domain.rows for domain in chosen])
    own = np.repeat(np.eye(len(chosen)), [len(domain.rows) for domain in chosen], axis=0)
    collections = np.array([domain.groups is not None for domain in chosen])
    natural = ~collections & np.array([domain.name != "paws" for domain in chosen])

    def weights(terms: np.ndarray) -> list[float]:
        zeros = np.zeros(terms.shape[1] + len(chosen))
        fitted = fit_logistic(np.c_[terms, own], rows[:, -2], rows[:, -1], zeros, zeros + 0.01).coefficients
        slopes, intercepts = np.split(fitted, [terms.shape[1]])
        return np.r_[slopes, intercepts[collections].min(), intercepts[natural].mean()].round(3).tolist()

    return Weights(unread=weights(rows[:, 2:-2]), read=weights(rows[:, :-2]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--work", type=Path)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        readings = (options.work or Path(folder)) / "readings.npy"
        stored = np.load(readings) if readings.exists() else Memory().fresh()
        memory = Memory([stored])
        every = list(domains(options.data, readings.parent, memory))
        print(shipped := fit(every), flush=True)
        for domain in every:
            others = [other for other in every if other.name.split()[0] != domain.name.split()[0]]
            for name, judge in {"no judge": None, "left out": Judge(*fit(others)), "all": Judge(*shipped)}.items():
                print(json.dumps({"domain": domain.name, "fit": name, **domain.measure(judge)}), flush=True)
        np.save(readings, np.concatenate([stored, memory.fresh()]))


if __name__ == "__main__":
    main()
