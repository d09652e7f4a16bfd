"""Fits the mix of meaning and spelling for models/scorers/builtin.py, and measures each language left out.

python -m benchmarks.fit_languages DATA_FOLDER
"""

import argparse
import json
import os
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from benchmarks.measures import on_collection, on_lone_pairs
from dupwatch.models.base.logistic import fit_logistic
from dupwatch.models.base.runtime import Runtime
from dupwatch.models.clustering.pipeline import candidate_pairs
from dupwatch.models.encoders.registry import pretrained
from dupwatch.models.model import Model, fit_builtin
from dupwatch.models.pairs.batch import Pairs
from dupwatch.models.pairs.corpus import Corpus
from dupwatch.models.scorers.builtin import BuiltinScorer, mixed_terms
from dupwatch.models.search.index import nearest_within

RUNTIME = Runtime(os.process_cpu_count() or 1)
MOST_PAIRS = 4_000


class Sample(NamedTuple):
    model: Model
    pairs: Pairs
    truth: np.ndarray

    def mixed_by(self, weights: list[float]) -> Model:
        assert isinstance(self.model.scorer, BuiltinScorer)
        return replace(self.model, scorer=replace(self.model.scorer, mixed=weights))


def of_pairs(table: pd.DataFrame, whitened: bool) -> Sample:
    texts, left = [*table.question1, *table.question2], np.arange(len(table))
    model = fit_builtin(texts if whitened else [], pretrained("multilingual", RUNTIME), RUNTIME)
    pairs = model.pairs(Corpus(texts, model.embed(texts, RUNTIME)[0]), left, left + len(left), RUNTIME)
    return Sample(model, pairs, table.is_duplicate.to_numpy() == 1)


def of_items(items: pd.DataFrame, whitened: bool) -> Sample:
    texts, groups = items.text.tolist(), items.true_group.to_numpy()
    model = fit_builtin(texts if whitened else [], pretrained("multilingual", RUNTIME), RUNTIME)
    near = nearest_within(vectors := model.embed(texts, RUNTIME)[0], threads=RUNTIME.threads)
    pairs = model.pairs(Corpus(texts, vectors, near.similarities), *candidate_pairs(model, near), RUNTIME)
    return Sample(model, pairs, groups[pairs.left] == groups[pairs.right])


def fit(samples: list[Sample]) -> list[float]:
    """Each sample counts alike."""
    terms = np.concatenate([sample.pairs.in_batches(mixed_terms) for sample in samples])
    weights = np.concatenate([np.full(len(sample.truth), 1 / len(sample.truth)) for sample in samples])
    truth, zeros = np.concatenate([sample.truth for sample in samples]), np.zeros(terms.shape[1])
    return fit_logistic(terms, truth, weights, zeros, zeros + 0.01).coefficients.round(2).tolist()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    data = parser.parse_args().data
    tables = [pd.read_parquet(data / f"{name}_pairs.parquet") for name in ("chinese", "korean")]
    tables = [table[table.question1 != table.question2].head(MOST_PAIRS) for table in tables]
    items = pd.read_parquet(data / "korean_items.parquet").drop_duplicates("text")
    for name, whitened in {"plain": False, "whitened": True}.items():
        chinese, korean = (of_pairs(table, whitened) for table in tables)
        groups = of_items(items, whitened)
        print(name, shipped := fit([chinese, korean]), flush=True)
        for fitted_on, of_chinese, of_korean in ("left out", fit([korean]), fit([chinese])), ("all", shipped, shipped):
            results = {
                "chinese_pairs": on_lone_pairs(chinese.mixed_by(of_chinese), chinese.pairs, chinese.truth),
                "korean_pairs": on_lone_pairs(korean.mixed_by(of_korean), korean.pairs, korean.truth),
                "korean_items": on_collection(groups.mixed_by(of_korean), groups.pairs, items.true_group.to_numpy()),
            }
            for domain, result in results.items():
                print(json.dumps({"vectors": name, "fit": fitted_on, "domain": domain, **result}), flush=True)


if __name__ == "__main__":
    main()
