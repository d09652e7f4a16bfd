"""Fit the constants of the builtin scorer, and print them for models/scorers/builtin.py.

    python -m benchmarks.fit_builtin DATA_FOLDER

It reads only data that no figure is reported on: Quora's training pairs, and a third of the Korean groups.
"""

import argparse
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression

from dupwatch.models.base.components import components
from dupwatch.models.base.runtime import Runtime
from dupwatch.models.clustering.pipeline import candidate_pairs
from dupwatch.models.encoders.base import Encoder
from dupwatch.models.encoders.registry import pretrained
from dupwatch.models.encoders.tuning.distillation import fit_fast
from dupwatch.models.encoders.weighting import SAMPLE_TEXTS, weighted_table
from dupwatch.models.model import fit_builtin
from dupwatch.models.pairs.batch import Pairs
from dupwatch.models.pairs.corpus import Corpus
from dupwatch.models.rules.lookalikes import word_differences
from dupwatch.models.scorers.builtin import meaning_terms, spelling_terms, wording_terms
from dupwatch.models.search.index import nearest_within
from dupwatch.models.text.cleaning import clean

PARTS = 8  # A part is about as large as qqp_dev_items.
LARGEST_FAMILY = 1000
# Each Korean text has nine paraphrases, far more than in a real collection. Most groups are cut down to one
# text, so that a near neighbour is not nearly always a duplicate.
KOREAN_DRAWS, KOREAN_WHOLE_SHARE = 20, 0.5
# The weight of a duplicate against a non-duplicate, which moves the point where a flag is raised.
MEANING_WEIGHT = 0.9  # Just above a precision of 0.70.
ALPHABETIC_WEIGHT = 1.5  # Quora's labels miss many duplicates, and spelling has nothing else to go on.
SYLLABIC_WEIGHT = 0.15  # The Korean groups hold few near misses, so they flatter any rule.


class Stream(NamedTuple):
    """The candidates that a run would score and could flag, with their labels."""

    pairs: Pairs
    labels: np.ndarray


def quora_part(data: Path, part: int) -> pd.DataFrame:
    """Whole families of questions that were ever compared, which is how the development set was split off."""
    pairs = pd.read_parquet(data / "qqp_train_pairs.parquet")
    left, right, same = pairs.qid1.to_numpy(), pairs.qid2.to_numpy(), pairs.is_duplicate.to_numpy() == 1
    size = max(left.max(), right.max()) + 1
    items = pd.DataFrame({"id": np.r_[left, right], "text": [*pairs.question1, *pairs.question2]})
    items = items.drop_duplicates("id")
    items["true_group"] = components(size, left[same], right[same])[items.id]
    family = np.unique(components(size, left, right), return_inverse=True)[1][items.id]
    chosen = np.random.default_rng(0).integers(PARTS, size=size)[family] == part
    chosen &= np.bincount(family)[family] <= LARGEST_FAMILY
    in_dev = items.text.isin(pd.read_parquet(data / "qqp_dev_items.parquet").text)
    return items[chosen & ~in_dev & (items.text.str.strip() != "")].drop_duplicates("text")


def korean_draws(data: Path) -> list[pd.DataFrame]:
    items = pd.read_parquet(data / "korean_items.parquet").drop_duplicates("text")
    items = items[[zlib.crc32(str(group).encode()) % 3 == 0 for group in items.true_group]]
    draws = []
    for seed in range(KOREAN_DRAWS):
        shuffled = items.sample(frac=1, random_state=seed)
        paired = shuffled.true_group.drop_duplicates().sample(frac=KOREAN_WHOLE_SHARE, random_state=seed)
        draws.append(shuffled[shuffled.groupby("true_group").cumcount() <= shuffled.true_group.isin(paired)])
    return draws


def stream(items: pd.DataFrame, encoder: Encoder, runtime: Runtime, sample: int | None = None) -> Stream:
    texts, groups = items.text.tolist(), items.true_group.to_numpy()
    model = fit_builtin(texts[:sample], encoder, runtime)
    vectors = model.embed(texts, runtime)[0]
    neighbours = nearest_within(vectors, threads=runtime.threads)
    corpus = Corpus(texts, vectors, neighbours.similarities)
    pairs = model.pairs(corpus, *candidate_pairs(model, neighbours), runtime)
    pairs = pairs.take(pairs.in_batches(word_differences) == 0)
    return Stream(pairs, groups[pairs.left] == groups[pairs.right])


def fit(
    streams: list[Stream], *kinds: Callable[[Pairs], np.ndarray], duplicate_weight: float = MEANING_WEIGHT
) -> list[float]:
    terms = np.block([[pairs.in_batches(kind) for kind in kinds or [meaning_terms]] for pairs, _ in streams])
    fitted = LogisticRegression(alpha=0.01 / len(terms), max_iter=1000, class_weight={False: 1, True: duplicate_weight})
    fitted.fit(terms[:, 1:], np.concatenate([labels for _, labels in streams]))
    return np.r_[fitted.intercept_, fitted.coef_[0]].round(2).tolist()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--threads", type=int, default=1)
    arguments = parser.parse_args()
    runtime = Runtime(arguments.threads)
    accurate = pretrained("accurate", runtime)
    parts = [quora_part(arguments.data, part) for part in range(3)]

    streams = [stream(part, accurate, runtime) for part in parts]
    print("accurate", fit(streams))
    print("alphabetic", fit(streams, spelling_terms, duplicate_weight=ALPHABETIC_WEIGHT))
    korean = [stream(draw, accurate, runtime) for draw in korean_draws(arguments.data)]
    print("syllabic", fit(korean, spelling_terms, duplicate_weight=SYLLABIC_WEIGHT))
    # One part is the table's own sample, as in a small collection, and one is new to it, as in a large one.
    fast = fit_fast([clean(text).lower() for text in parts[0].text], accurate, runtime)
    print("fast", fit([stream(part, fast, runtime) for part in parts[:2]]))
    untrained = weighted_table([clean(text).lower() for text in parts[0].text[:SAMPLE_TEXTS]], accurate, runtime)
    # A model of a small sample scores distant neighbours too. Without those the cosine would seem not to matter.
    streams = [stream(part, untrained, runtime, sample=15_000) for part in parts[:2]]
    print("untrained", fit(streams, meaning_terms, wording_terms))
    print("multilingual", fit([stream(parts[1], pretrained("multilingual", runtime), runtime)]))


if __name__ == "__main__":
    main()
