"""What a plain `retrain` makes of 1,000 labelled pairs, measured on pairs that share no text with them.

    python -m benchmarks.few_labels DATA_FOLDER [--pairs medical paws] [--labels 1000] [--seeds 5]

The first seed's retrain is timed as a user meets it. Later ones reuse what the judge has read.
"""

import argparse
import json
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import average_precision_score

from benchmarks.install import COLUMNS, Result
from benchmarks.review import collection_id, open_store, read_each_pair_once
from dupwatch.worker.versions import artifacts
from dupwatch.worker.versions.activation import existing_version
from tests.support.tickets import label, retrain

MOST_PAIRS = 2_500


def trial(pairs: pd.DataFrame, labels: int, seed: int, folder: Path) -> Result:
    openers = pd.Series(np.random.default_rng(seed).permutation(pairs.question1.unique()))
    pairs = pairs.set_index("question1").loc[openers].reset_index()
    given, rest = pairs[:labels], pairs[labels:]
    rest = rest[~rest[COLUMNS[:2]].isin({*given.question1, *given.question2}).any(axis=1)]
    driver = open_store(folder)
    label(driver, [(one, other, bool(same)) for one, other, same in given[COLUMNS].itertuples(index=False)])
    started = time.monotonic()
    result = retrain(driver)
    found = {"seconds": round(time.monotonic() - started, 1), "outcome": result["outcome"], "measured_on": len(rest)}
    runtime, rows = driver.settings.runtime(), np.arange(len(rest))
    with driver.store.read() as conn:
        free, trained = (
            artifacts.load(conn, existing_version(conn, collection_id(driver), number)) for number in (1, 2)
        )
    corpus = free.corpus([*rest.question1, *rest.question2], runtime)
    for name, model in (("label_free", free), ("trained", trained)):
        found[name] = round(
            average_precision_score(rest.is_duplicate, model.score(corpus, rows, rows + len(rest), runtime)), 4
        )
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--pairs", nargs="+", default=["medical", "paws"])
    parser.add_argument("--labels", type=int, default=1_000)
    parser.add_argument("--seeds", type=int, default=5)
    options = parser.parse_args()
    read_each_pair_once()
    for name in options.pairs:
        pairs = pd.read_parquet(options.data / f"{name}_pairs.parquet")[-MOST_PAIRS:]
        for seed in range(options.seeds):
            with tempfile.TemporaryDirectory() as folder:
                print(
                    json.dumps({"set": name, "seed": seed, **trial(pairs, options.labels, seed, Path(folder))}),
                    flush=True,
                )


if __name__ == "__main__":
    main()
